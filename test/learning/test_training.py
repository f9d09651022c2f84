from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import hadamard

from deform_estimator.core.mesh import TetMesh
from deform_estimator.errors import DeformError
from deform_estimator.learning.evaluation import Evaluator
from deform_estimator.learning.network import second_solve_slopes
from deform_estimator.learning.perceptron import Perceptron
from deform_estimator.learning.settings import TrainingSettings
from deform_estimator.learning.training import train_robust
from rigs.toy import toy_model, toy_samples

QUICK = TrainingSettings(steps=200, batch=384, width=48, modes=24, rate=0.02)


def trained(scale=1.0, settings=QUICK):
    """The toy bar at `scale` times its size, trained on other headings than its unseen paths."""
    model = toy_model()
    training, unseen = (
        replace(part, displacements=scale * part.displacements, contact=scale * part.contact)
        for part in (toy_samples(model.body, 61, 20), model.unseen)
    )
    mesh = TetMesh(scale * model.body.mesh.vertices, model.body.mesh.tets)
    body = replace(model.body, mesh=mesh)
    markers = tuple(
        replace(marker, position=tuple(scale * np.array(marker.position)))
        for marker in model.markers.on_object
    )
    layout = replace(model.markers, on_object=markers, noise=scale * model.markers.noise)
    weights = train_robust(body, model.rest, layout, training, settings)
    return replace(model, body=body, markers=layout, weights=weights, unseen=unseen)


def errors(model):
    return Evaluator(model).markers(model.unseen.displacements, model.markers.noise, hidden=2)


@pytest.fixture(scope="module")
def model():
    return trained()


def finite_differences(loss, values, step=1e-5):
    """Return the slopes of `loss()` by each of `values`, which it reads."""
    slopes = np.empty(values.shape)
    for index in np.ndindex(values.shape):
        values[index] += step
        above = loss()
        values[index] -= 2 * step
        slopes[index] = (above - loss()) / (2 * step)
        values[index] += step
    return slopes


def test_the_perceptrons_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    network = Perceptron([4, 5, 3, 2], rng)
    network.layers = [rng.normal(size=layer.shape) for layer in network.layers]
    inputs, slope = rng.normal(size=(6, 4)), rng.normal(size=(6, 2))
    network(inputs)
    for layer, gradient in zip(network.layers, network.gradients(slope), strict=True):
        expected = finite_differences(lambda: (slope * network(inputs)).sum(), layer)
        np.testing.assert_allclose(gradient, expected, atol=1e-6)


def test_the_slopes_through_the_second_solve_match_finite_differences():
    rng, k = np.random.default_rng(0), 4
    rows, weights = rng.normal(size=(2, 3, k)), rng.uniform(0.5, 2, (2, 1, k))
    information = rows.transpose(0, 2, 1) @ rows
    shrinkage, mean, log_variance, wanted = 0.5 * rng.normal(size=(4, 2, 3, k))

    def loss():
        precision = np.exp(-log_variance)
        sharper = information[:, None] + precision[..., None] * np.eye(k)
        error = np.linalg.solve(sharper, (shrinkage + precision * mean)[..., None])[..., 0] - wanted
        surprise = np.einsum("vsi,vsij,vsj->vs", error, sharper, error)
        likelihood = (surprise - np.linalg.slogdet(sharper)[1]).sum() / (2 * k)
        return 3 * np.log((weights * error**2).sum(axis=2).mean(axis=1)).sum() + likelihood

    class Probes:
        """Over the rows of a Hadamard matrix, random probes average to the exact diagonal."""

        def __init__(self, signs):
            self.choice = lambda _, shape: np.broadcast_to(signs, shape)

    given = information, shrinkage, mean, log_variance, wanted, weights
    slopes = np.mean([second_solve_slopes(*given, Probes(row)) for row in hadamard(k)], axis=0)
    for slope, values in zip(slopes, (mean, log_variance), strict=True):
        np.testing.assert_allclose(slope, finite_differences(loss, values), atol=1e-6)


def test_the_network_improves_on_the_linear_solve(model):
    result = errors(model)
    assert result.squares.mean() < 0.8 * result.linear


@pytest.mark.parametrize("scale", [0.1, 10])
def test_a_part_ten_times_smaller_or_larger_has_the_same_relative_accuracy(model, scale):
    usual, scaled = errors(model), errors(trained(scale))
    assert scaled.squares.mean() / scale**2 == pytest.approx(usual.squares.mean(), rel=0.15)
    assert scaled.sigma_ratio == pytest.approx(usual.sigma_ratio, rel=0.15)


def test_one_seed_gives_one_model(model):
    for name, weight in trained().weights.items():
        np.testing.assert_array_equal(weight, model.weights[name])


def test_exact_markers_give_the_shape_to_hundredths_of_a_millimetre():
    model, noise = toy_model(), 2.6e-5
    layout = replace(model.markers, noise=noise)
    settings = replace(QUICK, modes=TrainingSettings.modes, steps=100)
    weights = train_robust(
        model.body, model.rest, layout, toy_samples(model.body, 61, 20), settings
    )
    bench = Evaluator(replace(model, markers=layout, weights=weights))
    assert bench.markers(model.unseen.displacements, noise).squares.mean() < (2 * noise) ** 2


def test_a_missing_device_is_refused_by_name():
    pytest.importorskip("torch")
    from deform_estimator.learning.paper import choose_device

    with pytest.raises(DeformError, match="no device 'cuda:99'; use auto, cpu"):
        choose_device("cuda:99")
