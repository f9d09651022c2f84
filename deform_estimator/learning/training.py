"""From FEM samples to the weights of a `robust` model: its prior and its network."""

from dataclasses import replace

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.body import Body
from deform_estimator.core.dataset import Action, Samples
from deform_estimator.core.markers import MarkerLayout
from deform_estimator.core.progress import Progress, silent
from deform_estimator.errors import DeformError
from deform_estimator.estimation.shape.prior import ShapePrior
from deform_estimator.geometry.embedding import marker_embedding
from deform_estimator.learning.modes import fit_prior, own_displacements
from deform_estimator.learning.network import Batches, train_network
from deform_estimator.learning.sensors import Sensors
from deform_estimator.learning.settings import TrainingSettings

_MOST_SENSORS = 1600
_EXACT = 3e-4  # of the size; markers with less noise show more than the usual modes hold
# The shares of shapes at rest and blended. A free body is mostly just carried, and has few paths.
# A clamped body's network also names the contact, which a blend does not have.
_CLAMPED, _FREE = (0.08, 0.0), (0.25, 0.6)


def train_robust(
    body: Body,
    rest: Floats,
    layout: MarkerLayout,
    training: Samples,
    settings: TrainingSettings | None = None,
    progress: Progress = silent,
    held_out: Samples | None = None,
) -> dict[str, Floats]:
    """Fit the prior and the network. The `layout` only says which sensors to practise on most.

    What the modes miss of the `held_out` samples goes into sigma.
    """
    settings, mesh = settings or TrainingSettings(), body.mesh
    training = _as_met(training)
    exact = bool(layout.on_object) and layout.noise < _EXACT * mesh.size
    modes = round(settings.modes * (1.4 if exact else 1))
    prior, shapes, tail = fit_prior(body, rest, training.displacements, modes, layout.noise)
    if held_out:
        prior = _widened(prior, own_displacements(body, _as_met(held_out).displacements))
    at_markers = prior.points(marker_embedding(mesh, layout)).modes
    if layout.on_object and np.abs(at_markers).max() <= 1e-6 * mesh.size:
        raise DeformError("no marker moves in the data set; put the markers away from the clamp")
    sensors, rng = Sensors(body, prior, layout), np.random.default_rng(settings.seed)
    pool, k = min(_MOST_SENSORS, 2 * settings.steps), len(prior.modes)
    information, misstated = np.empty((pool, k, k)), np.empty(pool)
    for sensor in range(pool):
        information[sensor], misstated[sensor] = sensors.any(rng)

    # The force that the recipe's modulus would give, since a shape cannot tell the modulus.
    forces = training.force * body.material.young_modulus / training.material[:, :1]
    force_scale = max(float(np.median(np.linalg.norm(forces, axis=1))), 1e-12)
    centre, spread = mesh.vertices.mean(axis=0), mesh.size / 4
    pushes = np.hstack([(training.contact - centre) / spread, np.arcsinh(forces / force_scale)])
    pushes[training.patch < 0] = np.nan

    at_rest, blended = _FREE if body.is_free else _CLAMPED
    batches = Batches(shapes, pushes, tail, information, misstated, at_rest, blended, settings.seed)
    weights = train_network(batches, prior.deviations, settings, progress)
    weights["matrix2"][:, -6:-3] *= spread
    weights["bias2"][-6:-3] = weights["bias2"][-6:-3] * spread + centre
    drawn, _, first, _ = batches.draw(512, 16, novel=False)
    strangest = 2 * np.quantile(prior.strangeness(first, batches.deviation[drawn, None]), 0.998)
    limits = {"force_scale": np.array(force_scale), "strangest": np.array(strangest)}
    return prior.weights | weights | limits


def _as_met(samples: Samples) -> Samples:
    """Count moderate grasps twice, since they are the commonest use of a clamped body."""
    return samples.take(np.r_[: len(samples), np.flatnonzero(samples.action == Action.GRASP)])


def _widened(prior: ShapePrior, own: Floats) -> ShapePrior:
    """Scale the truncation to new displacements (s, n, 3), which modes fit worse than their own."""
    linear = prior.linear(own)
    missed = linear - prior.mean - np.tensordot(prior.coefficients(linear), prior.modes, 1)
    expected = prior.truncation.mean() * np.mean(prior.strain(prior.mesh.vertices + own) ** 2)
    ratio = 3 * np.mean(missed**2) / max(expected, 1e-30)
    return replace(prior, truncation=max(ratio, 1.0) * prior.truncation)
