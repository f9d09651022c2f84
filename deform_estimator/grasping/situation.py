"""What one frame tells a grasp planner: the shape, the table, the robot, and all else in view."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.core.estimate import Estimate
from deform_estimator.core.gripper import Gripper
from deform_estimator.core.loading import Support
from deform_estimator.core.mesh import Surface, area_normals
from deform_estimator.core.observation import Jaws, Observation, Picture
from deform_estimator.core.pose import Pose
from deform_estimator.estimation.live import Result
from deform_estimator.geometry.alignment import rigid_fit
from deform_estimator.geometry.raster import rasterise
from deform_estimator.geometry.sampling import sample_surface

SPACING = 0.005  # metres between the points: half a finger's thickness
_BLUR = 0.012  # of the distance: how far a depth camera's noise and smeared outlines reach


@dataclass(frozen=True, eq=False)
class Surroundings:
    """One camera's view, in its frame. Each of the `pictures` overrules those after it."""

    pictures: tuple[Picture, ...]
    own: Surface  # the object, as this camera reads it
    object_from_camera: Pose
    others: Sequence[Surface] = ()  # further objects that are followed
    grippers: Sequence[Jaws] = ()  # the robot's own, which are no obstacles

    @classmethod
    def of(cls, seen: Observation, result: Result, whole: Picture | None) -> "Surroundings | None":
        """Return those of a result that had depth. `whole` shows more than the object's picture."""
        shown, own = result.comparison, result.read_surface
        if shown is None or own is None or not result.estimate.status.usable:
            return None
        step = SPACING / 2 / shown.window.distance
        about = seen.picture or shown.window.picture
        pictures = tuple(_thinned(each, step) for each in (about, whole) if each)
        pose = rigid_fit(result.since.apply(shown.view.read_vertices), result.estimate.vertices)
        return cls(pictures, own, pose, seen.others, seen.grippers)

    def points(self, support: Support | None, gripper: Gripper) -> Floats:
        """Return the obstacles (p, 3) in the gripper's reach. All is in the object's frame.

        What stands on the table is solid down to it, unless the camera sees through there. So a
        wall that shows only its rim is a whole wall.
        """
        pose, vertices = self.object_from_camera, self.own.vertices
        blur = _BLUR * float(vertices[:, 2].mean())
        reach = np.hypot(gripper.reach + gripper.palm_depth, gripper.span / 2) + blur
        low, high = vertices.min(axis=0) - reach, vertices.max(axis=0) + reach

        def near(points: Floats) -> Floats:
            return _spaced(points[((points > low) & (points < high)).all(axis=1)])

        points = near(self._readings(blur))
        for jaws in self.grippers:
            local = jaws.pose.inverse().apply(points)
            points = points[~gripper.meets(jaws.opening, local, local, blur)]
        if support is not None:
            table = support.moved(pose.inverse())
            heights = points @ table.up - table.height
            which, steps = np.nonzero(heights[:, None] > blur + np.arange(0, 2 * reach, SPACING))
            below = points[which] - np.outer(SPACING * steps, table.up)
            points = below[(steps == 0) | ~self._seen_through(below, blur)]
        return pose.apply(near(np.vstack([points, *map(_sampled, self.others)])))

    def _readings(self, blur: float) -> Floats:
        """Return the readings (r, 3) that are neither the object nor the smear about it."""
        found = np.empty((0, 3))
        for picture in reversed(self.pictures):
            depth, (vertices, triangles) = picture.depth, (self.own.vertices, self.own.triangles)
            drawn = rasterise(picture.project(vertices), vertices[:, 2], triangles, depth.shape)[1]
            nearest = cv2.erode(drawn, None, iterations=max(1, round(_BLUR * picture.focal)))
            rows, columns = np.nonzero(depth < nearest - blur)
            new = picture.points(columns, rows, depth[rows, columns])
            found = np.vstack([found[~_looked_up(picture, found)[0]], new])
        return found

    def _seen_through(self, points: Floats, blur: float) -> Bools:
        depths = np.full(len(points), np.nan)
        for picture in reversed(self.pictures):
            inside, read = _looked_up(picture, points)
            depths[inside] = read
        return np.asarray(depths > points[:, 2] + blur)


@dataclass(frozen=True, eq=False)
class Situation:
    """An estimate and what is about it, in the object's frame."""

    estimate: Estimate
    sigma_shape: Floats | None = None  # (n,) the part of its sigma that holds in that frame
    support: Support | None = None  # the table
    holders: tuple[Jaws, ...] = ()  # the grippers that hold it
    down: Floats | None = None  # (3,) gravity's direction
    views: tuple[Surroundings, ...] = ()

    @classmethod
    def of(
        cls, result: Result, grippers: Sequence[Jaws], views: Iterable[Surroundings | None]
    ) -> "Situation":
        """Return that of a result. The `grippers` are in the result's frame."""
        inverse = (result.sensor_from_object or Pose()).inverse()
        return cls(
            result.estimate,
            result.sigma_in_object,
            result.support and result.support.moved(inverse),
            tuple(jaws.moved(inverse) for jaws in grippers if jaws.name in result.held_by),
            None if result.down is None else inverse.rotate(result.down),
            tuple(filter(None, views)),
        )


def _thinned(picture: Picture, step: float) -> Picture:
    """Return the depth alone, with about `step` radians between its pixels."""
    stride = max(1, round(step * picture.focal))
    return Picture(picture.matrix / [[stride], [stride], [1]], picture.depth[::stride, ::stride])


def _looked_up(picture: Picture, points: Floats) -> tuple[Bools, Floats]:
    """Return which `points` (p, 3) are in the picture, and the depth that it has for those."""
    pixels = np.rint(picture.project(points))
    inside = ((pixels >= 0) & (pixels < picture.depth.shape[::-1])).all(axis=1)
    columns, rows = pixels[inside].astype(int).T
    return np.asarray(inside), picture.depth[rows, columns]


def _sampled(surface: Surface) -> Floats:
    area = np.linalg.norm(area_normals(surface.vertices, surface.triangles), axis=1).sum()
    return sample_surface(surface, 1 + int(2 * area / SPACING**2))[0].apply(surface.vertices)


def _spaced(points: Floats) -> Floats:
    """Return one of the `points` (p, 3) from each cell of a grid."""
    cells = np.floor(points / SPACING).astype(np.int64) @ [1, 1 << 20, 1 << 40]
    return np.asarray(points[np.unique(cells, return_index=True)[1]])
