"""`deform-estimator capture`: a mesh and a recipe from a recording of the object."""

from dataclasses import replace
from itertools import chain, dropwhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from deform_estimator.cli.output import JsonFlag, RequiredOutput, print_summary
from deform_estimator.cli.recording_options import Near, reads_recordings
from deform_estimator.errors import CameraError, CaptureError

if TYPE_CHECKING:
    from deform_estimator.workflow.recordings.shot import Reading


@reads_recordings
def command(
    recording: Annotated[
        Path, typer.Argument(help="A folder, a bag or an image, with depth; it starts still.")
    ],
    output: RequiredOutput,
    near: Near = None,
    mask: Annotated[
        Path | None, typer.Option(help="The object's pixels in the first image; or a folder.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an earlier capture.")] = False,
    as_json: JsonFlag = False,
    *,
    reading: "Reading",
) -> None:
    """Write a recipe, and beside it the object's closed, coloured mesh and a picture of it."""
    from deform_estimator.workflow.capture import capture, files_of
    from deform_estimator.workflow.recordings.image_files import read_mask
    from deform_estimator.workflow.recordings.layouts import is_pattern
    from deform_estimator.workflow.recordings.recording import read_recording

    files_of(output, force, "--force")
    mask = None if mask == Path("none") else mask
    folder = mask if mask and (mask.is_dir() or is_pattern(mask)) else None
    shots = dropwhile(
        lambda shot: shot.depth is None or bool(folder and shot.mask is None),
        read_recording(recording, replace(reading, mask=folder)),
    )
    if (first := next(shots, None)) is None:
        raise CaptureError(
            f"there is too little depth: no frame of {recording} has any; see --depth"
        )
    if (camera := first.camera) is None:
        raise CameraError("capturing needs the camera's calibration; give it with --camera-info")
    if mask and not folder:
        first = replace(first, mask=read_mask(mask, first.image))
    frames = ((shot.image, shot.depth, shot.mask) for shot in chain([first], shots))
    captured = capture(frames, camera, near)
    print_summary(captured.save(output, force) | captured.summary(), as_json)
