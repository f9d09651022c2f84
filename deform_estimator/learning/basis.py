"""The principal modes of the shapes, and the linear Gaussian model of the markers."""

from dataclasses import dataclass

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.body import Body
from deform_estimator.core.markers import MarkerLayout
from deform_estimator.errors import DeformError
from deform_estimator.geometry.embedding import marker_embedding

_MOST_FACTORS = 64
_MOST_ROWS = 12_000
_NEGLIGIBLE = 1e-6  # of the largest deviation; the samples are single precision


@dataclass(frozen=True, eq=False)
class Basis:
    """The linear part of a network, and the training samples in its terms."""

    weights: dict[str, Floats]
    coefficients: Floats  # (s, modes)
    moves: Floats  # (s, m, 3) of the markers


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


def fit_basis(
    body: Body, layout: MarkerLayout, displacements: Floats, modes: int, noise: float
) -> Basis:
    """Fit up to `modes` modes to `displacements` (s, vertices, 3), for markers with `noise`."""
    markers = marker_embedding(body.mesh, layout)
    mean = displacements.mean(axis=0, dtype=float).astype(np.float32)
    shapes = (displacements - mean).reshape(len(displacements), -1)
    moves = markers.apply(displacements)
    marker_mean = markers.apply(mean)
    centred = (moves - marker_mean).reshape(len(moves), -1)
    if np.abs(centred).max() <= _NEGLIGIBLE * body.mesh.size:
        raise DeformError("no marker moves in the data set; put the markers away from the clamp")

    axes = principal_axes(shapes, modes)[1].astype(np.float32)
    axes.reshape(len(axes), -1, 3)[:, body.fixed] = 0
    coefficients = shapes @ axes.T
    deviations, marker_axes = principal_axes(centred, _MOST_FACTORS)
    factors = centred @ marker_axes.T / deviations
    weights = {
        "noise": np.array(noise),
        "mean": mean,
        "modes": axes,
        "marker_mean": marker_mean,
        "marker_modes": markers.apply(axes.reshape(len(axes), -1, 3)).reshape(len(axes), -1),
        "loadings": marker_axes.T * deviations,
        "linear": np.linalg.lstsq(factors, coefficients, rcond=None)[0],
    }
    return Basis(weights, coefficients, moves)
