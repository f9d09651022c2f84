"""How the status answers good and faulty observations, frame by frame."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.estimate import Status
from deform_estimator.core.model import Model
from deform_estimator.estimation.estimator import Estimator
from deform_estimator.geometry.embedding import marker_embedding
from deform_estimator.learning.sensors import hide
from deform_estimator.simulation.score import Score

Fault = Callable[[Floats, Ints, np.random.Generator], None]
"""Spoils positions (m, 3) in place. It is given the seen markers, in random order."""


@dataclass(frozen=True)
class Outcome:
    """Shares of the frames."""

    ok: float
    unreliable: float
    safe: float  # within the tolerance, or marked unreliable
    named: float  # the first of the spoilt markers was left out
    confidently_wrong: float


def swapped(positions: Floats, markers: Ints, rng: np.random.Generator) -> None:
    """Swap two markers."""
    positions[markers[:2]] = positions[markers[1::-1]]


def misplaced(distance: float) -> Fault:
    """Return the fault that moves one marker by `distance` in any direction."""

    def spoil(positions: Floats, markers: Ints, rng: np.random.Generator) -> None:
        direction = rng.standard_normal(3)
        positions[markers[0]] += distance * direction / np.linalg.norm(direction)

    return spoil


def observed(model: Model, shapes: Floats, rng: np.random.Generator) -> Floats:
    """Return the markers (s, m, 3) of displacements `shapes`, with the model's noise."""
    mesh, layout = model.body.mesh, model.markers
    return rng.normal(marker_embedding(mesh, layout).apply(mesh.vertices + shapes), layout.noise)


def outcome(
    estimator: Estimator,
    shapes: Floats,
    fault: Fault | None = None,
    *,
    hidden: int = 0,
    tolerance: float = 0.002,
    frames: int = 500,
) -> Outcome:
    """Estimate `frames` of the true `shapes` (s, vertices, 3), at the model's noise."""
    rng, rows, score = np.random.default_rng(0), [], Score(estimator.model.body.mesh.size)
    truths = shapes[np.linspace(0, len(shapes), frames, endpoint=False).astype(int)]
    for truth, positions in zip(truths, observed(estimator.model, truths, rng), strict=True):
        seen = hide(hidden, len(positions), rng)
        positions[~seen] = np.nan
        markers = rng.permutation(np.flatnonzero(seen))
        if fault:
            fault(positions, markers, rng)
        estimate = estimator.estimate(positions)
        flagged = estimate.status == Status.UNRELIABLE
        score.add(estimate.displacements, truth, estimate.status, estimate.sigma)
        close = 3 * ((estimate.displacements - truth) ** 2).mean() <= tolerance**2
        named = estimate.rejected[markers[0]]
        rows.append((estimate.status == Status.OK, flagged, flagged or close, named))
    return Outcome(*np.mean(rows, axis=0).tolist(), score.summary()["confidently_wrong"])
