"""From a recipe and its data set to a Model, with its errors measured."""

import logging
from dataclasses import replace

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.dataset import Dataset
from deform_estimator.core.markers import MarkerLayout
from deform_estimator.core.model import Model
from deform_estimator.core.progress import Progress, silent
from deform_estimator.errors import RecipeError
from deform_estimator.learning.evaluation import Evaluator, evaluate, network_helps
from deform_estimator.learning.modes import trained_reach
from deform_estimator.learning.settings import BARE_STEPS, LEAST_NOISE, TrainingSettings
from deform_estimator.learning.splits import Split, paths_to_keep, split
from deform_estimator.learning.training import train_robust
from deform_estimator.simulation.physics import with_paths_to_play
from deform_estimator.workflow.layout import make_layout
from deform_estimator.workflow.recipes.body import make_body
from deform_estimator.workflow.recipes.recipe import Recipe
from deform_estimator.workflow.summary import UNUSED

_log = logging.getLogger(__name__)


def train(
    recipe: Recipe,
    dataset: Dataset,
    *,
    steps: int | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> Model:
    """Place the markers, train the recipe's network, and measure it on held-out samples."""
    body, seed = dataset.body, recipe.training.seed
    check_device(device)
    parts = split(dataset, seed)
    progress("placing markers", 0, 1)
    layout = make_layout(recipe, dataset, parts.training)
    layout = replace(layout, noise=max(layout.noise, LEAST_NOISE * body.mesh.size))
    progress("placing markers", 1, 1)
    model = Model(
        name=recipe.name,
        unit=recipe.unit,
        body=body,
        markers=layout,
        rest=dataset.rest,
        network=recipe.training.network,
        weights={},
        unseen=paths_to_keep(parts.test),
        landmarks=recipe.landmarks,
        recipe=recipe.text,
        credit=recipe.credit,
    )
    if model.network == "paper":
        weights = _paper_weights(model, layout, parts, seed, device, progress)
    else:
        usual = TrainingSettings.steps if layout.on_object else BARE_STEPS
        settings = TrainingSettings(steps or recipe.training.steps or usual, seed=seed)
        weights = train_robust(
            body, dataset.rest, layout, parts.training, settings, progress, parts.validation
        )
    model = replace(model, weights=weights)
    progress("measuring", 0, 1)
    counts = {"training_samples": len(parts.training), "failed_samples": dataset.failed}
    model = replace(model, errors=counts | {"network_used": network_helps(model, parts.validation)})
    if not model.errors["network_used"]:
        _log.warning(UNUSED)
    model = replace(model, errors={**model.errors, **evaluate(model, parts.test)})
    progress("measuring", 1, 1)
    return with_paths_to_play(model)


def check_device(name: str) -> None:
    """Refuse a device that is absent. Only the `paper` network is large enough to use one."""
    if name not in ("auto", "cpu"):  # torch takes seconds to load
        from deform_estimator.learning.paper import choose_device

        choose_device(name)


def _paper_weights(
    model: Model, layout: MarkerLayout, parts: Split, seed: int, device: str, progress: Progress
) -> dict[str, Floats]:
    """Train the paper's network. Its sigma is each vertex's error on the validation samples."""
    from deform_estimator.learning.paper import choose_device, train_paper

    weights = train_paper(
        model.body,
        layout,
        parts.training,
        seed=seed,
        device=str(choose_device(device)),
        progress=progress,
    )
    weights |= {
        "reach": trained_reach(parts.training.displacements, layout.noise),
        "variance": np.ones(len(model.rest)),
    }
    errors = Evaluator(replace(model, weights=weights)).markers(
        parts.validation.displacements, layout.noise
    )
    return weights | {"variance": errors.squares}


def check_dataset(recipe: Recipe, dataset: Dataset) -> None:
    """Refuse a data set of another object. Two meshes of one shape may differ a little."""
    wanted, body = make_body(recipe), dataset.body

    def alike(first: Floats, second: Floats) -> bool:
        gaps = first.min(axis=0) - second.min(axis=0), first.max(axis=0) - second.max(axis=0)
        return bool(np.abs(gaps).max() <= 0.1 * body.mesh.size)

    same = {
        "shape": alike(wanted.mesh.vertices, body.mesh.vertices),
        "clamp": wanted.is_free == body.is_free
        and (
            body.is_free
            or alike(wanted.mesh.vertices[wanted.fixed], body.mesh.vertices[body.fixed])
        ),
        "material": wanted.material == body.material,
        "gravity": np.allclose(wanted.gravity, body.gravity),
        "contacts": [c.name for c in wanted.contacts] == [c.name for c in body.contacts],
    }
    if differing := [key for key, equal in same.items() if not equal]:
        raise RecipeError(
            f"{recipe.path}: the data set differs in its {', '.join(differing)}. "
            f"Make a new one with: deform-estimator generate {recipe.path}"
        )
