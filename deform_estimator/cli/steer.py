"""`deform-estimator steer`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from deform_estimator.cli import grip_options as shared
from deform_estimator.cli.output import JsonFlag, Output, notice, print_summary
from deform_estimator.cli.triples import Triple, triples
from deform_estimator.core.units import metres_per
from deform_estimator.errors import DeformError, FileError

if TYPE_CHECKING:
    from deform_estimator.core.model import Model
    from deform_estimator.steering.predictor import Goal

_REACHED = 1e-3  # of the object's size


@shared.holds_a_model
def command(
    held: shared.Held,
    grip: shared.GripPoint,
    point: Annotated[
        Triple, typer.Option(metavar="X Y Z", help="An unloaded point to steer. It may repeat.")
    ] = None,
    to: Annotated[Triple, typer.Option(metavar="X Y Z", help="Where it should go.")] = None,
    shape: Annotated[
        Path | None,
        typer.Option(help="Steer the whole shape: a CSV of point,x,y,z, as `predict` writes it."),
    ] = None,
    hold: Annotated[Triple, typer.Option(metavar="X Y Z", help="A grip that stays still.")] = None,
    turn: Annotated[bool, typer.Option(help="Whether a grip may turn.")] = True,
    max_strain: Annotated[float, typer.Option(help="At any vertex.")] = 0.5,
    max_force: Annotated[float, typer.Option(help="Of any grip, in newtons.")] = float("inf"),
    output: Output = None,
    as_json: JsonFlag = False,
) -> None:
    """Find the grips' motion that brings points to places. -o writes the shape that it gives."""
    from deform_estimator.steering.predictor import Limits

    loaded, limits = held.model, Limits(max_strain, max_force)
    goal, scale = _goal(loaded, shape), metres_per(loaded.unit)
    moved, still = triples(sys.argv[1:], "--grip"), triples(sys.argv[1:], "--hold")
    predictor = held.predictor(moved + still)
    moving = [True] * len(moved) + [False] * len(still)
    found = predictor.steer(goal, None, limits, moving, turn, held.table, held.friction)
    reached = found.miss < _REACHED * loaded.body.mesh.size
    if not reached:
        cause = {
            "strain": f"The strain is at its limit of {max_strain:g}",
            "force": f"The force is at its limit of {max_force:g} N",
            "buckling": "Any farther, the object buckles",
            "": "No motion of these grips brings it nearer",
        }[found.stopped_by]
        notice(
            f"the goal is out of reach, and this motion ends {found.miss / scale:.4g} "
            f"{loaded.unit} from it. {cause}."
        )
    if output is not None:
        held.write_shape(found, output)
    outcome = {"miss": found.miss / scale, "reached": reached}
    print_summary(outcome | held.summary(found), as_json)


def _goal(model: "Model", shape: Path | None) -> "Goal":
    import numpy as np

    from deform_estimator.steering.predictor import Goal
    from deform_estimator.workflow.tables import read_points

    points, targets = triples(sys.argv[1:], "--point"), triples(sys.argv[1:], "--to")
    if len(points) != len(targets) or bool(points) == (shape is not None):
        raise DeformError("give the goal as a --to for each --point, or else as a --shape")
    if shape is None:
        scale = metres_per(model.unit)
        return Goal(scale * np.array(targets), scale * np.array(points))
    names, places = read_points(shape, model.unit)
    known = {str(index): vertex for index, vertex in enumerate(model.body.mesh.vertices)}
    known |= {name: np.array(place) for name, place in model.landmarks.items()}
    for name in names:
        if name not in known:
            raise FileError(
                f"{shape}: point {name!r} is neither a landmark of the model nor the number of one "
                f"of its {len(model.body.mesh.vertices)} vertices"
            )
    return Goal(places, np.array([known[name] for name in names]))
