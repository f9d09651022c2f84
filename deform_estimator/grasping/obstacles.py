"""What a gripper must keep clear of besides the object: the clamp, the table, other grippers."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.core.body import Body
from deform_estimator.core.gripper import Gripper
from deform_estimator.core.loading import Support
from deform_estimator.core.mesh import area_normals, normalised
from deform_estimator.core.pose import Pose

_CLAMP_CLEARANCE = 0.04  # metres, unless the gripper states its own
_CLAMP_SHARE = 0.4  # of the object's extent from the clamp: the most that this default takes


class Clamp:
    """The space about a body's fixed vertices. A free body's is empty.

    A body that is fixed by a face on which it could stand has that face's plane as its `base`.
    """

    def __init__(self, body: Body, gripper: Gripper) -> None:
        self._gripper, self._tree = gripper, KDTree(body.mesh.vertices[body.fixed])
        self._clearance = gripper.clamp_clearance
        if self._clearance is None:
            extent = self._tree.query(body.mesh.vertices)[0].max()
            self._clearance = min(_CLAMP_CLEARANCE, _CLAMP_SHARE * extent)
        self.base = _base(body)

    def spares(self, points: Floats) -> Bools:
        """Tell which of `points` (..., 3) keep their distance."""
        return np.asarray(self._tree.query(points)[0] >= self._clearance)

    def spares_palm(self, centre: Floats, rotations: Floats) -> Bools:
        """Tell which grasps, at `centre` (3,) and turned by `rotations` (k, 3, 3), keep it."""
        back = self._gripper.reach + self._gripper.palm_depth / 2
        return self.spares(centre - back * rotations[..., 2])


def above(support: Support, gripper: Gripper, centre: Floats, rotations: Floats) -> Floats:
    """Return the height (k,) over `support` of the open gripper's lowest corner, in k grasps."""
    middles, halves = gripper.boxes(gripper.opening)
    up = support.up @ rotations
    lowest = (up @ middles.T - np.abs(up) @ halves.T).min(axis=1)
    return np.asarray(lowest + centre @ support.up - support.height)


def apart(
    holders: Sequence[tuple[Pose, float]], gripper: Gripper, centre: Floats, rotations: Floats
) -> Floats:
    """Return a lower bound (k,) on the open gripper's distance from `holders`, in k grasps.

    Two boxes are at least as far apart as their shadows on any axis. The fifteen axes of the
    separating axis theorem are enough to show each pair that does not overlap.
    """
    middles, halves = gripper.boxes(gripper.opening)
    own, least = rotations.transpose(0, 2, 1), np.full(len(rotations), np.inf)
    for pose, opening in holders:
        their_middles, their_halves = gripper.boxes(opening)
        theirs = np.broadcast_to(pose.rotation.T, own.shape)
        crossed = np.cross(own[:, :, None], theirs[:, None]).reshape(-1, 9, 3)
        axes = normalised(np.concatenate([own, theirs, crossed], axis=1))
        in_own, in_theirs = axes @ rotations, axes @ pose.rotation
        here = in_own @ middles.T + (axes @ centre)[..., None]
        there = axes @ pose.apply(their_middles).T
        gaps = (
            np.abs(here[..., None] - there[..., None, :])
            - (np.abs(in_own) @ halves.T)[..., None]
            - (np.abs(in_theirs) @ their_halves.T)[..., None, :]
        )
        least = np.minimum(least, gaps.max(axis=1).min(axis=(1, 2)))
    return least


def _base(body: Body) -> Support | None:
    mesh = body.mesh
    faces = mesh.triangles[np.isin(mesh.triangles, body.fixed).all(axis=1)]
    normals = area_normals(mesh.vertices, faces)
    up = -normalised(normals.sum(axis=0))
    heights = mesh.vertices @ up
    lowest = (heights[faces] < heights.min() + 0.01 * mesh.size).all(axis=1)
    if not up.any() or not lowest.any():
        return None
    return Support(up, float(heights.min()))
