"""The outline: points of the silhouette, against the planes of the edges that the camera sees."""

import numpy as np

from deform_estimator.core.mesh import normalised
from deform_estimator.core.observation import Outline
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.points import FARTHEST, checked
from deform_estimator.estimation.evidence.rows import Noise, Rows
from deform_estimator.estimation.subject import Subject
from deform_estimator.estimation.view import View


class OutlineEvidence:
    """The residual is the angle between a point and its plane. `noise` is in radians."""

    def __init__(self, subject: Subject, outline: Outline) -> None:
        places = checked("the outline's places", outline.places, (-1, 3))
        normals = checked("the outline's normals", outline.normals, places.shape)
        usable = np.abs(places - subject.centre).max(axis=1) < subject.size
        usable &= np.abs(normals).max(axis=1) < FARTHEST
        self._normals, self._points = normalised(normals[usable]), subject.tie(places[usable])
        self.count = int(usable.sum())
        self.noise = Noise(2 * tuning.FINEST_OUTLINE, tuning.FINEST_OUTLINE)

    def linearise(self, view: View) -> Rows:
        """Return one row for each point."""
        local = self._points.at(view.coefficients)
        expected = view.read(local)
        directions = self._normals / (np.linalg.norm(expected, axis=1, keepdims=True) + 1e-9)
        residuals = -(directions * expected).sum(axis=1)
        share = min(0.5, tuning.INDEPENDENT_OUTLINE / max(len(local), 1))
        jacobian = view.jacobian(local, self._points.modes, directions[:, None])[:, 0]
        return Rows.weighted(residuals, jacobian, self.noise.weights(residuals) * share**0.5)
