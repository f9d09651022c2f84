"""The discrete equations as compiled code sees them: the elements, and the support's springs."""

from typing import NamedTuple

from deform_estimator.core.arrays import Bools, Floats, Ints
from deform_estimator.fem.kernels.assembly import Packs, add_tangent, element_forces
from deform_estimator.fem.kernels.compiled import compiled, inlined
from deform_estimator.fem.kernels.warping import Warp, warp_from
from deform_estimator.fem.linalg.cholesky import Factor, add_to_diagonal, clear, factorise
from deform_estimator.fem.linalg.pattern import Pattern


class LoadedState(NamedTuple):
    """A shape under a load, in equilibrium or on the way to it."""

    u: Floats  # (nodes, 3) displacements
    load: Floats  # (nodes, 3) applied forces
    residual: Floats  # (nodes, 3) internal less applied forces: the reactions, at held nodes
    tension: Floats  # (p, q, LANES) the mean stress that the change of volume causes


class Springs(NamedTuple):
    """A support, as a spring under each of k nodes that pushes once the node has sunk into it."""

    up: Floats  # (3,)
    nodes: Ints  # (k,)
    ranks: Ints  # (k,) of the nodes in the order of elimination
    clearance: Floats  # (k,) how far each node can sink before it touches
    stiffness: Floats  # (k,) N/m along `up`
    footing: Floats  # (k,) N/m across `up`; zero where a node slides
    anchors: Floats  # (k, 3) the displacements to which the footing draws the nodes
    margin: float  # a node this near to its spring counts as touching in the tangent


class Secants(NamedTuple):
    """The last m steps that were taken with the present factor, in a ring."""

    moves: Floats  # (m, nodes, 3)
    changes: Floats  # (m, nodes, 3) of the residual
    curvatures: Floats  # (m,) their products
    shares: Floats  # (m,) room
    taken: Ints  # (1,) how many there have been


class Equations(NamedTuple):
    """The equations of p packs of elements with a nodes each."""

    packs: Packs
    springs: Springs
    held: Bools  # (nodes,) clamped or gripped
    ranks: Floats  # (p, a, LANES) in the order of elimination, from 1; 0 where held
    pattern: Pattern
    slots: Ints  # (p, pairs, LANES) of the elements' blocks in the factor
    warp: Warp
    secants: Secants
    vectors: Floats  # (6, nodes, 3) room: four for `iteration`'s steps, a residual and a probe
    tensions: Floats  # (2, p, q, LANES) room: for a sample, and for a linearised one
    probe: float  # the length of a finite difference
    factor_cost: float  # in iterations; counted, never timed, so that every run gives the same


@compiled
def out_of_balance(
    equations: Equations, u: Floats, applied: Floats, residual: Floats, tension: Floats
) -> bool:
    """Set `residual` to the internal less the `applied` forces, and `tension` to lambda ln J.

    Return False if an element is inverted.
    """
    if not element_forces(equations.packs, u, applied, residual, tension):
        return False
    springs = equations.springs
    for k, node in enumerate(springs.nodes):
        rise = _along(springs.up, u, node)
        push = springs.stiffness[k] * min(springs.clearance[k] + rise, 0.0)
        lifted = rise - _along(springs.up, springs.anchors, k)
        for c in range(3):
            slid = u[node, c] - springs.anchors[k, c] - lifted * springs.up[c]
            residual[node, c] += push * springs.up[c] + springs.footing[k] * slid
    return True


@compiled
def linearise(
    equations: Equations, state: LoadedState, step: Floats, residual: Floats, tension: Floats
) -> bool:
    """Set `residual` and `tension` to those after `step` (nodes, 3), to first order."""
    near, longest = equations.vectors[5], equations.probe
    for i in range(step.size):
        longest = max(longest, float(abs(step.flat[i])))
    scale = equations.probe / longest
    for i in range(step.size):
        near.flat[i] = state.u.flat[i] + scale * step.flat[i]
    if not out_of_balance(equations, near, state.load, residual, tension):
        return False
    _magnify(state.residual, 1 / scale, residual)
    _magnify(state.tension, 1 / scale, tension)
    return True


@compiled
def factorise_tangent(
    equations: Equations, factor: Factor, u: Floats, before: Floats, tension: Floats
) -> bool:
    """Set `factor` to that of the tangent at `u`. Return False if it is not positive definite."""
    packs, springs, held, ranks, pattern, slots, warp, secants = equations[:8]
    secants.taken[0] = 0
    warp_from(warp, packs, u)
    clear(factor, pattern, held)
    add_tangent(packs, u, before, tension, ranks, slots, factor.values)
    for k, node in enumerate(springs.nodes):
        touches = springs.clearance[k] + _along(springs.up, u, node) < springs.margin
        across = springs.footing[k]
        along = springs.stiffness[k] * touches - across
        for i in range(3):
            for j in range(3):
                entry = along * springs.up[i] * springs.up[j] + across * (i == j)
                add_to_diagonal(factor, pattern, springs.ranks[k], i, j, entry)
    return factorise(factor, pattern)


@inlined
def _magnify(origin: Floats, times: float, values: Floats) -> None:
    for i in range(values.size):
        values.flat[i] = origin.flat[i] + times * (values.flat[i] - origin.flat[i])


@inlined
def _along(direction: Floats, vectors: Floats, row: int) -> float:
    x, y, z = vectors[row, 0], vectors[row, 1], vectors[row, 2]
    return float(direction[0] * x + direction[1] * y + direction[2] * z)
