"""`deform-estimator solve`."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from deform_estimator.cli import grip_options as shared
from deform_estimator.cli.arguments import At, RecipePath, Unit
from deform_estimator.cli.output import JsonFlag, Output, notice, print_summary
from deform_estimator.cli.triples import Triple, grouped
from deform_estimator.core.units import metres_per
from deform_estimator.errors import DeformError

if TYPE_CHECKING:
    from deform_estimator.core.arrays import Floats, Ints
    from deform_estimator.core.body import Body


def command(
    recipe: RecipePath,
    contact: Annotated[
        list[str] | None, typer.Option(help="A contact of the recipe. Repeat it for several.")
    ] = None,
    move: Annotated[
        Triple, typer.Option(metavar="DX DY DZ", help="Its move from the unloaded shape.")
    ] = None,
    rotate: shared.Rotate = None,
    force: shared.Force = None,
    at: At = None,
    unit: Unit = None,
    output: Output = None,
    as_json: JsonFlag = False,
) -> None:
    """Compute one FEM solution, as point,x,y,z,ux,uy,uz. Without a contact, gravity alone acts."""
    import numpy as np

    from deform_estimator.core.loading import Grip
    from deform_estimator.fem.solver import Solver
    from deform_estimator.workflow.recipes.body import make_body
    from deform_estimator.workflow.recipes.recipe import load_recipe
    from deform_estimator.workflow.replay.points import ReportedPoints

    wishes = load_recipe(recipe)
    unit = unit or wishes.unit
    scale = metres_per(unit)
    orders = _orders(contact or [], sys.argv[1:])
    body = make_body(wishes)
    points = ReportedPoints(body.mesh, at, unit)
    if not orders and not body.gravity.any():
        notice("there is no contact and no gravity, so nothing moves")
    grips = [
        Grip(
            _contact_vertices(body, name),
            scale * own.get("--move", np.zeros(3)),
            np.radians(own.get("--rotate", np.zeros(3))),
            force=own.get("--force"),
        )
        for name, own in orders.items()
    ]
    solution = Solver(body, wishes.solver).solve(body.loading(*grips))
    if output is not None or not as_json:
        points.write_moves(points.unloaded + points.embedding.apply(solution.displacements), output)
    if output is not None or as_json:
        largest = np.linalg.norm(solution.displacements, axis=1).max() / scale
        summary: dict[str, Any] = {"force_n": solution.forces[0] if grips else np.zeros(3)}
        if len(grips) > 1:
            summary["forces_n"] = dict(zip(orders, solution.forces.tolist(), strict=True))
        summary |= {"largest_displacement": largest, "unit": unit}
        print_summary(summary | {"points": len(points.names)}, as_json)


def _orders(contacts: list[str], arguments: list[str]) -> "dict[str, dict[str, Floats]]":
    """Return each contact's options."""
    import numpy as np

    if len(set(contacts)) < len(contacts):
        raise DeformError("a contact is named twice; give each one once")
    groups = grouped(arguments, "--contact", ("--move", "--rotate", "--force"))
    if any("--force" in own and len(own) > 1 for own in groups):
        raise DeformError("give a contact a force or a move and rotation, not both")
    if not all(groups):
        raise DeformError("each --contact goes together with its own --move, --rotate or --force")
    return {
        name: {option: np.array(numbers) for option, numbers in own.items()}
        for name, own in zip(contacts, groups, strict=True)
    }


def _contact_vertices(body: "Body", name: str) -> "Ints":
    known = {contact.name: contact.vertices for contact in body.contacts}
    if name not in known:
        listed = ", ".join(known) or "none, as it may be touched anywhere"
        raise DeformError(f"unknown contact {name!r}; the recipe names {listed}")
    return known[name]
