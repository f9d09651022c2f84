"""The vision node's `scene`: a coarse, coloured cloud of the whole view, to see and to click on."""

import time

import numpy as np
from sensor_msgs.msg import PointCloud2

from deform_estimator.nodes.base import BaseNode
from deform_estimator.nodes.clouds import XYZ, make_cloud
from deform_estimator.nodes.messages.conversions import wanted
from deform_estimator.nodes.vision.camera import CameraFrame
from deform_estimator.vision.picture import metres

_PERIOD_S = 0.2
_POINTS = 20_000


class SceneCloud:
    """Publishes a few times a second, while someone subscribes."""

    def __init__(self, owner: BaseNode) -> None:
        self._publisher = owner.publisher(PointCloud2, "scene")
        self._sent = -np.inf

    def add(self, frame: CameraFrame) -> None:
        """Publish the frame, if one is due."""
        now = time.monotonic()
        if frame.depth is None or now - self._sent < _PERIOD_S or not wanted(self._publisher):
            return
        self._sent = now
        stride = max(1, round((frame.depth.size / _POINTS) ** 0.5))
        ranges = metres(frame.depth[::stride, ::stride])
        rows, columns = np.nonzero(ranges > 0)
        pixels = stride * np.column_stack([columns, rows])
        points = frame.camera.rays(pixels.astype(float)) * ranges[rows, columns, None]
        colours = np.atleast_3d(frame.pixels)[pixels[:, 1], pixels[:, 0]]
        packed = (colours * np.array([1, 1 << 8, 1 << 16])).sum(axis=1)
        table = np.column_stack([points, packed])
        self._publisher.publish(make_cloud(frame.header, (*XYZ, "rgb"), table))
