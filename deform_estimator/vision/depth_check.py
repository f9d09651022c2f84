"""Whether a depth reading belongs to its marker, by the marker's size and its last reading."""

import numpy as np

from deform_estimator.core.arrays import Bools, Floats, Ints

_JUMP = 0.025  # of the depth, between two frames
_MEMORY = 15  # frames after which a marker's last good reading no longer counts
_PERSISTENCE = 3  # frames for which all markers must disagree alike
_ALIKE = 0.3  # the log of the largest ratio between dots of one stated size
_WRONG_SIZE = np.log(1.12)
_WRONG_UNIT = np.log(3.0)


class DepthCheck:
    """Rejects readings of a finger or the background, and names a wrong unit or marker size."""

    def __init__(self) -> None:
        self._last: dict[int, tuple[float, float, int]] = {}  # log depth, log size, frame
        self._frame = 0
        self._common: float | None = None  # the log of depth over depth from size
        self._disagreed = 0

    @property
    def size_factor(self) -> float:
        """The markers' true size over their stated one, as far as the depth image shows it."""
        wrong = self._common is not None and abs(self._common) < _WRONG_UNIT
        return float(np.exp(self._common or 0.0)) if wrong else 1.0

    @property
    def wrong_unit(self) -> bool:
        """Whether the depth image is in another unit than it claims."""
        return bool(abs(self._common or 0.0) >= _WRONG_UNIT)

    @property
    def notice(self) -> str:
        """What is wrong with the depth or the markers' size, if anything."""
        if not self._common:
            return ""
        if abs(self._common) < _WRONG_UNIT:
            return (
                f"by the depth image, the markers are {self.size_factor:.1f} times their stated "
                "size. Check the size of the print: a tag's is the side of its black square."
            )
        factor = float(f"{np.exp(self._common):.1g}")
        return (
            f"the depth image has the wrong scale: it reads about {factor:g} "
            "times the distance that the markers' size gives, so it is ignored. Set the camera's "
            "depth unit to 1 mm for 16UC1 or 1 m for 32FC1, and check the markers' size."
        )

    def accept(
        self,
        ids: Ints,
        depths: Floats,
        angles: Floats,
        guesses: Floats,
        spreads: Floats,
        sized: Bools,
    ) -> Bools:
        """Say which `depths` (n,) to use, for markers that span `angles` (n,).

        `guesses` (n,) are depths from elsewhere, or NaN, with relative deviations `spreads` (n,).
        Those that are `sized` come from the marker's stated size.
        """
        self._frame += 1
        ratios = np.log(depths / guesses)
        known = np.isfinite(ratios)
        if known.any():
            best = known & (spreads < 2 * spreads[known].min())
            self._learn(ratios[best], spreads[best], bool(sized[best].all()))
        if self.wrong_unit:
            return np.zeros(len(ids), dtype=bool)
        misfit = np.abs(ratios - sized * (self._common or 0.0))
        good: Bools = np.isfinite(depths) & ~(misfit > 4 * spreads)
        vague = good & (spreads > _ALIKE)
        if vague.sum() >= 3:  # whatever their size, dots are painted much alike
            good &= ~(vague & (np.abs(ratios - np.median(ratios[vague])) > _ALIKE))
        logs, sizes = np.log(depths).tolist(), np.log(depths * angles).tolist()
        for i in np.flatnonzero(good).tolist():
            log, size, frame = self._last.get(int(ids[i]), (logs[i], sizes[i], 0))
            # A marker that really comes nearer also grows.
            jumped = abs(logs[i] - log) > _JUMP and abs(sizes[i] - size) > _JUMP
            if jumped and self._frame - frame <= _MEMORY:
                good[i] = False
            else:
                self._last[int(ids[i])] = logs[i], sizes[i], self._frame
        return good

    def _learn(self, ratios: Floats, spreads: Floats, sized: bool) -> None:
        middle = len(ratios) // 2
        common = float(np.sort(ratios)[middle])
        agreed = (np.abs(ratios - common) < 2 * spreads).sum() >= max(3, 0.75 * len(ratios))
        limit = max(_WRONG_SIZE, 2 * np.sort(spreads)[middle]) if agreed and sized else _WRONG_UNIT
        common = common if abs(common) > limit else 0.0
        differs = abs(common - (self._common or 0.0)) > _WRONG_SIZE / 2
        self._disagreed = self._disagreed + 1 if differs else 0
        if self._common is None or self._disagreed >= _PERSISTENCE:
            self._common, self._disagreed = common, 0
            self._last.clear()
