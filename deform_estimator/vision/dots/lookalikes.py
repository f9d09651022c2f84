"""A memory of the things that look like a marker, but were seen beside it."""

from collections.abc import Sequence

import numpy as np

from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.vision.sighting import Sighting, centres, distances

_MEMORY = 60  # frames for which a lookalike is kept unseen


class Lookalikes:
    """Keeps a hidden marker's name from passing to a second tag or a blob of its colour."""

    def __init__(self) -> None:
        self._pixels: dict[int, Floats] = {}
        self._unseen: dict[int, int] = {}

    def remember(self, marker: int, others: Sequence[Sighting]) -> None:
        """Note that `others` are not `marker`."""
        if others:
            self._pixels[marker], self._unseen[marker] = centres(others), 0

    def among(self, marker: int, candidates: Sequence[Sighting], expected: Floats) -> Bools:
        """Say which candidates are known not to be the marker, and follow those.

        One that lies right at the `expected` pixel (2,) is given another chance.
        """
        known = np.zeros(len(candidates), dtype=bool)
        if marker not in self._pixels:
            return known
        if candidates:
            pixels, sizes = centres(candidates), np.array([c.diameter for c in candidates])
            apart = distances(pixels, self._pixels[marker])
            known = apart.min(axis=1) < sizes
            known &= ~(np.linalg.norm(pixels - expected, axis=1) < sizes / 2)
            self._pixels[marker][apart.argmin(axis=1)[known]] = pixels[known]
        self._unseen[marker] = 0 if known.any() else self._unseen[marker] + 1
        if self._unseen[marker] > _MEMORY:
            del self._pixels[marker]
        return known
