"""The small things that RViz draws beside the mesh: status, legend, markers, grasps, contact."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from builtin_interfaces.msg import Duration
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker

from deform_estimator.core.arrays import Floats
from deform_estimator.core.estimate import Status
from deform_estimator.core.mesh import normalised
from deform_estimator.core.model import Model
from deform_estimator.geometry.embedding import marker_embedding
from deform_estimator.grasping.planner import Grasp, Gripper
from deform_estimator.nodes.messages.conversions import point, vector
from deform_estimator.nodes.messages.shape import Shape
from deform_estimator.nodes.rviz.colouring import Scale, palette

_WHITE, _GREY, _GREEN = (1.0, 1.0, 1.0), (0.55, 0.55, 0.55), (0.2, 0.9, 0.3)
_AMBER, _RED, _BLUE, _PINK = (1.0, 0.75, 0.1), (1.0, 0.2, 0.2), (0.4, 0.7, 1.0), (1.0, 0.3, 0.9)
_STATUS_COLOURS = {Status.OK: _GREEN, Status.DEGRADED: _AMBER}
_LIFETIME = Duration(nanosec=700_000_000)  # outlasts the repeats of `lost`, and little more
_LEGEND_STEPS = 4
_DRAWN_GRASPS = 3


def new_marker(
    header: Header,
    name: str,
    kind: int,
    scale: Sequence[float] = (1.0, 1.0, 1.0),
    colour: Sequence[float] = _WHITE,
) -> Marker:
    """Return an empty marker that expires, so that a dead camera leaves no shape on the screen."""
    return Marker(
        header=header,
        ns=name,
        type=kind,
        scale=vector(scale),
        color=_colour(colour),
        lifetime=_LIFETIME,
    )


class Annotations:
    """Sizes follow the object's. Text is placed for a viewer at an optical frame's origin."""

    def __init__(self, model: Model) -> None:
        mesh = model.body.mesh
        self._size, self._vertices = mesh.size, mesh.vertices
        self._sites = marker_embedding(mesh, model.markers)
        self._top = self._bottom = np.array([0.0, 0.0, 2 * self._size])

    def draw(
        self,
        shape: Shape,
        quantity: str,
        scale: Scale,
        grasps: list[Grasp],
        gripper: Gripper,
        labels: Iterable[tuple[str, Floats]] = (),
    ) -> list[Marker]:
        """Return markers that replace all earlier ones. While lost, only the status is left."""
        header, estimate = shape.header, shape.estimate
        markers = [Marker(header=header, action=Marker.DELETEALL)]
        if estimate.status != Status.LOST:
            rest = shape.sensor_from_object.apply(self._vertices)
            low, high = rest.min(axis=0), rest.max(axis=0)
            reach = np.array([0, (high[1] - low[1]) / 2 + 0.3 * self._size, 0])
            self._top, self._bottom = (low + high) / 2 - reach, (low + high) / 2 + reach
            markers += [*self._legend(header, quantity, scale), self._markers(shape)]
            markers += [*self._grasps(shape, grasps, gripper), *self._contact(shape)]
            for text, place in labels:  # towards the viewer, so that nothing solid covers it
                at = shape.sensor_from_object.apply(place)
                markers.append(
                    self._text(header, "labels", text, at - normalised(at) * self._size / 2)
                )
        lines = (
            ["SIMULATED"] * shape.simulated
            + ["RECORDED"] * shape.recorded
            + [estimate.status.value]
        )
        if not estimate.status.usable:
            lines += textwrap.wrap(estimate.reason, 50)
        colour = _STATUS_COLOURS.get(estimate.status, _RED)
        markers.append(self._text(header, "status", "\n".join(lines), self._top, colour))
        for number, marker in enumerate(markers):
            marker.id = number
        return markers

    def _text(
        self, header: Header, name: str, text: str, at: Floats, colour: Sequence[float] = _WHITE
    ) -> Marker:
        marker = new_marker(header, name, Marker.TEXT_VIEW_FACING, [self._size / 18] * 3, colour)
        marker.scale.x = self._size / 50  # the width of a space
        marker.text, marker.pose.position = text, point(at)
        return marker

    def _legend(self, header: Header, quantity: str, scale: Scale) -> Iterator[Marker]:
        step = self._size / 30
        cell = np.array([(0, 0), (0, 1), (1, 0), (1, 0), (0, 1), (1, 1)])
        corners = np.vstack([cell + np.array([place, 0]) for place in range(_LEGEND_STEPS)])
        across = corners[:, 0] / _LEGEND_STEPS
        offsets = np.column_stack([(across - 0.5) * 16, corners[:, 1] - 0.5, 0 * across]) * step
        bar = new_marker(header, "legend", Marker.TRIANGLE_LIST)
        bar.points = [point(self._bottom + offset) for offset in offsets]
        bar.colors = [_colour(rgb) for rgb in palette(across)]
        yield bar
        text = f"{quantity}: 0 to {scale.top * scale.factor:g} {scale.unit}"
        yield self._text(header, "legend", text, self._bottom + np.array([0, 2 * step, 0]))

    def _markers(self, shape: Shape) -> Marker:
        estimate = shape.estimate
        balls = new_marker(shape.header, "markers", Marker.SPHERE_LIST, [self._size / 35] * 3)
        places = shape.sensor_from_object.apply(self._sites.apply(estimate.vertices))
        balls.points = [point(place) for place in places]
        balls.colors = [
            _colour(_RED if rejected else _GREEN if seen else _GREY)
            for seen, rejected in zip(estimate.seen, estimate.rejected, strict=True)
        ]
        return balls

    def _grasps(self, shape: Shape, grasps: list[Grasp], gripper: Gripper) -> Iterator[Marker]:
        outline = gripper.fork.reshape(-1, 3)
        for rank, grasp in enumerate(grasps[:_DRAWN_GRASPS]):
            colour, width = ((*_BLUE, 0.5), 250) if rank else (_WHITE, 100)
            scale = (self._size / width, 0, 0)
            lines = new_marker(shape.header, "grasps", Marker.LINE_LIST, scale, colour)
            lines.points = list(map(point, (shape.sensor_from_object @ grasp.pose).apply(outline)))
            yield lines

    def _contact(self, shape: Shape) -> Iterator[Marker]:
        push, pose = shape.estimate.push, shape.sensor_from_object
        if push is None or not shape.estimate.status.usable:
            return
        place = pose.apply(push.position)
        ball = new_marker(shape.header, "contact", Marker.SPHERE, [self._size / 25] * 3, _PINK)
        ball.pose.position = point(place)
        yield ball
        if (newtons := np.linalg.norm(push.force)) > 0:
            tip = place + normalised(pose.rotate(push.force)) * self._size / 4
            scale = (self._size / 80, self._size / 35, 0)
            arrow = new_marker(shape.header, "contact", Marker.ARROW, scale, _PINK)
            arrow.points = [point(place), point(tip)]
            yield arrow
            label = tip + (tip - place) / 3
            yield self._text(shape.header, "contact", f"{newtons:.3g} N", label, _PINK)


def _colour(values: Sequence[float] | Floats) -> ColorRGBA:
    red, green, blue, alpha = map(float, [*values, 1.0][:4])
    return ColorRGBA(r=red, g=green, b=blue, a=alpha)
