"""A surface's colours and deviations: marking what was guessed, and carrying them to a copy."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from deform_estimator.core.arrays import Bools
from deform_estimator.core.mesh import Surface

_DRIFT = 0.15  # the sigma that a guess gains with each metre from the nearest seen place


def with_guess(surface: Surface, seen: Bools) -> Surface:
    """Take the colour from the vertices that were not `seen` (n,), and widen their deviations."""
    away = KDTree(surface.vertices[seen]).query(surface.vertices)[0]
    own = 0.0 if surface.deviations is None else surface.deviations
    colours = None if surface.colours is None else np.where(seen[:, None], surface.colours, np.nan)
    return replace(surface, colours=colours, deviations=np.hypot(own, _DRIFT * away))


def with_looks_of(source: Surface, copy: Surface) -> Surface:
    """Give each vertex of `copy` the colour and deviation of the nearest one of `source`."""
    if source.colours is None and source.deviations is None:
        return copy
    used = np.unique(source.triangles)
    near = used[KDTree(source.vertices[used]).query(copy.vertices)[1]]
    colours, deviations = (
        None if values is None else values[near] for values in (source.colours, source.deviations)
    )
    return replace(copy, colours=colours, deviations=deviations)
