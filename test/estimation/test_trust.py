from dataclasses import replace

import numpy as np
import pytest

from deform_estimator import Estimator
from deform_estimator.core.storage import load_model
from deform_estimator.estimation.shape.subject import Subject
from deform_estimator.geometry.embedding import marker_embedding
from deform_estimator.learning.evaluation import Evaluator
from deform_estimator.simulation.score import Score
from rigs.faults import misplaced, observed, outcome, swapped


@pytest.fixture(scope="module", params=["bar", "liver"])
def estimator(request):
    return Estimator.load(request.param)


def test_sigma_is_honest_for_every_number_of_hidden_markers(estimator):
    model = estimator.model
    for hidden in range(len(model.markers.on_object)):
        errors = Evaluator(model).markers(
            model.unseen.displacements, model.markers.noise, hidden, each=20
        )
        assert 0.7 <= errors.sigma_ratio <= 1.4, hidden


def test_good_frames_are_seldom_flagged_and_not_confidently_wrong(estimator):
    for hidden in (0, 2, 4):
        result = outcome(estimator, estimator.model.unseen.displacements, hidden=hidden, frames=300)
        assert result.unreliable <= 0.01
        assert result.confidently_wrong <= 0.01


def test_good_frames_of_the_bar_are_ok():
    bar = Estimator.load("bar")
    assert outcome(bar, bar.model.unseen.displacements, frames=300).ok >= 0.95


def test_swapped_markers_give_no_confident_wrong_shape(estimator):
    shapes = estimator.model.unseen.displacements
    assert outcome(estimator, shapes, swapped, frames=200).confidently_wrong <= 0.01


def test_a_marker_ten_millimetres_off_is_named_and_left_out(estimator):
    result = outcome(estimator, estimator.model.unseen.displacements, misplaced(0.01), frames=300)
    assert result.named >= 0.8


@pytest.mark.parametrize("hidden", [0, 2])
def test_a_marker_ten_millimetres_off_gives_no_confident_wrong_shape(estimator, hidden):
    shapes = estimator.model.unseen.displacements
    result = outcome(estimator, shapes, misplaced(0.01), hidden=hidden, frames=300)
    assert result.confidently_wrong <= 0.01


def test_a_wrong_marker_leaves_a_sigma_that_covers_the_error_however_sharp_the_others_are():
    bar = Estimator.load("bar")
    bent = marker_embedding(bar.model.body.mesh, bar.model.markers).apply(
        bar.model.unseen.displacements
    )
    positions = bar.model.markers.positions[:8] + bent[10]
    positions[3, 1] += 0.03
    sharp, blurred = (
        bar.estimate(positions, np.tile(np.eye(3) / noise**2, (8, 1, 1))) for noise in (5e-4, 15e-4)
    )
    assert sharp.sigma.mean() < blurred.sigma.mean()
    for estimate in (sharp, blurred):
        assert "marker m3 " in estimate.reason
        errors = np.linalg.norm(estimate.displacements - bar.model.unseen.displacements[10], axis=1)
        assert np.mean(errors**2) < 9 * np.mean(estimate.sigma**2)


def test_the_reason_names_the_marker_that_is_left_out(estimator):
    markers = estimator.model.markers.on_object
    positions = np.array([marker.position for marker in markers])
    positions[3, 1] += 0.02
    estimate = estimator.estimate(positions)
    assert estimate.status == "degraded"
    assert np.flatnonzero(estimate.rejected).tolist() == [3]
    assert f"marker {markers[3].name} " in estimate.reason
    assert np.abs(estimate.displacements).max() < 0.001


def test_twice_a_grasps_usual_reach_gives_no_confident_wrong_shape(estimator):
    pytest.importorskip("numba")
    from rigs.variants import at_twice_the_reach

    shapes = at_twice_the_reach(estimator.model, 8)
    assert len(shapes) >= 4
    model = estimator.model
    score, unloaded = Score(model.body.mesh.size), model.body.mesh.vertices
    for shape, positions in zip(
        shapes, observed(model, shapes, np.random.default_rng(0)), strict=True
    ):
        estimate = estimator.estimate(positions)
        score.add(estimate.vertices, unloaded + shape, estimate.status, estimate.sigma)
    assert score.summary()["confidently_wrong"] == 0


def test_the_allowance_for_a_real_object_follows_strain_and_not_rigid_motion():
    prior = Subject(load_model("bar")).prior
    exact, vertices = replace(prior, truncation=0 * prior.truncation), prior.mesh.vertices
    assert exact.allowance(vertices[:, [1, 2, 0]] + 0.1).max() < 1e-24
    # A strain of 5 % in a bar of 671 cubic centimetres, whose cube root is 87.6 mm.
    assert np.sqrt(exact.allowance(1.05 * vertices)) == pytest.approx(0.000438, rel=0.01)
