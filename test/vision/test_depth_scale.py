from dataclasses import replace

import numpy as np
import pytest
from deform_estimator.vision.depth_scale import DepthScale
from studio import CAMERA, PLACES, layout_of, photograph, tag

from deform_estimator.vision.tracker import Tracker


@pytest.fixture(scope="module")
def scene():
    layout = layout_of(PLACES)
    layout = replace(layout, on_object=layout.all[:1], on_fixture=layout.all[1:])
    return layout, *photograph([tag(i, at) for i, at in enumerate(PLACES)])


def watch(points, frames=10, scale=None):
    scale, random = scale or DepthScale(PLACES, 0), np.random.default_rng(0)
    for _ in range(frames):
        noise = random.normal(0, [5e-5, 5e-5, 5e-4], points.shape)
        scale.update(np.arange(len(points)), points + noise)
    return scale


@pytest.mark.parametrize("factor", [0.96, 0.99, 1, 1.01, 1.02])
def test_a_small_error_of_scale_is_divided_out_of_every_depth_and_named_once(scene, factor, caplog):
    layout, image, depth = scene
    tracker = Tracker(layout)
    for _ in range(2):
        tracked = tracker.track(image, CAMERA, depth * factor)
        assert np.abs(tracked.observation.positions - PLACES).max() < 0.001
    assert len(caplog.messages) == (factor != 1)
    assert all(("too far" if factor > 1 else "too near") in text for text in tracked.notices)


def test_a_depth_from_a_tags_size_is_not_rescaled(scene):
    layout, image, depth = scene
    depth, (u, v) = depth.copy(), CAMERA.project(PLACES[0]).astype(int)
    depth[v - 25 : v + 25, u - 25 : u + 25] = np.nan
    right, scaled = (Tracker(layout).track(image, CAMERA, depth * k) for k in (1, 1.02))
    assert scaled.notices
    assert scaled.observation.positions[0] == pytest.approx(right.observation.positions[0])


@pytest.mark.parametrize("count", [3, 4, 6])
def test_markers_stuck_2_mm_off_plan_seldom_pass_for_a_scale(count):
    angles = np.random.default_rng(1).uniform(0, 2 * np.pi, (200, count))
    slips = 0.002 * np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=2)
    assert sum(watch(PLACES[:count] + slip, 3).factor != 1 for slip in slips) <= 2


@pytest.mark.parametrize("factor", [1, 1.02])
def test_one_misplaced_marker_neither_makes_a_scale_nor_hides_one(factor):
    points = PLACES.copy()
    points[5, 0] += 0.01
    assert watch(points * factor).factor == pytest.approx(factor, abs=0.001)


def test_the_scale_outlasts_a_wild_frame_and_a_hidden_fixture_and_follows_a_mended_camera():
    scale = watch(PLACES * 1.02, 60)
    for points, frames in ((PLACES * 1.5, 1), (PLACES[:2], 100)):
        assert watch(points, frames, scale).factor == pytest.approx(1.02, abs=0.001)
    assert watch(PLACES, 300, scale).factor == 1
    assert not scale.notice


def test_a_large_error_is_not_taken_for_the_cameras():
    assert watch(PLACES * 1.08).factor == 1
