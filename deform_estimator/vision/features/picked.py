"""Natural features: followed from frame to frame, and found again after being hidden."""

from collections.abc import Mapping

import cv2
import numpy as np

from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.vision.features.patch import RADIUS, FeaturePatch, smooth
from deform_estimator.vision.sighting import Sighting

_FOLLOW_REACH = 16  # pixels
_RETURN_REACH = 28
_WIDE_REACH = 150  # for one lost feature a frame, in turn
_WIDE_AFTER = 3  # frames
_TURNS = np.radians([0, 20, -20, 40, -40])
_MIN_PEAK = 0.6
_DISTANCE_PENALTY = 0.1  # of correlation, at the end of the reach
_MARGIN = 0.04  # of correlation, by which the best place must beat any other
_RETURN_SCORE = 0.93
_WIDE_SCORE = 0.96


class FeatureFinder:
    """Follows the points `pixels` (2,), by id, that the image `grey` shows."""

    def __init__(
        self, grey: Pixels, pixels: Mapping[int, Floats], names: Mapping[int, str] | None = None
    ) -> None:
        image = smooth(grey)
        self.image_shape = grey.shape
        self._first = {i: np.array(pixel, dtype=float) for i, pixel in pixels.items()}
        self._patches = {
            i: FeaturePatch(image, pixel, (names or {}).get(i, str(i)))
            for i, pixel in self._first.items()
        }
        self.reset()

    def reset(self) -> None:
        """Forget where the features went, but not how they look."""
        self._places = dict(self._first)
        self._shapes: dict[int, Floats] = {i: np.eye(2) for i in self._first}
        self._moves: dict[int, Floats] = {}  # of those that the last image showed
        self._missed = dict.fromkeys(self._first, 0)
        self._turn = 0

    def find(
        self, grey: Pixels, expected: Mapping[int, Floats] | None = None
    ) -> dict[int, Sighting]:
        """Return the features by id. `expected` gives the predicted pixels (2,) of some."""
        image, expected = smooth(grey), expected or {}
        found: dict[int, Sighting] = {}
        for i, move in self._moves.items():
            if hit := self._search(
                image, i, self._places[i] + move, self._shapes[i], _FOLLOW_REACH
            ):
                found[i] = hit
        moves = {i: hit.pixel - self._places[i] for i, hit in found.items()}
        lost = [i for i in self._patches if i not in found]
        self._turn += 1
        for i in lost:
            shapes = [self._shapes[i]]
            if moves:  # a hidden feature moves and turns much as its neighbour does
                nearest = min(moves, key=lambda j: np.hypot(*(self._first[j] - self._first[i])))
                self._places[i] = self._places[i] + moves[nearest]
                shapes.append(found[nearest].axes * 2 / RADIUS)
            shapes.append(np.eye(2))
            place, shape = expected.get(i, self._places[i]), shapes[self._missed[i] % len(shapes)]
            hit = self._search(image, i, place, shape, _RETURN_REACH, _RETURN_SCORE)
            # With most features in sight, the prediction is a better guide than a far likeness.
            adrift = i not in expected or 2 * len(found) < len(self._patches)
            if (
                not hit
                and adrift
                and self._missed[i] >= _WIDE_AFTER
                and i == lost[self._turn % len(lost)]
            ):
                angle = _TURNS[self._turn // len(lost) % len(_TURNS)]
                turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
                hit = self._search(image, i, place, turn, _WIDE_REACH, _WIDE_SCORE)
            if hit and not self._taken(i, hit, found):
                found[i] = hit
        self._moves = {i: moves.get(i, np.zeros(2)) for i in found}
        self._missed = {i: 0 if i in found else count + 1 for i, count in self._missed.items()}
        for i, hit in found.items():
            self._places[i], self._shapes[i] = hit.pixel, hit.axes * 2 / RADIUS
        return found

    def _taken(self, i: int, hit: Sighting, found: Mapping[int, Sighting]) -> bool:
        """Say whether the place belongs to another feature that looks the same."""
        return any(
            np.hypot(*(hit.pixel - other.pixel))
            < 0.3 * np.hypot(*(self._first[i] - self._first[j]))
            for j, other in found.items()
        )

    def _search(
        self, image: Pixels, i: int, place: Floats, shape: Floats, reach: int, least: float = 0.0
    ) -> Sighting | None:
        """Return the one place within `reach` that clearly fits best."""
        patch = self._patches[i]
        scores = patch.scores(image, place, shape, reach)
        hits: list[tuple[float, float, Sighting]] = []
        top = float(scores.max())
        for _ in range(3):
            _, peak, _, (column, row) = cv2.minMaxLoc(scores)
            if peak < max(_MIN_PEAK, top - 0.2):
                break
            cv2.circle(scores, (column, row), RADIUS // 2 + 1, -1.0, -1)
            offset = np.array([column, row]) - reach
            aligned = patch.align(image, place + offset @ shape, shape)
            if aligned and all(np.hypot(*(aligned[0].pixel - h[2].pixel)) > 2 for h in hits):
                penalty = _DISTANCE_PENALTY * np.hypot(*offset) / reach * (reach < _WIDE_REACH)
                hits.append((aligned[1] - penalty, aligned[1], aligned[0]))
        hits.sort(key=lambda hit: -hit[0])
        if not hits or hits[0][1] < least or (len(hits) > 1 and hits[0][0] - hits[1][0] < _MARGIN):
            return None
        return hits[0][2]
