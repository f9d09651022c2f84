"""From the mock camera's images to meshes, with the shipped models."""

from dataclasses import replace

import numpy as np
import pytest

from deform_estimator.core.storage import load_model
from deform_estimator.simulation.score import Score
from deform_estimator.simulation.settings import HARD
from deform_estimator.simulation.stream import MockStream
from rigs.mock_run import follow, measure, with_marker_kind


@pytest.mark.parametrize(
    ("name", "kind", "depth", "most_mm"),
    [
        ("bar", "tags", True, 1.0),
        ("bar", "tags", False, 2.0),
        ("bar", "natural", True, 2.0),
        ("bar", "dots", True, 2.0),
        ("liver", "tags", True, 1.5),
    ],
)
def test_the_mesh_follows_the_benchmark_stream(name, kind, depth, most_mm):
    stream = MockStream(with_marker_kind(load_model(name), kind))
    figures = measure(stream, follow(stream, stream.frames(240, every=3), depth))
    assert figures["rmse_vertex_mm"] <= most_mm
    assert figures["frames_without_shape"] <= 1
    assert figures["swaps"] == 0


def test_tags_are_followed_through_every_camera_fault():
    stream = MockStream(load_model("bar"), HARD)
    figures = measure(stream, follow(stream, stream.frames(120, every=4)))
    assert figures["rmse_vertex_mm"] <= 2.0
    assert figures["frames_without_shape"] == figures["swaps"] == 0


@pytest.mark.parametrize(("kind", "depth"), [("tags", False), ("dots", True), ("natural", True)])
def test_the_other_trackers_stay_right_and_honest_through_every_camera_fault(kind, depth):
    stream = MockStream(with_marker_kind(load_model("bar"), kind), HARD)
    figures = measure(stream, follow(stream, stream.frames(120, every=2), depth))
    assert figures["rmse_vertex_mm"] <= 2.0
    assert figures["error_over_sigma"] <= 1.4
    assert figures["swaps"] == 0


def test_exchanged_markers_are_counted_as_swaps():
    stream = MockStream(load_model("bar"))
    frame = stream.frame(0)
    exchanged = replace(frame, markers=np.vstack([frame.markers[1::-1], frame.markers[2:]]))
    assert measure(stream, follow(stream, [exchanged]))["swaps"] == 2


def test_flagged_frames_count_in_the_error_and_lost_ones_are_reported():
    score, truth = Score(), np.zeros((5, 3))
    score.add(truth, truth, "ok")
    score.add(truth + np.array([0.003, 0.004, 0]), truth, "unreliable")
    score.add(truth * np.nan, truth, "lost")
    summary = score.summary()
    assert summary["rmse_vertex_mm"] == pytest.approx(5 / np.sqrt(2))
    assert (summary["frames"], summary["frames_without_shape"]) == (3, 1)


def test_tags_lead_the_mesh_over_a_leap_that_the_picture_would_take_for_a_twist():
    stream = MockStream(load_model("bar"))
    figures = measure(stream, follow(stream, map(stream.frame, range(299, 392, 23))))
    assert figures["usable"] == 1
    assert figures["worst_frame_mm"] < 2
