from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("numba")

from bodies import DEFAULT, LINEAR, beam, tip, uneven
from scipy.spatial.transform import Rotation

from deform_estimator.fem.iteration import iterate
from deform_estimator.fem.newton import advance
from deform_estimator.fem.system import System

both_elements = pytest.mark.parametrize("settings", [DEFAULT, LINEAR], ids=["default", "linear"])


def uneven_cube(ratio):
    return uneven(beam((0.1, 0.1, 0.1), 64, ratio))


@both_elements
@pytest.mark.parametrize("ratio", [0.3, 0.499])
def test_the_tangent_matches_finite_differences(settings, ratio):
    body = uneven_cube(ratio)
    system = System(body, settings)
    system.prepare(system.elements.nodes_among(tip(body)))
    zero = system.unloaded()
    grip = np.tile([0.002, 0.01, -0.005], (len(system.gripped), 1))
    state = advance(system, zero, grip, zero.load, 1e-10)
    direction = np.random.default_rng(1).normal(size=zero.u.shape)
    direction[system.gripped] = direction[system.elements.nodes_among(body.fixed)] = 0
    ahead, behind = (system.state(state.u + h * direction, zero.load) for h in (1e-8, -1e-8))
    assert system.factorise(state.u, state.tension)
    recovered = -system.correction((ahead.residual - behind.residual) / 2e-8)
    assert np.abs(recovered - direction).max() < 1e-4


@both_elements
@pytest.mark.parametrize("ratio", [0.4, 0.499])
def test_a_patch_of_uneven_elements_takes_a_uniform_strain_and_its_exact_stress(settings, ratio):
    body = uneven_cube(ratio)
    system = System(replace(body, fixed=body.fixed[:0]), settings)
    boundary = np.flatnonzero((np.abs(system.positions - 0.05) > 0.05 - 1e-9).any(axis=1))
    system.prepare(boundary)
    gradient = np.array([[1.1, 0.1, 0.0], [0.0, 0.95, 0.05], [0.02, 0.0, 0.957]])
    exact = system.positions @ (gradient - np.eye(3)).T
    zero = system.unloaded()
    state = advance(system, zero, exact[boundary], zero.load, 1e-12)
    assert np.abs(state.u - exact).max() < 1e-10
    mu, lame = 1e6 / (2 + 2 * ratio), 1e6 * ratio / (1 + ratio) / (1 - 2 * ratio)
    stress = (
        mu * gradient + (lame * np.log(np.linalg.det(gradient)) - mu) * np.linalg.inv(gradient).T
    )
    np.testing.assert_allclose(state.residual.T @ system.positions / 0.1**3, stress, atol=1)


@both_elements
def test_a_rigid_rotation_causes_no_force(settings):
    system = System(uneven_cube(0.499), settings)
    turned = Rotation.from_rotvec([1.0, -2.0, 0.5]).apply(system.positions)
    state = system.state(turned - system.positions + 0.3, system.unloaded().load)
    assert np.abs(state.residual).max() < 1e-7


@both_elements
def test_a_factor_serves_the_body_as_well_after_any_rigid_turn(settings):
    system = System(uneven_cube(0.49), settings)
    zero, steps = system.unloaded(), []
    strain = np.random.default_rng(0).normal(0, 1e-6, zero.u.shape) * ~system.clamped[:, None]
    for turn in Rotation.from_rotvec([[0, 0, 0], [1.0, -2.0, 0.5]]):
        assert system.factorise(zero.u, zero.tension)
        exact = turn.apply(system.positions) - system.positions
        state = system.state(exact + turn.apply(strain), zero.load)
        steps.append(iterate(system.equations, system.factor, state, zero.u, 1e-10))
        assert np.abs(state.u - exact).max() < 1e-10
    assert 0 < steps[0] == steps[1] <= 3


@both_elements
def test_an_inverted_shape_has_no_state(settings):
    system = System(beam(), settings)
    assert system.state(system.positions * [0, 0, -2], system.unloaded().load) is None
