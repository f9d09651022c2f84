"""What knowing the grip is worth, on a sponge that a large gripper squeezes, hides and carries."""

import json

import numpy as np
import typer

from benchmarks.scenes import scene
from deform_estimator.core.storage import load_model
from deform_estimator.simulation.stream import StreamSettings
from rigs.gripping import Errors, delayed, displaced, miscalibrated


def main(model: str = "sponge", seeds: int = 3, every: int = 2) -> None:
    """Print each case's figures as JSON. The errors are those of the frames in the grip."""
    loaded, rows = load_model(model), {}
    for seed in range(10, 10 + seeds):
        stream = scene("carry", loaded, StreamSettings(seed=seed, large_gripper=True))
        frames = list(stream.frames(stream.cycle // 2, every))
        openings = np.array([frame.grippers[0].opening for frame in frames])
        squeezed = openings < openings.min() + 1e-4
        cases = {
            "not known": frames,
            "known": frames,
            "hand-eye error": miscalibrated(frames, seed),
            "130 ms late": delayed(frames, by=4 // every),
            "stuck": delayed(frames, stuck_at=len(frames) // 2),
            "25 mm aside": displaced(frames, (0.025, 0, 0)),
            "20 mm too tight": displaced(frames, opening=-0.02),
        }
        for name, reported in cases.items():
            errors = Errors.of(stream, reported, grippers=name != "not known")
            figures = 1e3 * errors.rmse(squeezed), *errors.over_sigma(squeezed)
            wrong = errors.confidently_wrong(loaded.body.mesh.size)
            rows.setdefault(name, []).append([*figures, wrong, len(frames)])
    for name, each in rows.items():
        rms, sums = np.sqrt(np.square(each).mean(axis=0)).round(2), np.sum(each, axis=0)
        figures = dict(zip(("rmse_mm", "over_sigma", "shape_over_sigma"), rms, strict=False))
        print(json.dumps({"case": name, **figures, "confidently_wrong": sums[3], "of": sums[4]}))


if __name__ == "__main__":
    typer.run(main)
