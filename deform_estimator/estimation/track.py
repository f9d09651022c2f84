"""One unbroken track of the object: find it, then predict, fit and absorb each frame in turn."""

from collections.abc import Sequence
from copy import deepcopy
from functools import partial

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.causes import Code, LostError
from deform_estimator.core.estimate import Expected
from deform_estimator.core.loading import Support
from deform_estimator.core.pose import Pose
from deform_estimator.estimation import dynamics, tuning
from deform_estimator.estimation.comparison import Comparison
from deform_estimator.estimation.evidence.markers import Markers, Sticking
from deform_estimator.estimation.evidence.rows import Evidence, Noise
from deform_estimator.estimation.filter import Fit, fit
from deform_estimator.estimation.finder import Trial
from deform_estimator.estimation.findings import Findings
from deform_estimator.estimation.frame import Frame
from deform_estimator.estimation.glance import Keyframe
from deform_estimator.estimation.parts import check_guess, check_motion, check_parts
from deform_estimator.estimation.rest_shape import allow_dents
from deform_estimator.estimation.robot import Robot
from deform_estimator.estimation.search import Candidate
from deform_estimator.estimation.sight import PictureEvidence, Sight
from deform_estimator.estimation.start import Setup, Start
from deform_estimator.estimation.state import State
from deform_estimator.estimation.view import OBJECT, SHAPE, Sensor, View

_A_FRAME = 0.04  # seconds
_EAGER_SEARCHES, _SEARCH_PERIOD = 3, 0.3  # then seconds between searches, which are slow
_SETTLING = 3  # fits of a candidate, between which its look and its rest shape are learnt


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
        self._sights: dict[str, Sight] = {}
        self._feature_noise: dict[str, Noise] = {}
        self._last_seen: Candidate | None = None  # in the world
        self._searches, self._searched = 0, -np.inf
        self._not_found = LostError(Code.NOT_IN_VIEW, "")
        self._rivalry: Floats | float = 0.0  # the variance among the poses that the search left
        self._guessed: Floats = np.zeros(1)  # how far a bent part that was never seen may be off
        self._wobbles = -np.inf  # until when it may, from having been handled
        self._doubted = np.inf  # since when the picture has contradicted the mesh
        self._rested = Pose()  # where it was last found, or fitted with no load
        self._strained = np.inf  # since when it has lain another way, bent with nothing touching it
        self._calm: tuple[PictureEvidence, View] | None = None  # the last frame, if it was so
        self._key: Keyframe | None = None  # the same, once it has been glanced from
        self._glanced = self._found = -np.inf
        self._shape = setup.subject.mesh.vertices  # of the last frame

    def view(self, name: str) -> View | None:
        """Return the state as a camera sees it, if both are placed."""
        sensor = self._sensors.get(name, Sensor(name))
        if sensor.pose not in self.state.blocks or (self._subject.free and not self.locked):
            return None
        return View(self._subject, self.state, sensor)

    def has_lapsed(self, stamp: float) -> bool:
        """Whether a free object may be anywhere: it went unseen, or tumbled and fits ill."""
        unseen = stamp - max(self._followed, self._glanced) > tuning.GAP
        return self._subject.free and (unseen or stamp - self._strained > tuning.RESIZE[0])

    def glance(self, frame: Frame) -> Pose | None:
        """Return the object's motion since the last full frame, if nothing else has happened."""
        seen, age = frame.observation, frame.stamp - self.stamp
        news = len(frame.ids) or frame.features or seen.grippers or seen.fault
        if self._calm is None or frame.picture is None or news or not 0 < age < tuning.GLANCES:
            return None
        if frame.picture.mask is not None or seen.near is not None:
            return None
        self._key = self._key or Keyframe(*self._calm)
        if not self._key.follow(seen):
            return None
        self._glanced = frame.stamp
        return self._key.motion

    def expected(self, name: str) -> Expected | None:
        """Return the vertices as a camera would read them, if the object is being followed."""
        if self._key is not None and self._key.view.sensor.frame == name:
            return Expected(self._key.motion.apply(self._key.view.read_vertices), self._glanced)
        view = self.view(name) if self.locked else None
        return Expected(view.read_vertices, self.stamp) if view else None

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
        if self.locked and self.has_lapsed(frame.stamp):
            self.locked = len(frame.ids) > 0 or not frame.has_depth  # else it may be anywhere now
            self.state.velocity[:] = 0
        self._admit(frame, primary)
        self.robot.prepare(frame, self.state)
        state = self.state
        dynamics.predict(subject, state, sensor, seconds, frame.has_depth)
        self._catch_up(sensor)
        if forgetful:
            state.forget(SHAPE)

        markers = frame.markers(self._sites)
        # Depth or another viewpoint can still refine a registration, which the same rays cannot.
        same_rays = frame.is_plain and name in self._stated
        markers.loose = self._sites.registered and not same_rays
        starting = not (self.locked and self.view(name))
        if starting:
            state.rates[:] = 0  # a start is no motion
            self._strained = np.inf
            state, self._found = self._start(frame, markers), frame.stamp
        if frame.has_depth and markers.on_object.any():
            self._lead(frame, state, markers)
        picture = self._picture(frame, state, self._sights[name], starting)
        solve = partial(self._fit, frame, state, markers, picture)
        fitted = self.robot.fit(frame, state, solve, findings)
        if picture is not None:
            check_parts(picture, fitted, findings, self._setup.rest_shape, self._rivalry)
            self._check_table(frame, picture, findings)
            if self._guessed.any():
                self._guessed = check_guess(picture.compare(fitted.view), self._guessed, findings)
        unseen = self._unseen(frame, markers, findings)
        if unseen and (frame.has_depth or not len(markers.ids)):
            # A frame without depth says nothing against the lock, if it is only a gap.
            alone &= frame.has_depth or frame.stamp - self._followed > tuning.GAP
            raise self._lose(unseen, name, alone)

        if picture is not None:
            self._learn(picture, fitted, findings, seconds)
            if starting and subject.free:  # the first ties share the error of the first pose
                fitted.state.bind(OBJECT, sensor.ties, subject.twist(tuning.STILL))
        if frame.features:
            frame.features.noise.learn()
        self.state = dynamics.absorb(fitted, seconds, frame.fresh(markers))
        speed = dynamics.speed(subject, self.state)
        moving = speed * tuning.SPEED_MEMORY > tuning.STILL * subject.size
        if picture is not None and subject.free and not markers.on_object.any():
            jolt = dynamics.jolt(subject, self.state) + tuning.FLOPPY * speed * subject.slender
            check_motion(
                picture,
                speed * seconds * moving * (not self.robot.holders),
                jolt,
                findings,
            )
        if self._sticking:
            self._sticking.learn(self.state, fitted.second.mean, fitted.second.root)
        if len(self._sites.places):
            held = [OBJECT, *[sensor.pose] * (name in self._stated)]
            dynamics.age_bench(self.state, sensor, fitted.second.root, seconds, held)
        if sensor.pose in fitted.events:
            self._stated.discard(name)
        unchecked = name in self._stated and bool(markers.on_object.all())
        findings.stated = unchecked and not (subject.free or self._setup.given is None)
        by_depth = (shown := findings.comparison) and shown.shares(shown.seen) > 0.3
        if by_depth or (~markers.on_object & ~markers.rejected).any():
            self._confirmed[name] = frame.stamp
        if unseen:  # the fixture's markers have still placed the camera
            raise self._lose(unseen, name, alone)
        self.locked, self._followed = True, self.stamp
        if moving:
            self._moved = self.stamp
        self._last_seen = Candidate(self.state.pose(OBJECT), self.state[SHAPE].copy())
        steady = self._keeps_shape(fitted.view, seconds) and not (forgetful or self.robot.holders)
        if steady and picture is not None and picture.window.colours is not None:
            self._calm = picture, fitted.view
        return fitted, markers

    def support(self, frame: Frame) -> Support | None:
        """Return the table in a camera's latest `frame`, unless it is a wall or a box's side."""
        table = sight.table if (sight := self._sights.get(frame.sensor.frame)) else None
        level = table and (frame.down is None or -table.plane.up @ frame.down > tuning.LEVEL)
        return table.plane if table and level else None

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
        if new:
            self._sights[sensor.frame] = Sight.of(subject)
        if frame.has_depth and sensor.ties not in state.blocks:
            state.add(sensor.ties, np.diag(subject.twist(tuning.FOUND) ** -2.0))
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

    def _catch_up(self, sensor: Sensor) -> None:
        """Start from where the last glance had the object."""
        if (key := self._key) and self._glanced > self._followed:
            sensor = sensor if sensor.frame == key.view.sensor.frame else key.view.sensor
            world_from_sensor = View(self._subject, self.state, sensor).sensor_from_world.inverse()
            self.state.move(OBJECT, world_from_sensor @ key.next @ key.view.sensor_from_object)
        self._calm = self._key = None

    def _keeps_shape(self, view: View, seconds: float) -> bool:
        """Whether a bare free object's shape has hardly changed in the `seconds` to this `view`."""
        subject, before, self._shape = self._subject, self._shape, view.vertices
        bare = subject.free and not len(self._sites.places) and len(self._sensors) == 1
        studied = self.stamp - self._found > tuning.STUDY
        change = np.abs(view.vertices - before).max() * tuning.GLANCES
        return bool(bare and studied and change < tuning.STEADY * subject.size * seconds)

    def _lead(self, frame: Frame, state: State, markers: Markers) -> None:
        """Let markers that have leapt say where to compare the picture, which knows no names."""
        subject, own = self._subject, markers.on_object
        expected = self._sites.expected(View(subject, state, frame.sensor))[markers.ids[own]]
        leaps = np.linalg.norm(frame.sightings[own].near(expected, 0.0)[0] - expected, axis=1)
        if (leaps > tuning.UNFORESEEN * subject.size).sum() > 1:
            state.values = self._fit(frame, state, markers, None).state.values

    def _picture(
        self, frame: Frame, state: State, sight: Sight, starting: bool
    ) -> PictureEvidence | None:
        """Return a picture's evidence, and give the `state` the freedoms that it calls for."""
        if frame.picture is None:
            return None
        subject, sensor = self._subject, frame.sensor
        picture = PictureEvidence(frame.observation, sight, view := View(subject, state, sensor))
        if subject.free and not len(frame.ids):
            view = picture.align(state, view, OBJECT)
        if not sight.look.known:
            sight.look = picture.compare(view).learnt_look()
        comparison = picture.compare(view)
        if not self._sites.count:
            allow_dents(state, view, comparison.touch)
        # A finger must approach. What seems to touch in a single frame is a fault of the depth.
        lasting = starting or bool(self.robot.holders) or self._wobbles >= self._followed
        picture.left_alone = frame.stamp > self._wobbles and not (
            lasting and self._disturbed(comparison)
        )
        rest_shape = self._setup.rest_shape
        if rest_shape and rest_shape.prepare(
            state, frame.stamp, picture.left_alone, starting and not _kept_bent(view)
        ):
            picture.untie(view)
        return picture

    def _disturbed(self, comparison: Comparison) -> bool:
        """Whether anything may be deforming the object, as the table alone can a slender one."""
        lifted = self._subject.free and comparison.window.table and not comparison.lying
        kept_bent = _kept_bent(comparison.view)
        return bool(self.robot.holders or lifted or kept_bent or comparison.touched)

    def _fit(
        self,
        frame: Frame,
        state: State,
        markers: Markers,
        picture: PictureEvidence | None,
        grips: Sequence[Evidence] = (),
        steady: bool = False,
    ) -> Fit:
        """Fit a frame. On a `steady` bench, neither the camera nor the clamp may have moved."""
        subject, sensor, loads = self._subject, frame.sensor, None
        events = [dynamics.shape_jump(subject)]
        if not (steady or (subject.free and sensor.frame in self._stated)):
            events.append(dynamics.pose_jump(subject, sensor.pose))
        # Markers that move freely cannot show a slip.
        if subject.free or not (steady or subject.paper):
            events.append(dynamics.pose_jump(subject, OBJECT))
        if frame.features:
            frame.features.noise = self._feature_noise.setdefault(
                sensor.frame, frame.features.noise
            )
        if picture is not None and not self._sites.count:
            moving = frame.stamp - self._moved < tuning.GAP
            loads = dynamics.loads(subject, not picture.left_alone, moving)
        evidence = [each for each in (picture, frame.features, *grips) if each is not None]
        return fit(subject, state, sensor, markers, evidence, events, loads=loads)

    def _learn(
        self, picture: PictureEvidence, fitted: Fit, findings: Findings, seconds: float
    ) -> None:
        """Take in what lasts, unless the picture contradicts the fit."""
        comparison = picture.compare(fitted.view)
        disturbed = self._disturbed(comparison)
        if disturbed:  # a load outlasts its cause, the more so after a long one
            left = max(self._wobbles - self.stamp + seconds, 0) + seconds / 2
            self._wobbles = self.stamp + min(left, tuning.WOBBLE)
        if not findings.faults:
            picture.learn(fitted.view, self.stamp)
        if rest_shape := self._setup.rest_shape:
            findings.variance += rest_shape.finish(fitted, comparison, picture.left_alone)
            self._check_tumble(fitted, disturbed, findings)

    def _check_tumble(self, fitted: Fit, disturbed: bool, findings: Findings) -> None:
        """A fast turn can leave a wrong pose, which only a bend then fits to the picture."""
        pose, bent = fitted.view.world_from_object, np.square(fitted.view.bending).sum(axis=1)
        if self._found == self.stamp or (fitted.load < tuning.AT_REST and not disturbed):
            self._rested = pose
        turned = np.vdot(pose.rotation, self._rested.rotation) < 1 + 2 * np.cos(tuning.TUMBLE)
        if disturbed or not (turned or bent.mean() > (tuning.VAGUEST * self._subject.size) ** 2):
            self._strained = np.inf
            return
        self._strained = min(self._strained, self.stamp)
        findings.variance += bent / 2
        findings.rivalry += bent.max()

    def _check_table(self, frame: Frame, picture: PictureEvidence, findings: Findings) -> None:
        """An untouched body does not lie on a wall, so such a table means that a frame is wrong."""
        comparison, table = findings.comparison, picture.window.table
        if frame.down is None or table is None or comparison is None or not self._subject.free:
            return
        tilt = np.degrees(np.arccos(np.clip(-table.plane.up @ frame.down, -1, 1)))
        if tilt > tuning.STEEPEST and picture.left_alone:
            text = f"the object's table is {tilt:.0f} degrees from level in the fixed frame"
            findings.fault(Code.TABLE_TILTED, text)

    def _unseen(self, frame: Frame, markers: Markers, findings: Findings) -> LostError | None:
        """Say why the frame shows nothing of the object, or shows it gone, if it does."""
        shown, name = findings.comparison, frame.sensor.frame
        wrong = any(cause.code == Code.CONTRADICTED for cause in findings.faults)
        self._doubted = min(self._doubted, frame.stamp) if wrong else np.inf
        if markers.on_object.any() or (shown is None and frame.features):
            return None
        if shown is None:
            return LostError(Code.NO_DEPTH, "no marker is seen, and there is no depth")
        enough = shown.shares(shown.seen & ~shown.unlike) >= tuning.LEAST_SEEN
        if enough and frame.stamp - self._doubted < tuning.PATIENCE:
            return None
        outside = ~shown.window.in_picture.take(shown.cells)
        causes = [
            (outside, Code.NOT_IN_VIEW, f"the object has left the view of {name!r}"),
            (
                shown.missing,
                Code.NOT_IN_VIEW,
                f"the object is no longer where {name!r} had it in view",
            ),
            (
                shown.unlike,
                Code.OTHER_LOOK,
                "something of other colours is in view where the object was",
            ),
            (
                shown.hidden & ~shown.unlike,
                Code.COVERED,
                f"the object is covered from the view of {name!r}",
            ),
            (
                ~outside & np.isnan(shown.behind),
                Code.NO_DEPTH,
                "the object is in view, but has no depth",
            ),
        ]
        return LostError(*max(causes, key=lambda cause: shown.shares(cause[0]))[1:])

    def _lose(self, error: LostError, name: str, alone: bool) -> LostError:
        if alone:
            self.locked, self._doubted = False, np.inf
            self.state.velocity[:] = 0
            self.state.forget(SHAPE)
            self._sights[name] = Sight(self._sights[name].look)
        return error

    def _start(self, frame: Frame, markers: Markers) -> State:
        """Return the state with the object found, and the camera or a free body placed."""
        start, sensor, rest_shape = (
            Start(self._setup, frame, self.locked),
            frame.sensor,
            self._setup.rest_shape,
        )
        state = start.by_markers(self.state, markers)
        if state is not None and (markers.on_object.any() or not frame.has_depth):
            return state
        if not frame.has_depth:
            return start.by_features(self.state)
        self.state = state or self.state
        if self._searches >= _EAGER_SEARCHES and frame.stamp - self._searched < _SEARCH_PERIOD:
            raise self._not_found.with_traceback(None)
        self._searches, self._searched = self._searches + 1, frame.stamp
        known = sensor.pose in self.state.blocks and not self._subject.free
        known &= sensor.frame in self._stated or self._reference
        if frame.observation.near is not None:  # the user knows best what the object looks like
            self._sights[sensor.frame] = Sight.of(self._subject)
        look = self._sights[sensor.frame].look
        if rest_shape and not self.locked and not (look.known and rest_shape.settled):
            rest_shape.start(self.state)
        self.state.forget(sensor.ties)
        # Clutter in a whole scene can pass for a bump, so a known pose gets one try as it stands.
        settle = partial(self._trial, frame, markers, known and self._searches == 1)
        try:
            state, best = start.by_depth(self.state, settle, look, self._last_seen, known)
        except LostError as error:
            self._not_found = error
            raise
        if rest_shape:
            rest_shape.drop_fine_relief(state, best.comparison.window.noise)
        self._searches, self._sights[sensor.frame], self._rivalry = 0, best.sight, best.rivalry
        self._guessed = np.full(1, self._subject.size * _kept_bent(best.fit.view))
        return state

    def _trial(self, frame: Frame, markers: Markers, steady: bool, state: State) -> Trial:
        """Fit a candidate's `state` to a frame, with a memory of its own."""
        known, rest_shape = self._sights[frame.sensor.frame], self._setup.rest_shape
        sight = Sight(known.look, noise=deepcopy(known.noise))
        for _ in range(_SETTLING):
            picture = self._picture(frame, state, sight, starting=True)
            assert picture is not None
            fitted = self._fit(frame, state, markers, picture, steady=steady)
            if rest_shape:
                rest_shape.learn(fitted, picture.window.noise)
            state.values, state.prior = fitted.state.values, fitted.state.prior
            score = picture.score(fitted.view, bool(frame.observation.grippers))
            comparison = picture.compare(fitted.view)
            if score.value < tuning.HOPELESS:
                break
            for noise in sight.noise.values():
                noise.deviation = max(noise.deviation / 2, noise.latest)
            if not known.look.known:
                sight.look = Comparison(picture.window, fitted.view, known.look).learnt_look()
        fitted.state.information, fitted.state.gradient = state.information, state.gradient
        return Trial(fitted, sight, comparison, score)


def _kept_bent(view: View) -> bool:
    subject = view.subject
    return subject.slender and subject.prior.load(view.coefficients) > tuning.AT_REST**2 / 4
