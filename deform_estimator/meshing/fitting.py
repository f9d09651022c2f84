"""Drawing a coarse mesh's boundary onto the true surface.

The mesher may stray within an envelope, and its flat triangles cut every bulge short. That rounds
corners, dents flat faces and loses volume, which a depth camera would read as a deformation.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial import KDTree

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.mesh import (
    Surface,
    TetMesh,
    area_normals,
    normalised,
    tet_volumes,
    vertex_normals,
)
from deform_estimator.geometry.sampling import oriented_samples

POOREST = 0.35  # no vertex is moved so far that a cell's quality falls below this

_SAMPLES_A_VERTEX = 60
_FAINT_PLANE = 0.1  # of the strongest plane at a vertex; fainter ones do not pull it
_DAMPING = 0.01  # of a vertex's weight in the fit; it keeps vertices from sliding along a face
# Dunavant's six points and weights, which integrate quartics over a triangle.
_POINTS = np.vstack([a + (1 - 3 * a) * np.eye(3) for a in (0.445948490916, 0.091576213510)])
_WEIGHTS = np.repeat([0.223381589678, 0.109951743655], 3)


def quality(vertices: Floats, tets: Ints) -> Floats:
    """Return the mean ratio (t,): 1 for a regular tetrahedron, 0 if flat, negative if inverted."""
    corners, volumes = vertices[tets], tet_volumes(vertices, tets)
    squares = ((corners[:, :, None] - corners[:, None]) ** 2).sum(axis=(1, 2, 3)) / 2
    ratios: Floats = np.sign(volumes) * 12 * np.abs(3 * volumes) ** (2 / 3) / squares
    return ratios


def mean_edge(mesh: TetMesh) -> float:
    """Return the mean length of the boundary's edges."""
    corners = mesh.vertices[mesh.triangles]
    return float(np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).mean())


def fitted(mesh: TetMesh, surface: Surface, envelope: float) -> TetMesh:
    """Move the boundary so that it lies on flat faces, creases and corners, and astride curves.

    It is within `envelope` of the surface, so a much longer step would be onto the wrong part.
    """
    target = _Target(mesh, surface)
    vertices = mesh.vertices
    for stage in (target.projection, *[target.corners] * 2, *[target.least_squares] * 4):
        moves = np.zeros(vertices.shape)
        moves[mesh.surface_vertices] = stage(vertices[mesh.surface_vertices])
        moves[np.linalg.norm(moves, axis=1) > 3 * envelope] = 0
        vertices = moved(vertices, mesh.tets, moves)
    return TetMesh(vertices, mesh.tets)


def moved(vertices: Floats, tets: Ints, moves: Floats) -> Floats:
    """Add `moves` (n, 3), but halve and then drop those that would spoil a tetrahedron."""
    shares = np.ones(len(vertices))
    floor = np.minimum(quality(vertices, tets), POOREST) - 1e-9
    while True:
        steps = moves * shares[:, None]
        spoilt = tets[quality(vertices + steps, tets) < floor]
        if not len(spoilt):
            return vertices + steps
        longest = np.linalg.norm(steps[spoilt], axis=2).argmax(axis=1)
        shares[spoilt[np.arange(len(spoilt)), longest]] /= 2
        shares[shares < 0.2] = 0


class _Target:
    """The true surface as tangent planes. Each stage gives steps for boundary vertices (b, 3)."""

    def __init__(self, mesh: TetMesh, surface: Surface) -> None:
        self.edge = mean_edge(mesh)
        self._triangles = np.searchsorted(mesh.surface_vertices, mesh.triangles)
        count = _SAMPLES_A_VERTEX * len(mesh.surface_vertices)
        self._points, self._normals = oriented_samples(surface, count)
        self._tree = KDTree(self._keys(self._points, self._normals))

    def projection(self, outer: Floats) -> Floats:
        """Step onto the nearest plane."""
        gaps, normals = self._gaps(outer, vertex_normals(outer, self._triangles))
        return gaps[:, None] * normals

    def corners(self, outer: Floats) -> Floats:
        """Step to where the planes around each vertex meet: a face, a crease or a corner."""
        keys = self._keys(outer, vertex_normals(outer, self._triangles))
        distances, owners = KDTree(keys).query(self._tree.data)
        weighted = self._normals * (distances < 1.5 * self.edge)[:, None]
        gaps = np.einsum("ij,ij->i", self._points - outer[owners], self._normals)
        planes, pulls = np.zeros((len(outer), 3, 3)), np.zeros((len(outer), 3))
        np.add.at(planes, owners, weighted[:, :, None] * self._normals[:, None])
        np.add.at(pulls, owners, weighted * gaps[:, None])
        steps: Floats = np.einsum("vij,vj->vi", np.linalg.pinv(planes, _FAINT_PLANE), pulls)
        return steps

    def least_squares(self, outer: Floats) -> Floats:
        """Take a Gauss-Newton step on the squared distance, integrated over the triangles.

        At its minimum the mean signed distance is zero, so the volume is kept too.
        """
        facing = area_normals(outer, self._triangles)
        weights = np.outer(np.linalg.norm(facing, axis=1), _WEIGHTS).ravel()
        gaps, normals = self._gaps(
            (_POINTS @ outer[self._triangles]).reshape(-1, 3),
            np.repeat(normalised(facing), len(_POINTS), axis=0),
        )
        slopes = np.tile(_POINTS, (len(facing), 1))[:, :, None] * normals[:, None]
        columns = 3 * np.repeat(self._triangles, len(_POINTS), axis=0)[:, :, None] + np.arange(3)
        jacobian = sparse.csr_array(
            (slopes.ravel(), columns.ravel(), 9 * np.arange(len(gaps) + 1)), (len(gaps), outer.size)
        )
        hessian = jacobian.T @ sparse.diags(weights) @ jacobian
        damping = _DAMPING * np.repeat(hessian.diagonal().reshape(-1, 3).sum(axis=1), 3)
        steps: Floats = spsolve(
            (hessian + sparse.diags(damping)).tocsc(), jacobian.T @ (weights * gaps)
        )
        return steps.reshape(-1, 3)

    def _gaps(self, points: Floats, facing: Floats) -> tuple[Floats, Floats]:
        """Return how far each point (p, 3) lies below its plane, and that plane's normal."""
        nearest = self._tree.query(self._keys(points, facing))[1]
        normals = self._normals[nearest]
        return np.einsum("ij,ij->i", self._points[nearest] - points, normals), normals

    def _keys(self, points: Floats, normals: Floats) -> Floats:
        # Normals count in the distance, so that the two sides of a thin wall are kept apart.
        return np.hstack([points, 0.15 * self.edge * normals])
