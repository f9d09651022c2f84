"""A scan's surface, whose errors are alike at neighbouring points.

Two segmentations of one organ differ by smooth ripples, and so does a coarse mesh from the truth.
Averaging does not remove those, but they hide little of the surface's fine relief, which is what
keeps a scan from sliding. So the rows are whitened by the covariance

    noise^2 (exp(-distance^2 / (2 length^2)) + WHITE I).
"""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist

from deform_estimator.core.arrays import Floats
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.rows import Noise, Rows
from deform_estimator.estimation.evidence.surface import SurfaceEvidence
from deform_estimator.estimation.filter.state import cholesky
from deform_estimator.estimation.filter.view import View


class RippledSurface:
    """All `points` (s, 3) within `gate` of the mesh, with errors that are alike over `length`."""

    def __init__(self, points: Floats, noise: Noise, length: float, gate: float) -> None:
        self._surface = SurfaceEvidence(points, noise, 1e-9, gate)
        self._length = length

    def linearise(self, view: View) -> Rows:
        """Return as many independent rows as there are matched points."""
        rows = self._surface.linearise(view)
        points, weights = self._surface.used
        if not len(points):
            return rows
        weights = weights * self._surface.noise.deviation
        alike = np.exp(-cdist(points, points, "sqeuclidean") / (2 * self._length**2))
        root = cholesky(alike * np.outer(weights, weights) + tuning.WHITE * np.eye(len(points)))
        both = np.column_stack([rows.residuals, rows.jacobian])
        both = solve_triangular(root, both, lower=True, check_finite=False)
        return Rows(both[:, 0], both[:, 1:])
