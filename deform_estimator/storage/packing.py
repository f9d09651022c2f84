"""Bodies, samples and markers to and from the header and arrays of an archive.

Unpacking raises ValueError for whatever is inconsistent, so a damaged file fails when it is opened.
"""

from dataclasses import asdict, fields
from typing import Any

import numpy as np

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.body import (
    Body,
    BoxReach,
    Contact,
    Material,
    MaterialRegion,
    SpheroidReach,
)
from deform_estimator.core.dataset import Samples
from deform_estimator.core.markers import Marker, MarkerLayout, Vector
from deform_estimator.core.mesh import Surface, TetMesh
from deform_estimator.storage.archive import Arrays

Header = dict[str, Any]

_REACHES = {"box": BoxReach, "spheroid": SpheroidReach}


def pack_body(body: Body) -> tuple[Header, Arrays]:
    """Return a body as plain data."""
    mesh = body.mesh
    header = {
        "material": asdict(body.material),
        "regions": [asdict(region.material) for region in body.regions],
        "under_gravity": body.under_gravity,
        "groups": list(mesh.groups),
        "structures": list(mesh.structures),
        "contacts": [_pack_contact(contact) for contact in body.contacts],
    }
    arrays: Arrays = {"vertices": mesh.vertices, "tets": mesh.tets}
    arrays |= {"fixed": body.fixed, "gravity": np.asarray(body.gravity, dtype=float)}
    arrays |= {f"group.{i}": group for i, group in enumerate(mesh.groups.values())}
    arrays |= {f"contact.{i}": contact.vertices for i, contact in enumerate(body.contacts)}
    arrays |= {f"region.{i}": region.tets for i, region in enumerate(body.regions)}
    arrays["supported"] = body.supported
    if mesh.skin is not None:
        arrays |= _pack_surface("skin", mesh.skin)
    for index, structure in enumerate(mesh.structures.values()):
        arrays |= _pack_surface(f"structure.{index}", structure)
    return header, arrays


def unpack_body(header: Header, arrays: Arrays) -> Body:
    """Undo `pack_body`."""
    vertices = finite(arrays, "vertices", (-1, 3))
    count = len(vertices)
    skin = _unpack_surface("skin", arrays) if "skin.vertices" in arrays else None
    structures = {
        name: _unpack_surface(f"structure.{i}", arrays)
        for i, name in enumerate(header.get("structures", []))
    }
    groups = {
        name: _indices(arrays, f"group.{i}", (-1,), count)
        for i, name in enumerate(header["groups"])
    }
    contacts = tuple(
        _unpack_contact(contact, _indices(arrays, f"contact.{i}", (-1,), count))
        for i, contact in enumerate(header["contacts"])
    )
    regions = tuple(
        MaterialRegion(_indices(arrays, f"region.{i}", (-1,), len(arrays["tets"])), Material(**own))
        for i, own in enumerate(header["regions"])
    )
    return Body(
        TetMesh(vertices, _indices(arrays, "tets", (-1, 4), count), groups, skin, structures),
        Material(**header["material"]),
        _indices(arrays, "fixed", (-1,), count),
        finite(arrays, "gravity", (3,)),
        contacts,
        regions,
        _indices(arrays, "supported", (-1,), count),
        bool(header["under_gravity"]),
    )


def pack_samples(samples: Samples) -> Arrays:
    """Return samples as named arrays."""
    return {f"samples.{column.name}": getattr(samples, column.name) for column in fields(samples)}


def unpack_samples(arrays: Arrays, vertices: int) -> Samples:
    """Undo `pack_samples`, for a mesh of so many `vertices`."""
    count = len(finite(arrays, "samples.displacements", (-1, vertices, 3)))
    columns = [arrays[f"samples.{column.name}"] for column in fields(Samples)]
    if any(len(column) != count for column in columns):
        raise ValueError("the samples' columns differ in length")
    return Samples(*columns)


def unpack_markers(header: Header) -> MarkerLayout:
    """Undo `dataclasses.asdict` of a layout."""
    return MarkerLayout(
        tuple(_unpack_marker(marker) for marker in header["on_object"]),
        tuple(_unpack_marker(marker) for marker in header["on_fixture"]),
        float(header["noise"]),
        vector(header["view"]),
        str(header["dictionary"]),
        bool(header.get("on_board")),
    )


def vector(values: Any) -> Vector:
    """Return three numbers as a Vector."""
    x, y, z = values
    return float(x), float(y), float(z)


def finite(arrays: Arrays, name: str, shape: tuple[int, ...]) -> Floats:
    """Return the named array, which must be finite and of `shape`; -1 stands for any length."""
    array = arrays[name]
    if array.ndim != len(shape) or any(
        wanted not in (-1, found) for wanted, found in zip(shape, array.shape, strict=True)
    ):
        raise ValueError(f"{name} has the shape {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} is not finite")
    return array


def _indices(arrays: Arrays, name: str, shape: tuple[int, ...], count: int) -> Ints:
    array = finite(arrays, name, shape)
    if array.size and (array.dtype.kind not in "iu" or array.min() < 0 or array.max() >= count):
        raise ValueError(f"{name} names vertices or elements that do not exist")
    return array.astype(np.int64)


def _pack_surface(name: str, surface: Surface) -> Arrays:
    return {f"{name}.{key}": array for key, array in vars(surface).items() if array is not None}


def _unpack_surface(name: str, arrays: Arrays) -> Surface:
    points = finite(arrays, f"{name}.vertices", (-1, 3))
    triangles = _indices(arrays, f"{name}.triangles", (-1, 3), len(points))
    colours, deviations = arrays.get(f"{name}.colours"), arrays.get(f"{name}.deviations")
    if colours is not None and (colours.shape != points.shape or (abs(colours - 0.5) > 0.5).any()):
        raise ValueError(f"{name}.colours are not one colour from 0 to 1 for each vertex")
    if deviations is not None and (finite(arrays, f"{name}.deviations", (len(points),)) < 0).any():
        raise ValueError(f"{name}.deviations are negative")
    return Surface(points, triangles, colours, deviations)


def _pack_contact(contact: Contact) -> Header:
    form = "box" if isinstance(contact.reach, BoxReach) else "spheroid"
    reach = {key: np.asarray(value).tolist() for key, value in asdict(contact.reach).items()}
    return {"name": contact.name, "form": form, "reach": reach, "rotation": float(contact.rotation)}


def _unpack_contact(header: Header, vertices: Ints) -> Contact:
    reach: dict[str, Any] = {
        key: np.array(value, dtype=float) if isinstance(value, list) else value
        for key, value in header["reach"].items()
    }
    return Contact(header["name"], vertices, _REACHES[header["form"]](**reach), header["rotation"])


def _unpack_marker(header: Header) -> Marker:
    colour = header["colour"]
    return Marker(
        str(header["name"]),
        vector(header["position"]),
        vector(header["normal"]),
        float(header["size"]),
        None if header["tag"] is None else int(header["tag"]),
        None if colour is None else (int(colour[0]), int(colour[1]), int(colour[2])),
    )
