"""The vision node: camera topics in, `observations` out. docs/nodes.md is its reference."""

from pathlib import Path

import cv2
import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from sensor_msgs.msg import PointCloud2

from deform_estimator.core.arrays import Floats
from deform_estimator.core.storage import load_model
from deform_estimator.nodes.base import QUEUE, BaseNode
from deform_estimator.nodes.clouds import observation_cloud, read_cloud
from deform_estimator.nodes.messages.conversions import seconds
from deform_estimator.nodes.parameters import MODEL, Parameter
from deform_estimator.nodes.vision.camera import CAMERA_PARAMETERS, CameraFrame, CameraInput
from deform_estimator.nodes.vision.overlay import Overlay
from deform_estimator.vision.features.snapshot import load_snapshot
from deform_estimator.vision.locator import DEPTH_ERROR, DEPTH_ERROR_RANGE
from deform_estimator.vision.tracker import Tracker


class VisionNode(BaseNode):
    """Finds the model's markers in one camera's images, and lifts them to 3D."""

    NAME = "vision_node"
    PARAMETERS = (
        MODEL,
        *CAMERA_PARAMETERS,
        Parameter(
            "depth_error",
            DEPTH_ERROR,
            "The depth's error as a fraction of the distance",
            limits=DEPTH_ERROR_RANGE,
        ),
        Parameter("snapshot", "", "The file from `pick` that shows how natural features look"),
    )
    _camera: CameraInput | None = None

    def start(self) -> None:
        model = load_model(self.settings["model"])
        self._tracker = Tracker(model.markers, depth_error=self.settings["depth_error"])
        if self.settings["snapshot"]:
            self._tracker.learn(*load_snapshot(Path(self.settings["snapshot"]).expanduser()))
        cv2.setNumThreads(1)

        self._marker_count = len(model.markers.all)
        self._notices: tuple[str, ...] = ()
        self._predicted: Floats | None = None
        self._frame, self._stamp = "", -np.inf
        self._camera = CameraInput(self, self._track)
        self._observations = self.publisher(PointCloud2, "observations")
        self._overlay = Overlay(self, model.body.mesh.triangles)
        self.node.create_subscription(PointCloud2, "predicted_markers", self._on_predicted, QUEUE)

    def close(self) -> None:
        if self._camera is not None:
            self._camera.close()

    def health(self) -> tuple[bytes, str]:
        if self._notices:
            return DiagnosticStatus.WARN, "; ".join(self._notices)
        return super().health()

    def _on_predicted(self, cloud: PointCloud2) -> None:
        if cloud.header.frame_id == self._frame:
            points = read_cloud(cloud)
            self._predicted = points if len(points) == self._marker_count else None

    def _track(self, frame: CameraFrame) -> None:
        header, stamp = frame.header, seconds(frame.header.stamp)
        if stamp < self._stamp or header.frame_id != self._frame:
            self._predicted = None
        self._frame, self._stamp = header.frame_id, stamp
        tracked = self._tracker.track(
            frame.pixels, frame.camera, frame.depth, stamp, self._frame, self._predicted
        )
        self._observations.publish(observation_cloud(header, tracked.observation))
        self._overlay.add(header, frame.pixels, frame.camera, tracked)
        self._notices = tracked.notices
