"""The object's look, learnt as it goes: histograms of its colours, and of those around it."""

import cv2
import numpy as np

from deform_estimator.core.arrays import Bools, Floats, Ints, Pixels

OBJECT, NEIGHBOURS, BACKDROP = range(3)
"""The object; what is near enough to touch or hide it; the table and all that is far behind."""

_LEVELS = 16  # of each channel, evenly spaced in its root, so that dark colours stay apart
_TO_LEVEL = (_LEVELS * np.sqrt(np.arange(256) / 256)).astype(np.uint8)
_RATES = np.array([0.03, 0.1, 0.2])  # a frame: the surroundings change faster than the object
_FLOOR = 2e-4  # the share of a colour that was never seen
_ACQUAINTED = 10  # frames
_SPREAD = np.array([[0.15, 0.7, 0.15]], dtype=np.float32)


def colour_bins(colours: Pixels) -> Ints:
    """Return the histogram's bin of each pixel of a BGR or grey image."""
    levels: Ints = cv2.LUT(np.ascontiguousarray(colours), _TO_LEVEL).astype(np.intp)
    if levels.ndim == 2:
        return levels * (_LEVELS**2 + _LEVELS + 1)
    return (levels[..., 0] * _LEVELS + levels[..., 1]) * _LEVELS + levels[..., 2]


class Appearance:
    """Log odds that a colour's bin is the object: against its neighbours, and against anything."""

    def __init__(self) -> None:
        self._shares = np.zeros((3, _LEVELS**3), dtype=np.float32)
        self._lessons = np.zeros(3)
        self.against_neighbours: Floats = np.zeros(_LEVELS**3, dtype=np.float32)
        self.against_all: Floats = self.against_neighbours

    def familiar(self, bins: Ints) -> Bools:
        """Say which of an image's `bins` lie among the object's colours; all, until known."""
        if self._lessons[OBJECT] < _ACQUAINTED:
            return np.ones(bins.shape, dtype=bool)
        return np.asarray(cv2.blur(np.float32(self.against_all[bins] > 0.5), (3, 3)) > 0.25)

    def learn(self, *bins: Ints) -> None:
        """Take one frame's bins of the object, of its neighbours and of the backdrop."""
        for kind, some in enumerate(bins):
            if len(some) >= 10:
                self._lessons[kind] += 1
                # A few pixels must not claim a whole histogram.
                shares = np.bincount(some, minlength=_LEVELS**3) / max(len(some), 200)
                rate = max(_RATES[kind], 1 / self._lessons[kind])
                self._shares[kind] += rate * (shares - self._shares[kind])
        # Spread along the diagonal of the cube and across it, since shading moves a colour.
        cubes = self._shares.reshape(3 * _LEVELS, _LEVELS, _LEVELS)
        logs = np.log(cv2.sepFilter2D(cubes, -1, _SPREAD, _SPREAD).reshape(3, -1) + _FLOOR)
        self.against_neighbours = logs[OBJECT] - logs[NEIGHBOURS]
        self.against_all = logs[OBJECT] - logs[1:].max(axis=0)
