"""Rest: the user states that the object is untouched now."""

import numpy as np

from deform_estimator.estimation.evidence.rows import Rows
from deform_estimator.estimation.filter.view import SHAPE, View

_CERTAIN = 1e5  # over the prior's deviation


class RestEvidence:
    """Each mode's coefficient is that of the rest shape."""

    def linearise(self, view: View) -> Rows:
        """Return one row for each mode."""
        rows = np.eye(len(view.state.values))[view.state.blocks[SHAPE].span]
        return Rows.weighted(view.subject.rest - view.coefficients, rows, _CERTAIN)
