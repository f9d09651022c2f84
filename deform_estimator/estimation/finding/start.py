"""The first pose of an object or a camera: from markers where they tell, or else from the depth."""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.causes import Code, LostError
from deform_estimator.core.pose import Pose
from deform_estimator.errors import RegistrationError
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.points import pose_from_points
from deform_estimator.estimation.filter.state import State
from deform_estimator.estimation.filter.view import OBJECT, SHAPE, View
from deform_estimator.estimation.finding.finder import Attempts, Trial
from deform_estimator.estimation.finding.search import Candidate
from deform_estimator.estimation.picture.sight import Sight
from deform_estimator.estimation.tracking.bench import Bench
from deform_estimator.estimation.tracking.fitting import Fitting
from deform_estimator.estimation.tracking.handling import is_kept_bent
from deform_estimator.estimation.tracking.viewpoints import Viewpoints


@dataclass(eq=False)
class Searches:
    """What a track keeps of its searches: how they have failed, or what the last find left open."""

    last_seen: Candidate | None = None  # in the world
    failures: int = 0  # since the last find
    stamp: float = -np.inf  # of the latest search
    error: LostError = field(default_factory=lambda: LostError(Code.NOT_IN_VIEW, ""))
    rivalry: Floats | float = 0.0  # the variance among the poses that fit nearly as well
    guessed: Floats | float = 0.0  # how far a bent part that was never seen may be off


class Start:
    """Places a free body by one frame; or else its camera, as also once that body is `followed`.

    Each method raises RegistrationError if it finds no pose.
    """

    def __init__(self, bench: Bench, cameras: Viewpoints, fitting: Fitting, followed: bool) -> None:
        self._bench, self._cameras, self._fitting, self._followed = (
            bench,
            cameras,
            fitting,
            followed,
        )
        self._subject, self._frame, self._sensor = (
            bench.subject,
            fitting.frame,
            fitting.frame.sensor,
        )
        self._causes: list[str] = []  # why the markers gave no pose

    def by_markers(self, state: State) -> State | None:
        """Use the fixture's markers, or else the object's. Return None if neither tell."""
        subject, sites, frame = self._subject, self._bench.sites, self._frame
        if self._sensor.pose in state.blocks:
            if not subject.free:
                return state
        elif subject.free and not self._followed:
            raise RegistrationError(
                f"{self._sensor.frame!r} has no pose until another camera finds the object"
            )
        view = View(subject, state, self._sensor)
        local = sites.local(view)[0]
        # A clamped body's own markers cannot tell a bend from a move, unless there is depth too.
        own = sites.count > 0 and (subject.free or frame.has_depth)
        for on_object in [False] * (sites.count < len(local)) + [True] * own:
            group = self._fitting.markers.on_object == on_object
            try:
                pose, miss = pose_from_points(
                    local[frame.ids[group]], frame.sightings[group], tuning.FIRST_POSE_SLACK
                )
            except RegistrationError as error:
                self._causes.append(str(error))
                continue
            if on_object or miss <= tuning.FIXTURE_MISS * subject.size:
                return self._placed(state, pose if on_object else pose @ view.world_from_object)
            self._causes.append(
                f"the fixture's markers miss their layout (residual {1e3 * miss:.1f} mm)"
            )
        return None

    def by_features(self, state: State) -> State:
        """Use known points of a free body, which is the last resort without depth."""
        causes, registration = self._causes, self._bench.registration
        if self._subject.free and self._frame.features:
            return self._placed(state, self._by_features())
        if not len(self._bench.sites.places):
            raise LostError(Code.NO_DEPTH, "there is no depth, and the model has no markers")
        if self._subject.free:
            raise RegistrationError(f"there is no depth, and {causes[0]}")
        if registration:
            causes.append(f"the registration is for {', '.join(map(repr, registration.cameras))}")
        cause = "; ".join(causes) or "the model has no fixture markers"
        raise RegistrationError(
            f"no registration in frame {self._sensor.frame!r}: {cause}. "
            "Register with the object at rest."
        )

    def by_depth(self, state: State, searches: Searches) -> State:
        """Search the picture. That is slow, so after a few failures it waits between searches."""
        frame, name, rest_shape = self._frame, self._sensor.frame, self._bench.rest_shape
        waiting = frame.stamp - searches.stamp < tuning.SEARCH_PERIOD
        if searches.failures >= tuning.EAGER_SEARCHES and waiting:
            raise searches.error.with_traceback(None)
        sights = self._cameras.sights
        if frame.observation.near is not None:  # the user knows best what the object looks like
            sights[name] = Sight.of(self._subject)
        if rest_shape and not (self._followed or (sights[name].look.known and rest_shape.settled)):
            rest_shape.start(state)
        state.forget(self._sensor.ties)
        searches.stamp = frame.stamp
        try:
            state, best = self._search(state, searches)
        except LostError as error:
            searches.failures, searches.error = searches.failures + 1, error
            raise
        if rest_shape:
            rest_shape.drop_fine_relief(state, best.comparison.window.noise)
        sights[name], searches.failures, searches.rivalry = best.sight, 0, best.rivalry
        searches.guessed = self._subject.size * is_kept_bent(best.fit.view)
        return state

    def _search(self, state: State, searches: Searches) -> tuple[State, Trial]:
        """Look first where the object was last seen. If the pose is known, seek only the shape."""
        subject, frame, sensor = self._subject, self._frame, self._sensor
        view, hint = View(subject, state, sensor), None
        known = sensor.pose in state.blocks and not subject.free
        known &= sensor.frame in self._cameras.stated or self._bench.has_reference
        if sensor.pose in state.blocks and (known or frame.observation.near is None):
            given = self._bench.given if subject.free else Pose()
            if last := searches.last_seen or (Candidate(given, subject.rest) if given else None):
                hint = Candidate(view.sensor_from_world @ last.pose, last.coefficients)
        if frame.features and not known:  # they tell a symmetric object's poses apart
            with suppress(RegistrationError):
                hint = Candidate(self._by_features(), subject.rest)

        def at(found: Candidate, state: State = state) -> State:
            start = state.copy() if known else self._placed(state, found.pose, tuning.FOUND)
            start[SHAPE][:] = view.coefficients if self._followed else found.coefficients
            if subject.slender and not self._followed:  # or it would reach for all that is near it
                start.expect(SHAPE, tuning.AS_PROPOSED)
            return start

        # Clutter in a whole scene can pass for a bump, so a known pose gets one try as it stands.
        steady = known and not searches.failures
        attempts = Attempts(
            lambda each: View(subject, at(each), sensor),
            lambda each: self._fitting.trial(at(each), steady),
            self._cameras.sights[sensor.frame].look,
        )
        best = self._bench.finder.find(frame, attempts, hint, not known)
        found = best.fit.view
        state = at(Candidate(found.sensor_from_object, found.coefficients), best.fit.state)
        if best.slack is not None and not self._followed:
            roots = np.zeros((len(state.values), 1))
            roots[state.blocks[OBJECT].span][3:, 0] = best.slack @ found.sensor_from_object.rotation
            state.widen(roots)
        return state, best

    def _by_features(self) -> Pose:
        assert self._frame.features is not None
        at_rest = self._frame.features.at_rest(self._subject)
        return pose_from_points(*at_rest, tuning.FIRST_POSE_SLACK)[0]

    def _placed(
        self, state: State, sensor_from_object: Pose, within: float = tuning.UNKNOWN / 4
    ) -> State:
        """Return a copy in which the unknown pose puts the object there, `within` so many sizes."""
        subject, sensor, state = self._subject, self._sensor, state.copy()
        if subject.free and not self._followed:
            pose = (sensor.mount @ state.pose(sensor.pose)).inverse() @ sensor_from_object
            state.place(OBJECT, pose, subject.centre, subject.twist(within))
        else:
            pose = sensor.mount.inverse() @ sensor_from_object @ state.pose(OBJECT).inverse()
            centre = state.pose(OBJECT).apply(subject.centre)
            state.place(sensor.pose, pose, centre, subject.twist(within))
        return state
