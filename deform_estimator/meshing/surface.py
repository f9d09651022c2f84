"""Surface files, mended into closed surfaces."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from deform_estimator.core.arrays import Ints
from deform_estimator.core.mesh import Surface, area_normals
from deform_estimator.errors import ShapeError
from deform_estimator.meshing.bodies import linked_cells, linked_nodes, place
from deform_estimator.meshing.formats.surfaces import read_triangles
from deform_estimator.meshing.limits import DECIMATE, MAX_TRIANGLES, check_count

SMALL_HOLE = 0.03  # of the surface's area
_SEAM = 1e-4  # of the shape's size


def read_surface(path: Path) -> Surface:
    """Read a surface file, in its own unit, and refuse a damaged one."""
    return checked_surface(read_triangles(path))


def checked_surface(surface: Surface) -> Surface:
    """Refuse triangles that are missing, too many or damaged."""
    vertices, triangles = surface.vertices, surface.triangles
    if not len(triangles):
        raise ShapeError("it holds no triangles: it is empty, truncated, or only a point cloud.")
    check_count(len(triangles), MAX_TRIANGLES, "triangles", DECIMATE)
    if triangles.min() < 0 or triangles.max() >= len(vertices):
        raise ShapeError("it is damaged: a face names a vertex that does not exist.")
    if vertices.shape[1] != 3 or not np.isfinite(vertices[triangles]).all():
        raise ShapeError("it is damaged: a coordinate is missing or is not a number.")
    return replace(surface, triangles=triangles.astype(np.int64))


def mended(surface: Surface, largest_hole: float = SMALL_HOLE) -> Surface:
    """Weld seams, make neighbouring triangles face the same way, and fill holes.

    `largest_hole` is a share of the surface's area. A larger one is refused.
    """
    return _filled(welded(surface), largest_hole)


def welded(surface: Surface) -> Surface:
    """Weld seams, and make neighbouring triangles face the same way."""
    vertices, index = np.unique(
        surface.vertices[surface.triangles.ravel()], axis=0, return_inverse=True
    )
    triangles = _distinct(index.reshape(-1, 3))
    rim = np.unique(open_edges(triangles))
    if len(rim):
        seam = _SEAM * np.linalg.norm(np.ptp(vertices, axis=0))
        pairs = rim[KDTree(vertices[rim]).query_pairs(seam, output_type="ndarray")]
        sets = linked_nodes(pairs, len(vertices))
        triangles = _distinct(np.unique(sets, return_index=True)[1][sets][triangles])
    return Surface(vertices, _oriented(triangles))


def open_edges(triangles: Ints) -> Ints:
    """Return the edges (e, 2) that only one triangle has, as it walks them."""
    keys = _edge_keys(triangles)
    return np.asarray(_edges(triangles)[np.bincount(keys)[keys] == 1])


def _edges(triangles: Ints) -> Ints:
    return triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)


def _edge_keys(triangles: Ints) -> Ints:
    """Number the edges (3f,), whichever way they run."""
    low, high = np.sort(_edges(triangles), axis=1).T
    return np.unique(low * (high.max() + 1) + high, return_inverse=True)[1]


def _distinct(triangles: Ints) -> Ints:
    """Drop collapsed and repeated triangles, and the walls between solids that touch."""
    triangles = triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]
    if not len(triangles):
        raise ShapeError("it has no volume: all its triangles are collapsed.")
    _, first, same = np.unique(
        np.sort(triangles, axis=1), axis=0, return_index=True, return_inverse=True
    )
    turn = np.sign(triangles - np.roll(triangles, 1, axis=1)).prod(axis=1)
    wall = np.bincount(same.ravel(), turn) == 0
    # A file that gives every triangle both ways round is two-sided, and has no such walls.
    kept: Ints = triangles[first if wall.all() else first[~wall]]
    return kept


def _oriented(triangles: Ints) -> Ints:
    """Turn each triangle the way that most of its patch faces."""
    keys, edges, count = _edge_keys(triangles), _edges(triangles), len(triangles)
    order = np.argsort(keys, kind="stable")
    one, other = order[np.bincount(keys)[keys[order]] == 2].reshape(-1, 2).T
    clash = edges[one, 0] == edges[other, 0]
    # Node t is triangle t as given, and node t + count is it turned over. Links join those that
    # agree, so each patch gives two sets, one for either side.
    links = np.column_stack([one // 3, other // 3 + clash * count])
    sides = linked_nodes(np.vstack([links, (links + count) % (2 * count)]), 2 * count)
    votes = np.bincount(sides[:count], minlength=2 * count) + np.linspace(0, 0.5, 2 * count)
    turned = votes[sides[count:]] > votes[sides[:count]]
    return np.where(turned[:, None], triangles[:, ::-1], triangles)


def _filled(surface: Surface, largest_hole: float) -> Surface:
    """Close each small hole with a fan, and refuse a large one."""
    vertices, triangles = surface.vertices, surface.triangles
    if not len(rim := open_edges(triangles)):
        return surface
    holes = linked_cells(rim)
    sides = np.bincount(holes)
    centres, openings = np.zeros((2, len(sides), 3))
    np.add.at(centres, holes, vertices[rim[:, 0]] / sides[holes, None])
    fans = np.column_stack([rim[:, ::-1], len(vertices) + holes])
    vertices = np.vstack([vertices, centres])
    np.add.at(openings, holes, area_normals(vertices, fans))
    area = np.linalg.norm(area_normals(vertices, triangles), axis=1).sum()
    areas = np.linalg.norm(openings, axis=1) * (sides > 3)
    if areas.max() > largest_hole * area:
        widest = int(areas.argmax())
        width = np.ptp(vertices[rim[holes == widest, 0]], axis=0).max()
        raise ShapeError(
            f"the surface is open, so it encloses no solid. The largest of its holes "
            f"({len(sides)} in all) is {width:.4g} wide, at {place(centres[widest])}. "
            "Close it in your CAD program, or in MeshLab or Blender."
        )
    return Surface(vertices, np.vstack([triangles, fans]))
