"""Whatever `estimate` is given, as a sequence of shapes."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, tee
from pathlib import Path
from types import SimpleNamespace

from deform_estimator.core.arrays import Floats
from deform_estimator.core.model import Model
from deform_estimator.core.pose import Pose
from deform_estimator.core.progress import Progress, silent
from deform_estimator.errors import CameraError, FileError, RegistrationError
from deform_estimator.estimation.live import LiveEstimator
from deform_estimator.optics.calibration import load_camera
from deform_estimator.vision.locator import DEPTH_ERROR
from deform_estimator.vision.rerun_log import RerunLog
from deform_estimator.vision.tracker import Tracker
from deform_estimator.workflow.recordings.recording import is_recording, read_recording
from deform_estimator.workflow.recordings.scan import is_scan
from deform_estimator.workflow.recordings.shot import Reading
from deform_estimator.workflow.replay.files import AddImage
from deform_estimator.workflow.replay.run import (
    Replay,
    ReplayedFrame,
    estimate_in_place,
    follow,
    overlay_of,
    taught,
)
from deform_estimator.workflow.replay.scan import draw_fit, fit_scan, scan_step
from deform_estimator.workflow.replay.table import match_names, table_observations
from deform_estimator.workflow.tables import read_frames

_FRAMES_BEFORE_DEPTH = 30  # a camera's depth may start later than its colour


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

    @property
    def stated(self) -> bool:
        """Whether the user gives a pose that needs no fixture markers."""
        return any(way is not None for way in (self.at_rest, self.registration, self.pose))


class EstimatedInput:
    """The shapes of a table in `unit`, or of a recording. `replay` holds their registration."""

    def __init__(
        self, model: Model, path: Path, unit: str, reading: Reading, placing: Placing, smooth: bool
    ) -> None:
        if reading.gripper_table and not is_recording(path):
            raise FileError(f"{path} is no recording, and only a recording takes --grippers")
        self._model, self._path, self._unit = model, path, unit
        self._reading, self._placing = reading, placing
        live = LiveEstimator(
            model, placing.pose, placing.registration, smooth, gripper=reading.gripper
        )
        self.replay = Replay(live, placing.at_rest)

    def steps(
        self, draw: AddImage | None = None, progress: Progress = silent, log: RerunLog | None = None
    ) -> Iterator[ReplayedFrame]:
        """Yield each frame's shape, and `draw` a recording's overlay, and `log` its frames."""
        if log and not is_recording(self._path):
            raise FileError(f"{self._path} has no images, and --rerun takes only a recording")
        if is_scan(self._path):
            yield self._scan(draw)
        elif self._placing.landmarks:
            raise FileError(f"{self._path} is no scan, and only a scan takes --landmarks")
        elif is_recording(self._path):
            yield from self._recording(draw, progress, log)
        elif self._placing.near is not None:
            raise FileError(f"{self._path} has no images, so --near has no pixel to point at")
        elif draw:
            raise FileError(f"{self._path} is a table, so it has no images to draw an overlay on")
        else:
            yield from self._table(progress)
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
        fitted = fit_scan(self._model, self._path, self._unit, placing.pose, placing.landmarks)
        if draw:
            draw(draw_fit(self._model.body.mesh, fitted), 0.0)
        return scan_step(fitted, placing.in_input_frame)

    def _recording(
        self, draw: AddImage | None, progress: Progress, log: RerunLog | None
    ) -> Iterator[ReplayedFrame]:
        model, reading, placing = self._model, self._reading, self._placing
        shots = read_recording(self._path, reading)
        if model.markers.on_object and not self._placed_without_depth:
            shots, ahead = tee(shots)
            if all(shot.depth is None for shot in islice(ahead, _FRAMES_BEFORE_DEPTH)):
                raise self._unplaced()
            del ahead  # or it would keep every frame
        depth_error = reading.depth_error or DEPTH_ERROR
        tracker = Tracker(model.markers, depth_error=depth_error, mesh=model.body.mesh)
        tracker = taught(tracker, reading.snapshot)
        for shot, tracked, result in follow(shots, tracker, self.replay, placing.near):
            if result is None:
                raise CameraError(f"{self._path} has no calibration; give one with --camera-info")
            if draw:
                draw(overlay_of(shot, tracked, result, model), shot.stamp)
            if log and shot.camera:
                seen = result.estimate
                vertices = (result.sensor_from_object or Pose()).apply(seen.vertices)
                shape = SimpleNamespace(
                    **vars(seen) | {"vertices": vertices, "triangles": model.body.mesh.triangles}
                )
                log.add(shot.stamp, shot.image, shot.depth, shot.camera, {model.name: shape})
            yield ReplayedFrame.of(str(shot.index), result, placing.in_input_frame, shot.truth)
            progress("estimating", shot.index + 1, max(shot.total, shot.index + 1))

    def _table(self, progress: Progress) -> Iterator[ReplayedFrame]:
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
