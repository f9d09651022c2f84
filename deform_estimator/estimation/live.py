"""From a stream of observations, in any cameras' frames, to shapes."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.causes import Cause, Code, LostError
from deform_estimator.core.estimate import Estimate, Expected, Status
from deform_estimator.core.gripper import Gripper
from deform_estimator.core.loading import Support
from deform_estimator.core.mesh import Surface
from deform_estimator.core.model import Model
from deform_estimator.core.observation import Observation
from deform_estimator.core.pose import Pose
from deform_estimator.errors import CameraError, RegistrationError
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.markers import MarkerSites
from deform_estimator.estimation.filter.view import OBJECT, WORLD, View
from deform_estimator.estimation.finding.finder import Finder
from deform_estimator.estimation.finding.search import Standing
from deform_estimator.estimation.picture.comparison import Comparison
from deform_estimator.estimation.registration.at_rest import register
from deform_estimator.estimation.registration.file import load_registration, save_registration
from deform_estimator.estimation.shape.subject import Subject
from deform_estimator.estimation.status.assessment import assess
from deform_estimator.estimation.status.findings import Findings
from deform_estimator.estimation.tracking.bench import Bench
from deform_estimator.estimation.tracking.frame import Frame, pictured
from deform_estimator.estimation.tracking.rest_shape import RestShape
from deform_estimator.estimation.tracking.rig import Rig
from deform_estimator.estimation.tracking.track import Track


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
    comparison: Comparison | None = None  # with the picture; if `lost`, of the refused match
    standing: Standing | None = None  # if `lost`: what the search looked at
    since: Pose = field(default_factory=Pose)  # the object's motion since that comparison

    @property
    def read_surface(self) -> Surface | None:
        """The object as the picture's camera reads it, unless it is lost or there is no picture."""
        if self.comparison is None or self.estimate.status is Status.LOST:
            return None
        drawn = self.comparison.view.surface
        return replace(drawn, vertices=self.since.apply(drawn.vertices))

    def moved(self, motion: Pose, frame: Frame) -> "Result":
        """Return the result for a later `frame`, by which the object has made a rigid `motion`."""
        assert self.sensor_from_object is not None
        pose, table = motion @ self.sensor_from_object, self.support and self.support.moved(motion)
        return replace(
            self,
            sensor_from_object=pose,
            stamp=frame.stamp,
            support=table,
            down=frame.down,
            since=motion @ self.since,
        )


class LiveEstimator:
    """Runs the filter over time, and never assumes that the object is at rest.

    `frame` names the primary camera, in whose frame the results are; without it the first serves.
    `pose` is the object's in that frame, or in the fixed frame if `update` is given one. For a free
    body it is only where the search starts. `registration` is a saved one, which must have been
    made with the same `fixed_frame`. `gripper` is the size of the observations' grippers.
    `calibration_error` is the relative error of the cameras' scale that sigma allows for.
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
        calibration_error: float = tuning.CALIBRATION,
    ) -> None:
        if not 0 <= calibration_error <= 0.2:
            raise CameraError(
                f"the calibration error is {calibration_error}; "
                "give a fraction from 0 to 0.2, such as 0.01 for 1 %"
            )
        if pose is not None and not pose.is_rigid:
            raise RegistrationError("the given pose is not a rotation and a finite translation")
        self.model, self._smooth, self._fixed_frame = model, smooth, fixed_frame
        self._subject = subject = Subject(model)
        saved = load_registration(registration, model, fixed_frame) if registration else None
        sites = MarkerSites(subject, saved.offsets if saved else None)
        bare = subject.free and not model.markers.on_object
        self._bench = Bench(
            subject=subject,
            finder=Finder(subject),
            sites=sites,
            registration=saved,
            given=pose,
            gripper=gripper or Gripper(),
            rest_shape=RestShape(subject) if bare else None,
            calibration=calibration_error,
            fixed_frame=bool(fixed_frame),
        )
        self._rig = Rig(subject, frame)
        self._warned = False  # whether `register` has just refused a bend
        self.reset()

    def reset(self) -> None:
        """Forget the past frames, but not a registration or a given pose."""
        self._rig.restart()
        self._bench.finder.forget()
        self._track = Track(self._bench)
        self._result: Result | None = None
        self._gap, self._disputed = "", False

    def update(self, observation: Observation, fixed_from_sensor: Pose | None = None) -> Result:
        """Take an observation, or raise ObservationError and stay unchanged.

        With the camera's pose in a fixed frame, a registration or a given pose holds in that frame.
        """
        observation, notes = self._track.robot.screen(pictured(observation), self._track.state)
        if observation.fault and observation.picture is None:  # else it is only a guess
            notes.append(Cause(Code.CAMERA_FAULT, observation.fault))
        frame, self._disputed = Frame(self._subject, observation, fixed_from_sensor), False
        if leap := self._rig.leap(frame):
            self.reset()
            self._gap = f"after {leap:.0f} s without input, " if leap > 0 else ""
        if refusal := self._rig.refusal(frame):
            return self._without(frame, Code.CAMERA_FAULT, refusal)
        if self._rig.others_see(frame, tuning.TOGETHER) and self._track.outdates(frame):
            late = self._track.stamp - frame.stamp
            return self._without(
                frame,
                Code.CAMERA_FAULT,
                f"the news of {frame.sensor.frame!r} comes {late:.2f} s late",
            )
        last = self._result if len(self._rig.feeds) == 1 else None
        if last and last.estimate.status.usable and (motion := self._track.glances.follow(frame)):
            self._rig.feeds[frame.sensor.frame].saw = frame.stamp
            self._result = last.moved(motion, frame)
            return self._result
        try:
            result = self._follow(self._track, frame, notes)
        except RegistrationError as error:
            if observation.fault:
                return self._without(frame, Code.CAMERA_FAULT, observation.fault)
            code = error.code if isinstance(error, LostError) else Code.NO_POSE
            return self._without(frame, code, self._gap + str(error))
        except np.linalg.LinAlgError:
            self._track = Track(self._bench)
            return self._without(frame, Code.NO_INPUT, "the observation is absurd")
        self._gap, self._result = "", self._restarted_if_stuck(frame, notes, result)
        return self._result

    def seeks(self, observation: Observation) -> bool:
        """Whether `update` may have to search this observation, which takes many frames' time."""
        track = self._track
        has_depth = observation.picture is not None or observation.surface is not None
        followed = track.followed and track.view(observation.frame) is not None
        return has_depth and (not followed or track.has_lapsed(observation.stamp))

    def fork(self) -> "LiveEstimator":
        """Return a copy that one other thread may update, while this one goes on."""
        frames = (frame for feed in self._rig.feeds.values() for frame in feed.recent)
        shared = self.model, self._subject, self._bench.finder, self._result, *frames
        return deepcopy(self, {id(each): each for each in shared})

    def predicted(self, frame: str) -> Floats:
        """Return where each marker (all, 3) is expected in a camera's frame; NaN without a pose."""
        sites = self._bench.sites
        view = self._track.view(frame) if len(sites.places) else None
        return np.full(sites.places.shape, np.nan) if view is None else sites.expected(view)

    def expected(self, frame: str) -> Expected | None:
        """Return the vertices as that camera would read them, or None if lost or in dispute."""
        return None if self._disputed else self._track.expected(frame)

    def register(self) -> dict[str, Any]:
        """Take the object as at rest now, or raise RegistrationError and stay unchanged.

        Returns `residual_mm`, the number of `markers`, the `frames`, and a `message` of them all.
        """
        subject, feeds = self._subject, self._rig.feeds
        newest = max((feed.stamp for feed in feeds.values()), default=0.0)
        still = {
            name: frames
            for name, feed in feeds.items()
            if newest - feed.stamp <= tuning.TIMEOUT
            and (frames := feed.still())
            and len(frames[-1].ids) + frames[-1].has_depth
        }
        if not still:
            raise RegistrationError("registration refused: no marker has been seen lately")
        views = {name: view for name in still if (view := self._track.view(name))}
        poses = {name: view.sensor_from_object for name, view in views.items()}
        rest = subject.mesh.vertices + self.model.rest
        bends = [np.linalg.norm(view.vertices - rest, axis=1).max() for view in views.values()]
        bend = max(bends, default=0.0)
        slip = np.abs(self._track.state.pose(OBJECT).apply(rest) - rest).max()
        by_fixture = any(
            (frames[-1].ids >= self._bench.sites.count).any() for frames in still.values()
        )
        # A fixture may be anywhere, but hardly just where the object seems held in a trained bend.
        if by_fixture and bend > tuning.SURELY_BENT * subject.size > 10 * slip and not self._warned:
            self._warned = True
            raise RegistrationError(
                f"registration refused: residual {1e3 * bend:.0f} mm: by the fixture's markers, "
                "the object is not at rest. Let go of it; or, if it is the fixture that has "
                "moved, register again"
            )
        found, summary = register(subject, still, poses)
        self._warned = False
        if bend > tuning.BENT * subject.size:
            summary["message"] += (
                f". The object had read as bent by {1e3 * bend:.0f} mm: "
                "if it is, let go of it and register again"
            )
        sites = MarkerSites(subject, found.offsets)
        self._bench = replace(self._bench, registration=found, sites=sites, given=None)
        self._track = Track(self._bench)
        for feed in feeds.values():
            feed.stamp = np.nextafter(feed.stamp, -np.inf)  # its last frame may be given again
        return summary

    def save_registration(self, path: Path) -> None:
        """Write what `register` found."""
        if self._bench.registration is None:
            raise RegistrationError("there is no registration to save; register first")
        save_registration(path, self.model, self._bench.registration, self._fixed_frame)

    @property
    def rest_vertices(self) -> Floats:
        """The mesh's unloaded vertices (n, 3), as far as the object's own have been learnt."""
        return View(self._subject, self._track.state, WORLD).rest_vertices

    def _follow(self, track: Track, frame: Frame, notes: list[Cause]) -> Result:
        """Step a `track` by one frame, and return the result for the output's frame."""
        rig, name = self._rig, frame.sensor.frame
        findings = Findings(notes=list(notes), calibration=self._bench.calibration)
        forgetful = not self._smooth and name == self._output(track, name)
        alone = not rig.others_see(frame, tuning.TIMEOUT)
        with np.errstate(all="ignore"):
            fitted, markers = track.update(frame, findings, name == rig.primary, forgetful, alone)
        output = self._output(track, name)
        shown = track.view(output)
        if shown is None:
            cause = "no pose for" if output in rig.feeds else "no observation from"
            others = ", ".join(map(repr, rig.feeds))
            raise RegistrationError(f"{cause} the primary camera {output!r}, only from {others}")
        rig.feeds[name].markers, rig.feeds[name].saw = markers.ids[markers.on_object], frame.stamp
        rig.describe(frame, {each: track.age(each) for each in (name, output)}, findings)
        found = assess(fitted, markers, findings, shown)
        estimate = found.estimate
        if len(rig.feeds) > 1 and estimate.status != Status.LOST and not track.is_past(frame):
            sigma = float(np.sqrt(np.mean(found.sigma_in_object**2)))
            vertices = shown.world_from_object.apply(shown.vertices)
            if dispute := rig.consistency.compare(frame, vertices, sigma):
                self._disputed = True
                estimate = replace(
                    estimate,
                    status=Status.UNRELIABLE,
                    reason=dispute,
                    push=None,
                    codes=(Code.CAMERAS_DISAGREE,),
                )
                if not len(markers.ids):  # markers show a bump by themselves
                    track.cameras.doubt(track.state)
        latest = feed.recent[-1] if (feed := rig.feeds.get(output)) and feed.recent else None
        return Result(
            estimate=estimate,
            sensor_from_object=found.sensor_from_object,
            frame=output,
            stamp=frame.stamp,
            markers=self._bench.sites.expected(shown),
            sigma_in_object=found.sigma_in_object,
            sigma_of_place=found.sigma_of_place,
            support=track.cameras.support(latest) if latest else None,
            down=latest.down if latest else None,
            held_by=track.robot.holders,
            comparison=findings.comparison,
        )

    def _restarted_if_stuck(self, frame: Frame, notes: list[Cause], result: Result) -> Result:
        """If markers enough for a fresh start contradict the track, and that start fits, take it.

        Otherwise one spell of wild readings could leave the state wrong for good.
        """
        count = self._bench.sites.count * (not self._subject.free)
        enough = (frame.ids >= count).sum() >= 3 and len(self._rig.feeds) == 1
        if result.estimate.status != Status.UNRELIABLE or not enough:
            return result
        fresh = Track(self._bench)
        try:
            restarted = self._follow(fresh, frame, notes)
        except (RegistrationError, np.linalg.LinAlgError):
            return result
        if restarted.estimate.status.usable and not restarted.estimate.rejected.any():
            self._track, result = fresh, restarted
        return result

    def _without(self, frame: Frame, code: Code, reason: str) -> Result:
        """Return the result for a frame that is of no use: the other cameras', or else `lost`."""
        last = self._result
        if last is not None and self._rig.others_see(frame, tuning.TOGETHER):
            estimate, name = last.estimate, repr(frame.sensor.frame)
            reason = reason if name in reason else f"{name}: {reason}"
            if estimate.status == Status.OK:
                estimate = replace(estimate, status=Status.DEGRADED, reason=reason, codes=(code,))
            return replace(last, estimate=estimate)
        lost = Estimate.lost(len(self.model.rest), self._bench.sites.count, reason, code)
        output = self._output(self._track, frame.sensor.frame)
        view = None if self._subject.free else self._track.view(output)
        pose = view.sensor_from_world if view else None
        self._result = Result(
            lost,
            pose,
            output,
            frame.stamp,
            self.predicted(output),
            lost.sigma,
            comparison=self._bench.finder.refused if frame.has_depth else None,
            standing=self._bench.finder.standing if frame.has_depth else None,
        )
        return self._result

    def _output(self, track: Track, newest: str) -> str:
        """Return the frame of the results: the primary camera's, or the first with a good pose."""
        if self._rig.named or len(self._rig.feeds) == 1:
            return self._rig.primary
        placed = [name for name in self._rig.feeds if track.view(name)]
        return next(
            iter([n for n in placed if track.age(n) <= tuning.UNCONFIRMED] or placed), newest
        )
