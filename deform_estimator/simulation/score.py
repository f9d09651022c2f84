"""The error of a stream's estimates against its truth, and how honest they were about it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.estimate import Status
from deform_estimator.geometry.alignment import rigid_fit

_TOLERATED, _FAR, _WORST_OK = 0.008, 0.075, 0.0375  # of the size


def shape_misses(vertices: Floats, truth: Floats) -> Floats:
    """Return each vertex's distance (n,) from the truth after the best rigid fit."""
    return np.asarray(np.linalg.norm(rigid_fit(vertices, truth).apply(vertices) - truth, axis=1))


def is_wrong(
    vertices: Floats,
    truth: Floats,
    status: str,
    sigma: Floats,
    sigma_shape: Floats | None,
    size: float,
) -> bool:
    """Whether a usable estimate breaks a promise of its sigmas or of its status.

    Without `sigma_shape`, the vertices are in the object's own frame, and get no rigid fit.
    """
    misses = np.linalg.norm(vertices - truth, axis=1)
    bends, sigma_shape = (
        (misses, sigma) if sigma_shape is None else (shape_misses(vertices, truth), sigma_shape)
    )
    beyond_sigma = any(
        np.mean(errors**2) > max((_TOLERATED * size) ** 2, 9 * np.mean(sigmas**2))
        for errors, sigmas in ((misses, sigma), (bends, sigma_shape))
    )
    far = (misses > np.maximum(_FAR * size, 4 * sigma)).any()
    not_ok = status == Status.OK and bends.max() > _WORST_OK * size
    return Status(status).usable and bool(beyond_sigma or far or not_ok)


@dataclass
class Score:
    """Every frame with a shape counts in the error, whatever its status.

    A frame with a sigma is also judged, for an object of this `size`.
    """

    size: float = np.nan
    statuses: Counter[str] = field(default_factory=Counter)
    errors: list[float] = field(default_factory=list)  # each frame's vertex RMSE, in metres
    honesty: list[tuple[float, float, bool]] = field(default_factory=list)

    def add(
        self,
        vertices: Floats | None,
        truth: Floats,
        status: str,
        sigma: Floats | None = None,
        sigma_shape: Floats | None = None,
    ) -> float:
        """Count one frame's `vertices` (n, 3), and return their RMSE; NaN if there is no shape."""
        self.statuses[str(status)] += 1
        if vertices is None or not np.isfinite(vertices).all():
            return float("nan")
        squares = np.square(vertices - truth).sum(axis=1)
        self.errors.append(error := float(np.sqrt(squares.mean())))
        if sigma is not None:
            ratios = squares / sigma**2
            wrong = is_wrong(vertices, truth, status, sigma, sigma_shape, self.size)
            self.honesty.append((ratios.mean(), (ratios <= 9).mean(), wrong))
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
