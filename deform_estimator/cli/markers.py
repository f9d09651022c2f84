"""`markers`: the sheet to print, where each marker goes, and what more or fewer would give."""

from pathlib import Path
from typing import Annotated

import typer

from deform_estimator.cli.arguments import ModelName
from deform_estimator.cli.output import JsonFlag, Output, print_summary
from deform_estimator.errors import FileError


def command(
    model: ModelName,
    output: Output = None,
    dataset: Annotated[
        Path | None, typer.Option(help="The model's data set, to plot error against count.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a PDF of the markers at true size, and of where each goes (MODEL.markers.pdf)."""
    import numpy as np

    from deform_estimator.core.storage import load_dataset, load_model
    from deform_estimator.core.units import metres_per
    from deform_estimator.workflow.report.marker_counts import error_by_count
    from deform_estimator.workflow.report.marker_sheet import write_marker_sheet

    output = output or Path(f"{Path(model).stem}.markers.pdf")
    if output.suffix.lower() != ".pdf":
        raise FileError(f"{output}: the sheet is a PDF, so its name must end in .pdf")
    loaded = load_model(model)
    curve = {}
    if dataset is not None:
        data = load_dataset(dataset)
        if not np.array_equal(data.body.mesh.vertices, loaded.body.mesh.vertices):
            raise FileError(f"{dataset} was made from another mesh than the model {model}")
        curve = error_by_count(loaded, data.samples.displacements)
    write_marker_sheet(loaded, output, curve)
    scale = metres_per(loaded.unit)
    summary: dict[str, object] = {"sheet": output, "unit": loaded.unit, "view": loaded.markers.view}
    if dataset is not None:
        summary["expected_rmse"] = {
            count: {"all_seen": a.error / scale, "one_hidden": a.error_without_one / scale}
            for count, a in curve.items()
        }
    print_summary(summary, as_json)
