"""Following a smooth path: cheaply where that works, and by Newton's method where it does not.

Each sample is predicted from the MEMORY shapes before it, by weights (s, MEMORY). The latest shape
comes last, and the path's start stands in for any before it. A row of zeros predicts nothing.
"""

from functools import lru_cache
from math import comb

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.fem.equations import LoadedState
from deform_estimator.fem.iteration import PathRecord, extend
from deform_estimator.fem.newton import advance
from deform_estimator.fem.system import System

_STEP, _FAR_STEP = 1 / 8, 1 / 64  # the shortest of Newton's, in shares of the way to a sample
MEMORY = 8
_ORDER, _GUIDED_ORDER = 4, 3  # Higher ones amplify the samples' own errors more than they gain.
_ARM = 0.3  # of the body's size: the move that counts as much as a turn by one radian
_SMOOTHNESS = 2.0  # of the body's size: the kernel's length
_NOISE = 0.02  # of the tolerance: the part of a sample's error that is not smooth along a path


def follow(
    system: System, track: PathRecord, tolerance: float, far: bool, kept: bool, optional: bool
) -> tuple[int, bool]:
    """Fill in the equilibria of `track`, whose start may be `far` from the first.

    Return their number, and whether the system's factor can be `kept` for a path beside this one.
    The path ends where it buckles or inverts an element; one whose last samples are `optional`
    gives them up sooner. `stable_part` checks its end.
    """
    done, total = 0, len(track.grips)
    while done < total and (kept or _is_stable(system, track, done)):
        leap, first = far and done == 0, done
        if not leap:
            done, kept = extend(system.equations, system.factor, track, done, tolerance)
        if done > first:
            continue
        least = _FAR_STEP if leap else _STEP
        if optional:  # Half a path is worth some effort, and the rest of it one try.
            least = 1 / 4 if done < total / 2 else 1
        last = _state(system, track, done)
        load, own = _load(track, done + 1), leap or done > 0  # the factor is that of `last`
        grip = track.grips[done]
        state = last and advance(system, last, grip, load, tolerance, least, own, bold=optional)
        if state is None:
            return done, False
        done, kept = done + 1, True
        track.shapes[done], track.reactions[done] = state.u, state.residual[system.gripped]
        if leap:
            track.shapes[0] = state.u
    return done, kept


def stable_part(system: System, track: PathRecord, done: int) -> int:
    """Return how many of the `done` samples are left, once those at the end that buckle are cut.

    A kept factor can carry the iteration past a bifurcation, onto the unstable branch.
    """
    while done > 0 and not _is_stable(system, track, done):
        done -= 1
    return done


def _is_stable(system: System, track: PathRecord, row: int) -> bool:
    state = _state(system, track, row)
    return state is not None and system.is_stable(state)


def _state(system: System, track: PathRecord, row: int) -> LoadedState | None:
    return system.state(track.shapes[row], _load(track, row))


def _load(track: PathRecord, row: int) -> Floats:
    load: Floats = track.loads[min(row, len(track.loads) - 1)]
    return load


@lru_cache(maxsize=256)
def line_weights(samples: int, guided: int, from_start: bool) -> Floats:
    """Return polynomial weights for even steps on a line, `from_start` or from beside the start.

    The first `guided` samples have a parallel line to correct their prediction.
    """
    weights = np.zeros((samples, MEMORY))
    for index in range(samples):
        known = max(1, min(index + from_start, _GUIDED_ORDER if index < guided else _ORDER))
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
    nugget = max((_NOISE * tolerance / size / _SMOOTHNESS) ** 2, 1e-14)  # above its rounding
    rows = np.arange(1, len(points))[:, None]
    before = np.maximum(rows - MEMORY + np.arange(MEMORY), 0)
    left, right = np.ones((len(rows), MEMORY + 1, MEMORY + 1)), np.ones((len(rows), MEMORY + 1, 1))
    left[:, :-1, :-1] = kernel[before[:, :, None], before[:, None]] + nugget * np.eye(MEMORY)
    left[:, -1, -1], right[:, :-1, 0] = 0, kernel[rows, before]
    weights = np.linalg.solve(left, right)[:, :-1, 0].copy()
    weights[: 1 if from_rest else 2] = 0
    return weights
