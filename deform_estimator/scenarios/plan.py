"""The plan of a data set: its paths, in batches that depend only on the body and the seed."""

from dataclasses import replace

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.body import Body
from deform_estimator.core.dataset import Action
from deform_estimator.errors import RecipeError
from deform_estimator.scenarios.clamped import ClampedScenarios, can_tilt
from deform_estimator.scenarios.free import FreeScenarios
from deform_estimator.scenarios.motions import swinging_gravity
from deform_estimator.scenarios.paths import STEPS, Path, finger_on, varied
from deform_estimator.scenarios.reaches import grid_paths, random_paths

MOST_VERTEX_SAMPLES = 500_000_000  # 6 GB of displacements
_SAMPLES_PER_UNTOUCHED = 200
_SAMPLES_PER_TILT = 160  # of named contacts, for each path that turns the body over


def default_samples(body: Body) -> int:
    """Return how many samples to make where the recipe does not say; fewer on a large mesh."""
    tets, ratio = len(body.mesh.tets), body.material.poisson_ratio
    if body.is_free:
        # A factor's cost grows faster than the mesh. Keeping the volume takes more iterations.
        wanted = min(2_400, 2_000 * (1_100 / tets) ** 1.25) * (0.7 if ratio > 0.42 else 1)
        return int(max(round(wanted, -2), 500))
    usual, budget = 6_000 * len(body.contacts) or 8_000, 4.5e6 if ratio > 0.45 else 6.5e6
    return int(np.clip(round(budget / tets, -2), 2_000, usual))


def plan_paths(body: Body, samples: int | None, seed: int, rest: Floats) -> list[Path]:
    """Return all paths. A reach with a spacing gives its whole grid; the others share `samples`."""
    samples = default_samples(body) if samples is None else samples
    if samples < 1 or seed < 0:
        raise RecipeError(f"samples must be positive and the seed at least 0: {samples}, {seed}")
    _check_size(body, samples)
    random = np.random.default_rng(seed)
    # Whatever its contacts, a free body also lies, hangs and is squeezed.
    named = samples * bool(body.contacts)
    if body.is_free:
        named = samples // 2 * (len(body.contacts) > 1)
    paths = _named_paths(body, named, rest, random) if named else []
    if named < samples:
        paths += _anywhere_paths(body, samples - named, random)
    _check_size(body, sum(map(len, paths)))
    return paths


def _named_paths(body: Body, samples: int, rest: Floats, random: np.random.Generator) -> list[Path]:
    """Move each contact in turn, against the clamp or else against the other contacts."""
    sharing = sum(contact.reach.spacing is None for contact in body.contacts)
    tilts = samples // _SAMPLES_PER_TILT if sharing and can_tilt(body) else 0
    samples -= tilts * STEPS
    paths = []
    for patch, contact in enumerate(body.contacts):
        held = body
        if body.is_free:
            others = np.concatenate([c.vertices for c in body.contacts if c is not contact])
            held = replace(body, fixed=np.setdiff1d(others, contact.vertices))
            if held.is_free:
                raise RecipeError(f"contacts.{contact.name} covers the others, so none holds it")
        if contact.reach.spacing is None:
            share = samples // sharing
            samples, sharing = samples - share, sharing - 1
            own = random_paths(held, patch, share, rest, random)
        else:
            own = grid_paths(held, patch, random)
        for path in own:
            still = [finger_on(body, held.fixed, np.zeros((len(path), 6)))] if body.is_free else []
            paths.append(replace(path, fingers=(*path.fingers, *still)))
    for _ in range(tilts):
        gravity = swinging_gravity(random, STEPS, body.gravity)
        paths.append(Path(-1, Action.TILT, varied(body, random), gravity=gravity))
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
