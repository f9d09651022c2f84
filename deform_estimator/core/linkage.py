"""From what a robot reports, a joint's position and a link's pose, to a gripper's jaws."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.observation import Jaws
from deform_estimator.core.pose import Pose
from deform_estimator.errors import ObservationError

_PLAY = 0.1  # of a joint's range: an encoder reads a little beyond its ends


@dataclass(frozen=True, eq=False)
class Linkage:
    """At k rising `positions` of the `joint`: the `openings` (k,), and the `pads` (k, 3) in `link`.

    A robot's description may put one prefix before both names, as in `panda_hand`.
    """

    joint: str
    link: str
    positions: Floats
    openings: Floats
    pads: Floats  # the point between them
    link_from_gripper: Floats  # (3, 3)
    prismatic: bool  # and so its effort is a pad's force

    def prefixes(self, joints: Iterable[str]) -> list[str]:
        """Return the prefix of each such gripper among the names of a robot's `joints`."""
        return sorted(name.removesuffix(self.joint) for name in joints if name.endswith(self.joint))

    def opening(self, position: float) -> float:
        """Return the gap between the pads at the joint's `position`."""
        low, high = self.positions[[0, -1]]
        if not abs(position - (low + high) / 2) <= (0.5 + _PLAY) * (high - low):
            raise ObservationError(
                f"{self.joint} is at {position:g}, but it moves from {low:g} to {high:g}"
            )
        return float(np.interp(position, self.positions, self.openings))

    def jaws(self, name: str, sensor_from_link: Pose, position: float, effort: float) -> Jaws:
        """Return the gripper whose joint is at `position`."""
        pads = np.array([np.interp(position, self.positions, axis) for axis in self.pads.T])
        pose = sensor_from_link @ Pose(self.link_from_gripper, pads)
        return Jaws(name, pose, self.opening(position), effort if self.prismatic else np.nan)


def pad_force(efforts: Sequence[float]) -> float:
    """Return the mean size of the fingers' `efforts`, or NaN from a driver that measures none."""
    return float(np.mean(np.abs(efforts))) if np.any(efforts) else np.nan
