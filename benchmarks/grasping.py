"""How often grasps hold on the true surface, from the mock stream's images. Try --help."""

import json
import time
from typing import Annotated

import cv2
import typer

from deform_estimator.core.storage import load_model
from deform_estimator.grasping.planner import GraspPlanner
from deform_estimator.simulation.stream import MockStream
from rigs.grasp_trial import try_grasps
from rigs.mock_run import follow


def main(
    model: str = "bar",
    least_move_mm: Annotated[float, typer.Option(help="Of the tip, for a frame to count.")] = 50,
    every: Annotated[int, typer.Option(help="Play every nth frame.")] = 3,
) -> None:
    """Print one JSON object."""
    cv2.setNumThreads(1)
    stream = MockStream(load_model(model))
    planner, seconds, jumps = GraspPlanner(stream.model), [], []

    def watched(steps):
        """Time the planner, and note when its best grasp leaps by over a finger's width."""
        last = []
        for step in steps:
            start = time.process_time()
            grasps = planner.plan(step.result.estimate)
            seconds.append(time.process_time() - start)
            if grasps and last:
                leap = grasps[0].pose.translation - last[0].pose.translation
                jumps.append(leap @ leap > planner.gripper.finger_width**2)
            last = grasps
            yield step

    frames = map(stream.frame, range(0, stream.cycle, every))
    figures = try_grasps(stream.model, watched(follow(stream, frames)), least_move_mm / 1000)
    figures["best_leaps"] = float(sum(jumps) / max(len(jumps), 1))
    figures["plan_cpu_ms"] = 1000 * sum(seconds) / len(seconds)
    print(json.dumps({"model": model} | {name: round(v, 3) for name, v in figures.items()}))


if __name__ == "__main__":
    typer.run(main)
