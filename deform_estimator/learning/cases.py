"""Observations for the judge to learn from: good ones, and ones with a marker wrong."""

from dataclasses import fields

import numpy as np

from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.core.body import Body
from deform_estimator.core.dataset import Samples
from deform_estimator.core.markers import MarkerLayout
from deform_estimator.core.mesh import normalised
from deform_estimator.estimation.judge import ModelError
from deform_estimator.estimation.network import Fit, RobustNetwork
from deform_estimator.geometry.embedding import marker_embedding
from deform_estimator.learning.judging import Cases
from deform_estimator.learning.sensors import mixed_views

_VIEWS, _EACH = 256, 8  # a chunk of cases
_OFFSETS = (8.0, 60.0)  # of a misplaced marker, in deviations of the model's noise
_SMALLEST_UNIT = 1e-3  # of the object's size, for those offsets
_SWAPS = 0.15  # of the faults


def draw_cases(
    network: RobustNetwork,
    body: Body,
    layout: MarkerLayout,
    samples: Samples,
    count: int,
    faults: float,
    rng: np.random.Generator,
) -> Cases:
    """Observe about `count` samples, a share `faults` of them with a marker misplaced or swapped.

    In half of the cases the markers also stray from the FEM, as those of a real object do.
    """
    unloaded = layout.positions[: len(layout.on_object)]
    markers, model_error = marker_embedding(body.mesh, layout), ModelError(body.mesh)
    unit = max(network.noise, _SMALLEST_UNIT * body.mesh.size)
    parts, fits = [], []
    for _ in range(1 + count // (_VIEWS * _EACH)):
        chosen = rng.integers(len(samples), size=_VIEWS * _EACH)
        shapes = samples.displacements[chosen]
        positions = unloaded + markers.apply(shapes)
        pool = mixed_views(
            positions[:_VIEWS], np.array(layout.view), body.mesh.size, network.noise, rng
        )
        views = pool.take(np.tile(np.arange(_VIEWS), _EACH))
        real = rng.random(len(chosen)) < 0.5
        stray = real * model_error(shapes) / np.sqrt(3)
        positions += views.noise(rng) + stray[:, None, None] * rng.standard_normal(positions.shape)
        faulty = _spoil(positions, views.seen, faults, unit, rng)
        moves = (positions - unloaded).reshape(_EACH, _VIEWS, -1, 3)
        fit = network.fit(moves, network.posterior(pool.information()))
        fits.append(Fit(*(np.asarray(part, dtype=np.float32) for part in vars(fit).values())))
        parts.append((chosen, views.seen, faulty, ~real & ~faulty.any(axis=1)))
    stacked = (np.stack([getattr(fit, column.name) for fit in fits]) for column in fields(Fit))
    fit = Fit(*(array.reshape(-1, *array.shape[3:]) for array in stacked))
    sample, seen, faulty, exact = (np.concatenate(column) for column in zip(*parts, strict=True))
    return Cases(sample, fit, seen, faulty, exact)


def _spoil(
    positions: Floats, seen: Bools, share: float, noise: float, rng: np.random.Generator
) -> Bools:
    """Misplace or swap seen markers in a `share` of `positions` (n, m, 3), and mark them."""
    faulty = np.zeros(seen.shape, dtype=bool)
    rows = np.flatnonzero((rng.random(len(seen)) < share) & (seen.sum(axis=1) > 1))
    order = (rng.random(seen.shape) - seen)[rows].argsort(axis=1)
    first, second = order[:, 0], order[:, min(1, seen.shape[1] - 1)]
    swap = rng.random(len(rows)) < _SWAPS
    length = noise * np.exp(rng.uniform(np.log(_OFFSETS[0]), np.log(_OFFSETS[1]), len(rows)))
    offsets = normalised(rng.standard_normal((len(rows), 3))) * length[:, None]
    here, there = positions[rows, first], positions[rows, second]
    positions[rows, first] = np.where(swap[:, None], there, here + offsets)
    positions[rows[swap], second[swap]] = here[swap]
    faulty[rows, first] = faulty[rows[swap], second[swap]] = True
    return faulty
