"""A pose that no fixture marker confirms, and the frames in which a pose holds."""

import numpy as np
import pytest
from watching import Watcher, bar, bent, looking, moved, rest, rms

from deform_estimator.core.storage import load_model
from deform_estimator.errors import RegistrationError
from deform_estimator.estimation.live import LiveEstimator
from deform_estimator.simulation.stream import MockStream

FIXTURE = np.arange(8, len(bar().markers.all))


def settled(pose=None):
    live, watcher = LiveEstimator(bar(), pose), Watcher(bar())
    watcher.feed(live, rest(bar()), 20)
    return live, watcher


def test_an_unconfirmed_pose_degrades_turns_unreliable_and_recovers():
    live, watcher = settled()
    results = [watcher.feed(live, bent(bar()), n, hidden=FIXTURE) for n in (12, 8, 60, 20)]
    estimates = [result.estimate for result in results]
    assert [each.status for each in estimates] == ["ok", "degraded", "degraded", "unreliable"]
    assert "confirmed the pose in 'camera' for 0.7 s" in estimates[1].reason
    assert estimates[-1].push is None
    for sigmas in ([each.sigma for each in estimates], [r.sigma_in_object for r in results]):
        assert 3 * sigmas[0].mean() < sigmas[2].mean() < sigmas[3].mean()
    assert watcher.feed(live, bent(bar()), 120, hidden=FIXTURE[1:]).estimate.status == "ok"


@pytest.mark.parametrize("shift", [0, 0.01])
def test_a_long_gap_drops_the_pose_until_the_fixture_is_seen(shift):
    live, watcher = settled()
    watcher.stamp += 600
    watcher.pose = moved(shift=(shift, 0, 0)) @ watcher.pose
    result = watcher.feed(live, rest(bar()), 2, hidden=FIXTURE)
    assert (result.estimate.status, result.sensor_from_object) == ("lost", None)
    assert "600 s without input" in result.estimate.reason
    assert watcher.error(watcher.feed(live, rest(bar()), 5), rest(bar())) < 1e-3


@pytest.mark.parametrize("way", np.eye(3))
def test_sigma_covers_a_stated_pose_that_is_8_mm_off(way):
    live, watcher = LiveEstimator(bar(), looking() @ moved(shift=0.008 * way)), Watcher(bar())
    result = watcher.feed(live, bent(bar()), 30, hidden=FIXTURE)
    assert watcher.error(result, bent(bar())) < 2 * rms(result.estimate.sigma[:, None])


def test_a_stated_pose_does_not_age_unless_the_fixture_has_replaced_it(tmp_path):
    registered, watcher = settled()
    registered.register()
    registered.save_registration(tmp_path / "saved.npz")
    saved = LiveEstimator(bar(), registration=tmp_path / "saved.npz")
    replaced, _ = settled(moved(shift=(0.01, 0, 0)) @ looking())
    lives = (registered, saved, settled(looking())[0], replaced)
    watcher.stamp += 4
    seen = watcher.see(rest(bar()), hidden=FIXTURE)
    assert [live.update(seen).estimate.status for live in lives] == ["ok"] * 3 + ["unreliable"]
    watcher.stamp += 600
    seen = watcher.see(rest(bar()), hidden=FIXTURE)
    assert [live.update(seen).estimate.status for live in lives[:3]] == ["ok"] * 3


@pytest.mark.parametrize("name", ["bar", "liver"])
def test_the_mock_streams_keep_their_pose_confirmed(name):
    stream = MockStream(load_model(name))
    live = LiveEstimator(stream.model)
    for index in range(0, stream.cycle, 8):
        assert "fixture" not in live.update(stream.observation(index)[0]).estimate.reason


@pytest.mark.parametrize("order", [1, -1], ids=["primary first", "primary last"])
def test_the_primary_camera_gets_the_given_pose_and_the_results(order):
    left = Watcher(bar(), looking((1, 1.5, -1)), frame="left")
    right = Watcher(bar(), looking((-1, 1.5, -2)), frame="right")
    live = LiveEstimator(bar(), left.pose, frame="left")
    cameras = [(left, FIXTURE), (right, ())][::order] * 5
    results = [watcher.feed(live, bent(bar()), hidden=hidden) for watcher, hidden in cameras]
    assert {result.frame for result in results} == {"left"}
    assert results[0].estimate.status == ("ok" if order == 1 else "lost")
    assert order == 1 or "primary camera 'left'" in results[0].estimate.reason
    assert left.error(results[-1], bent(bar())) < 1e-3


@pytest.mark.parametrize(
    ("primary", "expected"),
    [("", ("right", "ok")), ("right", ("right", "ok")), ("left", ("left", "unreliable"))],
)
def test_a_camera_with_an_expired_pose_gives_way_unless_it_is_primary(primary, expected):
    left, right = Watcher(bar(), frame="left"), Watcher(bar(), frame="right")
    live = LiveEstimator(bar(), frame=primary)
    left.feed(live, rest(bar()))
    left.stamp = right.stamp = 4.0
    left.feed(live, rest(bar()), hidden=FIXTURE)
    result = right.feed(live, rest(bar()))
    assert (result.frame, result.estimate.status) == expected


@pytest.mark.parametrize(("made", "used"), [("base", "map"), ("base", ""), ("", "base")])
def test_a_saved_registration_opens_only_with_its_fixed_frame(made, used, tmp_path):
    live, path = LiveEstimator(bar(), fixed_frame=made), tmp_path / "saved.npz"
    Watcher(bar()).feed(live, rest(bar()), 10)
    live.register()
    live.save_registration(path)
    LiveEstimator(bar(), registration=path, fixed_frame=made)
    with pytest.raises(RegistrationError, match="fixed frame 'base'"):
        LiveEstimator(bar(), registration=path, fixed_frame=used)
