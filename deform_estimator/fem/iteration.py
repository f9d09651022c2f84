"""The compiled loops that reach many equilibria with one factor, by Anderson's acceleration."""

from typing import NamedTuple

import numpy as np

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.fem.equations import Equations, LoadedState, factorise_tangent, out_of_balance
from deform_estimator.fem.kernels.compiled import compiled, inlined
from deform_estimator.fem.linalg.cholesky import Factor, correct

_ITERATIONS = 20
_LARGEST_GROWTH = 4  # of a step over the smallest so far
_CAUTION = 0.5  # of the tolerance: a step by an old factor can understate the error
_KEPT, _AHEAD, _HERE = range(3)  # the factors that a sample tries, in order
_LONGEST_LEAD = 3.0  # samples


class PathRecord(NamedTuple):
    """A start and the s samples that follow it. Row 0 of `shapes` and `reactions` is the start."""

    gripped: Ints  # (g,)
    grips: Floats  # (s, g, 3)
    loads: Floats  # (s + 1, nodes, 3), or (1, nodes, 3) if they are all the same
    weights: Floats  # (s, m) of the m shapes before each sample; zeros where they predict nothing
    guide: Floats  # (at most s + 1, nodes, 3) the shapes along a parallel path
    shapes: Floats  # (s + 1, nodes, 3)
    reactions: Floats  # (s + 1, g, 3)


@compiled
def iterate(equations: Equations, factor: Factor, state: LoadedState, tolerance: float) -> int:
    """Bring `state` to equilibrium in place, from its `u`. Return the steps taken; 0 on failure."""
    u, load, residual, tension = state
    steps, changes = np.empty((_ITERATIONS, u.size)), np.empty((_ITERATIONS, u.size))
    step, size, smallest = np.zeros(u.shape), np.inf, np.inf
    for count in range(_ITERATIONS + 1):
        if not out_of_balance(equations, u, load, residual, tension):
            break
        if size < _CAUTION * tolerance:
            return count
        if count == _ITERATIONS:
            break
        correct(factor, equations.pattern, equations.held, residual, step)
        size = _accelerate(step.ravel(), steps, changes, count)
        if not size < _LARGEST_GROWTH * smallest:
            break
        smallest = min(size, smallest)
        for i in range(u.size):
            u.flat[i] += step.flat[i]
    return 0


@inlined
def _accelerate(step: Floats, steps: Floats, changes: Floats, count: int) -> float:
    """Apply Anderson's acceleration to the `count`th `step`, in place; return its largest entry.

    The rows of `changes` are orthonormal differences of plain steps, and those of `steps` are the
    matching differences of the iterates that they lead to. Row `count` keeps the latest of each.
    """
    size = len(step)
    for i in range(size):
        changes[count, i] = steps[count, i] = step[i]
    if count > 0:
        new = count - 1
        for i in range(size):
            changes[new, i] = step[i] - changes[new, i]
            steps[new, i] += changes[new, i]
        for k in range(count):
            overlap = 0.0
            for i in range(size):
                overlap += changes[k, i] * changes[new, i]
            keep, share = (1.0, overlap) if k < new else (1 / np.sqrt(overlap + 1e-300), 0.0)
            for i in range(size):
                changes[new, i] = keep * changes[new, i] - share * changes[k, i]
                steps[new, i] = keep * steps[new, i] - share * steps[k, i]
        for k in range(count):
            overlap = 0.0
            for i in range(size):
                overlap += changes[k, i] * changes[count, i]
            for i in range(size):
                step[i] -= overlap * steps[k, i]
    largest = 0.0
    for i in range(size):
        steps[count, i] = step[i]
        largest = max(largest, abs(step[i]), abs(changes[count, i]))
    return largest


@compiled
def extend(
    equations: Equations,
    factor: Factor,
    track: PathRecord,
    done: int,
    tensions: tuple[Floats, Floats],
    tolerance: float,
) -> int:
    """Solve the samples after row `done` until one fails or has no prediction; return the last row.

    The next row holds a guess, `tensions` are those of both rows, and `factor` is that of `done`.
    """
    shapes, cost = track.shapes, equations.factor_cost
    last, expected, guess = tensions[0].copy(), tensions[1].copy(), shapes[done + 1].copy()
    tension, residual = np.empty_like(last), np.empty_like(guess)
    spent, served, stale = cost, 0, False
    for row in range(done + 1, len(shapes)):
        if row > done + 1 and not _extrapolate(track, row, guess):
            return row - 1
        load = track.loads[min(row, len(track.loads) - 1)]
        state, count = LoadedState(shapes[row], load, residual, tension), 0
        # A factor serves longest from the middle of its samples.
        lead = min(served / 2, (len(shapes) - 1 - row) / 2, _LONGEST_LEAD)
        for attempt in range(_HERE + 1):
            if attempt == (_KEPT if stale else _AHEAD) or (attempt == _AHEAD and lead == 0):
                continue
            if attempt != _KEPT:
                _beyond(shapes[row - 1], guess, lead if attempt == _AHEAD else 0.0, state.u)
                _beyond(last, expected, lead if attempt == _AHEAD else 0.0, tension)
                spent, served = cost, 0
                if not factorise_tangent(equations, factor, state.u, tension):
                    continue
            _beyond(guess, guess, 0.0, state.u)
            count = iterate(equations, factor, state, tolerance)
            if count > 0:
                break
        if count == 0:
            return row - 1
        # The factor is renewed once a further sample would raise its mean cost.
        spent, served = spent + count, served + 1
        stale = count + 1 > spent / served
        for k, node in enumerate(track.gripped):
            for c in range(3):
                track.reactions[row, k, c] = residual[node, c]
        _beyond(last, tension, 1.0, expected)
        last, tension = tension, last
    return len(shapes) - 1


@inlined
def _beyond(first: Floats, second: Floats, lead: float, result: Floats) -> None:
    """Set `result` to what lies `lead` steps beyond `second`, on the line from `first`."""
    for i in range(result.size):
        result.flat[i] = second.flat[i] + lead * (second.flat[i] - first.flat[i])


@inlined
def _extrapolate(track: PathRecord, row: int, guess: Floats) -> bool:
    """Set `guess` from the shapes before `row`, and by how much the same sum misses the guide."""
    weights, guided, known = track.weights[row - 1], row < len(track.guide), False
    flat, shapes, guide = guess.ravel(), track.shapes.ravel(), track.guide.ravel()
    size = len(flat)
    flat.fill(0)
    for back in range(len(weights) + 1):
        weight, first = weights[-back] if back else -1.0, max(row - back, 0) * size
        if back and weight != 0:
            known = True
            for i in range(size):
                flat[i] += weight * shapes[np.uint64(first + i)]
        if guided and weight != 0:
            for i in range(size):
                flat[i] -= weight * guide[np.uint64(first + i)]
    for k, node in enumerate(track.gripped):
        for c in range(3):
            guess[node, c] = track.grips[row - 1, k, c]
    return known
