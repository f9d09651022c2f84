"""Points that ride on a mesh: markers, landmarks and the detailed surface."""

from dataclasses import dataclass

import numpy as np

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.markers import MarkerLayout
from deform_estimator.core.mesh import TetMesh

_PAIRS_PER_CHUNK = 1_000_000


@dataclass(frozen=True, eq=False)
class Embedding:
    """Each of p points as a sum of k mesh vertices: `indices` (p, k) and `weights` (p, k)."""

    indices: Ints
    weights: Floats

    def apply(self, values: Floats) -> Floats:
        """Carry positions or displacements (..., vertices, 3) to the points (..., p, 3)."""
        carried: Floats = np.einsum("pk,...pkc->...pc", self.weights, values[..., self.indices, :])
        return carried

    def spread(self, sigma: Floats) -> Floats:
        """Carry the vertices' deviations (vertices,) to the points (p,), as if fully correlated."""
        return np.asarray((np.abs(self.weights) * sigma[self.indices]).sum(axis=1))


def embed(mesh: TetMesh, points: Floats) -> Embedding:
    """Tie unloaded `points` (p, 3) to the tetrahedra that hold them.

    A point outside follows the tetrahedron that needs the least extrapolation to reach it.
    """
    centre = mesh.vertices.mean(axis=0)
    corners = np.concatenate(
        [mesh.vertices[mesh.tets] - centre, np.ones((len(mesh.tets), 4, 1))], 2
    )
    to_weights = np.linalg.inv(corners)
    to_all_weights = to_weights.transpose(1, 2, 0).reshape(4, -1)
    homogeneous = np.column_stack([points - centre, np.ones(len(points))])
    chosen = np.empty(len(points), dtype=np.int64)
    step = max(1, _PAIRS_PER_CHUNK // len(mesh.tets))
    for start in range(0, len(points), step):
        weights = (homogeneous[start : start + step] @ to_all_weights).reshape(-1, 4, len(corners))
        chosen[start : start + step] = np.abs(weights).sum(axis=1).argmin(axis=1)
    return Embedding(mesh.tets[chosen], np.einsum("pi,pik->pk", homogeneous, to_weights[chosen]))


def marker_embedding(mesh: TetMesh, layout: MarkerLayout) -> Embedding:
    """Tie the object's markers to its mesh."""
    return embed(mesh, layout.positions[: len(layout.on_object)])
