"""The true shapes that nobody could tell apart, for scoring a bare, symmetric object."""

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.model import Model
from deform_estimator.estimation.shape.subject import Subject
from deform_estimator.geometry.embedding import embed


class Twins:
    """A free object without markers may be found in any pose that puts its shape on itself."""

    def __init__(self, model: Model) -> None:
        mesh = model.body.mesh
        turns = Subject(model).symmetries if model.body.is_free and not model.markers.all else []
        self._ties = [embed(mesh, turn.apply(mesh.vertices)) for turn in turns]

    def nearest(self, truth: Floats, vertices: Floats | None) -> Floats:
        """Return the `truth` (n, 3) in the numbering that the estimated `vertices` have taken."""
        if vertices is None:
            return truth
        twins = [truth, *(ties.apply(truth) for ties in self._ties)]
        return twins[np.argmin([np.square(twin - vertices).sum() for twin in twins])]
