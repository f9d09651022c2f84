"""Which depth readings are the object: near the expected mesh, of its colours, off the table."""

from dataclasses import dataclass

import cv2
import numpy as np

from deform_estimator.core.arrays import Bools, Floats, Pixels
from deform_estimator.core.mesh import TetMesh
from deform_estimator.geometry.raster import rasterise
from deform_estimator.optics.camera import Camera
from deform_estimator.optics.images import Depth, depth_in_metres
from deform_estimator.optics.table import Table, find_table
from deform_estimator.vision.surface.appearance import Appearance, colour_bins

_CELLS = 56  # across the object
_MARGIN = 14  # cells around it
_REACH = 3  # cells by which it may have moved
_SCENE_POINTS = 12_000  # of the whole image, while the object is looked for
_SURE = 2.5  # log odds of a colour
_GATE = 0.04  # of the object's size
_NOISE = 0.008  # of the distance: three deviations of a poor depth camera


@dataclass(frozen=True, eq=False)
class Window:
    """Every `stride`-th pixel from `corner` (u, v): their `points` (h, w, 3), NaN without depth."""

    corner: Floats
    stride: int
    points: Floats

    def look_up(self, cells: Bools, pixels: Floats) -> Bools:
        """Return the value of `cells` (h, w) at `pixels` (n, 2); false outside."""
        u, v = (
            np.rint(np.nan_to_num((pixels - self.corner) / self.stride, nan=-1)).astype(np.intp).T
        )
        inside = (u >= 0) & (u < cells.shape[1]) & (v >= 0) & (v < cells.shape[0])
        return np.asarray(inside & cells[v * inside, u * inside])


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The cells of a `window` that are the `object`, and those where the mesh is `drawn`."""

    window: Window
    object: Bools
    drawn: Bools
    table: Table | None
    gate: float  # metres from the mesh, within which a reading may be the object

    @property
    def surface(self) -> Floats:
        """The object's readings (s, 3)."""
        return _chosen(self.window.points, self.object)

    @property
    def surroundings(self) -> Floats:
        """The other readings (b, 3)."""
        return _chosen(self.window.points, ~self.object & (self.window.points[..., 2] > 0))


class Segmenter:
    """Follows one object through one camera's depth images."""

    def __init__(self, mesh: TetMesh) -> None:
        self._mesh = mesh
        self.appearance = Appearance()
        self._table: Table | None = None
        self._rays: tuple[tuple[object, ...], Floats] | None = None

    def scene(self, image: Pixels, depth: Depth, camera: Camera) -> Segmentation:
        """Return all that could be the object, while there is no mesh to go by."""
        stride = max(1, round((depth.size / _SCENE_POINTS) ** 0.5))
        window = self._window(depth, camera, np.zeros(2, int), np.array(depth.shape[::-1]), stride)
        valid = window.points[..., 2] > 0
        self._table = table = find_table(window.points[valid], self._mesh.size, self._table)
        candidates = table.stands_out(window.points) if table else valid
        candidates = candidates & self.appearance.familiar(colour_bins(image[::stride, ::stride]))
        return Segmentation(window, candidates, np.zeros_like(valid), table, 0.0)

    def around(
        self, image: Pixels, depth: Depth, camera: Camera, vertices: Floats
    ) -> Segmentation | None:
        """Return the object near the expected `vertices` (n, 3), or None if out of view."""
        pixels, size = camera.project(vertices), self._mesh.size
        if not np.isfinite(pixels).all():
            return None
        distance = float(vertices[:, 2].mean())
        stride = max(1, round(camera.focal * size / distance / _CELLS))
        low = np.maximum(pixels.min(axis=0) // stride - _MARGIN, 0).astype(int) * stride
        high = np.minimum(pixels.max(axis=0) + _MARGIN * stride, depth.shape[::-1]).astype(int)
        if (high - low < 4 * stride).any():
            return None
        window = self._window(depth, camera, low, high, stride)
        points, ranges = window.points, window.points[..., 2]
        faces, expected = rasterise(
            (pixels - low) / stride, vertices[:, 2], self._mesh.triangles, ranges.shape
        )
        drawn, valid = faces >= 0, ranges > 0
        reach, gate = np.ones((2 * _REACH + 1,) * 2, np.uint8), _GATE * size + _NOISE * distance / 2
        nearest = cv2.erode(expected.astype(np.float32), reach)
        farthest = cv2.dilate(np.where(drawn, expected, 0).astype(np.float32), reach)
        close = (ranges > nearest - gate) & (ranges < farthest + gate)

        table = find_table(_chosen(points, valid & (farthest == 0)), size, self._table)
        # A plane that cuts through the object is something else, such as its own surface.
        if table and (vertices @ table.plane.up < table.plane.height - gate).mean() > 0.1:
            table = None
        self._table = table
        free = valid & ~table.holds(points) if table else valid

        bins = colour_bins(image[low[1] : high[1] : stride, low[0] : high[0] : stride])
        miss = np.abs(ranges - expected)
        # Log odds from the depth: for a reading on the mesh, near it, and only beside it.
        odds = np.where(miss < gate / 2, 1.5, np.where(miss < gate, 0.2, -0.7))
        own = close & free & (odds + self.appearance.against_neighbours[bins] > 0)
        # A jerk carries the object beyond that reach, where its colours alone must vouch for it.
        about = (ranges > vertices[:, 2].min() - size / 4) & (ranges < vertices[:, 2].max())
        vouched = free & about & (self.appearance.against_all[bins] > _SURE)
        count, parts = cv2.connectedComponents((own | vouched).view(np.uint8), connectivity=4)
        own = (np.bincount(parts[own], minlength=count) > 0)[parts]
        inside = cv2.erode(drawn.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
        beside = free & (ranges < vertices[:, 2].max() + gate)
        self.appearance.learn(
            bins[own & inside & (miss < gate * 0.7)],
            bins[beside & ~close & ~own],
            bins[(farthest == 0) & ~beside],
        )
        return Segmentation(window, own, drawn, table, gate)

    def _window(
        self, depth: Depth, camera: Camera, low: Floats, high: Floats, stride: int
    ) -> Window:
        key = (depth.shape, camera.matrix.tobytes(), camera.distortion)
        if self._rays is None or self._rays[0] != key:
            pixels = np.stack(np.meshgrid(*map(np.arange, depth.shape[::-1])), axis=2)
            self._rays = key, camera.rays(pixels.astype(float)).astype(np.float32)
        part = np.s_[low[1] : high[1] : stride, low[0] : high[0] : stride]
        ranges = metres(depth[part])
        return Window(low, stride, self._rays[1][part] * ranges[..., None])


def _chosen(points: Floats, cells: Bools) -> Floats:
    """Return `points[cells]`, several times faster."""
    return points.reshape(-1, 3).take(np.flatnonzero(cells), axis=0)


def metres(depth: Depth) -> Floats:
    """Return depths in metres, with NaN where there is none."""
    ranges = depth_in_metres(depth) if depth.dtype.kind != "f" else depth
    return np.where((ranges > 0) & (ranges < np.inf), ranges, np.nan).astype(np.float32)
