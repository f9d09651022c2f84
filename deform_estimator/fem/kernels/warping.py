"""Stiffness warping, which lets the factor of one shape precondition the equations of another.

If the material around each node has since been mapped by G = F F0^-1, the tangent is near to
G^-T K0 G^-1. That follows the turning, and the directions in which a move changes the volume,
which are what soon spoils a plain K0.
"""

from typing import NamedTuple

import numpy as np

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.fem.elements import Elements, make_elements
from deform_estimator.fem.kernels.algebra import (
    Matrix,
    dot,
    inverse_columns,
    load_matrix,
    load_vector,
    plus,
    store_matrix,
    store_vector,
)
from deform_estimator.fem.kernels.assembly import Packs, in_packs, set_moves
from deform_estimator.fem.kernels.compiled import aligned, compiled, inlined
from deform_estimator.fem.kernels.lanes import LANES, zeros_like
from deform_estimator.fem.kernels.memory import QUAD, gather, load


class Warp(NamedTuple):
    """The mean F of the tetrahedra around each vertex, in p packs with at most k neighbours."""

    places: Ints  # (p, k, LANES) of the neighbours in the packs' `moves`
    slopes: Floats  # (p, k, 3, LANES) of F by their displacements
    ends: Ints  # (nodes, 2) where the vertices on each side of a node start in the flat `maps`
    origin: Floats  # (p, 3, 3, LANES) the columns of F0^-1
    maps: Floats  # (p, 3, 3, LANES) G at the vertices
    nodal: Floats  # (9, nodes) G at the nodes


def make_warp(elements: Elements) -> Warp:
    """Return the warp of `elements`, with its shapes still to be set."""
    linear, count = make_elements(elements.mesh, quadratic=False), len(elements.mesh.vertices)
    tets, volumes = linear.cells, linear.weights
    around = np.bincount(tets.ravel(), np.repeat(volumes, 4), count)
    pairs, index = np.unique(count * tets[:, :, None] + tets[:, None], return_inverse=True)
    parts = (volumes / around[tets])[:, :, None, None] * linear.gradients
    vertices, neighbours = np.divmod(pairs, count)
    ranks = np.arange(len(pairs)) - np.searchsorted(vertices, vertices)
    places = np.zeros((count, ranks.max() + 1), np.uint32)
    slopes = np.zeros((*places.shape, 3))
    places[vertices, ranks] = QUAD * neighbours
    np.add.at(slopes, (vertices[index.ravel()], ranks[index.ravel()]), parts.reshape(-1, 3))
    places = in_packs(places)
    lanes, packs = np.divmod(elements.ends, len(places))
    origin, maps = (aligned((len(places), 3, 3, LANES)) for _ in range(2))
    ends = (9 * LANES * packs + lanes).astype(np.uint32)
    return Warp(places, in_packs(slopes), ends, origin, maps, np.empty((9, len(ends))))


@compiled
def warp_from(warp: Warp, packs: Packs, u: Floats) -> None:
    """Make `u` (nodes, 3) the shape of the factor."""
    set_moves(packs, u, packs.moves)
    for p in range(len(warp.places)):
        store_matrix(warp.origin, p, inverse_columns(_deformation(warp, packs, p)))


@compiled
def warp_to(warp: Warp, packs: Packs, u: Floats) -> None:
    """Make `u` (nodes, 3) the shape that the factor is to serve."""
    set_moves(packs, u, packs.moves)
    for p in range(len(warp.places)):
        rows, (x, y, z) = _deformation(warp, packs, p), load_matrix(warp.origin, p)
        for i in range(3):
            store_vector(warp.maps, (p, i), (dot(rows[i], x), dot(rows[i], y), dot(rows[i], z)))
    maps = warp.maps.flat
    for node in range(len(u)):
        first, second = warp.ends[node, 0], warp.ends[node, 1]
        for k in range(9):
            both = maps[np.uint64(first + LANES * k)] + maps[np.uint64(second + LANES * k)]
            warp.nodal[k, node] = 0.5 * both


@inlined
def map_vectors(warp: Warp, vectors: Floats, transposed: bool, result: Floats) -> None:
    """Set `result` to G, or G^T, times `vectors` (nodes, 3)."""
    maps, (down, across) = warp.nodal, (1, 3) if transposed else (3, 1)
    for node in range(len(vectors)):
        x, y, z = vectors.flat[3 * node], vectors.flat[3 * node + 1], vectors.flat[3 * node + 2]
        for i in range(3):
            k = down * i
            result.flat[3 * node + i] = (
                maps[k, node] * x + maps[k + across, node] * y + maps[k + 2 * across, node] * z
            )


@inlined
def _deformation(warp: Warp, packs: Packs, p: int) -> Matrix:
    zero = zeros_like(load(warp.slopes, (p, 0, 0)))
    x, y, z = (zero + 1.0, zero, zero), (zero, zero + 1.0, zero), (zero, zero, zero + 1.0)
    for k in range(warp.places.shape[1]):
        move, slope = gather(packs.moves, warp.places, (p, k)), load_vector(warp.slopes, (p, k))
        x, y, z = plus(x, move[0], slope), plus(y, move[1], slope), plus(z, move[2], slope)
    return x, y, z
