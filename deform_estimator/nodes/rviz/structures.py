"""Inner surfaces such as tumours and vessels, each in a halo that shows its uncertainty."""

from collections.abc import Iterator

import numpy as np
from visualization_msgs.msg import Marker

from deform_estimator.core.arrays import Floats
from deform_estimator.core.estimate import Estimate
from deform_estimator.core.mesh import TetMesh, vertex_normals
from deform_estimator.geometry.embedding import embed
from deform_estimator.grasping.surface import PADDING_SIGMAS
from deform_estimator.nodes.messages.shape import Shape
from deform_estimator.nodes.messages.splicing import marker_bytes
from deform_estimator.nodes.rviz.annotations import new_marker
from deform_estimator.nodes.rviz.colouring import UNRELIABLE, shaded

# Warm and pale, so that none is found in the organ's own colours.
_COLOURS = np.array([(1.0, 0.55, 0.1), (0.95, 0.4, 0.8), (1.0, 1.0, 1.0), (0.65, 0.45, 0.3)])
_HALO_ALPHA = 0.25


class Structures:
    """All structures of a mesh that has some, joined into one surface."""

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
        layers = [("structures", vertices, self._colours, 1.0)]
        if estimate.status.usable:
            padding = PADDING_SIGMAS * self._ties.spread(estimate.sigma)
            halo = vertices + padding[:, None] * vertex_normals(vertices, self.triangles)
            layers.append(("uncertainty", halo, self._colours, _HALO_ALPHA))
        for name, points, colours, alpha in layers:
            if np.isfinite(points).all():
                corners = points[self.triangles]
                rgba = shaded(corners, colours if estimate.status.usable else UNRELIABLE, alpha)
                template = new_marker(shape.header, name, Marker.TRIANGLE_LIST)
                yield marker_bytes(template, corners.reshape(-1, 3), rgba)

    def labels(self, estimate: Estimate) -> Iterator[tuple[str, Floats]]:
        """Yield each name with its RMS sigma, and its middle (3,) in the object's frame."""
        vertices, sigma = self._ties.apply(estimate.vertices), self._ties.spread(estimate.sigma)
        for name, part in self._parts.items():
            rms = np.sqrt(np.square(sigma[part]).mean())
            yield f"{name}: sigma {1e3 * rms:.1f} mm", vertices[part].mean(axis=0)
