"""Principal component analysis: of samples, and of points in space."""

import numpy as np

from deform_estimator.core.arrays import Floats

_MOST_ROWS = 12_000
_NEGLIGIBLE = 1e-6  # of the largest deviation; the samples are single precision


def principal_axes(rows: Floats, most: int) -> tuple[Floats, Floats]:
    """Return the deviations (k,) and the unit axes (k, d) of centred `rows` (s, d)."""
    rows = rows[:: 1 + len(rows) // _MOST_ROWS].astype(float)
    # A randomised range finder (Halko, Martinsson and Tropp, 2011), so a fine mesh stays cheap.
    span = np.random.default_rng(0).normal(size=(rows.shape[1], min(most + 24, *rows.shape)))
    for _ in range(2):
        span = np.linalg.qr(rows.T @ np.linalg.qr(rows @ span)[0])[0]
    _, values, axes = np.linalg.svd(rows @ span, full_matrices=False)
    count = min(most, int((values > _NEGLIGIBLE * values[0]).sum()))
    return values[:count] / np.sqrt(len(rows)), axes[:count] @ span.T


def in_a_line(points: Floats, thinnest: float = 0.02) -> bool:
    """Tell whether the width of `points` (n, d) is at most `thinnest` times their length.

    By default, whether they are so nearly collinear that a turn about them cannot be seen.
    """
    if len(points) < 3:
        return True
    length, width = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)[:2]
    return bool(width <= thinnest * length)


def plane_normal(points: Floats) -> Floats:
    """Return a unit normal (3,), to either side, of the plane that best fits `points` (n, 3)."""
    return np.asarray(np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2][2])


def can_hold(points: Floats) -> bool:
    """Tell whether fixing `points` (n, 3) stops every rigid motion: three are off one line."""
    return not in_a_line(points, 1e-3)
