"""`deform-estimator estimate`: shapes from a table of markers, a recording or a scan."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from deform_estimator.cli import recording_options as shared
from deform_estimator.cli.arguments import At, ModelName
from deform_estimator.cli.output import JsonFlag, Output, notice, print_summary, progress_bar
from deform_estimator.core.progress import silent
from deform_estimator.core.units import metres_per
from deform_estimator.errors import DeformError

if TYPE_CHECKING:
    from deform_estimator.workflow.recordings.shot import Reading

HEADER = ("frame", "point", "x", "y", "z", "sigma", "status")


@shared.reads_recordings
def command(
    model: ModelName,
    source: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A table of markers, a recording or a scan.")
    ],
    output: Output = None,
    at: At = None,
    unit: Annotated[str | None, typer.Option(help="The input's unit, if not the recipe's.")] = None,
    from_fixture: Annotated[
        bool, typer.Option("--from-fixture", help="Place a plain table by its fixture markers.")
    ] = False,
    at_rest: Annotated[
        str | None, typer.Option(metavar="FRAME", help="Register: the object is at rest there.")
    ] = None,
    save_registration: Annotated[Path | None, typer.Option(help="Keep that registration.")] = None,
    registration: Annotated[Path | None, typer.Option(help="Use a saved registration.")] = None,
    pose: Annotated[
        shared.Seven,
        typer.Option(
            metavar=shared.POSE,
            help="The object's pose in the input's frame; for a free object, where to start.",
            show_default=False,
        ),
    ] = None,
    near: shared.Near = None,
    mask: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER", help="A segmenter's masks, for some frames or all; or none."
        ),
    ] = None,
    also: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MODEL",
            help="A further object, or MODEL@U,V with a pixel on it; it may be repeated.",
        ),
    ] = None,
    calibration_error: Annotated[
        float | None,
        typer.Option(
            metavar="FRACTION",
            help="The camera's error of scale that sigma allows for.",
            show_default="0.01",
        ),
    ] = None,
    landmarks: Annotated[
        tuple[Path, Path] | None,
        typer.Option(metavar="UNLOADED SCANNED", help="Two CSVs of points that place a scan."),
    ] = None,
    frame_id: Annotated[
        str, typer.Option(help="The name of the input's frame, where it is not a bag.")
    ] = "camera",
    in_input_frame: Annotated[
        bool, typer.Option("--in-input-frame", help="Write positions in the input's frame.")
    ] = False,
    smooth: Annotated[bool, typer.Option(help="Let earlier frames inform each estimate.")] = True,
    no_grippers: Annotated[
        bool, typer.Option("--no-grippers", help="Leave out a bag's gripper_N/pose and /opening.")
    ] = False,
    gripper: shared.GripperName = None,
    fingers: shared.Fingers = None,
    overlay: shared.Overlay = None,
    rerun: Annotated[
        Path | None, typer.Option(help="Write images, cloud, mesh and status for Rerun: an .rrd.")
    ] = None,
    series: Annotated[Path | None, typer.Option(help="Write meshes for ParaView: a .pvd.")] = None,
    surface: Annotated[
        Path | None, typer.Option(help="Write the last shape and its structures: .ply or .stl.")
    ] = None,
    as_json: JsonFlag = False,
    *,
    reading: "Reading",
) -> None:
    """Write frame,point,x,y,z,sigma,status for each vertex, in the object's frame."""
    import numpy as np

    from deform_estimator.core.estimate import Status
    from deform_estimator.core.storage import load_model
    from deform_estimator.workflow.replay.files import (
        mesh_series,
        overlay_file,
        rerun_file,
        surface_files,
    )
    from deform_estimator.workflow.replay.points import ReportedPoints
    from deform_estimator.workflow.replay.sources import EstimatedInput, Placing
    from deform_estimator.workflow.replay.tally import Tally
    from deform_estimator.workflow.tables import PointRows

    if save_registration and at_rest is None:
        raise DeformError("--save-registration needs --at-rest FRAME")
    if reading.gripper_table and no_grippers:
        raise DeformError("--grippers and --no-grippers contradict each other; give one")
    names, pixels = zip((model, near), *map(_pointed_at, also or ()), strict=True)
    by_name = {name: load_model(name) for name in dict.fromkeys(names)}
    models = [by_name[name] for name in names]
    loaded = models[0]
    unit = unit or loaded.unit
    scale, mesh = metres_per(unit), loaded.body.mesh
    points = [
        ReportedPoints(each.body.mesh, at if each is loaded else None, unit) for each in models
    ]
    robot = None if no_grippers else shared.given_gripper(gripper, fingers, unit)
    reading = replace(reading, frame=frame_id, unit=unit, gripper=robot)
    reading = replace(reading, mask=None if mask == Path("none") else mask, own_masks=not mask)
    given = shared.given_pose("--pose", pose, scale)
    pixel, *further = (np.array(each) if each else None for each in pixels)
    placing = Placing(
        from_fixture, at_rest, registration, given, in_input_frame, pixel, landmarks, further
    )
    options: dict[str, Any] = {"smooth": smooth}
    if calibration_error is not None:
        options["calibration_error"] = calibration_error
    estimated = EstimatedInput(models, source, unit, reading, placing, **options)
    tallies = [Tally(each) for each in models]

    def rows() -> Iterator[str]:
        tables: list[PointRows] = []
        for index, steps in enumerate(estimated.steps(draw, progress, log)):
            tables = tables or [
                PointRows(own.names, [name] if also else [])
                for own, name in zip(points, estimated.names, strict=True)
            ]
            for step, tally, own, table in zip(steps, tallies, points, tables, strict=True):
                tally.add(step)
                positions = own.embedding.apply(step.estimate.vertices)
                sigma = own.embedding.spread(step.estimate.sigma)
                numbers = np.column_stack([step.shown_from_object.apply(positions), sigma])
                if output or not as_json:
                    yield table.text(step.label, numbers.round(9) / scale, step.estimate.status)
            step = steps[0]
            estimate, shown = step.estimate, step.shown_from_object
            if keep and estimate.status is not Status.LOST:
                keep(shown.apply(estimate.vertices) / scale)
            if add_mesh and estimate.status is not Status.LOST:
                values = {
                    "displacement": shown.rotate(estimate.displacements) / scale,
                    "sigma": estimate.sigma / scale,
                    "sigma_shape": (step.result.sigma_in_object if step.result else estimate.sigma)
                    / scale,
                    "usable": np.full(len(mesh.vertices), float(estimate.status.usable)),
                }
                add_mesh(index, shown.apply(estimate.vertices) / scale, values)

    with ExitStack() as stack:
        progress = stack.enter_context(progress_bar()) if output else silent
        draw = stack.enter_context(overlay_file(overlay)) if overlay else None
        log = stack.enter_context(rerun_file(rerun)) if rerun else None
        add_mesh = stack.enter_context(mesh_series(series, mesh.tets)) if series else None
        keep = stack.enter_context(surface_files(surface, mesh)) if surface else None
        shared.deliver(output, as_json, (*HEADER, "object") if also else HEADER, rows())
    if save_registration:
        estimated.replay.live.save_registration(save_registration)
    summaries: dict[str, dict[str, Any]] = {}
    for name, tally, own in zip(estimated.names, tallies, points, strict=True):
        frames = tally.counts.total()
        summaries[name] = {
            "frames": frames,
            "points": len(own.names),
            "unit": unit,
        } | tally.summary()
        for status in (Status.UNRELIABLE, Status.LOST):
            for cause in tally.reasons(status)[:1]:
                share = f"{tally.counts[status]} of {frames} frames are {status}"
                text = f"{share}, such as frame {cause['first']}: {cause['reason']}"
                notice(f"{name}: {text}" if also else text)
    summary = summaries.pop(estimated.names[0]) | ({"also": summaries} if also else {})
    if at_rest is not None and estimated.replay.registration:
        notice(estimated.replay.registration["message"])
        summary["registration_residual_mm"] = estimated.replay.registration["residual_mm"]
    if output or as_json:
        print_summary(summary, as_json)
    elif "rmse_vertex_mm" in summary:
        notice(f"the vertex RMSE against ground_truth is {summary['rmse_vertex_mm']:.2f} mm")


def _pointed_at(text: str) -> tuple[str, tuple[float, float] | None]:
    """Split `MODEL@U,V` into the model and the pixel, if there is one."""
    found = re.fullmatch(r"(.+)@ *(-?\d+\.?\d*)[ ,]+(-?\d+\.?\d*)", text)
    return (found[1], (float(found[2]), float(found[3]))) if found else (text, None)
