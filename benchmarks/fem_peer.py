"""A sweep by this solver, FEniCSx and FElupe, on the same mesh, law, targets and tolerance.

micromamba create -p PEERS -c conda-forge fenics-dolfinx 'scikit-sparse<0.5' c-compiler pip
PEERS/bin/pip install felupe
python -m benchmarks.fem_peer PEERS/bin/python               linear elements; --peers picks some
python -m benchmarks.fem_peer PEERS/bin/python --quadratic   the default element, and its error
python -m benchmarks.fem_peer PEERS/bin/python --command R   `generate` on the recipe R, whole
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from benchmarks.fem_speed import LINEAR, paper_bar
from deform_estimator.core.body import SolverSettings
from deform_estimator.core.loading import Grip
from deform_estimator.core.storage import load_dataset
from deform_estimator.fem.material import moduli
from deform_estimator.fem.solver import Solver
from deform_estimator.fem.sweep import TOLERANCE, Sweep
from deform_estimator.scenarios.plan import plan_paths
from deform_estimator.workflow.recipes.recipe import load_recipe

# Cells along each axis, and the grid's steps either way on each.
LINEAR_BARS = ((10, 2, 2), (2, 2, 20)), ((20, 3, 3), (1, 1, 20)), ((36, 8, 8), (0, 1, 20))
QUADRATIC_BARS = ((5, 1, 1), (1, 1, 20)), ((10, 2, 2), (1, 1, 20)), ((20, 4, 4), (0, 1, 20))
PEERS = "FEniCSx", "FElupe"  # Only the first has the quadratic element here.
FINE_CELLS = 40, 8, 8
REPEATS = 3  # of each solver's sweep; the fastest counts
AGREEMENT = 10 * TOLERANCE  # of the body's size


def run_ours(body, settings, paths):
    sweep, seconds = Sweep(body, settings), []
    sweep.run(paths[:2])  # compiles, or loads the compiled code
    for _ in range(REPEATS):
        start = time.process_time()
        samples = sweep.run(paths)
        seconds.append(time.process_time() - start)
    return min(seconds), samples


def timed(command, environment=None):
    """Return the CPU seconds and the wall seconds of a process."""
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, check=True, env=environment, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(after[:2]) - sum(before[:2]), time.perf_counter() - began


def run_peer(python, name, body, settings, paths, whole=False):
    """Return a peer's best sweep; if `whole`, also the time of a process that does only that."""
    shear, pointwise, averaged = moduli(body.material)
    with tempfile.TemporaryDirectory() as folder:
        task, result = Path(folder, "task.npz"), Path(folder, "result.npz")
        np.savez(
            task,
            vertices=body.mesh.vertices,
            tets=body.mesh.tets.astype(np.int64),
            degree=1 if settings == LINEAR else 2,
            shear=shear,
            lame=pointwise + averaged,
            tolerance=TOLERANCE * body.mesh.size,
            moves=np.concatenate([path.fingers[0].motions[:, :3] for path in paths]),
            ends=np.cumsum([len(path) for path in paths]),
            repeats=REPEATS,
        )
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        environment["PATH"] = f"{python.absolute().parent}{os.pathsep}{environment['PATH']}"
        script = Path(__file__).with_name("fem_peer_solvers.py")
        command = [python, script, name, task, result]
        subprocess.run(command, check=True, env=environment)
        found = dict(np.load(result))
        if whole:
            tuned = command + found["settings"].tolist()
            found["whole"] = min(timed(tuned, environment)[0] for _ in range(REPEATS))
        return found


def compare(python, peers, body, settings):
    """Print each solver's CPU time a sample, and return our samples."""
    paths = plan_paths(body, None, 0, body.mesh.vertices * 0)
    ours, samples = run_ours(body, settings, paths)
    count = len(samples)
    print(f"{len(body.mesh.vertices)} vertices, {count} samples: {1e3 * ours / count:.3g} ms each")
    for name in peers:
        theirs = run_peer(python, name, body, settings, paths)
        gap = agreed(name, theirs["shapes"], samples, body)
        print(
            f"  {name} {1e3 * theirs['seconds'] / count:.3g} ms, {theirs['seconds'] / ours:.1f} "
            f"times ours (tuned to {theirs['settings']}); the shapes differ by {1e3 * gap:.1g} mm",
            flush=True,
        )
    return samples


def agreed(name, shapes, samples, body):
    """Return how far a peer's `shapes` are from our samples; stop if that is too far."""
    gap = np.abs(shapes - samples.displacements).max()
    if not gap < AGREEMENT * body.mesh.size:
        raise SystemExit(f"{name} and this solver disagree")
    return gap


def compare_command(python, recipe):
    """Time `generate` from start to exit, on the recipe of a bar whose tip moves on a grid."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, f"{run}.npz") for run in range(1 + REPEATS)]  # one may compile
        command = [sys.executable, "-m", "deform_estimator.cli.main", "generate", recipe, "-o"]
        ours = np.min([timed([*command, output]) for output in outputs], axis=0)
        dataset = load_dataset(outputs[-1])
    body, paths = dataset.body, plan_paths(dataset.body, None, 0, dataset.rest)
    theirs = run_peer(python, "FEniCSx", body, load_recipe(recipe).solver, paths, whole=True)
    gap = agreed("FEniCSx", theirs["shapes"], dataset.samples, body)
    print(f"{len(dataset.samples)} samples, whose shapes differ by {1e3 * gap:.1g} mm")
    print(f"generate, start-up included: {ours[0]:.2f} CPU s, {ours[1]:.2f} s of wall time")
    for what, cpu in (("start-up included", theirs["whole"]), ("solves alone", theirs["seconds"])):
        print(  # It uses one core, so its wall time on an idle machine is its CPU time.
            f"FEniCSx, {what}: {cpu:.2f} CPU s, which is {cpu / ours[0]:.1f} times our CPU time "
            f"and {cpu / ours[1]:.1f} times our wall time"
        )


def compare_quadratic(python):
    fine, move = paper_bar(FINE_CELLS), np.array([0, 0, 0.1024])
    truth = Solver(fine).solve(fine.loading(Grip(fine.contacts[0].vertices, move))).displacements
    for cells, layers in QUADRATIC_BARS:
        body = paper_bar(cells, layers)
        samples = compare(python, ["FEniCSx"], body, SolverSettings())
        shape = samples.displacements[np.abs(samples.motion[:, :3] - move).sum(axis=1).argmin()]
        errors = shape - truth[KDTree(fine.mesh.vertices).query(body.mesh.vertices)[1]]
        rms = np.sqrt(np.mean(np.sum(errors**2, axis=1)))
        print(f"  bent by 102 mm, it is {1e3 * rms:.2g} mm RMS from {len(truth)} vertices")


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("python", type=Path)
    parser.add_argument("--quadratic", action="store_true")
    parser.add_argument("--command", type=Path, metavar="RECIPE")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    options = parser.parse_args()
    if options.command:
        compare_command(options.python, options.command)
    elif options.quadratic:
        compare_quadratic(options.python)
    else:
        for bar in LINEAR_BARS:
            compare(options.python, options.peers, paper_bar(*bar), LINEAR)


if __name__ == "__main__":
    main()
