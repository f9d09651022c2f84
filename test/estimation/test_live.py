import gc
import sys
from dataclasses import replace

import numpy as np
import pytest
from watching import Watcher, bar, bar_without_fixture, bent, looking, moved, rest, rms

from deform_estimator.core.pose import Pose
from deform_estimator.errors import ObservationError, RegistrationError
from deform_estimator.estimation.live import LiveEstimator
from deform_estimator.estimation.tracking.rig import MAX_CAMERAS

BUMP = moved(shift=(0.01, 0, 0))


def fixture_ids():
    return np.arange(8, len(bar().markers.all))


def pose_error(result, watcher):
    vertices = rest(watcher.model)
    return rms(result.sensor_from_object.apply(vertices) - watcher.pose.apply(vertices))


@pytest.mark.parametrize(("along", "limit"), [(5e-4, 1e-3), (np.inf, 2e-3)], ids=["depth", "rays"])
def test_fixture_markers_give_the_shape_of_an_object_that_starts_bent(along, limit):
    watcher = Watcher(bar(), along=along)
    result = watcher.feed(LiveEstimator(bar()), bent(bar()), 60)
    assert result.estimate.status == "ok" if np.isfinite(along) else result.estimate.status.usable
    assert watcher.error(result, bent(bar())) < limit
    assert rms(result.markers - watcher.pose.apply(watcher.markers(bent(bar())))) < limit


def test_a_still_camera_averages_its_pose_and_sigma_follows():
    live, watcher = LiveEstimator(bar()), Watcher(bar(), across=5e-4)
    firsts = [watcher.feed(LiveEstimator(bar()), rest(bar())) for _ in range(20)]
    first_error = np.sqrt(np.mean([watcher.error(first, rest(bar())) ** 2 for first in firsts]))
    assert first_error < rms(firsts[0].estimate.sigma[:, None]) < 4 * first_error
    settled = watcher.feed(live, rest(bar()), 200)
    assert watcher.error(settled, rest(bar())) < first_error / 3
    assert settled.estimate.sigma.mean() < firsts[0].estimate.sigma.mean()
    first_sigma = np.mean([first.sigma_in_object.max() for first in firsts])
    assert settled.sigma_in_object.max() < first_sigma / 1.5


@pytest.mark.parametrize("pose", [None, looking()], ids=["no pose", "a given pose"])
def test_a_bump_is_followed_in_the_same_frame(pose):
    live, watcher = LiveEstimator(bar(), pose), Watcher(bar())
    watcher.feed(live, bent(bar()), 100)
    watcher.pose = BUMP @ watcher.pose
    result = watcher.feed(live, bent(bar()))
    assert result.estimate.status == "ok"
    assert watcher.error(result, bent(bar())) < 1e-3


@pytest.mark.parametrize("still_frames", range(100, 108))
def test_a_bump_of_a_millimetre_is_seen_at_once_after_a_long_rest(still_frames):
    live, watcher = LiveEstimator(bar()), Watcher(bar())
    watcher.feed(live, rest(bar()), still_frames)
    watcher.pose = moved(shift=(0.001, 0, 0)) @ watcher.pose
    pose, fixture = watcher.feed(live, rest(bar())).sensor_from_object, watcher.places[-4:]
    assert rms(pose.apply(fixture) - watcher.pose.apply(fixture)) < 0.0006


def test_a_bump_without_fixture_markers_is_followed_and_is_no_push():
    model = bar_without_fixture()
    live, watcher = LiveEstimator(model, looking()), Watcher(model)
    assert watcher.feed(live, rest(model), 5).estimate.status == "ok"
    watcher.pose = watcher.pose @ BUMP
    result = watcher.feed(live, rest(model))
    assert watcher.error(result, rest(model)) < 1e-3
    assert result.estimate.push is None


@pytest.mark.parametrize("step", [2e-5, 2e-4, 2e-3])
def test_the_pose_does_not_trail_a_moving_camera(step):
    live, forgetful, watcher = LiveEstimator(bar()), LiveEstimator(bar()), Watcher(bar())
    errors = []
    watcher.feed(live, rest(bar()), 40)
    for _ in range(80):
        watcher.pose = moved((0, step, 0), (step, 0, 0)) @ watcher.pose
        seen = watcher.see(rest(bar()))
        forgetful.reset()
        errors.append([pose_error(each.update(seen), watcher) for each in (live, forgetful)])
    averaged, frame_by_frame = np.mean(errors, axis=0)
    assert averaged < 1.05 * frame_by_frame


def test_the_pose_is_held_while_the_fixture_is_hidden_and_two_markers_follow_a_bump():
    live, watcher = LiveEstimator(bar()), Watcher(bar())
    watcher.feed(live, rest(bar()), 60)
    for hidden, status in ((fixture_ids(), "unreliable"), (fixture_ids()[2:], "ok")):
        result = watcher.feed(live, bent(bar()), 260, hidden=hidden)
        assert result.estimate.status == status
        assert watcher.error(result, bent(bar())) < 1e-3
    watcher.pose = BUMP @ watcher.pose
    result = watcher.feed(live, bent(bar()), hidden=fixture_ids()[2:])
    assert result.estimate.status == "ok"
    assert watcher.error(result, bent(bar())) < 1.5e-3


@pytest.mark.parametrize("good_frames", [0, 30])
def test_one_fixture_marker_10_mm_off_is_left_out(good_frames):
    live, watcher = LiveEstimator(bar()), Watcher(bar())
    for _ in range(good_frames):
        watcher.feed(live, rest(bar()))
    errors = np.zeros(watcher.places.shape)
    errors[-1, 2] = 0.01
    assert pose_error(watcher.feed(live, rest(bar()), 30, errors=errors), watcher) < 1e-3


def test_a_fixture_of_another_size_gives_no_pose():
    seen = Watcher(bar()).see(rest(bar()))
    estimate = LiveEstimator(bar()).update(replace(seen, positions=1.3 * seen.positions)).estimate
    assert estimate.status == "lost"
    assert "residual" in estimate.reason


def test_a_registration_holds_in_a_fixed_frame_while_the_camera_moves(tmp_path):
    model, world_from_object = bar_without_fixture(), moved((0.3, 0.2, 1), (1, 2, 3))
    live, watcher = LiveEstimator(model), Watcher(model)
    for _ in range(20):
        live.update(watcher.see(rest(model)), world_from_object @ watcher.pose.inverse())
    live.register()
    live.save_registration(tmp_path / "saved.npz")
    watcher.pose = looking((1, 2, -2), 0.4)
    restarted = LiveEstimator(model, registration=tmp_path / "saved.npz")
    for each in (live, restarted, LiveEstimator(model, world_from_object)):
        result = each.update(watcher.see(bent(model)), world_from_object @ watcher.pose.inverse())
        assert watcher.error(result, bent(model)) < 1e-3


def test_smoothing_removes_jitter_at_rest_and_does_not_lag():
    model = bar_without_fixture()
    ramp = [rest(model) + k / 30 * (bent(model) - rest(model)) for k in range(31)]
    shapes = np.array([bent(model, 0.02)] * 90 + ramp)
    jitter, lag = {}, {}
    for smooth in (False, True):
        live, watcher = LiveEstimator(model, looking(), smooth=smooth), Watcher(model)
        vertices = np.array([watcher.feed(live, shape).estimate.vertices for shape in shapes])
        jitter[smooth] = rms(vertices[30:90] - vertices[30:90].mean(axis=0))
        lag[smooth] = rms(vertices[90:] - shapes[90:])
    print(f"jitter {jitter}, error in motion {lag}")
    assert jitter[True] < jitter[False] / 3
    assert lag[True] < 1.05 * lag[False]


def test_two_plain_cameras_fuse_in_the_frame_of_the_first():
    left = Watcher(bar(), looking((1, 1.5, -1)), along=np.inf, frame="left")
    right = Watcher(bar(), looking((-1, 1.5, -2)), along=np.inf, frame="right")
    live, shape = LiveEstimator(bar()), bent(bar())
    for _ in range(60):
        left.feed(live, shape, hidden=[6, 7])
        both = right.feed(live, shape, hidden=[0, 1])
    assert (both.frame, both.estimate.status) == ("left", "ok")
    assert both.estimate.seen.all()
    assert left.error(both, shape) < 1e-3
    assert rms(live.predicted("right") - right.pose.apply(right.markers(shape))) < 1e-3
    alone = right.feed(live, bent(bar(), 0.06), 10, hidden=[0, 1])
    assert (alone.frame, alone.estimate.status) == ("left", "degraded")
    assert alone.estimate.sigma.mean() > both.estimate.sigma.mean()


def test_a_jump_back_in_time_forgets_the_scene_but_not_a_given_pose():
    for pose, status in ((None, "lost"), (looking(), "ok")):
        live, watcher = LiveEstimator(bar(), pose), Watcher(bar())
        watcher.feed(live, bent(bar()), 30)
        watcher.stamp = 0.0
        assert watcher.feed(live, rest(bar()), hidden=fixture_ids()).estimate.status == status
        assert watcher.error(watcher.feed(live, rest(bar())), rest(bar())) < 1e-3


def test_unknown_repeated_and_infinite_markers_count_as_hidden():
    live, seen = LiveEstimator(bar(), looking()), Watcher(bar()).see(rest(bar()))
    seen.ids[:3] = 99, 3, -1
    seen.positions[4] = np.inf
    assert live.update(seen).estimate.seen.tolist() == [False] * 5 + [True] * 3
    nothing = Watcher(bar()).see(rest(bar()), hidden=np.arange(20))
    assert live.update(nothing).estimate.status == "lost"


@pytest.mark.parametrize(
    ("field", "change", "cause"),
    [
        ("ids", lambda ids: ids / 2, "integers"),
        ("positions", lambda positions: positions[1:], "shape"),
        ("sigma_along", lambda sigma: -sigma, "negative"),
        ("stamp", lambda _: np.nan, "stamp"),
    ],
)
def test_a_malformed_observation_is_refused_by_name(field, change, cause):
    seen = Watcher(bar()).see(rest(bar()))
    with pytest.raises(ObservationError, match=cause):
        LiveEstimator(bar()).update(replace(seen, **{field: change(getattr(seen, field))}))


def test_wild_observations_never_crash_or_leave_a_trace():
    live, watcher, random = LiveEstimator(bar()), Watcher(bar()), np.random.default_rng(0)
    for _ in range(120):
        seen = watcher.see(rest(bar()), hidden=random.integers(0, 14, random.integers(20)))
        sigmas = random.choice(
            [0, 1e-4, 1e3, np.nan, np.inf], (2, random.choice([1, len(seen.ids)]))
        )
        across, along = np.broadcast_to(sigmas, (2, len(seen.ids)))
        scale = random.choice([0, 1e-9, 1, -1, 1e3, 1e30], random.choice([1, 3]))
        wild = replace(
            seen, positions=scale * seen.positions, sigma_across=across, sigma_along=along
        )
        estimate = live.update(wild).estimate
        assert estimate.status == "lost" or np.isfinite(estimate.sigma).all()
    result = watcher.feed(live, rest(bar()), 5)
    assert result.estimate.status == "ok"
    assert watcher.error(result, rest(bar())) < 1e-3


def test_a_pose_that_is_not_rigid_and_too_many_cameras_are_refused():
    with pytest.raises(RegistrationError, match="not a rotation"):
        LiveEstimator(bar(), Pose(2 * np.eye(3)))
    live, seen = LiveEstimator(bar()), Watcher(bar()).see(rest(bar()), hidden=fixture_ids())
    for camera in range(MAX_CAMERAS):
        live.update(replace(seen, frame=str(camera)))
    with pytest.raises(ObservationError, match="limit"):
        live.update(seen)


def test_nothing_accumulates_from_frame_to_frame():
    live, watcher, blocks = LiveEstimator(bar()), Watcher(bar()), []
    for _ in range(3):
        watcher.feed(live, rest(bar()), 270)
        gc.collect()
        blocks.append(sys.getallocatedblocks())
    assert blocks[2] - blocks[1] < 200
