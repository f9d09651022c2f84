"""An object without markers, from the stereo camera's images to its mesh."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from deform_estimator.core.mesh import TetMesh
from deform_estimator.core.observation import Observation
from deform_estimator.core.storage import load_model
from deform_estimator.estimation.live import LiveEstimator
from deform_estimator.simulation.stream import MockStream, StreamSettings
from deform_estimator.workflow.mock_run import follow, measure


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
    assert step.result.estimate.status == "lost"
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
