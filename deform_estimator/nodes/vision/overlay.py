"""The vision node's `overlay`: each image waits for its own estimate, so the mesh never lags."""

from dataclasses import dataclass

from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Header

from deform_estimator.core.arrays import Floats, Ints, Pixels
from deform_estimator.core.estimate import Status
from deform_estimator.nodes.base import QUEUE, BaseNode
from deform_estimator.nodes.clouds import read_cloud
from deform_estimator.nodes.messages.conversions import nanoseconds, wanted
from deform_estimator.nodes.messages.images import image_message
from deform_estimator.optics.camera import Camera
from deform_estimator.vision.overlay import draw_overlay
from deform_estimator.vision.tracker import Tracked

_MOST_WAITING = 3


@dataclass
class _Waiting:
    header: Header
    image: Pixels
    camera: Camera
    tracked: Tracked
    status: str | None = None
    vertices: Floats | None = None


class Overlay:
    """Draws detections and the projected mesh, while someone subscribes."""

    def __init__(self, owner: BaseNode, triangles: Ints) -> None:
        self._node, self._triangles = owner.node, triangles
        self._publisher = owner.publisher(Image, "overlay")
        self._waiting: dict[int, _Waiting] = {}
        self._status = self._node.create_subscription(
            DiagnosticArray, "status", self._on_status, QUEUE
        )
        self._node.create_subscription(PointCloud2, "displacements", self._on_vertices, QUEUE)

    def add(self, header: Header, image: Pixels, camera: Camera, tracked: Tracked) -> None:
        """Keep an image until its estimate comes, or until it is clear that none will."""
        if not wanted(self._publisher):
            self._waiting.clear()
            return
        self._waiting[nanoseconds(header.stamp)] = _Waiting(header, image, camera, tracked)
        patience = _MOST_WAITING if self._status.get_publisher_count() else 0
        while len(self._waiting) > patience:
            self._draw(self._waiting.pop(next(iter(self._waiting))))

    def _on_status(self, message: DiagnosticArray) -> None:
        if message.status and (waiting := self._waiting.get(nanoseconds(message.header.stamp))):
            waiting.status = message.status[0].message
            self._draw_if_complete(waiting, message.header)

    def _on_vertices(self, cloud: PointCloud2) -> None:
        waiting = self._waiting.get(nanoseconds(cloud.header.stamp))
        if waiting and cloud.header.frame_id == waiting.header.frame_id:
            vertices = read_cloud(cloud)
            if len(vertices) > self._triangles.max():
                waiting.vertices = vertices
            self._draw_if_complete(waiting, cloud.header)

    def _draw_if_complete(self, waiting: _Waiting, header: Header) -> None:
        no_mesh = waiting.status == Status.LOST or header.frame_id != waiting.header.frame_id
        if waiting.status and (no_mesh or waiting.vertices is not None):
            while self._waiting.pop(next(iter(self._waiting))) is not waiting:
                pass  # older images would play backwards
            self._draw(waiting)

    def _draw(self, frame: _Waiting) -> None:
        picture = draw_overlay(
            frame.image,
            frame.camera,
            frame.tracked,
            frame.vertices,
            self._triangles,
            frame.status or "no estimate",
        )
        self._publisher.publish(image_message(frame.header, picture))
