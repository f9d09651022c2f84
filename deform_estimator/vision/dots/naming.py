"""The first naming of dots: by their pattern at rest, else by bending the predicted one."""

from collections.abc import Mapping, Sequence
from itertools import combinations, product

import numpy as np

from deform_estimator.core.arrays import Bools, Floats, Ints
from deform_estimator.core.markers import Marker
from deform_estimator.geometry.alignment import perspective_fits
from deform_estimator.optics.camera import Camera
from deform_estimator.vision.dots.blobs import Colour
from deform_estimator.vision.sighting import Sighting, centres, distances

_TRIPLES = 12
_SHORTLIST = 40
_ROUGH_TOLERANCE = 0.1  # of the pattern's width: room for perspective
_TOLERANCE = 0.04  # the same, for a slight bend and dots painted off their places
_SIZE_RATIO = 4.0  # between a blob and its dot's stated size

_MAX_CANDIDATES = 24  # for one marker; the work grows with the cube of this
MIN_SHARE = 0.7  # of the markers, that a first naming must account for
_COMPLEX = np.array([1, 1j])
_PAIRS = 30
_BEND_TOLERANCE = 0.05  # of the pattern's width
_MAX_BEND = 0.7  # the same


class PatternNamer:
    """Names the dots among `markers`, of which the first `on_object` are not the fixture's."""

    def __init__(self, markers: Sequence[Marker], on_object: int) -> None:
        self._markers = markers
        self._levers: Floats | None = None  # from the clamp, which is among the fixture's markers
        if on_object < len(markers):
            points = np.array([marker.position for marker in markers])
            levers = np.linalg.norm(points - points[on_object:].mean(axis=0), axis=1)
            self._levers = levers * (np.arange(len(markers)) < on_object)

    def name(
        self,
        blobs: Mapping[Colour, list[Sighting]],
        known: Mapping[int, Sighting],
        camera: Camera,
        expected: Floats,
    ) -> dict[int, Sighting]:
        """Return the dots by id, or none. The predicted pixels `expected` (all, 2) may be NaN."""
        sightings = [*known.values(), *(blob for some in blobs.values() for blob in some)]
        dots = {
            i: [sightings.index(blob) for blob in blobs[marker.colour]]
            for i, marker in enumerate(self._markers)
            if marker.colour and marker.tag is None
        }
        others = {i: [index] for index, i in enumerate(known)}
        named: dict[int, int] = {}
        ids, allowed = _candidates(others | dots, len(sightings))
        if ids:
            markers = [self._markers[i] for i in ids]
            named = _clear_winner(ids, _match_rest(markers, sightings, allowed, camera))
        if not named and (levers := self._levers) is not None and np.isfinite(expected).all():
            farthest_first = dict(sorted(dots.items(), key=lambda dot: -levers[dot[0]]))
            ids, allowed = _candidates(farthest_first, len(sightings))
            if ids:
                fits = _match_bend(expected[ids], levers[ids], centres(sightings), allowed)
                named = _clear_winner(ids, fits)
        return {i: sightings[index] for i, index in named.items() if i in dots}


def _match_rest(
    markers: list[Marker], sightings: Sequence[Sighting], allowed: Bools, camera: Camera
) -> list[tuple[Ints, float]]:
    """Return the namings (m,) that fit a view of the layout at rest, each with its cost."""
    points = np.array([marker.position for marker in markers])
    flat = np.nan_to_num(camera.rays(centres(sightings))[:, :2], nan=1e3)
    widths = np.array([sighting.diameter for sighting in sightings]) / camera.focal
    shortlist = _shortlist(markers, flat, widths, allowed)
    return [_fit(rough, points, flat, allowed) for rough in shortlist]


def _shortlist(markers: list[Marker], flat: Floats, widths: Floats, allowed: Bools) -> list[Ints]:
    """Return the best namings (markers,) of the views that put three markers on three sightings."""
    points, normals = np.array([(m.position, m.normal) for m in markers]).transpose(1, 0, 2)
    sizes = np.array([marker.size for marker in markers])
    tolerance = _ROUGH_TOLERANCE * distances(points, points).max()
    costs: dict[tuple[int, ...], float] = {}
    for triple in _spread_triples(points):
        grids = np.meshgrid(*(np.flatnonzero(allowed[i]) for i in triple), indexing="ij")
        picks = np.stack(grids, axis=-1).reshape(-1, 3)
        picks = picks[(picks != picks[:, [1, 2, 0]]).all(axis=1)]
        views, scales = _orthographic_views(points[triple], flat[picks])
        picks = np.concatenate([picks, picks])
        facing = np.cross(views[:, 0], views[:, 1]) @ normals[triple].T < 0
        ratios = np.abs(np.log(widths[picks] / (scales[:, None] * sizes[triple])))
        keep = (facing & (ratios < np.log(_SIZE_RATIO))).all(axis=1)
        placed = (points - points[triple[0]]) @ views[keep].transpose(0, 2, 1)
        naming, cost = _pair_up(
            placed + flat[picks[keep, :1]], flat, allowed, scales[keep] * tolerance
        )
        for index in cost.argsort()[:_SHORTLIST]:
            key = tuple(naming[index].tolist())
            costs[key] = min(cost[index], costs.get(key, np.inf))
    return [np.array(key) for key in sorted(costs, key=costs.__getitem__)[:_SHORTLIST]]


def _fit(naming: Ints, points: Floats, flat: Floats, allowed: Bools) -> tuple[Ints, float]:
    """Improve a naming with a view in full perspective, and return it with its cost."""
    cost, width = float(len(points)), distances(points, points).max()
    for _ in range(2):
        rays = np.insert(flat[naming[naming >= 0]], 2, 1, axis=1)
        if not (poses := perspective_fits(points[naming >= 0], rays)):
            return naming, float(len(points))
        seen = poses[0].apply(points)
        tolerance = np.array([_TOLERANCE * width / seen[:, 2].mean()])
        namings, costs = _pair_up((seen[:, :2] / seen[:, 2:])[None], flat, allowed, tolerance)
        naming, cost = namings[0], float(costs[0])
    return naming, cost


def _spread_triples(points: Floats) -> list[Ints]:
    """Return wide triangles that share few corners, so that some have no hidden marker."""
    triples = np.array(list(combinations(range(min(len(points), 40)), 3)))
    sides = points[triples[:, 1:]] - points[triples[:, :1]]
    areas = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1)
    areas[areas < 0.01 * np.ptp(points, axis=0).max() ** 2] = 0
    chosen: list[Ints] = []
    while len(chosen) < _TRIPLES and areas.any():
        best = areas.argmax()
        chosen.append(triples[best])
        areas *= 0.6 ** np.isin(triples, triples[best]).sum(axis=1)
        areas[best] = 0
    return chosen


def _orthographic_views(corners: Floats, pixels: Floats) -> tuple[Floats, Floats]:
    """Return the scaled orthographic views (2 h, 2, 3) of `corners` (3, 3), and their scales.

    Each of the h triangles `pixels` (h, 3, 2) has two, tilted in opposite senses.
    """
    sides = corners[1:] - corners[0]
    normal = np.cross(*sides)
    in_plane = (pixels[:, 1:] - pixels[:, :1]).transpose(0, 2, 1) @ np.linalg.pinv(sides).T
    variances, directions = np.linalg.eigh(in_plane @ in_plane.transpose(0, 2, 1))
    lean = directions[:, :, 0] * np.sqrt(variances[:, 1:] - variances[:, :1])
    out_of_plane = lean[..., None] * normal / np.linalg.norm(normal)
    views = np.concatenate([in_plane + out_of_plane, in_plane - out_of_plane])
    return views, np.tile(np.sqrt(variances[:, 1]), 2)


def _pair_up(
    placed: Floats, flat: Floats, allowed: Bools, tolerance: Floats
) -> tuple[Ints, Floats]:
    """Pair markers `placed` (h, m, 2) with sightings, where each is the other's nearest.

    Return the namings (h, m), -1 for none, and their costs (h,), to which a miss adds 1.
    """
    gaps = (placed[..., :1] - flat[:, 0]) ** 2 + (placed[..., 1:] - flat[:, 1]) ** 2
    gaps = np.where(allowed, gaps, np.inf)
    nearest = gaps.argmin(axis=2)
    mutual = np.take_along_axis(gaps.argmin(axis=1), nearest, axis=1) == np.arange(len(allowed))
    misfit = np.where(mutual, np.fmin(gaps.min(axis=2) / tolerance[:, None] ** 2, 1), 1)
    return np.where(misfit < 1, nearest, -1), misfit.sum(axis=1)


def _candidates(options: Mapping[int, list[int]], count: int) -> tuple[list[int], Bools]:
    """Return the markers that have `options` among `count` sightings, and those as (m, count).

    There are no markers if they are too few to form a pattern, or the options too many to try.
    """
    ids = [i for i, some in options.items() if some]
    if len(ids) < 4 or max(len(options[i]) for i in ids) > _MAX_CANDIDATES:
        ids = []
    return ids, np.array([np.isin(np.arange(count), options[i]) for i in ids])


def _clear_winner(ids: list[int], fits: list[tuple[Ints, float]]) -> dict[int, int]:
    """Return the cheapest naming by id if no other comes near it, so symmetry is never guessed."""
    if not fits:
        return {}
    namings, costs = map(np.array, zip(*fits, strict=True))
    best = namings[costs.argmin()]
    conflicts = ((namings != best) & (namings >= 0) & (best >= 0)).sum(axis=1) > 1
    if (best >= 0).sum() < max(4, MIN_SHARE * len(ids)):
        return {}
    if costs[conflicts].min(initial=np.inf) < 1.3 * costs.min() + 0.7:
        return {}
    return {i: int(index) for i, index in zip(ids, best, strict=True) if index >= 0}


def _match_bend(
    start: Floats, lever: Floats, pixels: Floats, allowed: Bools
) -> list[tuple[Ints, float]]:
    """Return the same for blobs at `pixels` (n, 2), where the object has bent from `start` (m, 2).

    A marker moves by a quadratic in its distance from the clamp, `lever` (m,), so any two markers
    on any two blobs give a bend to try.
    """
    # With pixels as complex numbers, a marker beside the centre line turns with its slope.
    line = np.column_stack([np.ones(len(lever)), lever])
    fit = np.linalg.pinv(line) @ (start @ _COMPLEX)
    beside = (start @ _COMPLEX - line @ fit) / (fit[1] or 1)
    bent, sheared = (np.column_stack([lever + b, lever * (lever + 2 * b)]) for b in (beside, 0))
    width = distances(start, start).max()
    pairs = list(combinations(range(len(lever)), 2))
    fits: list[tuple[Ints, float]] = []
    for (first, second), terms in product(pairs[:: 1 + len(pairs) // _PAIRS], (bent, sheared)):
        picks = np.argwhere(np.outer(allowed[first], allowed[second]))
        spread = terms @ np.linalg.pinv(terms[[first, second]])
        bends = (pixels[picks] - start[[first, second]]) @ _COMPLEX @ spread.T
        moves = np.stack([bends.real, bends.imag], axis=2)
        moves = moves[np.abs(moves).max(axis=(1, 2)) < _MAX_BEND * width]
        tolerance = np.full(len(moves), _BEND_TOLERANCE * width)
        fits += zip(*_pair_up(start + moves, pixels, allowed, tolerance), strict=True)
    return fits
