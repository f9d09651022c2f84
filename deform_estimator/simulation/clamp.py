"""The clamp that holds the object and carries the fixture markers."""

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.mesh import Surface, vertex_normals
from deform_estimator.core.model import Model
from deform_estimator.core.pose import Pose
from deform_estimator.geometry.rays import hides
from deform_estimator.simulation.solids import axes_about, box

_PROBES = 0.65 * (np.indices((3, 3)).reshape(2, -1).T - 1)  # over a marker and its margin
_JAW = 0.035  # its thickness, in object sizes


def clamp_parts(model: Model, camera_from_object: Pose) -> list[Surface]:
    """Return boxes in the object's frame. One that would cover a marker shrinks or goes."""
    mesh, layout = model.body.mesh, model.markers
    probes = np.concatenate(
        [m.position + m.size * _PROBES @ axes_about(np.array(m.normal))[:2] for m in layout.all]
    )

    def clear(part: Surface) -> bool:
        seen = Surface(camera_from_object.apply(part.vertices), part.triangles)
        return not hides(seen, camera_from_object.apply(probes)).any()

    held = mesh.vertices[model.body.fixed]
    outward = vertex_normals(mesh.vertices, mesh.triangles)[model.body.fixed].sum(axis=0)
    axes = axes_about(-outward if outward.any() else -np.array(layout.view))
    bounds = np.array([(held @ axes.T).min(axis=0), (held @ axes.T).max(axis=0)])
    bounds += _JAW * mesh.size * np.array([[0, 0, -0.3], [0, 0, 0]])
    for side, axis, length in [(1, 2, 2), (0, 0, -1), (1, 0, 1), (0, 1, -1), (1, 1, 1)]:
        for fraction in (1, 0.5, 0.2):
            grown = bounds.copy()
            grown[side, axis] += fraction * length * _JAW * mesh.size
            if clear(box(axes, *grown)):
                bounds = grown
                break
    parts = [box(axes, *bounds)]
    hub = parts[0].vertices.mean(axis=0)
    for marker in layout.on_fixture:
        axes, centre = axes_about(np.array(marker.normal)), np.array(marker.position)
        lower = axes @ centre - marker.size * np.array([0.8, 0.8, -0.01])
        parts.append(box(axes, lower, axes @ centre + marker.size * np.array([0.8, 0.8, 0.5])))
        parts.append(_strut(centre + 0.5 * marker.size * axes[2], hub, 0.01 * mesh.size))
    return list(filter(clear, parts))


def _strut(start: Floats, end: Floats, radius: float) -> Surface:
    axes = axes_about(start - end + 1e-9)
    margin = np.array([radius, radius, 0])
    return box(axes, axes @ start - margin, axes @ end + margin)
