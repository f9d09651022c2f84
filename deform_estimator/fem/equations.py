"""The discrete equations as compiled code sees them: the elements, and the support's springs."""

from typing import NamedTuple

from deform_estimator.core.arrays import Bools, Floats, Ints
from deform_estimator.fem.kernels.assembly import Packs, add_tangent, element_forces
from deform_estimator.fem.kernels.compiled import compiled, inlined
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


class Equations(NamedTuple):
    """The equations of p packs of elements with a nodes each."""

    packs: Packs
    springs: Springs
    held: Bools  # (nodes,) clamped or gripped
    ranks: Floats  # (p, a, LANES) in the order of elimination, from 1; 0 where held
    pattern: Pattern
    slots: Ints  # (p, pairs, LANES) of the elements' blocks in the factor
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
def factorise_tangent(equations: Equations, factor: Factor, u: Floats, tension: Floats) -> bool:
    """Set `factor` to that of the tangent at `u`. Return False if it is not positive definite."""
    packs, springs, held, ranks, pattern, slots, _ = equations
    clear(factor, pattern, held)
    add_tangent(packs, u, tension, ranks, slots, factor.values)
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
def _along(direction: Floats, vectors: Floats, row: int) -> float:
    x, y, z = vectors[row, 0], vectors[row, 1], vectors[row, 2]
    return float(direction[0] * x + direction[1] * y + direction[2] * z)
