"""Where a marker can be stuck: on flat parts that the camera sees while the object moves."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.spatial import KDTree

from deform_estimator.core.arrays import Bools, Floats, Ints
from deform_estimator.core.body import Body
from deform_estimator.core.mesh import Surface, TetMesh, area_normals, normalised
from deform_estimator.geometry.embedding import embed
from deform_estimator.geometry.sampling import axes_across, sample_surface, spread_out
from deform_estimator.learning.sensors import CAMERA_DISTANCE

# From a tag's centre to the corner of its white margin, a sixth of its side wide, in sides.
TAG_RADIUS = 4 / 3 * 0.5**0.5
_LEAST_FACING = np.cos(np.radians(62))
_CLOUD_POINTS = 30_000
_TRIED_SITES = 2500


class Outline:
    """The object's unloaded surface as a dense cloud: the detailed one, where there is one."""

    def __init__(self, mesh: TetMesh) -> None:
        surface = mesh.skin or Surface(mesh.vertices, mesh.triangles)
        samples, faces = sample_surface(surface, _CLOUD_POINTS)
        self.points = samples.apply(surface.vertices)
        self._normals = normalised(area_normals(surface.vertices, surface.triangles))[faces]
        self._tree = KDTree(self.points)

    def normals(self, points: Floats, neighbours: int = 24) -> Floats:
        """Return the outward normals (p, 3) nearest to `points`, smoothed over small bumps."""
        near = self._normals[self._tree.query(points, neighbours)[1]]
        same_side = np.einsum("pkc,pc->pk", near, near[:, 0]) > -0.5
        return normalised(np.einsum("pk,pkc->pc", same_side, near))

    def unevenness(self, points: Floats, normals: Floats, radius: float) -> Floats:
        """Return how far (p,) the rim of a disc at each point is from the surface, in radii."""
        angles = np.arange(12) * np.pi / 6
        ring = np.column_stack([np.cos(angles), np.sin(angles)])
        rims = points[:, None] + radius * ring @ axes_across(normals)
        gaps: Floats = self._tree.query(rims)[0].max(axis=1) / radius
        return gaps

    def overhangs(self, points: Floats, normals: Floats, size: float, eye: Floats) -> Bools:
        """Tell where (p,) a part of the surface stands between `eye` and a tag of side `size`."""
        angles = TAG_RADIUS * size / np.linalg.norm(points - eye, axis=1)
        sights = KDTree(normalised(self.points - eye))
        in_line = sights.query_ball_point(normalised(points - eye), angles)
        heights = (
            ((self.points[near] - point) @ normal).max(initial=0)
            for point, normal, near in zip(points, normals, in_line, strict=True)
        )
        return np.fromiter(heights, float) > size / 2


@dataclass(frozen=True, eq=False)
class Sites:
    """Unloaded points (p, 3) and normals (p, 3), and the share of shapes in which each is seen."""

    positions: Floats
    normals: Floats
    unevenness: Floats
    seen: Floats


def find_sites(mesh: TetMesh, outline: Outline, shapes: Floats, view: Floats, size: float) -> Sites:
    """Rate points for a tag of side `size`, while the object takes `shapes` (s, vertices, 3)."""
    points = outline.points[:: _CLOUD_POINTS // (3 * _TRIED_SITES)]
    points = points[spread_out(points, _TRIED_SITES)]
    normals = outline.normals(points)
    facing = normals @ view < 0
    points, normals = points[facing], normals[facing]
    centres = embed(mesh, points)
    across = axes_across(normals) * size / 2
    rims = [embed(mesh, points + side * across[:, axis]) for axis in (0, 1) for side in (1, -1)]
    eye = mesh.vertices.mean(axis=0) - CAMERA_DISTANCE * mesh.size * view
    seen = np.zeros(len(points))
    for vertices in mesh.vertices + shapes:
        right, left, top, bottom = (rim.apply(vertices) for rim in rims)
        turned, centre = normalised(np.cross(right - left, top - bottom)), centres.apply(vertices)
        open_to_view = (turned * normalised(eye - centre)).sum(axis=1) > _LEAST_FACING
        arms = TAG_RADIUS * np.stack([right - left, top - bottom])
        # Lifted, because the detailed surface may lie just under the coarse one.
        outlines = (centre + turned * size / 3 + np.concatenate([arms, -arms]))[:, open_to_view]
        covered = _covered(outlines.reshape(-1, 3) - eye, vertices - eye, mesh.triangles)
        seen[open_to_view] += ~covered.reshape(4, -1).any(axis=0)
    seen[outline.overhangs(points, normals, size, eye)] = 0
    unevenness = outline.unevenness(points, normals, TAG_RADIUS * size)
    return Sites(points, normals, unevenness, seen / len(shapes))


def _covered(points: Floats, vertices: Floats, triangles: Ints) -> Bools:
    """Tell which `points` (p, 3) lie behind a triangle, for a camera at the origin."""
    corners = vertices[triangles]
    facing = (normalised(area_normals(vertices, triangles)) * normalised(corners[:, 0])).sum(axis=1)
    # A point behind a triangle is a positive mix of its corners, with weights that sum to over 1.
    to_weights = np.linalg.inv(corners[facing < -1e-3])
    covered = points @ to_weights.sum(axis=2).T > 1
    for corner in range(3):
        covered &= points @ to_weights[:, :, corner].T >= 0
    return np.asarray(covered.any(axis=1))


def default_view(body: Body) -> Floats:
    """Return the direction (3,) in which a camera sees most of the free surface."""
    mesh = body.mesh
    free = ~np.isin(mesh.triangles, body.fixed).any(axis=1)
    areas = area_normals(mesh.vertices, mesh.triangles[free])
    views = normalised(np.array([way for way in product((-1.0, 0.0, 1.0), repeat=3) if any(way)]))
    shown = np.maximum(-areas @ views.T, 0).sum(axis=0)
    down = normalised(body.gravity) if body.gravity.any() else np.array([0.0, 0.0, -1.0])
    away = normalised(mesh.vertices.mean(axis=0) - mesh.vertices[body.fixed].mean(axis=0))
    # Opposite views show as much: prefer one from above, and not from behind the clamp.
    preference = 1 + views @ (0.04 * down - 0.06 * away + [0.0, 0.01, 0.0])
    view: Floats = views[np.argmax(shown * preference)]
    return view
