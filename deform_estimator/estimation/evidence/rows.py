"""What every kind of evidence gives the filter, and the noise that some learn as they go."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.estimation import tuning
from deform_estimator.estimation.filter.view import View

_MEDIAN_TO_DEVIATION = 1.4826
_CAUCHY = 2.385  # deviations at which a residual's weight halves; 95 % efficient for a Gaussian


@dataclass(frozen=True, eq=False)
class Rows:
    """r readings: `residuals` (r,) is read less expected, and `jacobian` (r, d) the latter's slope.

    Both are over the readings' deviations.
    """

    residuals: Floats
    jacobian: Floats

    @staticmethod
    def none(view: View) -> "Rows":
        """Return no readings."""
        return Rows(np.zeros(0), np.zeros((0, len(view.state.values))))

    @staticmethod
    def joined(parts: Sequence["Rows"]) -> "Rows":
        """Return all the readings of some `parts`."""
        residuals = np.concatenate([part.residuals for part in parts])
        return Rows(residuals, np.concatenate([part.jacobian for part in parts]))

    @staticmethod
    def weighted(residuals: Floats, jacobian: Floats, weights: Floats | float) -> "Rows":
        """Return flat rows from `residuals` (...) and `jacobian` (..., d), times `weights`."""
        weights = np.asarray(weights)
        rows = (jacobian * weights[..., None]).reshape(-1, jacobian.shape[-1])
        return Rows((residuals * weights).ravel(), rows)

    def sharing(self, errors: Floats) -> "Rows":
        """Return the rows of readings that also share some `errors`, of these deviations (r, e)."""
        axes, sizes, _ = np.linalg.svd(errors, full_matrices=False)
        taken = axes * (1 - (1 + sizes**2) ** -0.5)
        return Rows(*(each - taken @ (axes.T @ each) for each in (self.residuals, self.jacobian)))


class Evidence(Protocol):
    """Readings whose errors last from frame to frame."""

    def linearise(self, view: View) -> Rows:
        """Return the readings against the state that `view` shows."""


class Noise:
    """The `deviation` of one sensor's residuals, learnt from frames with at least the `fewest`.

    Of fewer, most may be outliers.
    """

    def __init__(self, deviation: float, floor: float, fewest: int = 1) -> None:
        self.deviation, self._floor, self._fewest = max(deviation, floor), floor, fewest
        self.latest = self.deviation

    def weights(self, residuals: Floats, slack: float = 0.0) -> Floats:
        """Return each residual's robust weight over its deviation.

        While the fit is still far off, its residuals are large and set the scale. One
        within `slack` is no outlier, however small the others are.
        """
        self.latest = self.deviation
        if len(residuals) >= self._fewest:
            middle = np.partition(np.abs(residuals), len(residuals) // 2)[len(residuals) // 2]
            self.latest = max(_MEDIAN_TO_DEVIATION * float(middle), self._floor)
        scale = np.hypot(_CAUCHY * max(self.deviation, self.latest), slack)
        weights: Floats = 1 / np.sqrt(1 + (residuals / scale) ** 2) / self.deviation
        return weights

    def learn(self) -> None:
        """Take in the latest residuals, those of a finished fit."""
        self.deviation += tuning.NOISE_RATE * (self.latest - self.deviation)
