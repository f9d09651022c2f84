"""The error from images to meshes on the mock stream. Try --help."""

import json
import time
from dataclasses import replace
from typing import Annotated

import cv2
import typer

from deform_estimator.core.storage import load_model
from deform_estimator.simulation.settings import HARD, StreamSettings
from deform_estimator.simulation.stream import MockStream
from rigs.mock_run import follow, measure, with_marker_kind

CASES = {  # the markers, whether there is depth, and the camera's faults
    "rgbd": ("tags", True, StreamSettings()),
    "plain": ("tags", False, StreamSettings()),
    "dots": ("dots", True, StreamSettings()),
    "natural": ("natural", True, StreamSettings()),
    "hard": ("tags", True, HARD),
    "hard-plain": ("tags", False, HARD),
    "hard-dots": ("dots", True, HARD),
    "hard-natural": ("natural", True, HARD),
}


def main(
    cases: Annotated[list[str] | None, typer.Argument(help=", ".join(CASES))] = None,
    model: str = "bar",
    frames: Annotated[int, typer.Option(help="0 plays every path once.")] = 0,
    seed: int = 0,
) -> None:
    """Print one JSON object for each case."""
    cv2.setNumThreads(1)
    for case in cases or ["rgbd"]:
        if case not in CASES:
            raise typer.BadParameter(f"unknown case {case!r}; use {', '.join(CASES)}")
        kind, depth, settings = CASES[case]
        stream = MockStream(with_marker_kind(load_model(model), kind), replace(settings, seed=seed))
        rendering = []
        played = timed(stream.frames(frames or stream.cycle), rendering)
        figures = measure(stream, follow(stream, played, depth))
        figures["render_cpu_ms"] = 1000 * sum(rendering[1:]) / max(len(rendering) - 1, 1)
        rounded = {k: round(v, 3) if isinstance(v, float) else v for k, v in figures.items()}
        print(json.dumps({"model": model, "case": case, **rounded}), flush=True)


def timed(frames, seconds):
    """Yield the frames, and append the CPU time that each took to `seconds`."""
    start = time.process_time()
    for frame in frames:
        seconds.append(time.process_time() - start)
        yield frame
        start = time.process_time()


if __name__ == "__main__":
    typer.run(main)
