"""Grippers as evidence, on the shipped sponge while a large gripper hides half of it."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

pytest.importorskip("numba")

from deform_estimator.core.body import Body, Material
from deform_estimator.core.gripper import Gripper
from deform_estimator.core.observation import Features, Jaws, Observation
from deform_estimator.core.pose import Pose
from deform_estimator.core.storage import load_model
from deform_estimator.errors import ObservationError
from deform_estimator.estimation.evidence.grip import GripEvidence, Hand
from deform_estimator.estimation.filter import dynamics
from deform_estimator.estimation.filter.state import State
from deform_estimator.estimation.filter.view import OBJECT, SHAPE, Sensor, View
from deform_estimator.estimation.live import LiveEstimator
from deform_estimator.estimation.shape.dent import Dent, Elastic
from deform_estimator.estimation.shape.subject import Subject
from deform_estimator.estimation.tracking.robot import Robot
from deform_estimator.meshing.box import box_mesh
from deform_estimator.simulation.motion import rigid_motion
from deform_estimator.simulation.physics import LiveMotion, squeeze_and_lift
from deform_estimator.simulation.stories import squeeze_and_carry
from deform_estimator.simulation.stream import MockStream, StreamSettings
from rigs.closed_loop import finer
from rigs.gripping import Errors, delayed, displaced, miscalibrated
from rigs.mock_run import follow

NO_MARKERS = Observation(np.zeros(0, int), np.zeros((0, 3)), np.zeros(0), np.zeros(0))
AHEAD = Pose(translation=np.array([0, 0, 0.5]))


@cache
def filmed():
    """A finer sponge is grasped, carried and let go. Also which frames show it fully squeezed."""
    model = load_model("sponge")
    body = finer(model, 800, poisson_ratio=0.35).body
    motion = squeeze_and_carry(body, body.mesh.vertices + squeeze_and_lift(body))
    stream = MockStream(model, StreamSettings(large_gripper=True), motion)
    frames = list(stream.frames(stream.cycle // 2, 4))
    openings = np.array([frame.grippers[0].opening for frame in frames])
    return stream, frames, openings < openings.min() + 1e-4


@cache
def unaided():
    return Errors.of(*filmed()[:2], grippers=False)


@pytest.mark.parametrize(("calibrated", "left"), [(True, 2 / 3), (False, 3 / 4)])
def test_knowing_the_grip_cuts_the_error_and_sigma_stays_honest(calibrated, left):
    stream, frames, squeezed = filmed()
    errors = Errors.of(stream, frames if calibrated else miscalibrated(frames, 0))
    assert errors.rmse(squeezed) < min(left * unaided().rmse(squeezed), 0.0012)
    in_the_camera, of_the_shape = errors.over_sigma(squeezed)
    assert in_the_camera < 1.5
    assert 0.4 < of_the_shape < 1.5
    for frame, result in zip(frames, errors.results, strict=True):
        gap = frame.grippers[0].opening - 0.08  # the sponge's width
        if not -0.001 < gap < 0.002:
            assert result.held_by == ("gripper_1",) * (gap < 0)


@pytest.mark.parametrize(
    ("report", "reason"),
    [
        (lambda frames: displaced(frames, (0.09, 0, 0)), "the depth shows no gripper_1"),
        (lambda frames: displaced(frames, opening=-0.02), "gripper_1 contradicts"),
        (lambda frames: delayed(frames, stuck_at=len(frames) // 2), "the depth shows no gripper_1"),
    ],
    ids=["elsewhere", "too tight", "stale"],
)
def test_a_wrong_report_is_named_and_does_no_harm(report, reason):
    stream, frames, _ = filmed()
    errors = Errors.of(stream, report(frames))
    assert any(reason in result.estimate.reason for result in errors.results)
    assert errors.confidently_wrong(stream.model.body.mesh.size) == 0
    assert errors.rmse() < 1.2 * unaided().rmse()


def test_a_gripper_that_keeps_contradicting_the_image_is_not_heard_until_it_lets_go():
    stream, frames, _ = filmed()
    frame = next(frame for frame in frames if frame.grippers[0].opening < 0.09)  # not yet touching
    openings = [0.1, *[0.04] * 6, 0.079, 0.1, 0.079]
    still = [
        replace(frame, stamp=0.1 * n, grippers=(replace(frame.grippers[0], opening=opening),))
        for n, opening in enumerate(openings)
    ]
    results = Errors.of(stream, [replace(frames[0], stamp=-0.1), *still]).results[1:]
    assert all("gripper_1 contradicts" in result.estimate.reason for result in results[1:8])
    assert [bool(result.held_by) for result in results] == [False] * 9 + [True]


def test_a_gripper_that_closes_far_from_the_object_changes_nothing():
    stream, frames, _ = filmed()
    errors = Errors.of(stream, displaced(frames[:20], (0, 0, -0.3), opening=-0.05))
    assert not any(result.held_by for result in errors.results)
    np.testing.assert_allclose(errors.placed**0.5, unaided().placed[:20] ** 0.5, atol=1e-5)


def test_a_slip_is_noticed_and_the_object_is_held_anew():
    stream, frames, squeezed = filmed()
    slip = squeezed.argmax() + 2
    errors = Errors.of(stream, frames[:slip] + displaced(frames[slip : slip + 4], (0.008, 0, 0)))
    assert "slips in gripper_1" in errors.results[slip].estimate.reason
    assert "gripper_1" not in errors.results[-1].estimate.reason
    assert errors.results[-1].held_by == ("gripper_1",)


def test_a_grasp_is_forgotten_once_the_robot_falls_silent():
    stream, frames, squeezed = filmed()
    last = squeezed.argmax()
    silent = [replace(frame, grippers=()) for frame in frames[last : last + 4]]
    results = Errors.of(stream, frames[:last] + silent).results
    assert results[last - 1].held_by
    assert not results[-1].held_by


def test_a_slow_bend_between_two_grippers_is_followed_and_is_no_slip():
    model, frames = load_model("sponge"), []
    motion = LiveMotion(model.body)
    stream = MockStream(model, StreamSettings(rate=15), motion)
    for index in range(30):
        frames.append(stream.frame(index))
        motion.command(0, np.array([0, 0, 0.002]), np.array([0, -0.05, 0]))
    errors = Errors.of(stream, frames)
    assert errors.results[-1].held_by == ("gripper_1", "gripper_2")
    assert not any("gripper" in result.estimate.reason for result in errors.results)
    assert errors.rmse(-1) < 0.001


def gripped(opening, pose=AHEAD):
    """Return the sponge half a metre ahead, and the evidence of a gripper at `pose`."""
    subject = Subject(load_model("sponge"))
    state, hand = dynamics.initial_state(subject), Hand(Jaws("g", pose, opening), Gripper(), "")
    state.place(OBJECT, AHEAD, subject.centre, np.ones(6))
    state.values[state.blocks[SHAPE].span] = subject.prior.rest
    state.add(hand.hand_eye, np.eye(6))
    state.add(hand.grasp, np.eye(9))
    none = np.zeros_like(subject.mesh.vertices)
    return View(subject, state, Sensor()), GripEvidence(hand, None, none, np.ones(len(none)))


def test_the_jacobian_matches_finite_differences():
    view, grip = gripped(0.0799)
    state, name = view.state, grip.hand.grasp
    bends = np.random.default_rng(0).normal(size=(10, len(view.coefficients)))
    bends[0] = 0
    state.blocks[name] = replace(state.blocks[name], bends=bends)
    view = View(view.subject, state, view.sensor)
    grip.find(view)
    grip.taken, grip.find = grip.contact, lambda view: None  # the same material points throughout
    rows = grip.linearise(view)
    assert len(grip.sticking.residuals) == 2 * len(grip.touching.residuals) > 0

    def residuals(step):
        moved = state.copy()
        moved.values += step
        return grip.linearise(View(view.subject, moved, view.sensor)).residuals

    for slopes, step in zip(rows.jacobian.T, 1e-5 * np.eye(len(state.values)), strict=True):
        found = (residuals(-step) - residuals(step)) / 2e-5
        np.testing.assert_allclose(slopes, found, atol=0.005 * np.abs(found).max() + 1e-8)


@pytest.mark.parametrize(("depth", "touches"), [(0.003, True), (-0.003, False)])
def test_a_closed_gripper_that_pokes_the_object_pushes_its_surface_back(depth, touches):
    tips = 0.5 - 0.02 + depth  # the sponge is 40 mm thick, and the tips are 10 mm ahead of the pads
    view, grip = gripped(0.0, Pose(translation=np.array([0, 0, tips - 0.01])))
    rows = grip.linearise(view)
    assert not grip.holds
    assert len(rows.residuals) == 4 * touches
    by_z = rows.jacobian[:, view.state.blocks[OBJECT].span.stop - 1]
    np.testing.assert_allclose(rows.residuals / by_z, depth, atol=2e-4)


def test_plates_squeeze_a_block_evenly_and_it_spreads_by_poissons_ratio():
    mesh = box_mesh(-np.array([0.03, 0.02, 0.02]), np.array([0.03, 0.02, 0.02]), 150)
    face = mesh.vertices[mesh.vertices[:, 1] > 0.0199]
    elastic = Elastic(Body(mesh, Material(1e5, 0.25)))
    dent = Dent(elastic, np.array([face, face * [1, -1, 1]]), np.eye(3)[::2])
    np.testing.assert_allclose(dent.at(0.036)[0], mesh.vertices * [0.025, -0.1, 0.025], atol=1e-4)
    assert not dent.at(0.041).any()


def test_fingers_and_palm_hide_the_features_and_are_drawn_as_other_bodies():
    finger, palm, between, behind = [0, 0.025, 0.5], [0, 0, 0.42], [0, 0, 0.5], [0.3, 0, 0.6]
    points, ones = np.array([finger, palm, between, behind]), np.ones(4)
    observation = replace(
        NO_MARKERS,
        features=Features(points, points, ones, ones),
        grippers=(Jaws("g", AHEAD, 0.04),),
    )
    seen, _ = Robot(Subject(load_model("sponge")), Gripper()).screen(observation, State())
    assert seen.features.places.tolist() == [behind]
    boxes = seen.others[0].vertices.reshape(-1, 1, 8, 3)
    inside = ((boxes.min(axis=2) < points) & (points < boxes.max(axis=2))).all(axis=2).any(axis=0)
    assert inside.tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("grippers", "cause"),
    [
        ([Jaws("g", AHEAD, 56.0)], "opening of g is 56.0; give metres"),
        ([Jaws("g", AHEAD, np.nan)], "opening of g is nan"),
        ([Jaws("g", Pose(2 * np.eye(3)), 0.05)], "pose of g"),
        ([Jaws("g", AHEAD, 0.05)] * 2, "share a name"),
        ([Jaws(f"g{n}", AHEAD, 0.05) for n in range(9)], "limit of 8"),
    ],
)
def test_a_report_that_cannot_be_true_is_refused(grippers, cause):
    with pytest.raises(ObservationError, match=cause):
        LiveEstimator(load_model("sponge")).update(replace(NO_MARKERS, grippers=tuple(grippers)))


def test_gravity_comes_from_the_fixed_frame_and_a_table_must_be_level():
    stream, frames, _ = filmed()
    (step,) = follow(stream, frames[:1])
    observation, fixed_from_camera = step.tracked.observation, stream.world_from_robot()
    assert step.result.down is None
    result = LiveEstimator(stream.model, fixed_frame="base").update(observation, fixed_from_camera)
    np.testing.assert_allclose(result.down, frames[0].down, atol=1e-9)
    assert result.support.up @ result.down < -0.999
    tipped = rigid_motion((0, 0, 0), (np.pi / 2, 0, 0)) @ fixed_from_camera
    result = LiveEstimator(stream.model, fixed_frame="base").update(observation, tipped)
    assert (result.estimate.status, result.estimate.code) == ("unreliable", "table_tilted")
    assert result.support is None
