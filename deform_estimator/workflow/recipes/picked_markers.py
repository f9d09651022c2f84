"""The `markers` section of a recipe, for the dots and features picked from a snapshot."""

from typing import Any

import numpy as np

from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.core.markers import Marker
from deform_estimator.core.model import Model
from deform_estimator.core.units import metres_per
from deform_estimator.errors import CameraError
from deform_estimator.vision.picking import dot_at
from deform_estimator.vision.rest_view import RestView
from deform_estimator.vision.sighting import distances


def picked_markers(
    model: Model, view: RestView, image: Pixels, dots: Floats, features: dict[str, Floats]
) -> dict[str, Any]:
    """Return the section in the model's unit, for pixels `dots` (n, 2) and named `features` (2,).

    The model's fixture markers are kept, so a printed board stays good.
    """
    scale = metres_per(model.unit)

    def lengths(values: Any) -> Any:
        return (np.round(np.asarray(values) / scale, 5 + round(np.log10(scale))) + 0.0).tolist()

    def kept(marker: Marker) -> dict[str, Any]:
        look: dict[str, Any] = (
            {"colour": list(marker.colour)} if marker.colour else {"natural": True}
        )
        look = look if marker.tag is None else {"tag": marker.tag}
        return {"at": lengths(marker.position), **look, "size": lengths(marker.size)}

    points: dict[str, Any] = {}
    blobs = [dot_at(image, pixel) for pixel in dots]
    for index, (blob, colour) in enumerate(blobs):
        point, depth = view.point_at(blob.pixel)
        size = 2 * np.linalg.norm(blob.axes, 2) * depth / view.camera.focal
        points[f"dot{index}"] = {
            "at": lengths(point),
            "colour": list(colour),
            "size": lengths(size),
        }
    for name, pixel in features.items():
        points[name] = {"at": lengths(view.point_at(pixel)[0]), "natural": True}
    pixels = np.array([*(blob.pixel for blob, _ in blobs), *features.values()])
    for first, second in np.argwhere(np.triu(distances(pixels, pixels) < 2, 1)):
        raise CameraError(f"{[*points][first]} and {[*points][second]} are the same point")
    return {
        "points": points,
        "fixture": {marker.name: kept(marker) for marker in model.markers.on_fixture},
        **({"on_board": True} if model.markers.on_board else {}),
        "view": np.round(view.camera_from_object.rotation[2], 3).tolist(),
        "noise": lengths(model.markers.noise),
        "dictionary": model.markers.dictionary,
    }
