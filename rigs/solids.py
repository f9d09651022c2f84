"""Models of simple solids, and exact estimates of them."""

from dataclasses import replace

import numpy as np

from deform_estimator.core.body import Body
from deform_estimator.core.estimate import Estimate, Status
from deform_estimator.core.mesh import TetMesh
from deform_estimator.meshing.box import box_mesh
from rigs.toy import toy_model


def carved(upper, keep, vertices=600):
    """The cells of a box whose centres satisfy `keep`, clamped at x = 0."""
    box = box_mesh(np.zeros(3), np.array(upper), vertices)
    corners = box.vertices[box.tets]
    cells = (corners.min(axis=1) + corners.max(axis=1)) / 2
    used, tets = np.unique(box.tets[keep(*cells.T)], return_inverse=True)
    return model_of(TetMesh(box.vertices[used], tets.reshape(-1, 4)))


def model_of(mesh):
    toy = toy_model()
    body = Body(mesh, toy.body.material, np.flatnonzero(mesh.vertices[:, 0] < 1e-9))
    return replace(toy, body=body, rest=0 * mesh.vertices)


def block(sides, on_base=False, material=None, vertices=125):
    """A box that is free, or fixed by its face z = 0."""
    mesh, toy = box_mesh(np.zeros(3), np.array(sides), vertices), toy_model()
    fixed = np.flatnonzero((mesh.vertices[:, 2] < 1e-9) & on_base)
    body = Body(mesh, material or toy.body.material, fixed)
    return replace(toy, body=body, rest=0 * mesh.vertices)


def exact(model, displacements=0.0, sigma=0.0, status=Status.OK):
    unloaded = model.body.mesh.vertices
    seen = np.ones(len(model.markers.on_object), dtype=bool)
    moved = displacements + 0 * unloaded
    return Estimate(unloaded + moved, moved, sigma + 0 * unloaded[:, 0], status, "", seen, ~seen)
