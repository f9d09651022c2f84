from dataclasses import replace

import cv2
import numpy as np
import pytest
from studio import BLUE, CAMERA, PLACES, TAG, board, dot, layout_of, photograph, plain, tag

from deform_estimator.errors import CameraError
from deform_estimator.vision.locator import patch_depths
from deform_estimator.vision.tracker import Tracker


@pytest.fixture(scope="module", params=["tags", "dots"])
def scene(request):
    colours = [BLUE] * 6 if request.param == "dots" else None
    cards = [dot(BLUE, at) if colours else tag(i, at) for i, at in enumerate(PLACES)]
    return layout_of(PLACES, colours), *photograph([board(0.5), *cards])


def with_depth(tracked, places=PLACES):
    """Say which markers have the camera's depth, once all are shown to be where they claim."""
    seen = tracked.observation
    assert len(seen.ids) == len(places)
    errors = np.linalg.norm(seen.positions - places, axis=1)
    assert (errors < np.minimum(4 * np.hypot(seen.sigma_along, seen.sigma_across), 0.05)).all()
    return (seen.sigma_along < 0.003).tolist()


@pytest.mark.parametrize("reading", [0, np.nan, 0.9, 0.3])
def test_no_reading_or_a_wrong_one_under_a_marker_leaves_its_ray(scene, reading):
    layout, image, depth = scene
    depth, (u, v) = depth.copy(), CAMERA.project(PLACES[0]).astype(int)
    depth[v - 25 : v + 25, u - 25 : u + 25] = reading
    tracked = Tracker(layout).track(image, CAMERA, depth, predicted=PLACES)
    assert with_depth(tracked) == [False] + [True] * 5


@pytest.mark.parametrize("reading", [5.0, 0.47])
def test_one_wrong_frame_of_depth_is_passed_over(scene, reading):
    layout, image, depth = scene
    tracker = Tracker(layout)
    for readings, used in ((depth, True), (np.full_like(depth, reading), False), (depth, True)):
        tracked = tracker.track(image, CAMERA, readings, predicted=PLACES)
        assert with_depth(tracked) == [used] * 6
        assert not tracked.notices


def test_depth_in_tenths_of_a_millimetre_is_named_and_ignored_until_it_is_mended(scene, caplog):
    layout, image, depth = scene
    tracker = Tracker(layout)
    for _ in range(2):
        tracked = tracker.track(image, CAMERA, (depth * 1e4).astype(np.uint16), predicted=PLACES)
    assert not any(with_depth(tracked))
    assert "wrong scale: it reads about 10 times" in tracked.notices[0]
    assert caplog.messages == list(tracked.notices)
    for _ in range(3):
        tracked = tracker.track(image, CAMERA, (depth * 1e3).round().astype("u2"), predicted=PLACES)
    assert all(with_depth(tracked))


def test_tags_printed_at_the_wrong_size_are_named_and_the_depth_is_used():
    image, depth = photograph([tag(i, at) for i, at in enumerate(PLACES)])
    tracked = Tracker(layout_of(PLACES, size=TAG / 1.3)).track(image, CAMERA, depth)
    assert all(with_depth(tracked))
    assert "1.3 times their stated size" in tracked.notices[0]


@pytest.mark.parametrize("shift", [0, 2, 4, 6, 8, 10])
def test_a_dot_by_the_outline_never_takes_the_background(shift):
    at = np.array([[0.0, 0.0, 0.5]])
    edge = plain((190, 185, 170), (0.0048 - 0.04, 0, 0.5), 0.08)  # 2 pixels from the dot's rim
    image, depth = photograph([edge, dot(BLUE, at[0], size=0.006)])
    tracker = Tracker(layout_of(at, [BLUE], size=0.006))
    tracked = tracker.track(image, CAMERA, np.roll(depth, -shift, axis=1), predicted=at)
    (used,) = with_depth(tracked, at)
    assert not used or shift < 4


def test_a_marker_that_really_comes_nearer_keeps_its_depth():
    tracker = Tracker(layout_of(PLACES[4:5]))
    for distance in (1.0, 0.93, 0.86):
        image, depth = photograph([tag(0, PLACES[4] * distance)])
        assert with_depth(tracker.track(image, CAMERA, depth), PLACES[4:5] * distance) == [True]


@pytest.mark.parametrize("smoothing", [0, 2])
def test_the_patch_of_a_tilted_dome_with_holes_and_spikes_gives_an_honest_depth(smoothing):
    random = np.random.default_rng(0)
    y, x = np.mgrid[:300, :300] % 30 - 15.0
    noise = random.normal(size=x.shape)
    noise = cv2.GaussianBlur(noise, (0, 0), smoothing) if smoothing else noise
    depth = 0.5 + 0.0008 * x + 1e-5 * (x * x + y * y) + 0.001 * noise / noise.std()
    depth[random.random(x.shape) < 0.1] = np.nan
    depth[random.random(x.shape) < 0.02] = 0.9
    pixels = np.argwhere((x == 0) & (y == 0)).astype(float)
    depths, sigmas = patch_depths(depth, pixels, np.tile(12 * np.eye(2), (100, 1, 1)), 560)
    assert 0.6 < np.sqrt(np.mean(((depths - 0.5) / sigmas) ** 2)) < 1.4


def test_depth_or_a_calibration_of_another_size_is_refused_with_the_remedy(scene):
    layout, image, depth = scene
    with pytest.raises(CameraError, match="Turn alignment on"):
        Tracker(layout).track(image, CAMERA, depth[::2, ::2])
    with pytest.raises(CameraError, match=r"another image size: 1280 x 720.* 410 x 300"):
        Tracker(layout).track(image, replace(CAMERA, width=1280, height=720))
