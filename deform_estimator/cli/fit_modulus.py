"""`deform-estimator fit-modulus`."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from deform_estimator.cli import recording_options as shared
from deform_estimator.cli.arguments import Unit
from deform_estimator.cli.output import JsonFlag, notice, print_summary
from deform_estimator.core.units import metres_per
from deform_estimator.errors import FileError, ObservationError

if TYPE_CHECKING:
    from deform_estimator.core.arrays import Floats
    from deform_estimator.workflow.recordings.shot import Reading
    from deform_estimator.workflow.tables import MarkerFrame


@shared.reads_recordings
def command(
    recipe: Annotated[
        Path,
        typer.Argument(metavar="OBJECT", help="Its model, for a squeeze; its recipe, for a sag."),
    ],
    measured: Annotated[
        Path,
        typer.Argument(
            help="A recording with a gripper's force, or a CSV of frame,marker,x,y,z in the "
            "object's frame."
        ),
    ],
    near: shared.Near = None,
    gripper: shared.GripperName = None,
    fingers: shared.Fingers = None,
    frame: Annotated[
        str | None, typer.Option(help="The frame in which it has settled; else the last.")
    ] = None,
    unloaded: Annotated[
        str | None,
        typer.Option(help="A frame in which it is held level; else the recipe's points."),
    ] = None,
    at: Annotated[
        Path | None, typer.Option(help="A CSV of unloaded point,x,y,z; else the recipe's markers.")
    ] = None,
    unit: Unit = None,
    as_json: JsonFlag = False,
    *,
    reading: "Reading",
) -> None:
    """Fit Young's modulus to a gripper's squeeze, or to the markers' sag under their weight."""
    from deform_estimator.workflow.recordings.recording import is_recording

    if is_recording(measured):
        summary = _from_squeeze(recipe, measured, near, gripper, fingers, unit, reading)
    else:
        summary = _from_sag(recipe, measured, frame, unloaded, at, unit)
    print_summary(summary, as_json)


def _from_squeeze(
    path: Path,
    recording: Path,
    near: tuple[float, float] | None,
    named_gripper: str | None,
    fingers: tuple[float, float, float] | None,
    unit: str | None,
    reading: "Reading",
) -> dict[str, Any]:
    import numpy as np

    from deform_estimator.core.storage import load_model
    from deform_estimator.workflow.recordings.recording import read_recording
    from deform_estimator.workflow.squeezes import modulus_from

    if path.suffix.lower() in (".yaml", ".yml"):
        raise FileError(f"a squeeze is followed with a model. Build {path}, and give the .npz")
    model = load_model(path)
    unit = unit or model.unit
    gripper = shared.given_gripper(named_gripper, fingers, unit)
    shots = read_recording(recording, replace(reading, unit=unit, gripper=gripper))
    fit = modulus_from(model, shots, gripper, np.array(near) if near else None, reading)
    return {
        "young_modulus_pa": fit.young_modulus,
        "standard_error_pa": fit.deviation,
        "squeeze": fit.depth / metres_per(unit),
        "unit": unit,
        "force_n": fit.force,
        "residual_n": fit.residual,
    }


def _from_sag(
    recipe: Path,
    measured: Path,
    frame: str | None,
    unloaded: str | None,
    at: Path | None,
    unit: str | None,
) -> dict[str, Any]:
    import numpy as np

    from deform_estimator.fem.calibration import fit_modulus
    from deform_estimator.workflow.recipes.body import make_body
    from deform_estimator.workflow.recipes.recipe import load_recipe
    from deform_estimator.workflow.tables import read_frames, read_points

    wishes = load_recipe(recipe)
    unit = unit or wishes.unit
    frames = read_frames(measured, unit)
    planned = {marker.name: np.array(marker.position) for marker in wishes.markers.points}
    if at is not None:
        planned = dict(zip(*read_points(at, unit), strict=True))
    if not planned:
        raise ObservationError("the recipe lists no marker points, so give them with --at")
    after = _seen(frames, frame)
    before = planned if unloaded is None else _seen(frames, unloaded)
    names = [name for name in planned if name in before and name in after]
    if not names:
        raise ObservationError(f"{measured} shows none of the markers {', '.join(planned)}")
    if ignored := [name for name in after if name not in names]:
        notice(f"these markers are ignored: {', '.join(ignored)}")
    points = np.array([planned[name] for name in names])
    moves = np.array([after[name] - before[name] for name in names])
    fit = fit_modulus(make_body(wishes), wishes.solver, points, points + moves)
    return {
        "young_modulus_pa": fit.young_modulus,
        "standard_error_pa": fit.deviation,
        "sag": fit.sag / metres_per(unit),
        "residual": fit.residual / metres_per(unit),
        "unit": unit,
        "markers": len(names),
    }


def _seen(frames: "Iterable[MarkerFrame]", label: str | None) -> "dict[str, Floats]":
    import numpy as np

    chosen = [frame for frame in frames if label in (None, frame.label)]
    if not chosen:
        raise ObservationError(f"the table has no frame {label!r}")
    if chosen[-1].pixels is not None:
        raise ObservationError("the output of track is in the camera's frame, not the object's")
    rows = zip(chosen[-1].names, chosen[-1].positions, strict=True)
    return {name: position for name, position in rows if np.isfinite(position).all()}
