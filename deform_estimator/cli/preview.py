"""`preview`: a picture of a recipe."""

from pathlib import Path
from typing import Annotated

import typer

from deform_estimator.cli.output import JsonFlag, Output, notice, print_summary
from deform_estimator.errors import DeformError


def command(
    recipe: Annotated[Path, typer.Argument(help="The recipe to draw.")],
    output: Output = None,
    as_json: JsonFlag = False,
) -> None:
    """Draw the mesh, regions and markers; by default to RECIPE-preview.png in this folder."""
    from deform_estimator.workflow.preview import write_preview
    from deform_estimator.workflow.recipes.body import body_on, shape_summary
    from deform_estimator.workflow.recipes.recipe import load_recipe
    from deform_estimator.workflow.recipes.regions import make_mesh

    loaded = load_recipe(recipe)
    mesh = make_mesh(loaded)
    picture = output or Path(f"{recipe.stem}-preview.png")
    write_preview(loaded, mesh, picture)
    try:
        body = body_on(loaded, mesh)
    except DeformError:
        notice(f"{picture} shows the recipe with its fault.")
        raise
    print_summary({"picture": picture, **shape_summary(body, loaded.unit)}, as_json)
