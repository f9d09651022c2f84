"""Every stage from a recipe to a model, its report and its sheet of markers."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deform_estimator.core.dataset import Dataset
from deform_estimator.core.files import check_output, reserved, whole_file
from deform_estimator.core.model import Model
from deform_estimator.core.progress import Progress, silent
from deform_estimator.core.storage import save_dataset, save_model
from deform_estimator.workflow.generate import generate, resumable
from deform_estimator.workflow.layout import check_plan
from deform_estimator.workflow.recipes.body import make_body
from deform_estimator.workflow.recipes.recipe import Recipe, load_recipe
from deform_estimator.workflow.report.page import write_report
from deform_estimator.workflow.training import check_device, train

_KINDS = {"model": "model", "report": "web page", "marker_sheet": "PDF"}


@dataclass(frozen=True, eq=False)
class Built:
    """A model, and the files that were written with it."""

    model: Model
    dataset: Dataset
    files: dict[str, Path]


def build(
    recipe: Recipe,
    output: Path,
    *,
    jobs: int | None = None,
    steps: int | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> Built:
    """Write the model to `output`. The data set goes beside it, for training without new FEM."""
    check_device(device)
    check_plan(recipe.markers, clamped=bool(recipe.written.fixed))
    kept = output.with_name(f"{output.stem}.dataset.npz")
    with reserved_for_model(output), resumable(output) as cache:
        check_output(kept, "data set")
        dataset = generate(
            make_body(recipe),
            recipe.solver,
            samples=recipe.training.samples,
            seed=recipe.training.seed,
            jobs=jobs,
            cache=cache,
            progress=progress,
        )
        save_dataset(dataset, kept)
        model = train(recipe, dataset, steps=steps, device=device, progress=progress)
        return Built(model, dataset, write_model(model, dataset, output) | {"dataset": kept})


def build_model(recipe: str | Path, **options: Any) -> Model:
    """Build a recipe's file, with the `options` of `build`. The model is written beside it."""
    path = Path(recipe).expanduser()
    return build(load_recipe(path), path.with_suffix(".npz"), **options).model


def write_model(model: Model, dataset: Dataset, output: Path) -> dict[str, Path]:
    """Write the model, and beside it the report and the sheet of markers."""
    files = _beside(output)
    if not model.markers.all:
        del files["marker_sheet"]
    with ExitStack() as stack:  # all are replaced, or none
        drafts = {
            name: stack.enter_context(whole_file(files[name], _KINDS[name])) for name in files
        }
        save_model(model, drafts["model"])
        write_report(model, dataset, drafts["report"])
        if "marker_sheet" in drafts:  # Matplotlib is slow to import.
            from deform_estimator.workflow.report.marker_sheet import write_marker_sheet

            write_marker_sheet(model, drafts["marker_sheet"])
    return files


@contextmanager
def reserved_for_model(output: Path) -> Iterator[None]:
    """Refuse an `output` at once if it or a file beside it cannot be written, or is being built."""
    with reserved(output, "model"):
        for name, path in _beside(output).items():
            check_output(path, _KINDS[name])
        yield


def _beside(output: Path) -> dict[str, Path]:
    report, sheet = (output.with_name(output.stem + e) for e in (".report.html", ".markers.pdf"))
    return {"model": output, "report": report, "marker_sheet": sheet}
