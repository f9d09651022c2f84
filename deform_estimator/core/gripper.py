"""A parallel-jaw gripper, and whether it fits around an object."""

import math
from dataclasses import asdict, dataclass

import numpy as np

from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.errors import DeformError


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

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if name == "clamp_clearance" and value in (None, 0):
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

    def boxes(self, opening: float) -> tuple[Floats, Floats]:
        """Return the centres (3, 3) and half sides (3, 3) of both fingers and the palm."""
        y, z = (opening + self.finger_thickness) / 2, (self.finger_width - self.finger_length) / 2
        finger = (self.finger_width, self.finger_thickness, self.finger_length)
        palm = (self.palm_width, self.opening + 2 * self.finger_thickness, self.palm_depth)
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
        within = (y < self.opening / 2 + self.finger_thickness + gap) & (
            z > -self.reach - self.palm_depth - gap
        )
        fingers = (
            (y > self.opening / 2 - padding)
            & (x < self.finger_width / 2 + gap)
            & (z < self.finger_width / 2 + gap)
        )
        palm = (z < gap - self.reach) & (x < self.palm_width / 2 + gap)
        squeeze = self.friction * self.finger_width / 2**0.5
        closing = (y > width / 2 + squeeze) & (np.maximum(x, z) < self.finger_width / 2)
        return np.asarray((within & (fingers | palm | closing)).any(axis=-1))
