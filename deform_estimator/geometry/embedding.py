"""Points that ride on a mesh: markers, landmarks and the detailed surface."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.markers import MarkerLayout
from deform_estimator.core.mesh import TetMesh

_PAIRS_PER_CHUNK = 10_000
_AT_FIRST = 6  # tetrahedra; most points lie in one of so many


@dataclass(frozen=True, eq=False)
class Embedding:
    """Each of p points as a sum of k mesh vertices: `indices` (p, k) and `weights` (p, k)."""

    indices: Ints
    weights: Floats

    def apply(self, values: Floats) -> Floats:
        """Carry positions or displacements (..., vertices, 3) to the points (..., p, 3)."""
        corners = values.take(self.indices, axis=-2)
        carried: Floats = (self.weights[:, None] @ corners)[..., 0, :]
        return carried

    def __getitem__(self, which: Ints) -> "Embedding":
        return Embedding(self.indices.take(which, axis=0), self.weights.take(which, axis=0))

    def spread(self, sigma: Floats) -> Floats:
        """Return the points' deviations (p,), given the vertices' (n,).

        The corners of one tetrahedron err together, so a point outside it errs as they do.
        """
        weights = np.abs(self.weights)
        deviations: Floats = (weights * sigma[self.indices]).sum(axis=1) / weights.sum(axis=1)
        return deviations


class Embedder:
    """Ties points to one mesh, each to the best of its nearest `candidates` tetrahedra."""

    def __init__(self, mesh: TetMesh, candidates: int = 64) -> None:
        self._tets, self._centre = mesh.tets, mesh.vertices.mean(axis=0)
        corners = mesh.vertices[mesh.tets] - self._centre
        homogeneous = np.dstack([corners, np.ones((len(corners), 4))])
        self._to_weights = np.linalg.inv(homogeneous.swapaxes(1, 2))
        self._tree = cKDTree(corners.mean(axis=1))
        self._candidates = min(candidates, len(corners))

    def __call__(self, points: Floats) -> Embedding:
        """Tie unloaded `points` (p, 3). One outside follows the tetrahedron that suits it best."""
        homogeneous = np.column_stack([points - self._centre, np.ones(len(points))])
        chosen, weights = np.empty(len(points), np.int64), np.full((len(points), 4), np.inf)
        for count in sorted({min(_AT_FIRST, self._candidates), self._candidates}):
            outside = np.flatnonzero(np.abs(weights) @ np.ones(4) > 1 + 1e-9)
            for some in np.array_split(outside, 1 + len(outside) * count // _PAIRS_PER_CHUNK):
                chosen[some], weights[some] = self._best(homogeneous[some], count)
        return Embedding(self._tets[chosen], weights)

    def _best(self, homogeneous: Floats, count: int) -> tuple[Ints, Floats]:
        near = self._tree.query(homogeneous[:, :3], count)[1].reshape(-1, count)
        maps = self._to_weights.take(near, axis=0).reshape(-1, 4 * count, 4)
        weights = (maps @ homogeneous[..., None]).reshape(-1, count, 4)
        best = np.arange(len(near)), (np.abs(weights) @ np.ones(4)).argmin(axis=1)
        return near[best], weights[best]


def embed(mesh: TetMesh, points: Floats) -> Embedding:
    """Tie unloaded `points` (p, 3) to the tetrahedra that hold them."""
    return Embedder(mesh)(points)


def gradient_weights(mesh: TetMesh, embedding: Embedding) -> Floats:
    """Return (p, 4, 3): the slope of each point's weights as its unloaded place moves."""
    corners = mesh.vertices[embedding.indices]
    corners = np.dstack([corners - corners[:, :1], np.ones((len(corners), 4))])
    slopes: Floats = np.linalg.inv(corners)[:, :3].transpose(0, 2, 1)
    return slopes


def marker_embedding(mesh: TetMesh, layout: MarkerLayout) -> Embedding:
    """Tie the object's markers to its mesh."""
    return embed(mesh, layout.positions[: len(layout.on_object)])
