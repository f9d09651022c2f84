"""An object without markers, from the stereo camera's images to its mesh."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from watching import moved

from deform_estimator.core.mesh import TetMesh
from deform_estimator.core.observation import Observation
from deform_estimator.core.storage import load_model
from deform_estimator.estimation.live import LiveEstimator
from deform_estimator.estimation.shape.subject import Subject
from deform_estimator.simulation.stream import MockStream, StreamSettings
from rigs.mock_run import follow, measure


@cache
def sponge():
    return load_model("sponge")


def bare_bar():
    model = load_model("bar")
    layout = replace(model.markers, on_object=(), on_fixture=(), on_board=False)
    return replace(model, markers=layout)


@pytest.mark.parametrize(
    "scene",
    [{}, {"plain": True, "boxes": 6, "neighbour": True}],
    ids=["textured", "plain, among clutter"],
)
def test_the_sponge_is_found_and_followed_while_it_is_squeezed_and_carried(scene):
    stream = MockStream(sponge(), StreamSettings(**scene))
    figures = measure(stream, follow(stream, stream.frames(210, every=3)))
    assert figures["usable"] >= 0.97
    assert figures["rmse_vertex_mm"] <= 1.5
    assert figures["confidently_wrong"] == 0


@pytest.mark.parametrize(("plain", "most_mm", "first"), [(False, 0.7, 0), (True, 1.0, 60)])
def test_a_clamped_bar_at_a_known_pose_is_followed_from_rest_or_from_a_bend(plain, most_mm, first):
    stream = MockStream(bare_bar(), StreamSettings(plain=plain))
    live = LiveEstimator(stream.model, stream.frame(0).camera_from_object)
    frames = (stream.frame(index) for index in range(first, first + 120, 3))
    figures = measure(stream, list(follow(stream, frames, estimator=live))[3:])
    assert figures["usable"] == 1
    assert figures["rmse_vertex_mm"] <= most_mm


@pytest.mark.parametrize("mishap", ["covered", "away"])
def test_an_object_that_vanishes_is_lost_and_then_found_again(mishap):
    stream = MockStream(sponge(), StreamSettings(fault_start=1.2, fault_end=2.2, **{mishap: True}))
    steps = list(follow(stream, stream.frames(120, every=3)))
    gone = [step.result.estimate for step in steps if 1.7 < step.frame.time < 2.2]
    assert {estimate.status for estimate in gone} == {"lost"}
    assert all("view" in estimate.reason for estimate in gone)
    again = measure(stream, [step for step in steps if step.frame.time > 3.35])
    assert again["usable"] == 1
    assert again["rmse_vertex_mm"] < 3


@pytest.mark.parametrize("scale", [0.65, 0.8, 1.25, 1.5])
def test_a_mesh_of_the_wrong_size_is_lost(scale):
    stream, model = MockStream(sponge()), sponge()
    mesh = TetMesh(scale * model.body.mesh.vertices, model.body.mesh.tets)
    weights = {**model.weights, "modes": scale * model.weights["modes"]}
    live = LiveEstimator(replace(model, body=replace(model.body, mesh=mesh), weights=weights))
    (step,) = follow(stream, [stream.frame(0)], estimator=live)
    assert (step.result.estimate.status, step.result.estimate.code) == ("lost", "other_size")
    assert "wrong size" in step.result.estimate.reason


def test_without_depth_or_markers_the_object_is_lost():
    nothing = Observation(np.zeros(0, int), np.zeros((0, 3)), np.zeros(0), np.zeros(0))
    estimate = LiveEstimator(sponge()).update(nothing).estimate
    assert (estimate.status, estimate.reason) == (
        "lost",
        "there is no depth, and the model has no markers",
    )


def test_a_symmetric_object_with_landmarks_says_so():
    stream = MockStream(replace(sponge(), landmarks={"corner": (0.06, 0.04, 0.02)}))
    (step,) = follow(stream, [stream.frame(0)])
    assert "symmetric" in step.result.estimate.reason


def test_neither_its_cover_nor_its_lookalike_is_taken_for_the_object():
    settings = StreamSettings(lookalike=True, covered=True, fault_start=0.2, fault_end=0.9)
    stream = MockStream(sponge(), settings)
    live = LiveEstimator(sponge(), stream.frame(0).camera_from_object)
    steps = list(follow(stream, stream.frames(42, every=3), estimator=live))
    assert {step.result.estimate.status for step in steps[3:9]} == {"lost"}
    assert measure(stream, steps)["worst_frame_mm"] < 2
    assert steps[-1].result.estimate.status.usable


def test_an_object_that_is_taken_away_is_not_replaced_by_its_lookalike():
    stream = MockStream(sponge(), StreamSettings(lookalike=True, away=True, fault_start=0.2))
    live = LiveEstimator(sponge(), stream.frame(0).camera_from_object)
    steps = list(follow(stream, stream.frames(48, every=3), estimator=live))
    assert {step.result.estimate.status for step in steps if step.frame.time > 1} == {"lost"}
    assert any("stood beside the object" in step.result.estimate.reason for step in steps)


def test_a_cylinder_is_not_taken_for_a_sponge_that_nothing_squeezes():
    box = sponge().body.mesh
    x, y, z = (box.vertices / box.vertices.max(axis=0)).T
    disc = y * np.sqrt(1 - z**2 / 2), z * np.sqrt(1 - y**2 / 2)
    mesh = TetMesh(np.column_stack([x, *disc]) * [0.07, 0.025, 0.025], box.tets)
    stream = MockStream(replace(sponge(), body=replace(sponge().body, mesh=mesh)))
    for step in follow(stream, stream.frames(6, every=2), estimator=LiveEstimator(sponge())):
        assert step.result.estimate.status == "lost"


def test_the_sponge_is_followed_at_a_metre_where_the_depth_is_rough():
    stream = MockStream(sponge(), StreamSettings(distance=1.0))
    figures = measure(stream, follow(stream, stream.frames(60, every=3)))
    assert figures["usable"] >= 0.9
    assert figures["confidently_wrong"] == 0


@pytest.mark.parametrize("stuck", [["image"], ["depth"], ["image", "depth"]], ids=str)
def test_a_frozen_image_is_named_and_gives_no_mesh(stuck):
    stream = MockStream(sponge())
    frames = list(stream.frames(36, every=3))
    frames[7:] = [replace(f, **{n: getattr(frames[6], n) for n in stuck}) for f in frames[7:]]
    estimates = [step.result.estimate for step in follow(stream, frames)]
    assert all(estimate.status.usable for estimate in estimates[:7])
    assert all(e.status == "lost" and "has frozen" in e.reason for e in estimates[7:])


def test_images_without_noise_may_repeat():
    stream = MockStream(sponge(), StreamSettings(stereo=False, colour_noise=0, gripper=False))
    frames = [replace(stream.frame(0), stamp=index / 10) for index in range(9)]
    assert measure(stream, follow(stream, frames))["usable"] == 1


def test_one_frame_without_depth_does_not_end_the_lock():
    stream, live = MockStream(sponge()), LiveEstimator(sponge())
    list(follow(stream, stream.frames(3), estimator=live))
    list(follow(stream, [stream.frame(3)], depth=False, estimator=live))
    assert live.expected(stream.frame_id) is not None


def test_depth_of_any_type_gives_the_same_mesh():
    stream = MockStream(sponge())
    frames = [replace(f, depth=(f.depth / 1000).astype(np.float16)) for f in stream.frames(3)]
    assert measure(stream, follow(stream, frames))["rmse_vertex_mm"] < 1.5


@pytest.mark.parametrize(("scale", "cause"), [(0, "holds no reading"), (1, "State its unit")])
def test_useless_depth_is_named(scale, cause):
    stream = MockStream(sponge())
    frame = replace(stream.frame(0), depth=stream.frame(0).depth * np.float32(scale))
    (step,) = follow(stream, [frame])
    assert cause in step.result.estimate.reason


def test_texture_does_not_vouch_for_a_prism_whose_ends_were_never_seen():
    stream = MockStream(sponge(), StreamSettings(gripper=False))
    frames = list(stream.frames(12))
    columns = stream.camera.project(frames[0].vertices)[:, 0]
    middle = np.abs(np.arange(640) - columns.mean()) < 0.15 * np.ptp(columns)
    for frame in frames:
        frame.depth[:, ~middle], frame.image[:, ~middle] = 0, 0
    slid = frames[0].camera_from_object @ moved(shift=(0.009, 0, 0))
    steps = list(follow(stream, frames, estimator=LiveEstimator(sponge(), slid)))
    first, last = (step.result.sigma_of_place for step in (steps[1], steps[-1]))
    assert last > 0.9 * first
    assert measure(stream, steps)["confidently_wrong"] == 0


def test_a_carried_object_is_found_again_after_a_gap_in_the_frames():
    stream = MockStream(sponge())
    frames = [stream.frame(index) for index in [*range(100, 112, 2), *range(128, 140, 2)]]
    steps = list(follow(stream, frames))
    assert np.linalg.norm((frames[6].vertices - frames[5].vertices).mean(axis=0)) > 0.04
    assert measure(stream, steps)["confidently_wrong"] == 0
    assert measure(stream, steps[-3:])["worst_frame_mm"] < 4


@pytest.mark.parametrize("seed", [1, 2])
def test_a_clamped_bar_is_found_without_a_pose_and_does_not_slide_into_its_clamp(seed):
    stream = MockStream(bare_bar(), StreamSettings(seed=seed, table=True, gripper=False))
    *_, last = follow(stream, stream.frames(4))
    assert np.linalg.norm((last.vertices - last.frame.vertices).mean(axis=0)) < 0.004
    assert last.result.estimate.push is None


@pytest.mark.parametrize(("name", "poses"), [("sponge", 4), ("bar", 8), ("liver", 1)])
def test_every_pose_that_looks_the_same_is_known(name, poses):
    assert 1 + len(Subject(load_model(name)).symmetries) == poses


@pytest.mark.parametrize("turn", [(0, 0, 0), (np.pi, 0, 0), (0, 0, np.pi)], ids=str)
def test_a_rough_pose_chooses_among_a_symmetric_objects_equal_poses(turn):
    stream = MockStream(sponge())
    frame = stream.frame(0)
    meant = frame.camera_from_object @ moved(turn)
    live = LiveEstimator(sponge(), moved(shift=(0.06, 0.03, 0)) @ meant)
    (step,) = follow(stream, [frame], estimator=live)
    np.testing.assert_allclose(step.result.sensor_from_object.rotation, meant.rotation, atol=0.05)
