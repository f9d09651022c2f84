"""One estimate with sigma and status, beside one warm FEM solve of the same mesh. CPU time."""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from deform_estimator import Estimator
from deform_estimator.core.body import SolverSettings
from deform_estimator.fem.sweep import Sweep
from deform_estimator.learning.sensors import CAMERAS, ray_roots

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "test"))
from faults import observed
from variants import unseen_grasps


def milliseconds(work, count):
    start = time.process_time()
    work()
    return 1000 * (time.process_time() - start) / count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="liver")
    estimator = Estimator.load(parser.parse_args().model)
    model = estimator.model
    sweep, paths = Sweep(model.body, SolverSettings()), unseen_grasps(model, 8)
    shapes = sweep.run(paths, 0).displacements  # this also compiles the solver
    positions = observed(model, shapes, np.random.default_rng(0))
    rays = np.tile(model.markers.view, (positions.shape[1], 1))
    roots = ray_roots(rays, *model.markers.noise * np.array(CAMERAS["rgbd"]))
    solve = milliseconds(lambda: sweep.run(paths, 0), len(shapes))
    print(f"{model.name}: a warm FEM solve, continued along a path, takes {solve:.2f} ms")
    cases = {
        "the model's noise": [None] * len(shapes),
        "a camera's information": [roots.transpose(0, 2, 1) @ roots] * len(shapes),
    }
    for name, information in cases.items():
        frames = 10 * list(zip(positions, information, strict=True))
        taken = milliseconds(lambda f=frames: [estimator.estimate(*one) for one in f], len(frames))
        print(f"an estimate with {name} takes {taken:.3f} ms, {solve / taken:.0f} times less")
    found = np.array([estimator.estimate(frame).displacements for frame in positions])
    print(f"they differ by {1000 * np.sqrt(3 * ((found - shapes) ** 2).mean()):.2f} mm vertex RMSE")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
