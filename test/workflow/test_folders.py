"""Folders of images as people have them: their names, their layouts and their limits."""

import json
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest

from deform_estimator.errors import CameraError, FileError
from deform_estimator.workflow.recordings.naming import series_of
from deform_estimator.workflow.recordings.recording import read_recording
from deform_estimator.workflow.recordings.shot import Reading

K = np.array([[60.0, 0, 15.5], [0, 61, 11.5], [0, 0, 1]])
NANOSECONDS = [900_000_001 + 33_333_333 * n for n in range(9)]  # they pass a whole second


def write(path, value):
    """Write a flat image. Its grey level, or its depth reading, tells which file was read."""
    path.parent.mkdir(parents=True, exist_ok=True)
    is_depth = value > 255
    image = np.full((24, 32) if is_depth else (24, 32, 3), value, "u2" if is_depth else "u1")
    cv2.imwrite(str(path), image)


def write_frames(folder, colour, depth, numbers=range(3)):
    for n in numbers:
        write(folder / colour.format(n), 10 * n)
        write(folder / depth.format(n), 1000 + n)


def read(path, **reading):
    """Return each frame's grey level, its depth in mm or None, and its stamp."""
    return [
        (
            s.image[0, 0, 0],
            None if s.depth is None else round(1e3 * s.depth[0, 0].item(), 2),
            s.stamp,
        )
        for s in read_recording(path, Reading(**reading))
    ]


@pytest.mark.parametrize(
    "name",
    [
        lambda s, n: f"{s + n / 1e9}",
        lambda s, n: f"{s}.{n:09d}",
        lambda s, n: f"{s}.{n}",
        lambda s, n: f"{s}.{n // 1000}",
        lambda s, n: f"cam0_{s}_{n}",
        lambda s, n: f"{s}{n:09d}",
        lambda s, n: f"{s}{n // 1000:06d}",
        lambda s, n: f"{n % 7}-{s}{n // 10**6:03d}",
        lambda s, n: f"_Color_{1e3 * s + n / 1e6:.14f}",
        lambda s, n: f"{s % 100 + n / 1e9:.6g}",
        lambda s, n: f"2024-03-05_12-30-{s % 100}.{n // 1000:06d}",
        lambda s, n: f"{s + n / 1e9}".replace(".", ","),
        lambda s, n: f"{('12-30-59', '12-31-00')[s % 2 - 1]}.{n // 10**6:03d}",
        lambda s, n: f"05.03.2024 {('23h59m59', '00h00m00')[s % 2 - 1]}s{n // 1000:06d}_cam0",
        lambda s, n: f"IMG_20240305_1230{s % 100}_{n // 10**6:03d}",
        lambda s, n: f"{s % 100 + n / 1e9:.6g}".replace(".", "_"),
        lambda s, n: f"t{s % 100 + n / 1e9:.6g}".replace(".", "p"),
        lambda s, n: f"{s % 100 + n / 1e9:e}",
        lambda s, n: f"cam0_{s % 100}_{n}",
        lambda s, n: f"{s % 100}_{n // 10**6:03d}",
        lambda s, n: f"{s % 100 - 20 + n / 1e9:.4g}",
        lambda s, n: f"t{s % 100 - 20 + n / 1e9:.3f}",
        lambda s, n: f"rgb_{s % 100 - 25 + n / 1e9:.4f}",
        lambda s, n: f"{s % 100 - 20}.{n:09d}",
    ],
)
def test_stamps_in_names_give_the_order_and_the_times(name):
    stamps = [divmod(1_700_000_019 * 10**9 + n, 10**9) for n in NANOSECONDS]
    files = [Path(f"{name(*stamp)}.png") for stamp in stamps]
    series = series_of(files[::-1])
    assert series.files == files
    assert np.diff(series.times(rate=5)) == pytest.approx(1 / 30, abs=1e-3)


@pytest.mark.parametrize(
    "name",
    [
        "{}",
        "{:06d}",
        "d435_{}_rgb8",
        "take1.{}",
        "cam0.{}",
        "shot2.{:04d}",
        "1700000000_{}",
        "20240305_{}",
        "23-03-05_{}",
        "19_{}",
        "frame-{}",
    ],
)
def test_numbers_count_frames_at_the_rate_and_a_missing_one_leaves_a_gap(name):
    files = [Path(f"{name.format(n)}.png") for n in (8, 9, 10, 12, 13)]
    series = series_of(files[::-1])
    assert series.files == files
    assert series.times(rate=10) == pytest.approx([0, 0.1, 0.2, 0.4, 0.5])


@pytest.mark.parametrize(
    "names",
    [
        "19_9 19_10",
        "19.8 19.9 19.10 19.11 20.0 20.1",
        "19_8 19_9 19_10 19_11 20_0 20_1",
        "1700000019.9 1700000019.10 1700000020.0",
        "19_05 19_1 19_15 19_2",
        "19_1 19_125 19_15 19_175 19_2",
        "0.05 2.25 2.5 10.125",
        "0.001 0.0015 0.002",
        "-2 -1 0 1 2",
        "img-000002 img-000001 img000000",
        "img_-10 img_-9 img_-8",
        "take(1)-000 take(1)-001 take(1)-002",
        "img--7 img--8 img--9",
        "color_-0 color_-1 color_-2",
        "color_-1 color_-2 color_-3",
    ],
)
def test_unpadded_and_negative_numbers_keep_their_order_without_a_doubt(names, caplog):
    files = [Path(f"{name}.png") for name in names.split()]
    assert series_of(files[::-1]).files == files
    assert not caplog.text


def test_an_order_that_the_names_leave_open_gets_a_notice(caplog):
    series_of([Path("19_8.png"), Path("19_13.png")])
    assert "in the order 19_8.png, 19_13.png" in caplog.text


@pytest.mark.parametrize("names", ["-0.2 -0.1 0.0 0.1 0.2", "-2 -1 0 1 2", "t-0.5 t0.0 t0.5"])
def test_frames_before_zero_are_read_first_and_with_their_own_depth(tmp_path, names):
    for n, name in enumerate(names.split()):
        write(tmp_path / f"rgb/{name}.png", 10 * n)
        write(tmp_path / f"depth/{name}_mm.png", 1000 + n)
    expected = [(10 * n, 1000 + n) for n in range(len(names.split()))]
    assert [frame[:2] for frame in read(tmp_path)] == expected


def test_a_measurement_beside_the_frames_count_is_no_stamp():
    files = [Path(f"f{n}_z{z}.png") for n, z in enumerate((0.45, 0.41, 0.43, 0.38))]
    series = series_of(files[::-1])
    assert series.files == files
    assert series.times(rate=2) == [0, 0.5, 1, 1.5]


@pytest.mark.parametrize(("start", "ticks"), [(1.1, 1e9), (1500, 1e6), (1500, 1e9)])
def test_ticks_since_a_simulation_started_are_not_seconds_since_1970(start, ticks):
    files = [Path(f"{(start + n / 15) * ticks:.0f}.png") for n in (0, 1, 2, 4)]
    assert series_of(files).times(rate=10) == pytest.approx([0, 0.1, 0.2, 0.4])


def test_names_without_numbers_pair_by_name_where_they_share_any(tmp_path):
    for n, name in enumerate(("bent", "rest", "turned", "twisted")):
        write(tmp_path / f"rgb/{name}.png", 10 * n)
        write(tmp_path / f"depth/{name}.png", 1000 + n)
    (tmp_path / "rgb/twisted.png").unlink()
    (tmp_path / "depth/bent.png").unlink()
    assert [frame[:2] for frame in read(tmp_path)] == [(0, None), (10, 1001), (20, 1002)]


def test_a_file_that_is_cut_short_costs_its_own_frame_unless_many_are(tmp_path, caplog):
    write_frames(tmp_path, "rgb/{}.png", "depth/{}.png", range(12))
    (tmp_path / "depth/1.png").write_bytes(b"")
    (last := tmp_path / "rgb/11.png").write_bytes(last.read_bytes()[:60])
    assert read(tmp_path, rate=1) == [(10 * n, None if n == 1 else 1000 + n, n) for n in range(11)]
    assert "11.png" in caplog.text
    (tmp_path / "rgb/5.png").write_bytes(b"")
    with pytest.raises(FileError, match="not an image"):
        read(tmp_path)


def test_the_rate_is_that_of_the_files_that_were_kept(tmp_path, caplog):
    write_frames(tmp_path, "rgb/{}.png", "depth/{}.png", (0, 10, 20))
    assert [stamp for *_, stamp in read(tmp_path, rate=4)] == [0, 0.25, 0.5]
    assert not caplog.text
    assert read(tmp_path)[1][2] == 1 / 30
    assert "--rate" in caplog.text


def test_a_missing_file_costs_its_own_frame(tmp_path, caplog):
    write_frames(tmp_path, "rgb/frame{}.png", "depth/{:04d}_16bit.png", range(5))
    (tmp_path / "rgb/frame1.png").unlink()
    (tmp_path / "depth/0003_16bit.png").unlink()
    write(tmp_path / "rgb/preview.png", 255)
    frames = [(0, 1000, 0), (20, 1002, 2), (30, None, 3), (40, 1004, 4)]
    assert read(tmp_path, rate=1) == frames
    assert "1 of 4 images have no depth" in caplog.text


def test_letter_case_does_not_change_the_order():
    files = [Path(name) for name in ("img_8.png", "IMG_9.png", "img_10.png")]
    assert series_of(files[::-1]).files == files


def test_every_fifth_frame_after_the_time_of_the_start_is_no_fraction_of_a_second():
    files = [Path(f"20240305_123000_{n}.png") for n in (0, 5, 10, 15)]
    series = series_of(files[::-1])
    assert series.files == files
    assert series.times(rate=2) == [0, 0.5, 1, 1.5]


def test_two_cameras_in_one_folder_get_a_notice(tmp_path, caplog):
    for camera in "12":
        write_frames(tmp_path, f"rgb/{{}}_{camera}.png", f"depth/{{}}_{camera}.png")
    assert len(read(tmp_path / "rgb/*_2.png", rate=1)) == 3
    assert not caplog.text
    read(tmp_path, rate=1)
    assert "several cameras" in caplog.text


def test_a_folder_of_depth_with_another_name_is_pointed_out(tmp_path, caplog):
    write_frames(tmp_path, "color/{}.png", "Aligned_Depth/{}.png")
    assert read(tmp_path, rate=1)[0][1] is None
    assert "Aligned_Depth holds it, give that with --depth" in caplog.text


def test_ticks_of_an_unknown_clock_pair_with_the_nearest(tmp_path):
    for n in range(4):
        write(tmp_path / f"rgb/{83421.53 + 33.4 * n:.2f}.png", 10 * n)
        write(tmp_path / f"depth/{83391.2 + 33.4 * n:.2f}.png", 999 + n)
    assert [frame[:2] for frame in read(tmp_path)] == [
        (0, 1000),
        (10, 1001),
        (20, 1002),
        (30, None),
    ]


def test_names_that_do_not_say_what_belongs_together_are_refused(tmp_path):
    write_frames(tmp_path, "rgb/{}.png", "depth/10{}.png")
    with pytest.raises(FileError, match="which depth belongs to which image"):
        read(tmp_path)


def test_images_that_count_from_0_and_depth_from_1_are_refused(tmp_path):
    write_frames(tmp_path, "rgb/{}.png", "depth/{}.png", range(5))
    (tmp_path / "rgb/4.png").unlink()
    (tmp_path / "depth/0.png").unlink()
    with pytest.raises(FileError, match="count from 0 and their depth from 1"):
        read(tmp_path)


def test_streams_in_one_folder_are_told_apart_or_named_by_a_pattern(tmp_path):
    write_frames(tmp_path, "frame-{}.color.png", "frame-{}.depth.png")
    write_frames(tmp_path, "frame-{}.mask.png", "frame-{}.infrared.png", [1])
    frames = [(0, 1000, 0), (10, 1001, 1), (20, 1002, 2)]
    assert read(tmp_path, rate=1) == read(tmp_path, rate=1, depth=str(tmp_path)) == frames
    write_frames(tmp_path, "right_color_{}.png", "right_depth_{}.png", [2])
    with pytest.raises(FileError, match=r"frame-\*\.color\.png'"):
        read(tmp_path)
    assert read(tmp_path / "fr*.color.png", rate=1, depth=f"{tmp_path}/*.depth.png") == frames


def foundation_pose(folder):
    write_frames(folder, "rgb/158112042{}100262102.png", "depth/158112042{}100262102.png")
    write(folder / "masks/1581120420100262102.png", 255)
    np.savetxt(folder / "cam_K.txt", K)
    return 1.0, 1.0


def bop(folder):
    write_frames(folder, "rgb/{:06d}.png", "depth/{:06d}.png")
    entry = {"cam_K": K.ravel().tolist(), "depth_scale": 0.1}
    (folder / "scene_camera.json").write_text(json.dumps(dict.fromkeys(range(3), entry)))
    return 0.1, 1 / 30


def tum(folder):
    write_frames(folder, "rgb/a{}.png", "depth/b{}0.png")
    for kind, name, late in (("rgb", "a{}", 0), ("depth", "b{}0", 0.015)):
        rows = (f"{1305031102 + n / 10 + late:.6f} {kind}/{name.format(n)}.png\n" for n in range(3))
        (folder / f"{kind}.txt").write_text("# timestamp filename\n" + "".join(rows))
    (folder / "calibration.txt").write_text("60 61 15.5 11.5\n")
    return 0.2, 0.1


def open3d(folder):
    write_frames(folder, "color/{:05d}.jpg", "depth/{:05d}.png")
    entry = {"intrinsic_matrix": K.T.ravel().tolist(), "width": 32, "height": 24}
    text = json.dumps(entry | {"depth_scale": 4000.0, "fps": 15.0}, indent="\t")
    (folder / "intrinsic.json").write_text(text)
    return 0.25, 1 / 15


@pytest.mark.parametrize("layout", [foundation_pose, bop, tum, open3d])
def test_a_usual_layout_gives_its_camera_its_depths_unit_and_its_times(tmp_path, layout):
    unit_mm, interval = layout(tmp_path)
    greys, depths, stamps = np.transpose(read(tmp_path))
    assert greys.tolist() == [0, 10, 20]
    assert depths == pytest.approx(unit_mm * np.array([1000, 1001, 1002]))
    assert np.diff(stamps) == pytest.approx(interval, abs=1e-6)
    assert np.array_equal(next(read_recording(tmp_path, Reading())).camera.matrix, K)
    assert read(tmp_path, depth_unit=0.002)[0][1] == 2000
    np.savetxt(tmp_path / "better.txt", K)
    assert read(tmp_path, camera_info=tmp_path / "better.txt")[0][1] == depths[0]


def test_each_frame_of_a_bop_scene_has_its_own_camera(tmp_path):
    write_frames(tmp_path, "gray/{:06d}.png", "depth/{:06d}.png", (3, 7))
    scene = {n: {"cam_K": [60, 0, 10 + n, 0, 60, 12, 0, 0, 1], "depth_scale": 1} for n in range(8)}
    (tmp_path / "scene_camera.json").write_text(json.dumps(scene))
    assert [shot.camera.matrix[0, 2] for shot in read_recording(tmp_path, Reading())] == [13, 17]


@pytest.mark.parametrize(
    ("array", "name"),
    [
        (np.full((24, 32), 0.5, "f2"), "0.npy"),
        (np.full((24, 32, 1), 0.5), "0.npy"),
        (np.full((1, 12, 16), 500, ">i4"), "0.npy"),
        (np.full((6, 8), 500, "u2"), "0.npz"),
    ],
)
def test_depth_may_be_an_array_and_smaller_than_its_image(tmp_path, array, name):
    write(tmp_path / "0.png", 7)
    (np.save if name.endswith("npy") else np.savez_compressed)(tmp_path / name, array)
    (shot,) = read_recording(tmp_path, Reading())
    assert shot.depth == pytest.approx(np.full((24, 32), 0.5))


def test_small_depth_is_enlarged_about_the_pixels_centres_and_keeps_its_edges(tmp_path):
    write(tmp_path / "0.png", 7)
    across = np.arange(8) * 4 + 1.5  # the colour's pixel at the centre of each reading
    np.save(tmp_path / "0.npy", np.vstack([[1 + across / 1000] * 3, np.full((3, 8), 2.0)]))
    (shot,) = read_recording(tmp_path, Reading())
    assert shot.depth[:10, 2:30] == pytest.approx(np.tile(1 + np.arange(2, 30) / 1000, (10, 1)))
    assert shot.depth[:12].max() < 1.04
    assert shot.depth[12:] == pytest.approx(2)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.ones((20, 32)), "not aligned"),
        (np.ones((24, 32), "u1"), "not depth"),
        (np.ones(9), "no image"),
        (np.full((24, 32), None), "no image"),
    ],
)
def test_an_array_that_is_not_this_images_depth_is_refused(tmp_path, array, cause):
    write(tmp_path / "0.png", 7)
    np.save(tmp_path / "0.npy", array)
    with pytest.raises((CameraError, FileError), match=cause):
        read(tmp_path)


def test_masks_may_be_for_some_frames(tmp_path):
    write_frames(tmp_path, "rgb/{:06d}.png", "depth/{:06d}.png")
    (tmp_path / "masks").mkdir()
    cv2.imwrite(str(tmp_path / "masks/mask1.png"), np.eye(24, 32, dtype="u1"))
    masks = [shot.mask for shot in read_recording(tmp_path, Reading(mask=tmp_path / "masks"))]
    assert masks[0] is masks[2] is None
    assert np.array_equal(masks[1], np.eye(24, 32))


@pytest.mark.parametrize("size", [(8193, 2), (20_000, 20_000)])
def test_an_image_past_the_limit_is_refused_by_its_header(tmp_path, size):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + zlib.crc32(content).to_bytes(4)

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", *size, 8, 2, 0, 0, 0))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"))
    with pytest.raises(CameraError, match=r"a\.png.* 8192 pixels"):
        read(tmp_path / "a.png")


def test_bops_masks_are_by_frame_and_one_object_must_be_chosen(tmp_path, caplog):
    write_frames(tmp_path, "rgb/{:06d}.png", "depth/{:06d}.png", range(3))
    own = Reading(own_masks=True)
    write(tmp_path / "mask_visib/000002_000001.png", 255)
    assert [shot.mask is None for shot in read_recording(tmp_path, own)] == [True, True, False]
    write(tmp_path / "mask_visib/000001_000000.png", 255)
    assert all(shot.mask is None for shot in read_recording(tmp_path, own))
    assert "masks of 2 objects. Choose one, as in --mask" in caplog.text
    chosen = Reading(mask=tmp_path / "mask_visib/*_000000.png")
    assert [shot.mask is None for shot in read_recording(tmp_path, chosen)] == [True, False, True]


def test_each_object_has_its_own_masks_and_a_layouts_are_nobodys(tmp_path, caplog):
    write_frames(tmp_path, "rgb/{}.png", "depth/{}.png")
    write(tmp_path / "masks/1.png", 255)
    shots = list(read_recording(tmp_path, Reading(further_masks=[None, tmp_path / "masks"])))
    assert [shot.further_masks[1] is None for shot in shots] == [True, False, True]
    assert all(shot.mask is shot.further_masks[0] is None for shot in shots)
    shots = read_recording(tmp_path, Reading(further_masks=[None], own_masks=True))
    assert all(shot.mask is None for shot in shots)
    assert "whose masks" in caplog.text


def test_a_lone_mask_without_a_number_is_the_first_frames(tmp_path):
    write_frames(tmp_path, "rgb/{}.png", "depth/{}.png", range(5, 7))
    write(tmp_path / "object.png", 255)
    shots = read_recording(tmp_path, Reading(mask=tmp_path / "object.png"))
    assert [shot.mask is None for shot in shots] == [False, True]
