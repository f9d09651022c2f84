"""Layers: a body that is folded onto itself does not pass through itself."""

import numpy as np
from scipy.spatial.distance import cdist

from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.rows import Rows
from deform_estimator.estimation.filter.view import View

_EVERY = 4  # of the skin's points, one in so many is tried


def layer_rows(view: View) -> Rows:
    """Return a row for each point of the skin that lies inside a far part of the body."""
    skin, thickness, (read, normals) = view.subject.skin, view.subject.thickness, view.skin
    some, reach = np.arange(0, len(read), _EVERY), 2 * (thickness + skin.spacing)
    gaps = cdist(read[some], read[some], "sqeuclidean")
    # Only a fold brings together what lies apart at rest. It lays a face on one that opposes it.
    gaps[cdist(skin.places[some], skin.places[some], "sqeuclidean") < (2 * reach) ** 2] = np.inf
    gaps[normals[some] @ normals[some].T > -0.5] = np.inf
    first = np.flatnonzero(gaps.min(axis=1) < reach**2)
    first, second = some[first], some[gaps[first].argmin(axis=1)]
    inside = np.einsum("pc,pc->p", read[second] - read[first], normals[second])
    crossed = (inside > 0) & (inside < thickness)
    if not crossed.any():
        return Rows.none(view)
    first, second = first[crossed], second[crossed]
    ahead, behind = (view.slopes(skin.embedding[each], normals[second]) for each in (first, second))
    share = min(1.0, tuning.INDEPENDENT_LAYERS / len(first))
    return Rows.weighted(
        inside[crossed], ahead - behind, share**0.5 / (tuning.LAYER_GIVE * thickness)
    )
