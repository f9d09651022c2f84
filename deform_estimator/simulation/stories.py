"""The motions that a model plays by itself, from the FEM paths that it carries.

A clamped object is grasped, moved out and back, and let go, along paths that training never saw.
A free one lies on a table, and is squeezed, lifted, carried, put down and let go.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.spatial import ConvexHull

from deform_estimator.core.arrays import Floats
from deform_estimator.core.body import Body
from deform_estimator.core.dataset import Action, Samples
from deform_estimator.core.mesh import Surface, TetMesh, normalised
from deform_estimator.core.model import Model
from deform_estimator.core.observation import Jaws
from deform_estimator.core.pose import Pose
from deform_estimator.errors import DeformError
from deform_estimator.geometry.rays import cast
from deform_estimator.simulation.grippers import Hold, hold_at, pad_side, take_hold
from deform_estimator.simulation.motion import Moment, Move, Script, ease, rigid_motion
from deform_estimator.simulation.props import table_axes

CARRY_SPEED = 0.2  # m/s, for an object of 150 mm or more
LIFTS = (0.01, 0.04, 0.12, 0.35)  # the heights at which a lift is solved, in the body's size
_MOST_PATHS = 24


@lru_cache(maxsize=4)  # it takes as long as ten frames
def default_motion(model: Model, seed: int = 0) -> Script:
    """Return what a mock stream of the model shows, unless it is given another motion."""
    body, samples = model.body, model.unseen
    if body.is_free:
        shapes = body.mesh.vertices + samples.displacements[samples.action == Action.SHOWN]
        if len(shapes) > len(LIFTS):
            return squeeze_and_carry(body, shapes)
    elif paths := grasp_paths(model, seed):
        rest, moves = body.mesh.vertices + model.rest, []
        for path in paths:
            shapes = np.concatenate([[rest], body.mesh.vertices + path.displacements])
            hold = hold_at(body.mesh, path.contact[0])
            moves += out_and_back([Moment(s, (hold.jaws_on(s),)) for s in shapes], body.mesh)
        return Script(body.mesh, moves, downward(body))
    raise DeformError(f"the model {model.name} holds no unseen path to play; build it anew")


def grasp_paths(model: Model, seed: int) -> list[Samples]:
    """Return up to 24 of the larger half of a model's unseen grasps. Without grasps, any paths."""
    samples = model.unseen
    for action in (Action.GRASP, Action.NAMED):
        if (samples.action == action).any():
            samples = samples.take(samples.action == action)
            break
    paths = [samples.take(samples.path == path) for path in np.unique(samples.path)]
    paths.sort(key=lambda path: -float(np.linalg.norm(path.displacements[-1] - model.rest)))
    order = np.random.default_rng(seed).permutation((len(paths) + 1) // 2)
    return [paths[index] for index in order[:_MOST_PATHS]]


def downward(body: Body) -> Floats:
    """Return gravity's direction (3,) in a body's frame; a free body lies on a stable face."""
    down = normalised(body.gravity) if body.gravity.any() else np.array([0.0, 0.0, -1.0])
    if not body.is_free:
        return down
    # The face of the hull that is nearest to the centre of mass is stable. Ties go to `down`.
    faces = ConvexHull(body.mesh.vertices - body.mesh.centroid).equations
    lowest: Floats = faces[np.argmax(faces[:, 3] * (1 - 0.01 * faces[:, :3] @ down)), :3]
    return lowest


def hold_from_above(body: Body) -> Hold:
    """Return a hold across the middle of a free body that lies on the table."""
    mesh = body.mesh
    _, across, up = table_axes(mesh.vertices, downward(body))
    centres = mesh.vertices[mesh.tets].mean(axis=1)
    middle = mesh.centroid
    surface = Surface(mesh.vertices, mesh.triangles)
    entry, leave = (cast(surface, middle, up, out).distances[0] for out in (False, True))
    if not leave < entry:  # the centre of a ring or an arch is not inside it
        middle = centres[np.linalg.norm(centres - middle, axis=1).argmin()]
    return take_hold(mesh, middle, -up, across)


def squeeze_and_carry(body: Body, shapes: Floats) -> Script:
    """Return the story of a free body, there and back.

    Its `shapes` (s, n, 3) go from lying untouched to squeezed, and end with one for each lift.
    """
    mesh, down, hold = body.mesh, downward(body), hold_from_above(body)
    moments = [Moment(shape, (hold.jaws_on(shape),)) for shape in shapes]
    closing, rising = moments[: -len(LIFTS)], moments[-len(LIFTS) - 1 :]
    arrive = _arrival(closing[0], mesh, 0.8)
    pick = [Move(0.6, arrive.moments[:1]), arrive, Move(1.0, closing), Move(0.3, closing[-1:])]
    pick.append(Move(0.8, rising))
    shift = rigid_motion(mesh.size * table_axes(mesh.vertices, down)[0])
    there = [Move(move.seconds, [m.moved(shift) for m in move.moments]) for move in pick]
    cruise = 0.5
    top_speed = (ease(0.6, cruise) - ease(0.4, cruise)) / 0.2  # over the mean speed
    seconds = top_speed * max(mesh.size, 0.15) / CARRY_SPEED
    carry = Move(seconds, [rising[-1], rising[-1].moved(shift)], cruise)
    out = [*pick, carry, *_undo(there[1:])]
    return Script(mesh, [*out, there[0], *_undo(out[1:])], down, lies=True)


def out_and_back(moments: Sequence[Moment], mesh: TetMesh, seconds: float = 1.5) -> list[Move]:
    """Return the grippers' arrival, a passage through `moments`, a pause, and all that undone."""
    out = [_arrival(moments[0], mesh, 0.5), Move(seconds, moments)]
    return [*out, Move(1.0, moments[-1:]), *_undo(out)]


def _undo(moves: Sequence[Move]) -> list[Move]:
    return [move.backward() for move in moves[::-1]]


def _arrival(moment: Moment, mesh: TetMesh, seconds: float) -> Move:
    """Return the move in which the grippers come from afar, open, and close until they touch."""

    def back(distance: float) -> Moment:
        offset = Pose(translation=np.array([0, 0, -distance]))
        opened = (
            Jaws(g.name, g.pose @ offset, g.opening + pad_side(mesh)) for g in moment.grippers
        )
        return Moment(moment.vertices, tuple(opened))

    return Move(seconds, [back(1.3 * mesh.size), back(0.0), moment])
