"""The support: no part of the object lies below the table."""

import numpy as np

from deform_estimator.core.loading import Support
from deform_estimator.estimation.evidence.rows import Rows
from deform_estimator.estimation.view import View

_INDEPENDENT = 4  # readings in a whole contact


class SupportEvidence:
    """Pushes vertices out of a plane that is known to `deviation` metres."""

    def __init__(self, support: Support, deviation: float) -> None:
        self._support, self._deviation = support, deviation

    def linearise(self, view: View) -> Rows:
        """Return one row for each vertex below the plane, unless that cuts through the object."""
        heights = view.read_vertices @ self._support.up - self._support.height
        if not -6 * self._deviation <= heights.min() < 0:
            return Rows.none(view)
        below = np.flatnonzero(heights < 0)
        directions = np.tile(self._support.up, (len(below), 1, 1))
        modes = view.subject.prior.vertices.modes[below]
        rows = view.jacobian(view.vertices[below], modes, directions)[:, 0]
        share = min(1.0, _INDEPENDENT / len(below))
        return Rows.weighted(-heights[below], rows, share**0.5 / self._deviation)
