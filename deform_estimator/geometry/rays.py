"""Where rays meet a surface."""

from dataclasses import dataclass

import numpy as np

from deform_estimator.core.arrays import Bools, Floats, Ints
from deform_estimator.core.mesh import Surface, cross

_PAIRS_PER_CHUNK = 500_000
_ROUNDING = 1e-12  # so that a ray through an edge or a vertex meets the triangles around it


@dataclass(frozen=True, eq=False)
class Hits:
    """Where r rays first meet a surface. A miss has face -1, NaN weights and infinite distance."""

    faces: Ints  # (r,)
    weights: Floats  # (r, 3) of the face's corners
    distances: Floats  # (r,) in lengths of each ray's direction


def cast(surface: Surface, origins: Floats, directions: Floats, leaving: bool = False) -> Hits:
    """Return where rays first enter the solid, or, if `leaving`, first leave it.

    `origins` and `directions` are (r, 3), or (3,) for all rays. The test is on which side of each
    edge a ray passes, from their Plücker coordinates.
    """
    origins, directions = np.broadcast_arrays(np.atleast_2d(origins), directions)
    centre = surface.vertices.mean(axis=0)
    corners, origins = surface.vertices[surface.triangles] - centre, origins - centre
    tails, heads = corners[:, [1, 2, 0]], corners[:, [2, 0, 1]]
    edges = np.concatenate([cross(tails, heads), heads - tails], axis=2)
    by_edge = np.ascontiguousarray(edges.transpose(1, 2, 0)) * (1 if leaving else -1)
    rays = np.column_stack([directions, cross(origins, directions)])
    squares = np.square(directions).sum(axis=1)
    margins = -_ROUNDING * np.square(corners).max() * np.sqrt(squares)[:, None]

    count = len(rays)
    hits = Hits(np.full(count, -1), np.full((count, 3), np.nan), np.full(count, np.inf))
    step = max(1, _PAIRS_PER_CHUNK // len(corners))
    for low in range(0, count, step):
        sides = rays[low : low + step] @ by_edge
        ray, face = np.nonzero((sides >= margins[low : low + step]).all(axis=0))
        shares = sides[:, ray, face].T
        ray += low
        across = shares.sum(axis=1) > -3 * margins[ray, 0]  # and not along the face
        ray, face, shares = ray[across], face[across], shares[across]
        weights = shares / shares.sum(axis=1, keepdims=True)
        offsets = np.einsum("hk,hkc->hc", weights, corners[face]) - origins[ray]
        distances = (offsets * directions[ray]).sum(axis=1) / squares[ray]
        ahead = np.flatnonzero(distances > 0)
        ahead = ahead[np.argsort(distances[ahead])]
        ray, first = np.unique(ray[ahead], return_index=True)
        first = ahead[first]
        hits.faces[ray], hits.weights[ray] = face[first], weights[first]
        hits.distances[ray] = distances[first]
    return hits


def hides(surface: Surface, points: Floats, slack: Floats | float = 0.0) -> Bools:
    """Say which `points` (p, 3) lie more than `slack` in z behind the surface, seen from 0."""
    return cast(surface, np.zeros(3), points).distances < 1 - slack / points[:, 2]
