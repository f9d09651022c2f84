"""The peer: pycpd's coherent point drift, given the true mask and the true first pose."""

import time

import numpy as np
from pycpd import DeformableRegistration, RigidRegistration
from scipy.spatial.distance import cdist

from benchmarks.films.following import Followed
from deform_estimator.geometry.alignment import rigid_fit
from deform_estimator.geometry.raster import rasterise
from deform_estimator.geometry.sampling import spread_out

_POINTS = 250
_STIFFNESS, _WIDTH = 2e4, 1.0  # its alpha and beta, for an object of size 1; best on tuning scenes


def drift(film, mesh, truth, stiffness=_STIFFNESS, width=_WIDTH):
    """Yield each frame's estimate. `truth` (frames, n, 3) gives the masks and the first pose."""
    rest = vertices = truth[0] / mesh.size
    for index, true in enumerate(truth):
        depth = film.images(index)[1] / 1000
        drawn = _drawn(film.camera, true, mesh, depth.shape)
        rows, columns = np.nonzero(np.abs(depth - drawn) < 0.02 * depth)
        points = film.camera.rays(np.column_stack([columns, rows])) * depth[rows, columns, None]
        started = time.process_time()
        if len(points) > _POINTS:
            points = points[np.linspace(0, len(points) - 1, _POINTS).astype(int)] / mesh.size
            # It matches all that it is given, so it gets only the vertices that are in view.
            seen = _visible(film.camera, vertices * mesh.size, mesh, depth)
            if len(seen) > 10:
                vertices = _step(points, rest, vertices, seen, stiffness, width)
        vague = np.full(len(vertices), np.inf)
        seconds = time.process_time() - started
        yield Followed(vertices * mesh.size, vague, vague, "degraded", "", seconds)


def _step(points, rest, vertices, seen, stiffness, width):
    """Move the last shape as a rigid body, and then let the rest shape drift from that pose."""
    settings = {"X": points, "w": 0.05, "max_iterations": 25, "tolerance": 1e-7, "sigma2": 1e-3}
    moved, _ = RigidRegistration(Y=vertices[seen], **settings).register()
    placed = rigid_fit(rest[seen], moved).apply(rest)
    _, (_, weights) = DeformableRegistration(
        stiffness, width, Y=placed[seen], **settings
    ).register()
    kernel = np.exp(-cdist(placed, placed[seen], "sqeuclidean") / (2 * width**2))
    return placed + kernel @ weights


def _drawn(camera, vertices, mesh, shape):
    return rasterise(camera.project(vertices), vertices[:, 2], mesh.triangles, shape)[1]


def _visible(camera, vertices, mesh, depth):
    outer = mesh.surface_vertices
    u, v = (
        np.rint(camera.project(vertices[outer]))
        .clip(0, np.array(depth.shape[::-1]) - 1)
        .astype(int)
        .T
    )
    front = np.minimum(
        _drawn(camera, vertices, mesh, depth.shape), np.where(depth > 0, depth + 0.015, np.inf)
    )
    seen = outer[vertices[outer, 2] < front[v, u] + 0.003]
    return seen[spread_out(vertices[seen], 150)] if len(seen) else seen
