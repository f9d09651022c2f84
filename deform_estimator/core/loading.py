"""What acts on a body: grips, a support and gravity. All of it is in the frame of its mesh."""

from dataclasses import dataclass, field

import numpy as np

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.pose import Pose


def _zero() -> Floats:
    return np.zeros(3)


@dataclass(frozen=True, eq=False)
class Grip:
    """A patch of `vertices` that is moved rigidly, or loaded. A clamp is a grip that stays still.

    The patch turns by the rotation vector `rotation` (3,) about `centre` (3,), which is its own
    unless given, and moves by `move` (3,). With a `force` (3,) in their place, the patch is free to
    move and bend, and the force is spread evenly over it.
    """

    vertices: Ints
    move: Floats = field(default_factory=_zero)
    rotation: Floats = field(default_factory=_zero)
    centre: Floats | None = None
    force: Floats | None = None

    def pivot(self, points: Floats) -> Floats:
        """Return the point (3,) that the grip turns about, on a body with vertices at `points`."""
        return points[self.vertices].mean(axis=0) if self.centre is None else self.centre


@dataclass(frozen=True, eq=False)
class Support:
    """A frictionless plane, `up . x = height`, which can push the body along the unit vector `up`.

    With `vertices` it is a bed in the body's own shape: each of them rests at its own height.
    """

    up: Floats
    height: float = 0.0
    vertices: Ints | None = None

    def moved(self, pose: Pose) -> "Support":
        """Return the plane in another frame, where `pose` is that frame from this one."""
        up = pose.rotate(self.up)
        return Support(up, float(self.height + up @ pose.translation), self.vertices)


@dataclass(frozen=True, eq=False, kw_only=True)
class RoughPlane(Support):
    """A plane with Coulomb `friction`. For one solve, springs along it stand in for that."""

    friction: float
    footing: Floats  # (nodes,) N/m, of each of the FEM's nodes
    anchors: Floats  # (nodes, 3) the displacements to which those springs draw


@dataclass(frozen=True, eq=False)
class Loading:
    """The `grips`, `gravity` (3,) in m/s2 and the `support`. A body's clamp always holds too."""

    grips: tuple[Grip, ...] = ()
    gravity: Floats = field(default_factory=_zero)
    support: Support | None = None


def rigid_moves(points: Floats, centre: Floats, motions: Floats) -> Floats:
    """Return the displacements (s, p, 3) of `points` (p, 3) under `motions` (s, 6).

    A motion is a translation, and a rotation vector about `centre`.
    """
    if not motions[:, 3:].any():
        return np.repeat(motions[:, None, :3], len(points), axis=1)
    from scipy.spatial.transform import Rotation  # Slow to import, and `info` needs no scipy.

    turns = Rotation.from_rotvec(motions[:, 3:]).as_matrix() - np.eye(3)
    moves: Floats = motions[:, None, :3] + (points - centre) @ turns.transpose(0, 2, 1)
    return moves
