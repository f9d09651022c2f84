"""The paths of a clamped body that may be touched anywhere, by one gripper or by two."""

from dataclasses import dataclass
from itertools import cycle

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.body import Body
from deform_estimator.core.dataset import Action
from deform_estimator.core.mesh import Surface, area_normals, normalised
from deform_estimator.errors import ShapeError
from deform_estimator.geometry.rays import cast
from deform_estimator.geometry.sampling import axes_across, spread_out
from deform_estimator.scenarios.folds import Folds
from deform_estimator.scenarios.motions import (
    arm_to,
    ball_curve,
    bend_turns,
    rise,
    swinging_gravity,
)
from deform_estimator.scenarios.paths import STEPS, Path, finger_on, varied
from deform_estimator.scenarios.rods import rod_motions

GRASP_ACROSS, GRASP_ALONG = 0.3, 0.05  # of the distance from the clamp's centre
_PATHS_A_PLACE = 5  # the first two are grasps, and the others take the other actions in turn
_OTHER_ACTIONS = (
    *(Action.PAIR, Action.PUSH, Action.BEND, Action.TILT, Action.PULL, Action.PAIR),
    *(Action.TURN, Action.COMBINED, Action.PINCH, Action.PAIR, Action.TILT),
)
_PAIR_REACH = 0.2  # of the gap between two grasps, or between one of them and the clamp
_GRASP_RADII, _FINGER_RADIUS = (0.06, 0.14), 0.06  # of the body's size
_ROUNDS = 4  # over the faces, with grippers of other sizes
_NEAREST_GAP = 0.18  # of the largest gap between the surface and the clamp


@dataclass(frozen=True, eq=False)
class Place:
    """A point of the surface, and the vertices that each kind of touch there holds."""

    centre: Floats
    normal: Floats  # outward
    gap: float  # to the nearest fixed vertex
    grasped: Ints
    finger: Ints
    opposite: Ints  # a second finger across the body; empty where there is no room for one


class ClampedScenarios:
    """Draws about `count` paths of one clamped body."""

    def __init__(self, body: Body, count: int, random: np.random.Generator) -> None:
        self._body, self._random, self._others = body, random, cycle(_OTHER_ACTIONS)
        self._places = _find_places(body, -(-count // _PATHS_A_PLACE), random)
        self._folds = Folds(body, random)

    def path(self, number: int) -> Path:
        """Return a random path, whose place and action are the next in turn."""
        body, random = self._body, self._random
        patch = number // _PATHS_A_PLACE % len(self._places)
        place, gravity = self._places[patch], None
        action = Action.GRASP if number % _PATHS_A_PLACE < 2 else next(self._others)
        if fingers := self._folds.in_place_of(action):
            return Path(patch, Action.BEND, varied(body, random), fingers)
        if action == Action.PINCH and len(place.opposite) == 0:
            action = Action.PUSH
        if action == Action.TILT and not can_tilt(body):
            action = Action.GRASP
        if action == Action.TILT:
            gravity = swinging_gravity(random, STEPS, body.gravity)
            touches = _touch(body, place, Action.GRASP, random) if random.random() < 0.3 else []
        elif action == Action.PAIR and (other := self._apart_from(place)):
            touches = _pair(body, place, other, random)
        else:
            action = Action.GRASP if action == Action.PAIR else action
            touches = _touch(body, place, action, random)
        fingers = tuple(finger_on(body, held, motions[-STEPS:]) for held, motions in touches)
        return Path(patch, action, varied(body, random), fingers, gravity)

    def _apart_from(self, place: Place) -> Place | None:
        """Return a random place that leaves room between its grasp and that of `place`."""
        for index in self._random.permutation(len(self._places))[:20]:
            other = self._places[int(index)]
            if _gap(self._body, place, other) > 0.15 * self._body.mesh.size:
                return other
        return None


def can_tilt(body: Body) -> bool:
    """Return whether turning the clamp over changes the shape, and leaves no support behind."""
    return not body.is_free and bool(body.gravity.any()) and len(body.supported) == 0


def _find_places(body: Body, count: int, random: np.random.Generator) -> list[Place]:
    """Return up to `count` places, spread evenly. No two grasp the same vertices."""
    mesh = body.mesh
    centres = mesh.vertices[mesh.triangles].mean(axis=1)
    normals = normalised(area_normals(mesh.vertices, mesh.triangles))
    gaps = KDTree(mesh.vertices[body.fixed]).query(mesh.vertices)[0]
    face_gaps = gaps[mesh.triangles].min(axis=1)
    if face_gaps.max() == 0:
        raise ShapeError(
            "every face of the surface touches the clamp, so there is no place for a contact. "
            "Shrink the fixed region, or ask for more vertices."
        )
    nearest = _NEAREST_GAP * face_gaps.max()
    surface = np.isin(np.arange(len(gaps)), mesh.surface_vertices)

    def around(face: int, radius: float) -> Ints:
        near = np.linalg.norm(mesh.vertices - centres[face], axis=1) < radius * mesh.size
        near &= surface & (gaps >= 0.75 * face_gaps[face])
        return np.union1d(np.flatnonzero(near), mesh.triangles[face])

    places: dict[bytes, Place] = {}
    faces = np.flatnonzero(face_gaps >= nearest)
    faces = faces[
        spread_out(centres[faces], min(count, len(faces)), int(random.integers(len(faces))))
    ]
    exits = cast(
        Surface(mesh.vertices, mesh.triangles), centres[faces], -normals[faces], leaving=True
    )
    opposites = dict(zip(faces, exits.faces, strict=True))
    for face in np.tile(faces, _ROUNDS):
        if len(places) == count:
            break
        grasped, finger = around(face, random.uniform(*_GRASP_RADII)), around(face, _FINGER_RADIUS)
        opposite = finger[:0]
        across = int(opposites[face])
        if across >= 0 and face_gaps[across] >= nearest:
            opposite = around(across, _FINGER_RADIUS)
        if np.isin(opposite, finger).any():
            opposite = finger[:0]
        gap = float(gaps[grasped].min())
        place = Place(centres[face], normals[face], gap, grasped, finger, opposite)
        places.setdefault(grasped.tobytes(), place)
    return list(places.values())


def _gap(body: Body, first: Place, second: Place) -> float:
    points = body.mesh.vertices
    return float(cdist(points[first.grasped], points[second.grasped]).min())


def _pair(
    body: Body, first: Place, second: Place, random: np.random.Generator
) -> list[tuple[Ints, Floats]]:
    """Return two grasps, which move in opposite directions on half of the paths."""
    curves = [ball_curve(random, STEPS) for _ in range(2)]
    if random.random() < 0.5:
        curves[1] = 0.3 * curves[1] - curves[0]
    touches = []
    for place, curve in zip((first, second), curves, strict=True):
        along = normalised(arm_to(body, place.grasped))
        across = curve - 0.75 * np.outer(curve @ along, along)
        moves = _PAIR_REACH * min(place.gap, 1.5 * _gap(body, first, second)) * across
        touches.append((place.grasped, np.hstack([moves, 0.3 * ball_curve(random, STEPS)])))
    return touches


def _touch(
    body: Body, place: Place, action: Action, random: np.random.Generator
) -> list[tuple[Ints, Floats]]:
    """Return each finger's vertices and its motions, of which the last STEPS count."""
    vertices = body.mesh.vertices
    wobble = 0.1 * ball_curve(random, STEPS)
    if action == Action.GRASP:
        arm = arm_to(body, place.grasped)
        return [(place.grasped, _grasp(arm, random) + np.hstack([0 * wobble, wobble]))]
    if action in (Action.BEND, Action.COMBINED):
        jaws = np.union1d(place.grasped, place.opposite)
        return [(jaws, rod_motions(body.mesh, body.fixed, jaws, action, STEPS, random))]
    if action == Action.TURN:
        angle = min(0.6, 1.5 * place.gap / body.mesh.size)
        turn = angle * ball_curve(random, STEPS)
        return [(place.grasped, np.hstack([0.3 * place.gap * wobble, turn]))]
    strength = random.uniform(0.5, 1) * rise(STEPS)
    if action == Action.PINCH:
        span = vertices[place.opposite].mean(axis=0) - vertices[place.finger].mean(axis=0)
        depth = min(0.12 * float(np.linalg.norm(span)), 0.5 * _FINGER_RADIUS * body.mesh.size)
        squeeze, carry = depth * strength * normalised(span), 0.5 * place.gap * wobble
        return [
            (place.finger, np.hstack([carry + squeeze, 0 * wobble])),
            (place.opposite, np.hstack([carry - squeeze, 0 * wobble])),
        ]
    direction = normalised(place.normal + 0.3 * random.normal(size=3).clip(-2, 2))
    depth = (-0.12 if action == Action.PUSH else 0.15) * place.gap
    return [(place.finger, np.hstack([depth * strength * direction, wobble]))]


def _grasp(arm: Floats, random: np.random.Generator) -> Floats:
    """Return motions across and along `arm`, the line from the clamp, that turn with the bend."""
    length, along = np.linalg.norm(arm), normalised(arm)
    across = GRASP_ACROSS * ball_curve(random, STEPS, axes=2) @ axes_across(along)
    stretch = GRASP_ALONG * random.uniform(-1, 1) * rise(STEPS) ** 2 * along
    moves = length * (across + stretch)
    return np.hstack([moves, bend_turns(arm, moves, random)])
