"""How well and how fast the FEM predicts and steers. Each command prints JSON. Try --help."""

import json
import sys
import time
from collections import deque
from pathlib import Path

import numpy as np
import typer
from geometry_msgs.msg import TwistStamped
from sensor_msgs.msg import PointCloud2

from deform_estimator.core.mesh import normalised
from deform_estimator.core.storage import load_model
from deform_estimator.errors import SolverError
from deform_estimator.geometry.embedding import embed
from deform_estimator.nodes.loopback import Loopback
from deform_estimator.nodes.messages.conversions import seconds as in_seconds
from deform_estimator.steering.inverse import rms
from deform_estimator.steering.predictor import Goal, Limits, Patch, Predictor
from deform_estimator.steering.servo import Servo
from rigs.closed_loop import RATE, Broyden, Plant, finer, freed, noisy_truth, run
from rigs.filmed_loop import from_images
from rigs.loaded_beam import beam_predictions
from rigs.solids import exact

app = typer.Typer(add_completion=False)
LENGTH, SIDE = 0.256, 0.0512
ENDS = np.array([[LENGTH, SIDE / 2, SIDE / 2], [0, SIDE / 2, SIDE / 2]])


def show(name, **figures):
    print(
        json.dumps({"case": name} | {k: round(float(v), 2) for k, v in figures.items()}), flush=True
    )


def holding(model, points, radius=None):
    return Predictor(model, [Patch.around(model, point, radius) for point in points])


def on_the_bar(random, start):
    """A random point of the bar's sides, beyond `start` of its length."""
    across = random.permutation([random.uniform(0, SIDE), random.choice([0, SIDE])])
    return np.array([random.uniform(start, 1) * LENGTH, *across])


def sideways(random):
    """A random direction that is mostly across the bar, as pushing along it buckles it."""
    return normalised(random.normal(size=3) * [0.1, 1, 1])


@app.command()
def accuracy(cases: int = 8, vertices: int = 1500, radius_mm: float = 0, seed: int = 0):
    """Predict 40 mm moves, and steer in open loop, against a finer mesh of another material."""
    bar, random = load_model("bar"), np.random.default_rng(seed)
    fine, radius = finer(bar, vertices), radius_mm / 1000 or None
    for name in ("grip on the end", "grip on a side"):
        errors, misses, forces = [], [], []
        for _ in range(cases):
            grip = ENDS[0] if name == "grip on the end" else on_the_bar(random, 0.7)
            ours, truth = holding(bar, [grip], radius), holding(fine, [grip], radius)
            move, point = 0.04 * sideways(random), on_the_bar(random, 0.4)
            found, true = ours.predict(move), truth.predict(move)
            errors.append(rms(true.at(bar.body.mesh.vertices) - found.vertices))
            forces.append(np.linalg.norm(found.forces) / np.linalg.norm(true.forces))
            goal = true.at(point)
            plan = ours.steer(Goal(goal, point))
            end = truth.predict(plan.moves, plan.rotations, near=true)
            misses.append(rms(end.at(point) - goal))
        show(
            name,
            mean_rms_mm=1e3 * np.mean(errors),
            worst_rms_mm=1e3 * max(errors),
            mean_miss_mm=1e3 * np.mean(misses),
            worst_miss_mm=1e3 * max(misses),
            force_ratio=np.mean(forces),
        )


@app.command()
def measured(shared: Path):
    """Predict the silicone beam's markers from its loads. SHARED holds data/ and recipes/."""
    for load, (moved, errors) in beam_predictions(shared).items():
        show(
            load,
            moved_mm=1e3 * rms(moved),
            rms_mm=1e3 * rms(errors),
            dz_mm=1e3 * errors[:, 2].mean(),
        )


@app.command()
def speed(moves: int = 12):
    """Time predictions of 40 mm moves, and the servo, in CPU milliseconds."""
    random = np.random.default_rng(0)

    def timed(call, *arguments, **options):
        start = time.process_time()
        return call(*arguments, **options), 1e3 * (time.process_time() - start)

    for name in ("bar", "liver"):
        model = load_model(name)
        points = model.body.mesh.vertices
        arms = points - points[model.body.fixed].mean(axis=0)
        far = np.linalg.norm(arms, axis=1).argmax()
        grip, along = (
            (ENDS[0], [1, 0, 0]) if name == "bar" else (points[far], normalised(arms[far]))
        )
        holding(model, [grip]).steer(Goal(grip + 0.001, grip))  # loads the compiled code
        predictor, setup = timed(holding, model, [grip])
        cold, warm, first, later, frames = [], [], [], [], []
        for _ in range(moves):
            move = 0.04 * normalised(np.cross(along, random.normal(size=3)))
            found, took = timed(predictor.predict, move)
            cold.append(took)
            warm.append(timed(predictor.predict, 1.05 * move, near=found)[1])
            bent = predictor.predict(0.75 * move, near=found).displacements
            fresh = holding(model, [grip])
            for times in (first, later):
                estimate = exact(model, bent + random.normal(0, 0.001, bent.shape))
                times.append(timed(fresh.predict, -move, estimate=estimate)[1])
        plant, servo = Plant(holding(model, [grip])), Servo(predictor, limits=Limits())
        look, goal = noisy_truth(model, plant, random), Goal(grip + 0.75 * move, grip)
        servo.enabled = True
        for _ in range(60):
            command, took = timed(servo.update, *look(), plant.grippers, goal, 0.0)
            plant.follow(command.twists)
            frames.append(took)
        show(
            name,
            setup=setup,
            cold=np.median(cold),
            worst_cold=max(cold),
            warm=np.median(warm),
            from_a_first_estimate=np.median(first),
            worst_from_a_first=max(first),
            from_the_next=np.median(later),
            worst_from_the_next=max(later),
            servo=np.mean(frames[1:]),
            worst_servo=max(frames[1:]),
            first_servo=frames[0],
        )


def reachable(truth, random):
    """Where a random motion of the true grips takes one point, or three if there are two grips.

    Also the largest strain that this motion causes.
    """
    count = len(truth.patches)
    while True:
        moves = [random.uniform(0.01, 0.05) * sideways(random) for _ in range(count)]
        points = [on_the_bar(random, 0.4 if count == 1 else 0) for _ in range(2 * count - 1)]
        try:
            shape = truth.predict(moves, random.uniform(-0.25, 0.25, (count, 3)))
        except SolverError:
            continue
        return Goal(shape.at(points), points), shape.strain


@app.command()
def closed_loop(goals: int = 100, broyden: int = 100, seed: int = 0):
    """Count the goals that are within 1.5 mm after 5 s, with 1 mm of noise on the estimate."""
    steer_to_goals(noisy_truth, freed(load_model("bar")), goals, broyden, seed)


@app.command()
def filmed(free_bar: Path, goals: int = 100, broyden: int = 100, seed: int = 0):
    """The same from images, with no markers. FREE_BAR is the model of recipes/free_bar.yaml."""
    steer_to_goals(from_images, load_model(free_bar), goals, broyden, seed)


def steer_to_goals(source, free_bar, goals, broyden, seed):
    """Give the servo `goals`, and Broyden's the first `broyden` of them. Each miss is logged.

    `source(model, plant, random)` returns the function that gives each estimate and pose.
    """
    for name, model, grips in (("clamped", load_model("bar"), ENDS[:1]), ("free", free_bar, ENDS)):
        ours, truth = holding(model, grips, 0.04), holding(finer(model, 260), grips, 0.04)
        for kind, count in (("fem", goals), ("broyden", broyden)):
            misses = []
            for index in range(count):
                random, plant = np.random.default_rng([seed, index]), Plant(truth)
                goal, strain = reachable(truth, random)
                ties = embed(model.body.mesh, np.array(goal.points))
                servo = Servo(ours, limits=Limits()) if kind == "fem" else Broyden(ties)
                servo.enabled = True
                misses.append(1e3 * run(servo, plant, source(model, plant, random), goal))
                line = f"{name}, {kind}, goal {index}: strain {strain:.2f}, {misses[-1]:.2f} mm"
                print(line, file=sys.stderr)
            if misses:
                met, middle = np.less(misses, 1.5).sum(), np.median(misses)
                show(
                    f"{name}, {kind}", goals=count, met=met, median_mm=middle, worst_mm=max(misses)
                )


@app.command()
def force(runs: int = 8, seconds: float = 3, seed: int = 0):
    """Pull a plain object 50 mm too far, by an uncalibrated camera, and find the true force."""
    for name, most in (("bar", 50.0), ("sponge", 5.0)):
        model = load_model(name)
        points = model.body.mesh.vertices
        outward = np.array([[1.0, 0, 0], [-1, 0, 0]])[: 1 + model.body.is_free]
        grips = (points.min(axis=0) + points.max(axis=0) + outward * np.ptp(points, axis=0)) / 2
        ours, truth = holding(model, grips, 0.04), holding(finer(model, 260), grips, 0.04)
        shares = []
        for index in range(runs):
            random, plant = np.random.default_rng([seed, index]), Plant(truth)
            shift, turn = map(tuple, random.normal(0, [[0.002], [0.005]], (2, 3)))
            faults = {"bench": True, "plain": True, "hand_eye_shift": shift, "hand_eye_turn": turn}
            look, waiting = from_images(model, plant, random, **faults), deque(maxlen=3)
            goal = Goal(grips + 0.05 * normalised(random.normal(outward, 0.1)), grips)
            servo, largest = Servo(ours, limits=Limits(0.3, most), clock=lambda: 0.0), 0.0
            servo.enabled = True
            for _ in range(round(seconds * RATE)):
                waiting.append((*look(), plant.grippers))
                command = servo.update(*waiting[0], goal, 2 / RATE)
                plant.follow(command.twists)
                largest = max(largest, np.linalg.norm(plant.forces, axis=1).max())
            shares.append(largest / most)
            outcome = command.halted or command.limit
            print(f"{name} {index}: {largest:.1f} N, {outcome}", file=sys.stderr)
        show(name, max_force=most, least=min(shares), median=np.median(shares), worst=max(shares))


@app.command()
def nodes(seconds: float = 10):
    """Time the mesh and the twists of the four nodes, before the demo steers and while it does."""
    with Loopback() as graph:
        delays, twists = [], []

        def now():
            return graph.node.get_clock().now().nanoseconds / 1e9

        def on_mesh(cloud):
            delays.append(now() - in_seconds(cloud.header.stamp))

        graph.node.create_subscription(PointCloud2, "displacements", on_mesh, 5)
        graph.node.create_subscription(
            TwistStamped, "gripper_1/twist", lambda _: twists.append(now()), 5
        )
        graph.start("simulator", live=True)
        for name in ("vision", "estimator", "steering"):
            graph.start(name)
        graph.wait_for(lambda: len(delays) > 150)
        for name in ("idle", "steering"):
            if name == "steering":
                demo = [sys.executable, "-m", "deform_estimator.nodes.steering_demo"]
                graph.spawn("demo", [*demo, "--ros-args", "-r", f"__ns:={graph.namespace}"])
                graph.wait_for(lambda: len(twists) > 30)
            del delays[:], twists[:]
            graph.wait_for(lambda end=now() + seconds: now() > end)  # noqa: B008
            show(
                name,
                mesh_hz=len(delays) / seconds,
                mesh_delay_ms=1e3 * np.median(delays),
                twist_hz=len(twists) / seconds,
                longest_twist_gap_ms=1e3 * np.diff(twists).max(initial=0),
            )


if __name__ == "__main__":
    app()
