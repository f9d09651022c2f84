"""The part of an image that the estimator needs, as a camera without a lens would have taken it."""

import math
from functools import lru_cache

import cv2
import numpy as np

from deform_estimator.core.arrays import Bools, Floats, Pixels
from deform_estimator.core.observation import Picture
from deform_estimator.optics.camera import Camera
from deform_estimator.optics.images import Depth, depth_in_metres

_MARGIN = 0.35  # of the object's size, around where it was
_MOST_PIXELS = 640 * 480


def cut_picture(
    camera: Camera,
    image: Pixels,
    depth: Depth,
    mask: Bools | None = None,
    around: Floats | None = None,
) -> Picture:
    """Return the picture `around` the latest vertices (n, 3), or without them the whole image."""
    bent = camera.has_lens or camera.rectification is not None
    corner, sources = _straightened(camera, depth.shape[::-1]) if bent else (np.zeros(2), depth)
    low, high = np.zeros(2, int), np.array(sources.shape[1::-1])
    matrix = camera.matrix.copy()
    matrix[:2, 2] -= corner
    if around is not None and around[:, 2].min() > 0:
        rows = around.T.copy()  # numpy reduces long rows many times faster than short ones
        pixels = matrix[:2] @ (rows / rows[2])
        diagonal = math.dist(rows.min(axis=1), rows.max(axis=1))
        margin = _MARGIN * diagonal * camera.focal / rows[2].mean()
        box = np.array([pixels.min(axis=1) - margin, pixels.max(axis=1) + margin]).clip(low, high)
        if min(box[1] - box[0]) > 8:
            low, high = box.astype(int)
    stride = max(math.ceil((math.prod(high - low) / _MOST_PIXELS) ** 0.5 - 0.2), 1)
    part = np.s_[low[1] : high[1] : stride, low[0] : high[0] : stride]
    matrix[:2, 2] -= low
    matrix[:2] /= stride

    def cut(whole: np.ndarray, interpolation: int) -> np.ndarray:
        return cv2.remap(whole, sources[part], None, interpolation) if bent else whole[part].copy()

    colour = cut(image, cv2.INTER_LINEAR)
    return Picture(
        matrix,
        metres(cut(depth, cv2.INTER_NEAREST)),
        colour if colour.ndim == 3 else cv2.cvtColor(colour, cv2.COLOR_GRAY2BGR),
        None if mask is None else cut((mask > 0).view(np.uint8), cv2.INTER_NEAREST).view(bool),
    )


def metres(depth: Depth) -> Floats:
    """Return depths in metres, with NaN where there is none."""
    if depth.dtype.kind != "f":
        return depth_in_metres(depth)
    return np.where((depth > 0) & (depth < np.inf), depth, np.nan).astype(np.float32, copy=False)


@lru_cache(maxsize=4)
def _straightened(camera: Camera, size: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Return the first pixel (2,) of a view without the lens, and its pixels' sources (h, w, 2)."""
    pinhole, extent = Camera(0, 0, camera.matrix), np.array(size)
    grid = np.stack(np.meshgrid(*(np.linspace(0, side - 1, 9) for side in size)), axis=2)
    pixels = pinhole.project(camera.rays(grid)).reshape(-1, 2).clip(-extent / 4, 1.25 * extent)
    low, high = np.floor(np.nanmin(pixels, axis=0)), np.nanmax(pixels, axis=0)
    grid = np.stack(np.meshgrid(*map(np.arange, low, high)), axis=2)
    return low, np.nan_to_num(camera.project(pinhole.rays(grid)), nan=-1).astype(np.float32)
