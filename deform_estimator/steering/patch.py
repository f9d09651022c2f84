"""The part of the surface that a gripper holds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.estimate import Estimate
from deform_estimator.core.mesh import Surface, TetMesh
from deform_estimator.core.model import Model
from deform_estimator.core.pose import Pose
from deform_estimator.core.units import metres_per
from deform_estimator.errors import SteeringError
from deform_estimator.geometry.alignment import in_a_line
from deform_estimator.geometry.embedding import embed
from deform_estimator.geometry.nearest import face_distances

DEFAULT_RADIUS = 0.1  # of the body's size


@dataclass(frozen=True, eq=False)
class Patch:
    """The `vertices` that move as one, and the unloaded `point` (3,) that they turn about."""

    vertices: Ints
    point: Floats

    @classmethod
    def around(cls, model: Model, point: ArrayLike, radius: float | None = None) -> "Patch":
        """Return the surface within `radius` of an unloaded `point` (3,): at least one face."""
        mesh, centre = model.body.mesh, finite(point, (3,), "a grip's point")
        radius = DEFAULT_RADIUS * mesh.size if radius is None else radius
        return cls(_near(model, mesh.vertices, centre, radius), centre)

    @classmethod
    def between_pads(
        cls, model: Model, estimate: Estimate, gripper: Pose, opening: float, radius: float = 0.01
    ) -> "Patch":
        """Return the surface that lies within `radius` of either pad, in the estimated shape.

        `gripper` is in the object's frame. Its origin is between the pads, and y closes.
        """
        require_usable(model, estimate)
        mesh = model.body.mesh
        pads = gripper.apply(np.outer([-opening / 2, opening / 2], [0, 1, 0]))
        held = [_near(model, estimate.vertices, pad, radius) for pad in finite(pads, (2, 3), "a pose")]
        origin = embed(TetMesh(estimate.vertices, mesh.tets), gripper.translation[None])
        return cls(np.union1d(*held), origin.apply(mesh.vertices)[0])


def _near(model: Model, vertices: Floats, point: Floats, radius: float) -> Ints:
    mesh, scale = model.body.mesh, metres_per(model.unit)
    if not 0 < radius < np.inf:
        raise SteeringError(f"a grip's radius must be positive, not {radius / scale:g}")
    distances = face_distances(Surface(vertices, mesh.triangles), point)
    if distances.min() > radius:
        raise SteeringError(
            f"the grip is off the object: it is {distances.min() / scale:.4g} {model.unit} from "
            f"the surface, and its radius is {radius / scale:.4g} {model.unit}. {span(model)}"
        )
    surface = mesh.surface_vertices
    held = surface[np.linalg.norm(vertices[surface] - point, axis=1) <= radius * (1 + 1e-9)]
    if in_a_line(vertices[held]):
        touched = distances <= distances.min() + 1e-9 * mesh.size
        held = np.union1d(held, mesh.triangles[touched])
    return held


def span(model: Model) -> str:
    """Return the sentence that tells where the object is, in the recipe's unit."""
    points = model.body.mesh.vertices / metres_per(model.unit)
    lower, upper = (", ".join(f"{x:.4g}" for x in end) for end in (points.min(0), points.max(0)))
    return f"Unloaded, the object spans ({lower}) to ({upper}) {model.unit}."


def finite(values: ArrayLike, shape: tuple[int, ...], name: str) -> Floats:
    """Return `values` as an array of `shape`, whose leading ones they may leave out."""
    array = np.array(values, dtype=float, ndmin=len(shape))
    if array.shape != shape:
        raise SteeringError(f"{name} must have the shape {shape}, not {np.shape(values)}")
    if not np.isfinite(array).all():
        raise SteeringError(f"{name} is not finite: it holds {array[~np.isfinite(array)][0]}")
    return array


def require_usable(model: Model, estimate: Estimate) -> None:
    """Raise an error that names the cause, unless a robot may act on `estimate`."""
    if not estimate.status.usable:
        raise SteeringError(f"the estimate is {estimate.status}: {estimate.reason}")
    finite(estimate.vertices, model.body.mesh.vertices.shape, "the estimate of this model")
