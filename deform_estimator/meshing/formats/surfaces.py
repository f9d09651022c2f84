"""Surface files, with their colours: reading any of them, and writing PLY."""

import json
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.mesh import Surface
from deform_estimator.errors import ShapeError
from deform_estimator.meshing.formats.ply import read_ply
from deform_estimator.meshing.formats.reading import parsing
from deform_estimator.meshing.limits import DECIMATE, MAX_TRIANGLES, check_count

SURFACE_SUFFIXES = (".stl", ".obj", ".ply", ".off", ".glb", ".gltf")

_RGB = ("red", "green", "blue")
_UNSEEN_GREY = 0.6


def read_triangles(path: Path) -> Surface:
    """Read a file as it is, in its own unit. Polygons are split, and a scene's parts are placed."""
    kind, content = path.suffix.lower()[1:], path.read_bytes()
    if kind == "ply":
        return _from_ply(content)
    count = int.from_bytes(content[80:84], "little")
    if kind == "stl" and len(content) == 84 + 50 * count:
        check_count(count, MAX_TRIANGLES, "triangles", DECIMATE)
    elif kind != "glb":
        content = (plain_text(content) if kind == "gltf" else bare_rows(content)).encode()
    import trimesh  # Slow to import, and only these files need it.

    with parsing(f"{kind.upper()} file", "Open it in MeshLab or Blender, and export a PLY."):
        if kind.startswith("gl"):
            length = int.from_bytes(content[12:16], "little")
            _check_gltf(path, content[20 : 20 + length] if kind == "glb" else content)
        beside = trimesh.resolvers.FilePathResolver(str(path))
        scene = trimesh.load_scene(BytesIO(content), kind, resolver=beside, process=False)
        parts = [part for part in scene.dump() if isinstance(part, trimesh.Trimesh)]
        starts = np.cumsum([0, *(len(part.vertices) for part in parts)])
        none = np.empty((0, 3), np.int64)
        vertices = np.vstack([none, *(part.vertices for part in parts)]).astype(float)
        triangles = np.vstack([none, *(p.faces + s for p, s in zip(parts, starts, strict=False))])
        colours = np.vstack(
            [none, *(_colours(part, linear=kind.startswith("gl")) for part in parts)]
        )
    return Surface(vertices, triangles, colours if np.isfinite(colours).any() else None)


def plain_text(content: bytes) -> str:
    """Decode a file whose names and comments may be in any encoding, and whose lines end anyhow."""
    encoding = "utf-16" if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig"
    return TextIOWrapper(BytesIO(content), encoding, errors="replace").read()


def bare_rows(content: bytes) -> str:
    """Return a text of vertices and faces without the quotes and commas that trimesh fails on."""
    text = re.sub(r"(?m)^ +", "", plain_text(content).replace('"', "").replace("\t", " "))
    # A program that prints in the user's locale writes decimal commas.
    row = r"(?m)^(v[nt]?|vertex|facet normal|)( *[-+]?\d+(,\d+)?([eE][-+]?\d+)?(?= |$)){2,} *$"
    return re.sub(row, lambda found: found[0].replace(",", "."), text) if "," in text else text


def ply_bytes(surface: Surface) -> bytes:
    """Return a binary PLY, with a vertex's colour, whether it was `seen`, and its `deviation`."""
    columns: dict[str, Any] = dict(zip("xyz", surface.vertices.T.astype("<f8"), strict=True))
    if surface.colours is not None:
        levels = np.rint(255 * np.nan_to_num(surface.colours, nan=_UNSEEN_GREY)).astype("u1")
        columns |= dict(zip(_RGB, levels.T, strict=True))
        columns["seen"] = np.isfinite(surface.colours[:, 0]).astype("u1")
    if surface.deviations is not None:
        columns["deviation"] = surface.deviations.astype("<f4")
    kinds = {8: "double", 4: "float", 1: "uchar"}
    header = [
        *("ply", "format binary_little_endian 1.0", f"element vertex {len(surface.vertices)}"),
        *(f"property {kinds[column.itemsize]} {name}" for name, column in columns.items()),
        f"element face {len(surface.triangles)}",
        *("property list uchar int vertex_indices", "end_header\n"),
    ]
    faces = np.empty(len(surface.triangles), [("count", "u1"), ("corners", "<i4", 3)])
    faces["count"], faces["corners"] = 3, surface.triangles
    return (
        "\n".join(header).encode()
        + np.rec.fromarrays([*columns.values()]).tobytes()
        + faces.tobytes()
    )


def _from_ply(content: bytes) -> Surface:
    columns, triangles = read_ply(content)
    vertices, colours = np.column_stack([columns[axis] for axis in "xyz"]).astype(float), None
    if {*_RGB} <= {*columns}:
        levels = np.column_stack([columns[name] for name in _RGB])
        shares = levels.dtype.kind == "f" and not (levels > 1).any()
        full = 1 if shares else 65535 if levels.dtype == np.uint16 else 255
        colours = (levels / full).clip(0, 1).astype(float)
        if "seen" in columns:
            colours[columns["seen"] == 0] = np.nan
    stated = np.isfinite(columns.get("deviation", np.nan)).all()
    deviations = np.abs(columns["deviation"], dtype=float) if stated else None
    return Surface(vertices, triangles, colours, deviations)


def _check_gltf(path: Path, description: bytes) -> None:
    if re.search(rb"KHR_draco_mesh|(EXT|KHR)_meshopt_compression", description):
        raise ShapeError("its mesh is compressed. Export it without Draco or meshopt compression.")
    for buffer in json.loads(description).get("buffers", []):
        name = buffer.get("uri", "data:")
        if not name.startswith("data:") and not (path.parent / unquote(name)).is_file():
            raise ShapeError(f"its vertices are in the file {name}, which is not beside it.")


def _colours(part: Any, linear: bool) -> Floats:
    """Return the colours (n, 3) of a mesh's texture or of its vertices; NaN if it has neither.

    glTF states a vertex's colour in `linear` light, and a camera's images are in sRGB.
    """
    visual = part.visual
    own = visual.vertex_colors if visual.kind in ("vertex", "face") else None
    if visual.kind == "texture":
        own, material = visual.vertex_attributes.get("color"), visual.material
        image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
        # Where an OBJ's texture is missing, trimesh puts a grey square of four pixels.
        if image is not None and visual.uv is not None and image.size != (2, 2):
            return np.asarray(material.to_color(visual.uv)[:, :3] / 255)
    if own is None:
        return np.full((len(part.vertices), 3), np.nan)
    own = np.asarray(own)[:, :3]
    shares = own / (np.iinfo(own.dtype).max if own.dtype.kind == "u" else 1)
    return np.asarray(shares.clip(0, 1) ** (1 / 2.2 if linear else 1))
