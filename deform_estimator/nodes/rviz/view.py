"""What RViz draws: the coloured mesh at every frame, and the rest a few times a second."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from visualization_msgs.msg import Marker, MarkerArray

from deform_estimator.core.arrays import Floats
from deform_estimator.core.estimate import Estimate, Status
from deform_estimator.core.mesh import TetMesh, vertex_normals
from deform_estimator.geometry.embedding import embed
from deform_estimator.grasping.planner import Grasp, Gripper
from deform_estimator.grasping.surface import PADDING_SIGMAS, PlannerSurface
from deform_estimator.nodes.messages.conversions import wanted
from deform_estimator.nodes.messages.shape import Shape
from deform_estimator.nodes.messages.splicing import marker_bytes
from deform_estimator.nodes.parameters import Parameter
from deform_estimator.nodes.rviz.annotations import Annotations, new_marker
from deform_estimator.nodes.rviz.colouring import Colouring, lit_mesh, palette
from deform_estimator.nodes.scope import Scope

VIEW_PARAMETERS = (
    Parameter(
        "colour_by",
        "displacement",
        "What colours the mesh",
        choices=("displacement", "strain", "uncertainty"),
        live=True,
    ),
    Parameter(
        "drawn_triangles",
        10_000,
        "A detailed surface with more triangles is drawn as the coarse mesh",
        limits=(0, 100_000),
    ),
)

_ANNOTATE_EVERY_S = 0.15
_ORGAN_ALPHA, _HALO_ALPHA = 0.35, 0.25
_GHOST = (0.8, 0.8, 0.8, 0.25)
_UNRELIABLE = np.array([0.75, 0.3, 0.3])
# Of inner structures: warm and pale, so that none is found in the organ's own colours.
_COLOURS = np.array([(1.0, 0.55, 0.1), (0.95, 0.4, 0.8), (1.0, 1.0, 1.0), (0.65, 0.45, 0.3)])


class RvizView:
    """Publishes the markers for RViz. Each expires unless it is renewed."""

    def __init__(self, scope: Scope) -> None:
        self._settings, model = scope.settings, scope.model
        mesh = model.body.mesh
        if mesh.skin and len(mesh.skin.triangles) > scope.settings["drawn_triangles"]:
            model = replace(model, body=replace(model.body, mesh=replace(mesh, skin=None)))
        self._surface = PlannerSurface(model)
        self._triangles = self._surface.unloaded.triangles
        self._rest = self._surface.carry(mesh.vertices + model.rest)
        self._colouring, self._annotations = Colouring(model), Annotations(model)
        self._mesh = scope.publisher(Marker, "deformed_mesh")
        self._structures = _Structures(mesh) if mesh.structures else None
        self._inner = scope.publisher(Marker, "structures")
        self._structures_drawn = -float("inf")
        self._ghost = scope.publisher(Marker, "rest_mesh")
        self._notes = scope.publisher(MarkerArray, "annotations")
        self._annotated = (-float("inf"), Status.LOST)

    @property
    def annotating(self) -> bool:
        """Whether anyone looks at the annotations."""
        return wanted(self._notes)

    def draw_mesh(self, shape: Shape) -> None:
        """Publish the deformed mesh, in plain red while it is unreliable, and what lies inside."""
        estimate = shape.estimate
        if estimate.status == Status.LOST:
            return
        self._draw_structures(shape)
        if not wanted(self._mesh):
            return
        vertices = shape.sensor_from_object.apply(self._surface.vertices(estimate))
        if not np.isfinite(vertices).all():
            return
        corners, colours = vertices[self._triangles], _UNRELIABLE
        if estimate.status.usable:
            quantity = self._settings["colour_by"]
            values = self._surface.carry(self._colouring.values(quantity, estimate))
            colours = palette(values / self._colouring.scales[quantity].top)[self._triangles]
        template = new_marker(shape.header, "deformed_mesh", Marker.TRIANGLE_LIST)
        alpha = _ORGAN_ALPHA if self._structures else 1.0
        self._mesh.publish(lit_mesh(template, corners, colours, alpha))

    def _draw_structures(self, shape: Shape) -> None:
        if self._structures is None or not wanted(self._inner):
            return
        now = time.monotonic()
        light = len(self._structures.triangles) <= self._settings["drawn_triangles"]
        if light or now - self._structures_drawn >= _ANNOTATE_EVERY_S:
            self._structures_drawn = now
            for marker in self._structures.draw(shape):
                self._inner.publish(marker)

    def annotate(self, shape: Shape, grasps: list[Grasp], gripper: Gripper) -> None:
        """Publish the ghost and the annotations, if they are due or the status has changed."""
        (then, before), now, status = self._annotated, time.monotonic(), shape.estimate.status
        if now - then < _ANNOTATE_EVERY_S and status.usable == before.usable:
            return
        self._annotated = (now, status)
        if status != Status.LOST and wanted(self._ghost):
            points = shape.sensor_from_object.apply(self._rest)[self._triangles].reshape(-1, 3)
            ghost = new_marker(shape.header, "rest_mesh", Marker.TRIANGLE_LIST, colour=_GHOST)
            self._ghost.publish(marker_bytes(ghost, points, np.empty((0, 4))))
        if self.annotating and shape.header.frame_id:
            quantity = self._settings["colour_by"]
            scale = self._colouring.scales[quantity]
            labels = (
                self._structures.labels(shape.estimate)
                if self._structures and status.usable
                else ()
            )
            markers = self._annotations.draw(shape, quantity, scale, grasps, gripper, labels)
            self._notes.publish(MarkerArray(markers=markers))


class _Structures:
    """A mesh's inner surfaces, such as tumours and vessels, joined into one."""

    def __init__(self, mesh: TetMesh) -> None:
        surfaces = list(mesh.structures.values())
        ends = np.cumsum([0, *(len(each.vertices) for each in surfaces)])
        self._parts = dict(zip(mesh.structures, map(slice, ends, ends[1:]), strict=True))
        self._ties = embed(mesh, np.vstack([each.vertices for each in surfaces]))
        self.triangles = np.vstack([each.triangles + ends[n] for n, each in enumerate(surfaces)])
        owners = np.repeat(np.arange(len(surfaces)), np.diff(ends))
        self._colours = _COLOURS[owners % len(_COLOURS)][self.triangles]

    def draw(self, shape: Shape) -> Iterator[bytes]:
        """Yield the solid surfaces and, while the shape is usable, their halos of two sigmas."""
        estimate = shape.estimate
        vertices = shape.sensor_from_object.apply(self._ties.apply(estimate.vertices))
        layers, colours = [("structures", vertices, 1.0)], _UNRELIABLE
        if estimate.status.usable:
            padding = PADDING_SIGMAS * self._ties.spread(estimate.sigma)
            halo = vertices + padding[:, None] * vertex_normals(vertices, self.triangles)
            layers.append(("uncertainty", halo, _HALO_ALPHA))
            colours = self._colours
        for name, points, alpha in layers:
            if np.isfinite(points).all():
                template = new_marker(shape.header, name, Marker.TRIANGLE_LIST)
                yield lit_mesh(template, points[self.triangles], colours, alpha)

    def labels(self, estimate: Estimate) -> Iterator[tuple[str, Floats]]:
        """Yield each name with its RMS sigma, and its middle (3,) in the object's frame."""
        vertices, sigma = self._ties.apply(estimate.vertices), self._ties.spread(estimate.sigma)
        for name, part in self._parts.items():
            rms = np.sqrt(np.square(sigma[part]).mean())
            yield f"{name}: sigma {1e3 * rms:.1f} mm", vertices[part].mean(axis=0)
