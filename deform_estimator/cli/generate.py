"""`deform-estimator generate`."""

from typing import Annotated

import typer

from deform_estimator.cli.arguments import Jobs, RecipePath
from deform_estimator.cli.output import JsonFlag, RequiredOutput, print_summary, progress_bar
from deform_estimator.core.files import reserved


def command(
    recipe: RecipePath,
    output: RequiredOutput,
    jobs: Jobs = None,
    samples: Annotated[int | None, typer.Option(min=1, help="In place of the recipe's.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="In place of the recipe's.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Compute the training data. An interrupted run resumes when the command is given again."""
    import numpy as np

    from deform_estimator.core.storage import save_dataset
    from deform_estimator.workflow.generate import generate, resumable
    from deform_estimator.workflow.recipes.body import make_body
    from deform_estimator.workflow.recipes.recipe import load_recipe

    wishes = load_recipe(recipe)
    with reserved(output, "data set"), resumable(output) as cache:
        body = make_body(wishes)
        with progress_bar() as progress:
            dataset = generate(
                body,
                wishes.solver,
                samples=samples or wishes.training.samples,
                seed=wishes.training.seed if seed is None else seed,
                jobs=jobs,
                scheduler=scheduler,
                cache=cache,
                progress=progress,
            )
        save_dataset(dataset, output)
    counts = {
        "samples": len(dataset.samples),
        "failed": dataset.failed,
        "paths": len(np.unique(dataset.samples.path)),
        "vertices": len(body.mesh.vertices),
    }
    print_summary({"dataset": output, **counts}, as_json)
