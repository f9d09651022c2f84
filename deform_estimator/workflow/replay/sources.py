"""Whatever `estimate` is given, as a sequence of shapes."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, tee
from pathlib import Path
from typing import Any

from deform_estimator.core.arrays import Floats
from deform_estimator.core.model import Model
from deform_estimator.core.pose import Pose
from deform_estimator.core.progress import Progress, silent
from deform_estimator.errors import CameraError, FileError, RegistrationError
from deform_estimator.estimation.live import LiveEstimator
from deform_estimator.following import Follower, Scene
from deform_estimator.optics.calibration import load_camera
from deform_estimator.vision.locator import DEPTH_ERROR
from deform_estimator.vision.rerun_log import RerunLog
from deform_estimator.workflow.recordings.recording import is_recording, read_recording
from deform_estimator.workflow.recordings.scan import is_scan
from deform_estimator.workflow.recordings.shot import Reading
from deform_estimator.workflow.replay.files import AddImage
from deform_estimator.workflow.replay.run import (
    Replay,
    ReplayedFrame,
    estimate_in_place,
    first_camera,
    follow,
    overlay_of,
    taught,
)
from deform_estimator.workflow.replay.scan import draw_fit, fit_scan, scan_step
from deform_estimator.workflow.replay.table import match_names, table_observations
from deform_estimator.workflow.tables import read_frames

_FRAMES_BEFORE_DEPTH = 30  # a camera's depth may start later than its colour

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Placing:
    """How the object's pose is found. Each way puts a plain table in a sensor's frame."""

    from_fixture: bool = False
    at_rest: str | None = None
    registration: Path | None = None
    pose: Pose | None = None
    in_input_frame: bool = False  # whether shapes are shown there, or in the object's frame
    near: Floats | None = None  # (2,) a pixel on the object, to choose among lookalikes
    landmarks: tuple[Path, Path] | None = None  # tables of points, unloaded and on a scan
    further_near: Sequence[Floats | None] = ()  # as `near`, for the further objects

    @property
    def stated(self) -> bool:
        """Whether the user gives a pose that needs no fixture markers."""
        return any(way is not None for way in (self.at_rest, self.registration, self.pose))


class EstimatedInput:
    """The shapes of a table in `unit`, or of a recording. `replay` then holds their registration.

    Only a recording may show several `models`, and the `placing` and the masks are of the first.
    `options` are those of LiveEstimator.
    """

    def __init__(
        self,
        models: Sequence[Model],
        path: Path,
        unit: str,
        reading: Reading,
        placing: Placing,
        **options: Any,
    ) -> None:
        given = {"--grippers": reading.gripper_table, "--mask": reading.mask, "--also": models[1:]}
        for option in filter(given.get, () if is_recording(path) else given):
            raise FileError(f"{path} is no recording, and only a recording takes {option}")
        self._model, self._further, self._path, self._unit = models[0], models[1:], path, unit
        self._reading, self._placing = reading, placing
        self._options = options | {"gripper": reading.gripper}
        self._own: dict[str, Any] = self._options | {
            "pose": placing.pose,
            "registration": placing.registration,
        }
        self.replay: Replay
        self.names = [self._model.name]  # of the objects, once the first frame is read

    def steps(
        self, draw: AddImage | None = None, progress: Progress = silent, log: RerunLog | None = None
    ) -> Iterator[list[ReplayedFrame]]:
        """Yield each frame's shapes, and `draw` a recording's overlay, and `log` its frames."""
        if log and not is_recording(self._path):
            raise FileError(f"{self._path} has no images, and --rerun takes only a recording")
        if is_scan(self._path):
            yield [self._scan(draw)]
            return
        if self._placing.landmarks:
            raise FileError(f"{self._path} is no scan, and only a scan takes --landmarks")
        if is_recording(self._path):
            yield from self._recording(draw, progress, log)
        elif self._placing.near is not None:
            raise FileError(f"{self._path} has no images, so --near has no pixel to point at")
        elif draw:
            raise FileError(f"{self._path} is a table, so it has no images to draw an overlay on")
        else:
            yield from ([step] for step in self._table(progress))
        self.replay.finish()

    def _scan(self, draw: AddImage | None) -> ReplayedFrame:
        placing = self._placing
        if (
            placing.from_fixture
            or placing.at_rest
            or placing.registration
            or placing.near is not None
        ):
            raise FileError(f"{self._path} is a scan, which only --pose or --landmarks can place")
        if "calibration_error" in self._options:
            _log.warning("--calibration-error is not used, since %s is a scan", self._path)
        fitted = fit_scan(self._model, self._path, self._unit, placing.pose, placing.landmarks)
        if draw:
            draw(draw_fit(self._model.body.mesh, fitted), 0.0)
        return scan_step(fitted, placing.in_input_frame)

    def _recording(
        self, draw: AddImage | None, progress: Progress, log: RerunLog | None
    ) -> Iterator[list[ReplayedFrame]]:
        model, reading, placing = self._model, self._reading, self._placing
        shots = read_recording(self._path, reading)
        if model.markers.on_object and not self._placed_without_depth:
            shots, ahead = tee(shots)
            if all(shot.depth is None for shot in islice(ahead, _FRAMES_BEFORE_DEPTH)):
                raise self._unplaced()
            del ahead  # or it would keep every frame
        camera, shots = first_camera(shots)
        if camera is None:
            raise CameraError(f"{self._path} has no calibration; give one with --camera-info")
        depth_error = reading.depth_error or DEPTH_ERROR
        first = Follower(model, camera, depth_error=depth_error, **self._own)
        taught(first.tracker, reading.snapshot)
        scene = Scene([first, *self._further], camera, depth_error=depth_error, **self._options)
        self.replay, self.names = Replay(first.live, placing.at_rest), scene.names
        for shot, shapes in follow(shots, scene, placing.near, *placing.further_near):
            label = str(shot.index)
            if label == placing.at_rest:
                self.replay.registration, shapes[0] = first.register()
            if draw:
                draw(overlay_of(shot, scene, shapes), shot.stamp)
            if log:
                named = dict(zip(scene.names, shapes, strict=True))
                log.add(shot.stamp, shot.image, shot.depth, first.camera, named)
            steps = [ReplayedFrame.of(label, s.result, placing.in_input_frame) for s in shapes]
            yield [replace(steps[0], truth=shot.truth), *steps[1:]]
            progress("estimating", shot.index + 1, max(shot.total, shot.index + 1))

    def _table(self, progress: Progress) -> Iterator[ReplayedFrame]:
        self.replay = Replay(LiveEstimator(self._model, **self._own), self._placing.at_rest)
        reading, frames = self._reading, read_frames(self._path, self._unit)
        ids = match_names(self._path, frames, self._model.markers)
        camera = None
        if reading.camera_info:
            camera = load_camera(reading.camera_info, reading.rectified)
        observations = table_observations(frames, ids, camera, reading)
        moved = self._placing.stated or self._placing.from_fixture or self._model.body.is_free
        if not (frames.tracked or moved):
            steps = estimate_in_place(self._model, observations)
        elif not self._placed_without_depth:
            raise self._unplaced()
        else:
            results = ((label, self.replay.step(label, seen)) for label, seen in observations)
            steps = (
                ReplayedFrame.of(label, each, self._placing.in_input_frame)
                for label, each in results
            )
        for done, step in enumerate(steps, 1):
            yield step
            if len(frames) > 100:
                progress("estimating", done, len(frames))

    @property
    def _placed_without_depth(self) -> bool:
        """The markers of a clamped body alone cannot tell a bend from a move."""
        model = self._model
        return model.body.is_free or self._placing.stated or bool(model.markers.on_fixture)

    def _unplaced(self) -> RegistrationError:
        return RegistrationError(
            f"{self._path} is in a camera's frame and needs a registration, but the model has "
            "no fixture markers. Give --at-rest FRAME, --registration FILE or --pose"
        )
