"""Following a smooth path: cheaply where that works, and by Newton's method where it does not.

Each sample is predicted from the MEMORY shapes before it, by weights (s, MEMORY). The latest shape
comes last, and the path's start stands in for any before it. A row of zeros predicts nothing.
"""

from enum import Enum, auto
from functools import lru_cache
from math import comb
from typing import NamedTuple

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.fem.equations import LoadedState
from deform_estimator.fem.iteration import PathRecord, extend, load_at
from deform_estimator.fem.newton import advance
from deform_estimator.fem.system import System

_STEP, _FAR_STEP = 1 / 8, 1 / 64  # the shortest of Newton's, in shares of the way to a sample
MEMORY = 8
_ORDER, _GUIDED_ORDER = 4, 3  # Higher ones amplify the samples' own errors more than they gain.
_ARM = 0.3  # of the body's size: the move that counts as much as a turn by one radian
_SMOOTHNESS = 2.0  # of the body's size: the kernel's length
_NOISE = 0.02  # of the tolerance: the part of a sample's error that is not smooth along a path


class Start(Enum):
    """Where the equilibrium lies that a path is reached from."""

    ON = auto()  # on the path, a step before its first sample
    BESIDE = auto()  # about a step to the side, or on a table that it will partly leave
    FACTORISED = auto()  # the same, known to be stable, and the system has a factor that serves
    FAR = auto()


class Solved(NamedTuple):
    """Equilibria along a path: `shapes` (s, nodes, 3), and `reactions` (s, g, 3) at the grip."""

    shapes: Floats
    reactions: Floats


def follow(
    system: System,
    start: Floats,
    loads: Floats,
    grips: Floats,
    weights: Floats,
    tolerance: float,
    guide: Floats | None = None,
    beside: Start = Start.ON,
    optional: bool = False,
) -> Solved:
    """Return the equilibria that follow the one at `start`, with the gripped nodes at `grips`.

    `loads` (s + 1, nodes, 3) are those of the start and the samples, or one for them all.
    `weights` extrapolate along the path, and `guide` holds the shapes along a parallel one. The
    path ends where it buckles or inverts an element; one whose last samples are `optional` gives
    them up sooner. If it is solved whole, the system is left with the factor of its end.
    """
    shapes = np.empty((len(grips) + 1, *start.shape))
    reactions = np.empty((len(shapes), *grips.shape[1:]))
    shapes[0], guide = start, shapes[:0] if guide is None else np.concatenate([guide[:1], guide])
    apart = beside != Start.ON
    track = PathRecord(system.gripped, grips, loads, weights, guide, shapes, reactions, apart)
    done, stable = 0, beside == Start.FACTORISED
    while done < len(grips) and (stable or _if_stable(system, track, done)):
        leap, first = beside == Start.FAR and done == 0, done
        if not leap:
            done, stable = extend(system.equations, system.factor, track, done, tolerance)
        if done > first:
            continue
        least = _FAR_STEP if leap else _STEP
        if optional:  # Half a path is worth much effort, and the rest of it little.
            least = _FAR_STEP if done < len(grips) / 2 else 1 / 2
        last, load = system.state(shapes[done], load_at(track, done)), load_at(track, done + 1)
        own = done > 0 or beside in (Start.ON, Start.FAR)  # the factor is that of `last`
        state = last and advance(system, last, grips[done], load, tolerance, least, own)
        if state is None:
            return Solved(shapes[1 : done + 1], reactions[1 : done + 1])
        done, stable = done + 1, True
        shapes[done], reactions[done] = state.u, state.residual[system.gripped]
        if leap:
            shapes[0] = state.u
    # A kept factor can carry the iteration past a bifurcation, onto the unstable branch.
    while done > 0 and not (stable or _if_stable(system, track, done)):
        done -= 1
    return Solved(shapes[1 : done + 1], reactions[1 : done + 1])


def _if_stable(system: System, track: PathRecord, row: int) -> LoadedState | None:
    """Return the state at an equilibrium, with its tangent factorised, unless it is unstable."""
    state = system.state(track.shapes[row], load_at(track, row))
    return state if state and system.is_stable(state) else None


@lru_cache(maxsize=256)
def line_weights(samples: int, guided: int) -> Floats:
    """Return polynomial weights for even steps on a line, which the start lies beside.

    The first `guided` samples have a parallel line to correct their prediction.
    """
    weights = np.zeros((samples, MEMORY))
    for index in range(1 if guided > 1 else 2, samples):
        known = min(index, _GUIDED_ORDER if index < guided else _ORDER)
        for back in range(1, known + 1):
            weights[index, -back] = (-1) ** (back + 1) * comb(known, back)
    return weights


def curve_weights(motions: Floats, size: float, from_rest: bool, tolerance: float) -> Floats:
    """Return weights for the fingers' `motions` (s, f, 6), which follow zero if `from_rest`.

    This is kriging with a Gaussian kernel. A shape is a smoother function of the motion than of
    the time, so the starts are a few times nearer than a polynomial's.
    """
    points = (motions * np.repeat([1 / size, _ARM], 3)).reshape(len(motions), -1) / _SMOOTHNESS
    points = np.vstack([0 * points[0] if from_rest else points[0], points])
    # The weights sum to one, so the kernel's constant part drops out, and its rounding with it.
    kernel = np.expm1(-np.sum((points[:, None] - points) ** 2, axis=2))
    rows, nugget = (
        np.arange(1, len(points))[:, None],
        (_NOISE * tolerance / size / _SMOOTHNESS) ** 2,
    )
    nugget = max(nugget, 1e-14)  # above the rounding of the kernel
    before = np.maximum(rows - MEMORY + np.arange(MEMORY), 0)
    left, right = np.ones((len(rows), MEMORY + 1, MEMORY + 1)), np.ones((len(rows), MEMORY + 1, 1))
    left[:, :-1, :-1] = kernel[before[:, :, None], before[:, None]] + nugget * np.eye(MEMORY)
    left[:, -1, -1], right[:, :-1, 0] = 0, kernel[rows, before]
    weights = np.linalg.solve(left, right)[:, :-1, 0].copy()
    weights[: 1 if from_rest else 2] = 0
    return weights
