"""The vision node's `overlay`: each image waits for its own estimate, so the mesh never lags."""

from dataclasses import dataclass

from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.nodes.base import BaseNode
from deform_estimator.nodes.messages.conversions import nanoseconds, wanted
from deform_estimator.nodes.messages.images import image_message
from deform_estimator.nodes.vision.camera import CameraFrame
from deform_estimator.vision.overlay import Drawn, draw_overlay
from deform_estimator.vision.picture import metres
from deform_estimator.vision.tracker import Tracked

_MOST_WAITING = 3


@dataclass
class _Waiting:
    frame: CameraFrame
    tracked: Tracked
    status: str | None = None
    answered: bool = False  # by the mesh, or by word that there is none
    vertices: Floats | None = None


class Overlay:
    """Draws detections and the projected mesh, while someone subscribes."""

    def __init__(self, owner: BaseNode, triangles: Ints) -> None:
        self._triangles = triangles
        self._publisher = owner.publisher(Image, "overlay")
        self._waiting: dict[int, _Waiting] = {}
        self._status = owner.subscribe(DiagnosticArray, "status", self._on_status)

    def add(self, frame: CameraFrame, tracked: Tracked) -> None:
        """Keep an image until its estimate comes, or until it is clear that none will."""
        if not wanted(self._publisher):
            self._waiting.clear()
            return
        self._waiting[nanoseconds(frame.header.stamp)] = _Waiting(frame, tracked)
        patience = _MOST_WAITING if self._status.get_publisher_count() else 0
        while len(self._waiting) > patience:
            self._draw(self._waiting.pop(next(iter(self._waiting))))

    def add_mesh(self, header: Header, vertices: Floats | None) -> None:
        """Take the `vertices` (n, 3) that were estimated from an image, or None if none were."""
        if waiting := self._waiting.get(nanoseconds(header.stamp)):
            waiting.answered, waiting.vertices = True, vertices
            self._draw_if_complete(waiting)

    def _on_status(self, message: DiagnosticArray) -> None:
        if message.status and (waiting := self._waiting.get(nanoseconds(message.header.stamp))):
            waiting.status = message.status[0].message
            self._draw_if_complete(waiting)

    def _draw_if_complete(self, waiting: _Waiting) -> None:
        if waiting.status and waiting.answered:
            while self._waiting.pop(next(iter(self._waiting))) is not waiting:
                pass  # older images would play backwards
            self._draw(waiting)

    def _draw(self, waiting: _Waiting) -> None:
        frame, tracked = waiting.frame, waiting.tracked
        picture = draw_overlay(
            frame.pixels,
            frame.camera,
            tracked,
            [Drawn(waiting.status or "no estimate", waiting.vertices, self._triangles)],
            depth=None if frame.depth is None else metres(frame.depth),
            features=tracked.features,
        )
        self._publisher.publish(image_message(frame.header, picture))
