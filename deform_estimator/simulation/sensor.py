"""What a real camera does to a perfect picture."""

from functools import lru_cache
from typing import TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from deform_estimator.core.arrays import Bools, Floats, Pixels
from deform_estimator.optics.camera import Camera
from deform_estimator.simulation.pictures import mottle
from deform_estimator.simulation.settings import StreamSettings

STEREO_ERROR = 0.007  # metres, one deviation, at 1 m; it grows with the square of the depth
_STEREO_GRAIN = 15.5  # gives a correlation of 0.55 at 12 pixels, as measured on a RealSense
_BASELINE = 0.05  # metres to the second imager, on the right
_LOST_AT_OUTLINES = 0.5  # the share of pixels within two of an outline that have no match
_SPARE = 1 << 18  # noise is a window, at a random place, on numbers that are drawn once
_STEP = 0.02  # a jump in depth of this fraction is an outline
_SMEAR_SHADOW = 4  # pixels
_Kind = TypeVar("_Kind", bound=np.generic)


class _Patterns:
    """The noise that a camera draws once. Each frame takes a window on it."""

    def __init__(self, height: int, width: int, seed: int, camera: int, holes: float) -> None:
        random, twice = np.random.default_rng([seed, camera, 2]), (2 * height, 2 * width)
        self.normal = random.standard_normal(3 * height * width + _SPARE, dtype=np.float32)
        if holes:
            blotches = mottle(twice, width / 50, random)
            self.kept = _mask(blotches > np.quantile(blotches, holes))
        self.still, self.moving = (
            (STEREO_ERROR / np.sqrt(2) * mottle(shape, _STEREO_GRAIN, random)).astype(np.float32)
            for shape in ((height, width), twice)
        )
        specks = mottle((height, width), 4, random)
        self.unmatched = np.tile(_mask(specks < np.quantile(specks, _LOST_AT_OUTLINES)), (2, 2))


_patterns = lru_cache(maxsize=6)(_Patterns)  # they take as long as 10 frames


class CameraNoise:
    """Adds noise and the faults of its settings. One frame's `random` gives one result."""

    def __init__(self, camera: Camera, settings: StreamSettings) -> None:
        self._settings = settings
        self._shape = height, width = settings.height, settings.width
        self._drawn = _patterns(height, width, settings.seed, settings.camera, settings.depth_holes)
        grain = np.rint(settings.colour_noise * self._drawn.normal)
        self._brighter, self._darker = (g.clip(0, 255).astype(np.uint8) for g in (grain, -grain))
        right, down = settings.depth_tilt
        tilt = right * np.linspace(-1, 1, width) + down * np.linspace(-1, 1, height)[:, None]
        self._gain = (1 + settings.depth_scale_error + tilt).astype(np.float32)
        self._disparity = camera.focal * _BASELINE
        self._columns = np.indices(self._shape, np.float32)[1]

    def colour(self, perfect: Pixels, time: float, random: np.random.Generator) -> Pixels:
        """Return the BGR image (h, w, 3) of a BGRA one."""
        image: Pixels = cv2.cvtColor(perfect, cv2.COLOR_BGRA2BGR)
        if self._settings.blur:
            image = cv2.GaussianBlur(image, (0, 0), self._settings.blur)
        if self._settings.light:
            corners = np.array([[2.3, 3.7], [4.9, 6.1]])[..., None]
            dimming = (1 - np.cos(2 * np.pi * time / corners)) / 2 * np.array([1.0, 0.9, 0.8])
            gain = (255 * (1 - self._settings.light * dimming)).astype(np.uint8)
            image = cv2.multiply(image, cv2.resize(gain, self._shape[::-1]), scale=1 / 255)
        window = np.s_[(start := random.integers(_SPARE)) : start + image.size]
        cv2.add(image, self._brighter[window].reshape(image.shape), image)
        cv2.subtract(image, self._darker[window].reshape(image.shape), image)
        return image

    def depth(self, metres: Floats, random: np.random.Generator) -> NDArray[np.uint16]:
        """Return the depth image (h, w) in millimetres, with 0 where there is none."""
        settings, gain = self._settings, self._gain
        kept = np.full(self._shape, 255, np.uint8)
        if settings.depth_holes:
            kept &= self._window(self._drawn.kept, random)
        if settings.stereo:
            kept &= self._matched(metres, random)
            gain = self._window(self._drawn.moving, random) + self._drawn.still
            gain *= metres
            gain += self._gain
        if settings.depth_edges:
            nearest = cv2.erode(metres, np.ones((1, _SMEAR_SHADOW + 1), np.uint8), anchor=(0, 0))
            kept &= _mask(nearest >= metres * (1 - _STEP))
            metres = cv2.blur(metres, (3, 3))
        start = random.integers(_SPARE)
        noise = self._drawn.normal[start : start + metres.size].reshape(self._shape)
        depth = cv2.addWeighted(
            metres * gain, 1000, noise, 1000 * settings.depth_noise, 0, dtype=cv2.CV_16U
        )
        return np.asarray(cv2.copyTo(depth, kept))

    def _matched(self, metres: Floats, random: np.random.Generator) -> Pixels:
        """Return a mask of the pixels that the second imager sees too, less some at outlines."""
        disparity = np.float32(self._disparity) / metres
        column = self._columns - disparity  # in the second image, where order is kept unless hidden
        leftmost = cv2.erode(column, np.ones((1, 9), np.uint8), anchor=(0, 0))
        for reach in (8, 16, 32):
            leftmost[:, :-reach] = cv2.min(leftmost[:, :-reach], leftmost[:, reach:])
        jumps = cv2.morphologyEx(disparity, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        outlines = cv2.dilate(_mask(jumps > _STEP * disparity), np.ones((3, 3), np.uint8))
        matched: Pixels = _mask(leftmost >= column)
        matched &= ~(outlines & self._window(self._drawn.unmatched, random))
        return matched

    def _window(self, large: NDArray[_Kind], random: np.random.Generator) -> NDArray[_Kind]:
        """Return an image's worth of an array of twice its size, from a random place."""
        top, left = random.integers(self._shape)
        return large[top : top + self._shape[0], left : left + self._shape[1]]


def _mask(chosen: Bools) -> Pixels:
    """Return 255 where `chosen`, and 0 elsewhere."""
    return np.negative(chosen.view(np.uint8))
