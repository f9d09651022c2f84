"""The mock stream from images to meshes in one process, as the nodes run it in three."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.model import Model
from deform_estimator.estimation.live import LiveEstimator, Result
from deform_estimator.simulation.score import Score
from deform_estimator.simulation.stream import MockFrame, MockStream
from deform_estimator.vision.tracker import Tracked, Tracker
from deform_estimator.workflow.twins import Twins

MarkerKind = Literal["tags", "dots", "natural"]

_DOT_COLOUR = (30, 160, 70)
_DOT_PER_TAG = 0.5


@dataclass(frozen=True, eq=False)
class Step:
    """One frame, what was found in it, and the shape that followed."""

    frame: MockFrame
    tracked: Tracked
    result: Result

    @property
    def vertices(self) -> Floats | None:
        """The estimate (n, 3) in the camera's frame, if the object's pose is known."""
        pose = self.result.sensor_from_object
        return None if pose is None else pose.apply(self.result.estimate.vertices)


def with_marker_kind(model: Model, kind: MarkerKind) -> Model:
    """Return the model with dots of one colour, or bare texture, in place of the object's tags."""
    if kind == "tags":
        return model
    colour, scale = (_DOT_COLOUR, _DOT_PER_TAG) if kind == "dots" else (None, 1.0)
    markers = tuple(
        replace(marker, tag=None, colour=colour, size=scale * marker.size)
        for marker in model.markers.on_object
    )
    return replace(model, markers=replace(model.markers, on_object=markers))


def follow(
    stream: MockStream,
    frames: Iterable[MockFrame],
    depth: bool = True,
    estimator: LiveEstimator | None = None,
    grippers: bool = False,
) -> Iterator[Step]:
    """Track and estimate `frames` of the stream's camera, from their images and stamps alone.

    With `grippers`, the estimator is also told what the robot reports of them.
    Only natural features need the truth, once: it stands in for picking them in the first image.
    """
    model, name = stream.model, stream.frame_id
    tracker = Tracker(model.markers, mesh=model.body.mesh)
    estimator = estimator or LiveEstimator(model, gripper=stream.gripper)
    if snapshot := stream.snapshot():
        tracker.learn(*snapshot)
    for frame in frames:
        ranges = frame.depth if depth else None
        hints = estimator.predicted(name), estimator.expected(name)
        tracked = tracker.track(frame.image, stream.camera, ranges, frame.stamp, name, *hints)
        observation = replace(tracked.observation, grippers=frame.grippers if grippers else ())
        yield Step(frame, tracked, estimator.update(observation))


def measure(
    stream: MockStream, steps: Iterable[Step], score: Score | None = None
) -> dict[str, Any]:
    """Return the error of the meshes and of the markers, and how honest sigma is.

    A swap is a detection that lies nearer to another marker's true pixel than to its own. The
    meshes are added to a `score`, if one is given.
    """
    score, twins = score or Score(stream.model.body.mesh.size), Twins(stream.model)
    swaps, found, visible, pixel_errors = 0, 0, 0, [np.empty(0)]
    for step in steps:
        frame, estimate, ids = step.frame, step.result.estimate, step.tracked.observation.ids
        truth = twins.nearest(frame.vertices, step.vertices)
        score.add(
            step.vertices, truth, estimate.status, estimate.sigma, step.result.sigma_in_object
        )
        if len(ids):
            true_pixels = stream.scene.camera.project(frame.markers)
            gaps = np.linalg.norm(step.tracked.pixels[:, None] - true_pixels, axis=2)
            swaps += int((gaps.argmin(axis=1) != ids).sum())
            pixel_errors.append(gaps[np.arange(len(ids)), ids])
        found += int((~frame.hidden[ids]).sum())
        visible += int((~frame.hidden).sum())
    misses = np.concatenate(pixel_errors)
    return score.summary() | {
        "rmse_marker_px": float(np.sqrt(np.mean(misses**2))) if len(misses) else float("nan"),
        "visible_markers_found": found / max(visible, 1),
        "swaps": swaps,
    }
