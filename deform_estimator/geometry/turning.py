"""Large bends in rotation-strain coordinates (Huang and others, 2011).

A linear displacement u stretches whatever it turns. Split its gradient G at each vertex into a
strain S and a rotation vector w, and make that rotation a true one:

    F = exp(w) (I + S)

The shape whose gradient comes nearest to F is the solution of a Poisson problem. It has the strain
of u, however far it bends, so a rod keeps its length. For a small u, it is u.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation

from deform_estimator.core.arrays import Floats
from deform_estimator.core.mesh import TetMesh, normalised
from deform_estimator.geometry.deformation import Deformation

_BATCH = 50  # shapes, which then stay in the processor's cache
_ROWS, _COLUMNS = [2, 0, 1], [1, 2, 0]  # where a cross-product matrix holds its vector
_UNITS = np.eye(9).reshape(9, 3, 3)


class Turning:
    """Turns linear displacements (n, 3) of a `mesh` into large ones, and back."""

    def __init__(self, mesh: TetMesh) -> None:
        self._rest, deformation = mesh.vertices, Deformation(mesh)
        slopes, eye = deformation.slopes, sparse.identity(3)
        self._gradient = sparse.csr_matrix(sparse.kron(deformation.averaging, eye) @ slopes)
        divergence = sparse.csr_matrix(slopes.T @ sparse.diags(deformation.volumes.repeat(3)))
        corners = (deformation.averaging.T > 0) / 4
        self._divergence = sparse.csr_matrix(divergence @ sparse.kron(corners, eye))
        laplacian = divergence @ slopes
        held = laplacian + sparse.diags(1e-12 * laplacian.diagonal())
        self._solve = splu(sparse.csc_matrix(held), "MMD_AT_PLUS_A", diag_pivot_thresh=0).solve
        self._order, self._parents = breadth_first_order(corners.T @ corners, 0)

    def __call__(self, linear: Floats) -> Floats:
        """Return the large displacements (..., n, 3) for `linear` ones."""
        gradients = self._gradients(linear)
        strains, turns = _parts(gradients)
        lacking = _matrices(turns) @ (np.eye(3) + strains) - np.eye(3) - gradients
        return linear + self._integrated(lacking)

    def rates(self, linear: Floats) -> Floats:
        """Return the slopes (n, 9, 9) of F - G by G at `linear` displacements, for `carry`."""
        (strains, turns), (by_strain, by_turn) = _parts(self._gradients(linear)), _parts(_UNITS)
        angles, across = np.linalg.norm(turns, axis=1)[:, None, None] + 1e-6, _crossing(turns)
        right = np.eye(3) - (1 - np.cos(angles)) / angles**2 * across
        right += (angles - np.sin(angles)) / angles**3 * across @ across
        spins = _crossing(by_turn @ right.swapaxes(1, 2)) @ (np.eye(3) + strains)[:, None]
        rates = _matrices(turns)[:, None] @ (by_strain + spins) - _UNITS
        rates = rates.reshape(-1, 3, 3, 3, 3).transpose(0, 4, 3, 2, 1)  # as `_gradient` lays out G
        return np.asarray(rates.reshape(-1, 9, 9))

    def carry(self, rates: Floats, changes: Floats) -> Floats:
        """Return how the large displacements follow small `changes` (n, 3, b) of the linear."""
        count = len(changes)
        gradients = (self._gradient @ changes.reshape(count, -1)).reshape(count, 9, -1)
        moves = self._solve(self._divergence @ (rates @ gradients).reshape(3 * count, -1))
        return np.asarray(changes + (moves - moves.mean(axis=0)).reshape(changes.shape))

    def inverse(self, displacements: Floats) -> Floats:
        """Return linear displacements (s, n, 3) that turn into these, but for a rigid motion."""
        linear = np.empty(displacements.shape, np.float32)
        for first in range(0, len(linear), _BATCH):
            guess = self._unturned(displacements[first : first + _BATCH])
            linear[first : first + _BATCH] = 2 * guess - self._unturned(self(guess))
        return linear

    def turn_over_strain(self, displacements: Floats) -> float:
        """Return how many times more `displacements` (s, n, 3) turn than they strain."""
        strains, turns = _parts(self._gradients(self._unturned(displacements)))
        return float(np.linalg.norm(turns) / np.linalg.norm(strains))

    def _unturned(self, displacements: Floats) -> Floats:
        deformations = np.eye(3) + self._gradients(displacements)
        halves = _quaternions(deformations)
        for vertex in self._order[1:]:  # a turn may pass 180 degrees, so signs follow the mesh
            alike = np.einsum("sc,sc->s", halves[:, vertex], halves[:, self._parents[vertex]])
            halves[:, vertex] *= np.copysign(1, alike)[:, None]
        middle = normalised(halves.mean(axis=1))[:, None]
        frames = Rotation.from_quat(middle[:, 0]).as_matrix()
        vectors = middle[..., 3:] * halves[..., :3] - halves[..., 3:] * middle[..., :3]
        vectors -= np.cross(middle[..., :3], halves[..., :3])
        cosines = np.einsum("snc,snc->sn", halves, np.broadcast_to(middle, halves.shape))
        turns = 2 * np.arccos(cosines.clip(-1, 1))[..., None] * normalised(vectors)
        deformations = frames.swapaxes(1, 2)[:, None] @ deformations
        gradients = _matrices(-turns) @ deformations + _crossing(turns)
        moves = (self._rest + displacements) @ frames - self._rest
        moves -= moves.mean(axis=1, keepdims=True)
        return np.asarray(moves - self._integrated(deformations - gradients))

    def _gradients(self, displacements: Floats) -> Floats:
        """Return the gradients (..., n, 3, 3) of `displacements` (..., n, 3)."""
        count = len(self._rest)
        columns = displacements.reshape(-1, count, 3).swapaxes(0, 1).reshape(count, -1)
        gradients = (self._gradient @ columns).reshape(count, 3, -1, 3).transpose(2, 0, 3, 1)
        return np.ascontiguousarray(gradients).reshape(*displacements.shape, 3)

    def _integrated(self, gradients: Floats) -> Floats:
        """Return the displacements (..., n, 3), without a mean, that come nearest to these."""
        count = len(self._rest)
        columns = gradients.reshape(-1, count, 3, 3).transpose(1, 3, 0, 2).reshape(3 * count, -1)
        moves = self._solve(self._divergence @ columns)
        moves = (moves - moves.mean(axis=0)).reshape(count, -1, 3).swapaxes(0, 1)
        return np.asarray(moves.reshape(gradients.shape[:-1]))


def _parts(gradients: Floats) -> tuple[Floats, Floats]:
    """Return the strains (..., 3, 3) and the rotation vectors (..., 3) of small `gradients`."""
    strains = (gradients + gradients.swapaxes(-1, -2)) / 2
    return strains, (gradients - strains)[..., _ROWS, _COLUMNS]


def _crossing(vectors: Floats) -> Floats:
    matrices = np.zeros((*vectors.shape, 3))
    matrices[..., _ROWS, _COLUMNS], matrices[..., _COLUMNS, _ROWS] = vectors, -vectors
    return matrices


def _matrices(turns: Floats) -> Floats:
    matrices = Rotation.from_rotvec(turns.reshape(-1, 3)).as_matrix()
    return np.asarray(matrices.reshape(*turns.shape, 3))


def _quaternions(deformations: Floats) -> Floats:
    """Return the nearest rotations (..., 4): each is an eigenvector (Bar-Itzhack, 2000)."""
    strains, turns = _parts(deformations)
    traces = np.einsum("...ii", strains)
    outer = np.empty((*traces.shape, 4, 4))
    outer[..., :3, :3] = 2 * strains + (1 - traces)[..., None, None] * np.eye(3)
    outer[..., 3, :3] = outer[..., :3, 3] = 2 * turns
    outer[..., 3, 3] = 1 + traces
    power = outer @ outer
    largest = np.einsum("...ii->...i", power).argmax(axis=-1)[..., None, None]
    return normalised((np.take_along_axis(power, largest, axis=-2) @ power)[..., 0, :])
