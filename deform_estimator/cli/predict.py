"""`deform-estimator predict`."""

import sys
from typing import Annotated

import typer

from deform_estimator.cli import grip_options as shared
from deform_estimator.cli.output import JsonFlag, Output, print_summary
from deform_estimator.cli.triples import Triple, grouped, triples
from deform_estimator.core.units import metres_per
from deform_estimator.errors import DeformError


@shared.holds_a_model
def command(
    held: shared.Held,
    grip: shared.GripPoint,
    move: Annotated[
        Triple, typer.Option(metavar="DX DY DZ", help="The grip's move from the shape at rest.")
    ] = None,
    rotate: shared.Rotate = None,
    force: shared.Force = None,
    output: Output = None,
    as_json: JsonFlag = False,
) -> None:
    """Predict the shape after the grips move, as point,x,y,z,ux,uy,uz.

    Each --grip is followed by its own motion or force. A grip without one holds still.
    """
    import numpy as np

    orders = grouped(sys.argv[1:], "--grip", ("--move", "--rotate", "--force"))
    if not any(orders):
        raise DeformError("give a grip a --move, a --rotate or a --force")
    found = held.predictor(triples(sys.argv[1:], "--grip")).predict(
        metres_per(held.model.unit) * np.array([own.get("--move", [0, 0, 0]) for own in orders]),
        np.radians([own.get("--rotate", [0, 0, 0]) for own in orders]),
        [own.get("--force") for own in orders],
        table=held.table,
        friction=held.friction,
    )
    if output is not None or not as_json:
        held.write_shape(found, output)
    if output is not None or as_json:
        print_summary(held.summary(found), as_json)
