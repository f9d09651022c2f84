"""Where markers can go: flat parts of the object that the camera sees, and a board beside it."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.spatial import ConvexHull, KDTree

from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.core.body import Body
from deform_estimator.core.markers import BOARD_MARGIN, LARGEST_BOARD
from deform_estimator.core.mesh import Surface, TetMesh, area_normals, normalised
from deform_estimator.geometry.embedding import Embedding, embed
from deform_estimator.geometry.pca import plane_normal
from deform_estimator.geometry.raster import rasterise
from deform_estimator.geometry.sampling import (
    axes_across,
    oriented_samples,
    sample_surface,
    spread_out,
)

BOARD_TAGS = 6
LARGEST_BOARD_TAG = 0.045  # three of them, with their margins, fill a page
# From a tag's centre to the corner of its white margin, a sixth of its side wide, in sides.
_TAG_RADIUS = 4 / 3 * 0.5**0.5
_LEAST_FACING = np.cos(np.radians(62))  # at which a tag is still read
# Best first: the least share of shapes in which a site is seen, its greatest unevenness, its
# greatest slant to the view in degrees, and the handicap of such a site.
_STANDARDS = (
    (0.95, 0.17, 48, 0.0),
    (0.85, 0.25, 48, 0.25),
    (0.8, 0.33, 50, 0.35),
    (0.7, 0.33, 56, 0.5),
    (0.5, 0.4, 62, 0.8),
)
_CLOUD_POINTS = 30_000
_TRIED_SITES = 4000
_KEPT_SITES = 200  # of each standard, at least
_IMAGE_SIDE = 200  # pixels of the depth images that test visibility
_ASPECT = np.array([4 / 3, 1.0])
# In object sizes.
_CAMERA_DISTANCE = 1.4  # at which a usual camera has the object and the board in its image
_BOARD_SPAN = np.array([0.5, 0.26])  # between the outer tags' centres
_JAWS = 0.05  # how far a clamp is taken to reach beyond the vertices that it holds
_CLEARANCE = 0.02


class SurfaceCloud:
    """The object's unloaded surface as a dense cloud: the detailed one, where there is one."""

    def __init__(self, mesh: TetMesh) -> None:
        self.surface = mesh.finest_surface
        points, self._normals = oriented_samples(self.surface, _CLOUD_POINTS)
        self._tree = KDTree(points)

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


@dataclass(frozen=True, eq=False)
class Sites:
    """Places for a tag: unloaded points (p, 3) and normals (p, 3), tied to the mesh."""

    positions: Floats
    normals: Floats
    embedding: Embedding
    seen: Floats  # (p,) the share of shapes in which the whole tag is in sight
    handicaps: Floats  # (p,) zero for a site that is flat, faces the camera and stays in sight
    spacing: float  # at which two tags cannot overlap, however they are turned


def find_sites(mesh: TetMesh, moves: Floats, view: Floats, size: float) -> Sites:
    """Find places for a tag of side `size`, under the displacements `moves` (s, vertices, 3)."""
    cloud, radius = SurfaceCloud(mesh), _TAG_RADIUS * size
    points = sample_surface(cloud.surface, _TRIED_SITES)[0].apply(cloud.surface.vertices)
    normals = cloud.normals(points)
    facing = -normals @ view >= _LEAST_FACING
    points, normals = points[facing], normals[facing]
    unevenness = cloud.unevenness(points, normals, radius)
    flat = unevenness <= _STANDARDS[-1][1]
    points, normals, unevenness = points[flat], normals[flat], unevenness[flat]

    eye = mesh.vertices.mean(axis=0) - _CAMERA_DISTANCE * mesh.size * view
    tied, across = embed(mesh, points), axes_across(normals)
    # A tag turns with its tetrahedron, so its axes are fixed mixes of that one's edges.
    mixes = across @ np.linalg.inv(np.diff(mesh.vertices[tied.indices], axis=1))
    seen = np.zeros(len(points))
    for vertices in mesh.vertices + moves:
        axes = normalised(mixes @ np.diff(vertices[tied.indices], axis=1))
        seen += _in_sight(Surface(vertices, mesh.triangles), tied.apply(vertices), axes, size, eye)
    seen *= _in_sight(cloud.surface, points, across, size, eye) / len(moves)

    handicaps, kept = np.full(len(points), np.inf), np.zeros(len(points), dtype=bool)
    slants = np.degrees(np.arccos(np.clip(-normals @ view, -1, 1)))
    for least_seen, most_uneven, most_slant, handicap in _STANDARDS:
        meets = (seen >= least_seen) & (unevenness <= most_uneven) & (slants <= most_slant)
        if len(new := np.flatnonzero(meets & np.isinf(handicaps))):
            handicaps[new] = handicap
            wanted = max(_KEPT_SITES, int(4 * mesh.size / radius))
            kept[new[spread_out(points[new], wanted)]] = True
    tied = Embedding(tied.indices[kept], tied.weights[kept])
    return Sites(points[kept], normals[kept], tied, seen[kept], handicaps[kept], 2 * radius)


def _in_sight(surface: Surface, centres: Floats, axes: Floats, size: float, eye: Floats) -> Bools:
    """Tell which tags at `centres` (p, 3), along unit `axes` (p, 2, 3), are read from `eye`."""
    normals = np.cross(axes[:, 0], axes[:, 1])
    facing = (normals * normalised(eye - centres)).sum(axis=1) > _LEAST_FACING
    # Lifted, because the detailed surface may lie just under the coarse one.
    lifted = (centres + normals * size / 3)[:, None]
    rims = lifted + _TAG_RADIUS * size * np.concatenate([axes, -axes], axis=1)
    back = normalised(eye - surface.vertices.mean(axis=0))
    to_camera = np.vstack([axes_across(back), back]).T * [1, -1, -1]
    vertices, rims = (surface.vertices - eye) @ to_camera, (rims - eye) @ to_camera
    flat = vertices[:, :2] / vertices[:, 2:]
    corner, scale = flat.min(axis=0), (_IMAGE_SIDE - 3) / np.ptp(flat, axis=0).max()
    pixels = 1 + scale * (flat - corner)
    depth = rasterise(pixels, vertices[:, 2], surface.triangles, (_IMAGE_SIDE, _IMAGE_SIDE))[1]
    at = np.rint(1 + scale * (rims[..., :2] / rims[..., 2:] - corner)).clip(0, _IMAGE_SIDE - 1)
    nearest = depth[at[..., 1].astype(int), at[..., 0].astype(int)]
    return np.asarray(facing & (nearest > rims[..., 2]).all(axis=1))


def default_view(body: Body) -> Floats:
    """Return the direction (3,) in which a camera sees most of the free surface."""
    mesh = body.mesh
    free = ~np.isin(mesh.triangles, body.fixed).any(axis=1)
    areas = area_normals(mesh.vertices, mesh.triangles[free])
    views = normalised(np.array([way for way in product((-1.0, 0.0, 1.0), repeat=3) if any(way)]))
    shown = np.maximum(-areas @ views.T, 0).sum(axis=0)
    # Opposite views show as much: prefer one from above, and not from behind the clamp.
    preference = 1 + views @ (-0.04 * _up(body) + [0.0, 0.01, 0.0])
    if not body.is_free:
        away = normalised(mesh.vertices.mean(axis=0) - mesh.vertices[body.fixed].mean(axis=0))
        preference -= 0.06 * views @ away
    else:
        preference *= views @ _up(body) < -0.1  # it lies on a table
    view: Floats = views[np.argmax(shown * preference)]
    return view


def place_board(body: Body, moves: Floats, view: Floats, size: float) -> tuple[Floats, Floats]:
    """Return the centres (6, 3) of a board's tags of side `size`, row by row, and its normal (3,).

    The board lies on a surface that the camera faces. Neither the clamp nor the object, under any
    of the displacements `moves` (s, vertices, 3), touches or hides it. Of such places it takes the
    one that is near the clamp and widens the camera's image least.
    """
    mesh, up = body.mesh, _up(body)
    held = mesh.vertices[body.fixed]
    swept = np.vstack([mesh.vertices, *(mesh.vertices + moves)[:, mesh.surface_vertices]])
    swept = swept[ConvexHull(swept).vertices]
    table = _floor(body, swept, up)
    normal = _backing(body, view)
    level = _floor(body, swept, normal)
    jaws = (held[:, None] + _JAWS * mesh.size * np.vstack([np.eye(3), -np.eye(3)])).reshape(-1, 3)
    clamp = np.vstack([jaws, jaws - np.outer(jaws @ up - table, up)])  # it stands on the table

    margins = 2 * BOARD_MARGIN * size
    span = np.maximum(_BOARD_SPAN * mesh.size, [2 * margins, margins])
    span = np.minimum(span, np.subtract(LARGEST_BOARD, margins))
    grid = span / 2 * [(x, y) for y in (1, -1) for x in (-1, 0, 1)]
    corners = (span + margins) / 2 * [(-1, -1), (1, -1), (1, 1), (-1, 1)]

    image, middle = axes_across(-view), mesh.vertices.mean(axis=0)
    eye = middle - _CAMERA_DISTANCE * mesh.size * view
    right, top = axes_across(normal)
    choices = []
    for plane in (np.array([right, top]), np.array([top, -right])):
        plane = plane * (1 if plane[0] @ image.sum(axis=0) >= 0 else -1)
        steps = np.linspace(-1, 1, 121) * (2.5 * mesh.size + span[0])
        places = middle @ plane.T + np.stack(np.meshgrid(steps, steps), axis=2).reshape(-1, 2)
        for obstacle in (swept, clamp):
            shadow = _shadow(obstacle, view, eye, normal, level)
            sides = ConvexHull((shadow @ plane.T + corners[:, None]).reshape(-1, 2)).equations
            gaps = (places @ sides[:, :2].T + sides[:, 2]).max(axis=1)
            places = places[gaps > _CLEARANCE * mesh.size]
        centres = places @ plane + level * normal
        sheets = centres[:, None] + corners @ plane
        seen, always = sheets @ image.T, swept @ image.T
        extents = np.maximum(seen.max(axis=1), always.max(axis=0))
        extents -= np.minimum(seen.min(axis=1), always.min(axis=0))
        costs = (extents / _ASPECT).max(axis=1) + np.linalg.norm(centres - held.mean(0), axis=1) / 2
        raised = (sheets @ up).min(axis=1) - table  # an upright board stands on the table
        costs += np.where(raised < -1e-6 * mesh.size, np.inf, 10 * raised)
        choices.append((costs.min(), centres[costs.argmin()] + grid @ plane))
    return min(choices, key=lambda choice: choice[0])[1], normal


def _up(body: Body) -> Floats:
    return -normalised(body.gravity) if body.gravity.any() else np.array([0.0, 0.0, 1.0])


def _floor(body: Body, swept: Floats, normal: Floats) -> float:
    """Return the height along `normal` of a plane that the object stands on, or else clears."""
    heights = body.mesh.vertices @ normal
    stands = np.count_nonzero(heights[body.fixed] < heights.min() + 1e-3 * body.mesh.size)
    on_its_clamp = stands >= 3 and np.ptp(heights[body.fixed]) < np.ptp(heights) / 2
    return float(heights.min() if on_its_clamp else (swept @ normal).min())


def _backing(body: Body, view: Floats) -> Floats:
    """Return the normal of the table, the clamp's plate or a wall: the first to face the camera."""
    mesh, up = body.mesh, _up(body)
    held = mesh.vertices[body.fixed]
    plate = plane_normal(held)
    plate = plate * np.sign((mesh.vertices.mean(axis=0) - held[0]) @ plate)
    flat = (held @ plate).max() < (mesh.vertices @ plate).min() + 1e-3 * mesh.size
    wall = normalised(up * (view @ up) - view)
    return next(n for n in (up, plate * flat, wall, -up) if -n @ view > _LEAST_FACING + 0.05)


def _shadow(points: Floats, view: Floats, eye: Floats, normal: Floats, level: float) -> Floats:
    """Return where `points` (p, 3) hide a plane (2 p, 3), along `view` and from `eye`."""
    sights = np.vstack([np.broadcast_to(view, points.shape), normalised(points - eye)])
    points = np.vstack([points, points])
    lengths = np.maximum(points @ normal - level, 0) / np.maximum(-sights @ normal, 0.3)
    return np.asarray(points + lengths[:, None] * sights)
