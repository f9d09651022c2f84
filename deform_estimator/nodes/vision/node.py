"""The vision node: camera topics in, `observations` out. docs/nodes.md is its reference."""

import time
from pathlib import Path

import cv2
import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from sensor_msgs.msg import CompressedImage, Image, PointCloud2

from deform_estimator.core.arrays import Floats
from deform_estimator.core.storage import load_model
from deform_estimator.errors import CameraError
from deform_estimator.nodes.base import QUEUE, BaseNode
from deform_estimator.nodes.clouds import observation_cloud, read_cloud
from deform_estimator.nodes.inputs import Input
from deform_estimator.nodes.messages.conversions import seconds
from deform_estimator.nodes.messages.images import Picture, read_colour, read_depth
from deform_estimator.nodes.parameters import MODEL, Parameter
from deform_estimator.nodes.vision.calibration_input import CalibrationInput
from deform_estimator.nodes.vision.overlay import Overlay
from deform_estimator.optics.calibration import load_camera
from deform_estimator.optics.pairing import DepthPairing
from deform_estimator.vision.features.snapshot import load_snapshot
from deform_estimator.vision.locator import DEPTH_ERROR, DEPTH_ERROR_RANGE
from deform_estimator.vision.tracker import Tracker

_SILENCE_S = 3.0


class VisionNode(BaseNode):
    """Finds the model's markers in one camera's images, and lifts them to 3D."""

    NAME = "vision_node"
    PARAMETERS = (
        MODEL,
        Parameter("use_depth", True, "Use `depth` where it is published; false uses rays alone"),
        Parameter(
            "depth_tolerance",
            0.02,
            "Seconds by which the stamps of an image and its depth may differ",
            limits=(0, 0.2),
        ),
        Parameter(
            "depth_error",
            DEPTH_ERROR,
            "The depth's error as a fraction of the distance",
            limits=DEPTH_ERROR_RANGE,
        ),
        Parameter("snapshot", "", "The file from `pick` that shows how natural features look"),
        Parameter(
            "rectified",
            "auto",
            "Whether the images are rectified; auto takes `image_rect` in the topic's name as true",
            choices=("auto", "true", "false"),
        ),
        Parameter(
            "calibration", "", "A ROS or OpenCV calibration file that replaces `camera_info`"
        ),
    )

    def start(self) -> None:
        model = load_model(self.settings["model"])
        guess = "image_rect" in self.node.resolve_topic_name("image")
        self._rectified = {"auto": guess, "true": True, "false": False}[self.settings["rectified"]]
        file = self.settings["calibration"]
        self._camera = load_camera(Path(file).expanduser(), self._rectified) if file else None
        self._tracker = Tracker(model.markers, depth_error=self.settings["depth_error"])
        if self.settings["snapshot"]:
            self._tracker.learn(*load_snapshot(Path(self.settings["snapshot"]).expanduser()))
        cv2.setNumThreads(1)

        self._marker_count = len(model.markers.all)
        self._notices: tuple[str, ...] = ()
        self._predicted: Floats | None = None
        self._frame, self._stamp = "", -np.inf
        self._last_image = self._last_depth = self._start = time.monotonic()
        self._pairing: DepthPairing[Picture] = DepthPairing(self.settings["depth_tolerance"])
        self._observations = self.publisher(PointCloud2, "observations")
        self._overlay = Overlay(self, model.body.mesh.triangles)
        self.node.create_subscription(PointCloud2, "predicted_markers", self._on_predicted, QUEUE)
        self._connect_camera()
        self.every(1.0, self._watch)

    def health(self) -> tuple[bytes, str]:
        if self._notices:
            return DiagnosticStatus.WARN, "; ".join(self._notices)
        return super().health()

    def _connect_camera(self) -> None:
        pictures = (Image, CompressedImage)
        self._depth_input = None
        self._info = None if self._camera else CalibrationInput(self, self._rectified)
        if self.settings["use_depth"]:
            self._depth_input = Input(
                self, "depth", pictures, self._on_depth, transport="compressedDepth"
            )
        self._image_input = Input(self, "image", pictures, self._on_image, transport="compressed")

    def _on_predicted(self, cloud: PointCloud2) -> None:
        if cloud.header.frame_id == self._frame:
            points = read_cloud(cloud)
            self._predicted = points if len(points) == self._marker_count else None

    def _on_image(self, image: Picture) -> None:
        self._last_image = time.monotonic()
        if self._depth_input is None or not self._depth_input.published:
            self._track(image, None)
        elif pair := self._pairing.add_image(seconds(image.header.stamp), image):
            self._track(*pair)

    def _on_depth(self, depth: Picture) -> None:
        if self._depth_input is not None:
            self._depth_input.published = True
        if pair := self._pairing.add_depth(seconds(depth.header.stamp), depth):
            self._track(*pair)

    def _track(self, image: Picture, depth: Picture | None) -> None:
        started = time.thread_time()
        header, stamp = image.header, seconds(image.header.stamp)
        camera = self._info.camera() if self._info else self._camera
        if camera is None:
            return
        if stamp < self._stamp or header.frame_id != self._frame:
            self._predicted = None
        self._frame, self._stamp = header.frame_id, stamp
        if depth is not None:
            self._last_depth = time.monotonic()
            _check_alignment(header.frame_id, depth.header.frame_id)
        pixels = read_colour(image)
        ranges = None if depth is None else read_depth(depth)
        tracked = self._tracker.track(pixels, camera, ranges, stamp, self._frame, self._predicted)
        self._observations.publish(observation_cloud(header, tracked.observation))
        self._overlay.add(header, pixels, camera, tracked)
        self._notices = tracked.notices
        self.count_frame(started)

    def _watch(self) -> None:
        now = time.monotonic()
        if now - self._last_image > _SILENCE_S:
            self.complain(self._image_input.silence())
        elif self._info and now - self._start > _SILENCE_S and (silence := self._info.silence()):
            self.complain(silence)
        elif self._depth_input and self.frames and now - self._last_depth > _SILENCE_S:
            self.log.warning(
                f"no depth on {self._depth_input.topic} has the stamp of an image, so markers are "
                "located from rays alone. For a camera without depth, set use_depth to false",
                throttle_duration_sec=30.0,
            )


def _check_alignment(colour_frame: str, depth_frame: str) -> None:
    if colour_frame and depth_frame and colour_frame.lstrip("/") != depth_frame.lstrip("/"):
        raise CameraError(
            f"the depth is in the frame {depth_frame}, but the image is in {colour_frame}. Turn "
            "alignment on in the camera's driver (realsense-ros: align_depth.enable:=true), and "
            "use its aligned depth topic"
        )
