"""The outline: across each point of the mesh's silhouette, the place where the object ends.

An edge counts only where the table or something far lies beyond it. Next to a hand, a gripper or a
neighbour, the object may go on unseen.
"""

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from deform_estimator.core.arrays import Floats
from deform_estimator.core.mesh import cross, normalised
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.matches import Matches
from deform_estimator.estimation.filter.view import View
from deform_estimator.estimation.picture.comparison import Comparison
from deform_estimator.estimation.picture.look import bins_of, colours_of
from deform_estimator.geometry.embedding import Embedding

POINTS = 80
_COMPASS = np.array([np.cos(np.arange(24) * np.pi / 12), np.sin(np.arange(24) * np.pi / 12)])
_FINE = np.arange(-2, 3)


def outline_matches(comparison: Comparison, deviation: float) -> Matches:
    """Match points of the silhouette with the planes of their edges. Residuals are angles.

    The larger their `deviation` has been, the longer the stretch of the outline that errs as one.
    """
    window, picture = comparison.window, comparison.window.picture
    tied, outward, length = _silhouette(comparison)
    if picture.colour is None or not len(outward):
        return Matches(tied[np.arange(0)], np.zeros((0, 3)), np.zeros(0), np.zeros(0))
    points = comparison.view.read(tied.apply(comparison.view.vertices))
    side, bleed = tuning.EDGE_SIDE, tuning.BLEED
    reach = max(5, round(tuning.EDGE_REACH * window.stride))
    steps, along = np.arange(-reach - side, reach + 2 * bleed + 1), outward[:, ::-1] * [1, -1]
    line = (picture.project(points)[:, None] + steps[:, None] * outward[:, None]).astype(np.float32)
    lines = np.concatenate([line + s * along[:, None] for s in (-1.5, 0, 1.5)], dtype=np.float32)
    colours = cv2.remap(picture.colour, lines, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    colours = colours.reshape(3, *line.shape[:2], 3)
    by_colour = comparison.look.odds(bins_of(colours_of(colours[1])))[1]
    ranges = cv2.remap(picture.depth, line, None, cv2.INTER_NEAREST, borderValue=np.nan)
    # Before another part of the object only the depth tells an edge, and its shadow lies beyond.
    beyond = window.cells(line[:, reach + side] + 2 * window.stride * outward)
    inner = comparison.covered.take(beyond)
    by_colour[inner] = -0.6 * np.isnan(ranges[inner])
    behind = ranges - points[:, 2:]
    empty = on_table = behind > 1.5 * window.gate
    raised = np.ones(len(points))
    if window.table is not None:
        on_table = window.table.holds(picture.points(line[..., 0], line[..., 1], ranges))
        heights = points @ window.table.plane.up - window.table.plane.height
        raised = np.clip(heights / window.table.thickness - 1, 0, 1)
    filled = (ranges > 0) & ~empty & ~on_table
    # The foot of the object is as low as the table, so there only the colours tell its edge.
    odds = (
        by_colour.clip(-2, 2)
        + 0.7 * filled
        - 1.2 * empty
        - 0.5 * (on_table & ~empty) * raised[:, None]
    )

    rows, sums = np.arange(len(points))[:, None], odds.cumsum(axis=1)
    allowed = np.s_[side : side + 2 * reach]
    last = side + (sums[:, allowed] - 2 * (steps[allowed] / reach) ** 2).argmax(axis=1)[:, None]
    clear = odds[rows, last - np.arange(side)].mean(axis=1) > 0.4
    clear &= odds[rows, last + 1 + np.arange(side)].mean(axis=1) < -0.4
    clear &= (last[:, 0] > side) & (last[:, 0] < side + 2 * reach - 1)
    clear &= ~filled[rows, last + bleed + np.arange(bleed + 1)].any(axis=1)
    # Without any reading beyond it, an edge may as well be that of a cover that depth cannot see.
    clear &= (ranges[rows, last + bleed + np.arange(bleed + 1)] > 0).any(axis=1) | (
        colours[1][rows[:, 0], last[:, 0] + side].any(axis=1)
    )
    clear &= ~(behind[rows, last - np.arange(side)] < -3 * window.gate).any(axis=1)
    clear &= ~window.claimed.take(window.cells(line[rows[:, 0], last[:, 0]]))

    # The edge is at the centre of the change of colour.
    changes = np.square(np.diff(colours.sum(axis=0, dtype=np.float32), axis=1)).sum(axis=2)
    weights = changes[rows, last + _FINE] + 200.0 * (_FINE == 0)
    peak = weights.argmax(axis=1)[:, None] - 2
    weights = np.sqrt(weights) * (np.abs(_FINE - peak) <= 1)
    offsets = steps[last[:, 0]] + 0.5 + weights @ _FINE / weights.sum(axis=1)
    pixels = line[:, reach + side] + offsets[:, None] * outward
    clear &= ((pixels > side) & (pixels < np.array(picture.depth.shape[::-1]) - side)).all(axis=1)
    kept = np.flatnonzero(clear)
    first, second = (
        picture.points(ends[kept, 0], ends[kept, 1], 1.0) for ends in (pixels, pixels + along)
    )
    directions = normalised(cross(first, second)) / np.linalg.norm(points[kept], axis=1)[:, None]
    stretches = length / picture.focal / (tuning.ALIKE * deviation)
    share = np.full(len(kept), min(tuning.INDEPENDENT_OUTLINE, stretches) / POINTS)
    return Matches(tied[kept], directions, np.zeros(len(kept)), share)


def rounded(outline: Matches, view: View) -> Floats:
    """Return an outline's directions (r, 3), without the facets of a slender body that is round."""
    if not view.subject.slender:
        return outline.directions
    places = outline.tied.apply(view.subject.mesh.vertices)
    normals = view.skin[1][cdist(places, view.subject.skin.places, "sqeuclidean").argmin(axis=1)]
    along = np.einsum("rc,rc->r", normals, outline.directions)[:, None]
    alike = np.abs(along) > 0.85 * np.linalg.norm(outline.directions, axis=1, keepdims=True)
    return np.where(alike, along * normals, outline.directions)


def _silhouette(comparison: Comparison) -> tuple[Embedding, Floats, float]:
    """Return points spread along the contours, and in the picture its normals and length."""
    window, surface = comparison.window, comparison.view.surface
    shell, pixels = comparison.view.subject.shell, window.picture.project(surface.vertices)
    u, v = pixels[:, 0].take(surface.triangles.T), pixels[:, 1].take(surface.triangles.T)
    facing = (u[1] - u[0]) * (v[2] - v[0]) < (u[2] - u[0]) * (v[1] - v[0])
    first, second = facing[shell.sides]
    contour = np.flatnonzero(first != second)
    edges = np.where(first[contour, None], shell.edges[contour], shell.edges[contour, ::-1])
    ends = pixels[edges]
    outward = normalised((ends[:, 1] - ends[:, 0])[:, ::-1] * [-1, 1])
    lengths = np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1)
    beyond = comparison.drawn.take(window.cells(ends.mean(axis=1) + 2 * window.stride * outward))
    lengths *= beyond > surface.vertices[edges, 2].max(axis=1) + tuning.INNER_EDGE * window.gate
    # The few edges that face another way, such as a rod's ends, tell what all the others cannot.
    length = lengths.sum()
    alike = np.maximum(outward @ _COMPASS - 0.7, 0)
    lengths /= np.sqrt(alike @ (lengths @ alike) + 1e-9)
    total = lengths.cumsum()
    marks = (np.arange(POINTS) + 0.5) / POINTS * total[-1] if lengths.any() else np.zeros(0)
    chosen = np.searchsorted(total, marks)
    share = (total[chosen] - marks) / lengths[chosen]
    return (
        shell.between(edges[chosen], np.column_stack([share, 1 - share])),
        outward[chosen],
        length,
    )
