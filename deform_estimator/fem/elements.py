"""Linear and quadratic tetrahedra on a mesh: their nodes, shape functions and quadrature."""

from dataclasses import dataclass

import numpy as np

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.mesh import TetMesh, area_normals, tet_volumes

_EDGES = np.array([[0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3]])
_GAUSS_POINTS = (5 - 5**0.5) / 20 + np.eye(4) / 5**0.5  # barycentric; exact to degree 2


@dataclass(frozen=True, eq=False)
class Elements:
    """t elements of a nodes and q quadrature points. The mesh's vertices are the first nodes."""

    mesh: TetMesh
    ends: Ints  # (nodes, 2) the vertices that each node lies halfway between
    cells: Ints  # (t, a)
    gradients: Floats  # (t, q, a, 3) of the shape functions, on the unloaded shape
    weights: Floats  # (t, q) cubic metres
    values: Floats  # (q, a) of the shape functions

    @property
    def positions(self) -> Floats:
        """The unloaded nodes (nodes, 3)."""
        positions: Floats = self.mesh.vertices[self.ends].mean(axis=1)
        return positions

    def masses(self, densities: Floats) -> Floats:
        """Return each node's share (nodes,) of the mass of elements with `densities` (t,)."""
        shares = densities[:, None] * self.weights @ self.values
        return np.bincount(self.cells.ravel(), shares.ravel(), len(self.ends)).astype(np.float64)

    def surface_areas(self) -> Floats:
        """Return each node's share (nodes,) of the boundary's area."""
        mesh, count = self.mesh, len(self.mesh.vertices)
        nodes = mesh.triangles if len(self.ends) == count else self._with_middles(mesh.triangles)
        # A quadratic triangle's diagonal mass, by Hinton's rule, which leaves no node without any.
        shares = np.repeat([1, 16 / 3], 3)[: nodes.shape[1]]
        areas = np.linalg.norm(area_normals(mesh.vertices, mesh.triangles), axis=1)
        parts = np.outer(areas, shares / shares.sum())
        return np.bincount(nodes.ravel(), parts.ravel(), len(self.ends)).astype(np.float64)

    def _with_middles(self, faces: Ints) -> Ints:
        """Return the corners of `faces` (f, 3), then the nodes on their sides, as (f, 6)."""
        count = len(self.mesh.vertices)
        sides = np.sort(faces[:, [[0, 1], [1, 2], [2, 0]]], axis=2) @ [count, 1]
        return np.hstack([faces, count + np.searchsorted(self.ends[count:] @ [count, 1], sides)])

    def nodes_among(self, vertices: Ints) -> Ints:
        """Return the nodes at `vertices` and on the edges between them."""
        chosen = np.zeros(len(self.mesh.vertices), dtype=bool)
        chosen[vertices] = True
        return np.flatnonzero(chosen[self.ends[:, 0]] & chosen[self.ends[:, 1]])

    def load_shares(self, vertices: Ints) -> Floats:
        """Return each node's share (nodes,) of a force spread evenly on the faces of `vertices`.

        Vertices that span no boundary face share it equally.
        """
        shares = np.zeros(len(self.ends))
        faces = self.mesh.triangles[np.isin(self.mesh.triangles, vertices).all(axis=1)]
        areas = np.linalg.norm(area_normals(self.mesh.vertices, faces), axis=1)
        count = len(self.mesh.vertices)
        if len(faces) == 0:
            shares[self.nodes_among(vertices)] = 1
        elif len(self.ends) == count:
            np.add.at(shares, faces, areas[:, None])
        else:  # A quadratic triangle's corners take no part of an even load.
            np.add.at(shares, self._with_middles(faces)[:, 3:], areas[:, None])
        shares /= shares.sum()
        return shares


def make_elements(mesh: TetMesh, quadratic: bool) -> Elements:
    """Return the 10-node or the 4-node elements of `mesh`."""
    cells = mesh.tets.astype(np.int64)
    ends = np.repeat(np.arange(len(mesh.vertices))[:, None], 2, axis=1)
    sides = mesh.vertices[cells[:, 1:]] - mesh.vertices[cells[:, :1]]
    inverse = np.linalg.inv(sides).transpose(0, 2, 1)
    barycentric = np.concatenate([-inverse.sum(axis=1, keepdims=True), inverse], axis=1)
    values: Floats = np.full((1, 4), 0.25)
    slopes: Floats = np.eye(4)[None]
    if quadratic:
        pairs = np.sort(cells[:, _EDGES], axis=2).reshape(-1, 2)
        edges, index = np.unique(pairs, axis=0, return_inverse=True)
        cells = np.column_stack([cells, len(ends) + index.reshape(-1, 6)])
        ends = np.concatenate([ends, edges])
        values, slopes = _quadratic_shapes(_GAUSS_POINTS)
    points = len(values)
    weights = np.repeat(np.abs(tet_volumes(mesh.vertices, mesh.tets))[:, None] / points, points, 1)
    gradients = np.ascontiguousarray(np.einsum("qab,tbc->tqac", slopes, barycentric), np.float64)
    return Elements(mesh, ends, cells, gradients, weights.astype(np.float64), values)


def _quadratic_shapes(points: Floats) -> tuple[Floats, Floats]:
    """Return the values (q, 10) and barycentric slopes (q, 10, 4) at `points` (q, 4)."""
    first, second = _EDGES.T
    unit = np.eye(4)
    values = np.column_stack([points * (2 * points - 1), 4 * points[:, first] * points[:, second]])
    at_corners = (4 * points - 1)[:, :, None] * unit
    at_edges = 4 * (points[:, first, None] * unit[second] + points[:, second, None] * unit[first])
    return values, np.concatenate([at_corners, at_edges], axis=1)
