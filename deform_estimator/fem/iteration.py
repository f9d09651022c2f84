"""The compiled loops that reach many equilibria with one factor, by the L-BFGS method.

The factor is its first inverse Hessian. It works on vectors that are warped back to the factor's
shape, where the secants of one sample still hold for the next.
"""

from typing import NamedTuple

import numpy as np

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.fem.equations import (
    Equations,
    LoadedState,
    factorise_tangent,
    linearise,
    out_of_balance,
)
from deform_estimator.fem.kernels.compiled import compiled, inlined
from deform_estimator.fem.kernels.warping import map_vectors, warp_to
from deform_estimator.fem.linalg.cholesky import Factor, correct

_ITERATIONS, _LINE_STEPS = 30, 5
_OVERSHOOT = 0.5  # of the energy's slope down a step: a steeper rise at its end shortens it
_CAUTION = 0.5  # of the tolerance: a step by an old factor can understate the error
_LEAST_TRUST = 1e-3  # a step of this share of the last that is allowed may be rounding alone
_LONGEST_REACH = 3.0  # from the last equilibrium, over the distance after the first step
_SMALL_JUMP = 30  # tolerances by which a grip may move without its surroundings
_FRESH_STEPS = 3  # that a sample takes with a new factor


class PathRecord(NamedTuple):
    """A start and the s samples that follow it. Row 0 of `shapes` and `reactions` is the start."""

    gripped: Ints  # (g,)
    grips: Floats  # (s, g, 3)
    loads: Floats  # (s + 1, nodes, 3), or (1, nodes, 3) if they are all the same
    weights: Floats  # (s, m) of the m shapes before each sample; zeros where they predict nothing
    guide: Floats  # (at most s + 1, nodes, 3) the shapes along a parallel path
    shapes: Floats  # (s + 1, nodes, 3)
    reactions: Floats  # (s + 1, g, 3)
    apart: bool  # the start lies off the path, which may begin beyond buckling and recover


@compiled
def iterate(
    equations: Equations, factor: Factor, state: LoadedState, last: Floats, tolerance: float
) -> int:
    """Bring `state` to equilibrium in place, from its `u`. Return the steps taken; 0 on failure.

    It is a failure to leave the branch of the `last` equilibrium (nodes, 3), as in buckling.
    """
    u, load, residual, tension = state
    room = equations.vectors
    slope, new_slope, direction, step = room[0], room[1], room[2], room[3]
    warp_to(equations.warp, equations.packs, u)
    if not out_of_balance(equations, u, load, residual, tension):
        return 0
    map_vectors(equations.warp, residual, True, slope)
    reach = np.inf
    for count in range(1, _ITERATIONS + 1):
        _descend(equations, factor, slope, direction)
        map_vectors(equations.warp, direction, False, step)
        small, fall = _within(step, _CAUTION * tolerance), -_dot(direction, slope)
        length, taken, rise = 1.0, 0.0, np.inf
        for _ in range(_LINE_STEPS):
            _add(length - taken, step, u)
            taken, length = length, length / 4
            if out_of_balance(equations, u, load, residual, tension):
                map_vectors(equations.warp, residual, True, new_slope)
                rise = _dot(direction, new_slope)
                if small or rise < _OVERSHOOT * fall:
                    break
                length = taken * max(0.1, fall / (fall + rise))
        else:
            return 0
        # A step after which the energy falls almost as steeply has understated the error.
        trust = (fall + rise) / fall if fall + rise > _LEAST_TRUST * abs(fall) else _LEAST_TRUST
        if small and _within(step, trust * _CAUTION * tolerance):
            return count
        if count == 1:
            reach = _LONGEST_REACH * _distance(u, last) + tolerance * np.sqrt(len(u))
        elif _distance(u, last) > reach:
            return 0
        if fall + rise > 0:
            _remember(equations, taken, direction, slope, new_slope, taken * (fall + rise))
        elif not small:  # The energy is concave here, so going on would snap through.
            return 0
        slope, new_slope = new_slope, slope
    return 0


@inlined
def _descend(equations: Equations, factor: Factor, slope: Floats, direction: Floats) -> None:
    """Set `direction` to the quasi-Newton step, by the two loops of L-BFGS."""
    moves, changes, curvatures, shares, counter = equations.secants
    room = len(moves)
    for i in range(slope.size):
        direction.flat[i] = slope.flat[i]
    for age in range(min(counter[0], room)):
        k = (counter[0] - 1 - age) % room
        shares[k] = _dot(moves[k], direction) / curvatures[k]
        _add(-shares[k], changes[k], direction)
    correct(factor, equations.pattern, equations.held, direction, direction)
    for age in range(min(counter[0], room) - 1, -1, -1):
        k = (counter[0] - 1 - age) % room
        _add(-shares[k] - _dot(changes[k], direction) / curvatures[k], moves[k], direction)


@inlined
def _remember(
    equations: Equations, length: float, way: Floats, before: Floats, after: Floats, bend: float
) -> None:
    moves, changes, curvatures, _, counter = equations.secants
    k = counter[0] % len(moves)
    move, change = moves[k], changes[k]
    for i in range(way.size):
        move.flat[i], change.flat[i] = length * way.flat[i], after.flat[i] - before.flat[i]
    curvatures[k] = bend
    counter[0] += 1


@inlined
def _dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for i in range(first.size):
        total += float(first.flat[i] * second.flat[i])
    return total


@inlined
def _distance(first: Floats, second: Floats) -> float:
    total = 0.0
    for i in range(first.size):
        total += float(first.flat[i] - second.flat[i]) ** 2
    return float(np.sqrt(total))


@inlined
def _add(times: float, values: Floats, result: Floats) -> None:
    for i in range(result.size):
        result.flat[i] += times * values.flat[i]


@inlined
def _within(values: Floats, limit: float) -> bool:
    inside = 0
    for i in range(values.size):
        inside += 1 if abs(values.flat[i]) < limit else 0
    return bool(inside == values.size)


@compiled
def move_grips(
    equations: Equations,
    factor: Factor,
    state: LoadedState,
    gripped: Ints,
    grip: Floats,
    tolerance: float,
) -> bool:
    """Put the `gripped` nodes of `state.u` at `grip` (g, 3); the others follow to first order."""
    u, load, residual, tension = state
    jump, step, unused = equations.vectors[0], equations.vectors[1], equations.tensions[1]
    jump.fill(0)
    for k, node in enumerate(gripped):
        for c in range(3):
            jump[node, c] = grip[k, c] - u[node, c]
    if not _within(jump, _SMALL_JUMP * tolerance):
        if not (
            out_of_balance(equations, u, load, residual, tension)
            and linearise(equations, state, jump, step, unused)
        ):
            return False
        warp_to(equations.warp, equations.packs, u)
        warped = equations.vectors[2]
        map_vectors(equations.warp, step, True, warped)
        correct(factor, equations.pattern, equations.held, warped, warped)
        map_vectors(equations.warp, warped, False, step)
        _add(1.0, step, u)
    _add(1.0, jump, u)
    return True


@compiled
def extend(
    equations: Equations, factor: Factor, track: PathRecord, done: int, tolerance: float
) -> tuple[int, bool]:
    """Solve the samples after row `done`, with a `factor` of any shape that is held alike.

    Return the last row that was reached, and whether that is the end and the factor still serves.
    """
    shapes, cost = track.shapes, equations.factor_cost
    residual, tension = equations.vectors[4], equations.tensions[0]
    spent, served = cost, 0
    for row in range(done + 1, len(shapes)):
        load = track.loads[min(row, len(track.loads) - 1)]
        state = LoadedState(shapes[row], load, residual, tension)
        _extrapolate(track, row)
        moved = move_grips(equations, factor, state, track.gripped, track.grips[row - 1], tolerance)
        count = iterate(equations, factor, state, shapes[row - 1], tolerance) if moved else 0
        if count == 0:
            return row - 1, False
        # The factor is renewed once a further sample would raise its mean cost, if enough are left.
        spent, served, left = spent + count, served + 1, len(shapes) - 1 - row
        stale = count + 2 > spent / served and (count - _FRESH_STEPS) * left > cost
        stable = True
        if stale or (row == 1 and track.apart):
            spent, served = cost, 0
            stable = factorise_tangent(equations, factor, state.u, state.u, tension)
            # The old one held on to nodes that have left the support, which hid their error.
            lifted = stable and row == 1 and len(equations.springs.nodes) > 0
            if lifted and not iterate(equations, factor, state, shapes[0], tolerance):
                return 0, False
        for k, node in enumerate(track.gripped):
            for c in range(3):
                track.reactions[row, k, c] = residual[node, c]
        if not stable:
            return row, False
    return len(shapes) - 1, True


@inlined
def _extrapolate(track: PathRecord, row: int) -> None:
    """Guess `row` from the shapes before it, and by how much the same sum misses the guide.

    Where the row has no weights, the guess is the last shape.
    """
    weights, guess = track.weights[row - 1], track.shapes[row]
    wanted = weights[-1] != 0
    guided = wanted and row < len(track.guide)
    guess.fill(0)
    if guided:
        _add(1.0, track.guide[row], guess)
    for back in range(1, len(weights) + 1):
        weight, earlier = weights[-back] if wanted else 1.0 * (back == 1), max(row - back, 0)
        if weight != 0:
            _add(weight, track.shapes[earlier], guess)
            if guided:
                _add(-weight, track.guide[earlier], guess)
