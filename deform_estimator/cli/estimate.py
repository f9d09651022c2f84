"""`deform-estimator estimate`: shapes from a table of markers, a recording or a scan."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from deform_estimator.cli import recording_options as shared
from deform_estimator.cli.arguments import At, ModelName
from deform_estimator.cli.output import JsonFlag, Output, notice, print_summary, progress_bar
from deform_estimator.cli.triples import triples
from deform_estimator.core.progress import silent
from deform_estimator.core.units import metres_per
from deform_estimator.errors import DeformError

if TYPE_CHECKING:
    from deform_estimator.workflow.recordings.shot import Reading

HEADER = ("frame", "point", "x", "y", "z", "sigma", "status")

_Given = TypeVar("_Given")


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
        list[Path] | None,
        typer.Option(metavar="FOLDER", help="Masks for some frames or all, or none."),
    ] = None,
    also: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MODEL",
            help="A further object, or MODEL@U,V with a pixel on it. A second --pose, --near or "
            "--mask is the second object's, and so on.",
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
    from deform_estimator.estimation.tracking.neighbours import distinct_names
    from deform_estimator.workflow.replay import files
    from deform_estimator.workflow.replay.points import ReportedPoints
    from deform_estimator.workflow.replay.sources import EstimatedInput, Placing
    from deform_estimator.workflow.replay.tally import Tally
    from deform_estimator.workflow.tables import PointRows

    if save_registration and at_rest is None:
        raise DeformError("--save-registration needs --at-rest FRAME")
    if reading.gripper_table and no_grippers:
        raise DeformError("--grippers and --no-grippers contradict each other; give one")
    named, pointed = zip((model, None), *map(_pointed_at, also or ()), strict=True)
    by_name = {name: load_model(name) for name in dict.fromkeys(named)}
    models = [by_name[name] for name in named]
    names, unit = distinct_names(models), unit or models[0].unit
    scale, mesh = metres_per(unit), models[0].body.mesh

    poses = _for_each(names, "--pose", triples(sys.argv[1:], "--pose", 7))
    pixels = _for_each(names, "--near", triples(sys.argv[1:], "--near", 2))
    masks = [None if each == Path("none") else each for each in _for_each(names, "--mask", mask)]
    reading = replace(
        reading,
        frame=frame_id,
        unit=unit,
        gripper=None if no_grippers else shared.given_gripper(gripper, fingers, unit),
        mask=masks[0],
        further_masks=masks[1:],
        own_masks=not mask,
    )
    placing = Placing(
        [shared.given_pose("--pose", each, scale) for each in poses],
        [np.array(a or b) if a or b else None for a, b in zip(pointed, pixels, strict=True)],
        from_fixture,
        at_rest,
        registration,
        landmarks,
        in_input_frame,
    )
    stated = {} if calibration_error is None else {"calibration_error": calibration_error}
    estimated = EstimatedInput(models, source, reading, placing, smooth=smooth, **stated)
    points = [ReportedPoints(m.body.mesh, at if m is models[0] else None, unit) for m in models]
    tables = [PointRows(p.names, [n] if also else []) for p, n in zip(points, names, strict=True)]
    tallies = [Tally(each) for each in models]

    def rows() -> Iterator[str]:
        for index, steps in enumerate(estimated.steps(draw, progress, log)):
            for step, tally, own, table in zip(steps, tallies, points, tables, strict=True):
                tally.add(step)
                if output or not as_json:
                    positions = own.embedding.apply(step.estimate.vertices)
                    sigma = own.embedding.spread(step.estimate.sigma)
                    numbers = np.column_stack([step.shown_from_object.apply(positions), sigma])
                    yield table.text(step.label, numbers.round(9) / scale, step.estimate.status)
            estimate, shown, result = steps[0].estimate, steps[0].shown_from_object, steps[0].result
            if keep and estimate.status is not Status.LOST:
                keep(shown.apply(estimate.vertices) / scale)
            if add_mesh and estimate.status is not Status.LOST:
                values = {
                    "displacement": shown.rotate(estimate.displacements) / scale,
                    "sigma": estimate.sigma / scale,
                    "sigma_shape": (result.sigma_in_object if result else estimate.sigma) / scale,
                    "usable": np.full(len(mesh.vertices), float(estimate.status.usable)),
                }
                add_mesh(index, shown.apply(estimate.vertices) / scale, values)

    with ExitStack() as stack:
        progress = stack.enter_context(progress_bar()) if output else silent
        draw = stack.enter_context(files.overlay_file(overlay)) if overlay else None
        log = stack.enter_context(files.rerun_file(rerun)) if rerun else None
        add_mesh = stack.enter_context(files.mesh_series(series, mesh.tets)) if series else None
        keep = stack.enter_context(files.surface_files(surface, mesh)) if surface else None
        shared.deliver(output, as_json, (*HEADER, "object") if also else HEADER, rows())
    if save_registration:
        estimated.live.save_registration(save_registration)
    summaries: dict[str, dict[str, Any]] = {}
    for name, tally, own in zip(names, tallies, points, strict=True):
        frames = tally.counts.total()
        summaries[name] = {"frames": frames, "points": len(own.names), "unit": unit}
        summaries[name] |= tally.summary()
        for status in (Status.UNRELIABLE, Status.LOST):
            for cause in tally.reasons(status)[:1]:
                share = f"{tally.counts[status]} of {frames} frames are {status}"
                text = f"{share}, such as frame {cause['first']}: {cause['reason']}"
                notice(f"{name}: {text}" if also else text)
    summary = summaries.pop(names[0]) | ({"also": summaries} if also else {})
    if estimated.registration:
        notice(estimated.registration["message"])
        summary["registration_residual_mm"] = estimated.registration["residual_mm"]
    if output or as_json:
        print_summary(summary, as_json)
    elif "rmse_vertex_mm" in summary:
        notice(f"the vertex RMSE against ground_truth is {summary['rmse_vertex_mm']:.2f} mm")


def _pointed_at(text: str) -> tuple[str, list[float] | None]:
    """Split `MODEL@U,V` into the model and the pixel, if there is one."""
    found = re.fullmatch(r"(.+)@ *(-?\d+\.?\d*)[ ,]+(-?\d+\.?\d*)", text)
    return (found[1], [float(found[2]), float(found[3])]) if found else (text, None)


def _for_each(names: list[str], option: str, uses: Sequence[_Given] | None) -> list[_Given | None]:
    """Give the `uses` of an option to the objects in order, and None to those that are left."""
    count = len(uses or ())
    if count > len(names):
        raise DeformError(
            f"{option} is given {count} times, but the objects are {', '.join(names)}"
        )
    if 0 < count < len(names):
        notice(f"{option} is of {', '.join(names[:count])}; repeat it for {names[count]}")
    return [*(uses or ()), *[None] * (len(names) - count)]
