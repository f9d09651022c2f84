"""A real sensor's noise never repeats, so readings that do have frozen, whatever their stamp."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from deform_estimator.core.arrays import Floats

_PROOF = 3  # noisy changes; a simulator without noise may repeat itself
_HICCUP = 0.07  # seconds: a slower stream may fill in with its last readings


class Repeats:
    """Watches one stream of readings, whose noise stays below `ripple`."""

    def __init__(self, ripple: float) -> None:
        self._ripple = ripple
        self._last: NDArray[Any] = np.zeros(0)
        self._change: Floats = np.zeros(0)
        self._since, self._noisy = 0.0, 0

    def frozen(self, readings: NDArray[Any], stamp: float) -> bool:
        """Take the next readings, with zero or NaN for none, and say whether they are old news."""
        if readings.tobytes() == self._last.tobytes() and np.nan_to_num(readings).any():
            stuck = stamp - self._since > _HICCUP
            self._noisy *= self._noisy >= _PROOF or not stuck
            return stuck and self._noisy >= _PROOF
        if self._noisy < _PROOF and readings.size == self._last.size:
            last, now = (
                np.nan_to_num(r.astype(np.float32)).ravel() for r in (self._last, readings)
            )
            change = (now - last) * (now * last != 0)
            self._noisy += self._is_noise(change, int(np.count_nonzero(now)))
        self._last, self._since = readings.copy(), stamp
        return False

    def _is_noise(self, change: Floats, count: int) -> bool:
        """Whether many readings have changed a little, and back again. Motion keeps its way."""
        earlier, self._change = self._change, np.sign(change)
        return bool(
            earlier.shape == change.shape
            and -earlier @ self._change > 0.04 * count
            and np.count_nonzero(np.abs(change) > self._ripple) < 0.03 * count
        )
