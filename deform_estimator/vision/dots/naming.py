"""Scoring the ways to name a set of blobs, and trying those of a bent object."""

from collections.abc import Mapping
from itertools import combinations, product

import numpy as np

from deform_estimator.core.arrays import Bools, Floats, Ints
from deform_estimator.vision.sighting import distances

MAX_CANDIDATES = 24  # for one marker; the work grows with the cube of this
MIN_SHARE = 0.7  # of the markers, that a first naming must account for
_COMPLEX = np.array([1, 1j])
_PAIRS = 30
_BEND_TOLERANCE = 0.05  # of the pattern's width
_MAX_BEND = 0.7  # the same


def pair_up(placed: Floats, flat: Floats, allowed: Bools, tolerance: Floats) -> tuple[Ints, Floats]:
    """Pair markers `placed` (h, m, 2) with sightings, where each is the other's nearest.

    Return the namings (h, m), -1 for none, and their costs (h,), to which a miss adds 1.
    """
    gaps = (placed[..., :1] - flat[:, 0]) ** 2 + (placed[..., 1:] - flat[:, 1]) ** 2
    gaps = np.where(allowed, gaps, np.inf)
    nearest = gaps.argmin(axis=2)
    mutual = np.take_along_axis(gaps.argmin(axis=1), nearest, axis=1) == np.arange(len(allowed))
    misfit = np.where(mutual, np.fmin(gaps.min(axis=2) / tolerance[:, None] ** 2, 1), 1)
    return np.where(misfit < 1, nearest, -1), misfit.sum(axis=1)


def clear_winner(ids: list[int], namings: Ints, costs: Floats) -> dict[int, int]:
    """Return the cheapest of `namings` (h, len(ids)) by id, if no other comes near it."""
    best = namings[costs.argmin()]
    conflicts = ((namings != best) & (namings >= 0) & (best >= 0)).sum(axis=1) > 1
    if (best >= 0).sum() < max(4, MIN_SHARE * len(ids)):
        return {}
    if costs[conflicts].min(initial=np.inf) < 1.3 * costs.min() + 0.7:
        return {}
    return {i: int(index) for i, index in zip(ids, best, strict=True) if index >= 0}


def match_bend(
    expected: Floats, levers: Floats, pixels: Floats, options: Mapping[int, list[int]]
) -> dict[int, int]:
    """Name blobs at `pixels` (n, 2) where the object has bent away from `expected` (markers, 2).

    A marker moves by a quadratic in its distance from the clamp, `levers` (markers,), so any two
    markers on any two of their `options` give a bend to try.
    """
    ids = sorted((i for i, some in options.items() if some), key=lambda i: -levers[i])
    if len(ids) < 4 or max(len(options[i]) for i in ids) > MAX_CANDIDATES:
        return {}
    start, lever = expected[ids], levers[ids]
    # With pixels as complex numbers, a marker beside the centre line turns with its slope.
    line = np.column_stack([np.ones(len(ids)), lever])
    fit = np.linalg.pinv(line) @ (start @ _COMPLEX)
    beside = (start @ _COMPLEX - line @ fit) / (fit[1] or 1)
    bent, sheared = (np.column_stack([lever + b, lever * (lever + 2 * b)]) for b in (beside, 0))
    width = distances(start, start).max()
    allowed = np.array([np.isin(np.arange(len(pixels)), options[i]) for i in ids])
    pairs = list(combinations(range(len(ids)), 2))
    namings, costs = [], []
    for (first, second), terms in product(pairs[:: 1 + len(pairs) // _PAIRS], (bent, sheared)):
        picks = np.argwhere(np.outer(allowed[first], allowed[second]))
        spread = terms @ np.linalg.pinv(terms[[first, second]])
        bends = (pixels[picks] - start[[first, second]]) @ _COMPLEX @ spread.T
        moves = np.stack([bends.real, bends.imag], axis=2)
        moves = moves[np.abs(moves).max(axis=(1, 2)) < _MAX_BEND * width]
        tolerance = np.full(len(moves), _BEND_TOLERANCE * width)
        naming, cost = pair_up(start + moves, pixels, allowed, tolerance)
        namings.append(naming)
        costs.append(cost)
    cost = np.concatenate(costs)
    return clear_winner(ids, np.concatenate(namings), cost) if len(cost) else {}
