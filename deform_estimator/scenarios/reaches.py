"""The paths of a named contact: every point of a grid, or random curves through its reach."""

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.body import Body, BoxReach, Contact, SpheroidReach
from deform_estimator.core.dataset import Action
from deform_estimator.core.mesh import normalised
from deform_estimator.errors import RecipeError
from deform_estimator.geometry.sampling import axes_across
from deform_estimator.scenarios.motions import (
    arm_to,
    ball_curve,
    bend_turns,
    box_curve,
    nearest_motion,
    rise,
)
from deform_estimator.scenarios.paths import Finger, Path, varied

MOST_GRID_POINTS = 5_000_000
_STEPS = 16
_ROUNDING = 1e-6
_WITH_THE_BEND = 0.5  # of the paths; the others turn whatever their move
_WOBBLE = 0.15


def grid_paths(body: Body, patch: int, random: np.random.Generator) -> list[Path]:
    """Return the contact's whole grid, in straight paths that lead away from the unloaded shape."""
    contact = body.contacts[patch]
    centre = body.mesh.vertices[contact.vertices].mean(axis=0)
    paths = []
    for line in _grid_lines(body, contact):
        turns = np.zeros(line.shape)
        if contact.rotation > 0:
            ends = normalised(random.normal(size=(2, 3))) * random.random((2, 1)) ** (1 / 3)
            turns = contact.rotation * np.linspace(ends[0], ends[1], len(line))
        finger = Finger(contact.vertices, centre, np.hstack([line, turns]))
        paths.append(Path(patch, Action.NAMED, varied(body, random), (finger,), on_grid=True))
    if not paths:
        raise RecipeError(f"contacts.{contact.name}.reach holds no point of its grid")
    return paths


def random_paths(
    body: Body, patch: int, samples: int, rest: Floats, random: np.random.Generator
) -> list[Path]:
    """Return curves of `samples` samples in all, which start near `rest` (vertices, 3)."""
    contact = body.contacts[patch]
    reach, points = contact.reach, body.mesh.vertices[contact.vertices]
    start = nearest_motion(points, rest[contact.vertices])
    sag_turn = normalised(start[3:]) * min(float(np.linalg.norm(start[3:])), contact.rotation)
    arm = arm_to(body, contact.vertices)
    paths = []
    for done in range(0, samples, _STEPS):
        if isinstance(reach, BoxReach):
            moves = box_curve(random, _STEPS, start[:3], reach.lower, reach.upper)
        else:
            radii = np.array([reach.along, reach.across, reach.across])
            axes = radii[:, None] * _frame(body, contact)
            towards = None if reach.towards is None else axes @ reach.towards
            moves = ball_curve(random, _STEPS, towards=towards) @ axes
        turns = contact.rotation * random.random() ** 0.5 * ball_curve(random, _STEPS)
        if contact.rotation > 0 and random.random() < _WITH_THE_BEND:
            turns = _within(bend_turns(arm, moves, random) + _WOBBLE * turns, contact.rotation)
        else:
            turns += (1 - rise(_STEPS)) * sag_turn
        motions = np.hstack([moves, turns])[1 : samples - done + 1]
        finger = Finger(contact.vertices, points.mean(axis=0), motions)
        paths.append(Path(patch, Action.NAMED, varied(body, random), (finger,)))
    return paths


def _within(turns: Floats, limit: float) -> Floats:
    """Scale a path's `turns` (s, 3) as a whole, so that it stays smooth."""
    return turns * limit / max(limit, float(np.linalg.norm(turns, axis=1).max()))


def _frame(body: Body, contact: Contact) -> Floats:
    """Return three unit rows: along the line from the clamp to the contact, and across it."""
    arm = arm_to(body, contact.vertices)
    if np.linalg.norm(arm) < _ROUNDING * body.mesh.size:
        raise RecipeError(
            f"contacts.{contact.name} has the same centre as the clamp, so a spheroid has no "
            "direction. Give its reach as a box."
        )
    along = normalised(arm)
    return np.vstack([along, axes_across(along)])


def _grid_lines(body: Body, contact: Contact) -> list[Floats]:
    """Return the grid's moves as half lines (s, 3) along its longest axis, neighbours in turn."""
    reach = contact.reach
    spacing = float(reach.spacing or np.inf)
    if isinstance(reach, BoxReach):
        counts = np.floor((reach.upper - reach.lower) / spacing + _ROUNDING) + 1
        first = reach.lower
    else:
        radii = np.array([reach.along, reach.across, reach.across])
        half = np.floor(radii / spacing + _ROUNDING)
        counts, first = 2 * half + 1, -half * spacing
    if counts.prod() > MOST_GRID_POINTS:
        raise RecipeError(
            f"contacts.{contact.name}.reach has a grid of {counts.prod():.3g} points, and the "
            f"limit is {MOST_GRID_POINTS:,}. Use a wider spacing."
        )
    grid = first + spacing * np.moveaxis(np.indices(tuple(counts.astype(int))), 0, -1)
    grid = grid.transpose(*np.argsort(counts, kind="stable"), 3).copy()
    grid[1::2] = grid[1::2, ::-1].copy()
    lines = grid.reshape(-1, grid.shape[2], 3)
    inside = np.ones(lines.shape[:2], dtype=bool)
    if isinstance(reach, SpheroidReach):
        inside = np.sum((lines / np.maximum(radii, spacing / 2)) ** 2, axis=2) <= 1 + _ROUNDING
        lines = lines @ _frame(body, contact)
        if reach.towards is not None:
            inside &= lines @ normalised(reach.towards) > _ROUNDING * spacing
    halves = []
    for line in (line[kept] for line, kept in zip(lines, inside, strict=True) if kept.any()):
        nearest = int(np.linalg.norm(line, axis=1).argmin())
        backward, forward = line[:nearest][::-1], line[nearest:]
        halves += [line[::-1]] if len(forward) == 1 else [forward, backward]
    return [half for half in halves if len(half)]
