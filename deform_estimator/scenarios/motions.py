"""Rigid motions of a patch, and the smooth random curves that they follow."""

import numpy as np

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.body import Body
from deform_estimator.core.mesh import normalised

GRAVITY = 9.81


def nearest_motion(points: Floats, moves: Floats) -> Floats:
    """Return the motion (6,) about their centre that best explains small `moves` (p, 3)."""
    arms = points - points.mean(axis=0)
    inertia = np.sum(arms**2) * np.eye(3) - arms.T @ arms
    turn = np.linalg.lstsq(inertia, np.cross(arms, moves).sum(axis=0), rcond=1e-9)[0]
    return np.concatenate([moves.mean(axis=0), turn])


def arm_to(body: Body, vertices: Ints) -> Floats:
    """Return the line (3,) from the clamp's centre to that of `vertices`."""
    points = body.mesh.vertices
    arm: Floats = points[vertices].mean(axis=0) - points[body.fixed].mean(axis=0)
    return arm


def bend_turns(arm: Floats, moves: Floats, random: np.random.Generator) -> Floats:
    """Return turns (s, 3) that go with `moves` (s, 3) at the end of `arm`, the line from the clamp.

    The end of a cantilever under a point load turns by 1.5 times its deflection over its length.
    """
    return random.uniform(0.75, 1.75) * np.cross(arm, moves) / max(float(arm @ arm), 1e-30)


def times(steps: int) -> Floats:
    """Return the shares (steps + 1, 1) of a path, from 0 to 1."""
    return np.linspace(0, 1, steps + 1)[:, None]


def rise(steps: int) -> Floats:
    """Return a curve (steps + 1, 1) from 0 to 1 that slows, as outer shapes need more samples."""
    curve: Floats = np.sin(np.pi / 2 * times(steps))
    return curve


def ball_curve(
    random: np.random.Generator, steps: int, axes: int = 3, towards: Floats | None = None
) -> Floats:
    """Return a curve (steps + 1, axes) that bends outward from the centre of the unit ball.

    It stays at an acute angle to `towards`.
    """
    ends = normalised(random.normal(size=(2, axes)))
    if towards is not None:
        ends *= np.where(ends @ towards < 0, -1, 1)[:, None]
    if ends[0] @ ends[1] < 0:  # A turn of over a right angle would be too sharp to extrapolate.
        ends[1] = normalised(ends[0] + ends[1])
    directions = normalised(ends[0] + times(steps) * (ends[1] - ends[0]))
    return float(random.uniform(0.7, 1)) * rise(steps) * directions


def box_curve(
    random: np.random.Generator, steps: int, start: Floats, lower: Floats, upper: Floats
) -> Floats:
    """Return a Lissajous curve (steps + 1, 3) in a box, from its nearest point to `start`."""
    middle, half = (upper + lower) / 2, (upper - lower) / 2
    phase = np.arcsin(np.clip((start - middle) / np.where(half > 0, half, 1), -1, 1))
    sweep = random.uniform(-np.pi, np.pi, size=3)
    curve: Floats = middle + half * np.sin(phase + sweep * times(steps))
    return curve


def swinging_gravity(random: np.random.Generator, steps: int, start: Floats) -> Floats:
    """Return gravity (steps, 3) on its way from `start` (3,) to its full strength from any side."""
    strength = float(np.linalg.norm(start)) or GRAVITY
    directions = normalised(ball_curve(random, steps)[1:])
    gravity: Floats = start + rise(steps)[1:] * (strength * directions - start)
    return gravity
