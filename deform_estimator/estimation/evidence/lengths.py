"""Lengths: a sheet bends long before it stretches, so the fibres in its middle keep theirs.

A picture hardly shows a sheet slide along itself, and the modes alone would let it. A real pull
stretches all fibres of one direction alike, so that stays free.
"""

import numpy as np

from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.rows import Rows
from deform_estimator.estimation.filter.view import SHAPE, View


def length_rows(view: View) -> Rows:
    """Return a row for the strain of each fibre."""
    fibres, shape = view.subject.fibres, view.state.blocks[SHAPE].span
    chords, rest = (fibres.apply(each) for each in (view.vertices, view.rest_vertices))
    lengths, unloaded = np.linalg.norm([chords, rest], axis=2, keepdims=True)
    strains, ways = (lengths / unloaded - 1).ravel(), rest / unloaded
    slopes = np.zeros((len(strains), len(view.state.values)))
    along = view.sensor_from_object.rotate(chords / (lengths * unloaded))
    slopes[:, shape] = view.slopes(fibres, along)[:, shape]
    weights = 1 / np.where(strains < 0, tuning.SHORTENED, tuning.STRETCHED)
    pulls = (ways[:, :, None] * ways[:, None]).reshape(-1, 9) * tuning.PULLED * weights[:, None]
    return Rows.weighted(-strains, slopes, weights).sharing(pulls)
