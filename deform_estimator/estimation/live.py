"""From a stream of observations, in any cameras' frames, to shapes."""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.estimate import Estimate, Expected, Status
from deform_estimator.core.gripper import Gripper
from deform_estimator.core.loading import Support
from deform_estimator.core.model import Model
from deform_estimator.core.observation import Observation
from deform_estimator.core.pose import Pose
from deform_estimator.errors import ObservationError, RegistrationError
from deform_estimator.estimation import dynamics, tuning
from deform_estimator.estimation.consistency import Consistency, unchanged
from deform_estimator.estimation.evidence.markers import Markers, MarkerSites, Sticking
from deform_estimator.estimation.evidence.rows import Evidence
from deform_estimator.estimation.filter import Fit, fit
from deform_estimator.estimation.frame import Feed, Frame, Readings
from deform_estimator.estimation.registration import Registration, register
from deform_estimator.estimation.registration_file import load_registration, save_registration
from deform_estimator.estimation.robot import Robot
from deform_estimator.estimation.search import Candidate
from deform_estimator.estimation.start import Finder, pose_from_points
from deform_estimator.estimation.state import State
from deform_estimator.estimation.status import Findings, assess
from deform_estimator.estimation.subject import Subject
from deform_estimator.estimation.view import OBJECT, SHAPE, Sensor, View

TIMEOUT = 0.5
"""Seconds. A longer step back in time starts a new scene, and older news is none."""

MAX_CAMERAS = 16
_PATIENCE = 0.09  # seconds for which the depth may contradict the mesh before it is looked for anew
_LONG_GAP = 5.0  # seconds without input, after which only a stated pose is kept
_UNCONFIRMED = 3.0  # seconds after which a camera's pose, with nothing to confirm it, is unreliable
_EAGER_SEARCHES, _SEARCH_PERIOD = 3, 0.3  # then seconds between searches, which are slow


@dataclass(frozen=True, eq=False)
class Result:
    """An estimate in the object's frame, and that frame's pose in `frame`, if it is known.

    The estimate's sigma holds for its vertices in `frame`. It joins the uncertainty of the shape,
    `sigma_in_object`, with that of its place, `sigma_of_place`.
    """

    estimate: Estimate
    sensor_from_object: Pose | None
    frame: str
    stamp: float
    markers: Floats  # (all, 3) where each marker is expected in `frame`; NaN without a pose
    sigma_in_object: Floats  # (n,) for the vertices as they are, in the object's frame
    sigma_of_place: float = np.nan  # of the object's centre in `frame`
    support: Support | None = None  # the table, in `frame`
    down: Floats | None = None  # (3,) gravity's direction in `frame`: the fixed frame's -z
    held_by: tuple[str, ...] = ()  # the names of the grippers that hold the object


class LiveEstimator:
    """Runs the filter over time, and never assumes that the object is at rest.

    `frame` names the primary camera, in whose frame the results are; without it the first serves.
    `pose` is the object's in that frame, or in the fixed frame if `update` is given one. For a free
    body it is only where the search starts. `registration` is a saved one, which must have been
    made with the same `fixed_frame`. `gripper` is the size of the observations' grippers.
    """

    def __init__(
        self,
        model: Model,
        pose: Pose | None = None,
        registration: Path | None = None,
        smooth: bool = True,
        *,
        frame: str = "",
        fixed_frame: str = "",
        gripper: Gripper | None = None,
    ) -> None:
        if pose is not None and not pose.is_rigid:
            raise RegistrationError("the given pose is not a rotation and a finite translation")
        self.model, self._subject = model, Subject(model)
        self._given, self._smooth, self._fixed_frame = pose, smooth, fixed_frame
        self._primary, self._named = frame, bool(frame)
        self._reference = bool(model.markers.all) or (pose is not None and not model.body.is_free)
        self._gripper = gripper or Gripper()
        self._finder = Finder(self._subject)
        self._feeds: dict[str, Feed] = {}
        self._adopt(load_registration(registration, model, fixed_frame) if registration else None)

    def reset(self) -> None:
        """Forget the past frames, but not a registration or a given pose."""
        subject = self._subject
        self._state = state = dynamics.initial_state(subject)
        self._sticking, self._robot = None, Robot(subject, self._gripper)
        if self._registration is not None:
            self._registration.restore(subject, state)
        elif len(self._sites.places):
            self._sticking = Sticking(self._sites, state)
        self._feeds = {name: Feed() for name in self._feeds}
        self._consistency = Consistency(0.003 * subject.size)
        self._stamp, self._newest = -np.inf, ""
        self._found = not subject.free
        self._last_seen: tuple[Pose, Floats] | None = None  # world_from_object, and the shape
        self._searches, self._searched, self._not_found = 0, -np.inf, ""
        self._doubted = np.inf  # since when the depth has contradicted the mesh
        self._result: Result | None = None

    def update(self, observation: Observation, fixed_from_sensor: Pose | None = None) -> Result:
        """Take an observation, or raise ObservationError and stay unchanged.

        With the camera's pose in a fixed frame, a registration or a given pose holds in that frame.
        """
        observation, absent = self._robot.screen(observation, self._state)
        frame, name = Frame(self._subject, observation, fixed_from_sensor), observation.frame
        if name not in self._feeds and len(self._feeds) >= MAX_CAMERAS:
            raise ObservationError(f"frame {name!r} is past the limit of {MAX_CAMERAS} cameras")
        if not (self._named or self._feeds):
            self._primary = name
        if news := self._stale(frame, self._feeds.setdefault(name, Feed())):
            return self._without(frame, news)
        feed = self._feeds[name]
        feed.sensor, feed.stamp = frame.sensor, frame.stamp
        feed.recent.append(frame)
        if not self._consistency.admits(frame):
            return self._without(frame, f"the camera {name!r} has frozen")
        try:
            with np.errstate(all="ignore"):
                self._result = self._track(frame, feed, absent)
        except RegistrationError as error:
            return self._without(frame, str(error))
        except np.linalg.LinAlgError:
            self.reset()
            return self._without(frame, "the observation is absurd")
        return self._result

    def predicted(self, frame: str) -> Floats:
        """Return where each marker (all, 3) is expected in a camera's frame; NaN without a pose."""
        view = self._view(frame)
        return (
            np.full(self._sites.places.shape, np.nan)
            if view is None
            else self._sites.expected(view)
        )

    def expected(self, frame: str) -> Expected | None:
        """Return the vertices (n, 3) as that camera would read them, or None while they are lost."""
        view, result = self._view(frame), self._result
        if view is None or result is None or result.estimate.status == Status.LOST:
            return None
        return Expected(view.read(view.vertices), self._stamp)

    def register(self) -> dict[str, Any]:
        """Take the object as at rest now, or raise RegistrationError and stay unchanged.

        Returns `residual_mm`, the number of `markers`, the `frames`, and a `message` of them all.
        """
        subject, still = self._subject, {}
        newest = max((feed.stamp for feed in self._feeds.values()), default=0.0)
        for name, feed in self._feeds.items():
            last = feed.recent[-1] if feed.recent else None
            if last and newest - feed.stamp <= TIMEOUT and (len(last.ids) or len(last.surface)):
                still[name] = [*takewhile(lambda f: unchanged(f, last), reversed(feed.recent))][
                    ::-1
                ]
        if not still:
            raise RegistrationError("registration refused: no marker has been seen lately")
        views = {name: view for name in still if (view := self._view(name))}
        found, summary = register(
            subject, still, {n: v.sensor_from_object for n, v in views.items()}
        )
        if views:
            rest = subject.mesh.vertices + self.model.rest
            bend = np.linalg.norm(next(iter(views.values())).vertices - rest, axis=1).max()
            if bend > 0.03 * subject.size:
                summary["message"] += (
                    f". The object had read as bent by {1e3 * bend:.0f} mm: "
                    "if it is, let go of it and register again"
                )
        self._adopt(found)
        self._given = None
        for name, frames in still.items():
            self._feeds[name].sensor = frames[-1].sensor
            self._feeds[name].recent.extend(frames)
        return summary

    def save_registration(self, path: Path) -> None:
        """Write what `register` found."""
        if self._registration is None:
            raise RegistrationError("there is no registration to save; register first")
        save_registration(path, self.model, self._registration, self._fixed_frame)

    def _adopt(self, registration: Registration | None) -> None:
        self._registration = registration
        self._sites = MarkerSites(self._subject, registration.offsets if registration else None)
        self.reset()

    def _stale(self, frame: Frame, feed: Feed) -> str:
        """Say why a frame is no news, if it is none. A jump in time starts a new scene."""
        step, name = frame.stamp - feed.stamp, frame.sensor.frame
        if -TIMEOUT <= step <= 0:
            return f"the stamp of {name!r} does not advance: its news is old"
        offset = frame.stamp - self._stamp
        alone = self._newest in ("", name)
        if step < 0 or (alone and offset > _LONG_GAP and self._newest):
            self.reset()
        elif not alone and abs(offset) > TIMEOUT and name != self._primary and step < TIMEOUT:
            feed.stamp = frame.stamp
            return f"the clock of {name!r} is {offset:+.1f} s from that of {self._newest!r}"
        return ""

    def _track(self, frame: Frame, feed: Feed, notes: list[str]) -> Result:
        subject, sensor = self._subject, frame.sensor
        seconds = max(frame.stamp - self._stamp, 0.0) if self._newest else 0.0
        self._stamp, self._newest = max(frame.stamp, self._stamp - TIMEOUT), sensor.frame
        if frame.is_camera and sensor.calibration not in self._state.blocks:
            dynamics.add_calibration(self._state, sensor, self._reference)
        self._state_pose(sensor, feed)
        self._robot.prepare(frame, self._state)
        before, state = self._state.values.copy(), self._state
        dynamics.predict(subject, state, seconds, frame.has_depth)
        if not self._smooth and sensor.frame == self._output():
            state.forget(SHAPE)

        markers = frame.markers(self._sites)
        started = not self._view(sensor.frame)
        if started:
            state = self._start(frame, feed, markers)
        findings = Findings(notes=notes)
        solve = partial(self._fit, frame, feed, state, markers)
        fitted, readings = self._robot.fit(frame, state, solve, findings)
        findings.depth, findings.residual = readings.agreement(fitted.view), readings.residual
        findings.calibrated = self._reference or not frame.is_camera
        self._keep_or_lose(frame, feed, markers, findings)

        self._state = dynamics.absorb(
            fitted, None if started else before, seconds, frame.fresh(markers)
        )
        if self._sticking:
            self._sticking.learn(self._state, fitted.second.root)
        for noise in feed.noise.values():
            noise.learn()
        self._found = True
        self._last_seen = self._state.pose(OBJECT), self._state[SHAPE].copy()
        if sensor.pose in fitted.events:
            feed.stated = False
        if (~markers.on_object & ~markers.rejected).any() or (
            findings.depth and findings.depth.seen > 0.3
        ):
            feed.confirmed = frame.stamp
        return self._report(frame, fitted, markers, findings)

    def _state_pose(self, sensor: Sensor, feed: Feed) -> None:
        """Give a camera the pose that the user has stated, or that a free body's world has."""
        subject, state = self._subject, self._state
        if sensor.frame == self._primary and self._given is not None and not subject.free:
            pose = self._given
        elif (
            subject.free
            and sensor.pose not in state.blocks
            and (self._fixed_frame or not self._placed())
        ):
            pose = Pose()
        else:
            feed.stated |= feed.confirmed == -np.inf and sensor.pose in state.blocks
            return
        if not feed.stated and feed.confirmed == -np.inf:
            state.place(sensor.pose, pose, subject.centre, subject.twist(tuning.STATED_POSE))
            feed.stated = True

    def _start(self, frame: Frame, feed: Feed, markers: Markers) -> State:
        """Return the state with the unknown pose placed, or raise RegistrationError."""
        subject, sites, sensor = self._subject, self._sites, frame.sensor
        if not self._found and sensor.pose not in self._state.blocks:
            raise RegistrationError(
                f"the camera {sensor.frame!r} is not placed until another finds the object"
            )
        view = View(subject, self._state, sensor)
        local, causes = sites.local(view)[0], []
        # The markers of a clamped body alone cannot tell a bend from a move.
        groups = [~markers.on_object] if sites.count < len(local) else []
        groups += [markers.on_object] if sites.count and (subject.free or frame.has_depth) else []
        for group in groups:
            try:
                pose, miss = pose_from_points(
                    local[markers.ids[group]], frame.sightings[group], 1e-3
                )
            except RegistrationError as error:
                causes.append(str(error))
                continue
            if markers.on_object[group].any():
                return self._placed_at(sensor, pose)
            if miss < 0.03 * subject.size:
                return self._placed_at(sensor, pose @ view.world_from_object)
            causes.append(f"the fixture's markers miss their layout (residual {1e3 * miss:.1f} mm)")
        if frame.has_depth:
            return self._search(frame, feed, markers)
        if subject.free and frame.feature_count:
            return self._placed_at(sensor, pose_from_points(*frame.features_at_rest(), 1e-3)[0])
        if not len(local):
            raise RegistrationError("there is no depth, and the model has no markers")
        if subject.free:
            raise RegistrationError(f"there is no depth, and {causes[0]}")
        if self._registration:
            causes.append(
                f"the registration is for {', '.join(map(repr, self._registration.cameras))}"
            )
        cause = "; ".join(causes) or "the model has no fixture markers"
        raise RegistrationError(
            f"no registration in frame {sensor.frame!r}: {cause}. Register with the object at rest."
        )

    def _search(self, frame: Frame, feed: Feed, markers: Markers) -> State:
        sensor = frame.sensor
        if self._searches >= _EAGER_SEARCHES and frame.stamp - self._searched < _SEARCH_PERIOD:
            raise RegistrationError(self._not_found)
        self._searches, self._searched = self._searches + 1, frame.stamp

        def attempt(candidate: Candidate) -> tuple[Fit, Readings]:
            state, trial = self._placed_at(sensor, candidate.pose), deepcopy_noise(feed)
            if not self._subject.free or not self._found:
                state.values[state.blocks[SHAPE].span] = candidate.coefficients
            fitted, _ = self._fit(frame, trial, state, markers, slack=2.0)
            state.values = fitted.state.values
            return self._fit(frame, trial, state, markers)

        hint, shape = None, None
        if self._subject.free and not self._found and frame.observation.near is None:
            world_from_object, shape = self._last_seen or (self._given, None)
            hint = (
                world_from_object
                and sensor.mount @ self._state.pose(sensor.pose) @ world_from_object
            )
        if frame.feature_count:  # they tell a symmetric object's poses apart
            with suppress(RegistrationError):
                hint, _ = pose_from_points(*frame.features_at_rest(), 1e-3)
        try:
            fitted = self._finder.find(frame, attempt, hint, shape)
        except RegistrationError as error:
            self._not_found = str(error)
            raise
        self._searches = 0
        state = self._placed_at(sensor, fitted.view.sensor_from_object)
        state.values[state.blocks[SHAPE].span] = fitted.view.coefficients
        return state

    def _placed_at(self, sensor: Sensor, sensor_from_object: Pose) -> State:
        """Return a copy of the state in which the pose that is unknown puts the object there."""
        subject, state = self._subject, self._state.copy()
        loose = subject.twist(tuning.UNKNOWN / 4)
        if self._found:
            pose = sensor.mount.inverse() @ sensor_from_object @ state.pose(OBJECT).inverse()
            state.place(sensor.pose, pose, state.pose(OBJECT).apply(subject.centre), loose)
        else:
            state.forget(SHAPE)
            pose = (sensor.mount @ state.pose(sensor.pose)).inverse() @ sensor_from_object
            state.place(OBJECT, pose, subject.centre, loose)
        return state

    def _fit(
        self,
        frame: Frame,
        feed: Feed,
        state: State,
        markers: Markers,
        grips: Sequence[Evidence] = (),
        slack: float = 1.0,
    ) -> tuple[Fit, Readings]:
        subject, sensor = self._subject, frame.sensor
        readings = frame.evidence(View(subject, state, sensor), feed.noise, slack)
        movers = [OBJECT] if subject.free and feed.stated else [sensor.pose, OBJECT]
        events = [
            dynamics.shape_jump(subject),
            *([dynamics.late_depth(sensor)] if sensor.calibration in state.blocks else []),
            *(dynamics.pose_jump(subject, name) for name in movers),
        ]
        return fit(subject, state, sensor, markers, [*readings.kinds, *grips], events), readings

    def _keep_or_lose(self, frame: Frame, feed: Feed, markers: Markers, findings: Findings) -> None:
        """Raise RegistrationError if nothing of the object is seen, or the depth shows it gone."""
        depth, name = findings.depth, frame.sensor.frame
        wrong = depth is not None and (
            depth.spill > tuning.MOST_SPILL
            or findings.residual > tuning.ROUGHEST * self._subject.size
        )
        self._doubted = min(self._doubted, frame.stamp) if wrong else np.inf
        if markers.on_object.any() or (depth is None and frame.feature_count):
            return
        if depth is None:
            raise RegistrationError(
                "no marker is seen" if self._sites.count else "there is no depth"
            )
        if depth.seen >= tuning.LEAST_SEEN and frame.stamp - self._doubted < _PATIENCE:
            return
        if not self._others_see(name, frame.stamp):
            self._found, self._doubted = not self._subject.free, np.inf
            self._state.velocity[:] = 0
            self._state.forget(SHAPE)
            feed.noise.clear()
        raise RegistrationError(f"the object is covered, or has left the view of {name!r}")

    def _report(self, frame: Frame, fitted: Fit, markers: Markers, findings: Findings) -> Result:
        subject, name, output = self._subject, frame.sensor.frame, self._output()
        shown = self._view(output)
        if shown is None:
            others = ", ".join(map(repr, self._feeds))
            cause = "no pose for" if output in self._feeds else "no observation from"
            raise RegistrationError(f"{cause} the primary camera {output!r}, only from {others}")
        feed = self._feeds[name]
        feed.seen = markers.ids[markers.on_object], frame.stamp
        findings.seen_by_others = [
            f.seen[0] for f in self._feeds.values() if abs(f.seen[1] - frame.stamp) < 0.1
        ]
        for each in {name, output}:
            self._age(each, frame.stamp, findings)
        findings.notes += [
            f"the camera {each!r} has frozen, and is left out"
            for each in self._consistency.frozen(frame.stamp)
        ]
        if (
            subject.free
            and self.model.landmarks
            and not markers.on_object.any()
            and subject.symmetries
        ):
            findings.notes.append(
                "the shape is symmetric, so its landmarks may have changed places"
            )
        found = assess(fitted, markers, findings, shown)
        estimate = found.estimate
        if len(self._feeds) > 1 and estimate.status != Status.LOST:
            sigma = float(np.sqrt(np.mean(found.sigma_in_object**2)))
            self._consistency.compare(frame, shown.world_from_object.apply(shown.vertices), sigma)
            frozen = name in self._consistency.frozen(frame.stamp)
            if (
                dispute := f"the camera {name!r} has frozen"
                if frozen
                else self._consistency.dispute(frame.stamp)
            ):
                estimate = replace(estimate, status=Status.UNRELIABLE, reason=dispute, push=None)
        support = frame.support if name == output else None
        down = next((each.down for each in reversed(self._feeds[output].recent)), None)
        return Result(
            estimate, found.sensor_from_object, output, frame.stamp, self._sites.expected(shown),
            found.sigma_in_object, found.sigma_of_place, support, down,
            self._robot.holders,
        )  # fmt: skip

    def _age(self, name: str, stamp: float, findings: Findings) -> None:
        """A bump that the object's markers can pass off as a bend grows likelier with time."""
        feed = self._feeds.get(name)
        age = 0.0 if feed is None or feed.stated or self._subject.free else stamp - feed.confirmed
        if self.model.markers.on_fixture and age > TIMEOUT:
            findings.variance += (0.01 * self._subject.size * min(age - TIMEOUT, _UNCONFIRMED)) ** 2
            (findings.faults if age > _UNCONFIRMED else findings.notes).append(
                f"no fixture marker has confirmed the pose in {name!r} for {age:.1f} s"
            )

    def _without(self, frame: Frame, reason: str) -> Result:
        """Return the result for a frame that is of no use: the other cameras', or else `lost`."""
        last, name = self._result, frame.sensor.frame
        if last is not None and self._others_see(name, frame.stamp, 0.1):
            estimate = last.estimate
            if estimate.status == Status.OK:
                estimate = replace(estimate, status=Status.DEGRADED, reason=reason)
            return replace(last, estimate=estimate)
        lost = Estimate.lost(len(self.model.rest), self._sites.count, reason)
        output = self._output() or name
        view = self._view(output)
        pose = view.sensor_from_world if view and not self._subject.free else None
        self._result = Result(lost, pose, output, frame.stamp, self.predicted(output), lost.sigma)
        return self._result

    def _others_see(self, name: str, stamp: float, within: float = TIMEOUT) -> bool:
        return any(
            abs(stamp - f.seen[1]) <= within for other, f in self._feeds.items() if other != name
        )

    def _placed(self) -> list[str]:
        return [name for name in self._feeds if Sensor(name).pose in self._state.blocks]

    def _output(self) -> str:
        """Return the frame of the results: the primary camera's, or the first with a good pose."""
        if self._named:
            return self._primary
        placed = self._placed()
        good = [
            n
            for n in placed
            if self._feeds[n].stated or self._stamp - self._feeds[n].confirmed <= _UNCONFIRMED
        ]
        return next(iter(good or placed), self._newest)

    def _view(self, name: str) -> View | None:
        """Return the state as a camera sees it, if both are placed."""
        if not self._found or Sensor(name).pose not in self._state.blocks:
            return None
        sensor = self._feeds[name].sensor if name in self._feeds else Sensor()
        return View(self._subject, self._state, replace(sensor, frame=name))


def deepcopy_noise(feed: Feed) -> Feed:
    """Return a feed for a trial, which leaves the real one's noise alone."""
    trial = Feed()
    trial.stated, trial.noise = feed.stated, deepcopy(feed.noise)
    return trial
