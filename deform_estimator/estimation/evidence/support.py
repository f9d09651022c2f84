"""The support: no part of the object lies below the table."""

import numpy as np

from deform_estimator.core.loading import Support
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.rows import Rows
from deform_estimator.estimation.filter.view import View
from deform_estimator.geometry.embedding import Embedding


class SupportEvidence:
    """Pushes vertices out of a plane that is known to `deviation` metres.

    If the object is `lying`, its lowest vertex is also drawn down to the plane.
    """

    def __init__(self, support: Support, deviation: float, lying: bool = False) -> None:
        self._support, self._deviation, self._lying = support, deviation, lying

    def linearise(self, view: View) -> Rows:
        """Return one row for each vertex below the plane, unless that cuts through the object."""
        heights = view.read_vertices @ self._support.up - self._support.height
        if not -6 * self._deviation <= heights.min() < 6 * self._deviation * self._lying:
            return Rows.none(view)
        below = np.flatnonzero(heights <= max(heights.min(), 0))
        tied = Embedding(below[:, None], np.ones((len(below), 1)))
        rows = view.slopes(tied, np.tile(self._support.up, (len(below), 1)))
        share = min(1.0, tuning.INDEPENDENT_SUPPORT / len(below))
        return Rows.weighted(-heights[below], rows, share**0.5 / self._deviation)
