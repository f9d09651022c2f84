"""Boxes."""

from collections.abc import Sequence

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.mesh import Surface, normalised
from deform_estimator.geometry.sampling import axes_across

_CORNERS = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)], dtype=float)
_QUADS = np.array(
    [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
)
_TRIANGLES = _QUADS[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def axes_about(normal: Floats) -> Floats:
    """Return the rows right, down and inward (3, 3) of an upright face with this `normal`."""
    outward = normalised(normal)
    right, up = axes_across(outward)
    return np.array([right, -up, -outward])


def box(axes: Floats, lower: Floats, upper: Floats) -> Surface:
    """Return the box from `lower` (3,) to `upper` (3,) along the right-handed rows of `axes`."""
    return Surface(((upper + lower) / 2 + _CORNERS * (upper - lower) / 2) @ axes, _TRIANGLES)


def join(parts: Sequence[Surface]) -> Surface:
    """Return the parts as one surface."""
    starts = np.cumsum([0, *(len(part.vertices) for part in parts[:-1])])
    return Surface(
        np.concatenate([part.vertices for part in parts]),
        np.concatenate([part.triangles + start for part, start in zip(parts, starts, strict=True)]),
    )
