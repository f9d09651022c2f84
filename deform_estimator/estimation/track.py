"""One unbroken track of the object: find it, then predict, fit and absorb each frame in turn."""

from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from functools import partial

import numpy as np

from deform_estimator.core.pose import Pose
from deform_estimator.errors import RegistrationError
from deform_estimator.estimation import dynamics, tuning
from deform_estimator.estimation.evidence.free_space import Agreement
from deform_estimator.estimation.evidence.markers import Markers, Sticking
from deform_estimator.estimation.evidence.rows import Evidence, Noise
from deform_estimator.estimation.filter import Fit, fit
from deform_estimator.estimation.findings import Findings
from deform_estimator.estimation.frame import Frame, Readings
from deform_estimator.estimation.robot import Robot
from deform_estimator.estimation.search import Candidate
from deform_estimator.estimation.start import Setup, Start
from deform_estimator.estimation.state import State
from deform_estimator.estimation.view import OBJECT, SHAPE, Sensor, View

_A_FRAME = 0.04  # seconds
_EAGER_SEARCHES, _SEARCH_PERIOD = 3, 0.3  # then seconds between searches, which are slow


class Track:
    """The filter's `state` over time. Its methods raise RegistrationError for a frame of no use."""

    def __init__(self, setup: Setup) -> None:
        self._setup, self._subject, self._sites = setup, setup.subject, setup.sites
        self.state = dynamics.initial_state(setup.subject)
        self.robot = Robot(setup.subject, setup.gripper)
        self._sticking = None
        if setup.registration is not None:
            setup.registration.restore(setup.subject, self.state)
        elif len(setup.sites.places):
            self._sticking = Sticking(setup.sites, self.state)
        self._reference = len(setup.sites.places) > 0 or not (
            setup.given is None or setup.subject.free
        )
        self.stamp = self._followed = -np.inf  # of the latest frame, and the latest of any use
        self._moved = -np.inf  # when the object last did
        self.locked = False  # whether the object is being followed
        self._sensors: dict[str, Sensor] = {}
        self._stated = set(setup.registration.cameras if setup.registration else ())
        self._confirmed: dict[str, float] = {}  # when evidence last fixed each camera's pose
        self._noise: dict[str, dict[str, Noise]] = defaultdict(dict)
        self._last_seen: Candidate | None = None  # in the world
        self._searches, self._searched, self._not_found = 0, -np.inf, ""
        self._anchored = False  # whether its place has been known without features
        self._resting = 0.0 if setup.subject.free else -np.inf  # log odds, for the next frame
        self._trusting = False  # whether this frame may move no pose
        self._doubted = np.inf  # since when the depth has contradicted the mesh

    def view(self, name: str) -> View | None:
        """Return the state as a camera sees it, if both are placed."""
        sensor = self._sensors.get(name, Sensor(name))
        if sensor.pose not in self.state.blocks or (self._subject.free and not self.locked):
            return None
        return View(self._subject, self.state, sensor)

    def age(self, name: str) -> float:
        """Return the seconds for which a pose that came from the fixture has gone unconfirmed."""
        ageless = name in self._stated or not self._subject.model.markers.on_fixture
        return 0.0 if ageless else self.stamp - self._confirmed.get(name, self.stamp)

    def update(
        self, frame: Frame, findings: Findings, primary: bool, forgetful: bool, alone: bool
    ) -> tuple[Fit, Markers]:
        """Take a frame, and add to its `findings`.

        A `forgetful` step drops what was known of the shape. A camera that is `alone` in watching
        the object loses it for all, when it no longer sees it.
        """
        subject, sensor, name = self._subject, frame.sensor, frame.sensor.frame
        seconds = max(frame.stamp - self.stamp, 0.0) if self.stamp > -np.inf else 0.0
        self.stamp = frame.stamp if alone else max(frame.stamp, self.stamp)
        if subject.free and self.locked and frame.stamp - self._followed > tuning.GAP:
            self.locked = len(frame.ids) > 0 or not frame.has_depth  # else it may be anywhere now
            self.state.velocity[:] = 0
        self._admit(frame, primary)
        self.robot.prepare(frame, self.state)
        state = self.state
        dynamics.predict(subject, state, sensor, seconds, frame.has_depth)
        if forgetful:
            state.forget(SHAPE)

        markers = frame.markers(self._sites)
        # Depth or another viewpoint can still refine a registration, which the same rays cannot.
        same_rays = frame.is_plain and name in self._stated
        markers.loose = self._sites.registered and not same_rays
        self._trusting, starting = False, not (self.locked and self.view(name))
        if starting:
            state.rates[:] = 0  # a start is no motion
            self._anchored = self._reference or frame.feature_count > 0
            state = self._start(frame, markers)
        solve = partial(self._fit, frame, self._noise[name], state, markers)
        fitted, readings = self.robot.fit(frame, state, solve, findings)
        self._note(frame, fitted, readings, findings, starting)
        unseen = self._unseen(frame, fitted, markers, findings)
        if unseen and (frame.has_depth or not len(markers.ids)):
            # A frame without depth says nothing against the lock, if it is only a gap.
            alone &= frame.has_depth or frame.stamp - self._followed > tuning.GAP
            raise self._lose(unseen, name, alone)

        self.state = dynamics.absorb(fitted, seconds, frame.fresh(markers))
        if self._sticking:
            self._sticking.learn(self.state, fitted.second.mean, fitted.second.root)
        if len(self._sites.places):
            held = [OBJECT, *[sensor.pose] * (name in self._stated)]
            dynamics.age_bench(self.state, sensor, fitted.second.root, seconds, held)
        if sensor.pose in fitted.events:
            self._stated.discard(name)
        by_depth = findings.depth is not None and findings.depth.seen > 0.3
        if by_depth or (~markers.on_object & ~markers.rejected).any():
            self._confirmed[name] = frame.stamp
        if unseen:  # the fixture's markers have still placed the camera
            raise self._lose(unseen, name, alone)
        for noise in self._noise[name].values():
            noise.learn()
        self.locked, self._followed = True, self.stamp
        if dynamics.speed(subject, self.state) * tuning.SPEED_MEMORY > tuning.STILL * subject.size:
            self._moved = self.stamp
        self._last_seen = Candidate(self.state.pose(OBJECT), self.state[SHAPE].copy())
        return fitted, markers

    def is_past(self, frame: Frame) -> bool:
        """Whether another camera's newer frame came before this one."""
        return frame.stamp < self.stamp - _A_FRAME

    def outdates(self, frame: Frame) -> bool:
        """Whether the object has moved on since a frame that comes late."""
        return frame.stamp < self._moved - _A_FRAME

    def doubt_cameras(self) -> None:
        """Let the cameras find their poses anew, since they disagree: one may have been bumped."""
        state, deviations = self.state, self._subject.twist(tuning.CAMERA_JUMP[1][-1])
        for name, sensor in self._sensors.items():
            if name not in self._stated and sensor.pose in state.blocks:
                state.loosen(sensor.pose, deviations)
        state.velocity[:] = 0

    def _admit(self, frame: Frame, primary: bool) -> None:
        """Give a new camera its calibration, and a pose that is stated or defines the world."""
        subject, state, sensor, given = self._subject, self.state, frame.sensor, self._setup.given
        new, self._sensors[sensor.frame] = sensor.frame not in self._sensors, sensor
        if frame.is_camera and sensor.delay not in state.blocks:
            # A soft object's own size is too loosely known to calibrate a camera by.
            (dynamics.add_calibration if self._reference else dynamics.add_delay)(state, sensor)
        if frame.is_camera and self._reference and len(frame.ids):
            dynamics.set_scale_prior(state, sensor, frame.is_plain)
        if subject.free:
            first = self._setup.fixed_frame or not self._stated
            pose = Pose() if first and sensor.pose not in state.blocks else None
        else:
            pose = given if new and primary else None
        if pose is not None:
            state.place(sensor.pose, pose, subject.centre, subject.twist(tuning.STATED_POSE))
            self._stated.add(sensor.frame)

    def _fit(
        self,
        frame: Frame,
        noise: dict[str, Noise],
        state: State,
        markers: Markers,
        grips: Sequence[Evidence] = (),
        slack: float = 1.0,
    ) -> tuple[Fit, Readings]:
        subject, sensor = self._subject, frame.sensor
        readings = frame.evidence(View(subject, state, sensor), noise, slack, self._anchored)
        events = [dynamics.shape_jump(subject)]
        if not (self._trusting or (subject.free and sensor.frame in self._stated)):
            events.append(dynamics.pose_jump(subject, sensor.pose))
        # Markers that move freely cannot show a slip.
        if subject.free or not (self._trusting or subject.paper):
            events.append(dynamics.pose_jump(subject, OBJECT))
        resting = self._resting if frame.has_depth and not self.robot.holders else -np.inf
        if frame.has_depth and not (self.locked or self._reference):
            resting = 0.0  # else the clamp's own readings stretch a body whose place is sought
        kinds = [*readings.kinds, *grips]
        return fit(subject, state, sensor, markers, kinds, events, resting=resting), readings

    def _note(
        self, frame: Frame, fitted: Fit, readings: Readings, findings: Findings, starting: bool
    ) -> None:
        """Check a fit against the depth, and add to the `findings` what the fit cannot know."""
        findings.depth = readings.agreement(fitted.view)
        findings.calibrated = self._reference or not frame.is_camera
        if readings.roughness(tuning.ROUGHEST * self._subject.size) > 1:
            findings.misfit = readings.residual
        if findings.depth is not None and self._subject.free:
            self._note_touch(fitted, findings.depth, findings)
        if not (self._anchored or starting):  # a search has checked the ends itself
            findings.adrift = self._adrift(fitted)

    def _note_touch(self, fitted: Fit, depth: Agreement, findings: Findings) -> None:
        """Allow for what may touch a free body. Left alone, one at rest is likely to stay so."""
        subject = self._subject
        bend = np.linalg.norm((fitted.view.coefficients - subject.rest) * subject.prior.deviations)
        self._resting = tuning.RESTING * (1 if bend < tuning.FINEST_DEPTH * subject.size else -1)
        if depth.hidden > tuning.HIDDEN:
            self._resting = -np.inf
        if not self.robot.holders:
            # What hides a part may also dent it, which the network's training does not teach.
            findings.variance += depth.hidden**2 * subject.prior.variances

    def _adrift(self, fitted: Fit) -> float:
        """Return the further variance of an object that may have slid, as a prism can.

        Features are tied to the estimate, and would only confirm it. So they count once the depth
        and the outline alone have fixed the place. Until then, even those seem to say too much,
        since noise tilts the mesh's normals.
        """
        placed = OBJECT if self._subject.free else fitted.view.sensor.pose
        shift = fitted.second.root[:, fitted.state.blocks[placed].span][:, 3:]
        variance = float(np.square(shift).sum())
        self._anchored = variance < (tuning.ANCHORED * self._subject.size) ** 2
        return 0.0 if self._anchored else 3 * variance

    def _unseen(self, frame: Frame, fitted: Fit, markers: Markers, findings: Findings) -> str:
        """Say why the frame shows nothing of the object, or shows it gone; else nothing."""
        subject, depth = self._subject, findings.depth
        loose = not frame.observation.grippers  # a gripper's dent may go beyond the trained reach
        wrong = depth is not None and (
            findings.misfit > 0
            or depth.spill > tuning.MOST_SPILL
            or fitted.strange
            or (loose and subject.beyond_reach(fitted.view.vertices))
        )
        self._doubted = min(self._doubted, frame.stamp) if wrong else np.inf
        if markers.on_object.any() or (depth is None and frame.feature_count):
            return ""
        if depth is None:
            return "no marker is seen, and there is no depth"
        if depth.seen >= tuning.LEAST_SEEN and frame.stamp - self._doubted < tuning.PATIENCE:
            return ""
        return f"the object is covered, or has left the view of {frame.sensor.frame!r}"

    def _lose(self, reason: str, name: str, alone: bool) -> RegistrationError:
        if alone:
            self.locked, self._doubted = False, np.inf
            self.state.velocity[:] = 0
            self.state.forget(SHAPE)
            self._noise[name].clear()
        return RegistrationError(reason)

    def _start(self, frame: Frame, markers: Markers) -> State:
        """Return the state with the object found, and the camera or a free body placed."""
        start, sensor = Start(self._setup, frame, self.locked), frame.sensor
        state = start.by_markers(self.state, markers)
        if state is not None and (markers.on_object.any() or not frame.has_depth):
            return state
        if not frame.has_depth:
            return start.by_features(self.state)
        self.state = state or self.state
        if self._searches >= _EAGER_SEARCHES and frame.stamp - self._searched < _SEARCH_PERIOD:
            raise RegistrationError(self._not_found)
        self._searches, self._searched = self._searches + 1, frame.stamp
        known = sensor.pose in self.state.blocks and not self._subject.free
        known &= sensor.frame in self._stated or self._reference
        # Clutter in a whole scene can pass for a bump, so a known pose gets one try as it stands.
        self._trusting = known and self._searches == 1

        def settle(state: State) -> tuple[Fit, Readings]:
            noise = deepcopy(self._noise[sensor.frame])
            state.values = self._fit(frame, noise, state, markers, slack=2.0)[0].state.values
            return self._fit(frame, noise, state, markers)

        try:
            state = start.by_depth(self.state, settle, self._last_seen, known)
        except RegistrationError as error:
            self._not_found = str(error)
            raise
        self._searches = 0
        return state
