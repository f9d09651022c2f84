"""Principal component analysis."""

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
