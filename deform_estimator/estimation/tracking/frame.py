"""One observation, checked: its markers, its picture and its known points."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from deform_estimator.core.arrays import Bools
from deform_estimator.core.observation import Observation
from deform_estimator.core.pose import Pose
from deform_estimator.errors import ObservationError
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.features import FeatureEvidence
from deform_estimator.estimation.evidence.markers import Markers, MarkerSites, read_markers
from deform_estimator.estimation.evidence.points import FARTHEST, checked
from deform_estimator.estimation.filter.view import Sensor
from deform_estimator.estimation.picture.window import picture_of
from deform_estimator.estimation.shape.subject import Subject

MOST_DEPTH_POINTS = 100_000  # of a cloud are used; a denser one is thinned


class Frame:
    """An observation's markers (`ids`, `sightings`), `picture` and `features`.

    Raises ObservationError.
    """

    def __init__(
        self, subject: Subject, observation: Observation, fixed_from_sensor: Pose | None = None
    ) -> None:
        if not np.isfinite(observation.stamp):
            raise ObservationError(f"the stamp is {observation.stamp}, not a time")
        if fixed_from_sensor is not None and not fixed_from_sensor.is_rigid:
            raise ObservationError("the camera's pose in the fixed frame is not rigid")
        self.subject, self.observation, self.stamp = subject, observation, observation.stamp
        self.sensor = Sensor(observation.frame, (fixed_from_sensor or Pose()).inverse())
        self.down = None if fixed_from_sensor is None else -fixed_from_sensor.rotation[2]
        self.ids, self.sightings = read_markers(observation, subject)
        dense, features = subject.paper is None, observation.features  # the paper's reads markers
        self.picture = observation.picture if dense else None
        self.has_depth = self.picture is not None
        known = FeatureEvidence(subject, features) if dense and features else None
        self.features = known if known and known.count else None

    @cached_property
    def is_camera(self) -> bool:
        """Whether it has a camera's errors of calibration. A tracker errs alike every way."""
        along, across = self.observation.sigma_along, self.observation.sigma_across
        return self.has_depth or bool((np.asarray(along) > np.asarray(across)).any())

    @property
    def is_plain(self) -> bool:
        """Whether it has no depth, and knows its markers' ranges at best from their size."""
        seen = self.sightings
        return not (self.has_depth or (seen.along < tuning.RANGE_BY_SIZE * seen.ranges).any())

    def markers(self, sites: MarkerSites) -> Markers:
        """Return the markers' evidence."""
        return Markers(sites, self.ids, self.sightings.near)

    def fresh(self, markers: Markers) -> Bools:
        """Say which rows (m, 3) of kept `markers` err anew in each frame. Depth seldom does."""
        seen, fresh = self.sightings, np.tile(~markers.rejected[:, None], 3)
        if self.is_camera:
            fresh[:, 2] &= (not self.has_depth) & (seen.along < tuning.FINE_RANGE * seen.ranges)
        return fresh


def pictured(observation: Observation) -> Observation:
    """Return the observation with a picture of its cloud, if it has only that."""
    if observation.surface is None or observation.picture is not None:
        return observation
    points = checked("the surface", observation.surface, (-1, 3))
    points = points[np.abs(points) @ np.ones(3) < FARTHEST]
    if len(points) > MOST_DEPTH_POINTS:  # at random, since a stride would draw stripes
        points = points[np.random.default_rng(0).choice(len(points), MOST_DEPTH_POINTS)]
    return replace(observation, picture=picture_of(points))
