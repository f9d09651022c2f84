"""Scans of the shipped liver, under a load that its model never saw."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

from deform_estimator.core.loading import Grip, Loading
from deform_estimator.core.pose import Pose
from deform_estimator.core.storage import load_model
from deform_estimator.fem.solver import Solver
from deform_estimator.geometry.embedding import embed
from deform_estimator.geometry.sampling import sample_surface


@cache
def liver():
    return load_model("liver")


@cache
def pushed():
    """Return the vertices with the clamp gone, the back held, and the left lobe lifted by 30 mm."""
    body = liver().body
    body = replace(body, fixed=body.fixed[:0], supported=body.fixed[:0], under_gravity=False)
    x, y, _ = body.mesh.vertices.T
    back, lobe = Grip(np.argsort(y - x)[:25]), Grip(np.argsort(x)[:25], np.array([0, 0.03, 0]))
    loading = Loading((back, lobe))
    return body.mesh.vertices + Solver(body).solve(loading, tolerance=1e-5).displacements


def misplaced(metres=0.02, degrees=20):
    """Return a shift, and a turn about the liver's centre."""
    turn = Rotation.from_rotvec(degrees * np.array([2, -1, 2]) / 3, degrees=True).as_matrix()
    centre = liver().body.mesh.centroid
    return Pose(turn, centre - turn @ centre + metres * np.array([1, 2, -2]) / 3)


def scan(vertices, share=0.3, noise=0.0005, mesh=None):
    """Return the `share` of the surface that is farthest forward, with a hole and stray points."""
    mesh, random = mesh or liver().body.mesh, np.random.default_rng(0)
    skin = mesh.finest_surface
    points = embed(mesh, sample_surface(skin, 12_000)[0].apply(skin.vertices)).apply(vertices)
    points = points[np.argsort(-points[:, 1])[: round(share * len(points))]]
    points = points[np.linalg.norm(points - points[len(points) // 2], axis=1) > 0.01]
    strays = random.uniform(points.min(axis=0), points.max(axis=0), (len(points) // 20, 3))
    return np.concatenate([points + random.normal(0, noise, points.shape), strays])
