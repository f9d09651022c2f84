"""A sparse Cholesky factorisation on the strips of a Pattern, and solving with it.

Strips are finished in turn: each takes the updates of the earlier ones, then is divided by the
factor of its top square, whose inverse takes that square's place. All work is on whole rows.
"""

from typing import Any, NamedTuple

import numpy as np

from deform_estimator.core.arrays import Bools, Floats, Ints
from deform_estimator.fem.kernels.algebra import Vector, plus
from deform_estimator.fem.kernels.compiled import aligned, compiled, inlined
from deform_estimator.fem.kernels.lanes import ROW, Lanes, total, transposed, zeros_like
from deform_estimator.fem.kernels.memory import entry, load_row, load_square, store_row
from deform_estimator.fem.linalg.pattern import WIDTH, Pattern

_COLUMNS = 3 * WIDTH


class Factor(NamedTuple):
    """A symmetric matrix's lower triangle, and after `factorise` its factor."""

    values: Floats  # (3 blocks + 3, ROW)
    square: Floats  # (ROW, ROW) room for the right side of a product
    sums: Floats  # (3 ranks, ROW) room for sums whose lanes are not yet added up
    halfway: Floats  # (strips, ROW) room for the solution with the lower triangle
    solution: Floats  # (3 ranks,) room
    places: Ints  # (ranks,) room for the block that each rank has in one strip


def make_factor(pattern: Pattern, dtype: type[np.floating[Any]]) -> Factor:
    """Return an empty matrix."""
    strips = len(pattern.starts) - 1
    heights = 3 * len(pattern.ranks) + 3, ROW, _COLUMNS * strips, strips
    values, square, sums, halfway = (aligned((height, ROW), dtype) for height in heights)
    solution, places = np.empty(len(sums), dtype), np.empty(WIDTH * strips, np.uint32)
    return Factor(values, square, sums, halfway, solution, places)


@compiled
def clear(factor: Factor, pattern: Pattern, held: Bools) -> None:
    """Empty the matrix, but for ones on the diagonal of the `held` (nodes,) nodes."""
    values, order = factor.values, pattern.order
    for row in range(len(values)):
        store_row(values, row, 0)
    for rank in range(WIDTH * (len(pattern.starts) - 1)):
        if rank >= len(order) or held[order[rank]]:
            for k in range(3 * (rank % WIDTH), 3 * (rank % WIDTH + 1)):
                values[3 * pattern.starts[rank // WIDTH] + k, k] = 1


@inlined
def add_to_diagonal(factor: Factor, pattern: Pattern, rank: int, i: int, j: int, x: float) -> None:
    """Add `x` to entry (i, j) of the 3 x 3 block that couples the node of `rank` with itself."""
    first = 3 * (rank % WIDTH)
    factor.values[3 * pattern.starts[rank // WIDTH] + first + i, first + j] += x


@compiled
def factorise(factor: Factor, pattern: Pattern) -> bool:
    """Factorise in place. Return False if the matrix is not positive definite."""
    values, square, places = factor.values, factor.square, factor.places
    ranks, starts = pattern.ranks, pattern.starts
    for strip in range(len(starts) - 1):
        top = 3 * starts[strip]
        for i in range(_COLUMNS):
            for j in range(i):
                values[np.uint64(top + j), i] = values[np.uint64(top + i), j]
        for block in range(starts[strip], starts[strip + 1]):
            places[ranks[np.uint64(block)]] = block
        for update in range(pattern.first_updates[strip], pattern.first_updates[strip + 1]):
            first, end = pattern.updates[update, 0], pattern.updates[update, 1]
            for k in range(_COLUMNS):
                store_row(square, k, 0)
            for block in range(first, min(first + WIDTH, end)):
                column = 3 * (ranks[np.uint64(block)] - WIDTH * strip)
                if column >= _COLUMNS:
                    break
                for c in range(3):
                    store_row(square, column + c, load_row(values, 3 * block + c))
            right = transposed(load_square(square))
            for block in range(first, end):
                into = 3 * places[ranks[np.uint64(block)]]
                x, y, z = _product(values, block, right)
                store_row(values, into, load_row(values, into) - x)
                store_row(values, into + 1, load_row(values, into + 1) - y)
                store_row(values, into + 2, load_row(values, into + 2) - z)
        if not _invert_root(values, top, square):
            return False
        right = load_square(square)
        for block in range(starts[strip] + WIDTH, starts[strip + 1]):
            x, y, z = _product(values, block, right)
            store_row(values, 3 * block, x)
            store_row(values, 3 * block + 1, y)
            store_row(values, 3 * block + 2, z)
    return True


@inlined
def _product(values: Floats, block: int, square: tuple[Lanes, ...]) -> Vector:
    """Return the three rows of `block` times `square`."""
    top, zero = 3 * block, zeros_like(square[0])
    rows = zero, zero, zero
    for k in range(_COLUMNS):
        left = entry(values, top, k), entry(values, top + 1, k), entry(values, top + 2, k)
        rows = plus(rows, square[k], left)
    return rows


@inlined
def _invert_root(values: Floats, top: int, square: Floats) -> bool:
    """Replace the square L L^T at row `top` by L^-T, and copy that to `square`."""
    for j in range(_COLUMNS):
        pivot, row = entry(values, top + j, j), load_row(values, top + j)
        if not pivot > 0:
            return False
        row = row / pivot
        for i in range(j + 1, _COLUMNS):
            store_row(values, top + i, load_row(values, top + i) - entry(values, top + j, i) * row)
        store_row(square, j, 0)
        square[j, j] = np.sqrt(pivot)
    for j in range(_COLUMNS - 1, -1, -1):
        row = load_row(square, j)
        for i in range(_COLUMNS - 1, j, -1):
            row = row - entry(values, top + j, i) * load_row(square, i)
        row = row * (1 / entry(values, top + j, j))
        store_row(square, j, row)
        store_row(values, top + j, row)
    return True


@compiled
def correct(factor: Factor, pattern: Pattern, held: Bools, residual: Floats, step: Floats) -> None:
    """Set `step` (nodes, 3) to what cancels `residual` where not `held`. They may be one array."""
    values, _, sums, halfway, solution, _ = factor
    order, ranks, starts = pattern.order, pattern.ranks, pattern.starts
    zero = zeros_like(load_row(values, 0))
    solution[3 * len(order) :] = 0
    for rank in range(len(order)):
        node = order[rank]
        for c in range(3):
            solution[np.uint64(3 * rank + c)] = 0 if held[node] else -residual[node, c]
    for strip in range(len(halfway)):
        found = zero
        for k in range(3 * WIDTH):
            row = 3 * WIDTH * strip + k
            left = solution[np.uint64(row)] - total(load_row(sums, row))
            store_row(sums, row, zero)
            found = found + left * load_row(values, 3 * starts[strip] + k)
        store_row(halfway, strip, found)
        for block in range(starts[strip] + WIDTH, starts[strip + 1]):
            row = 3 * ranks[np.uint64(block)]
            for c in range(3):
                gain = found * load_row(values, 3 * block + c)
                store_row(sums, row + c, load_row(sums, row + c) + gain)
    for strip in range(len(halfway) - 1, -1, -1):
        x, y, z = load_row(halfway, strip), zero, zero
        for block in range(starts[strip + 1] - 1, starts[strip] + WIDTH - 1, -1):
            row = 3 * ranks[np.uint64(block)]
            z = z - solution[np.uint64(row + 2)] * load_row(values, 3 * block + 2)
            y = y - solution[np.uint64(row + 1)] * load_row(values, 3 * block + 1)
            x = x - solution[np.uint64(row)] * load_row(values, 3 * block)
        for k in range(3 * WIDTH - 1, -1, -1):
            inverse = load_row(values, 3 * starts[strip] + k)
            solution[np.uint64(3 * WIDTH * strip + k)] = total(inverse * (x + y + z))
    step.fill(0)
    for rank in range(len(order)):
        for c in range(3):
            step[order[rank], c] = solution[np.uint64(3 * rank + c)]
