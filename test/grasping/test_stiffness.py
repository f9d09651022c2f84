"""The modulus from a squeeze, against a fine mesh whose vertices lie on the pads' edges."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

pytest.importorskip("numba")

from deform_estimator.core.body import Body, Material
from deform_estimator.core.estimate import Estimate
from deform_estimator.core.loading import Grip, Loading
from deform_estimator.core.mesh import TetMesh
from deform_estimator.core.observation import Jaws
from deform_estimator.core.pose import Pose
from deform_estimator.errors import ObservationError
from deform_estimator.fem.solver import Solver
from deform_estimator.grasping.stiffness import ModulusGauge, PadForces
from deform_estimator.meshing.box import box_mesh
from rigs.solids import block, exact

SIDES, GUESS = (0.06, 0.04, 0.04), Material(5e4, 0.3)
MODEL = block(SIDES, material=GUESS, vertices=100)
DOWN = Pose(np.diag([1.0, -1, -1]), np.array([0.03, 0.02, 0.02]))
OPENINGS = np.linspace(0.05, 0.032, 19)


@cache
def true_forces():
    """Each pad's force at the OPENINGS, for a modulus of 1 Pa. A pad covers 20 x 30 mm."""
    fine = box_mesh(np.zeros(3), np.array(SIDES), 1050)
    axes = [np.unique(column.round(9)) for column in fine.vertices.T]
    assert [len(axis) for axis in axes] == [13, 9, 9]
    x, y, z = fine.vertices.T.round(9)
    pad = (np.abs(x - 0.03) < 0.0101) & (z > 0.0099)
    solver, solution, forces = Solver(Body(TetMesh(fine.vertices, fine.tets), GUESS)), None, [0.0]
    for half in (0.002, 0.004):
        grips = [
            Grip(np.flatnonzero(pad & (y == at)), np.array([0, way * half, 0]))
            for at, way in ((0, 1), (0.04, -1))
        ]
        solution = solver.solve(Loading(tuple(grips)), solution, tolerance=1e-5)
        forces.append(solution.forces[0, 1] / GUESS.young_modulus)
    return np.interp(0.04 - OPENINGS, [0, 0.004, 0.008], forces)


def gauged(forces, openings=OPENINGS, pose=DOWN):
    gauge = ModulusGauge(MODEL)
    for stamp, (opening, force) in enumerate(zip(openings, forces, strict=True)):
        gauge.add(exact(MODEL), Jaws("gripper_1", pose, opening, force), stamp)
    return gauge


@pytest.mark.parametrize(("modulus", "zero", "friction"), [(5e3, 0, 0), (5e5, 0.001, 3.0)])
def test_one_squeeze_gives_the_modulus_despite_the_grippers_zero_and_friction(
    modulus, zero, friction
):
    gauge = gauged(modulus * true_forces() + friction, OPENINGS + zero)
    assert gauge.fit(before=len(OPENINGS) - 1.5) is None  # it may still be closing
    fit = gauge.fit()
    assert abs(fit.young_modulus - modulus) < min(0.15 * modulus, 2 * fit.deviation)
    assert fit.depth == pytest.approx(0.008, abs=0.001)
    assert gauge.fit() is None


def test_one_usable_shape_is_enough_to_place_a_squeeze():
    gauge, lost = ModulusGauge(MODEL), Estimate.lost(len(MODEL.rest), 0, "")
    readings = [
        Jaws("gripper_1", DOWN, *pair) for pair in zip(OPENINGS, 2e4 * true_forces(), strict=True)
    ]
    for stamp, jaws in enumerate(readings):
        gauge.add(lost, jaws, stamp)
    with pytest.raises(ObservationError, match="not followed"):
        gauge.fit()
    gauge.add(exact(MODEL), readings[-1], 100)
    assert gauge.fit().young_modulus == pytest.approx(2e4, rel=0.15)


def test_the_pads_forces_follow_from_the_opening_and_the_modulus():
    pads = PadForces(MODEL.with_modulus(2e4))
    jaws = Jaws("gripper_1", DOWN, OPENINGS[-1])
    places, forces = pads.of(exact(MODEL), [jaws])
    assert places[:, 1] == pytest.approx([0.004, 0.036])
    assert forces[:, 1] == pytest.approx(2e4 * true_forces()[-1] * np.array([1, -1]), rel=0.15)
    assert pads.of(exact(MODEL), [replace(jaws, force=7.0)])[1][0] == pytest.approx([0, 7, 0])


@pytest.mark.parametrize(
    ("pose", "openings", "cause"),
    [
        (replace(DOWN, translation=np.array([0.2, 0, 0])), OPENINGS, "not between the gripper's"),
        (DOWN, OPENINGS + 0.0075, "Squeeze it by a tenth"),
    ],
)
def test_a_squeeze_that_says_nothing_is_refused(pose, openings, cause):
    with pytest.raises(ObservationError, match=cause):
        gauged(1e4 * true_forces(), openings, pose).fit()
