"""Small bodies for the solver's tests."""

from dataclasses import replace

import numpy as np

from deform_estimator.core.body import Body, BoxReach, Contact, Material, SolverSettings
from deform_estimator.core.loading import Grip
from deform_estimator.core.mesh import TetMesh
from deform_estimator.meshing.box import box_mesh

DEFAULT, LINEAR = SolverSettings(), SolverSettings("linear")
DOWN, ZERO = np.array([0, 0, -9.81]), np.zeros(3)


def beam(size=(0.2, 0.05, 0.05), vertices=81, ratio=0.4, modulus=1e6, spread=0.0, **others):
    """Return a box that is clamped at x = 0."""
    mesh = box_mesh(np.zeros(3), np.array(size), vertices)
    fixed = np.flatnonzero(mesh.vertices[:, 0] == 0)
    return Body(mesh, Material(modulus, ratio, spread=spread), fixed, **others)


def uneven(body):
    """Return the same box, with each vertex moved within the faces that it lies on."""
    vertices = body.mesh.vertices
    inner = (vertices > vertices.min(axis=0)) & (vertices < vertices.max(axis=0))
    shifts = np.random.default_rng(0).uniform(-0.005, 0.005, vertices.shape)
    return replace(body, mesh=TetMesh(vertices + inner * shifts, body.mesh.tets))


def tip(body):
    """Return the vertices of the free end."""
    x = body.mesh.vertices[:, 0]
    return np.flatnonzero(x == x.max())


def tip_contact(body, lower, upper, spacing=None, rotation=0.0):
    reach = BoxReach(np.array(lower, float), np.array(upper, float), spacing)
    return (Contact("tip", tip(body), reach, rotation),)


def same_samples(first, second):
    pairs = zip(vars(first.samples).values(), vars(second.samples).values(), strict=True)
    return all(np.array_equal(a, b) for a, b in pairs)


def solve(body, settings, contact=None, move=ZERO, rotation=ZERO, force=None):
    """Return the solution under the body's gravity, with one grip on `contact` if it is given."""
    from deform_estimator.fem.solver import Solver

    grips = [] if contact is None else [Grip(contact, move, rotation, force=force)]
    return Solver(body, settings).solve(body.loading(*grips))
