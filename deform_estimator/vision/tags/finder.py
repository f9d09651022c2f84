"""Finding tags: followed from the last frame, else sought near their place, else anywhere."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress

import cv2
import numpy as np

from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.optics.camera import Camera
from deform_estimator.optics.tags import Detector, tag_cells, tag_detector, tag_image
from deform_estimator.vision.sighting import Lookalikes, Sighting, centres
from deform_estimator.vision.tags.corners import fit_outlines, shows_code

WHOLE_IMAGE_PERIOD = 30  # frames between searches of the whole image
MISSING_PERIOD = 10  # the same, while a tag is missing from its predicted place
_PIXEL_SIGMA = 0.08
_MAX_GUESSES = 2500  # OpenCV samples at most 32,767 rows at once
_MAX_FADING = 0.8
_TO_AXES = np.array([[-1, 1, 1, -1], [-1, -1, 1, 1]]) / 4
_NOWHERE = np.full(2, np.nan)

_CELL = 5.0  # pixels; an image is scaled to this, at which OpenCV reads a tag best
_SETTINGS = {
    "minDistanceToBorder": 1,
    "perspectiveRemovePixelPerCell": 6,
    "perspectiveRemoveIgnoredMarginPerCell": 0.2,
}
_NEAR = {"adaptiveThreshWinSizeMin": 13, "minMarkerPerimeterRate": 0.4}
_BETWEEN = {"adaptiveThreshWinSizeMin": 8, "adaptiveThreshWinSizeMax": 18}  # usual: 3, 13 and 23
_SIZED = {"adaptiveThreshWinSizeMin": 13, "adaptiveThreshWinSizeMax": 13}

_Guess = tuple[int, Floats]  # a tag's number and rough corners (4, 2)


@dataclass(frozen=True, eq=False)
class TagSighting(Sighting):
    """A tag, with its `corners` (4, 2) clockwise from its top left."""

    tag: int
    corners: Floats


class TagFinder:
    """Finds the `wanted` tags of a dictionary, or all of them, in successive images."""

    def __init__(self, dictionary: str, wanted: set[int] | None = None) -> None:
        self._dictionary, self._wanted, self._cells = dictionary, wanted, tag_cells(dictionary)
        self._codes = {tag: tag_image(dictionary, tag) > 0 for tag in wanted or ()}
        self._search = _Search(dictionary)
        self.reset()

    def reset(self) -> None:
        """Forget the earlier images."""
        self.doubled: list[int] = []  # the tags that the last image showed twice
        self._seen: dict[int, TagSighting] = {}
        self._guesses: list[_Guess] = []
        self._widths: dict[int, float] = {}
        self._lookalikes = Lookalikes()
        self._since_whole = WHOLE_IMAGE_PERIOD

    def find(
        self,
        grey: Pixels,
        camera: Camera | None = None,
        expected: Mapping[int, Floats] | None = None,
    ) -> dict[int, TagSighting]:
        """Return the tags by number. `expected` gives the predicted pixels (2,) of some."""
        expected = expected or {}
        self._since_whole += 1
        found = self._confirm(grey, camera, self._guesses)
        missing = (self._wanted or set()) - {sighting.tag for sighting in found}
        places = {tag: last.pixel for tag, last in self._seen.items()} | dict(expected)
        whole = self._wanted is None or bool(missing - places.keys())
        if missing and not whole:
            # One that was already hidden is sought in every second frame.
            waiting = sorted(missing - self._seen.keys())
            sought = missing.difference(waiting[self._since_whole % 2 :: 2])
            near = [self._search.near(grey, tag, places[tag], self._width(tag)) for tag in sought]
            found += self._confirm(grey, camera, [guess for some in near for guess in some])
            missing -= {sighting.tag for sighting in found}
        period = MISSING_PERIOD if missing else WHOLE_IMAGE_PERIOD
        if whole or missing & self._seen.keys() or self._since_whole >= period:
            self._since_whole = 0
            followed = not whole and self._widths and len(found) >= len(missing)
            width = min(self._widths.values()) if followed else None
            found += self._confirm(grey, camera, self._search.anywhere(grey, width))
        chosen = self._choose(found, places, expected)
        self._guesses = [
            (tag, now.corners + (now.pixel - self._seen.get(tag, now).pixel))
            for tag, now in chosen.items()
        ]
        self._widths |= {tag: now.diameter for tag, now in chosen.items()}
        self._seen = chosen
        return chosen

    def _width(self, tag: int) -> float:
        return self._widths.get(tag) or max(self._widths.values(), default=40.0)

    def _confirm(
        self, grey: Pixels, camera: Camera | None, guesses: list[_Guess]
    ) -> list[TagSighting]:
        """Return the guesses that are whole tags. A finger on one bends an edge or hides a cell."""
        guesses = [guess for guess in guesses if self._wanted is None or guess[0] in self._wanted]
        del guesses[_MAX_GUESSES:]
        if not guesses:
            return []
        tags = [tag for tag, _ in guesses]
        for tag in set(tags) - self._codes.keys():
            self._codes[tag] = tag_image(self._dictionary, tag) > 0
        rough = np.array([guess[1] for guess in guesses])
        with np.errstate(all="ignore"):
            corners, pixels, flaws = fit_outlines(grey, rough, self._cells, camera)
            for _ in range(2):  # a profile that was not centred on its edge may have cut it
                again = np.abs(corners - rough).max(axis=(1, 2)) > 0.75
                if not again.any():
                    break
                rough[again] = corners[again]
                refit = fit_outlines(grey, rough[again], self._cells, camera)
                corners[again], pixels[again], flaws[again] = refit
            good = shows_code(grey, corners, pixels, np.array([self._codes[tag] for tag in tags]))
            axes = _TO_AXES @ corners
            cell = np.sqrt(2 * np.square(axes).sum(axis=(1, 2))) / self._cells
            bends, fading = flaws.T
            good &= (bends < 0.2 + 0.06 * cell) & (fading < _MAX_FADING)
            good &= np.abs(corners - rough).max(axis=(1, 2)) < 0.5 + 0.3 * cell
            good &= ((corners > 0) & (corners + 1 < grey.shape[::-1])).all(axis=(1, 2))
        # A weak edge may be that of a finger which lies along it.
        sigmas = np.hypot(np.hypot(_PIXEL_SIGMA, bends), 0.4 * cell * np.maximum(fading - 0.2, 0))
        rows = zip(pixels, axes, sigmas.tolist(), tags, corners, strict=True)
        return [TagSighting(*row) for row in compress(rows, good.tolist())]

    def _choose(
        self, found: list[TagSighting], places: Mapping[int, Floats], expected: Mapping[int, Floats]
    ) -> dict[int, TagSighting]:
        """Of two tags with one number, keep the one clearly nearer its place, or neither."""
        copies: dict[int, list[TagSighting]] = {}
        for sighting in found:
            same = copies.setdefault(sighting.tag, [])
            if all(np.hypot(*(sighting.pixel - s.pixel)) > s.diameter / 2 for s in same):
                same.append(sighting)
        self.doubled = [tag for tag, same in copies.items() if len(same) > 1]
        chosen = {}
        for tag, same in copies.items():
            if len(same) == 1:
                if not self._lookalikes.among(tag, same, expected.get(tag, _NOWHERE))[0]:
                    chosen[tag] = same[0]
                continue
            away = np.linalg.norm(centres(same) - places.get(tag, _NOWHERE), axis=1)
            first, second = np.argsort(away)[:2]
            if 2 * away[first] < away[second]:
                chosen[tag] = same.pop(first)
            self._lookalikes.remember(tag, same)
        return chosen


class _Search:
    """Rough outlines from OpenCV's detector, which is far quicker given a `width` in pixels."""

    def __init__(self, dictionary: str) -> None:
        self._best_width = _CELL * tag_cells(dictionary)
        # In one detector, an outline from one threshold may displace a whole tag from another.
        self._usual = tag_detector(dictionary, **_SETTINGS)
        self._between = tag_detector(dictionary, **_SETTINGS, **_BETWEEN)
        self._sized = tag_detector(dictionary, **_SETTINGS, **_SIZED)
        self._near = tag_detector(dictionary, **_SETTINGS, **_NEAR)

    def anywhere(self, grey: Pixels, width: float | None = None) -> list[_Guess]:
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

    def near(self, grey: Pixels, tag: int, pixel: Floats, width: float) -> list[_Guess]:
        """Return one tag's outlines whose centre is within about half a width of `pixel` (2,)."""
        reach = 1.1 * width + 8
        origin, end = np.clip([pixel - reach, pixel + reach], 0, 1e6).astype(int)
        area = grey[origin[1] : end[1], origin[0] : end[0]]
        if min(area.shape) < width:
            return []
        guesses = _scaled(self._near, area, self._best_width / width)
        return [(tag, corners + origin) for number, corners in guesses if number == tag]


def _scaled(detect: Detector, grey: Pixels, zoom: float) -> list[_Guess]:
    tags, corners = detect(grey if zoom == 1 else cv2.resize(grey, None, fx=zoom, fy=zoom))
    return list(zip(tags.tolist(), (corners + 0.5) / zoom - 0.5, strict=True))
