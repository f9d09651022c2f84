"""A recipe to a Body: its mesh, with the clamp and the contacts found and checked."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.body import Body, BoxReach, Contact, MaterialRegion, SpheroidReach
from deform_estimator.core.mesh import TetMesh, normalised, vertex_normals
from deform_estimator.core.units import metres_per
from deform_estimator.errors import RecipeError, SolverError
from deform_estimator.geometry.pca import can_hold
from deform_estimator.geometry.sampling import axes_across
from deform_estimator.meshing.fitting import quality
from deform_estimator.workflow.recipes.recipe import Recipe
from deform_estimator.workflow.recipes.regions import (
    make_mesh,
    misfit,
    refined_for,
    select,
    select_tets,
)
from deform_estimator.workflow.recipes.schema import ContactSection, ReachSection

_JUST_OFF = 0.25
_FOOT_HEIGHT = 0.005  # of the shape's size: a vertex this near to the lowest touches the table
_UNDERSIDE = 0.3  # the least cosine between gravity and the normal of a surface that faces down
_STRONGEST_GRAVITY = 200.0


def make_body(recipe: Recipe) -> Body:
    """Mesh the recipe's shape, and select its regions. One shape always gives one mesh."""
    body = body_on(recipe, make_mesh(recipe))
    if body.under_gravity and len(body.supported) == 0 and not _hangs(body, recipe):
        return replace(body, supported=_underside(body.mesh, body.gravity, "in its clamp alone"))
    return body


def _hangs(body: Body, recipe: Recipe) -> bool:
    """Return whether a scanned shape can be the stable sag of a body that only its clamp holds."""
    from deform_estimator.fem.solver import Solver  # Slow to import, and few recipes need it.

    try:
        Solver(body, recipe.solver)
    except SolverError:
        return False
    return True


def body_on(recipe: Recipe, mesh: TetMesh) -> Body:
    """Select the recipe's regions on `mesh`, and refuse a body that is loose or cannot move."""
    written = recipe.written
    sections = {f"material.regions[{i}].region": s for i, s in enumerate(written.material.regions)}
    for key, section in sections.items():
        mesh = refined_for(recipe, mesh, key, section.region)
    fixed = _clamp(recipe, mesh)
    _check_points(recipe, mesh)
    _check_gravity(recipe)
    contacts = [_contact(recipe, mesh, fixed, *named) for named in written.contacts.items()]
    material = written.material.material()
    regions = [
        MaterialRegion(select_tets(recipe, mesh, key, section.region), section.material(material))
        for key, section in sections.items()
    ]
    return Body(
        mesh,
        material,
        fixed,
        np.array(written.gravity),
        tuple(contacts),
        tuple(regions),
        _supported(recipe, mesh),
        written.shape.under_gravity,
    )


def shape_summary(body: Body, unit: str) -> dict[str, Any]:
    """Return what `init` and `preview` print: counts, and the bounds and volume in `unit`."""
    mesh, scale = body.mesh, metres_per(unit)
    return {
        "unit": unit,
        "vertices": len(mesh.vertices),
        "tetrahedra": len(mesh.tets),
        "bounds": [mesh.vertices.min(axis=0) / scale, mesh.vertices.max(axis=0) / scale],
        "volume": mesh.volume / scale**3,
        "worst_quality": float(quality(mesh.vertices, mesh.tets).min()),
        "fixed": len(body.fixed),
        "contacts": {contact.name: len(contact.vertices) for contact in body.contacts}
        or "anywhere",
    }


def _supported(recipe: Recipe, mesh: TetMesh) -> Ints:
    """Return the vertices that rest on something. A free scan stands on a table if it can."""
    written, points = recipe.written, mesh.vertices
    if written.support:
        return select(recipe, mesh, "support", written.support)
    if written.support is None and (written.fixed or not written.shape.under_gravity):
        return np.empty(0, dtype=np.int64)
    down = normalised(np.array(written.gravity))
    if written.support is not None:
        return _underside(mesh, down)
    foot = np.flatnonzero(points @ down > (points @ down).max() - _FOOT_HEIGHT * mesh.size)
    plan = axes_across(down).T
    if can_hold(mesh.vertices[foot]) and _surround(points[foot] @ plan, mesh.centroid @ plan):
        return foot
    return _underside(mesh, down, "on a table")


def _underside(mesh: TetMesh, gravity: Floats, unstable: str = "") -> Ints:
    """Return the vertices that face down, with a notice if the shape is `unstable` somewhere."""
    if unstable:
        logging.getLogger(__name__).warning(
            "the scanned shape could not stand %s, so its whole underside is taken to be "
            "supported. Give `support` if you know where it rested.",
            unstable,
        )
    normals = vertex_normals(mesh.vertices, mesh.triangles)
    return np.flatnonzero(normals @ normalised(gravity) > _UNDERSIDE)


def _surround(points: Floats, centre: Floats) -> bool:
    """Return whether `centre` (2,) lies within the convex hull of `points` (k, 2)."""
    angles = np.sort(np.arctan2(*(points - centre).T))
    return bool(np.diff(angles, append=angles[0] + 2 * np.pi).max() < np.pi)


def _clamp(recipe: Recipe, mesh: TetMesh) -> Ints:
    if recipe.written.fixed is None:
        return np.empty(0, dtype=np.int64)
    fixed = select(recipe, mesh, "fixed", recipe.written.fixed)
    if len(fixed) == len(mesh.vertices):
        raise misfit(recipe, mesh, "fixed selects every vertex, so nothing can move.")
    if not can_hold(mesh.vertices[fixed]):
        raise misfit(
            recipe,
            mesh,
            f"fixed cannot hold the body: it selects {len(fixed)} of the vertices, and needs "
            "three that are not in one line. Enlarge the region, or raise shape.vertices.",
        )
    return fixed


def _check_points(recipe: Recipe, mesh: TetMesh) -> None:
    named = {f"markers.points.{point.name}": point.position for point in recipe.markers.points}
    named |= {f"landmarks.{name}": point for name, point in recipe.landmarks.items()}
    lower, upper = mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)
    for key, point in named.items():
        gap = np.linalg.norm(point - np.clip(point, lower, upper))
        if gap > _JUST_OFF * mesh.size:
            length = f"{gap / metres_per(recipe.unit):.4g} {recipe.unit}"
            raise misfit(recipe, mesh, f"{key} lies {length} off the shape, too far to follow it.")


def _check_gravity(recipe: Recipe) -> None:
    strength = float(np.linalg.norm(recipe.written.gravity))
    if strength > _STRONGEST_GRAVITY:
        raise RecipeError(f"{recipe.path}: gravity is {strength:g}; give it in m/s2, as 9.81.")
    if strength and not recipe.written.material.has_density:
        logging.getLogger(__name__).warning("material.density_kg_m3 is not given; 1000 is used.")


def _contact(
    recipe: Recipe, mesh: TetMesh, fixed: Ints, name: str, section: ContactSection
) -> Contact:
    key = f"contacts.{name}"
    vertices = select(recipe, mesh, f"{key}.region", section.region)
    if shared := len(np.intersect1d(vertices, fixed)):
        fault = f"{key}.region overlaps the clamp: {shared} of its vertices are also in fixed."
        raise misfit(recipe, mesh, fault)
    reach = _reach(section.reach, metres_per(recipe.unit))
    if isinstance(reach, BoxReach):
        farthest = float(np.abs([reach.lower, reach.upper]).max())
    else:
        farthest = max(reach.along, reach.across)
    if farthest == 0 and section.rotation_deg == 0:
        raise RecipeError(f"{recipe.path}: {key} never moves: its reach and rotation are zero.")
    if farthest > 10 * mesh.size:
        fault = f"{key}.reach is over ten times the shape's size. Is it in {recipe.unit}?"
        raise misfit(recipe, mesh, fault)
    return Contact(name, vertices, reach, float(np.radians(section.rotation_deg)))


def _reach(section: ReachSection, scale: float) -> BoxReach | SpheroidReach:
    spacing = section.spacing * scale if section.spacing else None
    if spheroid := section.spheroid:
        towards = normalised(np.array(spheroid.towards)) if spheroid.towards else None
        return SpheroidReach(spheroid.along * scale, spheroid.across * scale, spacing, towards)
    lower, upper = np.array(section.box) * scale
    return BoxReach(lower, upper, spacing)
