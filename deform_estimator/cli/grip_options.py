"""The options and the output that the commands which move grips share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from deform_estimator.cli.triples import Triple, Vector
from deform_estimator.core.units import metres_per

if TYPE_CHECKING:
    from deform_estimator.core.model import Model
    from deform_estimator.steering.predictor import Prediction, Predictor

ModelName = Annotated[str, typer.Argument(help="A model file, or a shipped model's name.")]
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
At = Annotated[Path | None, typer.Option(help="A CSV of unloaded point,x,y,z; else every vertex.")]
Unit = Annotated[str | None, typer.Option(help="Of lengths; else the recipe's.")]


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


def write_shape(model: "Model", found: "Prediction", at: Path | None, output: Path | None) -> None:
    """Write point,x,y,z,ux,uy,uz."""
    import numpy as np

    from deform_estimator.workflow.replay.points import read_material_points
    from deform_estimator.workflow.tables import write_table

    mesh = model.body.mesh
    names, points, places = list(map(str, range(len(mesh.vertices)))), mesh.vertices, found.vertices
    if at is not None:
        names, points = read_material_points(mesh, at, model.unit)
        places = found.at(points)
    table = np.hstack([places, places - points]) / metres_per(model.unit)
    rows = ([name, *row] for name, row in zip(names, table, strict=True))
    write_table(output, ("point", "x", "y", "z", "ux", "uy", "uz"), rows)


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
