"""The dent that two pads make, from elasticity.

The shape prior spreads its belief over every place where a body could be squeezed, so it holds
each one unlikely, and its modes blur it. A gripper tells where and how deep. So the dent is worked
out, and the modes are left with the rest of the shape.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import nnls
from scipy.sparse.linalg import splu

from deform_estimator.core.arrays import Floats
from deform_estimator.core.body import Body
from deform_estimator.core.mesh import normalised
from deform_estimator.geometry.elasticity import linear_elasticity
from deform_estimator.geometry.embedding import Embedder

_STEP = 0.04  # of the size: about the error of a pad's place, over which its slope is taken
_GIVE = 0.01  # of the body's compliance, so that lines in one triangle share their force


class Elastic:
    """A body's response to forces that are in balance."""

    def __init__(self, body: Body) -> None:
        self.mesh, self._embedder = body.mesh, Embedder(body.mesh, candidates=12)
        stiffness, masses, self._moving = linear_elasticity(body)
        # A trace of inertia leaves a free body where it is.
        inertia = sparse.diags(1e-6 / self.mesh.size**2 * masses)
        self._factor = splu(sparse.csc_matrix(stiffness + inertia), "MMD_AT_PLUS_A")

    def pinched(self, ends: Floats) -> tuple[Floats, Floats]:
        """Return the loads and the moves (l, 3 n) as a unit force draws each pair of `ends` in.

        The `ends` (2, l, 3) are unloaded places.
        """
        count, inward = ends.shape[1], normalised(ends[1] - ends[0])
        loads = np.zeros((count, len(self.mesh.vertices), 3))
        for side, force in zip(ends, (inward, -inward), strict=True):
            tied = self._embedder(side)
            loads[np.arange(count)[:, None], tied.indices] += (
                tied.weights[..., None] * force[:, None]
            )
        loads, moves = loads.reshape(count, -1), np.zeros((count, self.mesh.vertices.size))
        moves[:, self._moving] = self._factor.solve(loads[:, self._moving].T).T
        return loads, moves


class Dent:
    """Pads that close along l lines, whose `ends` (2, l, 3) lie on the unloaded surface.

    `sideways` (2, 3) are the directions in which the pads' place is uncertain.
    """

    def __init__(self, elastic: Elastic, ends: Floats, sideways: Floats) -> None:
        loads, moves = elastic.pinched(ends)
        step = _STEP * elastic.mesh.size
        slopes = [
            (elastic.pinched(ends + way)[1] - elastic.pinched(ends - way)[1]) / (2 * step)
            for way in step * sideways
        ]
        self._moves = np.array([moves, *slopes])
        self._widths = np.linalg.norm(ends[1] - ends[0], axis=1)
        compliance = loads @ moves.T
        give = _GIVE * compliance.diagonal().max() + 1e-12
        self._root = np.linalg.cholesky(compliance + give * np.eye(len(loads)))

    def at(self, opening: float) -> Floats:
        """Return the displacements at an `opening`, and their slopes by both ways: (3, n, 3).

        The forces only push, and are those of least energy that leave no line wider than it.
        """
        forces = nnls(self._root.T, np.linalg.solve(self._root, self._widths - opening))[0]
        return np.asarray(forces @ self._moves).reshape(3, -1, 3)
