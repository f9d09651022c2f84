"""Model and data set files."""

from dataclasses import asdict
from pathlib import Path
from typing import get_args

import numpy as np

from deform_estimator.core.dataset import Dataset
from deform_estimator.core.model import Model, Network
from deform_estimator.core.resources import find_model
from deform_estimator.core.units import METRES_PER_UNIT
from deform_estimator.storage.archive import damage_named, read_archive, write_archive
from deform_estimator.storage.packing import (
    finite,
    pack_body,
    pack_samples,
    unpack_body,
    unpack_markers,
    unpack_samples,
    vector,
)

_WEIGHTS = "weights."


def save_model(model: Model, path: Path) -> None:
    """Write a model as one .npz file."""
    body, arrays = pack_body(model.body)
    header = {
        "name": model.name,
        "unit": model.unit,
        "body": body,
        "markers": asdict(model.markers),
        "network": model.network,
        "landmarks": dict(model.landmarks),
        "errors": dict(model.errors),
        "recipe": model.recipe,
        "credit": model.credit,
    }
    arrays |= {"rest": model.rest, **pack_samples(model.unseen)}
    arrays |= {_WEIGHTS + name: np.asarray(array) for name, array in model.weights.items()}
    write_archive(path, "model", header, arrays, compress=True)


def load_model(name_or_path: str | Path) -> Model:
    """Read a model file, or the shipped model of that name."""
    path = find_model(name_or_path)
    header, arrays = read_archive(path, "model")
    with damage_named(path, "model"):
        body = unpack_body(header["body"], arrays)
        count = len(body.mesh.vertices)
        if header["network"] not in get_args(Network):
            raise ValueError(f"unknown network {header['network']!r}")
        if header["unit"] not in METRES_PER_UNIT:
            raise ValueError(f"unknown unit {header['unit']!r}")
        return Model(
            name=str(header["name"]),
            unit=header["unit"],
            body=body,
            markers=unpack_markers(header["markers"]),
            rest=finite(arrays, "rest", (count, 3)),
            network=header["network"],
            weights={
                name.removeprefix(_WEIGHTS): finite(arrays, name, array.shape)
                for name, array in arrays.items()
                if name.startswith(_WEIGHTS)
            },
            unseen=unpack_samples(arrays, count),
            landmarks={name: vector(point) for name, point in header["landmarks"].items()},
            errors=dict(header["errors"]),
            recipe=str(header["recipe"]),
            credit=str(header["credit"]),
        )


def save_dataset(dataset: Dataset, path: Path) -> None:
    """Write a data set as one .npz file."""
    body, arrays = pack_body(dataset.body)
    arrays |= {"rest": dataset.rest, **pack_samples(dataset.samples)}
    write_archive(path, "data set", {"body": body, "failed": dataset.failed}, arrays)


def load_dataset(path: Path) -> Dataset:
    """Read a data set."""
    header, arrays = read_archive(path, "data set")
    with damage_named(path, "data set"):
        body = unpack_body(header["body"], arrays)
        count = len(body.mesh.vertices)
        rest = finite(arrays, "rest", (count, 3))
        return Dataset(body, unpack_samples(arrays, count), rest, int(header["failed"]))
