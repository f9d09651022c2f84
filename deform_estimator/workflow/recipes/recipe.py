"""A recipe: the user's description of one object."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from deform_estimator.core.body import SolverSettings
from deform_estimator.core.markers import Vector
from deform_estimator.core.text import parse_yaml, read_text
from deform_estimator.core.units import metres_per
from deform_estimator.errors import FileError, RecipeError
from deform_estimator.workflow.recipes.markers import MarkerPlan, PlannedMarker, scaled
from deform_estimator.workflow.recipes.schema import RecipeFile, TrainingSection

__all__ = ["MarkerPlan", "PlannedMarker", "Recipe", "load_recipe", "parse_recipe"]

_MOST_CHARACTERS = 1_000_000
_SHOWN_FAULTS = 8
_WORDING = {
    "missing": "is required",
    "float_parsing": "must be a number, with a decimal point and without a unit",
    "float_type": "must be a number",
    "int_parsing": "must be a whole number",
    "model_type": "must hold keys and values",
    "dict_type": "must hold names and values",
    "list_type": "must be a list",
}


@dataclass(frozen=True, eq=False)
class Recipe:
    """A valid recipe. `written` is in the recipe's `unit`; every other field is SI."""

    path: Path
    text: str
    written: RecipeFile
    name: str
    unit: str
    credit: str
    solver: SolverSettings
    training: TrainingSection
    markers: MarkerPlan
    landmarks: Mapping[str, Vector]


def load_recipe(path: Path | str) -> Recipe:
    """Read and check a recipe, without opening its shape."""
    return parse_recipe(read_text(Path(path), _MOST_CHARACTERS), Path(path))


def parse_recipe(text: str, path: Path) -> Recipe:
    """Check a recipe's text. Its files are found relative to `path`."""
    try:
        written = RecipeFile.model_validate(parse_yaml(text))
    except FileError as error:
        raise RecipeError(f"{path}: {error}") from None
    except ValidationError as error:
        raise RecipeError(f"{path}: {_in_words(error)}") from None
    scale = metres_per(written.unit)
    return Recipe(
        path=path,
        text=text,
        written=written,
        name=written.name or path.stem,
        unit=written.unit,
        credit=written.credit,
        solver=SolverSettings(written.solver.element, written.solver.method),
        training=written.training,
        markers=written.markers.plan(scale),
        landmarks={name: scaled(point, scale) for name, point in written.landmarks.items()},
    )


def _in_words(error: ValidationError) -> str:
    """Return one line for each fault, beginning with its key."""
    lines = []
    for fault in error.errors()[:_SHOWN_FAULTS]:
        key = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in fault["loc"])[1:]
        key = key.replace("fixed[0]", "fixed").replace("region[0]", "region")
        key = key.replace("support[0]", "support")
        if fault["type"] == "value_error":
            words = fault["msg"].removeprefix("Value error, ")
            lines.append(f"{key}: {words}." if key else f"{words}.")
            continue
        words = _WORDING.get(fault["type"], fault["msg"].replace("Input should", "must"))
        given = f", but is {fault['input'][:60]!r}" if isinstance(fault["input"], str) else ""
        lines.append(f"{key or 'a recipe'} {words}{given}.")
    return "\n".join(lines)
