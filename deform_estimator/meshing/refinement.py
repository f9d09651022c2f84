"""Refining a mesh so that a zone of another material is made of whole tetrahedra.

Edges near the zone's border are bisected until they are short enough for its width. Then the border
is cut into the mesh. The shape and the vertices' numbers stay.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.spatial import KDTree

from deform_estimator.core.arrays import Bools, Floats, Ints
from deform_estimator.core.mesh import Surface, TetMesh, area_normals, normalised
from deform_estimator.geometry.refinement import halve
from deform_estimator.geometry.sampling import oriented_samples
from deform_estimator.meshing.bodies import linked_cells
from deform_estimator.meshing.fitting import POOREST, moved, quality

_EDGES = np.array(list(combinations(range(4), 2)))
_EDGE_IN_WIDTHS = 0.6
_MOST_NEW_VERTICES = 600  # by bisection, for one zone
_LONGER = 1.25  # a cell's longest edge is split before one that is this many times shorter
_PULL = 0.35  # of an edge: a vertex this near a border is moved onto it, if the shape allows
_SNAP = 0.12  # of an edge or the zone's thickness: a cut this near a vertex is not made
_LAYER = 2.5  # a box that is this many times wider than thick is cut plane by plane
_LEVELS = np.linspace(0, 0.09, 10)  # in edges: how far outside a rounded border it may be cut

Distance = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Zone:
    """The space within all `borders`, each of which gives the signed distances of points (p, 3).

    `width` gives the size of the piece of it that is nearest to each point. A zone that has a
    `thickness` is a layer between planes, which may be much thinner than a cell.
    """

    borders: tuple[Distance, ...]
    width: Callable[[Floats], Floats | float]
    thickness: float | None = None

    def distance(self, points: Floats) -> Floats:
        """Return how far outside it the points (p, 3) lie; negative within it."""
        distances: Floats = np.max([border(points) for border in self.borders], axis=0)
        return distances

    def tets(self, mesh: TetMesh) -> Ints:
        """Return the tetrahedra whose centres lie within it."""
        return np.flatnonzero(self.distance(mesh.vertices[mesh.tets].mean(axis=1)) < 0)


def ball_zone(centre: Floats, radius: float) -> Zone:
    """Return the ball around `centre` (3,)."""
    return Zone((lambda at: np.linalg.norm(at - centre, axis=1) - radius,), lambda _: 2 * radius)


def box_zone(mesh: TetMesh, lower: Floats, upper: Floats) -> Zone:
    """Return the box between two corners (3,). A side that reaches the mesh's bounds is open."""
    start, end, slack = mesh.vertices.min(axis=0), mesh.vertices.max(axis=0), 1e-5 * mesh.size
    thickness = float((np.minimum(upper, end) - np.maximum(lower, start)).min())
    lower = np.where(lower <= start + slack, lower - 10 * mesh.size, lower)
    upper = np.where(upper >= end - slack, upper + 10 * mesh.size, upper)

    def plane(normal: Floats, corner: Floats) -> Distance:
        return lambda points: (points - corner) @ normal

    planes = [plane(-axis, lower) for axis in np.eye(3)] + [
        plane(axis, upper) for axis in np.eye(3)
    ]
    width = float(np.median(upper - lower))
    is_layer = width > _LAYER * thickness
    return Zone(tuple(planes), lambda _: width, thickness if is_layer else None)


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
        signed: Floats = np.where(far, np.copysign(ranges[:, 0], heights), heights)
        return signed - margin

    return Zone((distance,), lambda points: widths[pieces[centres.query(points)[1]]] + 2 * margin)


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
    if zone.thickness is not None:
        for plane in zone.borders:
            mesh = _cut(mesh, zone, plane, 0.0)
        return mesh
    # Flat faces cut a rounded zone short, so it is cut a little outside, wherever fits best.
    edges, _, lengths = _edges(mesh)
    crossing = lengths[(zone.distance(mesh.vertices) < 0)[edges].sum(axis=1) == 1]
    if not len(crossing):
        return mesh
    cuts = [_cut(mesh, zone, zone.distance, level) for level in _LEVELS * np.median(crossing)]
    return min(cuts, key=lambda cut: _fault(cut, zone))


def _fault(mesh: TetMesh, zone: Zone) -> float:
    """Return the share by which the zone's cells miss its volume, plus a penalty for slivers."""
    if not len(tets := mesh.tets[zone.tets(mesh)]):
        return np.inf
    cells = TetMesh(mesh.vertices, tets)
    faces = cells.triangles[~np.isin(cells.triangles, mesh.surface_vertices).all(axis=1)]
    # The middles of a triangle's edges integrate a quadratic.
    middles = (mesh.vertices[faces] + mesh.vertices[np.roll(faces, 1, axis=1)]) / 2
    heights = zone.distance(middles.reshape(-1, 3)).reshape(-1, 3).mean(axis=1)
    excess = heights @ np.linalg.norm(area_normals(mesh.vertices, faces), axis=1)
    poorest = min(quality(mesh.vertices, mesh.tets).min(), POOREST)
    return float(abs(excess) / cells.volume + (POOREST - poorest) / 2)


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
    stubby = _LONGER * lengths[of_tets] < lengths[longest, None]
    while not marked[needed := longest[(marked[of_tets] & stubby).any(axis=1)]].all():
        marked[needed] = True
    order = np.flatnonzero(marked)[np.argsort(-lengths[marked], kind="stable")]
    return _split(mesh, edges[order], middles[order])


def _cut(mesh: TetMesh, zone: Zone, border: Distance, level: float) -> TetMesh:
    """Cut the cells that may reach into the zone, where the distance to `border` is `level`."""
    edges, of_tets, lengths = _edges(mesh)
    within = [(side(mesh.vertices) < level)[mesh.tets].any(axis=1) for side in zone.borders]
    nearby = np.unique(of_tets[np.all(within, axis=0)])
    edges = edges[nearby[np.argsort(-lengths[nearby], kind="stable")]]

    def crossings(vertices: Floats) -> tuple[Ints, Floats, Floats]:
        """Return the crossed edges (c, 2), where (c, 3), and how far that is from their ends."""
        inside = border(vertices) < level
        crossed = edges[inside[edges].sum(axis=1) == 1]
        start, end = vertices[crossed.T]
        places, steps = (start + end) / 2, (end - start) / 2
        for _ in range(20):
            steps = steps / 2
            short = (border(places) < level) == inside[crossed[:, 0]]
            places = places + np.where(short[:, None], steps, -steps)
        return crossed, places, np.linalg.norm(vertices[crossed] - places[:, None], axis=2)

    crossed, places, gaps = crossings(mesh.vertices)
    edge, end = np.nonzero(gaps < _PULL * gaps.sum(axis=1, keepdims=True))
    free = _may_slide(mesh, zone, crossed[edge, end], places[edge])
    edge, end = edge[free], end[free]
    order = np.argsort(gaps[edge, end], kind="stable")
    pulled, first = np.unique(crossed[edge, end][order], return_index=True)
    moves = np.zeros(mesh.vertices.shape)
    moves[pulled] = places[edge[order[first]]] - mesh.vertices[pulled]
    vertices = moved(mesh.vertices, mesh.tets, moves)

    crossed, places, gaps = crossings(vertices)
    scale = np.minimum(gaps.sum(axis=1, keepdims=True), zone.thickness or np.inf)
    clear = ~np.isin(crossed, crossed[gaps < _SNAP * scale]).any(axis=1)
    return _split(replace(mesh, vertices=vertices), crossed[clear], places[clear])


def _may_slide(mesh: TetMesh, zone: Zone, vertices: Ints, places: Floats) -> Bools:
    """Tell which `vertices` (p,) can go to `places` and stay on every face and border of theirs."""
    starts, slack = mesh.vertices[vertices], 1e-6 * mesh.size
    normals = normalised(area_normals(mesh.vertices, mesh.triangles))
    planes = np.zeros((len(mesh.vertices), 3, 3))
    np.add.at(planes, mesh.triangles, (normals[:, :, None] * normals[:, None])[:, None])
    steps = places - starts
    free: Bools = np.einsum("pi,pij,pj->p", steps, planes[vertices], steps) < slack**2
    for side in zone.borders:
        free &= (np.abs(side(starts)) > slack) | (np.abs(side(places)) < slack)
    return free


def _split(mesh: TetMesh, edges: Ints, places: Floats) -> TetMesh:
    """Split `edges` (e, 2) in turn at `places` (e, 3), and each tetrahedron around them.

    A new vertex is in the groups that hold both ends of its edge.
    """
    tets = mesh.tets
    for new, edge in enumerate(edges, len(mesh.vertices)):
        tets = halve(tets, edge[::-1], new)[0]
    groups = {
        name: np.append(
            group, len(mesh.vertices) + np.flatnonzero(np.isin(edges, group).all(axis=1))
        )
        for name, group in mesh.groups.items()
    }
    return replace(mesh, vertices=np.vstack([mesh.vertices, places]), tets=tets, groups=groups)
