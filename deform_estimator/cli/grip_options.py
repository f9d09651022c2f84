"""The options and the output that the commands which move grips share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from deform_estimator.cli.arguments import At, ModelName, Unit, with_options
from deform_estimator.cli.triples import Triple, Vector
from deform_estimator.core.units import TABLE_FRICTION, metres_per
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


@dataclass(frozen=True)
class Held:
    """A model and what acts on it besides its grips. Its `unit` is that of the options."""

    model: "Model"
    radius: float | None  # of a grip, in metres
    gravity: Triple
    table: "Support | None"
    friction: float
    at: Path | None

    def predictor(self, points: list[Vector]) -> "Predictor":
        """Return the predictor with a grip at each of `points`."""
        from deform_estimator.steering.predictor import Patch, Predictor

        model, scale = self.model, metres_per(self.model.unit)
        patches = [Patch.around(model, [scale * x for x in at], self.radius) for at in points]
        return Predictor(model, patches, self.gravity)

    def write_shape(self, found: "Prediction", output: Path | None) -> None:
        """Write point,x,y,z,ux,uy,uz."""
        from deform_estimator.workflow.replay.points import ReportedPoints

        points = ReportedPoints(self.model.body.mesh, self.at, self.model.unit)
        points.write_moves(found.at(points.unloaded) if self.at else found.vertices, output)

    def summary(self, found: "Prediction") -> dict[str, Any]:
        """Return the first grip's motion and force, those of all if there are more, and strain."""
        import numpy as np

        unit, scale = self.model.unit, metres_per(self.model.unit)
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
        whole = {"largest_strain": found.strain, "largest_displacement": largest, "unit": unit}
        return grips[0] | ({"grips": grips} if len(grips) > 1 else {}) | whole


def _held(
    model: ModelName,
    grip_radius: Annotated[
        float | None,
        typer.Option(help="A grip holds the surface this near; else a tenth of the diagonal."),
    ] = None,
    gravity: Annotated[
        Triple, typer.Option(metavar="GX GY GZ", help="In m/s2, in place of the recipe's.")
    ] = None,
    table: Annotated[
        Triple, typer.Option(metavar="UX UY UZ", help="The upward direction of a table under it.")
    ] = None,
    table_height: Annotated[
        float | None, typer.Option(help="Along that direction; else the object lies on the table.")
    ] = None,
    friction: Annotated[
        float, typer.Option(help="The coefficient of friction on the table.")
    ] = TABLE_FRICTION,
    at: At = None,
    unit: Unit = None,
) -> Held:
    import numpy as np

    from deform_estimator.core.loading import Support
    from deform_estimator.core.storage import load_model

    loaded = load_model(model)
    loaded = replace(loaded, unit=unit or loaded.unit)
    scale, under = metres_per(loaded.unit), None
    if table is not None or table_height is not None:
        if table is None or not 0 < np.linalg.norm(table) < np.inf:
            raise DeformError("--table takes the table's upward direction, such as 0 0 1")
        up = np.divide(table, np.linalg.norm(table))
        lowest = float((loaded.body.mesh.vertices @ up).min())
        under = Support(up, lowest if table_height is None else table_height * scale)
    return Held(loaded, grip_radius and scale * grip_radius, gravity, under, friction, at)


def holds_a_model(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the argument and the options that make its keyword argument `held`."""
    return with_options("held", _held, command)
