"""Tracking and estimating over a table or a recording, one frame at a time."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.core.estimate import Estimate, Status
from deform_estimator.core.model import Model
from deform_estimator.core.observation import Observation
from deform_estimator.core.pose import Pose
from deform_estimator.errors import CameraError, RegistrationError
from deform_estimator.estimation import tuning
from deform_estimator.estimation.estimator import Estimator
from deform_estimator.estimation.live import LiveEstimator, Result
from deform_estimator.estimation.rig import TIMEOUT
from deform_estimator.following import LiveShape, Scene
from deform_estimator.optics.camera import Camera
from deform_estimator.vision.features.snapshot import load_snapshot
from deform_estimator.vision.overlay import Drawn, draw_overlay
from deform_estimator.vision.tracker import Tracker
from deform_estimator.workflow.recordings.shot import USUAL_RATE, Shot

_SHIFTED_FIXTURE = 4.0  # times the markers' noise

_SURE = 3.0  # sigmas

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
    def of(cls, label: str, result: Result, in_input_frame: bool) -> "ReplayedFrame":
        """Return a live result, with the sigma that holds in the frame in which it is shown."""
        if in_input_frame:
            return cls(label, result.estimate, result.sensor_from_object or Pose(), result)
        estimate = replace(result.estimate, sigma=result.sigma_in_object)
        return cls(label, estimate, Pose(), result)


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


def first_camera(shots: Iterable[Shot]) -> tuple[Camera | None, Iterator[Shot]]:
    """Return the first shot's calibration, and all the shots."""
    remaining = iter(shots)
    first = next(remaining, None)
    return (first.camera, chain([first], remaining)) if first else (None, remaining)


def follow(
    shots: Iterable[Shot], scene: Scene, *near: Floats | None
) -> Iterator[tuple[Shot, list[LiveShape]]]:
    """Follow a scene's objects. Each has a pixel in `near`, and the masks are of the first."""
    clock, others = Clock(), [None] * (len(scene.followers) - 1)
    for shot in shots:
        if shot.camera is None:
            raise CameraError(f"frame {shot.index} has no calibration; give one with --camera-info")
        for follower in scene.followers:
            follower.camera, follower.frame = shot.camera, shot.frame
        shapes = scene.update(
            shot.image,
            shot.depth,
            clock(shot.stamp),
            [shot.mask, *others],
            shot.grippers,
            near=[*near, None, *others][: len(scene.followers)],
        )
        yield shot, shapes


def overlay_of(shot: Shot, scene: Scene, shapes: Sequence[LiveShape]) -> Pixels:
    """Draw the detections and each mesh; for an object that is not found, what the search saw."""
    names = scene.names if len(shapes) > 1 else [""]
    objects = [
        _drawn(shape, follower.model.body.mesh.size, name)
        for shape, follower, name in zip(shapes, scene.followers, names, strict=True)
    ]
    features = [each.tracked.features for each in shapes if each.tracked.features is not None]
    search = next((each.result.standing for each in shapes if each.result.standing), None)
    return draw_overlay(
        shot.image,
        shot.camera,
        shapes[0].tracked,
        objects,
        depth=shot.depth,
        features=np.vstack(features) if features else None,
        table=search.on_table if search else None,
        standing=search.points if search else None,
    )


def _drawn(shape: LiveShape, size: float, name: str) -> Drawn:
    """A part is doubtful if it may be farther off than `ok` promises."""
    status, match = f"{shape.status}: {shape.reason}", shape.result.comparison
    if shape.status is not Status.LOST:
        doubtful = _SURE * shape.sigma_shape > tuning.WORST_OK * size
        doubtful &= shape.status is not Status.OK
        return Drawn(status, shape.vertices, shape.triangles, doubtful, name=name)
    if match is None:
        return Drawn(status, name=name)
    missing = match.view.skin[0][match.facing[match.missing | match.unlike]]
    refuting = np.vstack([missing, match.window.points[match.extra]])
    return Drawn(status, match.view.read_vertices, shape.triangles, None, refuting, name)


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
