"""Refining a mesh so that a zone of another material is made of whole tetrahedra.

Edges near the zone's border are bisected until they are short enough for its width. Then the border
is cut into the mesh. Both steps only split edges, so the shape and the vertices' numbers stay.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.spatial import KDTree

from deform_estimator.core.arrays import Bools, Floats, Ints
from deform_estimator.core.mesh import Surface, TetMesh, area_normals
from deform_estimator.meshing.bodies import linked_cells
from deform_estimator.meshing.fitting import moved, oriented_samples

_EDGES = np.array(list(combinations(range(4), 2)))
_EDGE_IN_WIDTHS = 0.6
_MOST_NEW_VERTICES = 500  # by bisection, for one zone
_PULL = 0.35  # of an edge: an inner vertex this near the border is moved onto it
_SNAP = 0.12  # of an edge: a cut this near a vertex would leave a sliver, and is not made


@dataclass(frozen=True)
class Zone:
    """A part of space. At points (p, 3), it gives the signed `distance` (p,) to its border,
    negative within it, and the `width` (p,) or () of its nearest piece.
    """

    distance: Callable[[Floats], Floats]
    width: Callable[[Floats], Floats | float]

    def tets(self, mesh: TetMesh) -> Ints:
        """Return the tetrahedra whose centres lie within it."""
        return np.flatnonzero(self.distance(mesh.vertices[mesh.tets].mean(axis=1)) < 0)


def ball_zone(centre: Floats, radius: float) -> Zone:
    """Return the ball around `centre` (3,)."""
    return Zone(
        lambda points: np.linalg.norm(points - centre, axis=1) - radius, lambda _: 2 * radius
    )


def box_zone(mesh: TetMesh, lower: Floats, upper: Floats) -> Zone:
    """Return the box between two corners (3,). A side that reaches the mesh's bounds is open."""
    slack = 1e-5 * mesh.size
    lower = np.where(lower <= mesh.vertices.min(axis=0) + slack, lower - 10 * mesh.size, lower)
    upper = np.where(upper >= mesh.vertices.max(axis=0) - slack, upper + 10 * mesh.size, upper)
    width = float((upper - lower).min())
    return Zone(
        lambda points: np.maximum(lower - points, points - upper).max(axis=1), lambda _: width
    )


def surface_zone(surface: Surface, margin: float = 0.0) -> Zone:
    """Return the inside of a closed surface, grown by `margin`."""
    samples, normals = oriented_samples(surface, 20_000)
    tree = KDTree(samples)
    pieces = linked_cells(surface.triangles)
    corners = surface.vertices[surface.triangles] - surface.vertices.mean(axis=0)
    areas = np.linalg.norm(area_normals(surface.vertices, surface.triangles), axis=1)
    # Six times the volume over the area is a ball's diameter.
    widths = np.abs(np.bincount(pieces, np.linalg.det(corners))) / np.bincount(pieces, areas)
    centres = KDTree(surface.vertices[surface.triangles].mean(axis=1))
    spacing = np.sqrt(areas.sum() / len(samples))

    def distance(points: Floats) -> Floats:
        ranges, near = tree.query(points, 4)
        heights = np.einsum("pkc,pkc->p", points[:, None] - samples[near], normals[near]) / 4
        far = ranges[:, 0] > 2 * spacing
        return np.where(far, np.copysign(ranges[:, 0], heights), heights) - margin

    return Zone(distance, lambda points: widths[pieces[centres.query(points)[1]]] + 2 * margin)


def refined(mesh: TetMesh, zone: Zone, name: str) -> TetMesh:
    """Return the mesh with the zone's border among its faces. `name` is for a notice."""
    most = len(mesh.vertices) + _MOST_NEW_VERTICES
    while finer := _bisected(mesh, zone):
        if len(finer.vertices) > most:
            logging.getLogger(__name__).warning(
                "%s is too fine for the mesh to follow closely. Raise shape.vertices.", name
            )
            break
        mesh = finer
    # Flat faces cut a rounded zone short, so it is cut again, as far out as they fell within it.
    trial, border = _cut(mesh, zone, 0.0)
    if not len(border):
        return trial
    corners = trial.vertices[border]
    shortfall = np.median(
        zone.distance((corners / 2 + corners.mean(axis=1, keepdims=True) / 2).reshape(-1, 3))
    )
    return _cut(mesh, zone, -float(shortfall))[0]


def _edges(mesh: TetMesh) -> tuple[Ints, Ints, Floats]:
    """Return the edges (e, 2), those of each tetrahedron (t, 6), and their lengths (e,)."""
    low, high = np.sort(mesh.tets[:, _EDGES], axis=2).reshape(-1, 2).T
    keys, of_tets = np.unique(low * len(mesh.vertices) + high, return_inverse=True)
    edges = np.column_stack(np.divmod(keys, len(mesh.vertices)))
    lengths = np.linalg.norm(np.subtract(*mesh.vertices[edges.T]), axis=1)
    return edges, of_tets.reshape(-1, 6), lengths


def _bisected(mesh: TetMesh, zone: Zone) -> TetMesh | None:
    """Bisect the longest of the edges that are too long for the border near them, if any are."""
    edges, of_tets, lengths = _edges(mesh)
    middles = mesh.vertices[edges].mean(axis=1)
    near = np.abs(zone.distance(middles)) < 0.45 * lengths
    marked = near & (lengths > _EDGE_IN_WIDTHS * zone.width(middles))
    if not marked.any():
        return None
    marked &= lengths > 0.8 * lengths[marked].max()
    # Rivara's rule: a cell is first split at its longest edge, which keeps it from flattening.
    longest = np.take_along_axis(of_tets, lengths[of_tets].argmax(axis=1)[:, None], axis=1)[:, 0]
    while not marked[needed := longest[marked[of_tets].any(axis=1)]].all():
        marked[needed] = True
    order = np.flatnonzero(marked)[np.argsort(-lengths[marked], kind="stable")]
    return _split(mesh, edges[order], middles[order])


def _cut(mesh: TetMesh, zone: Zone, level: float) -> tuple[TetMesh, Ints]:
    """Cut the mesh where the distance is `level`, and return the faces (f, 3) of that cut too."""
    edges, _, lengths = _edges(mesh)
    edges = edges[np.argsort(-lengths, kind="stable")]

    def crossings(vertices: Floats, settled: Bools) -> tuple[Ints, Floats, Floats]:
        """Return the crossed edges in both directions, and how far along and where they are."""
        inside = zone.distance(vertices) < level
        crossed = edges[(inside[edges].sum(axis=1) == 1) & ~settled[edges].any(axis=1)]
        start, end = vertices[crossed.T]
        shares = np.full((len(crossed), 1), 0.5)
        for step in 0.5 ** np.arange(2, 30):
            short = (zone.distance(start + shares * (end - start)) < level) == inside[crossed[:, 0]]
            shares += np.where(short, step, -step)[:, None]
        places = start + shares * (end - start)
        both = np.vstack([crossed, crossed[:, ::-1]])
        return both, np.append(shares, 1 - shares), np.vstack([places, places])

    on_border = np.zeros(len(mesh.vertices), dtype=bool)
    crossed, shares, places = crossings(mesh.vertices, on_border)
    order = np.argsort(shares, kind="stable")
    order = order[(shares[order] < _PULL) & ~np.isin(crossed[order, 0], mesh.surface_vertices)]
    pulled, first = np.unique(crossed[order, 0], return_index=True)
    moves = np.zeros(mesh.vertices.shape)
    moves[pulled] = places[order[first]] - mesh.vertices[pulled]
    vertices = moved(mesh.vertices, mesh.tets, moves)
    crossed, shares, _ = crossings(vertices, on_border)
    on_border[crossed[shares < _SNAP, 0]] = True
    crossed, _, places = crossings(vertices, on_border)
    half = len(crossed) // 2
    cut = _split(replace(mesh, vertices=vertices), crossed[:half], places[:half])
    faces = cut.tets[:, list(combinations(range(4), 3))].reshape(-1, 3)
    return cut, faces[np.append(on_border, np.ones(half, dtype=bool))[faces].all(axis=1)]


def _split(mesh: TetMesh, edges: Ints, places: Floats) -> TetMesh:
    """Split `edges` (e, 2) in turn at `places` (e, 3), and each tetrahedron around them.

    A new vertex is in the groups that hold both ends of its edge.
    """
    tets = mesh.tets
    for new, (one, other) in enumerate(edges, len(mesh.vertices)):
        around = np.flatnonzero((tets == one).any(axis=1))
        around = around[(tets[around] == other).any(axis=1)]
        halves = tets[around]
        tets = np.vstack([tets, np.where(halves == one, new, halves)])
        tets[around] = np.where(halves == other, new, halves)
    groups = {
        name: np.append(
            group, len(mesh.vertices) + np.flatnonzero(np.isin(edges, group).all(axis=1))
        )
        for name, group in mesh.groups.items()
    }
    return replace(mesh, vertices=np.vstack([mesh.vertices, places]), tets=tets, groups=groups)
