"""The deformation gradient and the strain of a mesh whose vertices have moved."""

import numpy as np
from scipy.sparse import csr_array

from deform_estimator.core.arrays import Floats
from deform_estimator.core.mesh import TetMesh, tet_volumes

_EQUIVALENT = (2 / 3) ** 0.5  # makes a small stretch at constant volume its own strain


class Deformation:
    """Measures shapes (n, 3) against the unloaded `mesh`, which has t tetrahedra.

    A shape may go on with the further vertices of a refinement, which are left out.
    `slopes` (3 t, n) takes the gradient in each tetrahedron, and `averaging` (n, t) the mean, by
    volume, of the tetrahedra at each vertex.
    """

    def __init__(self, mesh: TetMesh) -> None:
        tets, count = mesh.tets, len(mesh.vertices)
        self._count = count
        inverse = np.linalg.inv(mesh.vertices[tets[:, 1:]] - mesh.vertices[tets[:, :1]])
        slopes = np.concatenate([-inverse.sum(axis=2, keepdims=True), inverse], axis=2)
        places = np.arange(3 * len(tets)).repeat(4), tets.repeat(3, axis=0).ravel()
        self.slopes = csr_array((slopes.ravel(), places), (3 * len(tets), count))
        self.volumes = tet_volumes(mesh.vertices, tets)
        shares = self.volumes.repeat(4)
        shares = shares / np.bincount(tets.ravel(), shares)[tets.ravel()]
        corners = tets.ravel(), np.arange(len(tets)).repeat(4)
        self.averaging = csr_array((shares, corners), (count, len(tets)))

    def strain(self, vertices: Floats) -> Floats:
        """Return the equivalent Green strain sqrt(2/3 E:E), averaged at each vertex (n,)."""
        return np.asarray(self.averaging @ np.linalg.norm(self.green(vertices), axis=1))

    def green(self, vertices: Floats) -> Floats:
        """Return the entries (t, 9) of E = (F'F - I) / 2, scaled to have the strain as norm."""
        transposed = self._transposed(vertices)
        doubled = transposed @ transposed.transpose(0, 2, 1) - np.eye(3)
        return np.asarray(_EQUIVALENT / 2 * doubled.reshape(-1, 9))

    def green_slopes(self, vertices: Floats, jacobian: Floats) -> Floats:
        """Return the derivatives (t, 9, k) of `green`, from those (n, 3, k) of the vertices."""
        changes = self.slopes @ jacobian[: self._count].reshape(self._count, -1)
        halves = self._transposed(vertices)[:, None] @ changes.reshape(-1, 3, *jacobian.shape[1:])
        doubled = halves + halves.transpose(0, 2, 1, 3)
        return np.asarray(_EQUIVALENT / 2 * doubled.reshape(len(doubled), 9, -1))

    def gradients(self, vertices: Floats) -> Floats:
        """Return the deformation gradient F, averaged at each vertex (n, 3, 3)."""
        averaged = self.averaging @ self._transposed(vertices).reshape(-1, 9)
        return np.asarray(averaged.reshape(-1, 3, 3).transpose(0, 2, 1))

    def _transposed(self, vertices: Floats) -> Floats:
        return np.asarray((self.slopes @ vertices[: self._count]).reshape(-1, 3, 3))
