"""The plan of a data set: its paths, in batches that depend only on the body and the seed."""

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.body import Body
from deform_estimator.errors import RecipeError
from deform_estimator.scenarios.clamped import anywhere_paths
from deform_estimator.scenarios.paths import Path
from deform_estimator.scenarios.reaches import grid_paths, random_paths

MOST_VERTEX_SAMPLES = 500_000_000  # 6 GB of displacements


def default_samples(body: Body) -> int:
    """Return how many samples to make where the recipe does not say; fewer on a large mesh."""
    usual = 6_000 * len(body.contacts) or 24_000
    budget = 16e6 if body.material.poisson_ratio > 0.45 else 24e6  # rubber takes more iterations
    return int(np.clip(round(budget / len(body.mesh.tets), -2), 2_000, usual))


def plan_paths(body: Body, samples: int | None, seed: int, rest: Floats) -> list[Path]:
    """Return all paths. A reach with a spacing gives its whole grid; the others share `samples`."""
    samples = default_samples(body) if samples is None else samples
    if samples < 1 or seed < 0:
        raise RecipeError(f"samples must be positive and the seed at least 0: {samples}, {seed}")
    _check_size(body, samples)
    random = np.random.default_rng(seed)
    if not body.contacts:
        return anywhere_paths(body, samples, random)
    sharing = sum(contact.reach.spacing is None for contact in body.contacts)
    paths = []
    for patch, contact in enumerate(body.contacts):
        if contact.reach.spacing is None:
            share = samples // sharing
            samples, sharing = samples - share, sharing - 1
            paths += random_paths(body, patch, share, rest, random)
        else:
            paths += grid_paths(body, patch, random)
    _check_size(body, sum(map(len, paths)))
    return paths


def in_batches(paths: list[Path], samples: int) -> list[list[Path]]:
    """Group the paths, in order, into batches of about `samples` samples."""
    batches: list[list[Path]] = []
    room = 0
    for path in paths:
        if room <= 0:
            batches.append([])
            room = samples
        batches[-1].append(path)
        room -= len(path)
    return batches


def _check_size(body: Body, samples: int) -> None:
    limit = min(MOST_VERTEX_SAMPLES // len(body.mesh.vertices), 5_000_000)
    if samples > limit:
        raise RecipeError(f"{samples:,} samples are too many: the limit on this mesh is {limit:,}")
