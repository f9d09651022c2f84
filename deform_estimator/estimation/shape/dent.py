"""The dent that two pads make, from elasticity.

The shape prior spreads its belief over every place where a body could be squeezed, so it holds
each one unlikely, and its modes blur it. A gripper tells where and how deep. So the dent is worked
out, and the modes are left with the rest of the shape.
"""

import numpy as np
import scipy  # which loads optimize only when it is used
from scipy import sparse
from scipy.sparse.linalg import splu

from deform_estimator.core.arrays import Floats
from deform_estimator.core.body import Body
from deform_estimator.core.mesh import normalised
from deform_estimator.estimation import tuning
from deform_estimator.geometry.elasticity import linear_elasticity
from deform_estimator.geometry.embedding import Embedder

_BOWING = np.array([-0.5, -0.5, 1.0])  # the forces on the ends of a line, and on its middle


class Elastic:
    """A body's response to forces that are in balance."""

    def __init__(self, body: Body) -> None:
        self.mesh, self._embedder = body.mesh, Embedder(body.mesh, candidates=12)
        stiffness, masses, self._moving = linear_elasticity(body)
        # A trace of inertia leaves a free body where it is.
        inertia = sparse.diags(1e-6 / self.mesh.size**2 * masses)
        self._factor = splu(sparse.csc_matrix(stiffness + inertia), "MMD_AT_PLUS_A")

    def __deepcopy__(self, memo: object) -> "Elastic":
        return self  # it never changes, and its factor cannot be copied

    def loaded(self, places: Floats, forces: Floats) -> tuple[Floats, Floats]:
        """Return the loads and the moves (l, 3 n) of l sets of `forces` at `places` (k, l, 3)."""
        count = places.shape[1]
        loads = np.zeros((count, len(self.mesh.vertices), 3))
        for some, force in zip(places, np.broadcast_to(forces, places.shape), strict=True):
            tied = self._embedder(some)
            loads[np.arange(count)[:, None], tied.indices] += (
                tied.weights[..., None] * force[:, None]
            )
        flat, moves = loads.reshape(count, -1), np.zeros((count, self.mesh.vertices.size))
        moves[:, self._moving] = self._factor.solve(flat[:, self._moving].T).T
        return flat, moves


class Dent:
    """Pads that close along l lines, whose `ends` (2, l, 3) lie on the unloaded surface.

    `sideways` (2, 3) are the directions along the pads. The pads' place is uncertain in both, and
    a hard squeeze may buckle the material between them in both.
    """

    def __init__(self, elastic: Elastic, ends: Floats, sideways: Floats) -> None:
        pinch, step = normalised(ends[::-1] - ends), tuning.DENT_STEP * elastic.mesh.size
        loads, moves = elastic.loaded(ends, pinch)
        slopes, bows = [], []
        for way in sideways:
            ahead, behind = (
                elastic.loaded(ends + shift * way, pinch)[1] for shift in (step, -step)
            )
            slopes.append((ahead - behind) / (2 * step))
            places = np.array([*ends, ends.mean(axis=0)])
            load, bow = np.mean(elastic.loaded(places, _BOWING[:, None, None] * way), axis=1)
            bows.append(bow / (load @ bow + 1e-12))
        self._moves, self._bows = np.array([moves, *slopes]), np.array(bows)
        self._widths = np.linalg.norm(ends[1] - ends[0], axis=1)
        compliance = loads @ moves.T
        give = tuning.DENT_GIVE * compliance.diagonal().max() + 1e-12
        self._root = np.linalg.cholesky(compliance + give * np.eye(len(loads)))

    def at(self, opening: float) -> Floats:
        """Return the dent at an `opening`, its two slopes, and two bows as deep as it: (5, n, 3).

        The forces only push, and are those of least energy that leave no line wider than it.
        """
        overlaps = self._widths - opening
        forces = scipy.optimize.nnls(
            self._root.T, np.linalg.solve(self._root, overlaps), maxiter=1000
        )[0]
        fields = np.vstack([forces @ self._moves, overlaps.max(initial=0) * self._bows])
        return fields.reshape(len(fields), -1, 3)
