"""Files of format version 1, which every release must open. Never write them again."""

from pathlib import Path

import numpy as np

from deform_estimator import Estimator
from deform_estimator.core.observation import Observation
from deform_estimator.core.storage import load_dataset, load_model, save_model
from deform_estimator.estimation.live import LiveEstimator
from rigs.toy import toy_body, toy_samples

FILES = Path(__file__).with_name("format_1")


def test_the_model_gives_the_estimate_that_it_gave_when_stored_within_its_sigma():
    with np.load(FILES / "expected.npz") as expected:
        estimate = Estimator.load(FILES / "model.npz").estimate(expected["positions"])
        gaps = np.linalg.norm(estimate.vertices - expected["vertices"], axis=1)
        assert np.sqrt(np.mean(gaps**2)) < np.sqrt(np.mean(expected["sigma"] ** 2)) / 2
    assert estimate.status == "degraded"


def test_the_model_keeps_every_stored_array_through_a_save(tmp_path):
    save_model(load_model(FILES / "model.npz"), tmp_path / "again.npz")
    with np.load(FILES / "model.npz") as stored, np.load(tmp_path / "again.npz") as again:
        for name in set(stored) - {"header"}:
            np.testing.assert_array_equal(again[name], stored[name])


def test_the_data_set_opens_whole():
    dataset = load_dataset(FILES / "dataset.npz")
    assert dataset.failed == 1
    np.testing.assert_array_equal(dataset.body.mesh.tets, toy_body().mesh.tets)
    for name, column in vars(toy_samples(toy_body(), 2, 3)).items():
        np.testing.assert_allclose(getattr(dataset.samples, name), column, atol=1e-6)


def test_the_registration_places_the_object_without_its_fixture():
    model = load_model(FILES / "model.npz")
    live = LiveEstimator(model, registration=FILES / "registration.npz")
    seen, unstated = model.markers.positions[:8] + np.array([0, 0, 0.5]), np.full(8, np.nan)
    result = live.update(Observation(np.arange(8), seen, unstated, unstated, frame="camera"))
    np.testing.assert_allclose(result.sensor_from_object.translation, [0, 0, 0.5], atol=1e-6)
