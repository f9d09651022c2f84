"""`init`: a starter recipe."""

from pathlib import Path
from typing import Annotated

import typer

from deform_estimator.cli.output import JsonFlag, Output, print_summary
from deform_estimator.core.files import whole_file
from deform_estimator.core.units import metres_per
from deform_estimator.errors import FileError
from deform_estimator.meshing.limits import MAX_VERTICES


def command(
    shape: Annotated[Path, typer.Argument(help="A surface, a volume mesh or a label volume.")],
    unit: Annotated[str, typer.Option(help="Of the shape's coordinates: m, cm, mm or in.")],
    output: Output = None,
    label: Annotated[
        list[str] | None,
        typer.Option(help="A label's number or a segment's name; repeat it to join several."),
    ] = None,
    body: Annotated[int | None, typer.Option(min=0, help="Of several; 0 is the largest.")] = None,
    vertices: Annotated[
        int | None, typer.Option(min=8, max=MAX_VERTICES, help="A rough target for the mesh.")
    ] = None,
    hollow: Annotated[
        bool | None,
        typer.Option("--hollow/--solid", help="Keep or fill every cavity.", show_default=False),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing recipe.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Mesh a shape, and write a commented recipe for it."""
    from deform_estimator.meshing.shape import ShapeFile, mesh_file
    from deform_estimator.workflow.recipes.body import body_on, shape_summary
    from deform_estimator.workflow.recipes.recipe import parse_recipe
    from deform_estimator.workflow.recipes.starter import starter_recipe
    from deform_estimator.workflow.recipes.values import as_label

    metres_per(unit)
    if output and output.is_file() and output.stat().st_size and not force:
        raise FileError(f"{output} exists. Give another name, or --force to replace it.")
    labels = tuple(map(as_label, filter(str.strip, label or ())))
    source = ShapeFile(shape, unit.strip().lower(), labels, body, vertices, hollow=hollow)
    mesh = mesh_file(source)
    path = output or Path(f"{shape.stem}.yaml")
    text = starter_recipe(source, mesh, path)
    summary = shape_summary(body_on(parse_recipe(text, path), mesh), source.unit)
    if output:
        with whole_file(output) as draft:
            draft.write_text(text, encoding="utf-8")
        print_summary({"recipe": output, **summary}, as_json)
    elif as_json:
        print_summary({"text": text, **summary}, as_json)
    else:
        print(text, end="")
