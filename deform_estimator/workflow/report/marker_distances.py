"""How to find each marker's place with a ruler: from sharp edges, or else from the shape's tips."""

from dataclasses import dataclass
from string import ascii_uppercase

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.markers import Marker
from deform_estimator.core.mesh import Surface, area_normals, normalised
from deform_estimator.core.model import Model
from deform_estimator.geometry.rays import cast, hides
from deform_estimator.geometry.sampling import axes_across

_TIPS = 5
_TIP_SPACING = 0.15  # of the object's size
_SHARP = 0.9  # the least cosine between a face that ends a flat side, and the way along that side
_SKIM = 0.002  # of the object's size: how far under and over the surface the ways are followed


@dataclass(frozen=True, eq=False)
class Distances:
    """A phrase for each marker on the object, and the lettered `tips` (3,) that they refer to."""

    phrases: list[str]
    tips: dict[str, Floats]


def ruler_distances(model: Model) -> Distances:
    """Describe each marker's centre by two distances from edges, or by three from tips, in mm."""
    mesh, layout = model.body.mesh, model.markers
    surface = mesh.finest_surface
    tips = _tips(surface, np.array(layout.view), mesh.size)
    phrases, used = [], {}
    edges = _edges(surface, layout.on_object, _SKIM * mesh.size)
    for marker, parts in zip(layout.on_object, edges, strict=True):
        if len(parts) < 2:
            gaps = np.linalg.norm(tips - marker.position, axis=1)
            for tip in np.argsort(gaps)[: 3 - len(parts)]:
                used[ascii_uppercase[tip]] = tips[tip]
                parts.append(f"{1000 * gaps[tip]:.1f} from {ascii_uppercase[tip]}")
        phrases.append(", ".join(parts))
    return Distances(phrases, used)


def _tips(surface: Surface, view: Floats, size: float) -> Floats:
    """Return the most pointed places (t, 3) in sight: those outermost in the most directions."""
    ways = np.random.default_rng(0).normal(size=(600, 3))
    outermost, counts = np.unique(
        [(surface.vertices @ w).argmax() for w in ways], return_counts=True
    )
    points = surface.vertices[outermost]
    near = np.linalg.norm(points[:, None] - points, axis=2) / size
    eye, axes = points.mean(axis=0) - 10 * size * view, np.vstack([axes_across(view), view]).T
    seen = Surface((surface.vertices - eye) @ axes, surface.triangles)
    pointedness = (near < _TIP_SPACING / 5) @ counts + counts
    pointedness[hides(seen, (points - eye) @ axes, 0.05 * size)] = 0
    chosen: list[int] = []
    while len(chosen) < _TIPS and pointedness.any():
        chosen.append(int(pointedness.argmax()))
        pointedness[near[chosen[-1]] < _TIP_SPACING] = 0
    return np.asarray(points[chosen])


def _edges(surface: Surface, markers: tuple[Marker, ...], skim: float) -> list[list[str]]:
    """Name the nearest sharp edge, if any, along each of a marker's two axes."""
    if not markers:
        return []
    normals = np.array([marker.normal for marker in markers])
    ways = (axes_across(normals)[:, :, None] * [[1], [-1]]).reshape(-1, 3)
    centres = np.repeat([marker.position for marker in markers], 4, axis=0)
    lift = skim * np.repeat(normals, 4, axis=0)
    # Just under the surface a way ends at an outer edge, and just over it at the foot of a wall.
    outer, inner = cast(surface, centres - lift, ways, True), cast(surface, centres + lift, ways)
    faces = np.where(outer.distances < inner.distances, outer.faces, inner.faces)
    across = (normalised(area_normals(surface.vertices, surface.triangles))[faces] * ways).sum(1)
    lengths = np.where(
        np.abs(across) > _SHARP, np.minimum(outer.distances, inner.distances), np.inf
    )
    # A way that starts outside the solid has crossed no flat side.
    lengths[cast(surface, centres - lift, ways).distances < outer.distances] = np.inf
    found: list[list[str]] = [[] for _ in markers]
    for way in lengths.reshape(-1, 2).argmin(axis=1) + np.arange(0, len(ways), 2):
        if np.isfinite(lengths[way]):
            axis = np.abs(ways[way]).argmax()
            side = "-+"[int(ways[way, axis] > 0)] + "xyz"[axis]
            found[way // 4].append(f"{1000 * lengths[way]:.1f} from the {side} edge")
    return found
