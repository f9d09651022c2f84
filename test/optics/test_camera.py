from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from deform_estimator.errors import CameraError, FileError
from deform_estimator.optics.calibration import load_camera
from deform_estimator.optics.camera import (
    Camera,
    camera_from_info,
    camera_from_message,
    is_rectified,
)
from deform_estimator.optics.tags import dictionary_names, tag_detector, tag_image

K = [500, 0, 320, 0, 510, 240, 0, 0, 1]
FILES = {
    "camera_calibrations/usb_cam_camera_info.yaml": (640, 438.783367, 5),
    "camera_calibrations/rovio_euroc_cam0.yaml": (752, 458.654, 5),
    "camera_calibrations/rovio_p22021_equidist.yaml": (752, 470.3492377, 4),
    "camera_calibrations/image_common_calib8.ini": (640, 369.344588, 8),
    "camera_calibrations/image_common_test_calibration.yaml": (640, 1168.68, 5),
    "camera_calibrations/isaac_wide_fov_left.json": (1920, 959.555237, 8),
    "camera_calibrations/opencv_left_intrinsics.yml": (640, 535.915734, 5),
    "camera_opencv_aruco/tutorial_camera_charuco.yml": (640, 452.510722, 5),
    "camera_opencv_aruco/tutorial_camera_params.yml": (0, 628.158, 5),
}


def opencv_pixels(camera, points):
    project = cv2.fisheye.projectPoints if camera.model == "equidistant" else cv2.projectPoints
    lens = np.array(camera.distortion)
    return project(points[:, None], np.zeros(3), np.zeros(3), camera.matrix, lens)[0][:, 0]


@pytest.mark.parametrize("name", FILES)
def test_a_public_calibration_loads_and_agrees_with_opencv_out_to_the_corners(shared, name):
    camera = load_camera(shared / "data" / name)
    assert (camera.width, camera.matrix[0, 0], len(camera.distortion)) == pytest.approx(FILES[name])
    across, down = (
        np.linspace(0, (camera.width or 640) - 1, 9),
        np.linspace(0, (camera.height or 480) - 1, 9),
    )
    pixels = np.stack(np.meshgrid(across, down), axis=2).reshape(-1, 2)
    rays = camera.rays(pixels)
    reached = np.isfinite(rays).all(axis=1)
    # That one file's polynomial folds back before its lower corners.
    assert reached.mean() > 0.9 if name.endswith("calib8.ini") else reached.all()
    assert np.abs(opencv_pixels(camera, 0.4 * rays[reached]) - pixels[reached]).max() < 1e-4
    assert np.abs(camera.project(rays[reached]) - pixels[reached]).max() < 1e-4


def test_a_thin_prism_lens_agrees_with_opencv():
    camera = camera_from_info(640, 480, K, np.linspace(0.03, -0.02, 12), "rational_polynomial")
    points = np.random.default_rng(0).uniform([-0.5, -0.5, 1], [0.5, 0.5, 2], (20, 3))
    assert np.allclose(camera.project(points), opencv_pixels(camera, points))


def test_a_point_behind_the_camera_has_no_pixel():
    assert np.isnan(Camera(640, 480, K).project(np.array([[0, 0, -1.0], [1, 0, 0]]))).all()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"k": np.zeros(9)}, "K is all zero"),
        ({"k": [1, 2]}, "K must be 3 x 3"),
        ({"k": [np.nan] * 9}, "not finite"),
        ({"k": -np.eye(3)}, "focal length"),
        ({"k": np.reshape(K, (3, 3)).T}, "transposed"),
        ({"model": "omni"}, "unknown distortion model 'omni'"),
        ({"model": "equidistant", "d": [0.1] * 5}, "at most 4"),
        ({"rectified": True, "r": np.ones(9)}, "not a rotation"),
    ],
)
def test_a_bad_camera_info_is_refused_by_name(fields, cause):
    with pytest.raises(CameraError, match=cause):
        camera_from_info(640, 480, **{"k": K, **fields})


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"[1, 2",
        b"\xff\xfe\x00",
        b"k: 3",
        b"a: &x [1]\nk: *x",
        b"[" * 5000,
        b"k: {data: {a: b}}",
        b"width: [1]\nk: [1,0,0,0,1,0,0,0,1]",
    ],
)
def test_a_damaged_calibration_is_refused_with_its_name(tmp_path, content):
    (tmp_path / "lens.yaml").write_bytes(content)
    with pytest.raises(CameraError, match=r"lens\.yaml"):
        load_camera(tmp_path / "lens.yaml")


def test_a_missing_or_huge_calibration_is_refused(tmp_path):
    with pytest.raises(FileError, match="cannot read"):
        load_camera(tmp_path / "none.yaml")
    (tmp_path / "huge.yaml").write_bytes(b" " * 2_000_000)
    with pytest.raises(FileError, match="bytes"):
        load_camera(tmp_path / "huge.yaml")


@pytest.mark.parametrize("dictionary", dictionary_names())
def test_opencv_reads_the_tags_that_are_drawn(dictionary):
    cells = np.pad(tag_image(dictionary, 7), 2, constant_values=255)
    assert tag_detector(dictionary)(cells.repeat(8, 0).repeat(8, 1))[0].tolist() == [7]


def test_an_unknown_dictionary_or_tag_lists_the_valid_ones():
    with pytest.raises(CameraError, match="DICT_APRILTAG_36H11"):
        tag_image("DICT_3X3", 0)
    with pytest.raises(CameraError, match="0 to 49"):
        tag_image("DICT_4X4_50", 50)


def message(k=K, size=(640, 480), binning=(0, 0), roi=(0, 0, 0, 0)):
    region = SimpleNamespace(x_offset=roi[0], y_offset=roi[1], width=roi[2], height=roi[3])
    lens = {"distortion_model": "plumb_bob", "d": [-0.2, 0.1, 0, 0, 0], "r": np.eye(3)}
    lens |= {"k": k, "p": np.reshape(k, (3, 3)) @ np.eye(3, 4) * [0.9, 0.9, 1, 1]}
    bins = {"binning_x": binning[0], "binning_y": binning[1]}
    return SimpleNamespace(width=size[0], height=size[1], roi=region, **lens, **bins)


@pytest.mark.parametrize("rectified", [False, True])
def test_a_binned_region_sees_a_point_where_cropping_the_whole_image_puts_it(rectified):
    info, point = message(binning=(2, 4), roi=(100, 40, 400, 320)), np.array([0.1, -0.05, 0.6])
    whole, part = (camera_from_message(each, rectified) for each in (message(), info))
    assert (part.width, part.height) == (200, 80)
    assert np.allclose(part.project(point), (whole.project(point) - [100, 40]) / [2, 4])
    assert np.array_equal(camera_from_message(info, rectified, (640, 480)).matrix, whole.matrix)


def test_usb_cams_sample_is_refused_from_a_driver_and_named_in_a_file(shared, caplog):
    sample = load_camera(shared / "data/camera_calibrations/usb_cam_camera_info.yaml")
    assert "sample calibration" in caplog.text
    with pytest.raises(CameraError, match="sample calibration"):
        camera_from_message(message(sample.matrix), rectified=True)


def test_only_image_procs_names_mean_rectified():
    assert is_rectified("/left/image_rect")
    assert is_rectified("/rgb/image_rect_color/compressed")
    assert not is_rectified("/camera/color/image_rect_raw")


def test_a_kalibr_chain_gives_its_lens_or_says_what_to_do(tmp_path):
    path = tmp_path / "camchain.yaml"
    text = "cam0: {camera_model: pinhole, intrinsics: [500, 510, 320, 240], resolution: [640, 480],"
    text += " distortion_model: equidistant, distortion_coeffs: [0.1, 0, 0, 0.01]}\n"
    path.write_text(text)
    camera = load_camera(path)
    assert (camera.model, camera.distortion) == ("equidistant", (0.1, 0, 0, 0.01))
    assert camera.matrix.ravel().tolist() == K
    for changed, cause in [
        (text.replace("pinhole", "omni"), "'omni' is not supported"),
        (text + text.replace("cam0", "cam1"), "several cameras"),
    ]:
        path.write_text(changed)
        with pytest.raises(CameraError, match=cause):
            load_camera(path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cam_K.txt", "5.0e+02 0 3.2e+02\n0 5.1e+02 2.4e+02\n0 0 1\n"),
        ("K.txt", "Camera 2\r\rK = array([[500., 0., 320.],\r [0, 510, 240],\r [0, 0, 1]])"),
        ("K.csv", '"500,0";0;320\n\n0;510,0;240\n0;0;1\n'),
        ("by_columns.txt", "# MATLAB\n500,0,0\n0,510,0\n320,240,1\n"),
        ("intrinsic_color.txt", "500 0 320 0\n0 510 240 0\n0 0 1 0\n0 0 0 1\n"),
        ("calibration.txt", "500 510 320 240"),
        ("named.txt", "fx = 500, fy = 510\nCx: 320\nCy: 240\n"),
        ("realsense.json", '{"fx": 500, "fy": 510, "ppx": 320, "ppy": 240, "coeffs": [0, 0]}'),
        ("metadata", '{"w": 640, "h": 480, "K": [500, 0, 0, 0, 510, 0, 320, 240, 1]}'),
        ("typed.json", '{\n// left\n\t"K": [500, 0, 320, 0, 510, 240, 0, 0, 1,],\n}'),
        ("K.json", "[[500, 0, 320], [0, 510, 240], [0, 0, 1]]"),
        ("echoed.txt", "k:\n" + "".join(f"- {number}\n" for number in K) + "---\n"),
    ],
)
def test_k_is_read_as_people_keep_it(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert load_camera(tmp_path / name).matrix.ravel().tolist() == K


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("500 320 510 240", "in that order"),
        ("500 0 320\n0 510\n0 0 1", "line 2"),
        ("1 2 3", "3 x 3"),
    ],
)
def test_a_bare_k_that_is_ambiguous_is_refused(tmp_path, text, cause):
    (tmp_path / "K.txt").write_text(text)
    with pytest.raises(CameraError, match=cause):
        load_camera(tmp_path / "K.txt")


def test_a_rectified_image_does_not_share_the_pixels_of_its_raw_one():
    raw, rectified = (camera_from_info(640, 480, K, [-0.1], rectified=n) for n in (False, True))
    assert raw.shares_pixels(camera_from_info(640, 480, K, [-0.1001]))
    assert not raw.shares_pixels(rectified)
