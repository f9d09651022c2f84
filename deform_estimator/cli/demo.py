"""`deform-estimator demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from deform_estimator.cli.output import JsonFlag, print_summary, progress_bar
from deform_estimator.errors import DeformError

if TYPE_CHECKING:
    from deform_estimator.nodes.local_run import LocalRun

_EVERY = 3  # the animation takes every third frame
_MOST_ANIMATED = 900  # frames of the stream
_TWO_PATHS = 300  # frames
_FRAMES_AT_REST = 8


def command(
    model: Annotated[str, typer.Option(help="A model file, or a shipped model's name.")] = "sponge",
    frames: Annotated[int | None, typer.Option(min=1, help="How many frames to play.")] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The GIF to write.")] = Path(
        "out/demo.gif"
    ),
    as_json: JsonFlag = False,
) -> None:
    """Run the three nodes on the mock stream; print the error and save an animation."""
    from deform_estimator.core.storage import load_model
    from deform_estimator.nodes.local_run import LocalRun
    from deform_estimator.simulation.score import Score
    from deform_estimator.simulation.stream import MockStream
    from deform_estimator.workflow.animation import Animation
    from deform_estimator.workflow.twins import Twins

    if output.suffix.lower() != ".gif":
        raise DeformError(f"the animation is a GIF, so {output} must end in .gif")
    stream = MockStream(load_model(model))
    score, animation, twins = Score(), Animation(stream), Twins(stream.model)
    frames, reason = frames or (stream.cycle if stream.scene.free else _TWO_PATHS), ""
    planner = {"soft_grasps": False, "grasp_count": 3}  # only their poses are drawn
    with (
        LocalRun(model, overlay=True, grasps=True, estimator=planner) as run,
        progress_bar() as progress,
    ):
        layout = stream.model.markers
        if layout.on_object and not layout.on_fixture and not stream.scene.free:
            _register(run)
        for index, frame in enumerate(run.frames(frames)):
            truth = twins.nearest(frame.truth, frame.vertices)
            error = score.add(frame.vertices, truth, frame.status)
            if frame.overlay is not None and index % _EVERY == 0 and index < _MOST_ANIMATED:
                animation.add(frame.overlay, frame.vertices, error, frame.grasps)
            reason = frame.reason
            progress("frames", index + 1, frames)
    if not score.errors:
        raise DeformError(f"no shape was estimated: {reason}")
    animation.save(output, stream.settings.rate / _EVERY)
    print_summary({"model": stream.model.name, **score.summary(), "animation": output}, as_json)


def _register(run: "LocalRun") -> None:
    """Call `register` as a user would, while the stream's object is still at rest."""
    from std_srvs.srv import Trigger

    list(run.frames(_FRAMES_AT_REST))
    client = run.node.create_client(Trigger, "register")
    run.wait_for(client.service_is_ready, "the register service")
    call = client.call_async(Trigger.Request())
    run.wait_for(call.done, "the registration")
    if not call.result().success:
        raise DeformError(call.result().message)
