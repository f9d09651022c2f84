import numpy as np
import pytest
from bodies import beam, uneven

from deform_estimator.geometry.elasticity import linear_stiffness


def test_an_even_strain_has_hookes_energy_and_a_small_turn_has_none():
    mesh, shear, lame = uneven(beam()).mesh, 2.0, 30.0
    gradient = np.random.default_rng(0).normal(size=(3, 3))
    strain, moves = (gradient + gradient.T) / 2, (mesh.vertices @ gradient.T).ravel()
    density = shear * np.sum(strain**2) + lame / 2 * np.trace(strain) ** 2
    energy = moves @ linear_stiffness(mesh, shear, lame) @ moves / 2
    assert energy == pytest.approx(density * mesh.volume)
