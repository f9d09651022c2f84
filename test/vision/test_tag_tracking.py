from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from studio import CAMERA, PLACES, TAG, board, finger, layout_of, photograph, pixel_errors, tag

from deform_estimator.optics.calibration import load_camera
from deform_estimator.optics.tags import tag_image
from deform_estimator.vision.tags.finder import WHOLE_IMAGE_PERIOD
from deform_estimator.vision.tracker import Tracker

ELSEWHERE = np.array([-0.04, 0.0, 0.5])


def tags(places=PLACES, without=()):
    return [board(), *(tag(i, at) for i, at in enumerate(places) if i not in without)]


def ids(tracked):
    return tracked.observation.ids.tolist()


def test_a_clear_tag_is_found_where_five_thresholds_at_once_lose_it():
    image = cv2.imread(str(Path(__file__).with_name("board.png")))  # a frame of the simulator
    assert set(range(9, 15)) <= set(ids(Tracker().track(image)))


def test_the_photographed_board_is_found_whole_and_fits_its_layout_within_a_pixel(shared):
    folder = shared / "data" / "camera_moveit_aruco"
    camera = load_camera(folder / "camera_info.yaml")
    image = cv2.imread(str(folder / "test_aruco_marker_detection.png"))
    tracked = Tracker(None, "DICT_4X4_250", 0.0256).track(image, camera)
    assert ids(tracked) == list(range(12))
    points = 0.0322 * np.array([[i % 3, i // 3, 0] for i in range(12)])
    _, turn, shift = cv2.solvePnP(points, tracked.pixels, camera.matrix, None)
    points = points @ cv2.Rodrigues(turn)[0].T + shift.T
    assert pixel_errors(tracked, points, camera).max() < 1
    seen = tracked.observation
    assert (np.linalg.norm(seen.positions - points, axis=1) < seen.sigma_along).all()


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("singlemarkersoriginal.jpg", [23, 40, 62, 98, 124, 203]),
        ("choriginal.jpg", list(range(17))),
    ],
)
def test_every_tag_of_a_photograph_is_found_without_a_calibration(shared, name, numbers):
    image = cv2.imread(str(shared / "data" / "camera_opencv_aruco" / name))
    tracked = Tracker(None, "DICT_6X6_250").track(image)
    assert ids(tracked) == numbers
    assert np.isnan(tracked.observation.positions).all()


@pytest.mark.parametrize("dictionary", ["DICT_4X4_50", "DICT_APRILTAG_36h11"])
def test_tilted_tags_in_poor_light_are_located_to_their_stated_sigma(dictionary):
    random, across, along, weak, pixels = np.random.default_rng(2), [], [], [], []
    for seed in range(12):
        places = PLACES + random.uniform(-0.01, 0.01, PLACES.shape)
        turns = random.uniform(-1, 1, (6, 3)) * [0.5, 0.5, 2]
        cards = [tag(i, places[i], turns[i], dictionary) for i in range(6)]
        image, depth = photograph(cards, seed=seed, light=random.uniform(0.1, 1.3))
        # The noise of these readings is white, unlike that of the default stereo camera.
        for readings, ratios in ((depth, along), (None, weak)):
            tracked = Tracker(layout_of(places, dictionary=dictionary), depth_error=0.0005).track(
                image, CAMERA, readings
            )
            seen = tracked.observation
            distances = np.linalg.norm(places[seen.ids], axis=1)
            ratios += list((np.linalg.norm(seen.positions, axis=1) - distances) / seen.sigma_along)
        pixels += list(pixel_errors(tracked, places))
        across += list(pixel_errors(tracked, places) * distances / CAMERA.focal / seen.sigma_across)
    assert len(pixels) >= 70
    assert max(pixels) < 0.3
    for ratios in (np.array(across) / np.sqrt(2), along):
        assert 0.25 < np.sqrt(np.mean(np.square(ratios))) < 1.4
    # A depth from size also allows for a print that is off scale, which these are not.
    assert np.sqrt(np.mean(np.square(weak))) < 1


@pytest.mark.parametrize("rectified", [False, True])
@pytest.mark.parametrize(
    "name", ["usb_cam_camera_info.yaml", "rovio_p22021_equidist.yaml", "isaac_wide_fov_left.json"]
)
def test_positions_are_right_in_the_corners_of_raw_and_rectified_images(shared, name, rectified):
    path = shared / "data" / "camera_calibrations" / name
    raw, camera = load_camera(path), load_camera(path, rectified)
    if raw.width > 1000:
        raw, camera = (
            replace(c, width=640, height=400, matrix=c.matrix / [[3], [3], [1]])
            for c in (raw, camera)
        )
    size = np.array([raw.width, raw.height])
    places = 0.3 * camera.rays(size * [[0.12, 0.13], [0.87, 0.13], [0.87, 0.86], [0.12, 0.87]])
    cards = [tag(i, at, np.cross([0, 0, 2], at), size=0.036) for i, at in enumerate(places)]
    image, depth = photograph(cards, raw)
    if rectified:
        maps = cv2.fisheye if raw.model == "equidistant" else cv2
        lens = raw.matrix, np.array(raw.distortion), camera.rectification, camera.matrix
        x, y = maps.initUndistortRectifyMap(*lens, tuple(size.tolist()), cv2.CV_32FC1)
        image, depth = cv2.remap(image, x, y, cv2.INTER_LINEAR), cv2.remap(depth, x, y, 0)
        rays = camera.rays(np.stack(np.indices(depth.shape)[::-1], axis=2))
        depth *= rays @ camera.rectification[2]
    seen = Tracker(layout_of(places, size=0.036)).track(image, camera, depth).observation
    assert len(seen.ids) == 4
    assert np.linalg.norm(seen.positions - places, axis=1).max() < 0.001


def test_a_tag_under_a_sliding_finger_is_hidden_and_returns_and_never_follows_it():
    tracker, seen = Tracker(layout_of(PLACES)), []
    for step, slide in enumerate(np.arange(-0.045, 0.046, 0.0015)):
        image, depth = photograph([*tags()[1:], finger(PLACES[4] + [slide, 0.008, 0])], seed=step)
        tracked = tracker.track(image, CAMERA, depth, predicted=PLACES)
        sigmas = tracked.observation.sigma_across / 0.5 * CAMERA.focal
        assert (pixel_errors(tracked, PLACES) < np.minimum(3 * sigmas, 1.5)).all()
        assert np.abs(tracked.observation.positions[:, 2] - 0.5).max() < 0.015
        seen.append(4 in ids(tracked))
    assert (seen[0], seen[len(seen) // 2], seen[-1]) == (True, False, True)


def test_an_unknown_tag_is_ignored_and_a_doubled_one_is_left_out_and_named():
    image, _ = photograph([*tags(), tag(2, ELSEWHERE), tag(30, (-0.01, 0.08, 0.5))])
    tracked = Tracker(layout_of(PLACES)).track(image, CAMERA)
    assert ids(tracked) == [0, 1, 3, 4, 5]
    assert "tag 2 is in view twice" in tracked.notices[0]


def test_the_prediction_chooses_between_copies_and_the_copy_never_stands_in():
    tracker = Tracker(layout_of(PLACES))
    both, copy = (photograph([*tags(without=gone), tag(2, ELSEWHERE)])[0] for gone in ((), (2,)))
    for image, count in [(both, 6)] * 2 + [(copy, 5)] * 3 * WHOLE_IMAGE_PERIOD + [(both, 6)]:
        tracked = tracker.track(image, CAMERA, predicted=PLACES)
        assert len(ids(tracked)) == count
        assert pixel_errors(tracked, PLACES).max() < 0.3


def test_a_jump_of_the_camera_loses_no_frame_despite_a_stale_prediction():
    tracker, moved = Tracker(layout_of(PLACES)), PLACES + np.array([0.03, 0.035, 0])
    for places in (PLACES, moved, PLACES):
        tracked = tracker.track(photograph(tags(places))[0], CAMERA, predicted=PLACES)
        assert len(ids(tracked)) == 6
        assert pixel_errors(tracked, places).max() < 0.3


def test_a_tag_that_appears_far_from_its_prediction_is_found_by_the_periodic_search():
    tracker, predicted = Tracker(layout_of(PLACES)), np.array([ELSEWHERE + 0.1, *PLACES[1:]])
    tracker.track(photograph(tags(without=[0]))[0], CAMERA, predicted=predicted)
    image, _ = photograph(tags())
    found = [0 in ids(tracker.track(image, CAMERA, predicted=predicted)) for _ in range(11)]
    assert (found[0], found[-1]) == (False, True)


def test_tracking_starts_afresh_when_time_jumps_back():
    tracker = Tracker(layout_of(PLACES))
    tracker.track(photograph([*tags(), tag(2, ELSEWHERE)])[0], CAMERA, stamp=9, predicted=PLACES)
    image, _ = photograph([*tags(without=[2]), tag(2, ELSEWHERE)])
    assert 2 not in ids(tracker.track(image, CAMERA, stamp=10))
    assert 2 in ids(tracker.track(image, CAMERA, stamp=0))


def test_a_tag_of_unknown_size_is_a_ray():
    seen = Tracker().track(photograph(tags())[0], replace(CAMERA, width=0, height=0)).observation
    assert np.isinf(seen.sigma_along).all()
    assert np.abs(seen.positions * 0.5 - PLACES).max() < TAG / 100


def test_a_board_of_hundreds_of_tags_is_read_whole():
    tiles = [np.pad(tag_image("DICT_5X5_1000", n), 1, constant_values=255) for n in range(300)]
    image = np.block([tiles[row : row + 20] for row in range(0, 300, 20)]).repeat(4, 0).repeat(4, 1)
    assert ids(Tracker(None, "DICT_5X5_1000").track(image)) == list(range(300))
