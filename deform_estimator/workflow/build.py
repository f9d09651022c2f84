"""Every stage from a recipe to a model, its report and its sheet of markers."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

from deform_estimator.core.dataset import Dataset
from deform_estimator.core.files import refuse_overwriting
from deform_estimator.core.model import Model
from deform_estimator.core.progress import Progress, silent
from deform_estimator.core.storage import save_dataset, save_model
from deform_estimator.errors import FileError
from deform_estimator.learning.perceptron import choose_device
from deform_estimator.workflow.generate import generate, resumable
from deform_estimator.workflow.layout import check_plan
from deform_estimator.workflow.recipes.body import make_body
from deform_estimator.workflow.recipes.recipe import Recipe
from deform_estimator.workflow.report.marker_sheet import write_marker_sheet
from deform_estimator.workflow.report.page import write_report
from deform_estimator.workflow.training import train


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
    choose_device(device)
    check_output(output, recipe.path)
    check_plan(recipe.markers, clamped=bool(recipe.written.fixed))
    body = make_body(recipe)
    kept = output.with_name(f"{output.stem}.dataset.npz")
    with resumable(output) as cache:
        dataset = generate(
            body,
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


def write_model(model: Model, dataset: Dataset, output: Path) -> dict[str, Path]:
    """Write the model, and beside it the report and the sheet of markers."""
    report, sheet = (
        output.with_name(output.stem + end) for end in (".report.html", ".markers.pdf")
    )
    save_model(model, output)
    write_report(model, dataset, report)
    if not model.markers.all:
        return {"model": output, "report": report}
    write_marker_sheet(model, sheet)
    return {"model": output, "report": report, "marker_sheet": sheet}


def check_output(output: Path, *inputs: Path) -> None:
    """Refuse, before minutes of work, an `output` that cannot be written or is an input."""
    if output.is_dir():
        raise FileError(f"{output} is a folder; name the model's file, such as {output}/model.npz")
    refuse_overwriting(inputs, [output])
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=output.parent).close()
    except OSError as error:
        raise FileError(f"cannot write {output}: {error.strerror}") from error
