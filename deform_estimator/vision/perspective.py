"""Where a camera must stand to see known points where it does."""

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.pose import Pose
from deform_estimator.geometry.alignment import perspective_fits


def fit_view(points: Floats, flat: Floats) -> Pose | None:
    """Return `camera_from_object` for `points` (n, 3) seen at `flat` (n, 2) on the plane z = 1.

    There is none for fewer than four points, or for points in a line.
    """
    return next(iter(perspective_fits(points, np.column_stack([flat, np.ones(len(flat))]))), None)


def orthographic_views(corners: Floats, pixels: Floats) -> tuple[Floats, Floats]:
    """Return the scaled orthographic views (2 h, 2, 3) of `corners` (3, 3), and their scales.

    Each of the h triangles `pixels` (h, 3, 2) has two, tilted in opposite senses.
    """
    sides = corners[1:] - corners[0]
    normal = np.cross(*sides)
    in_plane = (pixels[:, 1:] - pixels[:, :1]).transpose(0, 2, 1) @ np.linalg.pinv(sides).T
    variances, directions = np.linalg.eigh(in_plane @ in_plane.transpose(0, 2, 1))
    lean = directions[:, :, 0] * np.sqrt(variances[:, 1:] - variances[:, :1])
    out_of_plane = lean[..., None] * normal / np.linalg.norm(normal)
    views = np.concatenate([in_plane + out_of_plane, in_plane - out_of_plane])
    return views, np.tile(np.sqrt(variances[:, 1]), 2)
