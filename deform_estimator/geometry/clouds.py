"""A scanner's cloud, made fit for matching: without strays, smoothed, thinned, and with normals."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial import cKDTree

from deform_estimator.core.arrays import Floats
from deform_estimator.core.mesh import normalised
from deform_estimator.geometry.sampling import spread_out

_MOST_POINTS = 20_000
_STRAY = 3.0  # times the usual distance to a point's neighbours
_NEIGHBOURS = 20  # cells that give a normal
_FLAT = 0.35  # their thickness over their width
_MIX = np.sqrt([1, 2, 3])  # makes one number of three, for finding equal rows


def without_strays(points: Floats) -> Floats:
    """Return up to 20,000 of `points` (n, 3) that are distinct, and not alone."""
    points = points[np.unique(points @ _MIX, return_index=True)[1]]
    points = np.random.default_rng(0).permutation(points)[:_MOST_POINTS]
    if len(points) <= _NEIGHBOURS:
        return points
    gaps = cKDTree(points, balanced_tree=False).query(points, [7])[0][:, 0]
    return np.asarray(points[gaps <= _STRAY * np.median(gaps)])


def thinned(points: Floats, finest: float, count: int) -> tuple[Floats, Floats, float]:
    """Return up to `count` smoothed points (c, 3), their normals (c, 3), and the cloud's area.

    Points are averaged in cells, which grow from the `finest` until the noise is small beside them.
    Any first few points are spread evenly too. The normals point to either side.
    """
    for cell in finest * np.array([1.0, 1.5, 2.2, 3.3]):
        boxes = np.floor(points / cell) @ _MIX
        _, owner, members = np.unique(boxes, return_inverse=True, return_counts=True)
        cells = np.column_stack([np.bincount(owner, axis) for axis in points.T]) / members[:, None]
        few = np.random.default_rng(0).permutation(cells)[: 4 * count]
        chosen = few[spread_out(few, count)]
        gaps, near = cKDTree(cells).query(chosen, range(1, 1 + min(_NEIGHBOURS, len(cells))))
        arms = cells[near] - cells[near].mean(axis=1, keepdims=True)
        spreads, axes = np.linalg.eigh(arms.transpose(0, 2, 1) @ arms)
        if np.median(spreads[:, 0] - _FLAT**2 * spreads[:, 1]) < 0:
            break
    # A plain mean would shrink whatever is curved, so each point moves onto a fitted quadric.
    height, u, v = ((cells[near] - chosen[:, None]) @ axes / cell).transpose(2, 0, 1)
    terms = np.stack([np.ones(u.shape), u, v, u * u, u * v, v * v], axis=1)
    weighted = terms * (members[near] * np.exp(-((gaps / cell) ** 2) / 4))[:, None]
    squares = weighted @ terms.transpose(0, 2, 1) + 1e-3 * np.eye(6)
    lifts = np.linalg.solve(squares, weighted @ height[..., None])[:, 0]
    area = np.pi * np.median(gaps[:, -1]) ** 2 * len(cells) / near.shape[1]
    return chosen + cell * lifts * axes[..., 0], axes[..., 0], float(area)


def oriented(points: Floats, normals: Floats, inside: Floats) -> Floats:
    """Turn `normals` (n, 3) to agree with their neighbours', and most of them away from `inside`.

    The side is handed on along the tree of neighbours that lie most nearly in one plane.
    """
    count = len(points)
    gaps, near = cKDTree(points).query(points, range(2, min(9, count) + 1))
    lines = normalised(points[near] - points[:, None])
    costs = 1.001 - np.abs(np.einsum("pc,pkc->pk", normals, normals[near]))
    costs += np.abs(np.einsum("pc,pkc->pk", normals, lines))
    rows = np.arange(count).repeat(gaps.shape[1])
    tree = csgraph.minimum_spanning_tree(
        sparse.csr_matrix((costs.ravel(), (rows, near.ravel())), (count, count))
    )
    normals = normals.copy()
    for first in np.unique(csgraph.connected_components(tree)[1], return_index=True)[1]:
        piece, parents = csgraph.breadth_first_order(tree, first, directed=False)
        for point in piece[1:]:
            # On a circle through both points, one normal is the other's mirror image.
            line, before = points[point] - points[parents[point]], normals[parents[point]]
            if (before - 2 * (before @ line) / (line @ line + 1e-30) * line) @ normals[point] < 0:
                normals[point] *= -1
        if np.sum(normals[piece] * (points[piece] - inside)) < 0:
            normals[piece] *= -1
    return normals
