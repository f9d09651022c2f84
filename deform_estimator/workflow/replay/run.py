"""Following a recording's objects, one frame at a time."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.core.estimate import Status
from deform_estimator.errors import CameraError
from deform_estimator.estimation import tuning
from deform_estimator.estimation.tuning import TIMEOUT
from deform_estimator.optics.camera import Camera
from deform_estimator.vision.features.snapshot import load_snapshot
from deform_estimator.vision.overlay import Drawn, draw_overlay
from deform_estimator.vision.tracker import Tracker
from deform_estimator.workflow.recordings.shot import USUAL_RATE, Shot

if TYPE_CHECKING:  # slow to import, and `track` may need no estimator
    from deform_estimator.following import LiveShape, Scene

_SURE = 3.0  # sigmas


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
    shots: Iterable[Shot], scene: "Scene", *near: Floats | None
) -> Iterator[tuple[Shot, list["LiveShape"]]]:
    """Follow a scene's objects. `near` is empty, or holds a pixel (2,) or None for each."""
    clock = Clock()
    for shot in shots:
        if shot.camera is None:
            raise CameraError(f"frame {shot.index} has no calibration; give one with --camera-info")
        for follower in scene.followers:
            follower.camera, follower.frame = shot.camera, shot.frame
        stamp, masks = clock(shot.stamp), [shot.mask, *shot.further_masks]
        yield (
            shot,
            scene.update(shot.image, shot.depth, stamp, masks, shot.grippers, near=near or None),
        )


def overlay_of(shot: Shot, scene: "Scene", shapes: Sequence["LiveShape"]) -> Pixels:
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


def _drawn(shape: "LiveShape", size: float, name: str) -> Drawn:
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
