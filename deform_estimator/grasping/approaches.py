"""The directions from which the gripper can reach a pair of contacts."""

import numpy as np

from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.core.mesh import normalised
from deform_estimator.geometry.sampling import axes_across
from deform_estimator.grasping.gripper import Gripper

_TRIED = 16
KEPT = 3


def grasp_axes(contacts: Floats, approaches: Floats) -> Floats:
    """Return rotations (..., 3, 3): y joins `contacts` (..., 2, 3), z is near `approaches`."""
    y = normalised(contacts[..., 1, :] - contacts[..., 0, :])
    z = normalised(approaches - (approaches * y).sum(axis=-1, keepdims=True) * y)
    y = np.broadcast_to(y, z.shape)
    return np.stack([np.cross(y, z), y, z], axis=-1)


def clear_of_clamp(gripper: Gripper, contacts: Floats, approaches: Floats, clamp: Floats) -> Bools:
    """Tell which `approaches` (..., k, 3) to `contacts` (..., 2, 3) avoid `clamp` (p, 3)."""

    def far(points: Floats) -> Bools:
        points, others = points - clamp[0], clamp - clamp[0]
        squares = (points**2).sum(-1)[..., None] - 2 * points @ others.T + (others**2).sum(-1)
        return np.asarray(squares.min(axis=-1) >= gripper.clamp_clearance**2)

    back = gripper.reach + gripper.palm_depth / 2
    palms = contacts.mean(axis=-2, keepdims=True) - back * approaches
    return np.asarray(far(palms) & far(contacts).all(axis=-1, keepdims=True))


def find_approaches(
    gripper: Gripper, contacts: Floats, cloud: Floats, clamp: Floats, view: Floats
) -> Floats | None:
    """Return the best free directions (KEPT, 3) to `contacts` (2, 3), or None if none is free.

    Shallow ones come first, and of those the ones from the camera's side.
    """
    line = normalised(contacts[1] - contacts[0])
    angles = np.arange(_TRIED) * 2 * np.pi / _TRIED
    directions = np.column_stack([np.cos(angles), np.sin(angles)]) @ axes_across(line)
    directions = directions[clear_of_clamp(gripper, contacts, directions, clamp)]
    offsets = cloud - contacts.mean(axis=0)
    offsets = offsets[np.abs(offsets @ line) < gripper.opening / 2 + gripper.finger_thickness]
    local = offsets @ grasp_axes(contacts, directions)
    free = ~gripper.collides(local, float((contacts[1] - contacts[0]) @ line), 0.0)
    if not free.any():
        return None
    ahead_of_palm = np.abs(local[free, :, 0]) < gripper.palm_width / 2
    depths = np.where(ahead_of_palm, -local[free, :, 2], 0).max(axis=1, initial=0)
    order = np.argsort(depths - 0.1 * gripper.reach * directions[free] @ view)
    best: Floats = directions[free][np.resize(order, KEPT)]
    return best
