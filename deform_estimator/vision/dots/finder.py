"""Painted dots. All of one colour look the same, so each gets its name from where it should be."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.core.markers import Marker
from deform_estimator.optics.camera import Camera
from deform_estimator.vision.dots.blobs import Colour, find_blobs, look_alike
from deform_estimator.vision.dots.naming import MIN_SHARE, PatternNamer
from deform_estimator.vision.sighting import Lookalikes, Sighting, centres, distances

PATTERN_PERIOD = 5  # frames between attempts to name the dots by their pattern
_FOLLOW_GATE = 3.0  # diameters from the last place
_RETURN_GATE = 1.5  # diameters from the predicted place
_SLIP = 0.8  # diameters by which a dot may be farther from its place than its neighbours are
_MIN_WIDTH = 10.0  # pixels; the gates of a smaller dot are those of this one
_SIZE_RATIO = 1.6  # to the size at which the dot was last seen
_STATED_SIZE_RATIO = 4.0
_MARGIN = 2.0  # how much farther the second-best choice must be


class DotFinder:
    """Finds the dots among `markers` in successive images. In doubt, a dot stays unseen."""

    def __init__(self, markers: Sequence[Marker], on_object: int) -> None:
        self._namer = PatternNamer(markers, on_object)
        self._colours = {i: m.colour for i, m in enumerate(markers) if m.colour and m.tag is None}
        self._rivals = {
            i: [j for j, other in self._colours.items() if j != i and look_alike(colour, other)]
            for i, colour in self._colours.items()
        }
        self.reset()

    def reset(self) -> None:
        """Forget the earlier images."""
        self.unnamed = False  # whether the last image had blobs, but none could be named
        self._seen: dict[int, Sighting] = {}
        self._lookalikes = Lookalikes()
        self._sizes: dict[int, float] = {}  # as seen, over as predicted
        self._since_pattern, self._placed = PATTERN_PERIOD, False

    def find(
        self,
        image: Pixels,
        camera: Camera | None,
        expected: Floats,
        widths: Floats,
        known: Mapping[int, Sighting],
    ) -> dict[int, Sighting]:
        """Return the dots by id. `known` holds the other markers that were found in the image.

        The predicted pixels `expected` (markers, 2) and `widths` (markers,) may be NaN.
        """
        places = expected.copy()
        for i, last in self._seen.items():
            places[i] = last.pixel
        self._since_pattern += 1
        few = (
            2 * len(self._seen) <= len(self._colours) or np.isnan(places[list(self._colours)]).any()
        )
        placed = bool(np.isfinite(expected).all())
        afresh = few and (self._since_pattern >= PATTERN_PERIOD or placed > self._placed)
        self._placed = placed
        blobs = self._blobs(image, None if afresh else places, widths)
        found = {}
        for i, colour in self._colours.items():
            blob = self._nearest(i, blobs[colour], places, expected[i], widths[i])
            if blob is not None:
                found[i] = blob
        found = _in_step(found, places)
        # With no dot in sight, the prediction is a stale shape, and may fit a few by chance.
        present = min(len(self._colours), sum(map(len, blobs.values())))
        if not self._seen and len(found) < MIN_SHARE * present:
            found = {}
        if afresh:
            self._since_pattern = 0
            found = self._namer.name(blobs, known, camera or _typical(image), expected) or found
            found = self._by_colour(blobs, expected) | found
            self.unnamed = any(blobs.values())
        self.unnamed &= not found
        found = {i: blob for i, blob in found.items() if not _shared(i, found)}
        for i, blob in found.items():
            strangers = [other for other in blobs[self._colours[i]] if other is not blob]
            self._lookalikes.remember(i, strangers)
            if widths[i] > 0:
                self._sizes[i] = blob.diameter / widths[i]
        self._seen = found
        return found

    def _blobs(
        self, image: Pixels, places: Floats | None, widths: Floats
    ) -> dict[Colour, list[Sighting]]:
        """Find blobs in the box about the dots' `places`, or in the whole image."""
        lower, upper = np.zeros(2), np.array(image.shape[1::-1])
        sizes = np.array([*widths[list(self._colours)], *(s.diameter for s in self._seen.values())])
        if places is not None and np.isfinite(sizes).any():
            margin = (_FOLLOW_GATE + 1) * np.nanmax(sizes)
            dots = places[list(self._colours)]
            lower, upper = np.clip(
                [np.nanmin(dots, 0) - margin, np.nanmax(dots, 0) + margin], 0, upper
            )
        (left, top), (right, bottom) = lower.astype(int), upper.astype(int)
        part = image[top:bottom, left:right]
        if not part.size:
            return {colour: [] for colour in self._colours.values()}
        hsv = cv2.cvtColor(part, cv2.COLOR_BGR2HSV)
        return {
            colour: [
                Sighting(blob.pixel + np.array([left, top]), blob.axes, blob.sigma)
                for blob in find_blobs(part, hsv, colour)
            ]
            for colour in set(self._colours.values())
        }

    def _nearest(
        self, i: int, blobs: list[Sighting], places: Floats, expected: Floats, width: float
    ) -> Sighting | None:
        followed = i in self._seen
        strangers = self._lookalikes.among(i, blobs, places[i])
        if not blobs or np.isnan(places[i]).any():
            return None
        width = self._seen[i].diameter if followed else width * self._sizes.get(i, 1.0)
        ratio = _SIZE_RATIO if followed or i in self._sizes else _STATED_SIZE_RATIO
        pixels, sizes = centres(blobs), np.array([blob.diameter for blob in blobs])
        away = np.linalg.norm(pixels - places[i], axis=1)
        away[strangers | (np.abs(np.log(sizes / width)) > np.log(ratio))] = np.inf
        width = max(width, _MIN_WIDTH)
        best = int(away.argmin())
        others = [
            *np.delete(away, best),
            *np.linalg.norm(places[self._rivals[i]] - pixels[best], axis=1),
        ]
        if away[best] > width * (_FOLLOW_GATE if followed else _RETURN_GATE):
            return None
        if any(other < _MARGIN * away[best] for other in others):
            return None
        # A dot that the model keeps placing on another blob was misnamed.
        predicted = np.linalg.norm(pixels - expected, axis=1)
        if predicted.min() < width / 2 and predicted[best] > _RETURN_GATE * width:
            return None
        return blobs[best]

    def _by_colour(
        self, blobs: Mapping[Colour, list[Sighting]], expected: Floats
    ) -> dict[int, Sighting]:
        """Name the only blob of a colour that only one dot has, unless its place is well known."""
        return {
            i: blobs[colour][0]
            for i, colour in self._colours.items()
            if not self._rivals[i] and len(blobs[colour]) == 1
            if np.isnan(expected[i]).any() or not self._seen
            if not self._lookalikes.among(i, blobs[colour], expected[i])[0]
        }


def _typical(image: Pixels) -> Camera:
    """Return a stand-in for a missing calibration, with a view of 53 degrees."""
    height, width = image.shape[:2]
    return Camera(
        width, height, np.array([[width, 0, width / 2], [0, width, height / 2], [0, 0, 1]])
    )


def _in_step(found: dict[int, Sighting], places: Floats) -> dict[int, Sighting]:
    """Drop a dot that leapt alone: it was hidden, and another blob lay near."""
    if len(found) < 2:
        return found
    pixels = centres(list(found.values()))
    leaps = np.linalg.norm(pixels - places[list(found)], axis=1)
    allowed = leaps[distances(pixels, pixels).argsort(axis=1)[:, 1:3]].max(axis=1)
    return {
        i: blob
        for (i, blob), leap in zip(found.items(), leaps - allowed, strict=True)
        if leap < _SLIP * max(blob.diameter, _MIN_WIDTH)
    }


def _shared(i: int, found: Mapping[int, Sighting]) -> bool:
    """Say whether another dot has claimed the blob of dot `i`."""
    x, y = found[i].pixel
    return any(j != i and abs(s.pixel[0] - x) + abs(s.pixel[1] - y) < 2 for j, s in found.items())
