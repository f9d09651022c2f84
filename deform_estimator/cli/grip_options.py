"""The options and the output that the commands which move grips share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from deform_estimator.cli.triples import Triple, Vector
from deform_estimator.core.units import metres_per
from deform_estimator.errors import DeformError

if TYPE_CHECKING:
    from deform_estimator.core.loading import Support
    from deform_estimator.core.model import Model
    from deform_estimator.steering.predictor import Prediction, Predictor

GripPoint = Annotated[
    tuple[float, float, float],
    typer.Option(metavar="X Y Z", help="The unloaded point that is held. Repeat it for two grips."),
]
Rotate = Annotated[
    Triple, typer.Option(metavar="RX RY RZ", help="Its rotation vector, in degrees.")
]
Force = Annotated[
    Triple, typer.Option(metavar="FX FY FZ", help="Newtons on it, in place of a move.")
]
GripRadius = Annotated[
    float | None,
    typer.Option(help="A grip holds the surface this near; else a tenth of the object's diagonal."),
]
Gravity = Annotated[
    Triple, typer.Option(metavar="GX GY GZ", help="In m/s2, in place of the recipe's.")
]
Table = Annotated[
    Triple, typer.Option(metavar="UX UY UZ", help="The upward direction of a table under it.")
]
TableHeight = Annotated[
    float | None, typer.Option(help="Along that direction; else the object lies on the table.")
]
Friction = Annotated[float, typer.Option(help="The coefficient of friction on the table.")]


def load(model: str, unit: str | None) -> "Model":
    """Return the model, with `unit` as the one of its arguments and messages."""
    from dataclasses import replace

    from deform_estimator.core.storage import load_model

    loaded = load_model(model)
    return replace(loaded, unit=unit or loaded.unit)


def holding(
    model: "Model", points: list[Vector], radius: float | None, gravity: Triple
) -> "Predictor":
    """Return the predictor of `model` with a grip at each of `points`, in the model's unit."""
    from deform_estimator.steering.predictor import Patch, Predictor

    scale = metres_per(model.unit)
    reach = None if radius is None else scale * radius
    patches = [Patch.around(model, [scale * x for x in point], reach) for point in points]
    return Predictor(model, patches, gravity)


def table_under(model: "Model", up: Triple, height: float | None) -> "Support | None":
    """Return the table that the options describe, if they do."""
    import numpy as np

    from deform_estimator.core.loading import Support

    if up is None and height is None:
        return None
    if up is None or not 0 < np.linalg.norm(up) < np.inf:
        raise DeformError("--table takes the table's upward direction, such as 0 0 1")
    way = np.divide(up, np.linalg.norm(up))
    lowest = float((model.body.mesh.vertices @ way).min())
    return Support(way, lowest if height is None else height * metres_per(model.unit))


def write_shape(model: "Model", found: "Prediction", at: Path | None, output: Path | None) -> None:
    """Write point,x,y,z,ux,uy,uz."""
    from deform_estimator.workflow.replay.points import ReportedPoints

    points = ReportedPoints(model.body.mesh, at, model.unit)
    points.write_moves(found.at(points.unloaded) if at else found.vertices, output)


def summary(model: "Model", found: "Prediction") -> dict[str, Any]:
    """Return the first grip's motion and force, those of all if there are more, and the strain."""
    import numpy as np

    scale = metres_per(model.unit)
    columns = {
        "move": found.moves / scale,
        "rotate": np.degrees(found.rotations),
        "force_n": found.forces,
        "torque_nm": found.torques,
    }
    grips = [
        {name: rows[index].round(6) + 0.0 for name, rows in columns.items()}
        for index in range(len(found.moves))
    ]
    largest = np.linalg.norm(found.displacements, axis=1).max() / scale
    whole = {"largest_strain": found.strain, "largest_displacement": largest, "unit": model.unit}
    return grips[0] | ({"grips": grips} if len(grips) > 1 else {}) | whole
