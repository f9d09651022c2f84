"""A real sensor's noise never repeats, so an image that does has frozen, whatever its stamp."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_STRIDE = 7  # pixels between those that are compared
_NOISY = 0.3  # of the readings change from image to image, if there is noise
_PROOF = 5  # such images in a row; a simulator without noise may repeat itself
_HICCUP = 0.07  # seconds: a slower stream may fill in with its last image


class Repeats:
    """Watches one stream of images, in colour or depth."""

    def __init__(self) -> None:
        self._last: NDArray[Any] = np.zeros(0)
        self._since, self._noisy = 0.0, 0

    def frozen(self, image: NDArray[Any], stamp: float) -> bool:
        """Take the next image, and say whether it is old news."""
        last, sample = self._last, np.nan_to_num(image[::_STRIDE, ::_STRIDE])
        changed = np.count_nonzero(sample != last) if sample.shape == last.shape else sample.size
        if self._noisy < _PROOF:
            noisy = changed > _NOISY * np.count_nonzero(sample)
            self._noisy = self._noisy + 1 if noisy else 0
        if changed or not sample.any():
            self._last, self._since = sample, stamp
        return self._noisy >= _PROOF and stamp - self._since > _HICCUP
