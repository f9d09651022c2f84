"""`deform-estimator evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from deform_estimator.cli.arguments import ModelName
from deform_estimator.cli.output import JsonFlag, print_summary
from deform_estimator.core.units import metres_per
from deform_estimator.errors import DeformError


def command(
    model: ModelName,
    dataset: Annotated[
        Path | None,
        typer.Option(help="Measure on this data set, made on the same mesh with another seed."),
    ] = None,
    noise: Annotated[
        float | None, typer.Option(help="One deviation a coordinate; the model's own by default.")
    ] = None,
    unit: Annotated[str | None, typer.Option(help="Of --noise; the model's by default.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure a model's error against FEM paths that training never saw.

    The model carries the held-out paths that move it most, so its figures here are a little
    above those of `info`, which cover all held-out paths.
    """
    import numpy as np

    from deform_estimator.core.storage import load_dataset
    from deform_estimator.estimation.estimator import Estimator
    from deform_estimator.learning.evaluation import evaluate

    loaded = Estimator.load(model).model
    samples, mesh = loaded.unseen, loaded.body.mesh
    if dataset is not None:
        other = load_dataset(dataset)
        if not np.array_equal(other.body.mesh.vertices, mesh.vertices):
            raise DeformError(f"{dataset} was made on another mesh than the model {model}")
        samples = other.samples
    if noise is not None:
        noise *= metres_per(unit or loaded.unit)
        if not 0 <= noise < mesh.size:
            raise DeformError("--noise must be at least 0, and less than the object's size")
        noise = max(noise, 1e-7 * mesh.size)
    errors = evaluate(loaded, samples, noise)
    del errors["by_vertex_mm"]
    print_summary({"model": loaded.name, "network": loaded.network} | errors, as_json)
