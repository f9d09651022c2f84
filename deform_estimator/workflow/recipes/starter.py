"""A commented recipe to start from."""

import json
import math
import os
from pathlib import Path

import numpy as np

from deform_estimator.core.mesh import Surface, TetMesh
from deform_estimator.core.units import metres_per
from deform_estimator.geometry.pca import can_hold
from deform_estimator.meshing.bodies import place, span
from deform_estimator.meshing.formats.reading import VOLUME_FORMATS
from deform_estimator.meshing.limits import DEFAULT_VERTICES
from deform_estimator.meshing.shape import ShapeFile

_TEMPLATE = """\
# Every length is in `unit`, along the shape file's axes. The shape reaches
# {bounds} {unit}.
# See each change with `deform-estimator preview`, then run `deform-estimator build`.
name: {name}
unit: {unit}

shape:
{shape}

# A guess. The modulus sets the forces, and how far the object sags under its own weight.
# Give a preset (ecoflex_00_30, dragon_skin_10, foam, liver, ...) or shore_a in place of these.
material:
  young_modulus_pa: 260000
  poisson_ratio: 0.49
  density_kg_m3: 1070

# Without `fixed` the object is free: it may lie, hang, or be squeezed and held by two grippers.
# If it is clamped, say where, and give gravity in m/s2 unless it hardly sags.
# Other forms: {{sphere: {{center: [x, y, z], radius: r}}}}, {{vertices: [0, 1, 2]}}, or a list.
{groups}{fixed}
# gravity: [0, 0, -9.81]

# A depth camera needs no markers. For tags, give {{count: 8}}, and `build` places them.
markers: none

# Points that a planner wants to follow, on the surface or inside.
# landmarks: {{middle: {middle}}}
"""

_CAPTURED = """\
# The object stands on the table z = 0, and reaches {bounds} mm.
# Look at its picture, then run `deform-estimator build`.
name: {name}
unit: mm

shape:
{shape}

# A guess, which serves to follow the shape. Forces need the true modulus: measure it with
# `deform-estimator fit-modulus`, or give a preset. The density sets the force of a grasp.
material:
  young_modulus_pa: 50000
  poisson_ratio: 0.3
  density_kg_m3: 1000
  spread: 0.5

markers: none

# Few, for a model within seconds. Delete this line for a slower build and a better network.
training: {{samples: {samples}, steps: {steps}}}
"""
_CAPTURED_VERTICES, _CAPTURED_SAMPLES, _CAPTURED_STEPS = 250, 1600, 400


def captured_recipe(surface: Surface, mesh: Path, path: Path) -> str:
    """Return a recipe, to be saved at `path`, for a surface in mm that is saved at `mesh`."""
    return _CAPTURED.format(
        bounds=span(surface.vertices.round(1)),
        name=_quoted(path.stem),
        shape=_shape_keys(ShapeFile(mesh, "mm", vertices=_CAPTURED_VERTICES), path),
        samples=_CAPTURED_SAMPLES,
        steps=_CAPTURED_STEPS,
    )


def starter_recipe(shape: ShapeFile, mesh: TetMesh, path: Path) -> str:
    """Return the text of a recipe, to be saved at `path`, that builds as it stands."""
    scale = metres_per(shape.unit)
    points = mesh.vertices / scale
    fixed = _clamp(mesh, scale)
    groups = ", ".join(map(_quoted, list(mesh.groups)[:12]))
    return _TEMPLATE.format(
        bounds=span(points),
        name=_quoted(path.stem),
        unit=shape.unit,
        shape=_shape_keys(shape, path),
        groups=f"# Or {{group: name}}, with one of: {groups}.\n" if groups else "",
        fixed=fixed,
        middle=place(points.mean(axis=0).round(3 - math.floor(math.log10(mesh.size / scale)))),
    )


def _shape_keys(shape: ShapeFile, path: Path) -> str:
    file = shape.path.parent.resolve() / shape.path.name
    relative = Path(os.path.relpath(file, path.parent.resolve()))
    unrelated = relative.parts.count("..") >= max(len(path.resolve().parents) - 1, 1)
    lines = [f"file: {_quoted(str(file if unrelated else relative))}"]
    if shape.labels:
        labels = ", ".join(_quoted(x) if isinstance(x, str) else str(x) for x in shape.labels)
        lines.append(f"label: {labels}" if len(shape.labels) == 1 else f"label: [{labels}]")
    if shape.body is not None:
        lines.append(f"body: {shape.body}")
    if shape.hollow is not None:
        lines.append(f"hollow: {json.dumps(shape.hollow)}")
    if shape.path.suffix.lower() not in VOLUME_FORMATS or shape.vertices:
        vertices = shape.vertices or DEFAULT_VERTICES
        lines.append(f"vertices: {vertices}  # a rough target; more is truer, and slower to build")
    return "\n".join(f"  {line}" for line in lines)


def _clamp(mesh: TetMesh, scale: float) -> str:
    """Return the key for the file's own group `fixed`, or else an example in a comment."""
    for name, vertices in mesh.groups.items():
        if name.lower() == "fixed" and can_hold(mesh.vertices[vertices]):
            return f"fixed: {{group: {name}}}"
    lower, upper = mesh.vertices.min(axis=0) / scale, mesh.vertices.max(axis=0) / scale
    sides = upper - lower
    upper[2] = lower[2] + 0.1 * sides[2]
    digits = 2 - math.floor(math.log10(sides.max()))
    box = np.round([lower - 0.02 * sides, upper + 0.02 * sides], digits) + 0.0
    corners = np.char.mod(f"%.{max(digits, 0)}f", box)
    return f"# fixed: {{box: [{', '.join('[' + ', '.join(corner) + ']' for corner in corners)}]}}"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())
