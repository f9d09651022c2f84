"""What one camera or tracker saw at one instant. All of it is in metres, in the sensor's frame."""

from dataclasses import dataclass

import numpy as np

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.loading import Support
from deform_estimator.core.pose import Pose


@dataclass(frozen=True, eq=False)
class Features:
    """f material points that have no id. Each is known by its unloaded place in the mesh's frame.

    The other fields mean what they do for markers.
    """

    places: Floats  # (f, 3)
    positions: Floats  # (f, 3)
    sigma_across: Floats  # (f,)
    sigma_along: Floats  # (f,)


@dataclass(frozen=True, eq=False)
class Outline:
    """o points of the silhouette. Each unloaded place lies in a plane through the camera."""

    places: Floats  # (o, 3)
    positions: Floats  # (o, 3) where the edge was seen: any point on that ray
    normals: Floats  # (o, 3) of the planes, pointing away from the object


@dataclass(frozen=True, eq=False)
class Jaws:
    """A parallel gripper. Its z is the approach, its y the closing axis, and 0 between the pads."""

    name: str
    sensor_from_gripper: Pose
    opening: float  # between the pads
    force: float = np.nan  # newtons with which each pad presses, if that is measured

    @property
    def pose(self) -> Pose:
        """The same pose, under a name that also suits a gripper in the world's frame."""
        return self.sensor_from_gripper

    @property
    def contacts(self) -> Floats:
        """The centres (2, 3) of the pads, that at positive y first."""
        return self.pose.apply(np.outer([0.5, -0.5], [0, self.opening, 0]))

    def moved(self, by: Pose) -> "Jaws":
        """Return the gripper after a rigid motion, or in another frame."""
        return Jaws(self.name, by @ self.pose, self.opening, self.force)


@dataclass(frozen=True, eq=False)
class Observation:
    """The n markers seen in the sensor's `frame` at `stamp` seconds, and any other evidence.

    The sigmas are deviations about the ray from the frame's origin. NaN means not stated, so the
    model's own noise holds. With an infinite `sigma_along`, the position is any point on the ray.
    """

    ids: Ints  # (n,)
    positions: Floats  # (n, 3)
    sigma_across: Floats  # (n,) at the position's distance
    sigma_along: Floats  # (n,)
    stamp: float = 0.0
    frame: str = ""
    surface: Floats | None = (
        None  # (s, 3) depth readings that may be the object; None without depth
    )
    surroundings: Floats | None = None  # (b, 3) readings near it that are something else
    support: Support | None = None  # the table
    outline: Outline | None = None
    features: Features | None = None
    grippers: tuple[Jaws, ...] = ()
    near: Floats | None = None  # (3,) a point on the ray at which the user points
    fault: str = ""  # why the sensor saw less than it might, if its tracker knows
