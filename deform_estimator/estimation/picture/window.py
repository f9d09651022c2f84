"""The part of a picture around the mesh, in cells, with all that holds there whatever the mesh."""

from collections.abc import Sequence

import cv2
import numpy as np

from deform_estimator.core.arrays import Bools, Floats, Ints
from deform_estimator.core.mesh import Surface
from deform_estimator.core.observation import Picture
from deform_estimator.estimation import tuning
from deform_estimator.estimation.picture.look import BLACK, bins_of, colours_of, unlike_most
from deform_estimator.estimation.shape.subject import Subject
from deform_estimator.geometry.raster import rasterise
from deform_estimator.optics.table import Table, find_table

_WIDEST = 1.5  # of the picture: how far a window may reach from its middle
_CLOUD_WIDTH = 640  # cells at most


class Window:
    """A grid of cells about the `vertices` (n, 3) of a `subject`, as they are read.

    `depth` (h, w) and `points` (h, w, 3) are NaN without a reading, and beyond the picture.
    `others` are bodies and grippers whose places are known, and `last` is the latest table.
    """

    def __init__(
        self,
        picture: Picture,
        subject: Subject,
        vertices: Floats,
        others: Sequence[Surface] = (),
        last: Table | None = None,
    ) -> None:
        self.picture, size = picture, subject.size
        self.distance = max(float(vertices[:, 2].mean()), size / 2)
        pixel = self.distance / picture.focal
        self.stride = max(1, round(tuning.CELL * subject.skin.spacing / pixel))
        self.cell = self.stride * pixel  # metres
        self.noise = tuning.DEPTH_NOISE * self.distance**2
        self.gate = subject.gate(self.distance)

        extent = np.array(picture.depth.shape[::-1])
        bounds = extent / 2 - _WIDEST * extent.max(), extent / 2 + _WIDEST * extent.max()
        pixels, margin = picture.project(vertices).clip(*bounds), tuning.MARGIN * size / pixel
        self._corner = np.floor(pixels.min(axis=0) - margin)
        counts = ((pixels.max(axis=0) + margin - self._corner) // self.stride + 3).astype(int)
        self._counts = counts = np.minimum(counts, 4 * _CLOUD_WIDTH // 5)
        self.depth = self._sampled(picture.depth, np.nan)
        across, down = (self._corner[i] + self.stride * np.arange(counts[i]) for i in range(2))
        self.points = picture.points(across, down[:, None], self.depth)
        self.colours = self.bins = self.mask = None
        if picture.colour is not None:
            self.colours = colours_of(self._sampled(picture.colour, 0))
            self.bins = bins_of(self.colours)
        if picture.mask is not None:
            self.mask = self._sampled(picture.mask.view(np.uint8), 0).view(bool)
        valid = self.depth > 0
        self.in_picture = np.outer(
            (down >= 0) & (down < extent[1]), (across >= 0) & (across < extent[0])
        )
        if self.colours is not None:  # what is black and has no depth has been blanked out
            self.in_picture &= valid | (self.colours[..., 0] > BLACK)
        self.claimed = self._claimed(others)
        self.table = self._table(vertices, valid & ~self.claimed, size, last)
        self.on_table = self.table.holds(self.points) if self.table else np.zeros_like(valid)
        if self.table and self.colours is not None and lies_flush(subject, self.table):
            self.on_table &= ~unlike_most(self.colours, self.on_table)
        self.free = valid & ~self.on_table & ~self.claimed  # the readings that may be the object
        self.nearest = cv2.erode(np.where(valid, self.depth, np.float32(np.inf)), None)
        # Two things meet in a valley, or at a step, whose far side is one.
        filled, weights = np.where(valid, self.depth, np.float32(0)), valid.astype(np.float32)
        fine, coarse = (
            cv2.GaussianBlur(filled, (0, 0), width)
            / (cv2.GaussianBlur(weights, (0, 0), width) + 1e-9)
            for width in (0.7, 2.0)
        )
        self.seam = fine - coarse > max(0.4 * self.cell, 0.5 * self.noise)

    def draw(self, surface: Surface) -> tuple[Ints, Floats]:
        """Return each cell's triangle, -1 for none, and its depth, which is then infinite."""
        cells = (self.picture.project(surface.vertices) - self._corner) / self.stride
        faces, depth = rasterise(cells, surface.vertices[:, 2], surface.triangles, self.depth.shape)
        return faces, depth.astype(np.float32)

    def cells(self, pixels: Floats) -> Ints:
        """Return the flat indices (...) of the cells at `pixels` (..., 2), or of the nearest."""
        whole = np.rint((pixels - self._corner) / self.stride).astype(np.intp)
        indices = whole[..., 1], whole[..., 0]
        return np.asarray(np.ravel_multi_index(indices, self.depth.shape, mode="clip"))

    def _sampled(self, image: np.ndarray, beyond: float) -> np.ndarray:
        mapping = np.column_stack([self.stride * np.eye(2), self._corner])
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        size = self._counts.tolist()
        return np.asarray(cv2.warpAffine(image, mapping, size, flags=flags, borderValue=beyond))

    def _table(
        self, vertices: Floats, valid: Bools, size: float, last: Table | None
    ) -> Table | None:
        around = valid.astype(np.uint8)
        hull = cv2.convexHull((self.picture.project(vertices) - self._corner).astype(np.float32))
        cv2.fillConvexPoly(around, (hull / self.stride).clip(-1e4, 1e4).astype(np.int32), 0)
        points = self.points.reshape(-1, 3)[np.flatnonzero(around)]
        if (table := find_table(points, size, last)) is None:
            return None
        # A plane with much behind it is something else: a cover, or the tops of some neighbours.
        floor = table.plane.height - self.gate
        sunk, beyond = ((each @ table.plane.up < floor).mean() for each in (vertices, points))
        return None if sunk > 0.5 or min(sunk, beyond) > 0.1 else table

    def _claimed(self, others: Sequence[Surface]) -> Bools:
        claimed = np.zeros(self.depth.shape, dtype=bool)
        for other in others:
            claimed |= np.abs(self.draw(other)[1] - self.depth) < self.gate
        return claimed


def lies_flush(subject: Subject, table: Table) -> bool:
    """Whether an object is so thin that only its colours may tell it from the `table`."""
    return subject.thickness < 3 * table.thickness


def grown(cells: Bools, steps: int = 1) -> Bools:
    """Return the `cells` with their neighbours; for negative `steps`, without their rim."""
    change = cv2.dilate if steps > 0 else cv2.erode
    return np.asarray(change(cells.view(np.uint8), None, iterations=abs(steps))).view(bool)


def picture_of(points: Floats) -> Picture:
    """Return the depth image of a cloud (s, 3) whose sensor is at the origin, and looks along z."""
    points = points[points[:, 2] > 0.2 * np.abs(points[:, :2]).sum(axis=1)]
    if len(points) < 2:
        return Picture(np.eye(3), np.full((1, 1), np.nan, np.float32))
    flat = points[:, :2] / points[:, 2:]
    low, span = flat.min(axis=0), max(float(np.ptp(flat, axis=0).max()), 1e-3)
    # The area that the readings fill tells how far apart they are.
    coarse = int(len(points) ** 0.5 / 4) + 1
    filled = np.count_nonzero(
        np.bincount(((flat - low) / span * coarse).astype(int) @ [1, coarse + 1])
    )
    step = span * max((filled / len(points)) ** 0.5 / coarse, 1 / _CLOUD_WIDTH)
    columns, rows = np.rint((flat - low) / step).astype(np.intp).T + 2
    depth = np.full((rows.max() + 3, columns.max() + 3), np.inf, np.float32)
    np.minimum.at(depth, (rows, columns), points[:, 2].astype(np.float32))
    read = np.isfinite(depth)
    depth = np.where(read, depth, np.where(grown(grown(read), -1), cv2.erode(depth, None), np.nan))
    matrix = np.array(
        [[1 / step, 0, 2 - low[0] / step], [0, 1 / step, 2 - low[1] / step], [0, 0, 1]]
    )
    return Picture(matrix, depth.astype(np.float32))
