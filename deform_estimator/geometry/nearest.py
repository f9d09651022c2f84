"""How far a point is from a surface."""

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.mesh import Surface, area_normals, normalised


def face_distances(surface: Surface, point: Floats) -> Floats:
    """Return the distance (f,) from `point` (3,) to each triangle."""
    corners = surface.vertices[surface.triangles]
    edges, offsets = np.roll(corners, -1, axis=1) - corners, point - corners
    normals = normalised(area_normals(surface.vertices, surface.triangles))
    along = np.clip((offsets * edges).sum(axis=2) / (edges**2).sum(axis=2), 0, 1)
    to_edges = np.linalg.norm(offsets - along[..., None] * edges, axis=2).min(axis=1)
    above = ((offsets * np.cross(normals[:, None], edges)).sum(axis=2) >= 0).all(axis=1)
    return np.where(above, np.abs((offsets[:, 0] * normals).sum(axis=1)), to_edges)
