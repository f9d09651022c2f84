"""Whatever `estimate` is given, as a sequence of shapes."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, tee
from pathlib import Path
from typing import Any

from deform_estimator.core.arrays import Floats
from deform_estimator.core.estimate import Estimate
from deform_estimator.core.model import Model
from deform_estimator.core.pose import Pose
from deform_estimator.core.progress import Progress
from deform_estimator.errors import CameraError, FileError, RegistrationError
from deform_estimator.estimation.live import LiveEstimator, Result
from deform_estimator.following import Follower, Scene
from deform_estimator.vision.locator import DEPTH_ERROR
from deform_estimator.vision.rerun_log import RerunLog
from deform_estimator.workflow.recordings.recording import is_recording, read_recording
from deform_estimator.workflow.recordings.scan import is_scan
from deform_estimator.workflow.recordings.shot import Reading
from deform_estimator.workflow.replay.files import AddImage
from deform_estimator.workflow.replay.run import first_camera, follow, overlay_of, taught
from deform_estimator.workflow.replay.scan import draw_fit, fit_scan
from deform_estimator.workflow.replay.table import (
    estimate_in_place,
    match_names,
    table_observations,
)
from deform_estimator.workflow.tables import MarkerTable, read_frames

_FRAMES_BEFORE_DEPTH = 30  # a camera's depth may start later than its colour

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class ReplayedFrame:
    """One frame's shape in the object's frame, and that frame's pose in the one it is shown in.

    The estimate's sigma is that of the frame in which it is shown.
    """

    label: str
    estimate: Estimate
    shown_from_object: Pose
    result: Result | None = None  # where the input has a frame of its own
    truth: Floats | None = None  # (n, 3) the vertices in that frame, where a bag holds them


@dataclass(frozen=True)
class Placing:
    """How the objects' poses are found. Each way puts a plain table in a sensor's frame."""

    poses: Sequence[Pose | None]  # one for each object
    near: Sequence[Floats | None]  # a pixel (2,) on each, to choose among lookalikes
    from_fixture: bool  # this and the next three are of the first object
    at_rest: str | None  # the label of a frame to register at
    registration: Path | None
    landmarks: tuple[Path, Path] | None  # tables of points, unloaded and on a scan
    in_input_frame: bool  # whether shapes are shown there, or in the object's frame

    @property
    def stated(self) -> bool:
        """Whether the user gives a pose that needs no fixture markers."""
        return any(way is not None for way in (self.at_rest, self.registration, self.poses[0]))


class EstimatedInput:
    """The shapes of a table, a scan or a recording. `options` are those of LiveEstimator."""

    def __init__(
        self,
        models: Sequence[Model],
        path: Path,
        reading: Reading,
        placing: Placing,
        **options: Any,
    ) -> None:
        self._models, self._path, self._reading, self._placing = models, path, reading, placing
        options["gripper"] = reading.gripper
        self._options: list[dict[str, Any]] = [options | {"pose": pose} for pose in placing.poses]
        self._options[0]["registration"] = placing.registration
        self.live: LiveEstimator  # the first object's, once a frame is read
        self.registration: dict[str, Any] | None = None  # its summary, after the frame at rest

    def steps(
        self, draw: AddImage | None, progress: Progress, log: RerunLog | None
    ) -> Iterator[list[ReplayedFrame]]:
        """Yield each frame's shapes, and `draw` the overlay, and `log` a recording's frames."""
        path, reading, placing = self._path, self._reading, self._placing
        kind = "scan" if is_scan(path) else "recording" if is_recording(path) else "table"
        for option, given, kinds in (
            ("--also", self._models[1:], "recording"),
            ("--grippers", reading.gripper_table, "recording"),
            ("--mask", reading.mask, "recording"),
            ("--near", placing.near[0] is not None, "recording"),
            ("--rerun", log, "recording"),
            ("--overlay", draw, "recording or a scan"),
            ("--from-fixture", placing.from_fixture, "recording or a table"),
            ("--at-rest", placing.at_rest, "recording or a table"),
            ("--registration", placing.registration, "recording or a table"),
            ("--landmarks", placing.landmarks, "scan"),
        ):
            if given and kind not in kinds:
                raise FileError(f"{path} is a {kind}, but {option} takes only a {kinds}")
        if kind == "scan":
            yield [self._scan(draw)]
        elif kind == "recording":
            yield from self._recording(draw, progress, log)
        else:
            table = read_frames(path, reading.unit)
            for done, step in enumerate(self._table(table), 1):
                yield [step]
                if len(table) > 100:
                    progress("estimating", done, len(table))
        if placing.at_rest is not None and self.registration is None:
            raise RegistrationError(f"the input has no frame {placing.at_rest!r} to register at")

    def _scan(self, draw: AddImage | None) -> ReplayedFrame:
        (model,), placing = self._models, self._placing
        if "calibration_error" in self._options[0]:
            _log.warning("--calibration-error is not used, since %s is a scan", self._path)
        fit = fit_scan(model, self._path, self._reading.unit, placing.poses[0], placing.landmarks)
        if draw:
            draw(draw_fit(model.body.mesh, fit), 0.0)
        if not placing.in_input_frame:
            return ReplayedFrame("0", fit.in_object_frame, Pose())
        estimate = replace(fit.in_object_frame, sigma=fit.in_scan_frame.sigma)
        return ReplayedFrame("0", estimate, fit.scan_from_object)

    def _recording(
        self, draw: AddImage | None, progress: Progress, log: RerunLog | None
    ) -> Iterator[list[ReplayedFrame]]:
        reading, shots = self._reading, read_recording(self._path, self._reading)
        if self._models[0].markers.on_object and not self._placed_without_depth:
            shots, ahead = tee(shots)
            if all(shot.depth is None for shot in islice(ahead, _FRAMES_BEFORE_DEPTH)):
                raise self._unplaced()
            del ahead  # or it would keep every frame
        camera, shots = first_camera(shots)
        if camera is None:
            raise CameraError(f"{self._path} has no calibration; give one with --camera-info")
        first, *further = (
            Follower(model, camera, depth_error=reading.depth_error or DEPTH_ERROR, **options)
            for model, options in zip(self._models, self._options, strict=True)
        )
        taught(first.tracker, reading.snapshot)
        self.live, scene = first.live, Scene([first, *further], camera)
        for shot, shapes in follow(shots, scene, *self._placing.near):
            label = str(shot.index)
            if label == self._placing.at_rest:
                self.registration, shapes[0] = first.register()
            if draw:
                draw(overlay_of(shot, scene, shapes), shot.stamp)
            if log:
                named = dict(zip(scene.names, shapes, strict=True))
                log.add(shot.stamp, shot.image, shot.depth, first.camera, named)
            steps = [self._shown(label, shape.result) for shape in shapes]
            yield [replace(steps[0], truth=shot.truth), *steps[1:]]
            progress("estimating", shot.index + 1, max(shot.total, shot.index + 1))

    def _table(self, table: MarkerTable) -> Iterator[ReplayedFrame]:
        (model,), reading, placing = self._models, self._reading, self._placing
        self.live = LiveEstimator(model, **self._options[0])
        ids = match_names(self._path, table, model.markers)
        frames = table_observations(table, ids, reading.camera(), reading)
        if not (table.tracked or placing.stated or placing.from_fixture or model.body.is_free):
            yield from (ReplayedFrame(*each, Pose()) for each in estimate_in_place(model, frames))
            return
        if not self._placed_without_depth:
            raise self._unplaced()
        for label, seen in frames:
            if label == placing.at_rest:
                self.live.update(seen)
                self.registration = self.live.register()
            yield self._shown(label, self.live.update(seen))

    def _shown(self, label: str, result: Result) -> ReplayedFrame:
        if self._placing.in_input_frame:
            return ReplayedFrame(
                label, result.estimate, result.sensor_from_object or Pose(), result
            )
        estimate = replace(result.estimate, sigma=result.sigma_in_object)
        return ReplayedFrame(label, estimate, Pose(), result)

    @property
    def _placed_without_depth(self) -> bool:
        """The markers of a clamped body alone cannot tell a bend from a move."""
        model = self._models[0]
        return model.body.is_free or self._placing.stated or bool(model.markers.on_fixture)

    def _unplaced(self) -> RegistrationError:
        return RegistrationError(
            f"{self._path} is in a camera's frame and needs a registration, but the model has "
            "no fixture markers. Give --at-rest FRAME, --registration FILE or --pose"
        )
