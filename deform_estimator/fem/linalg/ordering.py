"""Nested dissection: the order in which the factorisation eliminates nodes."""

from itertools import product

import numpy as np

from deform_estimator.core.arrays import Bools, Floats, Ints
from deform_estimator.core.mesh import normalised
from deform_estimator.fem.linalg.pattern import WIDTH

_LEAF_NODES = 9
_DIRECTIONS = normalised(np.array([d for d in product(range(-2, 3), repeat=3) if d > (0, 0, 0)]))
_DIRECTIONS = np.unique(_DIRECTIONS.round(9), axis=0)


def dissect(cells: Ints, positions: Floats, unknown: Bools) -> Ints:
    """Return the `unknown` nodes of elements `cells` (t, a), in an order of little fill."""
    degree = np.bincount(cells.ravel(), minlength=len(unknown))
    centres = positions[cells].mean(axis=1)
    pending = unknown & (degree > 0)
    first_leaf = np.full(len(unknown), len(cells))
    order: list[Ints] = []

    def eliminate(part: Ints) -> None:
        nodes, local, uses = np.unique(cells[part], return_inverse=True, return_counts=True)
        inside = uses == degree[nodes]
        if len(part) > 1 and (inside & pending[nodes]).sum() > _LEAF_NODES:
            for half in _halves(local.reshape(len(part), -1), centres[part], pending[nodes]):
                eliminate(part[half])
        first_leaf[nodes] = np.minimum(first_leaf[nodes], len(order))
        own = nodes[inside & pending[nodes]]
        own = own[np.argsort(first_leaf[own], kind="stable")]
        if len(part) < len(cells):  # Nodes that do not fill a strip wait for the next larger part.
            own = own[: len(own) - len(own) % WIDTH]
        pending[own] = False
        order.append(own)

    eliminate(np.arange(len(cells)))
    return np.concatenate(order)


def _halves(cells: Ints, centres: Floats, counted: Bools) -> tuple[Ints, Ints]:
    """Cut the elements by the plane that leaves the fewest shared nodes for its balance."""
    count, directions = len(cells), len(_DIRECTIONS)
    orders = np.argsort(centres @ _DIRECTIONS.T, axis=0, kind="stable")
    by_node = np.argsort(cells.ravel(), kind="stable")
    ranks = np.argsort(orders, axis=0)[by_node // cells.shape[1]]
    groups = np.searchsorted(cells.ravel()[by_node], np.arange(len(counted)))
    opened, closed = (
        np.bincount(
            (extreme.reduceat(ranks, groups)[counted] * directions + np.arange(directions)).ravel(),
            minlength=count * directions,
        )
        for extreme in (np.minimum, np.maximum)
    )
    shared = (opened - closed).reshape(count, directions).cumsum(axis=0)[:-1]
    left = np.arange(1, count)[:, None]
    cut, best = divmod(int(((shared + 1) / (left * (count - left))).argmin()), directions)
    return orders[: cut + 1, best], orders[cut + 1 :, best]
