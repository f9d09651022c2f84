"""Points spread over a surface."""

import numpy as np

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.mesh import Surface, area_normals, cross, normalised
from deform_estimator.geometry.embedding import Embedding

# The steps of the R2 low-discrepancy sequence: powers of the inverse plastic number.
_STEPS = np.array([0.7548776662466927, 0.5698402909980532])


def sample_surface(surface: Surface, count: int) -> tuple[Embedding, Ints]:
    """Return `count` evenly spread points, tied to the vertices, and their triangles."""
    areas = np.linalg.norm(area_normals(surface.vertices, surface.triangles), axis=1)
    rank = np.arange(count) + 0.5
    faces = np.searchsorted(np.cumsum(areas), rank * areas.sum() / count)
    square = rank[:, None] * _STEPS % 1
    folded = np.where(square.sum(axis=1, keepdims=True) > 1, 1 - square, square)
    weights = np.column_stack([1 - folded.sum(axis=1), folded])
    return Embedding(surface.triangles[faces], weights), faces


def oriented_samples(surface: Surface, count: int) -> tuple[Floats, Floats]:
    """Return points (count, 3) spread over a surface, and their unit normals."""
    ties, faces = sample_surface(surface, count)
    normals = normalised(area_normals(surface.vertices, surface.triangles))
    return ties.apply(surface.vertices), normals[faces]


def spread_out(points: Floats, count: int, first: int = 0) -> Ints:
    """Return the indices of up to `count` of `points` (n, d), each farthest from those before."""
    chosen = [first]
    gaps = np.full(len(points), np.inf)
    for _ in range(min(count, len(points)) - 1):
        gaps = np.minimum(gaps, ((points - points[chosen[-1]]) ** 2).sum(axis=1))
        chosen.append(int(gaps.argmax()))
    return np.array(chosen)


def axes_across(directions: Floats) -> Floats:
    """Return right and up (..., 2, 3): unit vectors whose cross product is each unit direction.

    Up is as near to z as it can be, or to y for a direction along z.
    """
    upward = np.where(np.abs(directions[..., 2:]) > 0.99, [0.0, 1.0, 0.0], [0.0, 0.0, 1.0])
    right = normalised(cross(upward, directions))
    return np.stack([right, cross(directions, right)], axis=-2)
