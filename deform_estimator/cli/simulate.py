"""`deform-estimator simulate`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from deform_estimator.cli.arguments import ModelName
from deform_estimator.cli.output import JsonFlag, print_summary, progress_bar
from deform_estimator.errors import DeformError

_MOST_SECONDS = 3600


def command(
    output: Annotated[Path, typer.Option("--output", "-o", help="The bag's folder; a new one.")],
    model: ModelName = "bar",
    seconds: Annotated[float, typer.Option(help="The length; a second takes 46 MB.")] = 4.0,
    hard: Annotated[bool, typer.Option("--hard", help="Add every camera fault.")] = False,
    width: Annotated[int, typer.Option(help="The image's width in pixels.")] = 640,
    height: Annotated[int, typer.Option(help="The image's height in pixels.")] = 480,
    seed: Annotated[int, typer.Option(help="Chooses the motions and the noise.")] = 0,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Any setting, as in --set bench=true."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write the mock stream and its ground truth to a ROS 2 bag."""
    from deform_estimator.core.storage import load_model
    from deform_estimator.simulation.settings import HARD, StreamSettings, with_changes
    from deform_estimator.simulation.stream import MockStream
    from deform_estimator.workflow.recordings.bag_writer import SNAPSHOT, write_bag

    if not 0 < seconds <= _MOST_SECONDS:
        raise DeformError(f"--seconds is {seconds}; it must be over 0, and at most {_MOST_SECONDS}")
    settings = replace(HARD if hard else StreamSettings(), width=width, height=height, seed=seed)
    settings = with_changes(settings, changes or ())
    stream = MockStream(load_model(model), settings)
    frames = max(1, round(seconds * settings.rate))
    with progress_bar() as progress:
        written = write_bag(stream, output, frames, progress)
    summary = {"bag": output, "frames": written, "dropped": frames - written}
    if (output / SNAPSHOT).exists():
        summary["snapshot"] = output / SNAPSHOT
    print_summary(summary, as_json)
