"""A model's unseen grasps, solved again in ways that it was not trained for."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.body import SolverSettings
from deform_estimator.core.dataset import Action, Samples
from deform_estimator.core.loading import rigid_moves
from deform_estimator.core.mesh import TetMesh, tet_volumes
from deform_estimator.core.model import Model
from deform_estimator.fem.sweep import Sweep
from deform_estimator.scenarios.clamped import GRASP_ACROSS
from deform_estimator.scenarios.paths import Finger, Path

_EDGES = list(combinations(range(4), 2))
# The eight children of a tetrahedron; 4 to 9 are the middles of _EDGES.
_CHILDREN = [
    [0, 4, 5, 6], [1, 4, 7, 8], [2, 5, 7, 9], [3, 6, 8, 9],
    [5, 8, 4, 6], [5, 8, 6, 9], [5, 8, 9, 7], [5, 8, 7, 4],
]  # fmt: skip


def unseen_grasps(model: Model, count: int) -> list[Path]:
    """Return the plans of up to `count` unseen grasps, of a model that feels no gravity."""
    mesh, paths = model.body.mesh, []
    for number in np.random.default_rng(0).permutation(np.unique(model.unseen.path))[:count]:
        path = model.unseen.take(model.unseen.path == number)
        rigid = rigid_moves(mesh.vertices, path.contact[0], path.motion)
        held = np.abs(path.displacements - rigid).max(axis=(0, 2)) < 1e-6 * mesh.size
        finger = Finger(np.flatnonzero(held), path.contact[0], path.motion)
        paths.append(Path(int(path.patch[0]), Action.GRASP, model.body.materials, (finger,)))
    return paths


def at_twice_the_reach(model: Model, count: int) -> Floats:
    """Return the shapes (s, vertices, 3) of unseen grasps moved twice as far as any in training."""
    clamp = model.body.mesh.vertices[model.body.fixed].mean(axis=0)
    sweep, shapes = Sweep(model.body, SolverSettings()), []
    for path in unseen_grasps(model, count):
        finger = path.fingers[0]
        reach = GRASP_ACROSS * np.linalg.norm(finger.centre - clamp)
        motions = finger.motions * 2 * reach / np.linalg.norm(finger.motions[-1, :3])
        solved = sweep.run([replace(path, fingers=(replace(finger, motions=motions),))], 0)
        if len(solved) == len(motions):
            shapes.append(solved.displacements[-1])
    return np.array(shapes)


def on_a_finer_mesh(model: Model, count: int, poisson_ratio: float) -> tuple[Floats, Floats]:
    """Return unseen shapes, and the same grasps on a mesh with every edge halved.

    Both are (s, vertices, 3), at the model's vertices.
    """
    body, coarse = model.body, len(model.rest)
    mesh, edges = _halved(body.mesh)
    material = replace(body.material, poisson_ratio=poisson_ratio)

    def widened(region: Ints) -> Ints:
        return np.concatenate([region, coarse + np.flatnonzero(np.isin(edges, region).all(axis=1))])

    usual = Sweep(body, SolverSettings())
    fine = Sweep(
        replace(body, mesh=mesh, fixed=widened(body.fixed), material=material), SolverSettings()
    )
    pairs: list[tuple[Samples, Samples]] = []
    for path in unseen_grasps(model, count):
        finger = replace(path.fingers[0], vertices=widened(path.fingers[0].vertices))
        finer = fine.run([replace(path, materials=(material,), fingers=(finger,))], 0)
        pairs.append((usual.run([path], 0), finer))
    lengths = [min(map(len, pair)) for pair in pairs]
    first, second = (
        np.concatenate([s.displacements[:n, :coarse] for s, n in zip(side, lengths, strict=True)])
        for side in zip(*pairs, strict=True)
    )
    return first, second


def _halved(mesh: TetMesh) -> tuple[TetMesh, Ints]:
    """Split each tetrahedron in eight. New vertices follow the old, one for each edge (e, 2)."""
    pairs = np.sort(mesh.tets[:, _EDGES], axis=2).reshape(-1, 2)
    edges, index = np.unique(pairs, axis=0, return_inverse=True)
    vertices = np.concatenate([mesh.vertices, mesh.vertices[edges].mean(axis=1)])
    nodes = np.hstack([mesh.tets, len(mesh.vertices) + index.reshape(-1, 6)])
    tets = nodes[:, _CHILDREN].reshape(-1, 4)
    inverted = tet_volumes(vertices, tets) < 0
    tets[inverted] = tets[inverted][:, [1, 0, 2, 3]]
    return TetMesh(vertices, tets), edges
