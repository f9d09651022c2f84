"""Rough outlines of tags from OpenCV's detector, which is far quicker once their size is known."""

import cv2
import numpy as np

from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.optics.tags import Detector, tag_cells, tag_detector

_CELL = 5.0  # pixels; an image is scaled to this, at which OpenCV reads a tag best
_SETTINGS = {
    "minDistanceToBorder": 1,
    "perspectiveRemovePixelPerCell": 6,
    "perspectiveRemoveIgnoredMarginPerCell": 0.2,
}
_NEAR = {"adaptiveThreshWinSizeMin": 13, "minMarkerPerimeterRate": 0.4}
_BETWEEN = {"adaptiveThreshWinSizeMin": 8, "adaptiveThreshWinSizeMax": 18}  # usual: 3, 13 and 23
_SIZED = {"adaptiveThreshWinSizeMin": 13, "adaptiveThreshWinSizeMax": 13}

Guess = tuple[int, Floats]  # a tag's number and rough corners (4, 2)


class TagSearch:
    """Searches grey images for the tags of a dictionary. A `width` is a tag's, in pixels."""

    def __init__(self, dictionary: str) -> None:
        self._best_width = _CELL * tag_cells(dictionary)
        # In one detector, an outline from one threshold may displace a whole tag from another.
        self._usual = tag_detector(dictionary, **_SETTINGS)
        self._between = tag_detector(dictionary, **_SETTINGS, **_BETWEEN)
        self._sized = tag_detector(dictionary, **_SETTINGS, **_SIZED)
        self._near = tag_detector(dictionary, **_SETTINGS, **_NEAR)

    def anywhere(self, grey: Pixels, width: float | None = None) -> list[Guess]:
        """Return the tags of any size, or those that are not much smaller than `width`."""
        if width is None:
            usual = _scaled(self._usual, grey, 1.0)
            return usual + [
                (tag, corners)
                for tag, corners in _scaled(self._between, grey, 1.0)
                if not any(tag == n and np.abs(corners - known).max() < 3 for n, known in usual)
            ]
        zoom = self._best_width / width
        return _scaled(self._sized, grey, zoom if zoom < 0.8 else 1.0)

    def near(self, grey: Pixels, tag: int, pixel: Floats, width: float) -> list[Guess]:
        """Return one tag's outlines whose centre is within about half a width of `pixel` (2,)."""
        reach = 1.1 * width + 8
        origin, end = np.clip([pixel - reach, pixel + reach], 0, 1e6).astype(int)
        area = grey[origin[1] : end[1], origin[0] : end[0]]
        if min(area.shape) < width:
            return []
        guesses = _scaled(self._near, area, self._best_width / width)
        return [(tag, corners + origin) for number, corners in guesses if number == tag]


def _scaled(detect: Detector, grey: Pixels, zoom: float) -> list[Guess]:
    tags, corners = detect(grey if zoom == 1 else cv2.resize(grey, None, fx=zoom, fy=zoom))
    return list(zip(tags.tolist(), (corners + 0.5) / zoom - 0.5, strict=True))
