"""The rigid pose that carries known points to where they are seen: as points, or along rays."""

import cv2
import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.mesh import normalised
from deform_estimator.core.pose import Pose, nearest_rotation
from deform_estimator.geometry.pca import in_a_line, plane_normal
from deform_estimator.geometry.sampling import axes_across

_WIDEST = 0.1  # the least cosine between a ray and the mean ray


def rigid_fit(source: Floats, target: Floats) -> Pose:
    """Return the least-squares `target_from_source` of paired points (n, 3), after Kabsch."""
    rotation = nearest_rotation((target - target.mean(axis=0)).T @ source)
    return Pose(rotation, target.mean(axis=0) - rotation @ source.mean(axis=0))


def rigid_miss(source: Floats, target: Floats) -> float:
    """Return the sum of squares that the best rigid fit leaves, unless a mirror fits better."""
    source, target = (points - points.sum(axis=0) / len(points) for points in (source, target))
    alike = cv2.SVDecomp(target.T @ source, flags=cv2.SVD_NO_UV)[0].sum()
    return float(np.vdot(source, source) + np.vdot(target, target) - 2 * alike)


def perspective_fits(points: Floats, rays: Floats) -> list[Pose]:
    """Return each `sensor_from_object` that puts `points` (n, 3) along `rays` (n, 3), best first.

    The rays start at the sensor's origin, and may have any length and direction. A flat pattern
    looks much the same when tilted the other way about the line of sight, so that pose is tried
    too; for other patterns it may repeat the first. There is none for fewer than four points, for
    points or rays in a line, or for rays that no one camera could see.
    """
    if len(points) < 4 or not np.isfinite(rays).all() or in_a_line(points):
        return []
    rays = normalised(rays)
    sight = normalised(rays.mean(axis=0))
    if (rays @ sight).min() <= _WIDEST:
        return []
    axes = np.vstack([axes_across(sight), sight])
    ahead = rays @ axes.T
    flat = ahead[:, :2] / ahead[:, 2:]
    if in_a_line(flat):
        return []
    # SQPnP has absolute thresholds, which suit points of about unit spread.
    centre, scale = points.mean(axis=0), float(points.std(axis=0).max())
    problem = (points - centre) / scale, flat, np.eye(3), None
    try:
        found, turn, shift = cv2.solvePnP(*problem, flags=cv2.SOLVEPNP_SQPNP)
    except cv2.error:  # it asserts that the rays are not nearly parallel
        return []
    if not found:
        return []
    normal = plane_normal(points)
    flipped = _mirror(normalised(shift.ravel())) @ cv2.Rodrigues(turn)[0] @ _mirror(normal)
    poses = []
    for start in (turn, cv2.Rodrigues(flipped)[0]):
        refined, moved = cv2.solvePnPRefineLM(*problem, start.copy(), shift.copy())
        rotation = cv2.Rodrigues(refined)[0]
        poses.append(Pose(axes.T) @ Pose(rotation, scale * moved.ravel() - rotation @ centre))
    return sorted(poses, key=lambda pose: np.linalg.norm(normalised(pose.apply(points)) - rays))


def _mirror(normal: Floats) -> Floats:
    return np.eye(3) - 2 * np.outer(normal, normal)
