"""`deform-estimator train`."""

from pathlib import Path
from typing import Annotated

import typer

from deform_estimator.cli.output import JsonFlag, RequiredOutput, print_summary, progress_bar

Device = Annotated[str, typer.Option(help="For the paper network: cpu, cuda, cuda:N, or auto.")]
Steps = Annotated[
    int | None,
    typer.Option(min=50, max=1_000_000, help="The length of the robust network's training."),
]


def command(
    recipe: Annotated[Path, typer.Argument(help="The recipe, which gives the markers.")],
    dataset: Annotated[Path, typer.Argument(help="The data set from `generate` or `build`.")],
    output: RequiredOutput,
    steps: Steps = None,
    device: Device = "auto",
    as_json: JsonFlag = False,
) -> None:
    """Train a model on a data set. Markers may have moved since the data set was made."""
    from deform_estimator.core.storage import load_dataset
    from deform_estimator.workflow.build import reserved_for_model, write_model
    from deform_estimator.workflow.recipes.recipe import load_recipe
    from deform_estimator.workflow.summary import headline
    from deform_estimator.workflow.training import check_dataset, train

    wishes, data = load_recipe(recipe), load_dataset(dataset)
    check_dataset(wishes, data)
    with reserved_for_model(output):
        with progress_bar() as progress:
            model = train(wishes, data, steps=steps, device=device, progress=progress)
        files = write_model(model, data, output)
    print_summary(files | {"errors": headline(model.errors)}, as_json)
