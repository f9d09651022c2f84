"""The part of the surface that a gripper holds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from deform_estimator.core.arrays import Floats
from deform_estimator.core.estimate import Estimate
from deform_estimator.core.loading import Support
from deform_estimator.core.mesh import Surface, TetMesh
from deform_estimator.core.model import Model
from deform_estimator.core.pose import Pose
from deform_estimator.core.units import metres_per
from deform_estimator.errors import SteeringError
from deform_estimator.geometry.embedding import embed
from deform_estimator.geometry.nearest import face_distances, nearest_point

DEFAULT_RADIUS = 0.1  # of the body's size
_LEAST_RADIUS = 0.02  # a smaller patch would only tear at its elements
_LARGEST = 1e9  # of any number that is given, so that no square of it overflows


@dataclass(frozen=True, eq=False)
class Patch:
    """The surface within `radius` of the `pads` (k, 3). It moves as one, and turns about `point`.

    All are unloaded places. With a radius of zero, it is the vertices at the pads.
    """

    point: Floats
    pads: Floats
    radius: float

    @classmethod
    def around(cls, model: Model, point: ArrayLike, radius: float | None = None) -> "Patch":
        """Return the surface within `radius` of an unloaded `point` (3,)."""
        mesh, centre = model.body.mesh, finite(point, (3,), "a grip's point")
        radius = DEFAULT_RADIUS * mesh.size if radius is None else radius
        return cls(centre, centre[None], _reaching(model, mesh.vertices, centre[None], radius))

    @classmethod
    def between_pads(
        cls, model: Model, estimate: Estimate, gripper: Pose, opening: float, radius: float = 0.01
    ) -> "Patch":
        """Return the surface that lies within `radius` of either pad, in the estimated shape.

        `gripper` is in the object's frame. Its origin is between the pads, and y closes.
        """
        require_usable(model, estimate)
        mesh = model.body.mesh
        places = gripper.apply(np.outer([0, -opening / 2, opening / 2], [0, 1, 0]))
        finite(places, (3, 3), "the gripper's pose or opening")
        radius = _reaching(model, estimate.vertices, places[1:], radius)
        # Pads press into the surface, which an estimate may not show.
        surface = Surface(estimate.vertices, mesh.triangles)
        places[1:] = [nearest_point(surface, pad) for pad in places[1:]]
        unloaded = embed(TetMesh(estimate.vertices, mesh.tets), places).apply(mesh.vertices)
        return cls(unloaded[0], unloaded[1:], radius)


def _reaching(model: Model, vertices: Floats, pads: Floats, radius: float) -> float:
    """Return the radius to use, or raise if the `pads` (k, 3) do not reach the surface."""
    mesh, scale = model.body.mesh, metres_per(model.unit)
    if not 0 < radius < np.inf:
        raise SteeringError(f"a grip's radius must be positive, not {radius / scale:g}")
    gap = max(face_distances(Surface(vertices, mesh.triangles), pad).min() for pad in pads)
    if gap > radius:
        raise SteeringError(
            f"the grip is off the object: it is {gap / scale:.4g} {model.unit} from the surface, "
            f"and its radius is {radius / scale:.4g} {model.unit}. {span(model)}"
        )
    return max(radius, _LEAST_RADIUS * mesh.size)


def span(model: Model) -> str:
    """Return the sentence that tells where the object is, in the recipe's unit."""
    points = model.body.mesh.vertices / metres_per(model.unit)
    lower, upper = (", ".join(f"{x:.4g}" for x in end) for end in (points.min(0), points.max(0)))
    return f"Unloaded, the object spans ({lower}) to ({upper}) {model.unit}."


def finite(values: ArrayLike, shape: tuple[int, ...], name: str) -> Floats:
    """Return `values` as an array of `shape`, whose leading ones they may leave out."""
    try:
        array = np.array(values, dtype=float, ndmin=len(shape))
    except (TypeError, ValueError):
        raise SteeringError(f"{name} must be numbers of the shape {shape}") from None
    if array.shape != shape:
        raise SteeringError(f"{name} must have the shape {shape}, not {np.shape(values)}")
    if not np.isfinite(array).all():
        raise SteeringError(f"{name} is not finite: it holds {array[~np.isfinite(array)][0]}")
    if np.abs(array).max(initial=0) > _LARGEST:
        raise SteeringError(f"{name} is beyond all reach: it holds {np.abs(array).max():g}")
    return array


def checked_table(table: Support) -> Support:
    """Return the plane of a `table`, unless it is not finite or its `up` is no unit vector."""
    *up, height = finite([*np.ravel(table.up), table.height], (4,), "the table")
    if not abs(np.linalg.norm(up) - 1) < 1e-3:
        raise SteeringError("the table's upward direction must be a unit vector")
    return Support(np.array(up), height)


def require_usable(model: Model, estimate: Estimate) -> None:
    """Raise an error that names the cause, unless a robot may act on `estimate`."""
    if not estimate.status.usable:
        raise SteeringError(f"the estimate is {estimate.status}: {estimate.reason}")
    finite(estimate.vertices, model.body.mesh.vertices.shape, "the estimate of this model")
