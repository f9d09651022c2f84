"""A small model made without FEM or training: a bar whose paths are circular bends."""

from itertools import permutations

import numpy as np

from deform_estimator.core.body import Body, Material
from deform_estimator.core.dataset import Action, Samples
from deform_estimator.core.markers import Marker, MarkerLayout
from deform_estimator.core.mesh import TetMesh, tet_volumes
from deform_estimator.core.model import Model

LENGTH, SIDE = 0.256, 0.0512


def toy_body():
    index = np.arange(99).reshape(11, 3, 3)
    vertices = np.argwhere(index >= 0) * SIDE / 2
    walks = [np.cumsum([0, *steps]) for steps in permutations((9, 3, 1))]
    tets = (index[:-1, :-1, :-1].reshape(-1, 1, 1) + np.array(walks)).reshape(-1, 4)
    flipped = tet_volumes(vertices, tets) < 0
    tets[flipped] = tets[flipped][:, [1, 0, 2, 3]]
    return Body(TetMesh(vertices, tets), Material(1e6, 0.4), np.arange(9))


def bend(vertices, angle, heading):
    """The displacements of an arc that turns by `angle`, towards `heading` about the x axis."""
    towards = np.array([0, np.cos(heading), np.sin(heading)])
    offset = (vertices - [0, SIDE / 2, SIDE / 2]) @ towards
    radius = LENGTH / angle
    turn = vertices[:, 0] / radius
    along = (radius - offset) * np.sin(turn) - vertices[:, 0]
    return np.outer(along, [1, 0, 0]) + np.outer((radius - offset) * (1 - np.cos(turn)), towards)


def toy_samples(body, paths=6, steps=12):
    path = np.repeat(np.arange(paths), steps)
    angles = np.tile(np.linspace(1e-4, 0.55, steps), paths)
    shapes = np.array(
        [
            bend(body.mesh.vertices, a, 2 * np.pi * p / paths)
            for a, p in zip(angles, path, strict=True)
        ]
    )
    tip = shapes[:, -9:].mean(axis=1)
    return Samples.of(
        displacements=shapes.astype(np.float32),
        path=path,
        patch=path,
        action=np.full(len(path), Action.GRASP),
        contact=np.tile([LENGTH, SIDE / 2, SIDE / 2], (len(path), 1)),
        motion=np.hstack([tip, 0 * tip]),
        force=300 * tip,
        material=np.tile([1e6, 0.4], (len(path), 1)),
    )


def toy_layout():
    view = np.array([0, 1, -1]) / np.sqrt(2)
    places = [((x, SIDE / 2, SIDE), (0, 0, 1)) for x in (0.07, 0.13, 0.19, 0.24)]
    places += [((x, 0, SIDE / 2), (0, -1, 0)) for x in (0.05, 0.11, 0.17, 0.235)]
    fixture = [
        (-0.03, -0.04, -0.02),
        (-0.03, 0.07, 0.09),
        (-0.08, -0.04, 0.01),
        (-0.08, 0.04, 0.09),
    ]
    places += [(position, tuple(-view)) for position in fixture]
    markers = tuple(Marker(f"m{i}", *place, 0.02, tag=i) for i, place in enumerate(places))
    return MarkerLayout(markers[:8], markers[8:], 0.0005, tuple(view))


def toy_model():
    body = toy_body()
    return Model(
        "toy", "mm", body, toy_layout(), np.zeros((99, 3)), "robust", {}, toy_samples(body)
    )
