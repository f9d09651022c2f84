"""The vision node's `camera_info`, which most drivers repeat unchanged with every image."""

from builtin_interfaces.msg import Time
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo

from deform_estimator.nodes.base import BaseNode
from deform_estimator.nodes.inputs import Input
from deform_estimator.nodes.messages.images import read_info
from deform_estimator.optics.camera import Camera


class CalibrationInput:
    """The newest calibration, for raw or for `rectified` images."""

    def __init__(self, owner: BaseNode, rectified: bool) -> None:
        self._rectified = rectified
        self._info: CameraInfo | None = None
        self._camera: Camera | None = None
        # A calibration that is sent once, best effort, is gone before `Input` can adapt.
        owner.node.create_subscription(
            CameraInfo, "camera_info", self._receive, qos_profile_sensor_data
        )
        self._input = Input(owner, "camera_info", [CameraInfo], self._receive, history=True)

    def camera(self) -> Camera | None:
        """Return the camera, if a calibration has come. One that is unusable raises CameraError."""
        if self._camera is None and self._info:
            self._camera = read_info(self._info, self._rectified)
        return self._camera

    def silence(self) -> str:
        """Say that no calibration has come, or nothing if one has."""
        return "" if self._info else self._input.silence()

    def _receive(self, info: CameraInfo) -> None:
        info.header.stamp = Time()
        if info != self._info:
            self._info, self._camera = info, None
