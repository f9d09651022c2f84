"""The vision node's `camera_info`, which most drivers repeat unchanged with every image."""

from rclpy.qos import qos_profile_sensor_data
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo

from deform_estimator.nodes.base import BaseNode
from deform_estimator.nodes.inputs import Input
from deform_estimator.nodes.messages.images import read_info
from deform_estimator.nodes.messages.splicing import STAMP_END
from deform_estimator.nodes.spinning import drain
from deform_estimator.optics.camera import Camera


class CalibrationInput:
    """The newest calibration, for raw or for `rectified` images."""

    def __init__(self, owner: BaseNode, rectified: bool) -> None:
        self._rectified = rectified
        self._message = b""
        self._camera: Camera | None = None
        self._input = Input(
            owner, "camera_info", [CameraInfo], self._receive, history=True, quiet=True
        )
        # A calibration that is sent once, best effort, is gone before `Input` can adapt.
        self._early = owner.node.create_subscription(
            CameraInfo, "camera_info", self._receive, qos_profile_sensor_data, raw=True
        )
        owner.spinner.quiet.add(self._early)

    def camera(self) -> Camera | None:
        """Return the camera, if a calibration has come. One that is unusable raises CameraError."""
        self._drain()
        if self._camera is None and self._message:
            info = deserialize_message(self._message, CameraInfo)
            self._camera = read_info(info, self._rectified)
        return self._camera

    def silence(self) -> str:
        """Say that no calibration has come, or nothing if one has."""
        self._drain()
        return "" if self._message else self._input.silence()

    def _drain(self) -> None:
        drain(self._early)
        self._input.drain()

    def _receive(self, message: bytes) -> None:
        if message[STAMP_END:] != self._message[STAMP_END:]:
            self._message, self._camera = message, None
