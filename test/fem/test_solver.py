from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("numba")

from bodies import DEFAULT, DOWN, LINEAR, beam, solve, tip
from scipy.spatial.transform import Rotation

from deform_estimator.core.body import Material, SolverSettings
from deform_estimator.core.mesh import TetMesh
from deform_estimator.errors import RecipeError, ShapeError, SolverError
from deform_estimator.fem.calibration import fit_modulus

MOVE = np.array([-0.01, 0.02, 0.04])


@pytest.mark.parametrize(("ratio", "row"), [(0.3, 4), (0.499, 1)])
def test_a_slender_cantilever_follows_the_elastica(shared, ratio, row):
    table = np.loadtxt(shared / "data/fem_reference/elastica.csv", delimiter=",", skiprows=1)
    body = beam((0.3, 0.01, 0.01), 300, ratio)
    load, deflection, shortening, _ = table[row]
    force = np.array([0, 0, load * 1e6 * 0.01**4 / 12 / 0.3**2])
    end = solve(body, DEFAULT, tip(body), force=force).displacements[tip(body)].mean(axis=0)
    assert end[2] / 0.3 == pytest.approx(deflection, rel=0.03)
    assert -end[0] / 0.3 == pytest.approx(shortening, rel=0.03)


def test_the_default_element_does_not_lock_on_a_mesh_where_the_linear_one_does(shared):
    pytest.importorskip("pydantic")
    from deform_estimator.workflow.recipes.body import make_body
    from deform_estimator.workflow.recipes.recipe import load_recipe

    bar = make_body(load_recipe(shared / "recipes/reference_bar.yaml"))

    def force(settings, ratio):
        body = replace(bar, material=Material(1e6, ratio))
        return solve(body, settings, tip(body), np.array([0, 0, 0.05])).forces[0][2]

    # The reference gives 97 N for this mesh at 0.49, and 29.9 N for 10,309 vertices at 0.40.
    assert force(LINEAR, 0.49) == pytest.approx(97, rel=0.02)
    assert force(DEFAULT, 0.4) == pytest.approx(29.9, rel=0.03)
    assert force(DEFAULT, 0.499) == pytest.approx(29.9, rel=0.08)


def test_a_contact_moves_and_turns_rigidly_about_its_centre():
    body, turn = beam(), np.array([1.2, 0.2, 0])
    points = body.mesh.vertices[tip(body)]
    centre = points.mean(axis=0)
    moves = solve(body, DEFAULT, tip(body), MOVE, turn).displacements
    expected = Rotation.from_rotvec(turn).apply(points - centre) + centre + MOVE
    np.testing.assert_allclose(points + moves[tip(body)], expected, atol=1e-12)
    assert not moves[body.fixed].any()


def test_a_contact_held_in_place_carries_half_the_weight():
    body = beam(gravity=DOWN)
    force = solve(body, DEFAULT, tip(body), np.zeros(3)).forces[0]
    assert force[2] == pytest.approx(1000 * 9.81 * body.mesh.volume / 2, rel=1e-6)


@pytest.mark.parametrize(("scale", "offset"), [(0.01, 0), (100, 0), (1, 1000)])
def test_the_shape_does_not_depend_on_size_or_place(scale, offset):
    body = beam()
    other = replace(body, mesh=TetMesh(scale * body.mesh.vertices + offset, body.mesh.tets))
    expected = solve(body, DEFAULT, tip(body), MOVE).displacements
    found = solve(other, DEFAULT, tip(body), scale * MOVE).displacements
    np.testing.assert_allclose(found / scale, expected, atol=1e-8)


def test_a_column_buckles_at_eulers_load():
    body = beam((0.3, 0.015, 0.015), 100, 0.3)
    critical = np.array([-(np.pi**2) * 1e6 * 0.015**4 / 12 / (2 * 0.3) ** 2, 0, 0])
    solve(body, DEFAULT, tip(body), force=0.95 * critical)
    with pytest.raises(SolverError, match="buckles"):
        solve(body, DEFAULT, tip(body), force=1.1 * critical)


def test_an_incompressible_solid_is_handled_or_refused_by_name(caplog):
    body = beam(ratio=0.5, gravity=DOWN)
    near = solve(beam(ratio=0.499, gravity=DOWN), DEFAULT).displacements
    assert np.abs(solve(body, DEFAULT).displacements - near).max() < 0.01 * np.abs(near).max()
    assert "solved as 0.4995" in caplog.text
    with pytest.raises(RecipeError, match=r"poisson_ratio 0\.5"):
        solve(body, LINEAR)


@pytest.mark.parametrize("kept", [1, 3], ids=["a point", "a hinge"])
def test_a_clamp_that_cannot_hold_is_refused_with_the_bounds(kept):
    body = beam()
    edge = body.fixed[body.mesh.vertices[body.fixed, 2] == 0]
    with pytest.raises(ShapeError, match=r"cannot hold.*to \(0.2, 0.05, 0.05\)"):
        solve(replace(body, fixed=edge[:kept]), DEFAULT)


def test_a_separate_part_needs_a_clamp_of_its_own():
    body = beam()
    vertices, tets = body.mesh.vertices, body.mesh.tets
    pair = TetMesh(np.vstack([vertices, vertices + 1]), np.vstack([tets, tets + len(vertices)]))
    with pytest.raises(ShapeError, match=r"loose part spans \(1, 1, 1\)"):
        solve(replace(body, mesh=pair), LINEAR)
    held = replace(body, mesh=pair, fixed=np.r_[body.fixed, body.fixed + len(vertices)])
    moves = solve(held, LINEAR, tip(body), MOVE).displacements[: len(vertices)]
    np.testing.assert_allclose(moves, solve(body, LINEAR, tip(body), MOVE).displacements, atol=1e-9)


def test_a_contact_on_the_clamp_and_a_move_that_is_no_number_are_refused():
    body = beam()
    with pytest.raises(ShapeError, match="overlaps the clamp"):
        solve(body, LINEAR, body.fixed[:2], MOVE)
    with pytest.raises(SolverError, match="finite"):
        solve(body, LINEAR, tip(body), MOVE * np.nan)


def test_the_fit_recovers_the_modulus_of_a_large_sag():
    truth = beam(modulus=5e4, gravity=DOWN)
    points = truth.mesh.vertices[tip(truth)]
    sag = solve(truth, LINEAR).displacements[tip(truth)]
    assert np.abs(sag).max() > 0.05
    fit = fit_modulus(beam(modulus=1.0, gravity=DOWN), LINEAR, points, points + sag)
    assert fit.young_modulus == pytest.approx(5e4, rel=1e-3)


def incremental(body, move, steps):
    return solve(body, SolverSettings("linear", "incremental", steps), tip(body), move)


def test_the_incremental_method_gives_the_linear_solution_for_a_small_move():
    body, move = beam(), 1e-4 * MOVE
    stiffness = np.zeros((len(body.mesh.vertices), 3) * 2)
    mu, lame = 1e6 / 2.8, 1e6 * 0.4 / 1.4 / 0.2
    for tet in body.mesh.tets:
        corners = np.column_stack([body.mesh.vertices[tet], np.ones(4)])
        g = np.linalg.inv(corners)[:3].T
        outer = np.einsum("ai,bj->aibj", g, g)
        block = lame * outer + mu * outer.transpose(0, 3, 2, 1)
        block += mu * np.einsum("ab,ij->aibj", g @ g.T, np.eye(3))
        stiffness[np.ix_(tet, range(3), tet, range(3))] += abs(np.linalg.det(corners)) / 6 * block
    u = np.zeros(body.mesh.vertices.shape)
    u[tip(body)] = move
    free = np.setdiff1d(body.free, tip(body))
    matrix = stiffness[free][:, :, free].reshape(3 * len(free), -1)
    u[free] = -np.linalg.solve(matrix, np.tensordot(stiffness[free], u).ravel()).reshape(-1, 3)
    found = incremental(body, move, 10)
    np.testing.assert_allclose(found.displacements, u, atol=1e-4 * np.abs(move).max())
    force = np.tensordot(stiffness[tip(body)], u).sum(axis=0)
    np.testing.assert_allclose(found.forces[0], force, rtol=1e-3)


def test_the_incremental_method_converges_at_first_order_in_its_steps():
    body = beam()
    coarse, middle, fine = (incremental(body, MOVE, n).displacements for n in (20, 40, 80))
    assert np.abs(coarse - middle).max() / np.abs(middle - fine).max() == pytest.approx(2, abs=0.1)


def test_the_incremental_method_stretches_a_rod_by_logarithmic_strain():
    body = beam(ratio=0.0)
    force = incremental(body, np.array([0.1, 0, 0]), 1000).forces[0]
    assert force[0] == pytest.approx(1e6 * 0.05**2 * np.log(1.5), rel=1e-3)


@pytest.mark.parametrize("modulus", [1e2, 2e7, 2e11])
def test_the_modulus_scales_the_force_and_leaves_the_shape(modulus):
    usual, other = (beam((0.09, 0.03, 0.03), 16, 0.499, each) for each in (1e5, modulus))
    assert len(usual.mesh.tets) % 8  # so that some SIMD lanes are padding
    expected, found = (solve(body, DEFAULT, tip(body), MOVE / 10) for body in (usual, other))
    np.testing.assert_allclose(found.displacements, expected.displacements, atol=1e-8)
    np.testing.assert_allclose(found.forces[0] / modulus, expected.forces[0] / 1e5, rtol=1e-4)
