"""Files of format version 2, which every release must open. Never write them again."""

from pathlib import Path

import numpy as np
from watching import Watcher, rms

from deform_estimator import Estimator
from deform_estimator.core.observation import Observation
from deform_estimator.core.storage import load_dataset, load_model
from deform_estimator.estimation.live import LiveEstimator
from rigs.toy import toy_body, toy_layout, toy_samples

FILES = Path(__file__).with_name("format_2")


def test_the_model_finds_a_bend_from_its_markers():
    estimator = Estimator.load(FILES / "model.npz")
    assert estimator.model.markers == toy_layout()
    truth = toy_body().mesh.vertices + toy_samples(toy_body()).displacements[20]
    estimate = estimator.estimate(Watcher(estimator.model).markers(truth)[:8])
    assert estimate.status == "ok"
    assert rms(estimate.vertices - truth) < 0.0005 < 0.02 < rms(estimate.displacements)


def test_the_data_set_of_a_free_body_opens_with_its_loadings():
    dataset = load_dataset(FILES / "dataset.npz")
    samples = dataset.samples
    assert (dataset.failed, dataset.body.is_free) == (1, True)
    np.testing.assert_array_equal(dataset.body.mesh.tets, toy_body().mesh.tets)
    np.testing.assert_array_equal(
        samples.displacements, toy_samples(toy_body(), 2, 3).displacements
    )
    np.testing.assert_array_equal(samples.grips, [[2] * 9 + [0] * 81 + [1] * 9] * 6)
    np.testing.assert_allclose(samples.second_force, -samples.force)
    np.testing.assert_allclose(samples.gravity, [[0, 0, -9.81]] * 6)
    np.testing.assert_allclose(samples.table, [[0, 0, 1, -0.1]] * 6)


def test_the_registration_places_the_object_without_its_fixture():
    model = load_model(FILES / "model.npz")
    live = LiveEstimator(model, registration=FILES / "registration.npz")
    seen, unstated = model.markers.positions[:8] + np.array([0, 0, 0.5]), np.full(8, np.nan)
    result = live.update(Observation(np.arange(8), seen, unstated, unstated, frame="camera"))
    np.testing.assert_allclose(result.sensor_from_object.translation, [0, 0, 0.5], atol=1e-4)
