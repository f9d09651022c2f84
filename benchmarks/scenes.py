"""Scripted scenes whose truth shares neither mesh nor Poisson's ratio with the model.

    stream = scene("grasps", load_model("bar"), StreamSettings(bench=True))

Solving a scene takes up to minutes, so it is kept in the folder $DEFORM_TRUTH, or out/truth.
Run this file to solve scenes ahead, and to save a strip of pictures of each.
"""

import hashlib
import os
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
import typer

from deform_estimator.core.files import whole_file
from deform_estimator.core.mesh import TetMesh, normalised, tet_volumes
from deform_estimator.core.observation import Jaws
from deform_estimator.core.pose import Pose
from deform_estimator.core.storage import load_model
from deform_estimator.errors import SolverError
from deform_estimator.fem.solver import Solver
from deform_estimator.geometry.sampling import spread_out
from deform_estimator.simulation.grippers import hold_at, take_hold
from deform_estimator.simulation.motion import Moment, Move, Script, rigid_motion
from deform_estimator.simulation.physics import HeldBody, end_holds, squeeze_and_lift
from deform_estimator.simulation.props import table_axes
from deform_estimator.simulation.settings import StreamSettings
from deform_estimator.simulation.stories import downward, out_and_back, squeeze_and_carry
from deform_estimator.simulation.stream import MockStream

EDGES = list(combinations(range(4), 2))
# Of a tetrahedron's corners 0 to 3 and its edges' middles 4 to 9: four tips, then an octahedron.
TIPS = [[0, 4, 5, 6], [1, 4, 7, 8], [2, 5, 7, 9], [3, 6, 8, 9]]
DIAGONALS = {(4, 9): (5, 6, 8, 7), (5, 8): (4, 6, 9, 7), (6, 7): (4, 5, 9, 8)}


def finer(body):
    """Return the body with each tetrahedron cut in eight, and Poisson's ratio changed by 0.05.

    The coarse vertices keep their numbers.
    """
    mesh, count = body.mesh, len(body.mesh.vertices)
    pairs = np.sort(mesh.tets[:, EDGES], axis=2).reshape(-1, 2)
    edges, middles = np.unique(pairs, axis=0, return_inverse=True)
    vertices = np.concatenate([mesh.vertices, mesh.vertices[edges].mean(axis=1)])
    nodes = np.hstack([mesh.tets, count + middles.reshape(-1, 6)])
    ends = vertices[nodes[:, list(DIAGONALS)]]
    shortest = np.linalg.norm(ends[:, :, 0] - ends[:, :, 1], axis=2).argmin(axis=1)
    cuts = [TIPS + [[*d, r[i - 1], r[i]] for i in range(4)] for d, r in DIAGONALS.items()]
    tets = nodes[np.arange(len(nodes))[:, None, None], np.array(cuts)[shortest]].reshape(-1, 4)
    flipped = tet_volumes(vertices, tets) < 0
    tets[flipped] = tets[flipped][:, [1, 0, 2, 3]]

    def with_middles(chosen):
        return np.append(chosen, count + np.flatnonzero(np.isin(edges, chosen).all(axis=1)))

    def other(material):
        ratio = material.poisson_ratio
        return replace(material, poisson_ratio=ratio + (0.05 if ratio < 0.42 else -0.05))

    regions = tuple(
        replace(r, tets=(8 * r.tets[:, None] + np.arange(8)).ravel(), material=other(r.material))
        for r in body.regions
    )
    return replace(
        body,
        mesh=TetMesh(vertices, tets, skin=mesh.skin),
        material=other(body.material),
        fixed=with_middles(body.fixed),
        supported=with_middles(body.supported),
        regions=regions,
        contacts=(),
    )


def shifted(jaws, shift, turn=(0, 0, 0)):
    """Return the gripper moved, and turned about its own origin."""
    return Jaws(
        jaws.name,
        Pose(
            rigid_motion(shift, turn).rotation @ jaws.pose.rotation, jaws.pose.translation + shift
        ),
        jaws.opening,
    )


def passage(solver, holds, places, steps=4, seconds=1.5):
    """Return the moves that take the grippers to `places(share, *taken)` and back."""
    rig = HeldBody(solver, holds)
    moments = [rig.move(places(share, *rig.taken)) for share in np.linspace(0, 1, steps + 1)]
    return out_and_back(moments, solver.body.mesh, seconds)


def with_the_bend(body, move):
    """Return `places` for one gripper that moves, and turns about as the end of a beam would."""

    def places(share, jaws):
        arm = jaws.pose.translation - body.mesh.vertices[body.fixed].mean(axis=0)
        turn = share * 1.3 * np.cross(arm, move) / (arm @ arm)
        shortening = 0.6 * share**2 * np.square(np.cross(arm, move)).sum() / (arm @ arm) ** 2
        return [shifted(jaws, share * move - shortening * arm, turn)]

    return places


def across_at(body, share):
    """Return a hold from above, at a share of the body's length."""
    along, across, up = table_axes(body.mesh.vertices, downward(body))
    lengths, middle = body.mesh.vertices @ along, body.mesh.vertices.mean(axis=0)
    point = middle + (lengths.min() + share * np.ptp(lengths) - middle @ along) * along
    return take_hold(body.mesh, point, -up, across)


def hold_near(mesh, point):
    """Return a hold on the bulk of the body near `point`, and not on a thin tip that ends there."""
    near = np.linalg.norm(mesh.vertices - point, axis=1) < 0.2 * mesh.size
    return hold_at(mesh, mesh.vertices[near].mean(axis=0))


def grasps(body, count=4):
    """A clamped body is grasped at far places, and moved sideways by a quarter of their reach."""
    mesh, solver, random = body.mesh, Solver(body), np.random.default_rng(0)
    arms = mesh.vertices[mesh.surface_vertices] - mesh.vertices[body.fixed].mean(axis=0)
    lengths = np.linalg.norm(arms, axis=1)
    far = np.flatnonzero(lengths > 0.65 * lengths.max())
    moves = []
    for place in far[spread_out(arms[far], count)]:
        hold = hold_near(mesh, mesh.vertices[mesh.surface_vertices[place]])
        arm = hold.jaws.pose.translation - mesh.vertices[body.fixed].mean(axis=0)
        move = 0.25 * np.linalg.norm(arm) * normalised(np.cross(arm, random.normal(size=3)))
        with suppress(SolverError):  # a grasp that buckles the object is left out
            moves += passage(solver, [hold], with_the_bend(body, move), steps=3)
    return moves


def carry(body):
    """A free body is squeezed by 30 %, lifted, carried at 0.2 m/s, put down and let go."""
    return squeeze_and_carry(body, body.mesh.vertices + squeeze_and_lift(body)).moves


def bend_and_twist(body):
    """A free bar between two grippers is bent by 90 degrees, and twisted by 45."""
    along, across, up = table_axes(body.mesh.vertices, downward(body))

    def places(share, first, second):
        half = np.linalg.norm(second.pose.translation - first.pose.translation) / 2
        angle = share * np.pi / 4
        inward = half * (1 - np.sinc(angle / np.pi))
        drop = half * np.sin(angle / 2) * np.sinc(angle / 2 / np.pi)
        return [
            shifted(
                shifted(jaws, np.zeros(3), side * share * np.pi / 8 * along),
                -side * inward * along - drop / 2 * up,
                side * angle * across,
            )
            for side, jaws in ((-1, first), (1, second))
        ]

    return passage(Solver(body), end_holds(body), places, steps=8, seconds=2.5)


def pinch(body):
    """Each finger of a gripper dents a clamped bar by 6 mm, between the shipped bar's markers."""
    return passage(
        Solver(body),
        [across_at(body, 0.6)],
        lambda share, jaws: [replace(jaws, opening=jaws.opening - share * 0.012)],
    )


def opposed(body):
    """Two grippers move a clamped bar by 20 mm in opposite directions."""
    move = 0.02 * downward(body)
    return passage(
        Solver(body),
        [across_at(body, 0.55), *end_holds(body)],
        lambda share, first, second: [shifted(first, share * move), shifted(second, -share * move)],
    )


def lobe(body):
    """The liver's left lobe, which lies towards -x, is lifted by 25 mm. More inverts it."""
    hold = hold_near(body.mesh, body.mesh.vertices[body.mesh.vertices[:, 0].argmin()])
    lift = -0.025 * downward(body)
    return passage(Solver(body), [hold], lambda share, jaws: [shifted(jaws, share * lift)])


def upside_down(body):
    """A free body, held at one end, is turned upside down about its length."""
    along = table_axes(body.mesh.vertices, downward(body))[0]
    return passage(
        Solver(body),
        end_holds(body)[1:],
        lambda share, jaws: [shifted(jaws, np.zeros(3), share * np.pi * along)],
        steps=12,
        seconds=2.5,
    )


SCENES = {
    each.__name__: each
    for each in (grasps, carry, bend_and_twist, pinch, opposed, lobe, upside_down)
}


def truth(name, body):
    """Return a scene's motion for a model's body, from its file if it was solved before."""
    fine = finer(body)
    facts = body.mesh.vertices, body.mesh.tets, body.fixed, body.gravity
    numbers = np.concatenate([np.ravel(fact) for fact in facts]).round(7) + 0.0
    materials = [(m.young_modulus, m.poisson_ratio, m.density) for m in body.materials]
    digest = hashlib.sha256(np.append(numbers, materials).tobytes()).hexdigest()[:10]
    path = Path(os.environ.get("DEFORM_TRUTH", "out/truth")) / f"{name}-{digest}.npz"
    if not path.exists():
        save_moves(SCENES[name](fine), path)
    return Script(fine.mesh, load_moves(path), downward(body), lies=name == "carry")


def scene(name, model, settings=None):
    """Return the stream of a scene, which shows the grippers that move the object."""
    settings = replace(settings or StreamSettings(), passing=False)
    return MockStream(model, settings, truth(name, model.body))


def save_moves(moves, path):
    arrays = {"timing": [(move.seconds, move.cruise) for move in moves]}
    for number, move in enumerate(moves):
        arrays[f"shapes{number}"] = [moment.vertices for moment in move.moments]
        arrays[f"grippers{number}"] = [
            [[*g.pose.rotation.ravel(), *g.pose.translation, g.opening] for g in moment.grippers]
            for moment in move.moments
        ]
    with whole_file(path) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)


def load_moves(path):
    def moment(shape, rows):
        return Moment(
            shape, tuple(Jaws("gripper", Pose(r[:9].reshape(3, 3), r[9:12]), r[12]) for r in rows)
        )

    with np.load(path) as arrays:
        return [
            Move(seconds, list(map(moment, arrays[f"shapes{n}"], arrays[f"grippers{n}"])), cruise)
            for n, (seconds, cruise) in enumerate(arrays["timing"])
        ]


def main(model: str, names: list[str], pictures: Path = Path("out")) -> None:
    """Solve the scenes `names` for `model`, and save eight frames of each."""
    for name in names:
        stream = scene(name, load_model(model))
        frames = [stream.frame(round((i + 0.5) * stream.cycle / 8)).image for i in range(8)]
        sheet = np.vstack([np.hstack(frames[:4]), np.hstack(frames[4:])])
        with whole_file(pictures / f"{stream.model.name}_{name}.png") as draft:
            draft.write_bytes(cv2.imencode(".png", sheet)[1].tobytes())


if __name__ == "__main__":
    typer.run(main)
