"""A parallel-jaw gripper, and whether it fits around an object."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.core.linkage import Linkage
from deform_estimator.errors import DeformError, ObservationError

_WIDEST = 0.3  # metres: an opening that is over this, and twice the stated one, is something else
_BELOW_ZERO = 0.005  # metres that an encoder may read


@dataclass(frozen=True)
class Gripper:
    """Two box fingers on a box palm, in metres. It approaches along z and closes along y.

    The contacts are half a `finger_width` behind the fingertips.
    """

    opening: float = 0.085  # between the open fingers
    finger_length: float = 0.05  # along z
    finger_width: float = 0.02  # along x
    finger_thickness: float = 0.01  # along y
    friction: float = 0.5
    palm_width: float = 0.06  # along x
    palm_depth: float = 0.08  # along z
    # From the clamp to the contacts and the palm's centre. None is 40 mm, less on a small object.
    clamp_clearance: float | None = None
    force: float = 100.0  # newtons: the most that each finger presses with
    palm_length: float | None = None  # along y; None spans the open fingers
    linkage: Linkage | None = None  # how its robot reports it, if not as a pose and an opening

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is None or name == "linkage" or (name, value) == ("clamp_clearance", 0):
                continue
            if not math.isfinite(value) or value <= 0:
                raise DeformError(f"the gripper's {name} must be positive, not {value}")
        if self.finger_length <= self.finger_width / 2:
            raise DeformError("the gripper's finger_length must exceed half its finger_width")

    @property
    def cone(self) -> float:
        """The half-angle of the friction cone, in radians."""
        return math.atan(self.friction)

    @property
    def reach(self) -> float:
        """The distance from the contacts back to the palm."""
        return self.finger_length - self.finger_width / 2

    @property
    def span(self) -> float:
        """The palm's length along y."""
        return self.palm_length or self.opening + 2 * self.finger_thickness

    def opening_of(self, positions: Sequence[float]) -> float:
        """Return the sum of the fingers' `positions`, unless that can be no gap between pads."""
        opening = float(sum(positions))
        if len(positions) > 3 or not -_BELOW_ZERO < opening < max(_WIDEST, 2 * self.opening):
            raise ObservationError(
                f"its opening is the sum of {len(positions)} positions, {opening:g}, which is no "
                "gap between pads in metres. To read a robot's joints, name the gripper's preset "
                "or file"
            )
        return opening

    def boxes(self, opening: float) -> tuple[Floats, Floats]:
        """Return the centres (3, 3) and half sides (3, 3) of both fingers and the palm."""
        y, z = (opening + self.finger_thickness) / 2, (self.finger_width - self.finger_length) / 2
        finger = (self.finger_width, self.finger_thickness, self.finger_length)
        palm = (self.palm_width, self.span, self.palm_depth)
        centres = [(0, -y, z), (0, y, z), (0, 0, -self.reach - self.palm_depth / 2)]
        return np.array(centres), np.array([finger, finger, palm]) / 2

    @property
    def fork(self) -> Floats:
        """The open gripper as four lines (4, 2, 3), to draw a grasp with."""
        side, back, tip = self.opening / 2, -self.reach, self.finger_width / 2
        ends = [(side, tip), (side, back), (side, back), (-side, back), (-side, back)]
        ends += [(-side, tip), (0, back), (0, back - self.palm_depth / 2)]
        return np.array([(0, y, z) for y, z in ends]).reshape(4, 2, 3)

    def meets(self, opening: float, starts: Floats, ends: Floats, margin: float) -> Bools:
        """Say which segments (p, 3), in the gripper's frame, come within `margin` of its boxes."""
        centres, halves = self.boxes(opening)
        steps = ends - starts
        steps = np.where(np.abs(steps) < 1e-12, 1e-12, steps).T
        middle = (centres[..., None] - starts.T) / steps
        half = (halves[..., None] + margin) / np.abs(steps)
        enter, leave = (middle - half).max(axis=1), (middle + half).min(axis=1)
        return np.asarray((np.maximum(enter, 0) <= np.minimum(leave, 1)).any(axis=0))

    def collides(self, points: Floats, width: float, padding: float, spacing: float) -> Bools:
        """Tell if any of `points` (..., p, 3), in the frame of the grasp, is in the way.

        The open gripper is grown by `padding`, and its outline by half the points' `spacing` too,
        so that it cannot slip between them. Closing to `width`, the fingers may squeeze what a pad
        on the steepest slope that friction holds would squeeze.
        """
        gap = padding + spacing / 2
        x, y, z = np.abs(points[..., 0]), np.abs(points[..., 1]), points[..., 2]
        across = self.opening + 2 * self.finger_thickness
        half = np.where(z < gap - self.reach, self.span, across) / 2
        within = (y < half + gap) & (z > -self.reach - self.palm_depth - gap)
        fingers = (
            (y > self.opening / 2 - padding)
            & (x < self.finger_width / 2 + gap)
            & (z < self.finger_width / 2 + gap)
        )
        palm = (z < gap - self.reach) & (x < self.palm_width / 2 + gap)
        squeeze = self.friction * self.finger_width / 2**0.5
        closing = (y > width / 2 + squeeze) & (np.maximum(x, z) < self.finger_width / 2)
        return np.asarray((within & (fingers | palm | closing)).any(axis=-1))
