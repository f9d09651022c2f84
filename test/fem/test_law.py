"""The SIMD kernels against the neo-Hookean energy, stated in plain numpy."""

from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("numba")

from bodies import DEFAULT, LINEAR, beam, uneven

from deform_estimator.core.body import Material, MaterialRegion
from deform_estimator.fem.system import System

RUBBER, CORK = Material(1e6, 0.49), Material(3e6, 0.1)


def energy(elements, cork, u):
    """Return the strain energy at `u`, which may be complex. Lambda above 9 mu is averaged."""
    modulus, ratio = np.where(cork[:, None], [3e6, 0.1], [1e6, 0.49]).T[:, :, None]
    mu = modulus / (2 + 2 * ratio)
    lame = 2 * mu * ratio / (1 - 2 * ratio)
    pointwise = np.minimum(lame, 9 * mu)
    gradient = np.eye(3) + np.einsum("tai,tqaj->tqij", u[elements.cells], elements.gradients)
    swelling = np.log(np.linalg.det(gradient))
    density = mu / 2 * ((gradient**2).sum(axis=(2, 3)) - 3) - mu * swelling
    density += pointwise / 2 * swelling**2
    density += (lame - pointwise) / 2 * swelling.mean(axis=1, keepdims=True) ** 2
    return np.sum(elements.weights * density)


@pytest.mark.parametrize("settings", [DEFAULT, LINEAR], ids=["default", "linear"])
def test_forces_and_tangent_are_the_derivatives_of_the_energy(settings):
    random = np.random.default_rng(0)
    body = uneven(beam((0.1, 0.1, 0.05), 18))
    cork = random.random(len(body.mesh.tets)) < 0.4
    body = replace(body, material=RUBBER, regions=(MaterialRegion(np.flatnonzero(cork), CORK),))
    system = System(body, settings)
    x, free = system.positions, ~system.clamped
    u = x[:, :1] * (0.2 * np.sin(8 * x[:, [2, 0, 1]]) + [0.1, 0, 0])

    def forces(u):
        steps = 1e-30j * np.eye(u.size).reshape(-1, *u.shape)
        slopes = [energy(system.elements, cork, u + step).imag / 1e-30 for step in steps]
        return np.reshape(slopes, u.shape)

    state, expected = system.state(u, 0 * u), forces(u)
    np.testing.assert_allclose(state.residual, expected, atol=1e-10 * np.abs(expected).max())

    # A gentler shape, at which the tangent is positive definite.
    state, way = system.state(u / 50, 0 * u), free[:, None] * random.normal(size=u.shape)
    change = (forces(state.u + 1e-7 * way) - forces(state.u - 1e-7 * way)) / 2e-7
    assert system.factorise(state.u, state.tension)
    np.testing.assert_allclose(-system.correction(change), way, atol=1e-5)
