"""The paths of `contacts: anywhere`: grasps, pushes, pulls, turns and pinches, and no touch."""

import numpy as np

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.body import Body
from deform_estimator.core.dataset import Action
from deform_estimator.core.mesh import normalised
from deform_estimator.geometry.sampling import axes_across
from deform_estimator.scenarios.motions import arm_to, ball_curve, bend_turns, rise
from deform_estimator.scenarios.paths import STEPS, Finger, Path, varied
from deform_estimator.scenarios.places import FINGER_RADIUS, Place, find_places

GRASP_ACROSS, GRASP_ALONG = 0.3, 0.05  # of the distance from the clamp's centre
_OTHER_ACTIONS = (Action.PUSH, Action.PULL, Action.TURN, Action.PINCH)
_SAMPLES_PER_UNTOUCHED = 200


def anywhere_paths(body: Body, samples: int, random: np.random.Generator) -> list[Path]:
    """Return paths of `samples` samples in all. Every other one is a grasp."""
    untouched = -(-samples // _SAMPLES_PER_UNTOUCHED)
    whole, remainder = divmod(samples - untouched, STEPS)
    lengths = [STEPS] * whole + [remainder] * (remainder > 0)
    places = find_places(body, max(1, len(lengths) // 2), random)
    paths = []
    for index, length in enumerate(lengths):
        round_, patch = divmod(index // 2, len(places))
        place = places[patch]
        action = _OTHER_ACTIONS[(round_ + patch) % 4] if index % 2 else Action.GRASP
        if action == Action.PINCH and len(place.opposite) == 0:
            action = Action.PUSH
        fingers = tuple(
            Finger(vertices, body.mesh.vertices[vertices].mean(axis=0), motions[1 : length + 1])
            for vertices, motions in _touch(body, place, action, random)
        )
        paths.append(Path(patch, action, varied(body.material, random), fingers))
    return paths + [Path(-1, Action.ALONE, varied(body.material, random)) for _ in range(untouched)]


def _touch(
    body: Body, place: Place, action: Action, random: np.random.Generator
) -> list[tuple[Ints, Floats]]:
    """Return each finger's vertices and its motions (STEPS + 1, 6), which start from zero."""
    vertices = body.mesh.vertices
    wobble = 0.1 * ball_curve(random, STEPS)
    if action == Action.GRASP:
        arm = arm_to(body, place.grasped)
        return [(place.grasped, _grasp(arm, random) + np.hstack([0 * wobble, wobble]))]
    if action == Action.TURN:
        angle = min(0.6, 1.5 * place.gap / body.mesh.size)
        turn = angle * ball_curve(random, STEPS)
        return [(place.grasped, np.hstack([0.3 * place.gap * wobble, turn]))]
    strength = random.uniform(0.5, 1) * rise(STEPS)
    if action == Action.PINCH:
        span = vertices[place.opposite].mean(axis=0) - vertices[place.finger].mean(axis=0)
        depth = min(0.12 * float(np.linalg.norm(span)), 0.5 * FINGER_RADIUS * body.mesh.size)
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
