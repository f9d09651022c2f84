"""The whole solid, of which the views show a part.

The object lies where no camera saw empty space, and above each table. Within that room there are
two guesses. A round thing is the union of the largest balls that touch its seen surface, which is
exact for a ball or a limb. A flat-topped thing drops straight to the table, which is exact for a
box, an L or a mat. The seen surface says, place by place, which of them to believe.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.measure import marching_cubes

from deform_estimator.capturing.grid import MARGIN, Grid
from deform_estimator.capturing.view import Placed, Readings
from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.core.mesh import Surface, normalised, vertex_normals
from deform_estimator.geometry.sampling import axes_across
from deform_estimator.meshing.scans import with_guess

_GRAZING = 0.35  # the cosine between a normal and its ray, below which a reading holds no ball
_NEIGHBOURS = 12  # readings that place and colour a vertex
_LEVEL, _UPWARD = np.cos(np.radians([15, 60]))  # the least z of such normals

# These were tuned on made-up things. Each pair is where a guess starts to count, and counts fully.
_FLAT_TOP = (0.4, 0.8)  # the level share of the surface that faces up
_FLUSH = (0.9, 0.3)  # the gap under the object's front, over that under a ball
_FLAT_REACH = 0.3  # of the top's width: the neighbourhood in which it is judged
_UNBOUNDED = 0.5  # the sigma that a ball gains with each metre of room beyond it
_LEAST_DOUBT = 0.01  # of the size: the sigma of a guess, however closely the views hem it in
_DISAGREEMENT = 0.25  # the sigma that each metre between the two guesses adds


def complete(views: Sequence[Placed], voxels: int = 400_000) -> Surface:
    """Return the closed surface. The first view's table must be the plane z = 0."""
    first, eye = views[0].view, views[0].object_from_camera.translation
    seen = Readings.of([placed.readings for placed in views])
    rays = normalised(seen.points - eye)
    width = np.sqrt(12 * np.linalg.eigvalsh(np.cov(seen.points.T))[1])
    reach = np.vstack([seen.points, seen.points + width * rays])
    lower = reach.min(axis=0) * [1, 1, first.table is None]
    grid = Grid(lower, reach.max(axis=0), voxels)

    room, skin = _room(views, grid)
    radii = ndimage.distance_transform_edt(room)
    depths = _signed(_balls(radii, grid.holding(seen.points[seen.facing > _GRAZING])) | skin)
    doubt = _UNBOUNDED * radii
    if first.table is not None:
        front = views[0].readings
        flush = _ramp(_gap_under(front.points, eye, grid.step, first.noise), *_FLUSH)
        if flush:
            depths += flush * (_signed(_dropped(depths > 0) & room) - depths)
        flat = _ramp(_levelness(front, grid), *_FLAT_TOP)[..., None]
        difference = _signed(_dropped(skin) & room) - depths
        depths += flat * difference
        doubt = np.hypot((1 - flat) * doubt, _DISAGREEMENT * difference)
    surface = _boundary(depths, skin, grid)
    doubts = np.hypot(grid.step * grid.sample(doubt, surface.vertices), _LEAST_DOUBT * first.size)
    surface, shown = _measured(surface, seen, max(grid.step, first.footprint))
    noise = np.hypot(max(placed.view.noise for placed in views), grid.step / 4)
    return with_guess(replace(surface, deviations=np.hypot(noise, doubts * ~shown)), shown)


def _room(views: Sequence[Placed], grid: Grid) -> tuple[Bools, Bools]:
    """Return the voxels that the object may fill, and those just behind its readings."""
    inner = np.zeros(grid.shape, bool)
    inner[(slice(MARGIN // 2, -MARGIN // 2),) * 3] = True
    room, votes = inner.copy(), np.zeros(grid.shape, int)
    for placed in views:
        # One view's noise must not carve into what another has seen.
        room[room] = placed.clearance(grid.centres(room)) < (len(views) > 1) * placed.view.noise
        near = ndimage.binary_dilation(grid.holding(placed.readings.points), iterations=2) & inner
        votes[near] += placed.clearance(grid.centres(near)) < 0
    claimed = votes > 0
    for placed in views:  # a stray reading is outvoted by the views that saw nothing there
        empty = placed.clearance(grid.centres(claimed)) > 2 * (grid.step + placed.view.noise)
        votes[claimed] -= empty
    skin = claimed & (votes > 0)
    return room | skin, skin


def _balls(radii: Floats, touched: Bools) -> Bools:
    """Return the union of the balls of these `radii`, in voxels, that reach a `touched` one."""
    reaching = ndimage.distance_transform_edt(~touched) <= radii
    # A voxel lies in a ball where r^2 - dx^2 - dy^2 - dz^2 > 0, which is maximised axis by axis.
    power = np.where(reaching, np.maximum(radii - 0.25, 0) ** 2, 0).astype(np.float32)
    for axis in range(3):
        before, after = np.moveaxis(power.copy(), axis, 0), np.moveaxis(power, axis, 0)
        for k in range(1, int(power.max() ** 0.5) + 1):
            np.maximum(after[k:], before[:-k] - k * k, out=after[k:])
            np.maximum(after[:-k], before[k:] - k * k, out=after[:-k])
    return np.asarray(power > 0)


def _dropped(solid: Bools) -> Bools:
    """Return a solid with all that lies beneath it."""
    return np.logical_or.accumulate(solid[..., ::-1], axis=2)[..., ::-1]


def _gap_under(points: Floats, eye: Floats, step: float, noise: float) -> float:
    """Return the height at which the seen `points` (n, 3) end, over that at which a ball's would.

    A bun meets its table, and a fruit curves away under itself.
    """
    sight = normalised(eye - points.mean(axis=0))
    across = np.rint(points @ axes_across(sight)[0] / (2 * step))
    strips = 1 + np.unique(across, return_inverse=True)[1]
    low, high, _, _ = ndimage.extrema(points[:, 2], strips, np.unique(strips))
    gap = np.median((low - 3 * noise).clip(0) / high.clip(step))
    return float(gap / max((1 - np.hypot(*sight[:2])) / 2, 0.03))


def _levelness(seen: Readings, grid: Grid) -> Floats:
    """Return the share (x, y) of the surface near each place that is level, of what faces up."""
    sums = np.zeros((2, *grid.shape[:2]))
    for total, least in zip(sums, (_LEVEL, _UPWARD), strict=True):
        areas = (seen.normals[:, 2] > least) / np.maximum(seen.facing, _GRAZING)
        np.add.at(total, grid.cells(seen.points)[:2], areas)
    reach = _FLAT_REACH * np.count_nonzero(sums[1]) ** 0.5 + 1
    level, upward = ndimage.gaussian_filter(sums, (0, reach, reach), truncate=8)
    return np.asarray(level / (upward + 1e-30))


def _ramp(values: Floats | float, none: float, full: float) -> Floats:
    return np.asarray(np.clip((values - none) / (full - none), 0, 1))


def _signed(solid: Bools) -> Floats:
    """Return each voxel's depth within a solid, in voxels, which is negative outside."""
    inside, outside = (ndimage.distance_transform_edt(side) for side in (solid, ~solid))
    return np.asarray(np.where(solid, inside - 0.5, 0.5 - outside))


def _boundary(depths: Floats, skin: Bools, grid: Grid) -> Surface:
    """Return the smooth surface of the largest solid in a field of `depths`, with no cavity."""
    thin = 2 * ndimage.gaussian_filter(skin - 0.4, 0.7)  # what was seen is never smoothed away
    depths = ndimage.gaussian_filter(depths, 1.2)
    depths = np.where(ndimage.binary_dilation(skin), np.maximum(depths, thin), depths)
    pieces = ndimage.label(depths > 0)[0]
    solid = ndimage.binary_fill_holes(pieces == np.bincount(pieces[pieces > 0]).argmax())
    depths = np.where(solid, 1, -1) * np.maximum(np.abs(depths), 0.05)  # no two vertices meet
    vertices, triangles, _, _ = marching_cubes(np.pad(depths, 1, constant_values=-1), 0)
    return Surface((vertices - 1.0) * grid.step + grid.origin, triangles[:, ::-1].astype(np.int64))


def _measured(surface: Surface, seen: Readings, step: float) -> tuple[Surface, Bools]:
    """Draw the vertices that were seen onto the readings, and colour them. Say which they are."""
    normals = vertex_normals(surface.vertices, surface.triangles)
    # Normals count in the distance, so that the two sides of a thin part are kept apart.
    tree = KDTree(np.hstack([seen.points, 1.5 * step * seen.normals]))
    keys = np.hstack([surface.vertices, 1.5 * step * normals])
    gaps, near = tree.query(keys, _NEIGHBOURS, distance_upper_bound=4 * step)
    near %= len(seen.points)  # a missing neighbour has no weight
    weights = np.exp(-((gaps / (1.5 * step)) ** 2) / 2)
    weights /= weights.sum(axis=1, keepdims=True) + 1e-30
    shown = _ramp(gaps[:, 0], 3.5 * step, 2 * step)
    offsets = seen.points[near] - surface.vertices[:, None]
    lifts = shown * np.einsum("vk,vkc,vc->v", weights, offsets, normals).clip(-step, step)
    colours = np.einsum("vk,vkc->vc", weights, seen.colours[near]).clip(0, 1)
    vertices = surface.vertices + lifts[:, None] * normals
    return Surface(vertices, surface.triangles, colours), shown > 0.5
