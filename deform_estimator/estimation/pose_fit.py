"""The rigid pose that best explains points, rays, or a mix of both."""

from dataclasses import dataclass

import cv2
import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.mesh import normalised
from deform_estimator.core.pose import Pose
from deform_estimator.errors import RegistrationError
from deform_estimator.estimation.sightings import Sightings
from deform_estimator.geometry.alignment import perspective_fits, rigid_fit

_THINNEST = 0.03  # a layout's width over its length, below which it is a line
_CLEARLY_WORSE = 6.0  # in chi-square
_DISTINCT = 0.15  # radians between two poses
# _TURNS @ p is the derivative of p by a rotation vector.
_TURNS = np.cross(np.eye(3)[:, None], np.eye(3)[None]).transpose(2, 0, 1)


@dataclass(frozen=True, eq=False)
class PoseFit:
    """A pose, and the covariance (6, 6) of a small turn and shift in the object's frame."""

    sensor_from_object: Pose
    covariance: Floats
    misses: Floats  # (m, 3) from each point to where it was seen, in the object's frame
    information: Floats  # (m, 3, 3) of each miss
    freedom: int

    @property
    def costs(self) -> Floats:
        """Each marker's chi-square (m,)."""
        costs: Floats = np.einsum("mi,mij,mj->m", self.misses, self.information, self.misses)
        return costs

    @property
    def cost(self) -> float:
        """The chi-square of the fit."""
        return float(self.costs.sum())


def motion_jacobian(points: Floats) -> Floats:
    """Return the derivative (n, 3, 6) of `points` (n, 3) by a small turn and shift."""
    jacobian = np.empty((len(points), 3, 6))
    jacobian[:, :, :3] = (points @ _TURNS.reshape(9, 3).T).reshape(-1, 3, 3)
    jacobian[:, :, 3:] = np.eye(3)
    return jacobian


def loosened(information: Floats, deviation: float | Floats) -> Floats:
    """Return `information` (m, 3, 3) after adding an error of `deviation` a coordinate."""
    variance = np.reshape(deviation, (-1, 1, 1)) ** 2
    return np.linalg.solve(np.eye(3) + variance * information, information)


def compare(points: Floats, seen: Sightings, pose: Pose, slack: float) -> tuple[Floats, Floats]:
    """Return the misses (m, 3) of `points` and their information, in the object's frame."""
    expected = pose.apply(points)
    positions, information = seen.near(expected)
    information = pose.rotation.T @ information @ pose.rotation
    misses = (positions - expected) @ pose.rotation * seen.seen[:, None]
    return misses, loosened(information, slack) if slack else information


def fit_pose(
    points: Floats, seen: Sightings, slack: float = 0.0, start: Pose | None = None
) -> PoseFit:
    """Fit `points` (m, 3), each known to `slack` a coordinate, or raise RegistrationError.

    Without a `start`, every plausible pose is tried, and two that fit alike are refused.
    """
    visible = points[seen.seen]
    needed = 3 if start is not None or seen.ranged.sum() >= 3 else 4
    if len(visible) < needed:
        raise RegistrationError(
            f"only {len(visible)} markers are seen; a pose needs 3 with depth, or 4 without"
        )
    length, width = np.linalg.svd(visible - visible.mean(axis=0), compute_uv=False)[:2]
    if width <= _THINNEST * length:
        raise RegistrationError(
            f"the {len(visible)} markers seen lie in a line (residual from it "
            f"{1e3 * width / len(visible) ** 0.5:.2f} mm), so the turn about it is unknown"
        )
    if start is not None:
        return _refine(points, seen, slack, start)
    fits = [_refine(points, seen, slack, pose) for pose in _starts(points, seen)]
    best = min(fits, key=lambda fit: fit.cost)
    for other in fits:
        turn = best.sensor_from_object.rotation.T @ other.sensor_from_object.rotation
        distinct = np.trace(turn) < 1 + 2 * np.cos(_DISTINCT)
        if distinct and other.cost < min(best.cost, 10 * best.freedom) + _CLEARLY_WORSE:
            raise RegistrationError(
                "two poses fit the markers alike, as a flat layout does without good depth; "
                "move the camera nearer, or add a marker out of their plane"
            )
    return best


def _starts(points: Floats, seen: Sightings) -> list[Pose]:
    visible, rays = points[seen.seen], seen.directions[seen.seen]
    sight = normalised(rays.mean(axis=0))
    poses = []
    if seen.ranged.sum() >= 3:
        values = seen.values[seen.ranged]
        poses.append(rigid_fit(points[seen.ranged], values[:, :3] * values[:, 3:]))
    poses += perspective_fits(visible, rays)[:1]
    if not poses:
        raise RegistrationError("the rays do not come from one camera that sees the markers apart")
    # A flat layout looks much the same when tilted the other way about the line of sight.
    centre = visible.mean(axis=0)
    normal = np.linalg.svd(visible - centre, full_matrices=False)[2][2]
    for pose in list(poses):
        flipped = _mirror(sight) @ pose.rotation @ _mirror(normal)
        poses.append(Pose(flipped, pose.apply(centre) - flipped @ centre))
    return poses


def _mirror(normal: Floats) -> Floats:
    return np.eye(3) - 2 * np.outer(normal, normal)


def _refine(points: Floats, seen: Sightings, slack: float, pose: Pose) -> PoseFit:
    """Gauss-Newton, turning about the markers' centre."""
    centre = points[seen.seen].mean(axis=0)
    jacobian = motion_jacobian(points - centre)
    rows = jacobian.reshape(-1, 6)
    for _ in range(30):
        misses, information = compare(points, seen, pose, slack)
        weighted = (information @ jacobian).reshape(-1, 6)
        normal = rows.T @ weighted
        covariance = np.linalg.inv(normal + np.diag(1e-12 * normal.diagonal() + 1e-12))
        gradient = misses.ravel() @ weighted
        step = covariance @ gradient
        step /= max(1.0, 2 * float(np.abs(step[:3]).max()))
        turn = cv2.Rodrigues(step[:3])[0]
        pose = pose @ Pose(turn, centre - turn @ centre + step[3:])
        if step @ gradient < 0.01:
            break
    to_origin = np.eye(6)
    to_origin[3:] = motion_jacobian(-centre[None])[0]
    freedom = max(1, 2 * int(seen.seen.sum()) + int(seen.ranged.sum()) - 6)
    misses = misses - jacobian @ step * seen.seen[:, None]
    return PoseFit(pose, to_origin @ covariance @ to_origin.T, misses, information, freedom)
