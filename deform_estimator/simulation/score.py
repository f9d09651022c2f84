"""The error of a stream's estimates against its truth, and how honest they were about it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from deform_estimator.core.arrays import Floats

# For an object of the bar's size, and in proportion for others.
_BAR, _TOLERATED, _WORST_OK = 0.266, 0.002, 0.010


@dataclass
class Score:
    """Every frame with a shape counts in the error, whatever its status.

    A usable frame is confidently wrong if its RMSE exceeds both 2 mm and three times its RMS sigma.
    So is an `ok` frame with a vertex over 10 mm off. Both lengths scale with the object's `size`.
    """

    size: float = _BAR
    statuses: Counter[str] = field(default_factory=Counter)
    errors: list[float] = field(default_factory=list)  # each frame's vertex RMSE, in metres
    honesty: list[tuple[float, float, bool]] = field(default_factory=list)

    def add(
        self, vertices: Floats | None, truth: Floats, status: str, sigma: Floats | None = None
    ) -> float:
        """Count one frame's `vertices` (n, 3), and return their RMSE; NaN if there is no shape."""
        self.statuses[str(status)] += 1
        if vertices is None or not np.isfinite(vertices).all():
            return float("nan")
        squares, scale = np.square(vertices - truth).sum(axis=1), self.size / _BAR
        self.errors.append(error := float(np.sqrt(squares.mean())))
        if sigma is not None:
            wrong = error > max(scale * _TOLERATED, 3 * np.sqrt(np.mean(sigma**2)))
            wrong = (wrong and status == "degraded") or (
                status == "ok" and (wrong or squares.max() > (scale * _WORST_OK) ** 2)
            )
            ratios = squares / sigma**2
            self.honesty.append((ratios.mean(), (ratios <= 9).mean(), bool(wrong)))
        return error

    def summary(self) -> dict[str, Any]:
        """Return the figures by name."""
        errors, frames = 1000 * np.array(self.errors or [np.nan]), self.statuses.total()
        figures = {
            "frames": frames,
            "frames_without_shape": frames - len(self.errors),
            "rmse_vertex_mm": float(np.sqrt(np.square(errors).mean())),
            "worst_frame_mm": float(errors.max()),
            "statuses": dict(self.statuses),
            "usable": (self.statuses["ok"] + self.statuses["degraded"]) / max(frames, 1),
        }
        if not self.honesty:
            return figures
        ratios, within, wrong = np.transpose(self.honesty)
        return figures | {
            "error_over_sigma": float(np.sqrt(ratios.mean())),
            "within_three_sigmas": float(within.mean()),
            "confidently_wrong": float(wrong.sum() / frames),
        }
