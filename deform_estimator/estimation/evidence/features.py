"""Features: points that another tracker knows by their unloaded places."""

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.observation import Features
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.points import Sightings, checked, sightings_of
from deform_estimator.estimation.evidence.rows import Noise, Rows
from deform_estimator.estimation.filter.view import View
from deform_estimator.estimation.shape.subject import Subject


class FeatureEvidence:
    """A known point against a ray or a position. `noise` learns how far the stated sigmas hold.

    Neighbours were tied to the same estimate and share its error, so many count as a few.
    """

    def __init__(self, subject: Subject, features: Features) -> None:
        places = checked("the features' places", features.places, (-1, 3))
        sightings, usable = sightings_of(
            checked("the features' positions", features.positions, places.shape),
            checked("sigma_across", features.sigma_across, places.shape[:1]),
            checked("sigma_along", features.sigma_along, places.shape[:1]),
            subject.model.markers.noise,
            2 * subject.size,
        )
        usable &= np.abs(places - subject.centre).max(axis=1) < subject.size
        self._sightings, self._points = sightings[usable], subject.embed(places[usable])
        self.noise, self.count = Noise(1.0, 1.0), int(usable.sum())

    def at_rest(self, subject: Subject) -> tuple[Floats, Sightings]:
        """Return the features' places (f, 3) on the resting object, and where they are seen."""
        return self._points.apply(subject.prior.vertices.at(subject.prior.rest)), self._sightings

    def linearise(self, view: View) -> Rows:
        """Return three rows for each feature."""
        expected = view.read(self._points.apply(view.vertices))
        positions, roots = self._sightings.near(expected, 0.0)
        residuals = (roots @ (positions - expected)[..., None])[..., 0]
        freedom = 2 + self._sightings.ranged
        weights = self.noise.weights(np.sqrt((residuals**2).sum(axis=1) / freedom) * 0.8)
        weights *= min(1.0, tuning.INDEPENDENT_FEATURES / max(self.count, 1)) ** 0.5
        slopes = view.slopes(self._points[np.arange(self.count).repeat(3)], roots.reshape(-1, 3))
        return Rows.weighted(residuals.ravel(), slopes, weights.repeat(3))
