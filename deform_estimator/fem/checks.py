"""Whether a body and a loading are ones that the solver can hold in equilibrium."""

import logging

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.body import Body, Material, SolverSettings
from deform_estimator.core.loading import Loading
from deform_estimator.core.mesh import OUTWARD_FACES, TetMesh
from deform_estimator.errors import RecipeError, ShapeError, SolverError
from deform_estimator.fem.material import LARGEST_POISSON_RATIO
from deform_estimator.geometry.pca import can_hold

MOST_TETRAHEDRA = {"default": 60_000, "linear": 400_000}
_log = logging.getLogger(__name__)


def check_body(body: Body, settings: SolverSettings) -> None:
    """Raise an error that names the cause, if `body` cannot be solved."""
    mesh, limit = body.mesh, MOST_TETRAHEDRA[settings.element]
    if len(mesh.tets) > limit:
        raise ShapeError(
            f"the mesh has {len(mesh.tets):,} tetrahedra, and the {settings.element} element takes "
            f"at most {limit:,}. Use a coarser mesh."
        )
    for material in body.materials:
        _check_material(material, settings)
    if settings.method == "incremental" and (
        body.is_free or body.under_gravity or len(body.supported)
    ):
        raise RecipeError(
            "the incremental method needs a clamp, and takes no support or under_gravity"
        )
    if len(body.free) == 0:
        raise ShapeError(f"fixed selects every vertex, so nothing can move. {_span(mesh.vertices)}")
    loose = _loose_vertices(mesh, mesh.tets[0] if body.is_free else body.fixed)
    if len(loose) and body.is_free:
        raise ShapeError(
            "a body without a clamp must be one piece; choose one with shape.body. "
            f"{_span(mesh.vertices)} {_span(mesh.vertices[loose], 'A loose part')}"
        )
    if len(loose):
        raise ShapeError(
            f"the clamp cannot hold the body: {len(loose)} vertices could swing or drift freely. "
            "Each separate part needs three fixed vertices that are not in a line. "
            f"{_span(mesh.vertices)} {_span(mesh.vertices[loose], 'The loose part')}"
        )
    for contact in body.contacts:
        check_contact(body, contact.vertices, f"contact {contact.name}")
        if settings.element == "default" and len(contact.vertices) < 3:
            _log.warning(
                "contact %s holds less than one face, so it dents the surface like a needle; "
                "widen its region",
                contact.name,
            )


def check_loading(body: Body, loading: Loading) -> None:
    """Raise an error that names the cause, if `loading` is malformed or leaves the body adrift."""
    vectors = [loading.gravity] + ([loading.support.up] if loading.support else [])
    for grip in loading.grips:
        vectors += [v for v in (grip.move, grip.rotation, grip.centre, grip.force) if v is not None]
    if any(np.shape(vector) != (3,) or not np.isfinite(vector).all() for vector in vectors):
        raise SolverError("a move, a rotation, a force and gravity are each three finite numbers")
    for grip in loading.grips:
        check_contact(body, grip.vertices, "a grip")
        if grip.force is not None and np.any([grip.move, grip.rotation]):
            raise SolverError("give a force or a move and rotation, not both")
        if np.linalg.norm(grip.rotation) > 2 * np.pi:
            raise SolverError("a rotation may be at most one full turn")
    held = np.concatenate([body.fixed, *(g.vertices for g in loading.grips if g.force is None)])
    if len(np.unique(held)) < len(held):
        raise ShapeError("two grips hold the same vertices. Move them apart, or make them smaller.")
    if loading.support is None and not can_hold(body.mesh.vertices[held]):
        raise SolverError(
            "nothing holds the free body: it needs a support, or a moved grip of three vertices "
            "that are not in a line"
        )


def check_contact(body: Body, vertices: Ints, name: str) -> None:
    """Raise ShapeError if `vertices` is empty or overlaps the clamp."""
    if len(vertices) == 0:
        raise ShapeError(f"{name} selects no vertex. {_span(body.mesh.vertices)}")
    if np.isin(vertices, body.fixed).any():
        raise ShapeError(f"{name} overlaps the clamp. {_span(body.mesh.vertices)}")


def _check_material(material: Material, settings: SolverSettings) -> None:
    modulus, ratio = material.young_modulus, material.poisson_ratio
    if not 0 < modulus < np.inf:
        raise RecipeError(f"young_modulus_pa must be positive, not {modulus:g}")
    if not -1 < ratio <= 0.5:
        raise RecipeError(f"poisson_ratio must be above -1 and at most 0.5, not {ratio:g}")
    if settings.element == "linear" and ratio > LARGEST_POISSON_RATIO:
        raise RecipeError(f"poisson_ratio {ratio:g} locks the linear element; use the default one")
    if settings.element == "linear" and ratio > 0.45:
        _log.warning("the linear element may lock at poisson_ratio %g", ratio)
    if ratio > LARGEST_POISSON_RATIO:
        _log.warning("poisson_ratio %g is solved as %g", ratio, LARGEST_POISSON_RATIO)


def _loose_vertices(mesh: TetMesh, fixed: Ints) -> Ints:
    """Return the vertices of the parts that neither the clamp nor a held part keeps still."""
    faces = np.sort(mesh.tets[:, OUTWARD_FACES].reshape(-1, 3), axis=1)
    face = np.unique(faces, axis=0, return_inverse=True)[1].ravel()
    touches = coo_matrix((np.ones(len(face)), (np.arange(len(face)) // 4, face))).tocsr()
    count, labels = connected_components(touches @ touches.T, directed=False)
    parts = [np.unique(mesh.tets[labels == label]) for label in range(count)]
    held = np.isin(np.arange(len(mesh.vertices)), fixed)
    while True:
        newly = [p for p in parts if not held[p].all() and can_hold(mesh.vertices[p[held[p]]])]
        if not newly:
            used = np.unique(mesh.tets)
            return used[~held[used]]
        held[np.concatenate(newly)] = True


def _span(points: Floats, name: str = "The shape") -> str:
    lower, upper = (", ".join(f"{x:.4g}" for x in end) for end in (points.min(0), points.max(0)))
    return f"{name} spans ({lower}) to ({upper}) m."
