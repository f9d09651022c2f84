"""A depth image, redrawn as the colour camera would have taken it."""

import cv2
import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.pose import Pose
from deform_estimator.errors import CameraError
from deform_estimator.optics.camera import Camera

_NOTHING = 1e6  # metres; stands for no reading while the nearest surface is sought
_STEP = 0.02  # neighbours whose depths differ by more than this share lie on two surfaces


class DepthAligner:
    """Turns images of the `depth` camera into those of the `colour` camera. Make it once.

    Each reading is moved into a pinhole view from the colour camera's place, at the depth's own
    resolution, where the nearest surface wins. That view is then resampled through the colour lens.
    """

    def __init__(self, depth: Camera, colour: Camera, colour_from_depth: Pose) -> None:
        if not (depth.width and colour.width):
            raise CameraError("to align depth, both calibrations must state their image size")
        self._depth = depth
        # The view is twice as large as the depth image at most, whatever the colour's field.
        size = np.array([depth.width, depth.height])
        wanted = _rays(colour)[..., :2] * depth.matrix.diagonal()[:2] + depth.matrix[:2, 2]
        corner = np.floor(np.maximum(np.nanmin(wanted, axis=(0, 1)), -size / 2)) - 1
        far = np.ceil(np.minimum(np.nanmax(wanted, axis=(0, 1)), 1.5 * size)) + 2
        self._width, self._height = (far - corner).astype(int).tolist()
        self._map = np.nan_to_num(wanted - corner, nan=-9).astype(np.float32)
        view = np.array(depth.matrix)
        view[:2, 2] += 0.5 - corner  # so that truncating rounds
        turned = _rays(depth).reshape(-1, 3) @ (view @ colour_from_depth.rotation).T
        self._directions = np.ascontiguousarray(turned.T, np.float32)
        self._origin = (view @ colour_from_depth.translation).astype(np.float32)[:, None]

    def align(self, depth: Floats) -> Floats:
        """Return metres (h, w) as the colour camera's z at its pixels; NaN means no reading."""
        self._depth.check_size(depth.shape[1], depth.shape[0])
        u, v, z = self._directions * depth.ravel() + self._origin
        with np.errstate(all="ignore"):
            u, v = u / z, v / z
        inside = (z > 0) & (u >= 0) & (u < self._width) & (v >= 0) & (v < self._height)
        view = np.full((self._height, self._width), _NOTHING, np.float32)
        pixels = v[inside].astype(np.intp) * self._width + u[inside].astype(np.intp)
        np.minimum.at(view.ravel(), pixels, z[inside].astype(np.float32))
        # A surface that is stretched on the way shows cracks, one pixel wide.
        closed = cv2.morphologyEx(view, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
        view = np.where(view > closed * (1 + _STEP), closed, view)
        view[view == _NOTHING] = np.nan
        nearest, blended = (
            cv2.remap(view, self._map, None, way, borderValue=np.nan)
            for way in (cv2.INTER_NEAREST, cv2.INTER_LINEAR)
        )
        return _blended_within_surfaces(nearest, blended)


def resized_depth(depth: Floats, width: int, height: int) -> Floats:
    """Return metres that show the colour image's field at another size, at the colour's size."""
    rows, columns = depth.shape
    if (columns, rows) == (width, height):
        return depth
    if abs(columns * height - rows * width) >= max(width, columns):  # by more than rounding
        raise CameraError(
            f"the depth image ({columns} x {rows}) has other proportions than the colour image "
            f"({width} x {height}), so it is not aligned with it. It must be aligned in the "
            "driver, or by --depth-camera-info and --depth-pose"
        )
    ways = cv2.INTER_NEAREST_EXACT, cv2.INTER_LINEAR
    nearest, blended = (cv2.resize(depth, (width, height), interpolation=way) for way in ways)
    return _blended_within_surfaces(nearest, blended)


def _blended_within_surfaces(nearest: Floats, blended: Floats) -> Floats:
    """Choose between two resamplings: a blend across an edge would hang in the air."""
    return np.where(np.abs(blended - nearest) < _STEP / 2 * nearest, blended, nearest)


def _rays(camera: Camera) -> Floats:
    """Return every pixel's ray (h, w, 3)."""
    return camera.rays(np.indices((camera.width, camera.height), float).T)
