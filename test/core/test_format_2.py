"""Files of format version 2, which every later release must open. Never write them again."""

from pathlib import Path

import numpy as np
import pytest

from deform_estimator.core.storage import load_dataset

FILES = Path(__file__).with_name("format_2")


def test_the_data_set_opens_with_its_regions_support_and_loadings():
    dataset = load_dataset(FILES / "dataset.npz")
    body, samples = dataset.body, dataset.samples
    assert (body.is_free, body.under_gravity, len(body.supported)) == (True, True, 9)
    assert [material.young_modulus for material in body.materials] == [6400, 64000]
    assert len(body.regions[0].tets) == len(body.mesh.tets) / 2
    for number, motions in ((1, samples.motion), (2, samples.second_motion)):
        held = samples.displacements[7, samples.grips[7] == number]
        np.testing.assert_allclose(held.mean(axis=0), motions[7, :3], atol=1e-8)
    on_table = samples.take(samples.table.any(axis=1))
    assert on_table.gravity[-1] == pytest.approx(-9.81 * on_table.table[-1, :3])
