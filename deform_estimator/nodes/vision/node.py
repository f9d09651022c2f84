"""The vision node: camera topics in, evidence out. docs/nodes.md is its reference."""

from functools import partial
from pathlib import Path

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from sensor_msgs.msg import Image, PointCloud2

from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.core.estimate import Expected
from deform_estimator.errors import CameraError
from deform_estimator.nodes.base import BaseNode
from deform_estimator.nodes.clouds import read_cloud
from deform_estimator.nodes.inputs import Input
from deform_estimator.nodes.messages.conversions import seconds
from deform_estimator.nodes.messages.evidence import CUES, MARKERS, PICTURE, evidence_clouds
from deform_estimator.nodes.messages.images import read_colour
from deform_estimator.nodes.parameters import MODELS, Parameter
from deform_estimator.nodes.scope import Scope, load_scopes
from deform_estimator.nodes.vision.camera import CAMERA_PARAMETERS, CameraFrame, CameraInput
from deform_estimator.nodes.vision.overlay import Overlay
from deform_estimator.nodes.vision.scene import SceneCloud
from deform_estimator.vision.features.snapshot import load_snapshot
from deform_estimator.vision.locator import DEPTH_ERROR, DEPTH_ERROR_RANGE
from deform_estimator.vision.tracker import Tracked, Tracker

_MASK_AGE = 0.5  # seconds
_SOUGHT_EVERY = 0.09  # seconds between whole views for a lost object, while another is followed


class VisionNode(BaseNode):
    """Finds the markers and corners in one camera's images, and cuts out each object's picture."""

    NAME = "vision_node"
    PARAMETERS = (
        MODELS,
        *CAMERA_PARAMETERS,
        Parameter(
            "depth_error",
            DEPTH_ERROR,
            "The depth's error as a fraction of the distance",
            limits=DEPTH_ERROR_RANGE,
        ),
        Parameter(
            "snapshot",
            "",
            "The file from `pick` that shows how natural features look",
            per_object=True,
        ),
        Parameter(
            "near",
            (),
            "A pixel u v of the object, to choose among lookalikes",
            live=True,
            per_object=True,
        ),
    )

    def start(self) -> None:
        scopes = load_scopes(self)
        trackers = [_tracker(scope) for scope in scopes]
        self._notices: list[str] = []
        CameraInput(self, self._track)
        self._overlay, self._scene = Overlay(scopes), SceneCloud(self)
        self._objects = [
            _Watched(scope, tracker, self._overlay)
            for scope, tracker in zip(scopes, trackers, strict=True)
        ]

    def health(self) -> tuple[bytes, str]:
        if self._notices:
            return DiagnosticStatus.WARN, "; ".join(dict.fromkeys(self._notices))
        return super().health()

    def _track(self, frame: CameraFrame) -> None:
        self._scene.add(frame)  # first, so that no grasp is planned without it
        busy, stamp = any(each.followed for each in self._objects), seconds(frame.header.stamp)
        tracked = [
            each.track(frame)
            for each in sorted(self._objects, key=lambda each: not each.followed)
            if each.followed or not (busy and 0 < stamp - each.stamp < _SOUGHT_EVERY)
        ]
        self._overlay.add(frame, tracked[0])
        self._notices = [notice for each in tracked for notice in each.notices]


def _tracker(scope: Scope) -> Tracker:
    model, settings = scope.model, scope.settings
    tracker = Tracker(model.markers, depth_error=settings["depth_error"], mesh=model.body.mesh)
    if settings["snapshot"]:
        tracker.learn(*load_snapshot(Path(settings["snapshot"]).expanduser()))
    return tracker


class _Watched:
    """One object: it gives its tracker the hints that have come, and publishes the evidence."""

    def __init__(self, scope: Scope, tracker: Tracker, overlay: Overlay) -> None:
        self._scope, self._tracker, self._overlay = scope, tracker, overlay
        self._marker_count = len(scope.model.markers.all)
        self._predicted: Floats | None = None
        self._expected: Expected | None = None
        self._mask: Image | None = None
        self._frame, self.stamp = "", -np.inf
        self._evidence = {
            topic: scope.publisher(PointCloud2, topic) for topic in (MARKERS, CUES, PICTURE)
        }
        scope.owner.subscribe(PointCloud2, scope.topic("expected_mesh"), self._on_expected)
        Input(scope.owner, scope.topic("mask"), [Image], partial(setattr, self, "_mask"))
        if self._marker_count:
            scope.owner.subscribe(PointCloud2, scope.topic("predicted_markers"), self._on_predicted)

    @property
    def followed(self) -> bool:
        """Whether the estimator has said where it is."""
        return self._expected is not None

    def _on_predicted(self, cloud: PointCloud2) -> None:
        if cloud.header.frame_id == self._frame:
            points = read_cloud(cloud)
            self._predicted = points if len(points) == self._marker_count else None

    def _on_expected(self, cloud: PointCloud2) -> None:
        if cloud.header.frame_id == self._frame:
            points = read_cloud(cloud)
            vertices = points if len(points) == len(self._scope.model.rest) else None
            stamp = seconds(cloud.header.stamp)
            self._expected = None if vertices is None else Expected(vertices, stamp)
            self._overlay.add_mesh(self._scope, cloud.header, vertices)

    def track(self, frame: CameraFrame) -> Tracked:
        """Publish the evidence of a frame."""
        header, stamp = frame.header, seconds(frame.header.stamp)
        if stamp < self.stamp or header.frame_id != self._frame:
            self._predicted = self._expected = None
        self._frame, self.stamp = header.frame_id, stamp
        hints = self._predicted, self._expected, self._near(frame), self._take_mask(stamp)
        tracked = self._tracker.track(
            frame.pixels, frame.camera, frame.depth, stamp, self._frame, *hints
        )
        clouds = evidence_clouds(header, tracked.observation, self._marker_count > 0)
        for topic, cloud in clouds.items():
            self._evidence[topic].publish(cloud)
        return tracked

    def _take_mask(self, stamp: float) -> Bools | None:
        """A segmenter answers late, so its mask serves the next image, once."""
        mask, self._mask = self._mask, None
        if mask is None or abs(stamp - seconds(mask.header.stamp)) > _MASK_AGE:
            return None
        return np.asarray(np.atleast_3d(read_colour(mask)).any(axis=2))

    def _near(self, frame: CameraFrame) -> Floats | None:
        near, (height, width) = self._scope.settings["near"], frame.pixels.shape[:2]
        if not near:
            return None
        if len(near) != 2 or not (0 <= near[0] < width and 0 <= near[1] < height):
            raise CameraError(
                f"the parameter near is {near}; it takes a pixel of the {width} x {height} image"
            )
        return np.array(near)
