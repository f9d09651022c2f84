"""Naming dots without a prediction, by the pattern that they form."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from deform_estimator.core.arrays import Bools, Floats, Ints
from deform_estimator.core.markers import Marker
from deform_estimator.optics.camera import Camera
from deform_estimator.vision.dots.naming import MAX_CANDIDATES, clear_winner, pair_up
from deform_estimator.vision.perspective import fit_view, orthographic_views
from deform_estimator.vision.sighting import Sighting, centres, distances

_TRIPLES = 12
_SHORTLIST = 40
_ROUGH_TOLERANCE = 0.1  # of the pattern's width: room for perspective
_TOLERANCE = 0.04  # the same, for a slight bend and dots painted off their places
_SIZE_RATIO = 4.0  # between a blob and its dot's stated size


def match_pattern(
    markers: Sequence[Marker],
    sightings: Sequence[Sighting],
    options: Mapping[int, list[int]],
    camera: Camera,
) -> dict[int, int]:
    """Return a sighting's index for some of the markers, whose `options` are such indices.

    The result is empty unless one naming fits a view of the layout far better than any other, so
    a symmetric pattern is never guessed.
    """
    ids = [i for i, some in options.items() if some]
    if len(ids) < 4 or max(len(options[i]) for i in ids) > MAX_CANDIDATES:
        return {}
    chosen = [markers[i] for i in ids]
    points = np.array([marker.position for marker in chosen])
    flat = np.nan_to_num(camera.rays(centres(sightings))[:, :2], nan=1e3)
    widths = np.array([sighting.diameter for sighting in sightings]) / camera.focal
    allowed = np.array([np.isin(np.arange(len(flat)), options[i]) for i in ids])
    fits = [
        _fit(rough, points, flat, allowed) for rough in _shortlist(chosen, flat, widths, allowed)
    ]
    if not fits:
        return {}
    naming, cost = np.array([fit[0] for fit in fits]), np.array([fit[1] for fit in fits])
    return clear_winner(ids, naming, cost)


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
        views, scales = orthographic_views(points[triple], flat[picks])
        picks = np.concatenate([picks, picks])
        facing = np.cross(views[:, 0], views[:, 1]) @ normals[triple].T < 0
        ratios = np.abs(np.log(widths[picks] / (scales[:, None] * sizes[triple])))
        keep = (facing & (ratios < np.log(_SIZE_RATIO))).all(axis=1)
        placed = (points - points[triple[0]]) @ views[keep].transpose(0, 2, 1)
        naming, cost = pair_up(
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
        pose = fit_view(points[naming >= 0], flat[naming[naming >= 0]])
        if pose is None:
            return naming, float(len(points))
        seen = pose.apply(points)
        tolerance = np.array([_TOLERANCE * width / seen[:, 2].mean()])
        namings, costs = pair_up((seen[:, :2] / seen[:, 2:])[None], flat, allowed, tolerance)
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
