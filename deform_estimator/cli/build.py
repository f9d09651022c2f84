"""`deform-estimator build`."""

from deform_estimator.cli.arguments import Jobs, RecipePath
from deform_estimator.cli.output import JsonFlag, RequiredOutput, print_summary, progress_bar
from deform_estimator.cli.train import Device, Steps


def command(
    recipe: RecipePath,
    output: RequiredOutput,
    jobs: Jobs = None,
    steps: Steps = None,
    device: Device = "auto",
    as_json: JsonFlag = False,
) -> None:
    """Mesh, simulate and train. The report, marker sheet and data set go beside the model."""
    from deform_estimator.workflow.build import build
    from deform_estimator.workflow.recipes.recipe import load_recipe
    from deform_estimator.workflow.summary import headline

    wishes = load_recipe(recipe)
    with progress_bar() as progress:
        built = build(wishes, output, jobs=jobs, steps=steps, device=device, progress=progress)
    counts = {"samples": len(built.dataset.samples), "failed": built.dataset.failed}
    print_summary(built.files | counts | {"errors": headline(built.model.errors)}, as_json)
