"""One unbroken track of the object. `Track.update` is the story of a frame, from top to bottom."""

from functools import partial

import numpy as np

from deform_estimator.core.causes import Code, LostError
from deform_estimator.core.estimate import Expected
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.markers import Markers, Sticking
from deform_estimator.estimation.filter import dynamics
from deform_estimator.estimation.filter.solve import Fit
from deform_estimator.estimation.filter.state import State
from deform_estimator.estimation.filter.view import OBJECT, SHAPE, Sensor, View
from deform_estimator.estimation.finding.search import Candidate
from deform_estimator.estimation.finding.start import Searches, Start
from deform_estimator.estimation.picture.sight import PictureEvidence, Sight
from deform_estimator.estimation.status import parts
from deform_estimator.estimation.status.findings import Findings
from deform_estimator.estimation.tracking.bench import Bench
from deform_estimator.estimation.tracking.fitting import Fitting
from deform_estimator.estimation.tracking.frame import Frame
from deform_estimator.estimation.tracking.glance import Glances
from deform_estimator.estimation.tracking.handling import Handling
from deform_estimator.estimation.tracking.robot import Robot
from deform_estimator.estimation.tracking.viewpoints import Viewpoints


class Track:
    """The filter's `state` over time. The object is either `followed` or sought."""

    def __init__(self, bench: Bench) -> None:
        self._bench, self._subject = bench, bench.subject
        self.state, self._sticking = dynamics.initial_state(bench.subject), None
        if bench.registration is not None:
            bench.registration.restore(bench.subject, self.state)
        elif len(bench.sites.places):
            self._sticking = Sticking(bench.sites, self.state)
        self.cameras, self.robot = Viewpoints(bench), Robot(bench.subject, bench.gripper)
        self.glances, self._handling = Glances(bench.subject), Handling(self.robot)
        self.followed, self._searches = False, Searches()
        self.stamp = -np.inf  # of the latest whole frame
        self._contradicted = np.inf  # since when the picture has contradicted the mesh

    def update(
        self, frame: Frame, findings: Findings, primary: bool, forgetful: bool, alone: bool
    ) -> tuple[Fit, Markers]:
        """Take a frame and add to its `findings`, or raise RegistrationError if it is of no use.

        A `forgetful` step drops what was known of the shape. A camera that is `alone` in watching
        the object loses it for all, when it no longer sees it.
        """
        subject, name = self._subject, frame.sensor.frame

        # 1. Predict: age the state to this frame.
        seconds = max(frame.stamp - self.stamp, 0.0) if self.stamp > -np.inf else 0.0
        self.stamp = frame.stamp if alone else max(frame.stamp, self.stamp)
        self._predict(frame, seconds, primary, forgetful)

        # 2. Find the object, or a new camera, unless both are placed.
        fitting = Fitting(frame, self._bench, self.cameras, self._handling)
        starting = not (self.followed and self.view(name))
        state = self._start(fitting) if starting else self.state

        # 3. Compare: draw the mesh into the picture, and match the two both ways.
        fitting.lead(state)
        sight, markers = self.cameras.sights[name], fitting.markers
        picture = fitting.compare(state, sight, starting) if frame.has_depth else None

        # 4. Solve, with those grippers that stand their test.
        fitted = self.robot.fit(frame, state, partial(fitting.fit, state, picture), findings)

        # 5. Judge the fit part by part. It may show that the object is gone.
        if picture is not None:
            self._check(frame, picture, fitted, findings)
        unseen = self._unseen(frame, markers, findings)
        if unseen and (frame.has_depth or not len(markers.ids)):
            # A frame without depth says nothing against the track, if it is only a gap.
            alone &= frame.has_depth or frame.stamp - self._handling.followed > tuning.GAP
            raise self._lose(unseen, name, alone)

        # 6. Remember: the look, the rest shape, the bench, and the evidence itself.
        if picture is not None:
            self._learn(picture, fitted, findings, seconds, starting)
        self._absorb(frame, fitted, markers, seconds)
        self.cameras.confirm(frame, fitted, markers, findings)
        if unseen:  # the fixture's markers have still placed the camera
            raise self._lose(unseen, name, alone)
        self._note_motion(picture, markers, findings, seconds)
        self.followed = True

        # 7. If the object keeps its shape, a glance will do for the next few pictures.
        watched_simply = len(self.cameras.sensors) == 1 and not (forgetful or self.robot.holders)
        bare = subject.free and not len(self._bench.sites.places)
        self.glances.note(picture if bare and watched_simply else None, fitted.view, self.stamp)
        return fitted, markers

    def view(self, name: str) -> View | None:
        """Return the state as a camera sees it, if both are placed."""
        sensor = self.cameras.sensors.get(name) or Sensor(name)
        if sensor.pose not in self.state.blocks or (self._subject.free and not self.followed):
            return None
        return View(self._subject, self.state, sensor)

    def expected(self, name: str) -> Expected | None:
        """Return the vertices as a camera would read them, if the object is being followed."""
        if glanced := self.glances.expected(name):
            return glanced
        view = self.view(name) if self.followed else None
        return Expected(view.read_vertices, self.stamp) if view else None

    def age(self, name: str) -> float:
        """Return the seconds for which a camera's pose has gone unconfirmed."""
        return self.cameras.age(name, self.stamp)

    def has_lapsed(self, stamp: float) -> bool:
        """Whether a free object may be anywhere: it went unseen, or tumbled and fits ill."""
        unseen = stamp - max(self._handling.followed, self.glances.stamp) > tuning.GAP
        return self._subject.free and (unseen or self._handling.has_tumbled(stamp))

    def is_past(self, frame: Frame) -> bool:
        """Whether another camera's newer frame came before this one."""
        return frame.stamp < self.stamp - tuning.A_FRAME

    def outdates(self, frame: Frame) -> bool:
        """Whether the object has moved on since a frame that comes late."""
        return frame.stamp < self._handling.moved - tuning.A_FRAME

    def _predict(self, frame: Frame, seconds: float, primary: bool, forgetful: bool) -> None:
        if self.followed and self.has_lapsed(frame.stamp):
            self.followed = len(frame.ids) > 0 or not frame.has_depth  # else it is sought anew
            self.state.velocity[:] = 0
        self.cameras.admit(frame, self.state, primary)
        self.robot.prepare(frame, self.state)
        dynamics.predict(self._subject, self.state, frame.sensor, seconds, frame.has_depth)
        self.glances.hand_over(self.state, frame.sensor)
        if forgetful:
            self.state.forget(SHAPE)

    def _start(self, fitting: Fitting) -> State:
        """Return the state with the object found, and the camera or a free body placed."""
        frame, start = fitting.frame, Start(self._bench, self.cameras, fitting, self.followed)
        self.state.rates[:] = 0  # a start is no motion
        self._handling.restart()
        self.glances.found = frame.stamp
        state = start.by_markers(self.state)
        if state is not None and (fitting.markers.on_object.any() or not frame.has_depth):
            return state
        if not frame.has_depth:
            return start.by_features(self.state)
        self.state = state or self.state
        return start.by_depth(self.state, self._searches)

    def _check(
        self, frame: Frame, picture: PictureEvidence, fitted: Fit, findings: Findings
    ) -> None:
        searches = self._searches
        parts.check_parts(picture, fitted, findings, self._bench.rest_shape, searches.rivalry)
        if self._subject.free and frame.down is not None:
            parts.check_table(picture, frame.down, findings)
        if np.any(searches.guessed):
            comparison = picture.compare(fitted.view)
            searches.guessed = parts.check_guess(comparison, searches.guessed, findings)

    def _unseen(self, frame: Frame, markers: Markers, findings: Findings) -> LostError | None:
        """Say why the frame shows nothing of the object, or shows it gone, if it does."""
        shown = findings.comparison
        wrong = any(cause.code == Code.CONTRADICTED for cause in findings.faults)
        self._contradicted = min(self._contradicted, frame.stamp) if wrong else np.inf
        if markers.on_object.any() or (shown is None and frame.features):
            return None
        if shown is None:
            return LostError(Code.NO_DEPTH, "no marker is seen, and there is no depth")
        enough = shown.shares(shown.seen & ~shown.unlike) >= tuning.LEAST_SEEN
        if enough and frame.stamp - self._contradicted < tuning.PATIENCE:
            return None
        return parts.why_unseen(shown, frame.sensor.frame)

    def _lose(self, error: LostError, name: str, alone: bool) -> LostError:
        if alone:
            self.followed, self._contradicted = False, np.inf
            self.state.velocity[:] = 0
            self.state.forget(SHAPE)
            self.cameras.sights[name] = Sight(self.cameras.sights[name].look)
        return error

    def _learn(
        self,
        picture: PictureEvidence,
        fitted: Fit,
        findings: Findings,
        seconds: float,
        starting: bool,
    ) -> None:
        """Take in what lasts of a picture, unless that contradicts the fit."""
        view, comparison = fitted.view, picture.compare(fitted.view)
        self._handling.note(comparison, self.stamp, seconds)
        if not findings.faults:
            picture.learn(view, self.stamp)
        if rest_shape := self._bench.rest_shape:
            findings.variance += rest_shape.finish(fitted, comparison, picture.left_alone)
            self._handling.check_tumble(fitted, findings, self.stamp, starting)
        if starting and self._subject.free:  # the first ties share the error of the first pose
            fitted.state.bind(OBJECT, view.sensor.ties, self._subject.twist(tuning.STILL))

    def _absorb(self, frame: Frame, fitted: Fit, markers: Markers, seconds: float) -> None:
        """Carry the frame's evidence into the state, and let old evidence on the bench go."""
        sensor, solve = frame.sensor, fitted.second
        if frame.features:
            frame.features.noise.learn()
        self.state = dynamics.absorb(fitted, seconds, frame.fresh(markers))
        if self._sticking:
            self._sticking.learn(self.state, solve.mean, solve.root)
        if len(self._bench.sites.places):
            held = [OBJECT, *[sensor.pose] * (sensor.frame in self.cameras.stated)]
            dynamics.age_bench(self.state, sensor, solve.root, seconds, held)

    def _note_motion(
        self, picture: PictureEvidence | None, markers: Markers, findings: Findings, seconds: float
    ) -> None:
        """Remember where the object is, and allow for what its motion may have done unseen."""
        subject, state = self._subject, self.state
        speed = dynamics.speed(subject, state)
        moving = speed * tuning.SPEED_MEMORY > tuning.STILL * subject.size
        if picture is not None and subject.free and not markers.on_object.any():
            jolt = dynamics.jolt(subject, state) + tuning.FLOPPY * speed * subject.slender
            travel = speed * seconds * moving * (not self.robot.holders)
            parts.check_motion(picture, travel, jolt, findings)
        self._handling.followed = self.stamp
        if moving:
            self._handling.moved = self.stamp
        self._searches.last_seen = Candidate(state.pose(OBJECT), state[SHAPE].copy())
