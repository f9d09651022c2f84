"""The time and memory of each command and Python entry, whole, as a user calls it. Linux only.

    python -m benchmarks.speed [--released CHECKOUT] [--only WORD]... [--recipe RECIPE]

It prints a table. With a checkout of another version, each case that both know runs in both, one
after the other, and the table gains the ratio. Each case starts with no kept mesh, and with
numba's kernels compiled. image_to_mesh.py times the nodes, and fem_peer.py the solver.
"""

import argparse
import os
import shlex
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.meshing import write_lobed_stl
from deform_estimator.cli.main import COMMANDS

CHECKOUT = Path(__file__).resolve().parents[1]
CLI = ("-m", "deform_estimator.cli.main")

FREE = """
name: lobed
unit: mm
shape: {{file: lobed.stl, vertices: {vertices}}}
material: {{young_modulus_pa: 260000, poisson_ratio: 0.49, density_kg_m3: 1070}}
markers: {markers}
"""
CLAMP = "fixed: {box: [[-50, -50, -90], [50, 50, -50]]}\ncontacts: anywhere\n"
FEW = "training: {samples: 2000}\n"
RECIPES = {
    "clamped": FREE.format(vertices=300, markers="{count: 8}") + CLAMP,
    "free": FREE.format(vertices=300, markers="none"),
    "few": FREE.format(vertices=300, markers="{count: 8}") + CLAMP + FEW,
    "markers": FREE.format(vertices=300, markers="{count: 100, size: 3, dictionary: DICT_4X4_250}")
    + CLAMP
    + FEW,
    "vertices": FREE.format(vertices=3000, markers="{count: 8}") + CLAMP + FEW,
}

# A Python entry prints the seconds of one warm call.
ENTRY = """
import timeit
import numpy as np
from deform_estimator import Estimator
estimator = Estimator.load({model!r})
model = estimator.model
seen = model.markers.positions[: len(model.markers.on_object)]
seen = np.random.default_rng(0).normal(seen, model.markers.noise)
{setup}
timer = timeit.Timer(lambda: {call})
timer.timeit(1)
count, seconds = timer.autorange()
print(seconds / count)
"""
PLANNER = """
from deform_estimator.grasping.planner import GraspPlanner
planner, estimate = GraspPlanner(model), estimator.estimate(seen)
"""
PREDICTOR = """
from deform_estimator.steering.predictor import Goal, Patch, Predictor
predictor = Predictor(model, [Patch.around(model, [0.256, 0.0256, 0.0256])])
goal = Goal([0.176, 0.01, 0.07], [0.18, 0.0256, 0.0512])
"""
READ_TABLE = """
from pathlib import Path
from deform_estimator.workflow.tables import read_frames
for frame in read_frames(Path("large.csv"), "mm"): pass
"""


@dataclass(frozen=True)
class Case:
    """Python's `arguments`. `released` are those for the other checkout, if it can do the job."""

    name: str
    arguments: tuple[str, ...]
    released: tuple[str, ...] | None
    needs: str | None = None  # the start of the name of a case whose files it reads
    prints_seconds: bool = False


@dataclass(frozen=True)
class Cost:
    """Wall and CPU seconds, and the peak bytes of all processes together."""

    wall: float
    cpu: float
    memory: int


def command(name, line, released=None, needs=None):
    """Return a command's case. `released` is the other checkout's line, or False if it has none."""
    other = None if released is False else (*CLI, *shlex.split(released or line))
    return Case(name, (*CLI, *shlex.split(line)), other, needs)


def entry(name, model, call, setup="", released=True, needs=None):
    arguments = ("-c", ENTRY.format(model=model, setup=setup, call=call))
    return Case(name, arguments, arguments if released else None, needs, prints_seconds=True)


def cases(recipe):
    yield from (command(f"{name} --help", f"{name} --help", False) for name in COMMANDS)
    yield command("init, 50,000 triangles", "init lobed.stl --unit mm -o starter.yaml")
    yield command("preview", "preview clamped.yaml -o preview.png")
    yield command("solve, the bar", "solve bar.yaml -o sag.csv")
    yield command("build, clamped", "build clamped.yaml -o clamped.npz")
    yield command("build, free", "build free.yaml -o free.npz")
    sizes = {"few": "8 markers", "markers": "100 markers", "vertices": "3,000 vertices"}
    for name, size in sizes.items():
        built = f"scale, {size}"
        yield command(f"{built}: build", f"build {name}.yaml -o {name}.npz", False)
        call = "estimator.estimate(seen)"
        yield entry(f"{built}: Estimator.estimate", f"{name}.npz", call, "", False, built)
    if recipe:
        quoted = shlex.quote(str(recipe.resolve()))
        yield command(f"generate, {recipe.stem}", f"generate {quoted} -o given.dataset.npz")
        yield command(f"build, {recipe.stem}", f"build {quoted} -o given.npz")
    yield command("info", "info liver")
    yield command("evaluate", "evaluate liver")
    yield command("markers", "markers liver -o sheet.pdf")
    yield command("simulate, 3 s", "simulate bar --seconds 3 -o bag")
    yield command("track, 3 s", "track bag --model bar -o tracks.csv", needs="simulate, ")
    yield command("estimate, 3 s", "estimate bar bag -o shapes.csv", needs="simulate, ")
    yield command("bare, simulate 3 s", "simulate sponge --seconds 3 -o bare")
    needs = "bare, simulate"
    yield command("bare, estimate 3 s", "estimate sponge bare -o bare.csv", needs=needs)
    yield command("bare, capture 3 s", "capture bare -o captured.yaml", False, needs)
    grip = "bar --grip 256 25.6 25.6"
    yield command("predict", f"predict {grip} --move 0 0 40 -o bent.csv", False)
    yield command("steer", f"steer {grip} --point 180 25.6 51.2 --to 176 10 70", False)
    yield Case("reading a 24 MB table", ("-c", READ_TABLE), None)
    for model in "bar", "liver":
        yield entry(f"Estimator.load, {model}", model, f"Estimator.load({model!r})")
        yield entry(f"Estimator.estimate, {model}", model, "estimator.estimate(seen)")
        yield entry(f"GraspPlanner.plan, {model}", model, "planner.plan(estimate)", PLANNER)
    bend = "predictor.predict(moves=[0, 0, 0.04])"
    yield entry("Predictor.predict, bar", "bar", bend, PREDICTOR, released=False)
    yield entry("Predictor.steer, bar", "bar", "predictor.steer(goal)", PREDICTOR, released=False)


class Workspace:
    """A folder with the inputs, in which one checkout's code runs."""

    def __init__(self, checkout, folder):
        self._checkout, self._folder, self._costs = checkout.resolve(), folder, {}
        folder.mkdir()
        write_lobed_stl(folder / "lobed.stl")
        for name, text in RECIPES.items():
            (folder / f"{name}.yaml").write_text(text)
        (folder / "bar.yaml").write_text((checkout / "config/recipes/bar.yaml").read_text())
        with (folder / "large.csv").open("w") as table:
            table.write("frame,marker,x,y,z\n")
            for row in range(710_000):
                table.write(f"{row // 8},m{row % 8},159.3361,34.4032,51.2345\n")
        self._run((*CLI, "generate", "bar.yaml", "--samples", "200", "-o", "warm.npz"))  # compiles

    def cost(self, arguments, prints_seconds):
        """Return the cost of a run, which is made only once."""
        if arguments not in self._costs:
            self._costs[arguments] = self._run(arguments, prints_seconds)
        return self._costs[arguments]

    def _run(self, arguments, prints_seconds=False):
        with TemporaryDirectory() as cache, open(f"{cache}/output", "w+") as output:
            variables = {"PYTHONPATH": str(self._checkout), "XDG_CACHE_HOME": cache}
            before, start, peak = os.times(), time.perf_counter(), 0
            with subprocess.Popen(
                [sys.executable, *arguments],
                cwd=self._folder,
                env=os.environ | variables,
                stdout=output,
                stderr=output,
            ) as process:
                while process.poll() is None:
                    peak = max(peak, memory(process.pid))
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(0.2)
            wall, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])
            output.seek(0)
            if process.returncode:
                raise SystemExit(f"{shlex.join(arguments)} failed:\n{output.read()}")
            if prints_seconds:
                wall = cpu = float(output.read().split()[-1])
        return Cost(wall, cpu, peak)


def memory(pid):
    """Return the bytes of a process and its descendants, counting shared pages once."""
    total = 0
    with suppress(OSError):  # a process may end while it is read
        for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines():
            if line.startswith("Pss:"):
                total += 1024 * int(line.split()[1])
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(memory(child) for child in children.read_text().split())
    return total


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"


def row(case, ours, released):
    cost = ours.cost(case.arguments, case.prints_seconds)
    cells = [case.name, duration(cost.wall), "", "", "", ""]
    if not case.prints_seconds:
        cells[2:4] = duration(cost.cpu), f"{cost.memory / 1e6:.0f}"
    if released and case.released:
        other = released.cost(case.released, case.prints_seconds)
        cells[4:] = duration(other.wall), f"{other.wall / cost.wall:.2g}"
        if not case.prints_seconds:
            cells[4] += f" ({duration(other.cpu)} of CPU)"
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--released", type=Path, help="a checkout to compare with")
    parser.add_argument("--only", action="append", help="run the cases whose name holds this")
    parser.add_argument("--recipe", type=Path, help="also generate and build this")
    options = parser.parse_args()
    every = list(cases(options.recipe))
    wanted = [case for case in every if any(word in case.name for word in options.only or [""])]
    needed = tuple(case.needs for case in wanted if case.needs)
    with TemporaryDirectory() as folder:
        ours = Workspace(CHECKOUT, Path(folder, "ours"))
        released = options.released and Workspace(options.released, Path(folder, "released"))
        print("| Work | Time | CPU time | Memory, MB | Released | Times faster |")
        print("|---|---|---|---|---|---|")
        for case in every:
            if case in wanted or case.name.startswith(needed):
                print(row(case, ours, released), flush=True)


if __name__ == "__main__":
    main()
