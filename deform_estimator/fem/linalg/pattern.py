"""Where a sparse Cholesky factor keeps each entry."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_matrix

from deform_estimator.core.arrays import Ints
from deform_estimator.fem.kernels.lanes import ROW

WIDTH = ROW // 3  # nodes in a strip


class Pattern(NamedTuple):
    """s strips, each the columns of WIDTH nodes that follow in the order of elimination.

    A node's rank is its place in that order. A strip has a block of three rows for each of its own
    nodes, then for each later node that it is coupled to. One row fills one SIMD register.
    """

    order: Ints  # the node of each rank; ranks beyond these fill up the last strip
    ranks: Ints  # (blocks,) of each block's node, rising within a strip
    starts: Ints  # (s + 1,) each strip's first block
    updates: Ints  # (u, 2) the first and the end of the blocks by which a strip changes a later one
    first_updates: Ints  # (s + 1,) into `updates`, which are sorted by that later strip

    @property
    def products(self) -> int:
        """The blocks that one factorisation multiplies by a square of the strips' width."""
        return int((self.updates[:, 1] - self.updates[:, 0]).sum()) + len(self.ranks)


def lay_out(cells: Ints, order: Ints) -> Pattern:
    """Return the pattern of elements `cells` (t, a), whose unknown nodes are those in `order`."""
    strips, ranks = -(-len(order) // WIDTH), node_ranks(cells, order)
    rows, columns = (r.ravel() for r in np.broadcast_arrays(ranks[:, :, None], ranks[:, None, :]))
    below = (columns >= 0) & (rows > columns)
    pairs = np.ones(below.sum(), bool), (columns[below] // WIDTH, rows[below])
    coupled = coo_matrix(pairs, shape=(strips, len(order))).tocsr()
    parts = [[part] for part in np.split(coupled.indices, coupled.indptr[1:-1])]
    blocks = []
    for strip in range(strips):
        own = np.arange(WIDTH * strip, WIDTH * (strip + 1))
        blocks.append(np.unique(np.concatenate([own, *parts[strip]])))
        if len(later := blocks[-1][WIDTH:]):
            parts[later[0] // WIDTH].append(later)
    starts = np.cumsum([0, *map(len, blocks)])
    ranks = np.concatenate(blocks)
    source, target = np.repeat(np.arange(strips), np.diff(starts)), ranks // WIDTH
    firsts = np.flatnonzero((target != source) & (target != np.roll(target, 1)))
    firsts = firsts[np.argsort(target[firsts], kind="stable")]
    updates = np.column_stack([firsts, starts[source[firsts] + 1]])
    first_updates = np.searchsorted(target[firsts], np.arange(strips + 1))
    return Pattern(order.astype(np.uint32), ranks.astype(np.uint32), starts, updates, first_updates)


def element_slots(pattern: Pattern, cells: Ints) -> Ints:
    """Return where the flat factor keeps the block of each element's nodes a >= b, as (t, pairs).

    Its rows are those of the node of higher rank. A block that is not kept goes to a spare one.
    """
    first, second = (
        node_ranks(cells, pattern.order)[:, k] for k in np.tril_indices(cells.shape[1])
    )
    row, column = np.maximum(first, second), np.minimum(first, second)
    strips = len(pattern.starts) - 1
    keys = np.repeat(np.arange(strips), np.diff(pattern.starts)) * WIDTH * strips + pattern.ranks
    block = np.searchsorted(keys, column // WIDTH * WIDTH * strips + row)
    places: Ints = 3 * ROW * np.where(column < 0, len(keys), block) + 3 * (column % WIDTH)
    return places.astype(np.uint32)


def node_ranks(cells: Ints, order: Ints) -> Ints:
    """Return the rank of each element's nodes, or -1 where a node has no unknowns."""
    rank = np.full(cells.max() + 1, -1)
    rank[order] = np.arange(len(order))
    ranks: Ints = rank[cells]
    return ranks
