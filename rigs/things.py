"""Random things that lie on the table z = 0, and noisy depth images of them."""

import cv2
import numpy as np
from scipy.spatial import ConvexHull, KDTree
from scipy.spatial.transform import Rotation

from deform_estimator.core.mesh import Surface, area_normals, normalised
from deform_estimator.core.pose import Pose
from deform_estimator.geometry.raster import rasterise
from deform_estimator.geometry.sampling import sample_surface
from deform_estimator.optics.camera import Camera

CAMERA = Camera(640, 480, np.array([[617.0, 0, 319.5], [0, 617.0, 239.5], [0, 0, 1]]))
KINDS = ("round", "flat", "limbs")
MOTTLE = 0.06
_STEP = 0.002
_GRID = np.mgrid[-0.1:0.1:_STEP, -0.1:0.1:_STEP, -0.08:0.09:_STEP].transpose(1, 2, 3, 0) + 3e-5


def solid(depth):
    """The surface of the places where `depth(points)` is positive, set down on the table."""
    from skimage.measure import marching_cubes  # which a robot's install lacks

    field = depth(_GRID[::4, ::4, ::4])[np.ix_(*(np.arange(side) // 4 for side in _GRID.shape[:3]))]
    near = np.abs(field) < 10 * _STEP  # only there is the exact value needed
    field[near] = depth(_GRID[near])
    field = np.pad(field, 1, constant_values=-1)
    vertices, triangles, _, _ = marching_cubes(field, 0)
    vertices = vertices.astype(float) * _STEP
    vertices -= [*vertices.mean(axis=0)[:2], vertices[:, 2].min()]
    return Surface(vertices, triangles[:, ::-1].astype(np.int64))


def ball(points, radii, power=2.0):
    return (1 - (np.abs(points / radii) ** power).sum(axis=-1) ** (1 / power)) * np.min(radii)


def box(points, halves, radius=0.0):
    beyond = np.abs(points) - halves + radius
    outside = np.linalg.norm(np.maximum(beyond, 0), axis=-1)
    return radius - outside - np.minimum(beyond.max(axis=-1), 0)


def limb(points, start, end, radius):
    line = np.subtract(end, start)
    share = ((points - start) @ line / (line @ line)).clip(0, 1)
    return radius - np.linalg.norm(points - start - share[..., None] * line, axis=-1)


def thing(kind, seed):
    """A random thing of one of the KINDS, turned about the vertical at random."""
    random = np.random.default_rng([seed, KINDS.index(kind)])
    shape = solid({"round": _round, "flat": _flat, "limbs": _limbs}[kind](random, seed % 4))
    turn = Rotation.from_euler("z", random.uniform(0, 2 * np.pi))
    return Surface(turn.apply(shape.vertices), shape.triangles)


def _round(random, variant):
    """A pear, a cushion, a bun or a standing bottle."""
    radii = random.uniform([0.04, 0.025, 0.02], [0.07, 0.04, 0.032])
    taper, bend = random.uniform(0, 0.35), random.uniform(-0.012, 0.012)
    power = random.uniform(2.4, 3.5) if variant in (1, 3) else 2.0

    def depth(points):
        points = points[..., [2, 1, 0]] if variant == 3 else points
        along = (points[..., :1] / radii[0]).clip(-1, 1)
        warped = (points - [0, bend, 0] * along**2) / (1 - [0, taper, taper] * along)
        if variant == 2:
            return np.minimum(ball(warped, radii * [1, 1, 1.3]), points[..., 2] + 0.2 * radii[2])
        inside = ball(warped, radii, power)
        return np.minimum(inside, points[..., 0] + 0.8 * radii[0]) if variant == 3 else inside

    return depth


def _flat(random, variant):
    """A block, an L, a mat or a disc with a handle."""
    halves = random.uniform([0.04, 0.025, 0.01], [0.07, 0.045, 0.024])
    radius, arm = random.choice([0, 0.002, 0.006]), random.uniform(0.012, 0.018)

    def depth(points):
        if variant == 0:
            return box(points, halves, radius)
        if variant == 2:
            return box(points, halves * [1.3, 1.3, 0.3])
        bar = box(points, [halves[0], arm, halves[2]], radius)
        if variant == 1:
            across = points - [halves[0] - arm, halves[1] - arm, 0]
            return np.maximum(bar, box(across, [arm, halves[1], halves[2]], radius))
        disc = halves[1] - np.hypot(points[..., 0] - 0.03, points[..., 1])
        return np.maximum(bar, np.minimum(disc, halves[2] - np.abs(points[..., 2])))

    return depth


def _limbs(random, variant):
    """A body with limbs that reach the table, and with a head if it sits."""
    radii = random.uniform([0.028, 0.022, 0.016], [0.045, 0.032, 0.026])
    radii = radii[[1, 1, 0]] if variant == 3 else radii
    count = random.integers(3, 6)
    angles = (np.arange(count) + random.uniform(-0.25, 0.25, count)) * 2 * np.pi / count
    lengths, widths = random.uniform(0.05, 0.08, count), random.uniform(0.008, 0.014, count)

    def depth(points):
        parts = [ball(points, radii)]
        for angle, length, width in zip(angles, lengths, widths, strict=True):
            end = [length * np.cos(angle), length * np.sin(angle), width - radii[2]]
            parts.append(limb(points, [0, 0, end[2] * variant / 3], end, width))
        if variant == 3:
            parts.append(ball(points - [0.004, 0, radii[2] + 0.012], 0.85 * radii[[0, 0, 0]]))
        return 0.003 * np.logaddexp.reduce(np.array(parts) / 0.003)

    return depth


def looking(azimuth, elevation=45.0, distance=0.5):
    """`camera_from_world` of a camera that looks at the thing; angles are in degrees."""
    a, e = np.radians([azimuth, elevation])
    forward = -np.array([np.cos(e) * np.sin(a), -np.cos(e) * np.cos(a), np.sin(e)])
    right = normalised(np.cross(forward, [0, 0, 1]))
    axes = np.column_stack([right, np.cross(forward, right), forward])
    return Pose(axes, np.array([0, 0, 0.025]) - distance * forward).inverse()


def turned_over(shape, random):
    """The pose that sets a thing down on a broad face of its hull, near what was its top."""
    hull = ConvexHull(shape.vertices)
    areas = np.linalg.norm(area_normals(shape.vertices, hull.simplices), axis=1)
    ways = hull.equations[random.choice(len(areas), 30, p=areas / areas.sum()), :3]
    down = Rotation.align_vectors([[0, 0, -1]], [ways[ways[:, 2].argmax()]])[0]
    turn = (Rotation.from_euler("z", random.uniform(0, 2 * np.pi)) * down).as_matrix()
    points = shape.vertices @ turn.T
    return Pose(turn, -np.array([*points.mean(axis=0)[:2], points[:, 2].min()]))


def drawn(shapes, camera_from_world, poses=None, colours=((200, 120, 50), (60, 130, 210))):
    """A clean BGR image and depth of mottled `shapes` on a mottled table."""
    corners = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]) * 0.4
    table = Surface(corners, np.array([[0, 1, 2], [0, 2, 3]]))
    rays = CAMERA.rays(np.indices((480, 640))[::-1].transpose(1, 2, 0))
    image, depth = np.zeros((480, 640, 3)), np.full((480, 640), np.inf)
    waves = np.random.default_rng(0).normal(0, 200, (3, 8))
    poses = [Pose(), *(poses or [Pose()] * len(shapes))]
    for shape, pose, rgb in zip([table, *shapes], poses, [(150, 140, 130), *colours], strict=False):
        placed = camera_from_world @ pose
        points = placed.apply(shape.vertices)
        own = rasterise(CAMERA.project(points), points[:, 2], shape.triangles, depth.shape)[1]
        front = own < depth
        depth[front] = own[front]
        places = placed.inverse().apply(rays[front] * own[front, None]).astype(np.float32)
        image[front] = np.outer(1 + MOTTLE * np.sin(places @ waves).sum(axis=1), rgb[::-1])
    return image.clip(0, 255).astype(np.uint8), np.where(np.isfinite(depth), depth, 0)


def filmed(image, depth, frames, seed=0):
    """Frames of a stereo camera with a 50 mm baseline: shadows, and ripples that partly stay."""
    random, (height, width) = np.random.default_rng(seed), depth.shape

    def ripples(size):
        coarse = random.normal(size=(height // size, width // size))
        return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)

    product = 0.05 * CAMERA.focal
    disparity = product / np.where(depth > 0, depth, np.inf)
    matched = np.arange(width) - disparity
    hole = (matched > np.minimum.accumulate(matched[:, ::-1], 1)[:, ::-1] + 0.5) | (depth == 0)
    fixed, soft = ripples(16), cv2.GaussianBlur(image, (0, 0), 0.7)
    film = []
    for _ in range(frames):
        grain = random.standard_normal((height, width, 4), np.float32)
        noisy = product / np.maximum(
            disparity + 0.06 * (ripples(8) + fixed) + 0.02 * grain[..., 3], 1
        )
        millimetres = np.where(hole, 0, np.rint(1e3 * noisy)).astype(np.uint16)
        film.append(((soft + 2 * grain[..., :3]).clip(0, 255).astype(np.uint8), millimetres))
    return film


def gaps(points, surface, count=60_000):
    """The distance of `points` from a surface, from the planes at dense samples of it."""
    ties, faces = sample_surface(surface, count)
    samples = ties.apply(surface.vertices)
    areas = area_normals(surface.vertices, surface.triangles)
    spacing = (np.linalg.norm(areas, axis=1).sum() / count) ** 0.5
    far, nearest = KDTree(samples).query(points)
    across = ((points - samples[nearest]) * normalised(areas)[faces[nearest]]).sum(axis=1)
    return np.maximum(np.abs(across), far - spacing)


def mean_gap(one, other):
    """The mean distance between two surfaces, measured both ways."""
    return np.mean(
        [
            gaps(sample_surface(a, 3000)[0].apply(a.vertices), b, 20_000).mean()
            for a, b in ((one, other), (other, one))
        ]
    )
