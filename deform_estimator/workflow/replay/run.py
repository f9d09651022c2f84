"""Tracking and estimating over a table or a recording, one frame at a time."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from deform_estimator.core.arrays import Pixels
from deform_estimator.core.estimate import Estimate
from deform_estimator.core.model import Model
from deform_estimator.core.observation import Observation
from deform_estimator.core.pose import Pose
from deform_estimator.errors import RegistrationError
from deform_estimator.estimation.estimator import Estimator
from deform_estimator.estimation.live import LiveEstimator, Result
from deform_estimator.vision.features.snapshot import load_snapshot
from deform_estimator.vision.overlay import draw_overlay
from deform_estimator.vision.tracker import Tracked, Tracker
from deform_estimator.workflow.recordings.shot import Shot

_SHIFTED_FIXTURE = 4.0  # times the markers' noise

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Step:
    """One frame's shape in the object's frame, and that frame's pose in the one it is shown in."""

    label: str
    estimate: Estimate
    shown_from_object: Pose

    @classmethod
    def of(cls, label: str, result: Result, in_input_frame: bool) -> "Step":
        """Return a live result, with the sigma that holds in the frame in which it is shown."""
        if in_input_frame:
            return cls(label, result.estimate, result.sensor_from_object or Pose())
        return cls(label, replace(result.estimate, sigma=result.sigma_in_object), Pose())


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
    shots: Iterable[Shot], tracker: Tracker, replay: Replay | None
) -> Iterator[tuple[Shot, Tracked, Result | None]]:
    """Track each shot. With a `replay` and a camera, estimate too, which guides the tracker."""
    for shot in shots:
        predicted = replay.live.predicted(shot.frame) if replay else None
        tracked = tracker.track(
            shot.image, shot.camera, shot.depth, shot.stamp, shot.frame, predicted
        )
        result = None
        if replay and shot.camera:
            result = replay.step(str(shot.index), tracked.observation)
        yield shot, tracked, result


def overlay_of(shot: Shot, tracked: Tracked, result: Result | None, model: Model | None) -> Pixels:
    """Draw the detections, and the mesh where there is one."""
    vertices = None
    if result and result.sensor_from_object and np.isfinite(result.estimate.vertices).all():
        vertices = result.sensor_from_object.apply(result.estimate.vertices)
    triangles = model.body.mesh.triangles if model else np.empty((0, 3), dtype=np.int64)
    status = result.estimate.status if result else ""
    return draw_overlay(shot.image, shot.camera, tracked, vertices, triangles, status)


def estimate_in_place(model: Model, frames: Iterable[tuple[str, Observation]]) -> Iterator[Step]:
    """Estimate frames that are already in the object's frame, each on its own."""
    estimator, layout = Estimator(model), model.markers
    count, planned, shift = len(layout.on_object), layout.positions, 0.0
    for label, observation in frames:
        positions = np.full(planned.shape, np.nan)
        positions[observation.ids] = observation.positions
        off = np.linalg.norm(positions - planned, axis=1)[count:]
        shift = max([shift, *off[np.isfinite(off)]])
        yield Step(label, estimator.estimate(positions[:count]), Pose())
    if shift > _SHIFTED_FIXTURE * layout.noise:
        _log.warning(
            "fixture markers lie up to %.1f mm from their places. "
            "To take the object's pose from them, add --from-fixture",
            1e3 * shift,
        )
