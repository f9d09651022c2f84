"""The vision node's `overlay`: each image waits for its own estimates, so no mesh ever lags."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from deform_estimator.core.arrays import Floats
from deform_estimator.nodes.messages.conversions import nanoseconds, wanted
from deform_estimator.nodes.messages.images import image_message
from deform_estimator.nodes.scope import Scope
from deform_estimator.nodes.vision.camera import CameraFrame
from deform_estimator.vision.overlay import Drawn, draw_overlay
from deform_estimator.vision.picture import metres
from deform_estimator.vision.tracker import Tracked

_MOST_WAITING = 3


@dataclass
class _Waiting:
    frame: CameraFrame
    tracked: Tracked
    statuses: dict[Scope, str] = field(default_factory=dict)
    meshes: dict[Scope, Floats | None] = field(default_factory=dict)


class Overlay:
    """Draws detections and the projected meshes, while someone subscribes."""

    def __init__(self, scopes: Sequence[Scope]) -> None:
        self._scopes, owner = scopes, scopes[0].owner
        self._publisher = owner.publisher(Image, "overlay")
        self._waiting: dict[int, _Waiting] = {}
        self._statuses = [
            owner.subscribe(DiagnosticArray, each.topic("status"), partial(self._on_status, each))
            for each in scopes
        ]

    def add(self, frame: CameraFrame, tracked: Tracked) -> None:
        """Keep an image until its estimates come, or until it is clear that they will not."""
        if not wanted(self._publisher):
            self._waiting.clear()
            return
        self._waiting[nanoseconds(frame.header.stamp)] = _Waiting(frame, tracked)
        patience = _MOST_WAITING if self._statuses[0].get_publisher_count() else 0
        while len(self._waiting) > patience:
            self._draw(self._waiting.pop(next(iter(self._waiting))))

    def add_mesh(self, scope: Scope, header: Header, vertices: Floats | None) -> None:
        """Take the `vertices` (n, 3) that were estimated from an image, or None if none were."""
        if waiting := self._waiting.get(nanoseconds(header.stamp)):
            waiting.meshes[scope] = vertices
            self._draw_if_complete(waiting)

    def _on_status(self, scope: Scope, message: DiagnosticArray) -> None:
        if message.status and (waiting := self._waiting.get(nanoseconds(message.header.stamp))):
            waiting.statuses[scope] = message.status[0].message
            self._draw_if_complete(waiting)

    def _draw_if_complete(self, waiting: _Waiting) -> None:
        if len(waiting.statuses) == len(waiting.meshes) == len(self._scopes):
            while self._waiting.pop(next(iter(self._waiting))) is not waiting:
                pass  # older images would play backwards
            self._draw(waiting)

    def _draw(self, waiting: _Waiting) -> None:
        frame, tracked = waiting.frame, waiting.tracked
        objects = [
            Drawn(
                waiting.statuses.get(each, "no estimate"),
                waiting.meshes.get(each),
                each.model.body.mesh.triangles,
                name=each.name,
            )
            for each in self._scopes
        ]
        depth = None if frame.depth is None else metres(frame.depth)
        picture = draw_overlay(
            frame.pixels, frame.camera, tracked, objects, depth=depth, features=tracked.features
        )
        self._publisher.publish(image_message(frame.header, picture))
