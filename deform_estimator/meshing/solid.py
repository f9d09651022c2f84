"""A closed surface as one solid, and that solid's skin."""

from dataclasses import dataclass

import fast_simplification
import numpy as np
from manifold3d import Manifold, ManifoldError, Mesh64, OpType

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.mesh import Surface, area_normals
from deform_estimator.errors import ShapeError
from deform_estimator.meshing.bodies import linked_cells, pick_body, split_by

SKIN_TRIANGLES = 5000
_SKIN_TOLERANCES = (0.0, 0.002, 0.006, 0.02)  # in edges
_MOST_PIECES = 2000
_SIMPLIFIED_VOLUME = 0.003  # the share that decimation may gain or lose


@dataclass(frozen=True, eq=False)
class Solid:
    """One body's outward `surface`, and the number of stray `specks` left out."""

    surface: Surface
    specks: int = 0


def one_solid(closed: Surface, body: int | None, speck_area: float) -> Solid:
    """Unite the pieces that overlap, and return the chosen body.

    A body with less than `speck_area` times the largest one's area is a speck.
    A piece that faces inward within another is a cavity.
    """
    sets = linked_cells(closed.triangles)
    areas = np.bincount(
        sets, np.linalg.norm(area_normals(closed.vertices, closed.triangles), axis=1)
    )
    triangles = split_by(closed.triangles, sets)
    pieces = [_compact(closed, triangles[index]) for index in np.argsort(-areas)[:_MOST_PIECES]]
    pieces = [piece for piece in pieces if not _is_flat(piece)]
    if not pieces:
        raise ShapeError("it has no volume: the surface is an open or flat sheet.")
    inward = [enclosed_volume(piece) < 0 for piece in pieces]
    pieces = [
        Surface(piece.vertices, piece.triangles[:, :: -1 if turned else 1])
        for piece, turned in zip(pieces, inward, strict=True)
    ]
    try:
        parts = [_manifold(piece) for piece in pieces]
    except ManifoldError:
        # Fins and stray faces have no Boolean union, but the mesher takes them as they are.
        volumes = np.array([enclosed_volume(piece) for piece in pieces])
        return _chosen(pieces, volumes, body, speck_area)
    # Solids that abut share their corners, and so arrive as one piece.
    parts = [_united(part.decompose()) for part in parts]
    whole = _united([p for p, turned in zip(parts, inward, strict=True) if turned == inward[0]])
    for part, turned in zip(parts, inward, strict=True):
        if turned != inward[0]:
            whole = whole - part if (part - whole).is_empty() else whole + part
    shells = whole.decompose()
    bodies = [shell for shell in shells if shell.volume() > 0]
    volumes = np.array([shell.volume() for shell in bodies])
    solid = _chosen([_surface(shell) for shell in bodies], volumes, body, speck_area)
    if len(bodies) < len(shells):
        return Solid(_surface(_manifold(solid.surface) ^ whole), solid.specks)
    return solid


def simplified(surface: Surface, triangles: int) -> Surface:
    """Return the surface with `triangles` triangles, or as many more as keep its volume."""
    centre, size = surface.vertices.mean(axis=0), np.ptp(surface.vertices, axis=0).max()
    volume = enclosed_volume(surface)
    while triangles < len(surface.triangles):
        # The library's thresholds are absolute, so it is given a shape of size 1.
        points, faces = fast_simplification.simplify(
            (surface.vertices - centre) / size, surface.triangles, target_count=triangles
        )
        simple = Surface(points * size + centre, faces.astype(np.int64))
        if len(faces) and abs(enclosed_volume(simple) / volume - 1) < _SIMPLIFIED_VOLUME:
            return simple
        triangles *= 2
    return surface


def evened(surface: Surface, edge: float, tolerance: float = 0.0) -> Surface | None:
    """Drop details below `tolerance`, and split edges longer than about `edge`.

    A surface that is not a manifold gives None.
    """
    try:
        whole = _manifold(surface)
    except ManifoldError:
        return None
    return _surface((whole.simplify(tolerance) if tolerance else whole).refine_to_length(edge))


def skin_of(surface: Surface, edge: float, painted: bool = False) -> Surface | None:
    """Return a light, closed copy whose edges are about `edge` at most, so that it can bend.

    A `painted` one has values at its vertices, so it needs them on flat faces too, and is given
    even if it is no manifold.
    """
    light = simplified(surface, SKIN_TRIANGLES // (3 if painted else 1))
    if painted:
        edge = min(edge, (4 * area_of(surface) / SKIN_TRIANGLES) ** 0.5)
    # Splitting multiplies the long, thin triangles of a CAD file, so their finest facets may go.
    for tolerance in _SKIN_TOLERANCES:
        skin = evened(light, edge, tolerance * edge)
        if skin is None or len(skin.triangles) <= 1.5 * SKIN_TRIANGLES:
            break
    return skin or (_compact(light, light.triangles) if painted else None)


def enclosed_volume(surface: Surface) -> float:
    """Return the volume inside a closed surface; negative if it faces inward."""
    centred = surface.vertices - surface.vertices.mean(axis=0)
    return float(np.linalg.det(centred[surface.triangles]).sum() / 6)


def area_of(surface: Surface) -> float:
    """Return a surface's area."""
    return float(np.linalg.norm(area_normals(surface.vertices, surface.triangles), axis=1).sum())


def _chosen(bodies: list[Surface], volumes: Floats, body: int | None, speck_area: float) -> Solid:
    areas = np.array([area_of(surface) for surface in bodies])
    large = np.flatnonzero(areas >= speck_area * areas.max())
    index = large[pick_body(volumes[large], [bodies[i].vertices for i in large], body)]
    return Solid(bodies[index], len(bodies) - len(large))


def _is_flat(piece: Surface) -> bool:
    return abs(enclosed_volume(piece)) <= 1e-6 * float(area_of(piece) ** 1.5)


def _compact(surface: Surface, triangles: Ints) -> Surface:
    used, index = np.unique(triangles, return_inverse=True)
    return Surface(surface.vertices[used], index.reshape(-1, 3))


def _united(parts: list[Manifold]) -> Manifold:
    return Manifold.batch_boolean(parts, OpType.Add)


def _manifold(surface: Surface) -> Manifold:
    vertices = np.array(surface.vertices, dtype=np.float64, order="C")
    return Manifold(Mesh64(vertices, np.array(surface.triangles, dtype=np.uint64, order="C")))


def _surface(solid: Manifold) -> Surface:
    mesh = solid.to_mesh64()
    return Surface(np.array(mesh.vert_properties)[:, :3], np.array(mesh.tri_verts, dtype=np.int64))
