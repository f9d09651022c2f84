"""What one still image says of the object: where its surface is, and where nothing is."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from deform_estimator.core.arrays import Bools, Floats, Pixels
from deform_estimator.core.loading import Support
from deform_estimator.core.mesh import normalised
from deform_estimator.core.pose import Pose
from deform_estimator.geometry.sampling import axes_across
from deform_estimator.optics.camera import Camera

_STEEPEST = 6.0  # the tangent of 80 degrees: a steeper reading mixes two surfaces
_NORMAL_SCALE = 0.004  # of the distance: the width over which a normal is averaged


@dataclass(frozen=True, eq=False)
class DepthImage:
    """`colour` (h, w, 3) BGR, and `depth` (h, w) in metres with NaN where there is none.

    The `mask` (h, w) is the user's word on which pixels are the object.
    """

    colour: Pixels
    depth: Floats
    camera: Camera
    mask: Bools | None = None

    @cached_property
    def points(self) -> Floats:
        """The readings (h, w, 3) in the camera's frame."""
        pixels = np.indices(self.depth.shape, dtype=float)[::-1].transpose(1, 2, 0)
        return np.asarray(self.camera.rays(pixels) * self.depth[..., None], dtype=np.float32)

    @cached_property
    def sound(self) -> Bools:
        """Which pixels (h, w) have a reading that does not hang between two surfaces."""
        limit, between = _STEEPEST * self.depth / self.camera.focal, np.isnan(self.depth)
        for axis in (0, 1):
            before, after = (np.abs(np.roll(self.depth, k, axis) - self.depth) for k in (1, -1))
            between |= np.fmin(before, after) > limit
        return np.asarray(~between)


@dataclass(frozen=True, eq=False)
class Readings:
    """n points of a surface."""

    points: Floats  # (n, 3)
    normals: Floats  # (n, 3) outward
    colours: Floats  # (n, 3) RGB from 0 to 1
    facing: Floats  # (n,) the cosine between the normal and the way to the camera

    @classmethod
    def of(cls, parts: Sequence["Readings"]) -> "Readings":
        """Return the points of all the `parts`."""
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


@dataclass(frozen=True, eq=False)
class View:
    """An image, the pixels (h, w) of the object's `silhouette`, and the `table` under it."""

    image: DepthImage
    silhouette: Bools
    measured: Bools  # (h, w) the part of the silhouette whose depth is the object's
    table: Support | None
    noise: float  # metres: one sigma of a reading

    @cached_property
    def readings(self) -> Readings:
        """The seen surface, in the camera's frame."""
        image, (box,) = self.image, ndimage.find_objects(self.silhouette.astype(int))
        own, points = self.measured[box], image.points[box]
        smooth = blurred(points, own, max(_NORMAL_SCALE * image.camera.focal, 1.0))
        down, right = np.asarray(np.gradient(smooth, axis=(0, 1)))
        normals = normalised(np.cross(down[own], right[own]))
        facing = -(normals * normalised(points[own])).sum(axis=1)
        colours = image.colour[box][own].astype(float)[:, ::-1] / 255
        return Readings(points[own].astype(float), normals, colours, facing)

    @cached_property
    def size(self) -> float:
        """The diagonal of the seen surface's bounding box."""
        return float(np.linalg.norm(np.ptp(self.readings.points, axis=0)))

    @cached_property
    def footprint(self) -> float:
        """The width of a pixel on the object."""
        return float(self.readings.points[:, 2].mean() / self.image.camera.focal)

    @cached_property
    def upright_from_camera(self) -> Pose:
        """The frame that stands on the table under the object, with z up and x along its length.

        Without a table, z points at the camera.
        """
        points = self.readings.points
        centre: Floats = points.mean(axis=0)
        table = self.table or Support(-normalised(centre), -float(np.linalg.norm(centre)))
        origin = centre - (centre @ table.up - table.height) * table.up
        across = axes_across(table.up)
        along = np.asarray(np.linalg.eigh(np.cov(across @ points.T))[1])[:, 1] @ across
        along = along * np.copysign(1, along[0])
        return Pose(np.column_stack([along, np.cross(table.up, along), table.up]), origin).inverse()

    @cached_property
    def empty_to(self) -> Floats:
        """The depth (h + 2, w + 2) up to which each ray misses the object, with a border."""
        depth = self.image.depth
        beside = np.where(self.image.sound, depth, np.inf)
        own = np.where(self.silhouette, filled(depth, self.measured), beside)
        return np.pad(own.astype(np.float32), 1, constant_values=np.inf)


@dataclass(frozen=True, eq=False)
class Placed:
    """A view, and where its camera was."""

    view: View
    object_from_camera: Pose

    @cached_property
    def readings(self) -> Readings:
        """The seen surface, in the object's frame."""
        own, pose = self.view.readings, self.object_from_camera
        return replace(own, points=pose.apply(own.points), normals=pose.rotate(own.normals))

    def clearance(self, points: Floats) -> Floats:
        """Return how far (...,) `points` (..., 3) lie before what was seen, or under the table.

        That is positive only where the object cannot be.
        """
        view, points = self.view, self.object_from_camera.inverse().apply(points)
        pixels = np.nan_to_num(view.image.camera.project(points), nan=-1).round()
        u, v = (
            pixels[..., axis].clip(-1, side).astype(np.intp) + 1
            for axis, side in enumerate(view.silhouette.shape[::-1])
        )
        under = -np.inf if view.table is None else view.table.height - points @ view.table.up
        return np.asarray(np.maximum(view.empty_to[v, u] - points[..., 2], under))


def blurred(values: Floats, known: Bools, sigma: float) -> Floats:
    """Return the Gaussian mean (h, w, c) of the `known` (h, w) among `values` (h, w, c)."""
    weighted = np.dstack([np.where(known[..., None], values, 0), known]).astype(np.float32)
    sums = cv2.GaussianBlur(weighted, (0, 0), sigma)
    return np.asarray(sums[..., :-1] / np.maximum(sums[..., -1:], 1e-12))


def filled(values: NDArray[Any], known: Bools) -> NDArray[Any]:
    """Return `values` in which each that is not `known` has taken the nearest known one's."""
    nearest = ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
    return np.asarray(values[tuple(nearest)])
