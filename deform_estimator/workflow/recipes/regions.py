"""A recipe's shape as a mesh, and its regions as vertices."""

import logging
import shlex

import numpy as np

from deform_estimator.core.arrays import Ints
from deform_estimator.core.mesh import TetMesh
from deform_estimator.core.units import metres_per
from deform_estimator.errors import ShapeError
from deform_estimator.meshing import regions
from deform_estimator.meshing.bodies import span
from deform_estimator.meshing.box import box_mesh
from deform_estimator.meshing.limits import DEFAULT_VERTICES, doubt_size
from deform_estimator.meshing.shape import ShapeFile, label_points, mesh_file
from deform_estimator.workflow.recipes.recipe import Recipe
from deform_estimator.workflow.recipes.schema import RegionSection


def make_mesh(recipe: Recipe) -> TetMesh:
    """Return the mesh of the recipe's shape."""
    shape = recipe.written.shape
    if shape.box is None:
        return mesh_file(_shape_file(recipe))
    if doubt := doubt_size(np.array(shape.box), recipe.unit):
        logging.getLogger(__name__).warning("%s: %s", recipe.path.name, doubt)
    lower, upper = np.array(shape.box) * metres_per(recipe.unit)
    return box_mesh(lower, upper, shape.vertices or DEFAULT_VERTICES)


def select(recipe: Recipe, mesh: TetMesh, key: str, parts: list[RegionSection]) -> Ints:
    """Return the vertices of the region at `key`. Each of its parts must select some."""
    found = []
    for index, part in enumerate(parts):
        name = f"{key}[{index}]" if len(parts) > 1 else key
        try:
            found.append(_select_part(recipe, mesh, part))
        except ShapeError as error:
            raise misfit(recipe, mesh, f"{name}: {error}") from None
        if not len(found[-1]):
            raise misfit(
                recipe, mesh, f"{name} selects no vertex. {_why_empty(recipe, mesh, part)}"
            )
    return np.unique(np.concatenate(found))


def misfit(recipe: Recipe, mesh: TetMesh, fault: str) -> ShapeError:
    """Return the error for a part of the recipe that does not fit the shape."""
    bounds = span(mesh.vertices / metres_per(recipe.unit))
    return ShapeError(
        f"{recipe.path}: {fault}\nThe shape reaches {bounds} {recipe.unit}. "
        f"See it with: deform-estimator preview {shlex.quote(str(recipe.path))}"
    )


def _shape_file(recipe: Recipe) -> ShapeFile:
    shape = recipe.written.shape
    path = recipe.path.parent / (shape.file or "")
    skin = recipe.path.parent / shape.skin if shape.skin else None
    labels = tuple(shape.label or ())
    return ShapeFile(path, recipe.unit, labels, shape.body, shape.vertices, skin, shape.remesh)


def _select_part(recipe: Recipe, mesh: TetMesh, part: RegionSection) -> Ints:
    scale = metres_per(recipe.unit)
    if part.box:
        lower, upper = np.array(part.box) * scale
        return regions.in_box(mesh, lower, upper)
    if part.sphere:
        centre = np.array([part.sphere.center]) * scale
        return regions.near_points(mesh, centre, part.sphere.radius * scale)
    if part.vertices:
        return regions.by_index(mesh, part.vertices)
    if part.near_labels and part.within:
        voxels = label_points(_shape_file(recipe), part.near_labels)
        return regions.near_points(mesh, voxels, part.within * scale)
    return regions.in_group(mesh, str(part.group))


def _why_empty(recipe: Recipe, mesh: TetMesh, part: RegionSection) -> str:
    unit, points = recipe.unit, mesh.vertices / metres_per(recipe.unit)
    if part.box:
        sides = zip("xyz", *part.box, points.min(axis=0), points.max(axis=0), strict=True)
        for axis, low, high, start, end in sides:
            if low > end:
                return (
                    f"The box starts at {axis} = {low:g} {unit}, "
                    f"but the shape ends at {axis} = {end:g} {unit}."
                )
            if high < start:
                return (
                    f"The box ends at {axis} = {high:g} {unit}, "
                    f"but the shape starts at {axis} = {start:g} {unit}."
                )
    if part.sphere:
        nearest = np.linalg.norm(points - part.sphere.center, axis=1).min()
        return f"The nearest vertex is {nearest:.4g} {unit} from the sphere's centre."
    return "Enlarge the region, or raise shape.vertices."
