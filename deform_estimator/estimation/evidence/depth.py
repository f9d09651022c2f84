"""Depth: each point of the skin against the reading that covers it, and pulls where they part."""

import numpy as np
from scipy.spatial.distance import cdist

from deform_estimator.core.mesh import normalised
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.matches import Matches
from deform_estimator.estimation.picture.comparison import Comparison

_MOST_POINTS, _MOST_PULLS = 420, 50


def depth_matches(comparison: Comparison, deviation: float) -> Matches:
    """Match the points that are seen with their readings, along the skin's normals.

    Readings that miss by a large `deviation` do so because the mesh is rough, and so miss together.
    """
    window, view = comparison.window, comparison.view
    behind, cells = comparison.behind, comparison.cells
    used = comparison.own.take(cells) & (np.abs(behind) < tuning.MATCHED * window.gate)
    used = np.flatnonzero(used & ~comparison.missing & (comparison.cosines > 0.15))
    patch = max(tuning.DEPTH_PATCH * window.distance, tuning.ALIKE * deviation)
    patches = comparison.cosines[used].sum() * (view.subject.skin.spacing / patch) ** 2
    if len(used) > _MOST_POINTS:
        used = used[np.arange(_MOST_POINTS) * (len(used) - 1) // (_MOST_POINTS - 1)]
    points, cosines = comparison.facing[used], comparison.cosines[used]
    directions = view.skin[1][points] / np.hypot(cosines, tuning.GRAZING)[:, None]
    offsets = np.einsum("rc,rc->r", directions, window.points.reshape(-1, 3)[cells[used]])
    share = np.minimum(max(patches, 3.0) * cosines / (cosines.sum() + 1e-12), 1)
    return Matches(view.subject.skin.embedding[points], directions, offsets, share)


def nearest_matches(comparison: Comparison, deviation: float) -> Matches:
    """Match the object's readings with the nearest points of the skin, for a body that folds.

    The part that a reading lies in front of need not be the one that it is of.
    """
    window, (read, normals) = comparison.window, comparison.view.skin
    skin, readings = comparison.view.subject.skin, comparison.readings(comparison.own, _MOST_POINTS)
    cosines = -np.einsum("pc,pc->p", normals, normalised(read))
    turned = np.flatnonzero(cosines > tuning.AVERTED)
    points = turned[cdist(readings, read[turned], "sqeuclidean").argmin(axis=1)]
    gaps, normals = readings - read[points], normals[points]
    across = normals * np.einsum("rc,rc->r", gaps, normals)[:, None]
    aside = np.linalg.norm(gaps - across, axis=1, keepdims=True)
    beyond = (gaps - across) * np.maximum(1 - skin.spacing / (aside + 1e-9), 0)  # its edge
    ways = np.where(aside > skin.spacing, normalised(across + beyond), normals)
    directions = (
        ways / np.hypot(np.einsum("rc,rc->r", ways, normalised(readings)), tuning.GRAZING)[:, None]
    )
    offsets = np.einsum("rc,rc->r", directions, read[points] + across + beyond)
    patch = max(tuning.DEPTH_PATCH * window.distance, tuning.ALIKE * deviation)
    share = min(comparison.own.sum() * (window.cell / patch) ** 2 / max(len(points), 1), 1)
    near = np.linalg.norm(gaps, axis=1) < tuning.MATCHED * window.gate
    shares = np.full(near.sum(), share)
    return Matches(skin.embedding[points[near]], directions[near], offsets[near], shares)


def pulls(comparison: Comparison) -> Matches:
    """Draw what is missing to the nearest of the object, and the nearest skin to what is extra."""
    read, cell = comparison.view.skin[0], comparison.window.cell
    points, gaps, share = [np.zeros(0, int)], [np.zeros((0, 3))], [np.zeros(0)]
    missing = comparison.facing[comparison.missing]
    if len(missing) >= 4 and len(own := comparison.readings(comparison.own, 600)):
        missing = missing[:: 1 + len(missing) // _MOST_PULLS]
        gap = own[cdist(read[missing], own, "sqeuclidean").argmin(axis=1)] - read[missing]
        rays = normalised(read[missing])
        points.append(missing)
        gaps.append(gap - rays * np.einsum("pc,pc->p", rays, gap)[:, None])
        share.append(np.full(len(missing), comparison.shares(comparison.missing) / len(missing)))
    if len(comparison.facing) and len(extra := comparison.readings(comparison.extra, _MOST_PULLS)):
        points.append(comparison.nearest_facing(extra))
        gaps.append(extra - read[points[-1]])
        share.append(np.full(len(extra), min(comparison.excess, 0.5) / len(extra)))
    which, ways = np.concatenate(points), np.concatenate(gaps)
    lengths, directions = np.maximum(np.linalg.norm(ways, axis=1) - cell, 0), normalised(ways)
    offsets = np.einsum("rc,rc->r", directions, read[which]) + lengths
    tied = comparison.view.subject.skin.embedding[which]
    return Matches(tied, directions, offsets, tuning.INDEPENDENT_PULLS * np.concatenate(share))
