"""From pixels of a snapshot to markers: a dot's colour, centre and size, or a good feature."""

import cv2
import numpy as np

from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.errors import CameraError
from deform_estimator.geometry.sampling import spread_out
from deform_estimator.vision.dots.blobs import Colour, colour_of, find_blobs
from deform_estimator.vision.features.patch import RADIUS, FeaturePatch, smooth
from deform_estimator.vision.sighting import Sighting

_CANDIDATES_EACH = 8
_MAX_LIKENESS = 0.85  # correlation with any other place nearby
_NEARBY = 60  # pixels


def dot_at(image: Pixels, pixel: Floats) -> tuple[Sighting, Colour]:
    """Return the dot that covers `pixel` (2,) of a BGR image, and its colour."""
    hsv = cv2.cvtColor(image, cv2.COLOR_BGR2HSV)
    for radius in (2, 8, 24):  # the click may be on a highlight
        for blob in find_blobs(image, hsv, colour_of(image, pixel, radius * np.eye(2))):
            if np.linalg.norm(np.linalg.solve(blob.axes.T, pixel - blob.pixel)) < 1:
                return blob, colour_of(image, blob.pixel, blob.axes)
    raise CameraError(f"there is no whole round dot at the pixel {pixel[0]:.0f},{pixel[1]:.0f}")


def best_features(grey: Pixels, mask: Pixels, count: int) -> Floats:
    """Return pixels (count, 2) within `mask`: spread out, sharp, and unlike what lies near."""
    image = smooth(grey)
    corners = cv2.goodFeaturesToTrack(
        image, _CANDIDATES_EACH * count, 0.02, RADIUS, mask=mask, blockSize=RADIUS + 1
    )
    pixels = np.array([] if corners is None else corners, dtype=float).reshape(-1, 2)
    pixels = pixels[[_distinct(image, pixel) for pixel in pixels]]
    if len(pixels) < count:
        raise CameraError(
            f"the object shows {len(pixels)} distinct features, not {count}. "
            "Ask for fewer, move the camera nearer, or paint dots."
        )
    return pixels[spread_out(pixels, count)]


def _distinct(image: Pixels, pixel: Floats) -> bool:
    try:
        scores = FeaturePatch(image, pixel, "").scores(image, pixel, np.eye(2), _NEARBY)
    except CameraError:
        return False
    cv2.circle(scores, (_NEARBY, _NEARBY), RADIUS // 2 + 1, -1.0, -1)
    return bool(scores.max() < _MAX_LIKENESS)
