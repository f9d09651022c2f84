"""The element loops for the internal forces and the tangent, one element to each SIMD lane.

Loops over nodes index `flat`, since the compiler vectorises them only where it knows the stride.
"""

from typing import Literal, NamedTuple

import numpy as np

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.fem.elements import Elements
from deform_estimator.fem.kernels.algebra import (
    Matrix,
    cross,
    dot,
    gram,
    inverse_columns,
    load_matrix,
    load_vector,
    logarithm,
    minus,
    plus,
    scaled,
    store_matrix,
    store_vector,
    times,
)
from deform_estimator.fem.kernels.compiled import aligned, compiled, inlined
from deform_estimator.fem.kernels.lanes import (
    LANES,
    Lanes,
    all_positive,
    where_positive,
    zeros_like,
)
from deform_estimator.fem.kernels.memory import QUAD, gather, load, scatter_add, store, vector_room

_NO_VOLUME = 1e-100  # keeps any modulus over a weightless element's volume finite


class Packs(NamedTuple):
    """p packs of elements with a nodes and q points. Weightless copies fill up the last lanes."""

    # A tuple's length is part of its type, so the loops over these are compiled for their count.
    nodes: tuple[int, ...]
    points: tuple[int, ...]
    places: Ints  # (p, a, LANES) of the elements' nodes in `moves` and `forces`
    gradients: Floats  # (p, q, a, 3, LANES)
    weights: Floats  # (p, q, LANES)
    moduli: Floats  # (p, 3, LANES) shear, pointwise and averaged, as in `material.moduli`
    sag: Floats  # (nodes, 3) from the stress-free shape to the one that displacements count from
    moves: Floats  # (nodes, QUAD) room
    forces: Floats  # (nodes, QUAD) room


def in_packs(values: np.ndarray, mode: Literal["edge", "constant"] = "edge") -> np.ndarray:
    """Return the elements' `values` (t, ...) as (p, ..., LANES), padded as by `np.pad`.

    A pack's elements lie far apart, so that their sums into shared nodes do not wait on each other.
    """
    padding = [(0, -len(values) % LANES)] + [(0, 0)] * (values.ndim - 1)
    lanes = np.pad(values, padding, mode).reshape(LANES, -1, *values.shape[1:])
    packed = aligned((*lanes.shape[1:], LANES), values.dtype.type)
    packed[:] = np.moveaxis(lanes, 0, -1)
    return packed


def pack(elements: Elements) -> Packs:
    """Return the unloaded `elements` in packs, with their moduli still to be set."""
    points, nodes = (tuple(range(count)) for count in elements.gradients.shape[1:3])
    places = in_packs(QUAD * elements.cells.astype(np.uint32))
    gradients, weights = in_packs(elements.gradients), in_packs(elements.weights, "constant")
    moves, forces = (aligned((len(elements.ends), QUAD)) for _ in range(2))
    moduli, sag = aligned((len(places), 3, LANES)), np.zeros((len(elements.ends), 3))
    return Packs(nodes, points, places, gradients, weights, moduli, sag, moves, forces)


@inlined
def set_moves(packs: Packs, u: Floats, moves: Floats) -> None:
    """Set `moves` (nodes, QUAD) to the displacements from the stress-free shape."""
    for node in range(len(u)):
        for c in range(3):
            moves.flat[QUAD * node + c] = u.flat[3 * node + c] + packs.sag.flat[3 * node + c]


@inlined
def gather_moves(packs: Packs, p: int, nodal: Floats) -> None:
    """Set `nodal` (1, a, 3, LANES) to the displacements of pack `p`, from `packs.moves`."""
    for a in range(len(packs.nodes)):
        store_vector(nodal, (0, a), gather(packs.moves, packs.places, (p, a)))


@inlined
def deformation(packs: Packs, p: int, q: int, nodal: Floats) -> Matrix:
    """Return the rows of F at point `q` of pack `p`, whose displacements are `nodal`."""
    zero = zeros_like(load(packs.weights, (p, q)))
    x, y, z = (zero + 1.0, zero, zero), (zero, zero + 1.0, zero), (zero, zero, zero + 1.0)
    for a in range(len(packs.nodes)):
        move, slope = load_vector(nodal, (0, a)), load_vector(packs.gradients, (p, q, a))
        x, y, z = plus(x, move[0], slope), plus(y, move[1], slope), plus(z, move[2], slope)
    return x, y, z


@inlined
def push_point(packs: Packs, p: int, q: int, nodal: Floats, pushed: Floats) -> Lanes:
    """Set `pushed[q]` (a, 3, LANES) to the gradients on the deformed shape, and return J."""
    x, y, z = deformation(packs, p, q, nodal)
    jacobian = dot(x, cross(y, z))
    x, y, z = inverse_columns((x, y, z))
    for a in range(len(packs.nodes)):
        slope = load_vector(packs.gradients, (p, q, a))
        store_vector(pushed, (q, a), (dot(x, slope), dot(y, slope), dot(z, slope)))
    return jacobian


@compiled
def push_forward(packs: Packs, u: Floats, jacobians: Floats) -> None:
    """Make the shape at `u` the packs' unloaded one, and set `jacobians` (p, q, LANES)."""
    nodal = vector_room((0,), packs.nodes)
    set_moves(packs, u, packs.moves)
    for p in range(len(packs.places)):
        gather_moves(packs, p, nodal)
        for q in range(len(packs.points)):
            jacobian = push_point(packs, p, q, nodal, packs.gradients[p])
            store(jacobians, (p, q), jacobian)
            store(packs.weights, (p, q), jacobian * load(packs.weights, (p, q)))


@compiled
def element_forces(
    packs: Packs, u: Floats, applied: Floats, residual: Floats, tension: Floats
) -> bool:
    """Set `residual` to the internal less the `applied` forces, and `tension` to lambda ln J.

    Return False if an element is inverted.
    """
    weights, zero = packs.weights, zeros_like(load(packs.weights, (0, 0)))
    nodal, local = vector_room((0,), packs.nodes), vector_room(packs.points, (0, 1, 2))
    set_moves(packs, u, packs.moves)
    packs.forces.fill(0)
    for p in range(len(weights)):
        gather_moves(packs, p, nodal)
        shear, pointwise, averaged = load_vector(packs.moduli, (p,))
        mean, volume = zero, zero + _NO_VOLUME
        for q in range(len(packs.points)):
            x, y, z = deformation(packs, p, q, nodal)
            store_matrix(local, q, (x, y, z))
            jacobian = dot(x, cross(y, z))
            if not all_positive(jacobian):
                return False
            swelling, weight = logarithm(jacobian), load(weights, (p, q))
            store(tension, (p, q), swelling)
            mean, volume = mean + weight * swelling, volume + weight
        mean = mean * (averaged / volume)
        for q in range(len(packs.points)):
            stress, weight = pointwise * load(tension, (p, q)) + mean, load(weights, (p, q))
            store(tension, (p, q), stress)
            x, y, z = load_matrix(local, q)
            direct, inverse = weight * shear, (stress - shear) * (weight / dot(x, cross(y, z)))
            x, y, z = (
                plus(scaled(direct, x), inverse, cross(y, z)),
                plus(scaled(direct, y), inverse, cross(z, x)),
                plus(scaled(direct, z), inverse, cross(x, y)),
            )
            store_matrix(local, q, ((x[0], y[0], z[0]), (x[1], y[1], z[1]), (x[2], y[2], z[2])))
        for a in range(len(packs.nodes)):
            force = zero, zero, zero
            for q in range(len(packs.points)):
                (x, y, z), slope = load_matrix(local, q), load_vector(packs.gradients, (p, q, a))
                force = plus(plus(plus(force, slope[0], x), slope[1], y), slope[2], z)
            scatter_add(packs.forces, packs.places, (p, a), force)
    for node in range(len(u)):
        for c in range(3):
            k = 3 * node + c
            residual.flat[k] = packs.forces.flat[QUAD * node + c] - applied.flat[k]
    return True


@compiled
def add_tangent(
    packs: Packs,
    u: Floats,
    before: Floats,
    tension: Floats,
    ranks: Floats,
    slots: Ints,
    values: Floats,
) -> None:
    """Add the 3 x 3 block of each pair of nodes to `values`, at its place in `slots`.

    `ranks` (p, a, LANES) count from 1. They are 0 at a held node, which takes no part.

    The stress in it is that of the strain to first order from the displacements `before`, as in a
    mixed method (Magisano, Leonetti and Garcea 2017). A straight step that turns a slender part
    also stretches it, and that stretch's stress would spoil the next step.
    """
    weights, zero = packs.weights, zeros_like(load(packs.weights, (0, 0)))
    nodal, pushed = vector_room((0,), packs.nodes), vector_room(packs.points, packs.nodes)
    sums, rows = vector_room((0,), packs.nodes), (values, values[1:], values[2:])
    earlier, stressed = vector_room((0,), packs.nodes), vector_room(packs.points, packs.nodes)
    starts = packs.forces  # idle here
    set_moves(packs, before, starts)
    set_moves(packs, u, packs.moves)
    for p in range(len(weights)):
        gather_moves(packs, p, nodal)
        for a in range(len(packs.nodes)):
            store_vector(earlier, (0, a), gather(starts, packs.places, (p, a)))
        shear, pointwise, averaged = load_vector(packs.moduli, (p,))
        volume = zero + _NO_VOLUME
        for q in range(len(packs.points)):
            push_point(packs, p, q, nodal, pushed)
            volume = volume + load(weights, (p, q))
            now = deformation(packs, p, q, nodal)
            stretch, spurious = gram(now), gram(minus(now, deformation(packs, p, q, earlier)))
            excess = minus(inverse_columns(stretch), inverse_columns(minus(stretch, spurious)))
            for a in range(len(packs.nodes)):
                g = load_vector(packs.gradients, (p, q, a))
                store_vector(stressed, (q, a), plus(g, zero + 1.0, times(excess, g)))
        for a in range(len(packs.nodes)):
            g = zero, zero, zero
            for q in range(len(packs.points)):
                g = plus(g, load(weights, (p, q)), load_vector(pushed, (q, a)))
            store_vector(sums, (0, a), g)
        bulk = averaged / volume
        for a in range(len(packs.nodes)):
            for b in range(a + 1):
                g, h = load_vector(sums, (0, a)), scaled(bulk, load_vector(sums, (0, b)))
                x, y, z, diagonal = scaled(g[0], h), scaled(g[1], h), scaled(g[2], h), zero
                for q in range(len(packs.points)):
                    weight = load(weights, (p, q))
                    g = load_vector(stressed, (q, a))
                    diagonal = diagonal + weight * dot(g, load_vector(packs.gradients, (p, q, b)))
                    g, h = load_vector(pushed, (q, a)), load_vector(pushed, (q, b))
                    direct = scaled(weight * pointwise, g)
                    swapped = scaled(weight * (shear - load(tension, (p, q))), h)
                    x = plus(plus(x, direct[0], h), swapped[0], g)
                    y = plus(plus(y, direct[1], h), swapped[1], g)
                    z = plus(plus(z, direct[2], h), swapped[2], g)
                block = _as_kept(
                    (x, y, z), shear * diagonal, load(ranks, (p, a)), load(ranks, (p, b))
                )
                pair = p, a * (a + 1) // 2 + b
                scatter_add(rows[0], slots, pair, block[0])
                scatter_add(rows[1], slots, pair, block[1])
                scatter_add(rows[2], slots, pair, block[2])


@inlined
def _as_kept(block: Matrix, diagonal: Lanes, row: Lanes, column: Lanes) -> Matrix:
    """Add `diagonal`. Transpose where `column` outranks `row`, and clear where either is held."""
    x, y, z = block
    flip, zero = column - row, zeros_like(row)
    kept = where_positive(row * column, zero + 1.0, zero)
    x, y, z = (
        (x[0] + diagonal, where_positive(flip, y[0], x[1]), where_positive(flip, z[0], x[2])),
        (where_positive(flip, x[1], y[0]), y[1] + diagonal, where_positive(flip, z[1], y[2])),
        (where_positive(flip, x[2], z[0]), where_positive(flip, y[2], z[1]), z[2] + diagonal),
    )
    return scaled(kept, x), scaled(kept, y), scaled(kept, z)
