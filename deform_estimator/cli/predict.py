"""`deform-estimator predict`."""

import sys
from typing import Annotated

import typer

from deform_estimator.cli import grip_options as shared
from deform_estimator.cli.arguments import At, ModelName, Unit
from deform_estimator.cli.output import JsonFlag, Output, print_summary
from deform_estimator.cli.triples import Triple, grouped, triples
from deform_estimator.core.units import TABLE_FRICTION, metres_per
from deform_estimator.errors import DeformError


def command(
    model: ModelName,
    grip: shared.GripPoint,
    move: Annotated[
        Triple, typer.Option(metavar="DX DY DZ", help="The grip's move from the shape at rest.")
    ] = None,
    rotate: shared.Rotate = None,
    force: shared.Force = None,
    grip_radius: shared.GripRadius = None,
    gravity: shared.Gravity = None,
    table: shared.Table = None,
    table_height: shared.TableHeight = None,
    friction: shared.Friction = TABLE_FRICTION,
    at: At = None,
    unit: Unit = None,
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
    loaded = shared.load(model, unit)
    predictor = shared.holding(loaded, triples(sys.argv[1:], "--grip"), grip_radius, gravity)
    found = predictor.predict(
        metres_per(loaded.unit) * np.array([own.get("--move", [0, 0, 0]) for own in orders]),
        np.radians([own.get("--rotate", [0, 0, 0]) for own in orders]),
        [own.get("--force") for own in orders],
        table=shared.table_under(loaded, table, table_height),
        friction=friction,
    )
    if output is not None or not as_json:
        shared.write_shape(loaded, found, at, output)
    if output is not None or as_json:
        print_summary(shared.summary(loaded, found), as_json)
