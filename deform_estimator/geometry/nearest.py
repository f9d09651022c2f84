"""How far a point is from a surface."""

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.mesh import Surface, area_normals, normalised


def face_distances(surface: Surface, point: Floats) -> Floats:
    """Return the distance (f,) from `point` (3,) to each triangle."""
    return np.asarray(np.linalg.norm(_offsets(surface, point), axis=1))


def nearest_point(surface: Surface, point: Floats) -> Floats:
    """Return the place (3,) on `surface` that is nearest to `point` (3,)."""
    offsets = _offsets(surface, point)
    return np.asarray(point - offsets[(offsets**2).sum(axis=1).argmin()])


def _offsets(surface: Surface, point: Floats) -> Floats:
    """Return the line (f, 3) to `point` from the nearest place on each triangle."""
    corners = surface.vertices[surface.triangles]
    edges, offsets = np.roll(corners, -1, axis=1) - corners, point - corners
    normals = normalised(area_normals(surface.vertices, surface.triangles))
    along = np.clip((offsets * edges).sum(axis=2) / (edges**2).sum(axis=2), 0, 1)
    from_edges = offsets - along[..., None] * edges
    from_edge = from_edges[np.arange(len(edges)), (from_edges**2).sum(axis=2).argmin(axis=1)]
    from_plane = normals * (offsets[:, 0] * normals).sum(axis=1, keepdims=True)
    above = ((offsets * np.cross(normals[:, None], edges)).sum(axis=2) >= 0).all(axis=1)
    return np.asarray(np.where(above[:, None], from_plane, from_edge))
