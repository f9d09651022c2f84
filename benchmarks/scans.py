"""How well one partial scan finds the inside of a liver: in simulation, and on a phantom.

    python benchmarks/scans.py shares --picture docs/images/scan_shares.png
    python benchmarks/scans.py tumour
    python benchmarks/scans.py phantom MODEL ../shared/data/opencas_liver

The simulated truth has eight times the model's tetrahedra, another Poisson's ratio, and supports
and pushes that the model does not know. It is kept in the folder $DEFORM_TRUTH, or out/truth.
"""

import hashlib
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from scenes import finer
from scipy.spatial.transform import Rotation

from deform_estimator.core.body import SolverSettings
from deform_estimator.core.files import whole_file
from deform_estimator.core.loading import Grip, Loading
from deform_estimator.core.mesh import Surface, area_normals, normalised, vertex_normals
from deform_estimator.core.pose import Pose
from deform_estimator.errors import SolverError
from deform_estimator.fem.solver import Solver
from deform_estimator.geometry.embedding import embed
from deform_estimator.geometry.sampling import sample_surface

LINEAR = SolverSettings("linear")  # another element than the model was trained with
FRONT = np.array([0.0, 1.0, 0.0])  # of the shipped liver


def unknown_loading(body, front, random):
    """Two or three patches of the back are held or shifted, and one or two others are pushed."""
    mesh = body.mesh
    free = np.setdiff1d(mesh.surface_vertices, body.fixed)
    normals, grips = vertex_normals(mesh.vertices, mesh.triangles), []

    def patch(among, radius):
        nonlocal free
        centre = random.choice(among)
        gaps = np.linalg.norm(mesh.vertices[free] - mesh.vertices[centre], axis=1)
        own = free[(gaps < radius) & (normals[free] @ normals[centre] > 0)]
        free = free[gaps > radius + 0.03]
        return own, normals[centre]

    for _ in range(random.integers(2, 4) - (not body.is_free)):
        own, _ = patch(free[normals[free] @ front < -0.3], random.uniform(0.015, 0.04))
        grips.append(Grip(own, random.normal(0, 0.003, 3)))
    for _ in range(random.integers(1, 3)):
        own, normal = patch(free, random.uniform(0.015, 0.03))
        direction = normalised(0.5 * random.normal(size=3) - normal)
        grips.append(Grip(own, random.uniform(0.015, 0.035) * direction))
    weight = 0.2 * body.material.young_modulus / body.material.density / mesh.size
    return Loading(tuple(grips), weight * normalised(random.normal(size=3)))


def bending(body, front, random):
    """A broad patch of the back is held, and the far end is moved across by 30 to 60 mm."""
    mesh = body.mesh
    free = np.setdiff1d(mesh.surface_vertices, body.fixed)
    places, normals = mesh.vertices[free], vertex_normals(mesh.vertices, mesh.triangles)[free]
    back = normals @ front < -0.3
    gaps = np.linalg.norm(places - random.choice(places[back]), axis=1)
    end = np.linalg.norm(places - random.choice(places[gaps > 0.8 * gaps.max()]), axis=1) < 0.04
    direction = normalised(random.choice([-1, 1]) * front + 0.4 * random.normal(size=3))
    held = Grip(free[back & (gaps < 0.06) & ~end])
    solver = Solver(body, LINEAR)
    force = 1e-6 * body.material.young_modulus * direction
    moves = solver.solve(Loading((held, Grip(free[end], force=force)))).displacements[free[end]]
    force *= random.uniform(0.03, 0.06) / np.linalg.norm(moves.mean(axis=0))
    return Loading((held, Grip(free[end], force=force)))


def truth(body, case, front=FRONT, load=None):
    """Return the finer mesh and its deformed vertices. In odd cases the clamp does not hold."""
    fine = replace(finer(body), under_gravity=False, supported=body.fixed[:0])
    if case % 2:
        fine = replace(fine, fixed=body.fixed[:0])
    facts = body.mesh.vertices, body.fixed, [each.young_modulus for each in body.materials]
    digest = hashlib.sha256(np.concatenate([np.ravel(f) for f in facts]).round(7)).hexdigest()[:10]
    path = Path(os.environ.get("DEFORM_TRUTH", "out/truth")) / f"scan{case}-{digest}.npy"
    random = np.random.default_rng(case)
    while not path.exists():
        try:
            solver = Solver(fine, LINEAR)
            solution = solver.solve((load or unknown_loading)(fine, front, random), tolerance=1e-6)
        except SolverError:
            continue
        with whole_file(path) as draft, draft.open("wb") as file:
            np.save(file, solution.displacements)
    return fine.mesh, fine.mesh.vertices + np.load(path)


def scan_of(mesh, vertices, share, random, front=FRONT, noise=0.0005):
    """Return a bare cloud of a `share` of the surface, from the front, with holes and strays.

    Beside the `noise` of each point, it has ripples of 0.5 mm, as two segmentations differ.
    """
    skin = mesh.finest_surface
    skin = Surface(embed(mesh, skin.vertices).apply(vertices), skin.triangles)
    samples, faces = sample_surface(skin, 20_000)
    points = samples.apply(skin.vertices)
    normals = normalised(area_normals(skin.vertices, skin.triangles))[faces]
    view = normalised(front + 0.3 * random.normal(size=3))
    eye = points.mean(axis=0) + 0.4 * mesh.size * view
    remoteness = np.linalg.norm(points - eye, axis=1) - 0.25 * mesh.size * normals @ view
    seen = np.argsort(remoteness)[: round(share * len(points))]
    for hole in points[random.choice(seen, 3)]:
        seen = seen[np.linalg.norm(points[seen] - hole, axis=1) > 0.008]
    points, normals = points[seen], normals[seen]
    waves = np.sin(points @ random.normal(0, 1 / 0.012, (3, 32)) + random.uniform(0, 7, 32))
    points = points + normals * (0.0005 * waves.sum(axis=1) / 4)[:, None]
    points += random.normal(0, noise, points.shape)
    strays = random.uniform(points.min(axis=0), points.max(axis=0), (len(points) // 20, 3))
    return np.concatenate([points, strays])


def misplacement(mesh, random, metres=0.02, degrees=20):
    """Return a turn about the object's centre and a shift, each in a random direction."""
    axis, direction = normalised(random.normal(size=(2, 3)))
    turn = Rotation.from_rotvec(degrees * axis, degrees=True).as_matrix()
    return Pose(turn, mesh.centroid - turn @ mesh.centroid + metres * direction)
