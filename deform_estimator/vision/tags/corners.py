"""A tag's outline to a fraction of a pixel, and the check that it still shows its code."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deform_estimator.core.arrays import Bools, Floats, Pixels
from deform_estimator.optics.camera import Camera
from deform_estimator.vision.sampling import find_edges, sample

_ALONG = np.linspace(0.14, 0.86, 10)  # of a side; blur rounds the corners
_NEXT, _PREVIOUS = np.array([1, 2, 3, 0]), np.array([3, 0, 1, 2])
_OPPOSITE = np.array([2, 3, 0, 1])
_MIN_CONTRAST = 10.0  # grey levels

# Points of the image are complex numbers here, which halves the number of array operations.
Points = NDArray[np.complexfloating[Any, Any]]


def fit_outlines(
    grey: Pixels, corners: Floats, cells: int, camera: Camera | None = None
) -> tuple[Floats, Floats, Floats]:
    """Move rough `corners` (n, 4, 2) to where the four edges meet.

    Return the corners, the centres (n, 2) and two flaws (n, 2): the RMS distance of the worst edge
    from a straight line, and the share of its contrast that the weakest edge lacks. Edges
    are straight only once the `camera`'s lens is taken out.
    """
    starts = _complex(corners)
    sides = starts[:, _NEXT] - starts
    outward = -1j * sides / np.abs(sides)
    cell = np.abs((sides[:, _NEXT] / outward).real) / cells
    reach = (outward * np.minimum(np.maximum(0.9 * cell, 1.5), 6))[..., None].repeat(len(_ALONG), 2)
    points: Points = starts[..., None] + _ALONG * sides[..., None]
    places, heights = find_edges(grey, _real(points), _real(reach))
    points += places * reach
    lens = camera if camera is not None and camera.has_lens else None
    if lens:
        points = _complex(lens.rays(_real(points))[..., :2] * lens.focal)

    weights = heights.astype(float) ** 2 + 1e-6
    weights /= weights.sum(axis=2, keepdims=True)
    middles = (weights * points).sum(axis=2)
    offsets = points - middles[..., None]
    directions = np.exp(0.5j * np.angle((weights * offsets**2).sum(axis=2)))
    errors = (weights * (offsets / directions[..., None]).imag ** 2).sum(axis=2)

    found = np.empty((len(starts), 5), dtype=complex)
    found[:, :4] = _meet(middles, directions, middles[:, _PREVIOUS], directions[:, _PREVIOUS])
    a, b, c, d = found[:, :4].T
    found[:, 4] = _meet(a, c - a, b, d - b)
    pixels = _real(found)
    if lens:
        pixels = lens.project(np.dstack([pixels, np.full(found.shape, lens.focal)]))
    contrast = heights.sum(axis=2)
    flaws = np.sqrt(errors.max(axis=1)), 1 - contrast.min(axis=1) / contrast.max(axis=1)
    return pixels[:, :4], pixels[:, 4], np.array(flaws).T


def shows_code(grey: Pixels, corners: Floats, centres: Floats, codes: Bools) -> Bools:
    """Say which outlines hold their `codes` (n, cells, cells), true where white, in every cell."""
    # The centre divides each diagonal in the ratio of its ends' depths, which gives perspective.
    points, blend = _complex(corners), _cell_blend(codes.shape[1])
    arms = np.abs(points - _complex(centres)[:, None])
    depths = 1 / (1 + arms / arms[:, _OPPOSITE])
    values = sample(grey, _real((depths * points) @ blend / (depths @ blend)))
    white = codes.reshape(len(codes), -1)
    light = (values * white).sum(axis=1) / white.sum(axis=1)
    dark = (values * ~white).sum(axis=1) / (~white).sum(axis=1)
    gap = np.where(white, values, 255).min(axis=1) - np.where(white, 0, values).max(axis=1)
    return np.asarray((light - dark > _MIN_CONTRAST) & (gap > 0.05 * (light - dark)))


@cache
def _cell_blend(cells: int) -> Floats:
    """Return each corner's share (4, cells * cells) in each cell's centre."""
    along = (np.arange(cells) + 0.5) / cells
    u, v = (grid.ravel() for grid in np.meshgrid(along, along))
    return np.array([(1 - u) * (1 - v), u * (1 - v), u * v, (1 - u) * v])


def _meet(first: Points, along_first: Points, second: Points, along_second: Points) -> Points:
    share = ((second - first) / along_second).imag / (along_first / along_second).imag
    return np.asarray(first + along_first * share)


def _complex(pixels: Floats) -> Points:
    return np.ascontiguousarray(pixels, dtype=float).view(complex)[..., 0]


def _real(points: Points) -> Floats:
    return np.ascontiguousarray(points)[..., None].view(float)
