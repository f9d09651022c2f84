"""A recipe's shape as a mesh, and its regions as vertices or tetrahedra."""

import logging
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from deform_estimator.core.arrays import Ints
from deform_estimator.core.mesh import TetMesh
from deform_estimator.core.units import metres_per
from deform_estimator.errors import ShapeError
from deform_estimator.meshing import regions
from deform_estimator.meshing.bodies import span
from deform_estimator.meshing.box import box_mesh
from deform_estimator.meshing.labels import Label
from deform_estimator.meshing.limits import DEFAULT_VERTICES, doubt_size
from deform_estimator.meshing.refinement import Zone, ball_zone, box_zone, refined, surface_zone
from deform_estimator.meshing.shape import (
    ShapeFile,
    closed_surface,
    label_points,
    mesh_file,
    structure_on,
)
from deform_estimator.workflow.recipes.recipe import Recipe
from deform_estimator.workflow.recipes.schema import RegionSection
from deform_estimator.workflow.recipes.values import Section


def make_mesh(recipe: Recipe) -> TetMesh:
    """Return the mesh of the recipe's shape, with its structures."""
    shape = recipe.written.shape
    if shape.box is None:
        mesh = mesh_file(_shape_file(recipe))
    else:
        if doubt := doubt_size(np.array(shape.box), recipe.unit):
            logging.getLogger(__name__).warning("%s: %s", recipe.path.name, doubt)
        lower, upper = np.array(shape.box) * metres_per(recipe.unit)
        mesh = box_mesh(lower, upper, shape.vertices or DEFAULT_VERTICES)
    structures = {}
    for name, section in shape.structures.items():
        with _naming(recipe, mesh, f"shape.structures.{name}"):
            if section.file:
                source = _source(recipe, section.label, section.file)
            else:
                source = _labelled(recipe, section.label, "label")
            structures[name] = structure_on(mesh, source, name)
    return replace(mesh, structures=structures)


def refined_for(recipe: Recipe, mesh: TetMesh, key: str, parts: list[RegionSection]) -> TetMesh:
    """Refine the mesh until the region at `key` is made of whole tetrahedra."""
    if recipe.written.shape.remesh is False:
        return mesh
    for part in parts:
        with _naming(recipe, mesh, key):
            if zone := _zone(recipe, mesh, part):
                mesh = refined(mesh, zone, key)
    return mesh


def select_tets(recipe: Recipe, mesh: TetMesh, key: str, parts: list[RegionSection]) -> Ints:
    """Return the tetrahedra of the region at `key`. Each of its parts must select some."""

    def tets(part: RegionSection) -> Ints:
        if zone := _zone(recipe, mesh, part):
            return zone.tets(mesh)
        return np.flatnonzero(np.isin(mesh.tets, _vertices(recipe, mesh, part)).all(axis=1))

    return _union(recipe, mesh, key, parts, tets, "tetrahedron")


def select(recipe: Recipe, mesh: TetMesh, key: str, parts: list[RegionSection]) -> Ints:
    """Return the vertices of the region at `key`. Each of its parts must select some."""
    return _union(recipe, mesh, key, parts, partial(_vertices, recipe, mesh), "vertex")


def misfit(recipe: Recipe, mesh: TetMesh, fault: str) -> ShapeError:
    """Return the error for a part of the recipe that does not fit the shape."""
    bounds = span(mesh.vertices / metres_per(recipe.unit))
    return ShapeError(
        f"{recipe.path}: {fault}\nThe shape reaches {bounds} {recipe.unit}. "
        f"See it with: deform-estimator preview {shlex.quote(str(recipe.path))}"
    )


@contextmanager
def _naming(recipe: Recipe, mesh: TetMesh, key: str) -> Iterator[None]:
    try:
        yield
    except ShapeError as error:
        raise misfit(recipe, mesh, f"{key}: {error}") from None


def _union(
    recipe: Recipe,
    mesh: TetMesh,
    key: str,
    parts: list[RegionSection],
    choose: Callable[[RegionSection], Ints],
    thing: str,
) -> Ints:
    found = []
    for index, part in enumerate(parts):
        name = f"{key}[{index}]" if len(parts) > 1 else key
        with _naming(recipe, mesh, name):
            found.append(choose(part))
        if not len(found[-1]):
            why = _why_empty(recipe, mesh, part)
            raise misfit(recipe, mesh, f"{name} selects no {thing}. {why}")
    return np.unique(np.concatenate(found))


def _shape_file(recipe: Recipe) -> ShapeFile:
    shape = recipe.written.shape
    return replace(
        _source(recipe, shape.label),
        body=shape.body,
        hollow=shape.hollow,
        vertices=shape.vertices,
        skin=recipe.path.parent / shape.skin if shape.skin else None,
        # Vertex numbers mean the file's own vertices, which a fresh mesh would not have.
        remesh=False
        if shape.remesh is None and _numbers_vertices(recipe.written)
        else shape.remesh,
    )


def _source(recipe: Recipe, labels: list[Label] | None, file: str | None = None) -> ShapeFile:
    """Return `labels` of `file`, or else of the shape's file."""
    path = recipe.path.parent / (file or recipe.written.shape.file or "")
    return ShapeFile(path, recipe.unit, tuple(labels or ()))


def _labelled(recipe: Recipe, labels: list[Label] | None, key: str) -> ShapeFile:
    source = _source(recipe, labels)
    if not source.has_labels:
        raise ShapeError(f"{key} needs a label volume (NIfTI or NRRD) as the shape.")
    return source


def _numbers_vertices(written: object) -> bool:
    """Tell whether any region, anywhere in a recipe, lists vertices by number."""
    if isinstance(written, RegionSection):
        return bool(written.vertices)
    if isinstance(written, Section | dict):
        written = list(dict(written).values())
    return isinstance(written, list) and any(map(_numbers_vertices, written))


def _zone(recipe: Recipe, mesh: TetMesh, part: RegionSection) -> Zone | None:
    """Return the part of space that a region takes, unless it is a list of vertices."""
    scale = metres_per(recipe.unit)
    if part.box:
        return box_zone(mesh, *np.array(part.box) * scale)
    if part.sphere:
        return ball_zone(np.array(part.sphere.center) * scale, part.sphere.radius * scale)
    if part.structure:
        if part.structure not in mesh.structures:
            known = ", ".join(mesh.structures) or "none"
            raise ShapeError(f"shape.structures has no {part.structure!r}; it has {known}.")
        return surface_zone(mesh.structures[part.structure])
    if labels := part.label or part.near_labels:
        source = _labelled(recipe, labels, "label" if part.label else "near_labels")
        return surface_zone(closed_surface(source), (part.within or 0) * scale)
    return None


def _vertices(recipe: Recipe, mesh: TetMesh, part: RegionSection) -> Ints:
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
        voxels = label_points(_labelled(recipe, part.near_labels, "near_labels"))
        return regions.near_points(mesh, voxels, part.within * scale)
    if zone := _zone(recipe, mesh, part):
        return np.flatnonzero(zone.distance(mesh.vertices) <= 0)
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
