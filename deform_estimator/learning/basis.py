"""The principal modes of the shapes, and the linear Gaussian model of the markers."""

from dataclasses import dataclass

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.body import Body
from deform_estimator.core.markers import MarkerLayout
from deform_estimator.errors import DeformError
from deform_estimator.geometry.embedding import marker_embedding
from deform_estimator.geometry.pca import principal_axes

_MOST_FACTORS = 64
_NEGLIGIBLE = 1e-6  # of the largest deviation; the samples are single precision


@dataclass(frozen=True, eq=False)
class Basis:
    """The linear part of a network, and the training samples in its terms."""

    weights: dict[str, Floats]
    coefficients: Floats  # (s, modes)
    moves: Floats  # (s, m, 3) of the markers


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
