"""The object's look: a colour at each point of its skin, and the colours of what is around it.

A colour is its log brightness and two log ratios of its channels. Light and shade change the first
and hardly the others, so the first is allowed to differ more.
"""

from copy import copy

import cv2
import numpy as np

from deform_estimator.core.arrays import Bools, Floats, Ints, Pixels
from deform_estimator.estimation import tuning

_LOGS = np.log(np.arange(256, dtype=np.float32) + 12)  # the offset keeps black from being noise
BLACK = _LOGS[0] + 0.01  # a log brightness
_AXES = np.array([[1 / 3, 1 / 3, 1 / 3], [0, -1, 1], [1, -0.5, -0.5]], np.float32)  # from BGR
_LEVELS, _LOWEST, _STEPS = (14, 28, 28), np.array([2.5, -1.4, -1.7]), np.array([0.22, 0.11, 0.11])
_TO_STEPS = np.column_stack([1 / _STEPS, -_LOWEST / _STEPS]).astype(np.float32)
_BLURS = [  # of a histogram: one step along each axis
    np.exp(-(np.subtract.outer(levels, levels) ** 2) / 1.5) / 2.17
    for levels in (np.arange(count, dtype=np.float32) for count in _LEVELS)
]


def colours_of(pixels: Pixels) -> Floats:
    """Return the colours (h, w, 3) of BGR `pixels` (h, w, 3)."""
    return np.asarray(cv2.transform(cv2.LUT(pixels, _LOGS), _AXES))


def bins_of(colours: Floats) -> Ints:
    """Return the bins (...) of `colours` (..., 3)."""
    steps = (_TO_STEPS[:, :1] * colours.reshape(-1, 3).T + _TO_STEPS[:, 1:]).astype(np.intp)
    bins = np.ravel_multi_index(tuple(steps), _LEVELS, mode="clip")
    return np.reshape(bins, colours.shape[:-1])


def unlike_most(colours: Floats, among: Bools) -> Bools:
    """Say which `colours` (..., 3) lie far outside the spread of most of those `among` them."""
    usual = colours[among]
    if not len(usual):
        return among
    low, high = np.quantile(usual[:: 1 + len(usual) // 1000], [0.25, 0.75], axis=0)
    apart = (colours - (low + high) / 2) / np.hypot(high - low, tuning.TABLE_GRAIN)
    return np.asarray(np.einsum("...c,...c->...", apart, apart) > tuning.OFF_THE_TABLE**2)


class Look:
    """The `colours` (p, 3) of a skin's points, NaN until seen, as one camera shows them.

    The colours that the model has `given` (p, 3) were seen in another light, and are a hint.
    """

    def __init__(self, given: Floats) -> None:
        self._given, self.colours = given, np.full_like(given, np.nan)
        self._lessons = np.zeros(len(given))
        self._around = np.zeros((2, np.prod(_LEVELS)), np.float32)
        self._frames = np.zeros(2)
        self._summarise()

    @property
    def known(self) -> bool:
        """Whether enough of the surface has been seen to tell it from another."""
        return bool(np.isfinite(self.colours[:, 0]).sum() >= 30)

    def odds(self, bins: Ints) -> tuple[Floats, Floats, Bools]:
        """Return the log odds that colours are the object's and not a neighbour's.

        Also return the odds against anything around it, and whether the object has them at all.
        """
        own, neighbours, backdrop = self._shares.take(bins, axis=1) + np.float32(tuning.RARE_COLOUR)
        against_all = np.log(own / np.maximum(neighbours, backdrop))
        return (
            np.log(own / neighbours),
            against_all,
            (own > 1.5 * tuning.RARE_COLOUR) | (not self.known),
        )

    def differs(self, points: Ints, colours: Floats) -> Bools:
        """Say which of the skin's `points` were seen before, in other `colours` than these."""
        hinted = (self._lessons[points] <= 1) & np.isfinite(self._given[points, 0])
        before = np.where(hinted[:, None], self._given[points], self.colours[points])
        return np.asarray(np.square((colours - before) / tuning.LIGHT).sum(axis=1) > 1)

    def likeness(self, points: Ints, colours: Floats) -> float:
        """Return from 0 to 1 how well `colours` show the pattern given to the skin's `points`."""
        both = np.isfinite(self._given[points, 0])
        if both.sum() < 30:
            return 0.0
        given, seen = (
            each - each.mean(axis=0) for each in (self._given[points][both], colours[both])
        )
        plain = both.sum() * tuning.PLAIN_SURFACE**2
        scale = np.sqrt((np.vdot(given, given) + plain) * (np.vdot(seen, seen) + plain))
        return float(both.mean() * max(np.vdot(given, seen), 0) / scale)

    def learnt(self, points: Ints, colours: Floats, neighbours: Ints, backdrop: Ints) -> "Look":
        """Return the look after seeing the skin's `points`, and the bins of what is around them."""
        look = copy(self)
        look.colours, look._lessons = self.colours.copy(), self._lessons.copy()
        look._around, look._frames = self._around.copy(), self._frames.copy()
        look._lessons[points] = np.minimum(self._lessons[points] + 1, tuning.LOOK_MEMORY)
        before = np.nan_to_num(self.colours[points])
        look.colours[points] = before + (colours - before) / look._lessons[points, None]
        for kind, bins in enumerate((neighbours, backdrop)):
            look._frames[kind] += 1
            rate = max(tuning.SURROUNDINGS_RATES[kind], 1 / look._frames[kind])
            look._around[kind] += rate * (_histogram(bins) - self._around[kind])
        look._summarise()
        return look

    def _summarise(self) -> None:
        own = _histogram(bins_of(self.colours[np.isfinite(self.colours[:, 0])]))
        cubes = np.vstack([own, self._around], dtype=np.float32).reshape(3, *_LEVELS)
        cubes = (_BLURS[1] @ cubes @ _BLURS[2]).reshape(3, _LEVELS[0], -1)
        self._shares = (_BLURS[0] @ cubes).reshape(3, -1) * self.known


def _histogram(bins: Ints) -> Floats:
    """A few pixels must not claim a whole histogram."""
    return np.bincount(bins, minlength=np.prod(_LEVELS)) / max(len(bins), 200)
