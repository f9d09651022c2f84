"""The deformed surface as planners want it: a closed mesh, and a cloud with normals."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.estimate import Estimate
from deform_estimator.core.mesh import Surface, TetMesh, area_normals, normalised, vertex_normals
from deform_estimator.core.model import Model
from deform_estimator.geometry.embedding import Embedding, embed
from deform_estimator.geometry.sampling import sample_surface

PADDING_SIGMAS = 2.0
_LONGEST_MITRE = 2.5


class PlannerSurface:
    """A model's detailed surface if it has a closed one, else the boundary of its mesh."""

    def __init__(self, model: Model, points: int = 3000) -> None:
        mesh = model.body.mesh
        self.unloaded, ties = _outer_surface(mesh)
        known = self.unloaded.deviations
        self.deviations = np.zeros(len(ties.indices)) if known is None else known  # of its shape
        rows = np.repeat(np.arange(len(ties.indices)), ties.indices.shape[1])
        shape = (len(ties.indices), len(mesh.vertices))
        self._carry = csr_array((ties.weights.ravel(), (rows, ties.indices.ravel())), shape)
        self._cloud, _ = sample_surface(self.unloaded, points)

    def carry(self, values: Floats) -> Floats:
        """Carry values (vertices,) or (vertices, c) from the mesh to the surface's vertices."""
        return np.asarray(self._carry @ values)

    def vertices(self, estimate: Estimate) -> Floats:
        """Return the surface's deformed vertices (n, 3)."""
        return self.carry(estimate.vertices)

    def sigma(self, estimate: Estimate, guess: bool = True) -> Floats:
        """Return the uncertainty (n,) of the surface's vertices, with or without a `guess`'s."""
        return np.asarray(np.maximum(self._spread @ estimate.sigma, guess * self.deviations))

    def mesh(self, estimate: Estimate, padded: bool = False) -> Surface:
        """Return the closed surface; if `padded`, moved outward by twice the uncertainty."""
        vertices, triangles = self.vertices(estimate), self.unloaded.triangles
        if padded:
            offsets = PADDING_SIGMAS * self.sigma(estimate) * self._mitres
            vertices = vertices + offsets[:, None] * vertex_normals(vertices, triangles)
        return Surface(vertices, triangles)

    def points(self, estimate: Estimate) -> tuple[Floats, Floats]:
        """Return points (p, 3) all over the surface, and their outward unit normals (p, 3)."""
        return oriented_points(self._cloud, self.vertices(estimate))

    @cached_property
    def _spread(self) -> csr_array:
        """Extrapolation has negative weights, which must not cancel uncertainty."""
        return abs(self._carry)

    @cached_property
    def _mitres(self) -> Floats:
        """How much farther (n,) a vertex on an edge must move, for its faces to move by one."""
        vertices, triangles = self.unloaded.vertices, self.unloaded.triangles
        faces = normalised(area_normals(vertices, triangles))
        cosines = np.einsum("fkc,fc->fk", vertex_normals(vertices, triangles)[triangles], faces)
        least = np.ones(len(vertices))
        np.minimum.at(least, triangles, cosines)
        return 1 / np.maximum(least, 1 / _LONGEST_MITRE)


def oriented_points(points: Embedding, vertices: Floats) -> tuple[Floats, Floats]:
    """Return the positions (p, 3) and unit normals (p, 3) of points tied to triangles."""
    return points.apply(vertices), normalised(area_normals(vertices, points.indices))


def _outer_surface(mesh: TetMesh) -> tuple[Surface, Embedding]:
    if mesh.skin is not None and _is_closed(mesh.skin.triangles):
        return mesh.skin, embed(mesh, mesh.skin.vertices)
    used = mesh.surface_vertices
    boundary = Surface(mesh.vertices[used], np.searchsorted(used, mesh.triangles))
    return boundary, Embedding(used[:, None], np.ones((len(used), 1)))


def _is_closed(triangles: Ints) -> bool:
    """Tell whether each edge is walked as often one way as the other."""
    starts = triangles.astype(np.int64)
    ends = np.roll(starts, 1, axis=1)
    return np.array_equal(np.sort(starts << 32 | ends, None), np.sort(ends << 32 | starts, None))
