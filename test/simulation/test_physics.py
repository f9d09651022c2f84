"""Grippers that really move the object: the story of a free body, and the live loop."""

from dataclasses import replace

import numpy as np
import pytest

from rigs.toy import LENGTH, toy_model

pytest.importorskip("numba")

from deform_estimator.core.body import Body, Material
from deform_estimator.core.dataset import Samples
from deform_estimator.errors import DeformError
from deform_estimator.meshing.box import box_mesh
from deform_estimator.simulation.physics import LiveMotion, with_paths_to_play
from deform_estimator.simulation.settings import StreamSettings
from deform_estimator.simulation.stream import MockStream

SMALL = StreamSettings(width=320, height=240, stereo=False, depth_noise=0)
NONE = np.zeros(3)


def bare(body):
    model, count = toy_model(), len(body.mesh.vertices)
    unseen = Samples.of(np.zeros((0, count, 3)))
    markers = replace(model.markers, on_object=(), on_fixture=())
    return replace(model, body=body, markers=markers, rest=np.zeros((count, 3)), unseen=unseen)


@pytest.fixture(scope="module")
def sponge():
    body = Body(box_mesh([0, 0, 0], [0.12, 0.08, 0.04], 105), Material(2e4, 0.3, 100))
    return with_paths_to_play(bare(body))


def test_a_free_body_is_squeezed_lifted_carried_and_put_down(sponge):
    stream = MockStream(sponge, SMALL)
    moments = [stream.scene.motion.at(index / 30) for index in range(stream.cycle + 1)]
    shapes = np.array([moment.vertices for moment in moments])
    lowest = shapes[..., 2].min(axis=1)
    speeds = 30 * np.linalg.norm(np.diff(shapes.mean(axis=1), axis=0), axis=1)
    assert min(m.grippers[0].opening for m in moments) == pytest.approx(0.7 * 0.08, rel=0.01)
    assert lowest.min() > -0.0005
    assert lowest.max() > 0.04
    assert speeds.max() == pytest.approx(0.2, rel=0.02)
    halfway = shapes[stream.cycle // 2 + 9]
    np.testing.assert_allclose(
        halfway - shapes[0], [[sponge.body.mesh.size, 0, 0]] * len(halfway), atol=1e-6
    )
    np.testing.assert_allclose(shapes[-1], shapes[0], atol=1e-6)


def test_a_body_too_soft_to_lift_is_still_played_with_a_notice(caplog):
    body = Body(box_mesh([0, 0, 0], [0.12, 0.08, 0.04], 36), Material(20, 0.3))
    motion = MockStream(with_paths_to_play(bare(body)), SMALL).scene.motion
    assert "as a rigid body" in caplog.text
    assert motion.at(4.0).vertices[:, 2].min() > 0.04


def test_a_sheet_is_played_too():
    body = Body(box_mesh([0, 0, 0], [0.12, 0.08, 0.004], 60), Material(1e7, 0.3))
    motion = MockStream(with_paths_to_play(bare(body)), SMALL).scene.motion
    assert motion.at(4.0).vertices[:, 2].min() > 0.03


def test_the_table_is_where_the_body_lies_and_clutter_leaves_it_in_view(sponge):
    tidy, untidy = (MockStream(sponge, replace(SMALL, boxes=n, lookalike=True)) for n in (0, 6))
    frame, cluttered = tidy.frame(0), untidy.frame(0)
    corner = tidy.camera.rays(np.array([10, 230])) * frame.depth[230, 10] / 1000
    assert corner @ frame.down == pytest.approx((frame.vertices @ frame.down).max(), abs=0.001)
    assert (cluttered.depth < frame.depth).mean() > 0.01
    u, v = np.rint(tidy.camera.project(frame.vertices.mean(axis=0))).astype(int)
    assert cluttered.depth[v, u] == frame.depth[v, u]


def test_the_large_gripper_hides_half_of_the_sponge(sponge):
    def seen(**changes):
        image = MockStream(sponge, replace(SMALL, **changes)).frame(130).image
        return (np.diff(image[..., ::2].astype(int)) > 20).sum()

    assert 0.35 < seen(large_gripper=True) / seen(gripper=False) < 0.5


@pytest.mark.parametrize("free", [False, True])
def test_a_live_gripper_follows_its_commands_and_stops_without_them(free):
    body = toy_model().body
    body = replace(body, fixed=body.fixed[:0]) if free else body
    live = LiveMotion(body)
    stream = MockStream(bare(body), SMALL, live)
    first = stream.frame(0)
    for index in range(1, 11):
        live.command(int(free), np.array([0, 0, 0.06]), NONE)
        live.at(index / 30)
    frame = stream.frame(10)
    moved = stream.world_from_robot().rotate(frame.vertices - first.vertices)
    x = body.mesh.vertices[:, 0]
    assert len(frame.grippers) == 1 + free
    np.testing.assert_allclose(moved[x > 0.99 * LENGTH].mean(axis=0), [0, 0, 0.02], atol=0.001)
    np.testing.assert_allclose(moved[x == 0].mean(axis=0), 0, atol=0.001)
    coasted = live.at(5.0).grippers[-1].contacts - live.at(10 / 30).grippers[-1].contacts
    assert coasted[:, 2] == pytest.approx(0.06 * (0.25 - 1 / 30))


def test_a_live_gripper_stalls_rather_than_crush_the_body_and_refuses_nonsense():
    live = LiveMotion(toy_model().body)
    live.command(0, np.array([-1.0, 0, 0]), NONE)
    np.testing.assert_array_equal(live.at(1.0).vertices, live.at(0.0).vertices)
    assert "buckles" in live.stalled
    with pytest.raises(DeformError, match="finite"):
        live.command(0, np.full(3, np.nan), NONE)
    with pytest.raises(DeformError, match="no gripper 1"):
        live.command(1, NONE, NONE)
