"""The depth at a marker's centre, from a smooth surface fitted over its whole patch."""

import cv2
import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.optics.images import Depth, depth_in_metres

_SIDE = 9
_GRID = np.stack(np.meshgrid(*[np.linspace(-0.9, 0.9, _SIDE)] * 2), axis=2).reshape(-1, 2)
_CORE = np.abs(_GRID).max(axis=1) < 0.3
_INDEX = np.arange(_SIDE**2).reshape(_SIDE, _SIDE)
_PAIRS = np.array([[_INDEX.T[a:b].ravel(), _INDEX[a:b].ravel()] for a, b in ((0, -2), (2, None))])
_SIGNS = np.array([[1.0, -1.0], [-1.0, 1.0]])
_RIDGE = 1e-6 * np.eye(6)
_MIN_RADIUS = 4.0  # pixels
_MIN_VALID = 0.4  # of the patch; the black of a tag often gives no reading
_MAX_STRAY = 0.12  # of the readings; more means that an outline or a finger crosses the patch
_MAX_ROUGHNESS = 0.012  # of the depth
_MAX_SLOPE = 5.0  # 79 degrees from the image plane


def patch_depths(depth: Depth, pixels: Floats, axes: Floats, focal: float) -> tuple[Floats, Floats]:
    """Return the depths (n,) at `pixels` (n, 2) and their random errors (n,), in metres.

    `depth` is in metres, or uint16 millimetres. `axes` (n, 2, 2) span each patch.
    A patch that is not one smooth surface gives NaN.
    """
    radii = np.hypot(axes[..., 0], axes[..., 1])
    axes = axes * np.maximum(_MIN_RADIUS / radii, 1)[..., None]
    places = np.rint(pixels[..., None] + axes.transpose(0, 2, 1) @ _GRID.T)
    x, y = places.astype(np.float32).transpose(1, 0, 2)
    values = cv2.remap(depth, x, y, cv2.INTER_NEAREST)  # zero outside the image
    values = (depth_in_metres(values) if depth.dtype == np.uint16 else values).astype(float)
    valid = (values > 0) & (values < np.inf)
    values[~valid] = np.nan

    # A plane from medians starts the fit, since a second surface cannot tilt it.
    slopes = _median(values[:, _PAIRS[1]] - values[:, _PAIRS[0]]) / (_GRID[2, 0] - _GRID[0, 0])
    level = values - slopes @ _GRID.T
    middle = _median(level)
    errors = np.abs(level - middle[:, None])
    kept = errors <= (5 * _median(errors) + 0.004 * middle)[:, None]

    terms = np.ones((len(values), 6, len(_GRID)))
    terms[:, 1:3] = _inverse_transposed(axes) @ (places - pixels[..., None])
    terms[:, 3:5] = terms[:, 1:3] ** 2
    terms[:, 5] = terms[:, 1] * terms[:, 2]
    weighted, terms = terms * kept[:, None], terms.transpose(0, 2, 1)
    covariance = np.linalg.inv(weighted @ terms + _RIDGE)
    offsets = np.where(kept, values - middle[:, None], 0)[..., None]
    fit = covariance @ (weighted @ offsets)
    residuals = (offsets - terms @ fit)[..., 0] * kept
    count = kept.sum(axis=1)
    roughness = np.sqrt((residuals**2).sum(axis=1) / np.maximum(count - 6, 1))
    depths = middle + fit[:, 0, 0]

    # Stereo cameras smooth their noise, so that neighbours are not independent readings.
    rows = residuals.reshape(-1, _SIDE, _SIDE)
    alike = (rows[:, 1:] * rows[:, :-1]).sum(axis=(1, 2)) / ((rows**2).sum(axis=(1, 2)) + 1e-18)
    alike = np.minimum(np.maximum(1.5 * (alike + 0.05), 0), 0.8)
    sigmas = roughness * np.sqrt(covariance[:, 0, 0]) * (1 + alike) / (1 - alike)
    steepness = np.abs(fit[:, 1:3, 0]) / np.maximum(radii, _MIN_RADIUS) * focal
    good = (count >= _MIN_VALID * len(_GRID)) & (count >= (1 - _MAX_STRAY) * valid.sum(axis=1))
    good &= (covariance[:, 0, 0] < 0.5) & (2 * (valid & ~kept)[:, _CORE].sum(axis=1) < _CORE.sum())
    good &= (roughness < _MAX_ROUGHNESS * depths) & (steepness.max(axis=1) < _MAX_SLOPE * depths)
    return np.where(good, depths, np.nan), sigmas


def _inverse_transposed(matrices: Floats) -> Floats:
    """Of matrices (n, 2, 2), at a fraction of LAPACK's overhead."""
    cofactors = matrices[:, ::-1, ::-1] * _SIGNS
    return np.asarray(cofactors / (matrices * cofactors)[:, :1].sum(axis=2, keepdims=True))


def _median(values: Floats) -> Floats:
    """Return the median along the last axis without its NaNs; np.nanmedian is 20 times slower."""
    rows = np.sort(values.reshape(-1, values.shape[-1]))
    middle = np.isfinite(rows).sum(axis=1) // 2
    return np.asarray(rows[np.arange(len(rows)), middle].reshape(values.shape[:-1]))
