"""From images to the mesh, through three processes."""

import numpy as np
import pytest

from deform_estimator.core.storage import save_model
from deform_estimator.nodes.local_run import LocalRun
from rigs.graph import rmse
from rigs.mock_run import with_marker_kind

pytestmark = pytest.mark.ros


def test_the_benchmark_stream_is_estimated_to_a_millimetre_and_ctrl_c_is_quiet(stream):
    """Every fourth frame of its 15 s. `benchmarks.nodes` plays them all."""
    with LocalRun("bar", simulator={"rate": 7.5}) as run:
        frames = list(run.frames(113))
        assert run.stop("simulator", "vision", "estimator") == [0, 0, 0]
        assert not any("Traceback" in run.output(n) for n in ("simulator", "vision", "estimator"))
    truth = np.array([frame.truth for frame in frames])
    assert rmse(truth, stream.observation(0)[1]) >= 0.015
    assert (
        np.mean([stream.scene.hidden(stream.scene.at(i / 7.5)).sum() >= 2 for i in range(113)])
        >= 0.2
    )
    assert all(frame.vertices is not None for frame in frames)
    assert rmse(np.array([frame.vertices for frame in frames]), truth) <= 0.001


def test_the_overlay_draws_the_mesh_on_the_image_of_the_same_stamp(stream):
    with LocalRun("bar", overlay=True) as run:
        frame = list(run.frames(5))[-1]
    blue, green, red = frame.overlay.astype(int).transpose(2, 0, 1)
    rows, columns = np.nonzero((green - np.maximum(blue, red) > 100)[30:])
    corners = stream.camera.project(frame.truth)
    assert frame.status == "ok"
    assert np.allclose([columns.min(), rows.min() + 30], corners.min(axis=0), atol=4)
    assert np.allclose([columns.max(), rows.max() + 30], corners.max(axis=0), atol=4)


def test_the_simulator_can_publish_observations_in_place_of_images():
    with LocalRun("bar", simulator={"observations_only": True}) as run:
        frames = list(run.frames(60))
        assert run.node.count_publishers("image") == 0
    assert rmse(np.array([f.vertices for f in frames]), np.array([f.truth for f in frames])) < 0.001


@pytest.mark.parametrize("kind", ["dots", "natural"])
def test_markers_without_a_number_are_named_by_the_estimators_prediction(bar, tmp_path, kind):
    save_model(with_marker_kind(bar, kind), tmp_path / "model.npz")
    with LocalRun(str(tmp_path / "model.npz"), simulator={"rate": 10}) as run:
        frames = list(run.frames(26))[5:]
    truth = np.array([frame.truth for frame in frames])
    assert rmse(truth[-1], truth[0]) > 0.015
    assert rmse(np.array([frame.vertices for frame in frames]), truth) < 0.002
