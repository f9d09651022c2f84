"""A squeeze between a gripper's flat pads: its forces, and the modulus from measured ones."""

from dataclasses import dataclass

import numpy as np

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.body import Body
from deform_estimator.core.gripper import Gripper
from deform_estimator.core.loading import Grip, Loading
from deform_estimator.core.mesh import TetMesh
from deform_estimator.core.pose import Pose
from deform_estimator.errors import ObservationError, SolverError
from deform_estimator.fem.solver import Solver
from deform_estimator.geometry.pca import can_hold
from deform_estimator.geometry.refinement import Refinement

# These are fractions of the width between the pads at their first touch.
_STEP, _DEEPEST, _SHALLOWEST = 0.025, 0.5, 0.04
_WIDTH_ERROR = 0.03  # one sigma of that width, from the mesh, the pose and the gripper's zero
_EDGE = 0.4  # of a finger's width: the longest edge under a pad
_BINS = 12  # readings err together, so a squeeze counts as this many
_FORCE_ERROR = 0.04  # of the largest force
_MODEL_ERROR = 0.07  # of the modulus: the elements, friction, and where the pads lie
_POISSON_ERROR = 0.2  # of the material's spread: what an unknown Poisson's ratio adds


@dataclass(frozen=True, eq=False)
class SqueezeCurve:
    """Each pad's `forces` (k,) at the `openings` (k,), which fall from the first touch.

    `deviation` is one sigma of that first opening.
    """

    openings: Floats
    forces: Floats
    deviation: float

    def at(self, openings: Floats) -> Floats:
        """Return the forces at other `openings`. Below the last one they go on as a line."""
        beyond = np.clip(self.openings[-1] - openings, 0, None) / (_STEP * self.openings[0])
        within = np.interp(openings, self.openings[::-1], self.forces[::-1])
        return np.asarray(within + beyond * np.ptp(self.forces[-2:]))


@dataclass(frozen=True)
class SqueezeFit:
    """The modulus and its sigma in Pa, the `depth` of the squeeze in metres, and the largest
    `force` and the RMS `residual` in newtons."""

    young_modulus: float
    deviation: float
    depth: float
    force: float
    residual: float

    @property
    def spread(self) -> float:
        """The sigma as a fraction of the modulus."""
        return self.deviation / self.young_modulus


def squeeze_curve(
    body: Body, gripper: Gripper, object_from_gripper: Pose, narrowest: float, edge: float = _EDGE
) -> SqueezeCurve:
    """Close the pads on the unloaded, free body, to the opening `narrowest` or as far as it bears.

    The body centres itself between them. Whatever a pad reaches sticks to it.
    """
    mesh = TetMesh(object_from_gripper.inverse().apply(body.mesh.vertices), body.mesh.tets)
    refinement = Refinement(Body(mesh, body.material, regions=body.regions))
    half, jaw = gripper.finger_width / 2, 0.6 * gripper.opening
    lower, upper = np.array([[-half, -jaw, -gripper.reach], [half, jaw, half]])
    under = refinement.outline(lower, upper, edge * gripper.finger_width)
    fine = refinement.body()
    points = fine.mesh.vertices
    if len(under) < 6:
        raise ObservationError("the object is not between the gripper's pads")
    across = points[under, 1]
    width, middle = float(np.ptp(across)), (across.max() + across.min()) / 2
    solver, solution = Solver(fine), None
    sides, step = np.array([1, -1]), _STEP * width
    held = [_first_touch(points, under, side) for side in sides]
    openings, forces = [width], [0.0]
    while openings[-1] > max(narrowest, (1 - _DEEPEST) * width) or len(forces) < 3:
        now = (
            points[under, 1]
            - middle
            + (0 if solution is None else solution.displacements[under, 1])
        )
        # A vertex joins its pad in the step that it is nearest to, so the errors cancel.
        reach = (openings[-1] - step / 2) / 2
        held = [
            np.union1d(own, under[side * now > reach])
            for own, side in zip(held, sides, strict=True)
        ]
        grips = [
            Grip(own, np.array([0, -side * step / 2, 0]))
            for own, side in zip(held, sides, strict=True)
        ]
        try:
            solution = solver.solve(
                Loading(tuple(grips)), solution, taken_at=solution, tolerance=1e-5, shortest=1 / 4
            )
        except SolverError:
            break
        openings.append(openings[-1] - step)
        forces.append(float(-sides @ solution.forces[:, 1] / 2))
    if len(forces) < 3:
        raise ObservationError("the object buckles or slips as soon as the pads press on it")
    return SqueezeCurve(
        np.array(openings),
        np.array(forces),
        _width_deviation(
            body, object_from_gripper, points[under[[across.argmax(), across.argmin()]]], width
        ),
    )


def fit_squeeze(
    body: Body, gripper: Gripper, object_from_gripper: Pose, openings: Floats, forces: Floats
) -> SqueezeFit:
    """Return the modulus that explains each pad's measured `forces` (n,) at the `openings` (n,).

    Forces are proportional to the modulus, so one curve serves all. The opening at which the pads
    first touch is fitted too, since half a millimetre there is a tenth of a gentle squeeze.
    """
    curve = squeeze_curve(body, gripper, object_from_gripper, 0.9 * openings.min())
    width, shifts = curve.openings[0], curve.deviation * np.linspace(-4, 4, 161)
    if (idle := openings > width + shifts[-1]).any():  # a drive's friction reads as a force
        forces = forces - np.median(forces[idle])
    peak = float(forces.max())
    used = ~idle & (openings > curve.openings[-1] + curve.deviation)
    if (
        not used.any()
        or forces[used].max() <= 0
        or width - openings[used].min() < _SHALLOWEST * width
    ):
        raise ObservationError(
            f"the object is {1e3 * width:.1f} mm wide between the pads, which press with "
            f"{peak:.3g} N at {1e3 * openings.min():.1f} mm. Squeeze it by a tenth to a third"
        )
    openings, forces = openings[used], forces[used]
    bins = np.unique(
        np.rint((openings - openings.min()) / width * _BINS / _DEEPEST * 2), return_inverse=True
    )[1]
    weights = 1 / np.bincount(bins)[bins] * min(_BINS / (bins.max() + 1), 1)
    shapes = curve.at(openings - shifts[:, None])
    squares = shapes**2 @ weights + 1e-30
    scales = (shapes @ (weights * forces) / squares).clip(1e-12)
    misfits = (forces - scales[:, None] * shapes) ** 2 @ weights
    residual = float(np.sqrt(misfits.min() / weights.sum()))
    if residual > 5 * _FORCE_ERROR * forces.max():
        raise ObservationError(
            f"no modulus explains the squeeze: {residual:.3g} N of {peak:.3g} N remain. The object "
            "may have slipped, or the force may not be the pads'"
        )
    noise = max(_FORCE_ERROR * forces.max(), residual)
    costs = misfits / noise**2 + (shifts / curve.deviation) ** 2
    chances = np.exp((costs.min() - costs) / 2) * (squares > 1e-20)
    chances /= chances.sum()
    logs = np.log(scales)
    mean = chances @ logs
    variance = chances @ ((logs - mean) ** 2 + noise**2 / (scales**2 * squares))
    variance += _MODEL_ERROR**2 + (_POISSON_ERROR * body.material.spread) ** 2
    modulus = float(body.material.young_modulus * np.exp(mean))
    depth = float(width + chances @ shifts - openings.min())
    return SqueezeFit(modulus, modulus * float(variance) ** 0.5, depth, peak, residual)


def _first_touch(points: Floats, under: Ints, side: int) -> Ints:
    """Return the fewest vertices nearest to a pad that can hold the body."""
    order = under[np.argsort(-side * points[under, 1])]
    return next(
        (order[:count] for count in range(3, len(order) // 2) if can_hold(points[order[:count]])),
        order[:3],
    )


def _width_deviation(body: Body, pose: Pose, touches: Floats, width: float) -> float:
    """Return one sigma of the width between two `touches` (2, 3), which a guessed side widens."""
    skin, variance = body.mesh.finest_surface, (_WIDTH_ERROR * width) ** 2
    if skin.deviations is not None:
        gaps = np.linalg.norm(skin.vertices - pose.apply(touches)[:, None], axis=2)
        variance += (skin.deviations[gaps.argmin(axis=1)] ** 2).sum()
    return float(variance**0.5)
