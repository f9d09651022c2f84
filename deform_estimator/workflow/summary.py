"""What `info`, `train` and `build` say of a model."""

from collections.abc import Mapping
from typing import Any

from deform_estimator.core.markers import Marker
from deform_estimator.core.model import Model
from deform_estimator.core.units import metres_per

UNUSED = "the network is no better than the linear solve, so the model does not use it"


def describe(model: Model) -> dict[str, Any]:
    """Return a model's facts. Lengths are in its unit, unless their name has another."""
    scale, mesh, layout = metres_per(model.unit), model.body.mesh, model.markers

    def in_unit(lengths: Any) -> list[float]:
        return [float(f"{length / scale:.12g}") for length in lengths]

    def places(markers: tuple[Marker, ...]) -> dict[str, list[float]]:
        return {marker.name: in_unit(marker.position) for marker in markers}

    return {
        "name": model.name,
        "unit": model.unit,
        "network": model.network,
        "free": model.body.is_free,
        "vertices": len(mesh.vertices),
        "tetrahedra": len(mesh.tets),
        "fixed_vertices": len(model.body.fixed),
        "bounds": [in_unit(mesh.vertices.min(axis=0)), in_unit(mesh.vertices.max(axis=0))],
        "contacts": [contact.name for contact in model.body.contacts] or "anywhere",
        "markers": places(layout.on_object),
        "fixture_markers": places(layout.on_fixture),
        "board": in_unit([board.width, board.height]) if (board := layout.board) else None,
        "dictionary": layout.dictionary,
        "tags": {marker.name: marker.tag for marker in layout.all if marker.tag is not None},
        "marker_sizes": {marker.name: in_unit([marker.size])[0] for marker in layout.all},
        "noise": in_unit([layout.noise])[0],
        "view": list(layout.view),
        "landmarks": {name: in_unit(point) for name, point in model.landmarks.items()},
        "errors": headline(model.errors),
        "credit": model.credit,
    }


def headline(errors: Mapping[str, Any]) -> dict[str, Any]:
    """Return the measured errors without their longer tables."""
    short = {k: v for k, v in errors.items() if k == "by_hidden" or not k.startswith("by_")}
    return short if errors.get("network_used", True) else {"note": UNUSED, **short}
