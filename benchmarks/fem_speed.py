"""CPU time of data generation on one core.

python -m benchmarks.fem_speed                     the paper's grid, the shipped recipes and rubber
python -m benchmarks.fem_speed --recipe FILE       any recipe, whole
python -m benchmarks.fem_speed --scale             ten times the samples, and ten times the vertices
python -m benchmarks.fem_speed --workers           wall time with one worker and with two
"""

import argparse
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from deform_estimator.core.body import Body, BoxReach, Contact, Material, SolverSettings
from deform_estimator.core.mesh import TetMesh
from deform_estimator.core.resources import shipped
from deform_estimator.meshing.box import box_mesh
from deform_estimator.workflow.generate import generate
from deform_estimator.workflow.recipes.body import make_body
from deform_estimator.workflow.recipes.recipe import load_recipe

DEFAULT, LINEAR = SolverSettings(), SolverSettings("linear")


def paper_bar(cells=(10, 2, 2), layers=(10, 20, 20)):
    """Return the paper's bar, its tip moved up to `layers` grid steps either way on each axis."""
    cubes = box_mesh(np.zeros(3), cells, np.prod(np.add(cells, 1)))
    mesh = TetMesh(cubes.vertices / cells * [0.256, 0.0512, 0.0512], cubes.tets)
    x, half = mesh.vertices[:, 0], 0.00512 * np.array(layers)
    tip = Contact("tip", np.flatnonzero(x == x.max()), BoxReach(-half, half, 0.00512))
    return Body(mesh, Material(1e6, 0.4), np.flatnonzero(x == 0), contacts=(tip,))


def measure(name, body, settings, samples=None):
    start = time.process_time()
    dataset = generate(body, settings, samples=samples, jobs=1)
    seconds, count = time.process_time() - start, len(dataset.samples)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    data = sum(column.nbytes for column in vars(dataset.samples).values()) / 2**20
    print(
        f"{name}: {len(body.mesh.vertices)} vertices, {settings.element} element, {count} samples, "
        f"{dataset.failed} failed, {seconds:.1f} CPU s, {1e3 * seconds / count:.3g} ms a sample, "
        f"peak {peak:.0f} MB, of which the data set is {data:.0f}",
        flush=True,
    )


def measure_recipe(path, samples):
    recipe = load_recipe(path)
    measure(recipe.name, make_body(recipe), recipe.solver, samples or recipe.training.samples)


def compare_workers(name):
    recipe = load_recipe(shipped("config", "recipes", f"{name}.yaml"))
    body, seconds, shapes = make_body(recipe), [], []
    generate(body, recipe.solver, samples=20, jobs=1)  # loads the compiled code
    for jobs in (1, 2):
        start = time.perf_counter()
        dataset = generate(body, recipe.solver, samples=recipe.training.samples, jobs=jobs)
        seconds.append(time.perf_counter() - start)
        shapes.append(dataset.samples.displacements)
    if not np.array_equal(*shapes):
        raise SystemExit("one worker and two give different data")
    print(
        f"{name}, {len(shapes[0])} samples: 1 worker {seconds[0]:.1f} s, "
        f"2 workers {seconds[1]:.1f} s: {np.divide(*seconds):.2f} times",
        flush=True,
    )


def in_own_process(*arguments):
    """Measure in a new process, whose peak memory is that of this run alone."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(measure, *arguments).result()


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--recipe", type=Path)
    parser.add_argument("--samples", type=int)
    parser.add_argument("--scale", action="store_true")
    parser.add_argument("--workers", action="store_true")
    options = parser.parse_args()
    for settings in (LINEAR, DEFAULT):  # compiles, or loads the compiled code
        generate(paper_bar(layers=(0, 0, 3)), settings, jobs=1)
    if options.recipe:
        measure_recipe(options.recipe, options.samples)
    elif options.scale:
        for samples in (8_000, 80_000):
            in_own_process("bar", replace(paper_bar(), contacts=()), DEFAULT, samples)
        in_own_process("bar", replace(paper_bar((36, 8, 8)), contacts=()), DEFAULT, 161)
    elif options.workers:
        for name in ("bar", "liver"):
            compare_workers(name)
    else:
        measure("the paper's grid", paper_bar(), LINEAR)
        for name in ("bar", "free_bar", "sponge", "liver"):
            measure_recipe(shipped("config", "recipes", f"{name}.yaml"), options.samples)
        rubber = replace(paper_bar(), material=Material(1e6, 0.499), contacts=())
        measure("a rubber bar", rubber, DEFAULT, options.samples or 4000)


if __name__ == "__main__":
    main()
