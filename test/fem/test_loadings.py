from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("numba")

from bodies import DOWN, beam, tip
from scipy.spatial.transform import Rotation

from deform_estimator.core.loading import Grip, Loading, Support
from deform_estimator.errors import ShapeError, SolverError
from deform_estimator.fem.solver import Solver

UP = np.array([0.0, 0, 1])


def freed(body):
    return replace(body, fixed=body.fixed[:0])


def test_two_grips_bend_a_free_bar_into_an_arc_with_the_beams_moment():
    clamped, angle, length = beam((0.3, 0.02, 0.02), 150, 0.0), 2.0, 0.3
    end = length / angle * np.array([np.sin(angle), 1 - np.cos(angle), 0]) - [length, 0, 0]
    grips = Grip(clamped.fixed), Grip(tip(clamped), end, angle * UP)
    solution = Solver(freed(clamped)).solve(Loading(grips))
    moment = 1e6 * 0.02**4 / 12 * angle / length
    assert solution.torques[:, 2] == pytest.approx([-moment, moment], rel=0.03)


def test_the_wrenches_of_grips_and_clamp_balance_the_weight():
    body = beam(gravity=DOWN)
    middle = np.flatnonzero(np.isclose(body.mesh.vertices[:, 0], 0.1))
    grips = Grip(tip(body), 0.02 * UP, np.array([0.3, 0, 0])), Grip(middle, -0.02 * UP)
    solver = Solver(body)
    solution = solver.solve(body.loading(*grips))
    total = np.vstack([solution.forces, solution.state.residual[solver.system.clamped]]).sum(axis=0)
    np.testing.assert_allclose(total, -1000 * body.mesh.volume * DOWN, atol=1e-5)


def test_a_clamp_is_a_grip_that_stays_still_wherever_the_pair_is_carried():
    body, move = beam(), np.array([-0.01, 0.02, 0.04])
    expected = Solver(body).solve(Loading((Grip(tip(body), move),))).displacements
    turn, shift, origin = Rotation.from_rotvec([1.0, -2, 0.5]), np.array([0.3, 0, 1]), np.zeros(3)
    grips = (
        Grip(body.fixed, shift, turn.as_rotvec(), origin),
        Grip(tip(body), shift + turn.apply(move), turn.as_rotvec(), origin),
    )
    found = Solver(freed(body)).solve(Loading(grips)).displacements + body.mesh.vertices
    np.testing.assert_allclose(found, turn.apply(body.mesh.vertices + expected) + shift, atol=1e-8)


def test_a_warm_start_reaches_the_same_shape_also_when_a_grip_lets_go():
    body = beam(gravity=DOWN)
    solver = Solver(body)
    held = solver.solve(body.loading(Grip(tip(body), 0.04 * UP, np.array([0.8, 0, 0]))))
    for loading in (body.loading(), body.loading(Grip(tip(body), 0.03 * UP))):
        cold = solver.solve(loading).displacements
        for start in (held, held.displacements):
            np.testing.assert_allclose(solver.solve(loading, start).displacements, cold, atol=1e-8)


def test_a_grip_that_is_taken_on_the_sagged_shape_carries_nothing():
    body = beam(gravity=DOWN)
    solver = Solver(body)
    rest = solver.solve(body.loading())
    held = solver.solve(body.loading(Grip(tip(body))), taken_at=rest)
    assert np.abs(held.forces).max() < 1e-6


def test_a_block_on_a_table_shortens_under_its_weight_as_a_column_does():
    body = freed(beam((0.04, 0.04, 0.08), 60, 0.0, 2e4))
    moves = Solver(body).solve(Loading((), DOWN, Support(UP))).displacements[:, 2]
    bottom, top = (np.isclose(body.mesh.vertices[:, 2], z) for z in (0, 0.08))
    shortening = 1000 * 9.81 * 0.08**2 / (2 * 2e4)
    assert moves[bottom].mean() - moves[top].mean() == pytest.approx(shortening, rel=0.03)
    assert -1e-4 < moves[bottom].min() < 0


def test_a_table_pushes_a_pressed_block_and_lets_a_lifted_one_go():
    body = freed(beam((0.04, 0.04, 0.08), 60, 0.0, 1e5))
    solver, top = Solver(body), np.flatnonzero(np.isclose(body.mesh.vertices[:, 2], 0.08))
    pressed = solver.solve(Loading((Grip(top, -0.008 * UP),), support=Support(UP)))
    assert pressed.forces[0, 2] == pytest.approx(5e4 * (0.9 - 1 / 0.9) * 0.04**2, rel=0.01)
    lifted = solver.solve(Loading((Grip(top, 0.01 * UP),), DOWN, Support(UP)), pressed)
    assert lifted.forces[0, 2] == pytest.approx(9810 * body.mesh.volume, rel=1e-6)


def test_the_response_matches_finite_differences():
    body = beam(gravity=DOWN)
    middle = np.flatnonzero(np.isclose(body.mesh.vertices[:, 0], 0.1))
    turn, solver = Rotation.from_rotvec([0.4, -0.2, 0.1]), Solver(body)

    def solved(change):
        rotation = (Rotation.from_rotvec(change[0, 3:]) * turn).as_rotvec()
        moved = Grip(tip(body), 0.03 * UP + change[0, :3], rotation)
        return solver.solve(body.loading(moved, Grip(middle, force=UP + change[1, :3])))

    response = solver.response(solved(np.zeros((2, 6))))
    direction = np.array([[0.1, -0.2, 0.1, 1, 2, -1], [30, -50, 20, 0, 0, 0]])
    ahead, behind = solved(1e-4 * direction), solved(-1e-4 * direction)
    for name, slopes in [
        ("displacements", response.displacements),
        ("forces", response.wrenches[..., :3]),
        ("torques", response.wrenches[..., 3:]),
    ]:
        expected = (getattr(ahead, name) - getattr(behind, name)) / 2e-4
        found = np.tensordot(direction, slopes)
        np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


def test_a_loading_that_cannot_hold_the_body_is_refused():
    body = beam()
    with pytest.raises(SolverError, match="nothing holds"):
        Solver(freed(body)).solve(Loading((Grip(tip(body), force=UP),)))
    with pytest.raises(ShapeError, match="same vertices"):
        Solver(body).solve(Loading((Grip(tip(body)), Grip(tip(body), UP))))


def test_a_solution_does_not_depend_on_what_the_solver_solved_before():
    body = beam(gravity=DOWN)
    pushed = body.loading(Grip(tip(body), force=5 * UP))
    moved, farther = (body.loading(Grip(tip(body), height * UP)) for height in (0.02, 0.03))
    solver, solution = Solver(body), None
    for loading in (pushed, moved, farther, pushed):
        solution, fresh = solver.solve(loading, solution), Solver(body)
        expected = fresh.solve(loading)
        np.testing.assert_allclose(solution.displacements, expected.displacements, atol=1e-9)
    solver.solve(moved, solution)
    slopes = solver.response(solution).displacements
    np.testing.assert_allclose(slopes, fresh.response(expected).displacements, atol=1e-7)
