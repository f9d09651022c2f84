"""Tracking and estimating over a table or a recording, one frame at a time."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.core.estimate import Estimate, Status
from deform_estimator.core.model import Model
from deform_estimator.core.observation import Observation
from deform_estimator.core.pose import Pose
from deform_estimator.errors import CameraError, RegistrationError
from deform_estimator.estimation.estimator import Estimator
from deform_estimator.estimation.live import LiveEstimator, Result
from deform_estimator.estimation.rig import TIMEOUT
from deform_estimator.vision.features.snapshot import load_snapshot
from deform_estimator.vision.overlay import draw_overlay
from deform_estimator.vision.tracker import Tracked, Tracker
from deform_estimator.workflow.recordings.shot import USUAL_RATE, Shot

_SHIFTED_FIXTURE = 4.0  # times the markers' noise

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class ReplayedFrame:
    """One frame's shape in the object's frame, and that frame's pose in the one it is shown in."""

    label: str
    estimate: Estimate
    shown_from_object: Pose
    result: Result | None = None  # where the input has a frame of its own
    truth: Floats | None = None  # (n, 3) the vertices in that frame, where a bag holds them

    @classmethod
    def of(
        cls, label: str, result: Result, in_input_frame: bool, truth: Floats | None = None
    ) -> "ReplayedFrame":
        """Return a live result, with the sigma that holds in the frame in which it is shown."""
        if in_input_frame:
            return cls(label, result.estimate, result.sensor_from_object or Pose(), result, truth)
        estimate = replace(result.estimate, sigma=result.sigma_in_object)
        return cls(label, estimate, Pose(), result, truth)


class Clock:
    """Makes a file's stamps advance. Each of its frames is news, even under a repeated stamp."""

    def __init__(self) -> None:
        self._last, self._offset = -np.inf, 0.0

    def __call__(self, stamp: float) -> float:
        """Return the stamp to use for the next frame."""
        step, self._last = stamp - self._last, stamp
        if -TIMEOUT <= step <= 0:
            self._offset += 1 / USUAL_RATE - step
        return stamp + self._offset


class Replay:
    """Feeds a LiveEstimator, and registers at the frame labelled `at_rest`."""

    def __init__(self, live: LiveEstimator, at_rest: str | None = None) -> None:
        self.live, self._at_rest = live, at_rest
        self.registration: dict[str, Any] | None = None

    def step(self, label: str, observation: Observation) -> Result:
        """Estimate one frame."""
        result = self.live.update(observation)
        if label != self._at_rest:
            return result
        self.registration = self.live.register()
        return self.live.update(observation)

    def finish(self) -> None:
        """Refuse an `at_rest` that never came."""
        if self._at_rest is not None and self.registration is None:
            raise RegistrationError(f"the input has no frame {self._at_rest!r} to register at")


def taught(tracker: Tracker, snapshot: Path | None) -> Tracker:
    """Return the tracker, after showing it the natural features of a `snapshot`."""
    if snapshot is not None:
        tracker.learn(*load_snapshot(snapshot))
    return tracker


def follow(
    shots: Iterable[Shot], tracker: Tracker, replay: Replay | None, near: Floats | None = None
) -> Iterator[tuple[Shot, Tracked, Result | None]]:
    """Track each shot. With a `replay` and a camera, estimate too, which guides the tracker.

    The pixel `near` (2,) points at the object until it is found. After that it may move away.
    """
    clock = Clock()
    for shot in shots:
        height, width = shot.image.shape[:2]
        if near is not None and not (0 <= near[0] < width and 0 <= near[1] < height):
            raise CameraError(
                f"the pixel {near[0]:g} {near[1]:g} is outside the image of {width} x {height}"
            )
        predicted = replay.live.predicted(shot.frame) if replay else None
        expected = replay.live.expected(shot.frame) if replay else None
        stamp = clock(shot.stamp)
        tracked = tracker.track(
            shot.image, shot.camera, shot.depth, stamp, shot.frame, predicted, expected, near
        )
        result = None
        if replay and shot.camera:
            observation = replace(tracked.observation, grippers=shot.grippers)
            result = replay.step(str(shot.index), observation)
            near = near if result.estimate.status is Status.LOST else None
        yield shot, tracked, result


def overlay_of(shot: Shot, tracked: Tracked, result: Result | None, model: Model | None) -> Pixels:
    """Draw the detections, and the mesh or else why there is none."""
    vertices = None
    if result and result.sensor_from_object and np.isfinite(result.estimate.vertices).all():
        vertices = result.sensor_from_object.apply(result.estimate.vertices)
    triangles = model.body.mesh.triangles if model else np.empty((0, 3), dtype=np.int64)
    status = str(result.estimate.status) if result else ""
    if result and result.estimate.reason:
        status += f": {result.estimate.reason}"
    return draw_overlay(
        shot.image, shot.camera, tracked, vertices, triangles, status,
        depth=shot.depth, features=tracked.features,
    )  # fmt: skip


def estimate_in_place(
    model: Model, frames: Iterable[tuple[str, Observation]]
) -> Iterator[ReplayedFrame]:
    """Estimate frames that are already in the object's frame, each on its own."""
    estimator, layout = Estimator(model), model.markers
    count, planned, shift = len(layout.on_object), layout.positions, 0.0
    for label, observation in frames:
        positions = np.full(planned.shape, np.nan)
        positions[observation.ids] = observation.positions
        off = np.linalg.norm(positions - planned, axis=1)[count:]
        shift = max([shift, *off[np.isfinite(off)]])
        yield ReplayedFrame(label, estimator.estimate(positions[:count]), Pose())
    if shift > _SHIFTED_FIXTURE * layout.noise:
        _log.warning(
            "fixture markers lie up to %.1f mm from their places. "
            "To take the object's pose from them, add --from-fixture",
            1e3 * shift,
        )
