"""One observation as evidence: checked, and joined with what is remembered of its camera."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.core.observation import Observation
from deform_estimator.core.pose import Pose
from deform_estimator.errors import ObservationError
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.features import FeatureEvidence
from deform_estimator.estimation.evidence.free_space import Agreement, DepthGrid, FreeSpaceEvidence
from deform_estimator.estimation.evidence.markers import Markers, MarkerSites, read_markers
from deform_estimator.estimation.evidence.outline import OutlineEvidence
from deform_estimator.estimation.evidence.points import FARTHEST, Sightings, checked
from deform_estimator.estimation.evidence.rows import Evidence, Noise
from deform_estimator.estimation.evidence.support import SupportEvidence
from deform_estimator.estimation.evidence.surface import SurfaceEvidence
from deform_estimator.estimation.subject import Subject
from deform_estimator.estimation.view import Sensor, View
from deform_estimator.optics.table import find_table

_BY_SIZE = 0.015  # of the range: a marker's size never tells it so well
MOST_DEPTH_POINTS = 20_000  # of a cloud are used; a denser one is thinned


class Frame:
    """An observation's markers (`ids`, `sightings`) and its depth. Raises ObservationError."""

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
        dense = subject.paper is None  # the paper's network reads markers alone
        self.surface = cloud_of("the surface", observation.surface if dense else None)
        self.surroundings = cloud_of("the surroundings", observation.surroundings)
        self.support = observation.support
        if self.support and self.down is not None and -self.support.up @ self.down < tuning.LEVEL:
            self.support = None  # a wall, or the side of a box
        self.has_depth = dense and observation.surface is not None
        outline, features = observation.outline, observation.features
        self._outline = OutlineEvidence(subject, outline) if dense and outline else None
        self._features = FeatureEvidence(subject, features) if dense and features else None

    @cached_property
    def is_camera(self) -> bool:
        """Whether it has a camera's errors of calibration. A tracker errs alike every way."""
        along, across = self.observation.sigma_along, self.observation.sigma_across
        return self.has_depth or bool((np.asarray(along) > np.asarray(across)).any())

    @property
    def is_plain(self) -> bool:
        """Whether it has no depth, and knows its markers' ranges at best from their size."""
        seen = self.sightings
        return not (self.has_depth or (seen.along < _BY_SIZE * seen.ranges).any())

    @property
    def feature_count(self) -> int:
        """The number of usable features."""
        return self._features.count if self._features else 0

    def features_at_rest(self) -> tuple[Floats, Sightings]:
        """Return the places (f, 3) and sightings of the features, of which there must be some."""
        assert self._features is not None
        return self._features.at_rest(self.subject)

    def without_outline(self) -> "Frame":
        """Return a copy that lacks it."""
        frame = copy(self)
        frame._outline = None
        return frame

    def markers(self, sites: MarkerSites) -> Markers:
        """Return the markers' evidence."""
        return Markers(sites, self.ids, self.sightings.near)

    def fresh(self, markers: Markers) -> Bools:
        """Say which rows of the kept `markers` err anew in each frame. Ordinary depth does not."""
        seen = self.sightings[~markers.rejected]
        fresh = np.ones((len(seen.along), 3), dtype=bool)
        if self.is_camera:
            fresh[:, 2] = (not self.has_depth) & (seen.along < tuning.FINE_RANGE * seen.ranges)
        return fresh.ravel()

    def grid(self, distance: float) -> DepthGrid:
        """Return all the depth readings, for an object at that `distance`."""
        angle = self.subject.size / max(distance, self.subject.size / 2)
        return DepthGrid(self.surface, angle, self.surroundings, self.support)

    def evidence(
        self, view: View, noise: dict[str, Noise], slack: float = 1.0, features: bool = True
    ) -> "Readings":
        """Return all evidence but the markers, for an object about where `view` has it.

        `noise` is the camera's, and gains what it lacks. `slack` widens the gate.
        """
        subject, kinds = self.subject, list[Evidence]()
        distance = float(np.linalg.norm(view.sensor_from_object.apply(subject.centre)))
        for name, kind in (("outline", self._outline), ("features", self._features)):
            if kind is not None and (features or name != "features"):
                kind.noise = noise.setdefault(name, kind.noise)
                kinds.append(kind)
        if not self.has_depth:
            return Readings(kinds)
        usual = Noise(tuning.DEPTH_NOISE * distance**2, tuning.FINEST_DEPTH * subject.size)
        depth = noise.setdefault("depth", usual)
        gate = tuning.GATE * subject.size + min(2 * depth.deviation, tuning.GATE * subject.size)
        surface = SurfaceEvidence(self.surface, depth, tuning.DEPTH_PATCH * distance, slack * gate)
        grid = self.grid(distance)
        kinds += [surface, FreeSpaceEvidence(grid, self.surface, gate)]
        if self.support is not None and subject.free:
            kinds.append(SupportEvidence(self.support, depth.deviation))
        outline = noise.get("outline") if self._outline and self._outline.count >= 10 else None
        return Readings(kinds, surface, grid, gate, outline, distance)


@dataclass(frozen=True, eq=False)
class Readings:
    """One frame's `kinds` of evidence, and the depth among them."""

    kinds: list[Evidence]
    surface: SurfaceEvidence | None = None
    grid: DepthGrid | None = None
    gate: float = 0.0
    outline: Noise | None = None
    distance: float = 0.0

    def agreement(self, view: View) -> Agreement | None:
        """Check the mesh against the depth, if there is any."""
        return Agreement.of(self.grid, *view.skin, self.gate) if self.grid else None

    @property
    def residual(self) -> float:
        """The deviation of the depth or the outline from the latest fit, in metres."""
        sideways = self.outline.latest * self.distance if self.outline else 0.0
        return max(self.surface.noise.latest, sideways) if self.surface else 0.0

    def roughness(self, mismatch: float) -> float:
        """Return the residual over what the camera's noise and a mesh's `mismatch` explain."""
        noise = min(tuning.DEPTH_NOISE * self.distance**2, tuning.NOISIEST * mismatch)
        return self.residual / float(np.hypot(mismatch, noise))


def off_the_table(observation: Observation, size: float) -> Observation:
    """Split the table from a whole cloud, as a driver gives it, that holds an object of `size`."""
    segmented = observation.surroundings is not None and np.size(observation.surroundings)
    if observation.support is not None or segmented:
        return observation
    points = cloud_of("the surface", observation.surface)
    if (table := find_table(points, size)) is None:
        return observation
    apart = table.stands_out(points)
    return replace(
        observation, surface=points[apart], surroundings=points[~apart], support=table.plane
    )


def cloud_of(name: str, points: Floats | None) -> Floats:
    """Return the usable `points` (s, 3), or raise ObservationError."""
    if points is None:
        return np.zeros((0, 3))
    points = checked(name, points, (-1, 3))
    lengths = np.abs(points) @ np.ones(3)
    if not (usable := (lengths < FARTHEST) & (lengths > 0)).all():
        points = points[usable]
    if len(points) > MOST_DEPTH_POINTS:  # at random, since a stride would draw stripes
        points = points[np.sort(np.random.default_rng(0).choice(len(points), MOST_DEPTH_POINTS))]
    return points
