import copy
from dataclasses import replace

import numpy as np
import pytest

from rigs.toy import toy_body, toy_layout, toy_samples

torch = pytest.importorskip("torch")

from deform_estimator.estimation.shape.paper_network import PaperNetwork  # noqa: E402
from deform_estimator.geometry.embedding import marker_embedding  # noqa: E402
from deform_estimator.learning.paper import (  # noqa: E402
    Schedule,
    paper_layers,
    paper_loss,
    paper_optimiser,
    paper_weights,
    train_paper,
)

BODY, LAYOUT = toy_body(), toy_layout()
SAMPLES = toy_samples(BODY)


def test_the_layers_are_as_wide_as_the_paper_s():
    weights = paper_weights(paper_layers(9, None, 90), 0.256)
    assert [weights[f"matrix{i}"].shape for i in range(3)] == [(9, 90), (90, 90), (90, 270)]


def test_numpy_runs_the_network_as_torch_does():
    torch.manual_seed(0)
    network = paper_layers(24, None, 90)
    moves = np.random.default_rng(0).normal(0, 0.03, (5, 8, 3))
    expected = 0.256 * network(torch.tensor(moves.reshape(5, -1) / 0.256).float()).detach().numpy()
    found = PaperNetwork(paper_weights(network, 0.256), BODY).displacements(moves)
    np.testing.assert_allclose(found[:, BODY.free].reshape(5, -1), expected, atol=1e-7)
    assert not found[:, BODY.fixed].any()


def test_training_descends_the_squared_error_plus_each_matrix_s_mean_square():
    torch.manual_seed(0)
    ours = paper_layers(3, (150, 150), 60)
    ours[0].bias.data[:20] = ours[2].bias.data[:20] = -100  # silent units
    plain = copy.deepcopy(ours)
    inputs, outputs = torch.randn(500, 3), torch.randn(500, 180)
    optimiser = paper_optimiser(ours, torch.tensor(1e-3), 300.0)
    reference = torch.optim.Adam(plain.parameters(), 1e-3)
    paper_loss(ours, inputs, outputs).backward()
    squares = sum(plain[index].weight.square().mean() for index in (0, 2, 4))
    (((plain(inputs) - outputs).square().sum(dim=1).mean() + 300 * squares) / 2).backward()
    optimiser.step()
    reference.step()
    for found, expected in zip(ours.parameters(), plain.parameters(), strict=True):
        means = optimiser.state[found]["exp_avg"], reference.state[expected]["exp_avg"]
        torch.testing.assert_close(*means, rtol=1e-3, atol=1e-7)


def test_an_epoch_drops_the_remainder_and_repeats_each_batch():
    steps = []
    schedule = Schedule(batch_size=30, steps_per_batch=3, epochs=2)
    train_paper(BODY, LAYOUT, SAMPLES, schedule, watch=lambda done, _: steps.append(done))
    assert len(SAMPLES) == 72
    assert steps == [3, 6, 9, 12]


def test_adam_moves_by_a_fiftieth_over_the_epoch():
    seen = []
    schedule = Schedule(batch_size=72, steps_per_batch=1, epochs=2)
    far = SAMPLES.displacements.copy()
    far[:, BODY.free[0]] = 100  # so far that its gradient hardly changes
    samples = replace(SAMPLES, displacements=far)
    train_paper(BODY, LAYOUT, samples, schedule, watch=lambda _, get: seen.append(get()["bias2"]))
    # Adam's first step is the rate itself, and so is the next where the gradient stays.
    largest = np.abs(np.diff([np.zeros(270), *seen], axis=0)).max(axis=1)
    np.testing.assert_allclose(largest, [1 / 50, 1 / 100], rtol=0.01)


def test_it_predicts_bends_between_those_that_it_saw():
    weights = train_paper(BODY, LAYOUT, SAMPLES, Schedule(36, 10, 30))
    truth = toy_samples(BODY, steps=8).displacements
    found = PaperNetwork(weights, BODY).displacements(
        marker_embedding(BODY.mesh, LAYOUT).apply(truth)
    )
    assert np.linalg.norm(found - truth) < 0.1 * np.linalg.norm(truth)
