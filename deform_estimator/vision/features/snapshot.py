"""The file that holds how natural features look: one image, and their pixels in it."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.errors import FileError
from deform_estimator.storage.archive import read_archive, write_archive

_KIND = "snapshot"


def save_snapshot(path: Path, image: Pixels, pixels: Mapping[str, Floats]) -> None:
    """Save an image and the features' `pixels` (2,) by name."""
    places = np.array(list(pixels.values()), dtype=float).reshape(-1, 2)
    write_archive(path, _KIND, {"names": list(pixels)}, {"image": image, "pixels": places})


def load_snapshot(path: Path | str) -> tuple[Pixels, dict[str, Floats]]:
    """Return the arguments of `Tracker.learn`."""
    header, arrays = read_archive(Path(path), _KIND)
    try:
        places = arrays["pixels"].astype(float).reshape(-1, 2)
        return arrays["image"], dict(zip(header["names"], places, strict=True))
    except (KeyError, TypeError, ValueError) as error:
        raise FileError(f"{path} is a damaged snapshot: {error}") from error
