"""The first pose of an object or a camera: from markers where they tell, or else from the depth."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from deform_estimator.core.causes import Code, LostError
from deform_estimator.core.gripper import Gripper
from deform_estimator.core.pose import Pose
from deform_estimator.errors import RegistrationError
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.markers import Markers, MarkerSites
from deform_estimator.estimation.evidence.points import pose_from_points
from deform_estimator.estimation.finder import Attempts, Finder, Trial
from deform_estimator.estimation.frame import Frame
from deform_estimator.estimation.look import Look
from deform_estimator.estimation.registration import Registration
from deform_estimator.estimation.rest_shape import RestShape
from deform_estimator.estimation.search import Candidate
from deform_estimator.estimation.state import State
from deform_estimator.estimation.subject import Subject
from deform_estimator.estimation.view import OBJECT, SHAPE, View

_SLACK = 0.001  # metres by which known points may miss a first pose


@dataclass(frozen=True, eq=False)
class Setup:
    """What outlasts a track. The `given` pose is the object's for the primary camera."""

    subject: Subject
    finder: Finder
    sites: MarkerSites
    registration: Registration | None
    given: Pose | None
    gripper: Gripper
    rest_shape: RestShape | None  # for a free body without markers, whose own shape is learnt
    calibration: float  # the cameras' relative error
    fixed_frame: bool  # whether every camera comes with its pose in one frame


class Start:
    """Places a free body by one `frame`; or else its camera, as also once that body is `locked`.

    Each method returns a state with that pose, or raises RegistrationError.
    """

    def __init__(self, setup: Setup, frame: Frame, locked: bool) -> None:
        self._setup, self._subject, self._locked = setup, setup.subject, locked
        self._frame, self._sensor = frame, frame.sensor
        self._causes: list[str] = []  # why the markers gave no pose

    def by_markers(self, state: State, markers: Markers) -> State | None:
        """Use the fixture's markers, or else the object's. Return None if neither tell."""
        subject, sites, frame = self._subject, self._setup.sites, self._frame
        if self._sensor.pose in state.blocks:
            if not subject.free:
                return state
        elif subject.free and not self._locked:
            raise RegistrationError(
                f"{self._sensor.frame!r} has no pose until another camera finds the object"
            )
        view = View(subject, state, self._sensor)
        local = sites.local(view)[0]
        # A clamped body's own markers cannot tell a bend from a move, unless there is depth too.
        own = sites.count > 0 and (subject.free or frame.has_depth)
        for on_object in [False] * (sites.count < len(local)) + [True] * own:
            group = markers.on_object == on_object
            try:
                pose, miss = pose_from_points(
                    local[markers.ids[group]], frame.sightings[group], _SLACK
                )
            except RegistrationError as error:
                self._causes.append(str(error))
                continue
            if on_object or miss <= 0.03 * subject.size:
                return self._placed(state, pose if on_object else pose @ view.world_from_object)
            self._causes.append(
                f"the fixture's markers miss their layout (residual {1e3 * miss:.1f} mm)"
            )
        return None

    def by_features(self, state: State) -> State:
        """Use known points of a free body, which is the last resort without depth."""
        causes, registration = self._causes, self._setup.registration
        if self._subject.free and self._frame.features:
            return self._placed(state, self._by_features())
        if not len(self._setup.sites.places):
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

    def by_depth(
        self,
        state: State,
        settle: Callable[[State], Trial],
        look: Look,
        last_seen: Candidate | None,
        known: bool,
    ) -> tuple[State, Trial]:
        """Search the picture, first where the object was `last_seen` in the world.

        `settle` fits a state to the frame. If the pose is `known`, only the shape is sought.
        """
        subject, frame = self._subject, self._frame
        view, hint = View(subject, state, self._sensor), None
        if self._sensor.pose in state.blocks and (known or frame.observation.near is None):
            given = self._setup.given if subject.free else Pose()
            if last := last_seen or (Candidate(given, subject.rest) if given else None):
                hint = Candidate(view.sensor_from_world @ last.pose, last.coefficients)
        if frame.features and not known:  # they tell a symmetric object's poses apart
            with suppress(RegistrationError):
                hint = Candidate(self._by_features(), subject.rest)

        def at(found: Candidate, state: State = state) -> State:
            start = state.copy() if known else self._placed(state, found.pose, tuning.FOUND)
            start[SHAPE][:] = view.coefficients if self._locked else found.coefficients
            if subject.slender and not self._locked:  # or it would reach for all that is near it
                start.expect(SHAPE, tuning.AS_PROPOSED)
            return start

        attempts = Attempts(
            lambda each: View(subject, at(each), self._sensor), lambda each: settle(at(each)), look
        )
        best = self._setup.finder.find(frame, attempts, hint, not known)
        found = best.fit.view
        state = at(Candidate(found.sensor_from_object, found.coefficients), best.fit.state)
        if best.slack is not None and not self._locked:
            roots = np.zeros((len(state.values), 1))
            roots[state.blocks[OBJECT].span][3:, 0] = best.slack @ found.sensor_from_object.rotation
            state.widen(roots)
        return state, best

    def _by_features(self) -> Pose:
        assert self._frame.features is not None
        return pose_from_points(*self._frame.features.at_rest(self._subject), _SLACK)[0]

    def _placed(
        self, state: State, sensor_from_object: Pose, within: float = tuning.UNKNOWN / 4
    ) -> State:
        """Return a copy in which the unknown pose puts the object there, `within` so many sizes."""
        subject, sensor, state = self._subject, self._sensor, state.copy()
        if subject.free and not self._locked:
            pose = (sensor.mount @ state.pose(sensor.pose)).inverse() @ sensor_from_object
            state.place(OBJECT, pose, subject.centre, subject.twist(within))
        else:
            pose = sensor.mount.inverse() @ sensor_from_object @ state.pose(OBJECT).inverse()
            centre = state.pose(OBJECT).apply(subject.centre)
            state.place(sensor.pose, pose, centre, subject.twist(within))
        return state
