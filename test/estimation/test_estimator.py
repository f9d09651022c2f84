from dataclasses import replace

import numpy as np
import pytest

from deform_estimator import Estimator
from deform_estimator.errors import FileError, ObservationError
from deform_estimator.geometry.embedding import marker_embedding
from deform_estimator.learning.evaluation import Evaluator


@pytest.fixture(scope="module")
def bar():
    return Estimator.load("bar")


def positions_of(model, shape):
    count = len(model.markers.on_object)
    return model.markers.positions[:count] + marker_embedding(model.body.mesh, model.markers).apply(
        shape
    )


def most_bent(model):
    return model.unseen.displacements[(model.unseen.displacements**2).sum(axis=(1, 2)).argmax()]


def test_the_bar_meets_its_targets_and_beats_the_linear_solve(bar):
    bench, shapes = Evaluator(bar.model), bar.model.unseen.displacements
    results = [bench.markers(shapes, 0.0005, hidden, each=25) for hidden in (0, 2, 4)]
    network = np.sqrt([result.squares.mean() for result in results])
    assert (network <= [0.00065, 0.0008, 0.00115]).all()
    assert network.mean() <= 0.8 * np.sqrt([result.linear for result in results]).mean()


def test_rays_without_depth_give_the_shape_wherever_they_end(bar):
    camera, misses = np.array([0.128, -0.35, 0.4]), []
    for truth in bar.model.unseen.displacements[::7]:
        rays = positions_of(bar.model, truth) - camera
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        information = (np.eye(3) - rays[:, :, None] * rays[:, None]) / 0.0002**2
        near, far = (bar.estimate(camera + length * rays, information) for length in (0.1, 3.0))
        np.testing.assert_allclose(near.vertices, far.vertices, atol=1e-6)
        misses.append(near.displacements - truth)
    assert np.sqrt(3 * np.mean(np.square(misses))) < 0.002


def test_the_bar_at_rest_reads_as_at_rest_and_untouched(bar):
    estimate = bar.estimate(bar.model.markers.positions[:8])
    assert estimate.status == "ok"
    assert np.abs(estimate.displacements).max() < 0.0003
    assert estimate.push is None


def test_the_clamp_never_moves(bar):
    estimate = bar.estimate(positions_of(bar.model, most_bent(bar.model)))
    assert not estimate.displacements[bar.model.body.fixed].any()


def test_hidden_markers_are_named_and_make_sigma_grow(bar):
    positions = positions_of(bar.model, most_bent(bar.model))
    whole = bar.estimate(positions)
    outer = np.argsort(-positions[:, 0])[:4]
    positions[outer] = np.nan
    partial = bar.estimate(positions)
    assert partial.status == "degraded"
    assert all(bar.model.markers.on_object[index].name in partial.reason for index in outer)
    assert partial.sigma.max() > 1.5 * whole.sigma.max()


def test_without_a_marker_the_shape_is_lost(bar):
    unseen = bar.estimate(np.full((8, 3), np.nan))
    uninformed = bar.estimate(np.zeros((8, 3)), np.zeros((8, 3, 3)))
    for estimate in (unseen, uninformed):
        assert estimate.status == "lost"
        assert np.isnan(estimate.vertices).all()


@pytest.mark.parametrize("factor", [0, 1e3, -1, 1e300])
def test_absurd_positions_are_unreliable(bar, factor):
    estimate = bar.estimate(factor * bar.model.markers.positions[:8])
    assert estimate.status == "unreliable"
    assert np.isfinite(estimate.sigma).all()


def test_the_contact_and_its_force_are_found(bar):
    unseen = bar.model.unseen
    large = np.argsort(-(unseen.displacements**2).sum(axis=(1, 2)))[:100]
    pushes = [bar.estimate(positions_of(bar.model, unseen.displacements[i])).push for i in large]
    found = [index for index, push in zip(large, pushes, strict=True) if push]
    assert len(found) >= 95
    places, forces = np.array([(push.position, push.force) for push in pushes if push]).swapaxes(
        0, 1
    )
    true_places = unseen.contact[found] + unseen.motion[found, :3]
    assert np.median(np.linalg.norm(places - true_places, axis=1)) < 0.0256  # one element
    misses = np.linalg.norm(forces - unseen.force[found], axis=1)
    assert np.median(misses / np.linalg.norm(unseen.force[found], axis=1)) < 0.3


@pytest.mark.parametrize(
    ("positions", "information", "cause"),
    [
        (np.zeros((7, 3)), None, r"shape \(7, 3\), but the model's 8 markers"),
        ("text", None, "must be numbers"),
        (np.zeros((8, 3)), np.ones((8, 3)), "information has shape"),
        (np.zeros((8, 3)), np.full((8, 3, 3), np.inf), "finite"),
        (np.zeros((8, 3)), np.tile(-np.eye(3), (8, 1, 1)), "positive"),
    ],
)
def test_malformed_input_is_refused_by_name(bar, positions, information, cause):
    with pytest.raises(ObservationError, match=cause):
        bar.estimate(positions, information)


def test_a_model_with_a_missing_or_misshapen_weight_is_refused(bar):
    weights = bar.model.weights
    for name in weights:
        with pytest.raises(FileError, match="do not fit"):
            Estimator(replace(bar.model, weights={k: v for k, v in weights.items() if k != name}))
        with pytest.raises(FileError, match="do not fit"):
            Estimator(replace(bar.model, weights={**weights, name: np.ones((2, 2))}))
