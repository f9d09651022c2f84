"""`deform-estimator solve`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from deform_estimator.cli.output import JsonFlag, Output, notice, print_summary
from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.body import Body
from deform_estimator.core.files import refuse_overwriting
from deform_estimator.core.units import metres_per
from deform_estimator.errors import DeformError
from deform_estimator.fem.solver import solve
from deform_estimator.geometry.embedding import embed
from deform_estimator.workflow.recipes.body import make_body
from deform_estimator.workflow.recipes.recipe import load_recipe
from deform_estimator.workflow.tables import read_points, write_table

Triple = tuple[float, float, float] | None


def command(
    recipe: Annotated[Path, typer.Argument(help="The recipe of the object.")],
    contact: Annotated[str | None, typer.Option(help="A contact of the recipe.")] = None,
    move: Annotated[
        Triple, typer.Option(metavar="DX DY DZ", help="Its move from the unloaded shape.")
    ] = None,
    rotate: Annotated[
        Triple, typer.Option(metavar="RX RY RZ", help="Its rotation vector, in degrees.")
    ] = None,
    force: Annotated[
        Triple, typer.Option(metavar="FX FY FZ", help="Newtons on it, in place of a move.")
    ] = None,
    at: Annotated[
        Path | None, typer.Option(help="A CSV of unloaded point,x,y,z; else every vertex.")
    ] = None,
    unit: Annotated[str | None, typer.Option(help="Of lengths; else the recipe's.")] = None,
    output: Output = None,
    as_json: JsonFlag = False,
) -> None:
    """Compute one FEM solution, as point,x,y,z,ux,uy,uz. Without a contact, gravity alone acts."""
    refuse_overwriting([recipe, at], [output])
    wishes = load_recipe(recipe)
    unit = unit or wishes.unit
    scale = metres_per(unit)
    if (contact is None) != (move is None and rotate is None and force is None):
        raise DeformError("--contact goes together with --move, --rotate or --force")
    asked = None if at is None else read_points(at, unit)
    body = make_body(wishes)
    if asked is not None:
        _check_near(body, *asked)
    if contact is None and not body.gravity.any():
        notice("there is no contact and no gravity, so nothing moves")
    solution = solve(
        body,
        wishes.solver,
        None if contact is None else _contact_vertices(body, contact),
        move=None if move is None else scale * np.array(move),
        rotation=None if rotate is None else np.radians(rotate),
        force=None if force is None else np.array(force),
    )
    names, points = asked or ([str(i) for i in range(len(body.mesh.vertices))], body.mesh.vertices)
    moves = solution.displacements
    if asked is not None:
        moves = embed(body.mesh, points).apply(moves)
    if output is not None or not as_json:
        table = np.hstack([points + moves, moves]) / scale
        rows = ([name, *row] for name, row in zip(names, table, strict=True))
        write_table(output, ("point", "x", "y", "z", "ux", "uy", "uz"), rows)
    if output is not None or as_json:
        largest = np.linalg.norm(solution.displacements, axis=1).max() / scale
        summary = {"force_n": solution.force, "largest_displacement": largest, "unit": unit}
        print_summary(summary | {"points": len(names)}, as_json)


def _contact_vertices(body: Body, name: str) -> Ints:
    known = {contact.name: contact.vertices for contact in body.contacts}
    if name not in known:
        listed = ", ".join(known) or "none, as it may be touched anywhere"
        raise DeformError(f"unknown contact {name!r}; the recipe names {listed}")
    return known[name]


def _check_near(body: Body, names: list[str], points: Floats) -> None:
    vertices = body.mesh.vertices
    outside = np.linalg.norm(points - points.clip(vertices.min(0), vertices.max(0)), axis=1)
    for index in np.flatnonzero(outside > 0.5 * body.mesh.size):
        raise DeformError(f"the point {names[index]!r} lies far from the shape. Check the unit.")
