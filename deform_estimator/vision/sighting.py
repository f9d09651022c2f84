"""A marker as it appears in one image, and a memory of the things that only look like it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deform_estimator.core.arrays import Bools, Floats

_MEMORY = 60  # frames for which a lookalike is kept unseen


@dataclass(frozen=True, eq=False)
class Sighting:
    """A centre `pixel` (2,) with its deviation `sigma`, in pixels.

    The rows of `axes` (2, 2) lead from the centre to the marker's edge, at right angles on the
    marker itself.
    """

    pixel: Floats
    axes: Floats
    sigma: float

    @property
    def diameter(self) -> float:
        """The mean width in pixels."""
        return math.sqrt(2) * math.hypot(*self.axes.ravel().tolist())


def distances(first: Floats, second: Floats) -> Floats:
    """Return the distances (n, m) between pixels (n, 2) and (m, 2)."""
    return np.asarray(np.linalg.norm(first[:, None] - second[None], axis=2))


def centres(sightings: Sequence[Sighting]) -> Floats:
    """Return the centres (n, 2)."""
    return np.array([sighting.pixel for sighting in sightings]).reshape(-1, 2)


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
