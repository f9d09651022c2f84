"""What one camera or tracker saw at one instant. All of it is in metres, in the sensor's frame."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from deform_estimator.core.arrays import Bools, Floats, Ints, Pixels
from deform_estimator.core.mesh import Surface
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
class Picture:
    """Aligned images of a camera without a lens, whose pinhole is `matrix` (3, 3)."""

    matrix: Floats
    depth: Floats  # (h, w) single precision; NaN without a reading
    colour: Pixels | None = None  # (h, w, 3) BGR
    mask: Bools | None = None  # (h, w) where a segmenter has the object

    @property
    def focal(self) -> float:
        """The mean focal length in pixels."""
        return float(self.matrix[0, 0] + self.matrix[1, 1]) / 2

    def project(self, points: Floats) -> Floats:
        """Return the pixels (..., 2) of `points` (..., 3). One behind the camera is far outside."""
        flat = points[..., :2] / np.maximum(points[..., 2:], 1e-6)
        return np.asarray(flat * self.matrix.diagonal()[:2] + self.matrix[:2, 2])

    def points(self, columns: Floats | Ints, rows: Floats | Ints, depths: ArrayLike) -> Floats:
        """Return the points (..., 3) at `depths` in pixels. The three broadcast together."""
        (fx, _, cx), (_, fy, cy), _ = self.matrix
        x, y = (columns - cx) / fx * depths, (rows - cy) / fy * depths
        return np.stack(np.broadcast_arrays(x, y, depths), axis=-1)


@dataclass(frozen=True, eq=False)
class Corners:
    """f corners of an image's texture. Each keeps its id for as long as it is followed."""

    ids: Ints  # (f,)
    rays: Floats  # (f, 3) at z = 1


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
    surface: Floats | None = None  # (s, 3) depth readings, from a sensor that gives no picture
    picture: Picture | None = None
    corners: Corners | None = None
    others: tuple[Surface, ...] = ()  # further bodies in view, whose places are known
    features: Features | None = None
    grippers: tuple[Jaws, ...] = ()
    near: Floats | None = None  # (3,) a point on the ray at which the user points
    fault: str = ""  # why the sensor saw less than it might, if its tracker knows
