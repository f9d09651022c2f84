"""A faulty bench never gives a confident wrong mesh, and stays usable where it can."""

from dataclasses import replace

import numpy as np
import pytest
from watching import Watcher, bar, bent, looking, moved, rest, rms

from deform_estimator.core.storage import load_model
from deform_estimator.estimation.live import LiveEstimator
from deform_estimator.estimation.picture.look import bins_of, colours_of
from deform_estimator.geometry.alignment import rigid_fit
from deform_estimator.simulation.stream import MockStream, StreamSettings
from rigs.mock_run import follow, measure

FAULTS = {
    "focal length": ({"focal_error": 0.02}, ""),
    "depth tilt": ({"depth_tilt": (-0.01, 0)}, ""),
    "late depth": ({"depth_delay": 0.067}, ""),
    "bump": ({"bump_turn": (0, 0.035, 0), "fixture_hidden": True}, ""),
    "slip": ({"slip_shift": (0, 0.01, 0)}, "slipped by"),
    "turn in the clamp": ({"slip_turn": (0.175, 0, 0)}, "slipped by"),
    "fixture tags off": ({"fixture_scatter": 0.002}, ""),
    "marker off": ({"wrong_marker": 4, "marker_offset": (0.01, 0)}, "marker m4"),
    "uncalibrated bench": ({"bench": True, "seed": 5}, ""),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_followed_or_covered_where_there_is_depth(fault):
    changes, named = FAULTS[fault]
    stream = MockStream(bar(), StreamSettings(fault_start=0.6, **changes))
    steps = list(follow(stream, stream.frames(60, every=3)))
    figures = measure(stream, steps)
    assert figures["confidently_wrong"] == 0
    assert figures["usable"] >= 0.9
    assert named in steps[-1].result.estimate.reason


def test_a_tags_black_is_not_learnt_as_the_objects_colour():
    """Or a black gripper would pass for the object, and draw the mesh onto itself."""
    stream = MockStream(load_model("liver"))
    step = list(follow(stream, stream.frames(8)))[-1]
    own = np.median(step.frame.image[step.frame.image[..., 2] > 1.3 * step.frame.image[..., 0]], 0)
    bins = bins_of(colours_of(np.array([[own, (20, 20, 20)]], np.uint8)))
    assert step.result.comparison.look.odds(bins)[2].tolist() == [[True, False]]


@pytest.mark.parametrize("error", [-0.03, 0.03])
def test_sigma_covers_a_plain_cameras_wrong_focal_length(error):
    stream = MockStream(bar(), StreamSettings(focal_error=error))
    figures = measure(stream, follow(stream, stream.frames(60, every=4), depth=False))
    assert (figures["usable"], figures["confidently_wrong"]) == (1, 0)


@pytest.mark.parametrize("frozen", [0, 1], ids=["the first", "the second"])
def test_a_frozen_camera_is_named_and_left_out(frozen):
    watchers = [Watcher(bar(), looking((x, 1.5, -1)), frame=f"c{x}") for x in (1, -1)]
    live, still, goal = LiveEstimator(bar()), rest(bar()), bent(bar())
    for step in range(-15, 30):
        shape = still + max(step, 0) / 30 * (goal - still)
        for index, watcher in enumerate(watchers):
            result = watcher.feed(live, still if index == frozen else shape)
            if result.estimate.status.usable:
                sigma = np.sqrt(np.mean(result.estimate.sigma**2))
                # Until the two cameras differ clearly, the frozen one holds the mesh back. Three
                # sigmas are what a usable status promises.
                assert watchers[0].error(result, shape) < max(0.002, 3 * sigma)
    assert watchers[0].error(result, shape) < 0.002
    assert result.estimate.status == "degraded"
    assert f"{watchers[frozen].frame!r} has frozen" in result.estimate.reason


def test_a_repeated_stamp_is_no_news_until_time_goes_on():
    live, watcher = LiveEstimator(bar()), Watcher(bar())
    seen = watcher.see(rest(bar()))
    assert live.update(seen).estimate.status == "ok"
    estimate = live.update(seen).estimate
    assert estimate.status == "lost"
    assert "stamp" in estimate.reason
    assert watcher.feed(live, rest(bar())).estimate.status.usable


def test_a_tracker_that_repeats_its_noise_has_frozen():
    live, watcher = LiveEstimator(bar()), Watcher(bar(), along=2e-4)
    watcher.feed(live, rest(bar()), 9)
    seen = watcher.see(rest(bar()))
    estimates = [live.update(replace(seen, stamp=1 / 3 + i / 30)).estimate for i in range(5)]
    assert estimates[0].status == "ok"
    assert estimates[-1].status == "lost"
    assert "frozen" in estimates[-1].reason


def test_a_second_camera_whose_news_is_late_is_named_while_the_object_moves():
    first, second = Watcher(bar(), frame="first"), Watcher(bar(), frame="second")
    live, second.stamp = LiveEstimator(bar()), -0.1
    still, way, reasons = rest(bar()), bent(bar()) - rest(bar()), []
    for step in range(30):
        shape, earlier = (still + max(each - 10, 0) / 20 * way for each in (step, step - 3))
        assert first.error(first.feed(live, shape), shape) < 0.002
        reasons.append(second.feed(live, earlier).estimate.reason)
    assert "'second' comes 0.10 s late" in reasons[-1]
    assert not any("frozen" in reason for reason in reasons)


def test_a_board_far_from_its_plan_asks_for_a_registration():
    stuck = np.outer(np.arange(14) >= 8, [0.1, -0.05, 0])
    estimate = Watcher(bar(), stuck=stuck).feed(LiveEstimator(bar()), rest(bar()), 10).estimate
    assert estimate.status == "unreliable"
    assert "register" in estimate.reason


def test_old_messages_that_take_turns_are_no_news():
    live, watcher = LiveEstimator(bar()), Watcher(bar())
    old = [watcher.see(rest(bar())) for _ in range(2)]
    statuses = [live.update(seen).estimate.status for seen in 3 * old]
    assert statuses[2:] == ["lost"] * 4


def test_a_bumped_camera_does_not_get_the_other_named_as_frozen():
    bumped = StreamSettings(bump_turn=(0, 0.04, 0), fault_start=0.4)
    first = MockStream(load_model("sponge"), bumped)
    live, streams = LiveEstimator(first.model), (first, first.second_camera(bump_turn=(0, 0, 0)))
    both = zip(*(follow(s, s.frames(36, every=2), estimator=live) for s in streams), strict=True)
    estimates = [step.result.estimate for pair in both for step in pair]
    assert not any("frozen" in estimate.reason for estimate in estimates)
    assert estimates[-1].status.usable


@pytest.mark.parametrize("fault", [{"depth_tilt": (0, -0.01)}, {"depth_delay": 0.067}], ids=str)
def test_tilted_or_late_depth_is_corrected_within_two_seconds(fault):
    stream = MockStream(bar(), StreamSettings(**fault))
    steps = list(follow(stream, stream.frames(120, every=3)))
    assert measure(stream, steps[20:])["rmse_vertex_mm"] < 1.5


@pytest.mark.parametrize("offset", [-30, 3600])
def test_a_second_camera_with_another_clock_is_left_out(offset):
    first, second = Watcher(bar(), frame="first"), Watcher(bar(), frame="second")
    live, second.stamp = LiveEstimator(bar()), offset
    for _ in range(10):
        first.feed(live, bent(bar()))
        result = second.feed(live, rest(bar()))
    assert "clock of 'second'" in result.estimate.reason
    assert first.error(result, bent(bar())) < 1e-3


@pytest.mark.parametrize("change", [moved(shift=(0, 0.003, 0)), moved((0, 0, 0.009))])
def test_a_small_slip_or_bump_is_no_contact(change):
    live, watcher = LiveEstimator(bar(), looking()), Watcher(bar())
    fixture = np.arange(8, 14)
    watcher.feed(live, rest(bar()), 20, hidden=fixture)
    watcher.pose = watcher.pose @ change
    pushes = [watcher.feed(live, rest(bar()), hidden=fixture).estimate.push for _ in range(10)]
    assert pushes == [None] * 10


@pytest.mark.parametrize("fixture", ["board", "loose"])
def test_tags_far_from_their_plan_and_a_fixture_anywhere_are_learnt_by_one_register(fixture):
    model, random = bar(), np.random.default_rng(0)
    places, normals = model.markers.positions, np.array([m.normal for m in model.markers.all])
    along = np.cross(normals, random.normal(size=places.shape))
    stuck = 0.008 * along / np.linalg.norm(along, axis=1, keepdims=True)
    stuck[8:] = moved((0, 0, 0.7), (0.1, -0.05, 0)).apply(places[8:]) - places[8:]
    if fixture == "loose":
        stuck[8:] += random.uniform(-0.04, 0.04, (6, 3))
    live, watcher = LiveEstimator(model), Watcher(model, stuck=stuck)
    watcher.feed(live, rest(model), 20)
    live.register()
    watcher.pose = moved((0, 0.05, 0), (0.02, 0, 0)) @ watcher.pose
    result = watcher.feed(live, rest(model), 10)
    assert result.estimate.status == "ok"
    assert np.abs(result.estimate.displacements).max() < 1e-3


def test_one_register_from_images_places_tags_that_were_far_from_their_plan():
    random, planned = np.random.default_rng(1), []
    for marker in bar().markers.on_object:
        along = np.cross(marker.normal, random.normal(size=3))
        place = marker.position + 0.009 * along / np.linalg.norm(along)
        planned.append(replace(marker, position=tuple(place)))
    board = [
        replace(m, position=tuple(np.add(m.position, (0.1, -0.1, 0))))
        for m in bar().markers.on_fixture
    ]
    layout = replace(bar().markers, on_object=tuple(planned), on_fixture=tuple(board))
    live = LiveEstimator(replace(bar(), markers=layout))
    stream = MockStream(bar(), StreamSettings(rate=1000, gripper=False))
    steps = follow(stream, [replace(stream.frame(i), stamp=i / 30) for i in range(20)], True, live)
    assert [next(steps) for _ in range(10)][-1].result.estimate.status == "unreliable"
    live.register()
    last = list(steps)[-3:]
    figures = measure(stream, last)
    assert figures["statuses"] == {"ok": 3}
    for step in last:
        fitted = rigid_fit(step.vertices, step.frame.vertices).apply(step.vertices)
        assert rms(fitted - step.frame.vertices) < 0.7e-3
    # The place also has the stereo camera's fixed pattern, 1.2 mm at 0.5 m, which never averages.
    assert figures["rmse_vertex_mm"] < 1.2


def test_a_marker_can_be_moved_without_training():
    markers = list(bar().markers.on_object)
    markers[2] = replace(markers[2], position=(0.15, 0.015, 0.0512))
    markers.append(replace(markers[6], name="new", tag=30, position=(0.21, 0.01, 0.0512)))
    model = replace(bar(), markers=replace(bar().markers, on_object=tuple(markers)))
    watcher = Watcher(model)
    assert watcher.error(watcher.feed(LiveEstimator(model), bent(model), 10), bent(model)) < 1e-3
