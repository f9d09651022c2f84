"""The plan of a data set: its paths, in batches that depend only on the body and the seed."""

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.body import Body
from deform_estimator.core.dataset import Action
from deform_estimator.errors import RecipeError
from deform_estimator.scenarios.clamped import ClampedScenarios, can_tilt
from deform_estimator.scenarios.free import FreeScenarios
from deform_estimator.scenarios.motions import swinging_gravity
from deform_estimator.scenarios.paths import STEPS, Path, varied
from deform_estimator.scenarios.reaches import grid_paths, random_paths

MOST_VERTEX_SAMPLES = 500_000_000  # 6 GB of displacements
_SAMPLES_PER_UNTOUCHED = 200
_SAMPLES_PER_TILT = 160  # of named contacts, for each path that turns the body over


def default_samples(body: Body) -> int:
    """Return how many samples to make where the recipe does not say; fewer on a large mesh."""
    usual = 6_000 * len(body.contacts) or 8_000
    budget = 4.5e6 if body.material.poisson_ratio > 0.45 else 6.5e6  # rubber takes more iterations
    return int(np.clip(round(budget / len(body.mesh.tets), -2), 2_000, usual))


def plan_paths(body: Body, samples: int | None, seed: int, rest: Floats) -> list[Path]:
    """Return all paths. A reach with a spacing gives its whole grid; the others share `samples`."""
    samples = default_samples(body) if samples is None else samples
    if samples < 1 or seed < 0:
        raise RecipeError(f"samples must be positive and the seed at least 0: {samples}, {seed}")
    _check_size(body, samples)
    random = np.random.default_rng(seed)
    if not body.contacts:
        return _anywhere_paths(body, samples, random)
    sharing = sum(contact.reach.spacing is None for contact in body.contacts)
    tilts = samples // _SAMPLES_PER_TILT if sharing and can_tilt(body) else 0
    samples -= tilts * STEPS
    paths = []
    for patch, contact in enumerate(body.contacts):
        if contact.reach.spacing is None:
            share = samples // sharing
            samples, sharing = samples - share, sharing - 1
            paths += random_paths(body, patch, share, rest, random)
        else:
            paths += grid_paths(body, patch, random)
    for _ in range(tilts):
        gravity = swinging_gravity(random, STEPS, body.gravity)
        paths.append(Path(-1, Action.TILT, varied(body, random), gravity=gravity))
    _check_size(body, sum(map(len, paths)))
    return paths


def _anywhere_paths(body: Body, samples: int, random: np.random.Generator) -> list[Path]:
    untouched = -(-samples // _SAMPLES_PER_UNTOUCHED)
    left = samples - untouched
    scenarios: FreeScenarios | ClampedScenarios
    if body.is_free:
        scenarios = FreeScenarios(body, random)
    else:
        scenarios = ClampedScenarios(body, max(1, left // STEPS), random)
    paths: list[Path] = []
    while left > 0:
        paths.append(scenarios.path(len(paths)).shortened(left))
        left -= len(paths[-1])
    return paths + [Path(-1, Action.ALONE, varied(body, random)) for _ in range(untouched)]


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
