"""The servo on objects that lie on a table in MuJoCo. Each command prints JSON. Try --help."""

import json
import sys
from collections import Counter, deque
from dataclasses import replace

import numpy as np
import typer

from deform_estimator.core.body import Body, Material
from deform_estimator.core.loading import Support
from deform_estimator.core.mesh import normalised
from deform_estimator.core.observation import Jaws
from deform_estimator.core.pose import Pose
from deform_estimator.core.storage import load_model
from deform_estimator.geometry.alignment import rigid_fit
from deform_estimator.simulation.motion import Moment, Motion
from deform_estimator.steering.inverse import rms
from deform_estimator.steering.predictor import Goal, Patch, Predictor
from deform_estimator.steering.servo import Servo
from rigs.filmed_loop import REACH, filming
from rigs.soft_bench import DOWNWARD, LINK, RATE, TABLE_FRICTION, Bench
from rigs.solids import carved, exact

app = typer.Typer(add_completion=False)
LATE, NOISE, SQUEEZE = 2, 0.001, 0.2  # frames; metres on each axis; of the width between the pads

# The sides in metres, the modulus in Pa, each grip's x, the width there, and which cells are kept.
OBJECTS = {
    "block": ((0.08, 0.048, 0.04), 3e4, [0.04], 0.048, lambda x, y, z: x > 0),
    "ell": ((0.12, 0.09, 0.03), 1e5, [0.075], 0.03, lambda x, y, z: (y < 0.03) | (x < 0.03)),
    "tail": ((0.2, 0.025, 0.025), 1e5, [0.02], 0.025, lambda x, y, z: x > 0),
    "slab": ((0.16, 0.05, 0.03), 3e4, [0.02, 0.14], 0.05, lambda x, y, z: x > 0),
    "rod": ((0.3, 0.025, 0.025), 1e5, [0.02, 0.28], 0.025, lambda x, y, z: x > 0),
}


def grasped(name):
    """Return the object's model, and the bench once the grippers have closed on it from above."""
    sides, modulus, places, width, kept = OBJECTS[name]
    model = carved(sides, kept, 190 if name == "ell" else 110)
    model = made_of(model, modulus)
    return model, closed_on(model, places, width)


def made_of(model, modulus):
    """MuJoCo's friction lets a body creep out of the pads if it is much stiffer for its mass."""
    return replace(model, body=Body(model.body.mesh, Material(modulus, 0.3, 200)))


def closed_on(model, places, width):
    corner = model.body.mesh.vertices.min(axis=0)
    poses = [Pose(DOWNWARD, corner + np.array([x, width / 2, 0.016])) for x in places]
    bench = Bench(model.body, [Jaws(f"{i}", pose, width + 0.002) for i, pose in enumerate(poses)])
    bench.move(0.5, openings=[(1 - SQUEEZE) * width] * len(places))
    bench.move(0.2)
    bench.keep()
    return bench


def noisy_truth(model, bench, random):
    """Return a function that gives the true shape, its pose and the table, all with noise.

    Half of the shape's variance moves all vertices at once. The table's error lasts.
    """
    unloaded = model.body.mesh.vertices
    table = Support(normalised(random.normal([0, 0, 1], 0.003)), random.normal(0, NOISE))

    def look():
        errors = random.normal(size=unloaded.shape) + random.normal(size=3)
        seen = bench.vertices + NOISE * errors / 2**0.5
        pose = rigid_fit(unloaded, seen)
        return exact(model, pose.inverse().apply(seen) - unloaded), pose, table

    return look


class OnBench(Motion):
    """The bench as it is now, for the simulated camera."""

    down, period, lies = np.array([0, 0, -1.0]), np.inf, True

    def __init__(self, model, bench):
        self.mesh, self._bench = model.body.mesh, bench
        shifts = REACH * np.concatenate([np.eye(3), -np.eye(3)[:2]])
        self.extremes = bench.vertices + shifts[:, None]

    def at(self, time):
        return Moment(self._bench.vertices, tuple(self._bench.grippers))


def from_images(model, bench, random):
    """The same from the camera and the tracker, which has had half a second to settle."""
    look = filming(model, OnBench(model, bench), random)
    for _ in range(RATE // 2):
        look()
    return look


def steer(model, bench, random, vertices, targets, seconds, source=noisy_truth):
    """Do as the steering node does with its defaults. Return the true miss and the command."""
    bench.rewind()
    look = source(model, bench, random)
    estimate, pose, _ = look()
    patches = [
        Patch.between_pads(model, estimate, pose.inverse() @ jaws.pose, jaws.opening, 0.012)
        for jaws in bench.grippers
    ]
    frames = [0]
    servo = Servo(
        Predictor(model, patches),
        links=[LINK] * len(patches),
        clock=lambda: frames[0] / RATE,
    )
    servo.enabled, waiting = True, deque(maxlen=LATE + 1)
    goal = Goal(targets, model.body.mesh.vertices[vertices])
    for frames[0] in range(round(seconds * RATE)):
        waiting.append((*look(), bench.grippers))
        estimate, pose, table, grippers = waiting[0]
        command = servo.update(estimate, pose, grippers, goal, LATE / RATE, table=table)
        bench.follow(command.twists)
        if not servo.enabled or "too far" in command.halted:
            bench.move(0.2)
            break
    return np.linalg.norm(bench.vertices[vertices] - targets, axis=1).max(), command


def points_of(model, count, random):
    """Return a vertex of the top from each of `count` stretches along the object."""
    x, _, z = model.body.mesh.vertices.T
    top = np.flatnonzero(z > z.max() - 1e-9)
    return [random.choice(part) for part in np.array_split(top[x[top].argsort()], count)]


def reachable(model, bench, random):
    """Return where a random motion takes one point, or three for two grippers, and how far."""
    count = len(bench.grippers)
    while True:
        bench.rewind()
        start = bench.vertices
        moves = random.uniform([-0.03, -0.03, -0.01], [0.03, 0.03, 0.04]).clip([-1, -1, 0])
        own = random.uniform([-0.004, -0.015, 0], [0.004, 0.015, 0.015], (count, 3))
        moves = moves + (count - 1) * own
        tilts = (moves[:, 2:] > 0.01) | [False, False, True]  # on the table it only turns about z
        bench.move(1.0, moves, random.uniform(-0.25, 0.25, (count, 3)) * tilts)
        bench.move(0.3)
        vertices = points_of(model, 2 * count - 1, random)
        targets = bench.vertices[vertices]
        distance = np.linalg.norm(targets - start[vertices], axis=1).max()
        if bench.nearest.min() > 0.005 and distance > 0.01:
            return vertices, targets, distance


def show(name, **figures):
    print(json.dumps({"case": name} | figures), flush=True)


def log(name, miss, command, bench):
    outcome, gaps = command.halted or command.limit, (1e3 * bench.nearest).round(1)
    print(f"{name}: {1e3 * miss:.2f} mm, gaps {gaps} mm {outcome}", file=sys.stderr)


def least(gaps):
    """Return the least of each of the `gaps` (n, 2) that there is, by name."""
    named = zip(("to_table_mm", "between_grippers_mm"), np.min(gaps, axis=0), strict=True)
    return {name: round(1e3 * gap, 1) for name, gap in named if gap < np.inf}


def count_met(name, model, bench, seeds, seconds, source=noisy_truth):
    """Steer to one reachable goal for each of `seeds`."""
    rows, gaps = [], []
    for index, seed in enumerate(seeds):
        random = np.random.default_rng(seed)
        vertices, targets, distance = reachable(model, bench, random)
        miss, command = steer(model, bench, random, vertices, targets, seconds, source)
        log(f"{name} {index}, {1e3 * distance:.0f} mm away", miss, command, bench)
        rows.append((distance, miss))
        gaps.append(bench.nearest)
    distances, misses = 1e3 * np.transpose(rows)
    show(
        name,
        met=int((misses < 2).sum()),
        median_distance_mm=np.median(distances).round(),
        median_mm=np.median(misses).round(2),
        worst_mm=misses.max().round(2),
        **least(gaps),
    )


@app.command()
def goals(each: int = 10, seed: int = 0, seconds: float = 5, only: str = ""):
    """Count the reachable goals that are truly met within 2 mm."""
    for number, name in enumerate(OBJECTS):
        if only in name:
            count_met(name, *grasped(name), [[seed, number, i] for i in range(each)], seconds)


@app.command()
def filmed(count: int = 20, seed: int = 0, seconds: float = 5):
    """The same for the shipped sponge, through the simulated camera and the tracker."""
    model = load_model("sponge")
    bench = closed_on(made_of(model, 3e4), [0.06], np.ptp(model.body.mesh.vertices[:, 1]))
    count_met("sponge", model, bench, [[seed, i] for i in range(count)], seconds, from_images)


@app.command()
def predict(each: int = 5, seed: int = 0):
    """Drag and turn each object on the table, and give the RMS error of three predictions."""
    for number, name in enumerate(OBJECTS):
        (model, bench), random = grasped(name), np.random.default_rng([seed, number])
        start, grippers, errors = bench.vertices, bench.grippers, []
        patches = [
            Patch.between_pads(model, exact(model), g.pose, g.opening, 0.012) for g in grippers
        ]
        table = Support(np.array([0, 0, 1.0]), model.body.mesh.vertices[:, 2].min())
        weightless, hanging = (Predictor(model, patches, [0, 0, -g]) for g in (0, 9.81))
        for _ in range(each):
            moves = np.tile(random.uniform(-0.06, 0.06, 3) * [1, 1, 0], (len(patches), 1))
            turns = np.outer(random.uniform(-0.6, 0.6, len(patches)), table.up)
            bench.rewind()
            bench.move(1.5, moves, turns)
            bench.move(0.3)
            found = [
                hanging.predict(moves, turns),
                weightless.predict(moves, turns),
                weightless.predict(moves, turns, table=table, friction=TABLE_FRICTION),
            ]
            errors.append([rms(start + one.displacements - bench.vertices) for one in found])
        means = (1e3 * np.mean(errors, axis=0)).round(1)
        show(name, **dict(zip(("hanging_mm", "weightless_mm", "table_mm"), means, strict=True)))


@app.command()
def absurd(seed: int = 0, seconds: float = 5, only: str = ""):
    """Give goals that cannot be met, and find the least gap to the table and the other gripper."""
    for number, name in enumerate(OBJECTS):
        if only not in name:
            continue
        (model, bench), random = grasped(name), np.random.default_rng([seed, number])
        vertices, gaps, ends = points_of(model, 3, random), [], Counter()
        now = bench.vertices[vertices]
        cases = {
            "under the table": now - np.array([0, 0, 0.05]),
            "one end under it": now + np.outer([-0.08, 0, 0.02], [0, 0, 1]),
            "folded up": now + np.array([[0.05, 0, 0.05], [0, 0, -0.01], [-0.05, 0, 0.05]]),
            "all at one place": now[[1, 1, 1]] + np.array([0, 0, 0.02]),
            "lifted and bent": now + np.outer([0.07, 0.03, 0.07], [0, 0, 1]),
            "on its head": now[1] + (now - now[1]) * [1, -1, -1] - np.array([0, 0, 0.03]),
            "anywhere": now + random.uniform(-0.1, 0.1, now.shape),
            "in millimetres": 1000 * now,
        }
        for case, targets in cases.items():
            miss, command = steer(model, bench, random, vertices, targets, seconds)
            log(f"{name}, {case}", miss, command, bench)
            gaps.append(bench.nearest)
            ends[command.limit or command.state] += 1
        show(name, goals=len(cases), **least(gaps), ends=ends)


if __name__ == "__main__":
    app()
