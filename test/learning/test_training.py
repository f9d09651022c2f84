from dataclasses import replace

import numpy as np
import pytest
from toy import toy_model, toy_samples

torch = pytest.importorskip("torch")

from deform_estimator.core.mesh import TetMesh  # noqa: E402
from deform_estimator.core.progress import silent  # noqa: E402
from deform_estimator.errors import DeformError  # noqa: E402
from deform_estimator.estimation.network import Perceptron, RobustNetwork  # noqa: E402
from deform_estimator.geometry.embedding import marker_embedding  # noqa: E402
from deform_estimator.learning.device import TorchPerceptron, choose_device  # noqa: E402
from deform_estimator.learning.evaluation import measure  # noqa: E402
from deform_estimator.learning.training import TrainingSettings, train_robust  # noqa: E402

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
QUICK = TrainingSettings(steps=150, batch=256, width=48, rate=0.02, device="cpu")


def trained(scale=1.0, settings=QUICK):
    """The toy bar at `scale` times its size, trained on other headings than its unseen paths."""
    model = toy_model()
    training, validation, unseen = (
        replace(part, displacements=scale * part.displacements, contact=scale * part.contact)
        for part in (toy_samples(model.body, 61, 20), toy_samples(model.body, 17), model.unseen)
    )
    mesh = TetMesh(scale * model.body.mesh.vertices, model.body.mesh.tets)
    body = replace(model.body, mesh=mesh)
    markers = tuple(
        replace(marker, position=tuple(scale * np.array(marker.position)))
        for marker in model.markers.on_object
    )
    layout = replace(model.markers, on_object=markers, noise=scale * model.markers.noise)
    weights = train_robust(body, model.rest, layout, training, validation, settings)
    return replace(model, body=body, markers=layout, weights=weights, unseen=unseen)


def errors(model):
    return measure(model, model.unseen.displacements, model.markers.noise, hidden=2)


@pytest.fixture(scope="module")
def model():
    return trained()


@pytest.mark.parametrize("device", DEVICES)
def test_numpy_inference_equals_torch(device):
    rng = np.random.default_rng(0)
    inputs = rng.normal(3, 2, (200, 7))
    network = TorchPerceptron(inputs, 16, rng.normal(size=4), rng.uniform(1, 3, 4), device, 0)
    given, wanted = network.tensor(inputs), network.tensor(np.sin(inputs[:, :4]))
    network.train(lambda: (network(given) - wanted).square().mean(), 60, 0.03, "", silent)
    expected = network(given).detach().cpu().numpy()
    assert expected.std(axis=0).min() > 0.1
    np.testing.assert_allclose(Perceptron(network.export("a"), "a")(inputs)[0], expected, atol=2e-5)


@pytest.mark.parametrize("device", DEVICES)
def test_the_network_improves_on_the_linear_solve(model, device):
    result = errors(model if device == "cpu" else trained(settings=replace(QUICK, device=device)))
    assert result.squares.mean() < 0.8 * result.linear


@pytest.mark.parametrize("scale", [0.1, 10])
def test_a_part_ten_times_smaller_or_larger_has_the_same_relative_accuracy(model, scale):
    usual, scaled = errors(model), errors(trained(scale))
    assert scaled.squares.mean() / scale**2 == pytest.approx(usual.squares.mean(), rel=0.15)
    assert scaled.sigma_ratio == pytest.approx(usual.sigma_ratio, rel=0.15)


def test_one_seed_gives_one_model(model):
    for name, weight in trained().weights.items():
        np.testing.assert_array_equal(weight, model.weights[name])


def test_a_noise_free_network_interpolates_to_micrometres():
    model = trained(settings=replace(QUICK, noise_free=True))
    truth = model.unseen.displacements
    moves = marker_embedding(model.body.mesh, model.markers).apply(truth)
    assert np.abs(RobustNetwork(model.weights).displacements(moves) - truth).max() < 2e-5


def test_a_missing_device_is_refused_by_name():
    with pytest.raises(DeformError, match="no device 'cuda:99'; use auto, cpu"):
        choose_device("cuda:99")
