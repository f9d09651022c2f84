"""What scanning does to a surface: it adds table, misses the underside, or doubles it.

Whatever closes an unseen side, here or in a capture, marks it as a guess by `with_guess`.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from manifold3d import triangulate
from scipy.spatial import KDTree

from deform_estimator.core.arrays import Bools, Floats, Ints
from deform_estimator.core.mesh import Surface, area_normals
from deform_estimator.geometry.sampling import axes_across, sample_surface
from deform_estimator.meshing.bodies import linked_cells, place, split_by
from deform_estimator.meshing.solid import area_of, enclosed_volume
from deform_estimator.meshing.surface import SMALL_HOLE, open_edges

_SPECK = 0.002  # of the area: a smaller piece is left to those who fill holes and drop islands
_ROUGHEST_RIM = 0.05  # its deviation from a plane, over its width
_UPWARD = np.cos(np.radians(15))
_BRIM = 0.1  # of a piece's area: so much in the plane of its rim is table
_LINING_VOLUME = 0.4  # of the outer shell's
_EVEN = 1.5  # a lining's widest gap from the outer shell, over its usual one
_SCANNED_EDGE = 0.2  # of the size: a longer edge was drawn, and not scanned

Notice = Callable[[str], None]

_DRIFT = 0.15  # the sigma that a guess gains with each metre from the nearest seen place


def off_its_table(welded: Surface, notice: Notice, solid: bool = False) -> tuple[Surface, Surface]:
    """Drop what is table, and close each flat underside. Return that, and the part that was given.

    An opening that faces +z is taken for a vessel's mouth, and stays unless it is to be `solid`.
    """
    vertices, given, caps = welded.vertices, [], []
    pieces = split_by(welded.triangles, linked_cells(welded.triangles))
    least, sheets = _SPECK * area_of(welded), 0
    for triangles in pieces:
        piece = Surface(vertices, triangles)
        if area_of(piece) < least or (plane := _rim_plane(piece)) is None:
            given.append(triangles)
            continue
        centre, up, thickness = plane
        heights = (vertices[triangles] - centre) @ up
        level = (np.abs(heights) < thickness).all(axis=1)
        if np.abs(heights).max() < 2 * thickness:
            sheets += 1
            continue
        brim = area_of(Surface(vertices, triangles[level])) > _BRIM * area_of(piece)
        if brim:
            notice("the table that it stood on is cut away.")
            triangles = triangles[heights.max(axis=1) >= thickness]
        given.append(triangles)
        if up[2] < -_UPWARD and not (brim or solid):
            notice(
                "it is open towards +z, like a cup. `hollow: false` (with init, --solid) closes it."
            )
            continue
        for part in split_by(triangles, linked_cells(triangles)):
            if area_of(Surface(vertices, part)) >= least:
                vertices, cap = _capped(Surface(vertices, part), centre, up, thickness)
                caps.append(cap)
        notice(f"its underside is open at {place(centre)}, and is closed flat, as a guess.")
    if not given:
        return welded, welded
    if sheets:
        notice(f"loose sheets, such as pieces of a table, are left out ({sheets}).")
    return Surface(vertices, np.vstack(given + caps)), Surface(vertices, np.vstack(given))


def without_lining(solid: Surface, hollow: bool | None, notice: Notice) -> Surface:
    """Fill the cavities that are only a scan's second layer; all or none, if `hollow` says so."""
    shells = [
        Surface(solid.vertices, t) for t in split_by(solid.triangles, linked_cells(solid.triangles))
    ]
    outer = max(shells, key=enclosed_volume)
    cavities = [shell for shell in shells if enclosed_volume(shell) < 0]
    if hollow or not cavities:
        return solid
    filled = [shell for shell in cavities if hollow is False or _is_lining(shell, outer)]
    if hollow is None and filled:
        notice(
            "a second, inner shell follows the outer one, as scans often have it, and is left out. "
            "If the object is truly hollow, set `hollow: true` (with init, --hollow)."
        )
    elif hollow is None:
        notice("it has a cavity, which is kept. `hollow: false` (with init, --solid) fills it.")
    return Surface(solid.vertices, np.vstack([s.triangles for s in shells if s not in filled]))


def _rim_plane(piece: Surface) -> tuple[Floats, Floats, float] | None:
    """Return the centre, inward normal and thickness of a piece's largest opening, if flat."""
    edges = open_edges(piece.triangles)
    if not len(edges):
        return None
    rims = [piece.vertices[rim] for rim in split_by(edges, linked_cells(edges))]
    areas = [np.linalg.norm(np.cross(*(r - r[0, 0]).swapaxes(0, 1)).sum(axis=0)) / 2 for r in rims]
    rim = rims[int(np.argmax(areas))][:, 0]
    centre, width = rim.mean(axis=0), float(np.sqrt(max(areas)))
    variances, axes = np.linalg.eigh((rim - centre).T @ (rim - centre) / len(rim))
    roughness = abs(variances[0]) ** 0.5
    if max(areas) < SMALL_HOLE * area_of(piece) or roughness > _ROUGHEST_RIM * width:
        return None
    heights = (piece.vertices[piece.triangles] - centre) @ axes[:, 0]
    side = 1 if heights.max() > -heights.min() else -1
    return centre, side * axes[:, 0], float(max(4 * roughness, 0.002 * width))


def _capped(part: Surface, centre: Floats, up: Floats, thickness: float) -> tuple[Floats, Ints]:
    """Carry the rims that lie near a plane down to their lowest level, and close them there.

    Return the vertices with the new ones after them, and the new triangles.
    """
    vertices, edges = part.vertices, open_edges(part.triangles)
    heights = (vertices - centre) @ up
    rims = split_by(edges, linked_cells(edges)) if len(edges) else []
    loops = [loop for rim in rims if heights[rim].min() < thickness for loop in _loops(rim)]
    if not loops:
        return vertices, np.empty((0, 3), np.int64)
    old = np.concatenate(loops)
    ring = vertices[old] - np.outer(heights[old] - heights[old].min(), up)
    starts = np.cumsum([0, *map(len, loops)])
    following = np.concatenate(
        [s + np.roll(np.arange(len(p)), -1) for s, p in zip(starts, loops, strict=False)]
    )
    flat = (ring - centre) @ axes_across(up).T
    clockwise = np.linalg.det(np.stack([flat, flat[following]], axis=1)).sum() < 0
    floor = triangulate(
        np.split(flat * [-1 if clockwise else 1, 1], starts[1:-1]), allow_convex=False
    )
    new = len(vertices) + np.arange(len(old))
    skirt = [(old[following], old, new), (old[following], new, new[following])]
    triangles = np.vstack([new[np.asarray(floor)][:, ::-1], *map(np.column_stack, skirt)])
    return np.vstack([vertices, ring]), triangles


def _loops(edges: Ints) -> list[Ints]:
    """Return the vertices along each closed walk of directed `edges` (e, 2)."""
    onward, loops = defaultdict(list), []
    for start, end in edges.tolist():
        onward[start].append(end)
    for start in onward.copy():
        loop, at = [], start
        while onward[at]:
            loop.append(at)
            at = onward[at].pop()
        if len(loop) > 2:
            loops.append(np.array(loop))
    return loops


def _is_lining(inner: Surface, outer: Surface) -> bool:
    """Tell whether a cavity is most of a scanned solid, and keeps one distance from its outside."""
    corners = outer.vertices[outer.triangles]
    longest = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(axis=1)
    drawn = longest > _SCANNED_EDGE * np.linalg.norm(np.ptp(corners, axis=(0, 1)))
    areas = np.linalg.norm(area_normals(outer.vertices, outer.triangles), axis=1)
    share = -enclosed_volume(inner) / enclosed_volume(outer)
    if areas[drawn].sum() > areas.sum() / 2 or share < _LINING_VOLUME:
        return False
    gaps = gaps_from(outer, sample_surface(inner, 1000)[0].apply(inner.vertices))
    return bool(np.quantile(gaps, 0.9) < _EVEN * np.median(gaps))


def gaps_from(surface: Surface, points: Floats) -> Floats:
    """Return the distances (p,) of `points` (p, 3) from dense samples of a surface."""
    samples = sample_surface(surface, 50_000)[0].apply(surface.vertices)
    return np.asarray(KDTree(samples).query(points)[0])


def with_guess(surface: Surface, seen: Bools) -> Surface:
    """Take the colour from the vertices that were not `seen` (n,), and widen their deviations."""
    away = KDTree(surface.vertices[seen]).query(surface.vertices)[0]
    own = 0.0 if surface.deviations is None else surface.deviations
    colours = None if surface.colours is None else np.where(seen[:, None], surface.colours, np.nan)
    return replace(surface, colours=colours, deviations=np.hypot(own, _DRIFT * away))


def with_looks_of(source: Surface, copy: Surface) -> Surface:
    """Give each vertex of `copy` the colour and deviation of the nearest one of `source`."""
    if source.colours is None and source.deviations is None:
        return copy
    used = np.unique(source.triangles)
    near = used[KDTree(source.vertices[used]).query(copy.vertices)[1]]
    colours, deviations = (
        None if values is None else values[near] for values in (source.colours, source.deviations)
    )
    return replace(copy, colours=colours, deviations=deviations)
