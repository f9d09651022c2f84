"""The prior's modes: those of the FEM samples, and a weak tail of the body's elastic modes."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh
from scipy.spatial.distance import pdist

from deform_estimator.core.arrays import Floats
from deform_estimator.core.body import Body
from deform_estimator.core.pose import nearest_rotation
from deform_estimator.errors import DeformError
from deform_estimator.estimation.shape.prior import ShapePrior, TurningPrior
from deform_estimator.geometry.elasticity import linear_elasticity
from deform_estimator.geometry.pca import principal_axes
from deform_estimator.geometry.sampling import spread_out
from deform_estimator.geometry.turning import Turning

TAIL = 0.15
"""The strain of the elastic tail, over that of the samples."""

SLENDER_TAIL = 1.3
"""The same for a slender body, which a table or its own weight bends in ways that no sample has."""

_ELASTIC_MODES = 48
_EXAMPLES, _BENT_EXAMPLES, _MARKS = 9, 13, 9
_SLENDER = 2.5  # turn over strain: a sponge has 1.3, a bar of 1 to 5 has 1.9, and a hose 6
_ROWS = 4000  # samples are enough for the modes


def own_displacements(body: Body, displacements: Floats) -> Floats:
    """Return `displacements` (s, n, 3) in the body's own frame: less a free body's rigid motion."""
    if not body.is_free:
        return displacements
    arms = body.mesh.vertices - body.mesh.vertices.mean(axis=0)
    own = np.empty(displacements.shape, np.float32)
    for first in range(0, len(own), _ROWS):  # a fine mesh's samples are too many to copy at once
        shapes = arms + displacements[first : first + _ROWS]
        shapes -= shapes.mean(axis=1, keepdims=True)
        own[first : first + _ROWS] = shapes @ nearest_rotation(shapes.swapaxes(1, 2) @ arms) - arms
    return own


def elastic_modes(body: Body, count: int = _ELASTIC_MODES) -> Floats:
    """Return the softest ways to deform (count, n, 3), each with the same small strain energy."""
    mesh = body.mesh
    stiffness, masses, moving = linear_elasticity(body)
    rigid = 6 * body.is_free
    energies, vectors = eigsh(
        stiffness,
        min(count + rigid, len(moving) - 1),
        sparse.diags(masses),
        sigma=-1e-3 / mesh.size**2,
        v0=np.random.default_rng(0).normal(size=len(moving)),
    )
    soft = np.argsort(energies)[rigid:]
    modes = np.zeros((len(soft), mesh.vertices.size))
    modes[:, moving] = (vectors[:, soft] / np.sqrt(np.maximum(energies[soft], 1e-12))).T
    return modes.reshape(len(soft), -1, 3)


def trained_reach(displacements: Floats, noise: float) -> Floats:
    """Return how far each vertex (n,) may move before a model is extrapolating."""
    farthest = np.sqrt(np.square(displacements).sum(axis=2).max(axis=0))
    reach: Floats = 1.1 * farthest + 0.05 * farthest.max() + 4 * noise
    return reach


def fit_prior(
    body: Body, rest: Floats, displacements: Floats, count: int, noise: float
) -> tuple[ShapePrior, Floats, Floats]:
    """Fit up to `count` modes to `displacements` (s, n, 3), about the `rest` displacements.

    Also return their coefficients (s, k), and the tail's modes as coefficients (e, k), as strained
    in all as the samples are.
    """
    mesh, nothing, stride = body.mesh, np.empty(0), 1 + len(displacements) // _ROWS
    own = own_displacements(body, displacements)
    if np.abs(own[::stride] - rest).max() <= 1e-6 * mesh.size:
        raise DeformError("nothing moves in the data set; check the contacts and their reach")
    slender = _slender(body, own)
    kind, share = (TurningPrior, SLENDER_TAIL) if slender else (ShapePrior, TAIL)
    prior = kind(mesh, rest, nothing, nothing, trained_reach(own, noise), nothing, nothing)
    linear = prior.linear(own)
    few = linear[::stride].astype(float)
    strains = prior.strain(mesh.vertices + own)
    squared_strain = np.mean(strains**2)

    tail = elastic_modes(body)
    tail *= 1e-4 * mesh.size / np.abs(tail).max()  # so small that their strain is linear
    tail *= np.sqrt(squared_strain / np.sum(prior.strain(mesh.vertices + tail) ** 2))
    tail = own_displacements(body, 1e-2 * tail) * 1e2
    rows = np.concatenate([(few - rest) / np.sqrt(len(few)), share * tail]).reshape(-1, rest.size)
    deviations, axes = principal_axes(rows * np.sqrt(len(rows)), count)
    modes = (deviations[:, None] * axes).reshape(len(axes), -1, 3).astype(np.float32)
    modes[:, body.fixed] = 0

    prior = replace(prior, modes=modes)
    coefficients = prior.coefficients(few)
    missed = few - rest - np.tensordot(coefficients, modes, 1)
    examples = _examples(prior, coefficients, own[::stride] if slender else None)
    truncation = np.square(missed).sum(axis=2).mean(axis=0) / squared_strain
    prior = replace(prior, truncation=truncation, examples=examples)
    shapes, tail = prior.coefficients(linear), prior.coefficients(rest + tail)
    if slender:
        random = np.random.default_rng(0)
        sizes = share * strains / squared_strain**0.5 * random.uniform(0, 3**0.5, len(strains))
        shapes += sizes[:, None] * random.normal(size=(len(shapes), len(tail))) @ tail
    return prior, shapes, tail


def _examples(prior: ShapePrior, coefficients: Floats, bent: Floats | None) -> Floats:
    """Return the rest shape and some unlike ones, of which a slender body's are also `bent`."""
    coefficients = np.vstack([0 * coefficients[0], coefficients])
    if bent is None:  # the most extreme shapes would be poor starts
        moves = coefficients * prior.deviations
        mild = np.argsort(np.square(moves).sum(axis=1))[: 9 * len(moves) // 10]
        return np.asarray(coefficients[mild[spread_out(moves[mild], _EXAMPLES)]])
    # A search turns each shape every way, so only the distances within one tell it from another.
    # Bending shortens them, and a stretched shape is of no use.
    marks = spread_out(prior.mesh.vertices, _MARKS)
    shapes = prior.mesh.vertices[marks] + np.vstack([prior.mean[None, marks], bent[:, marks]])
    distances = np.sort([*map(pdist, shapes)])
    return np.asarray(coefficients[spread_out(np.minimum(distances, distances[0]), _BENT_EXAMPLES)])


def _slender(body: Body, displacements: Floats) -> bool:
    """Whether a free body turns so much more than it strains that a sum of modes would stretch."""
    some = displacements[:: 1 + len(displacements) // 100]
    return body.is_free and Turning(body.mesh).turn_over_strain(some) > _SLENDER
