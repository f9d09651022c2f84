"""One partial surface or cloud of points, as scanners and their programs save it."""

import io
import re
import struct
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from deform_estimator.core.arrays import Bools, Floats, Ints
from deform_estimator.core.mesh import Surface, area_normals
from deform_estimator.core.numerals import number_rows
from deform_estimator.errors import FileError, ShapeError
from deform_estimator.geometry.sampling import sample_surface
from deform_estimator.meshing.formats.ply import read_ply
from deform_estimator.meshing.formats.surfaces import bare_rows, plain_text

_LISTS = {".xyz", ".xyzn", ".xyzrgb", ".asc", ".pts"}
SCANS = {".ply", ".pcd", ".stl", ".obj", ".off", ".glb", *_LISTS}
_NOT_READ = {".gltf", ".usd", ".usdz", ".fbx", ".dae", ".3mf", ".e57", ".las", ".laz", ".ptx"}
_NOT_READ |= {".vtk", ".vtp", ".vtu", ".wrl", ".x3d"}
MAX_BYTES = 250_000_000
MAX_POINTS = 10_000_000  # that a compressed file may claim
SAMPLES = 20_000  # on a surface of triangles
_SKIRT = 3.0  # times the usual edge: a longer one that ends at the origin leads to a hole
_HEADING_BYTES = 4096
_TO_PLY = "If it opens in MeshLab or CloudCompare, save it from there as PLY"
_NO_TRIANGLES = np.empty((0, 3), np.int64)


def is_scan(path: Path) -> bool:
    """Whether `path` is named like a scan, of a format that is read or not."""
    return path.suffix.lower() in SCANS | _NOT_READ and not path.is_dir()


def read_scan(path: Path) -> Floats:
    """Return points (n, 3) in the file's unit. Triangles are sampled evenly by area.

    An organised scan marks a pixel without depth by NaN or by 0, 0, 0. Those are dropped.
    """
    suffix = path.suffix.lower()
    if suffix not in SCANS:
        raise FileError(f"{path}: a scan must be PLY, PCD, STL, OBJ, OFF, GLB or XYZ. {_TO_PLY}")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise FileError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB; thin it out")
        points, triangles = _parse(path.read_bytes(), suffix)
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    except ShapeError as error:
        raise FileError(
            f"{path} cannot be read as {suffix[1:].upper()}: {error} {_TO_PLY}"
        ) from error
    finite, at_origin = np.asarray([np.isfinite(points).all(axis=1), ~points.any(axis=1)])
    triangles = _without_skirts(points, triangles[finite[triangles].all(axis=1)], at_origin)
    triangles = triangles[area_normals(points, triangles).any(axis=1)]
    if len(triangles):
        points = np.nan_to_num(points, posinf=0, neginf=0)
        return sample_surface(Surface(points, triangles), SAMPLES)[0].apply(points)
    kept = finite & ~at_origin if at_origin.sum() > 1 else finite
    if not kept.any():
        raise FileError(f"{path} holds no points")
    return np.asarray(points[kept])


def _without_skirts(points: Floats, triangles: Ints, at_origin: Bools) -> Ints:
    """Drop the faces that join a surface to its holes. A solid may truly have a corner there."""
    touching = at_origin[triangles].any(axis=1)
    if touching.all() or not touching.any():
        return triangles
    edges = np.linalg.norm(points[triangles] - points[np.roll(triangles, 1, axis=1)], axis=2)
    longest = edges.max(axis=1)
    return np.asarray(triangles[~touching | (longest < _SKIRT * np.median(longest[~touching]))])


def _parse(content: bytes, suffix: str) -> tuple[Floats, Ints]:
    if suffix == ".ply":
        vertices, triangles = read_ply(content)
        return np.column_stack([vertices[axis] for axis in "xyz"]).astype(float), triangles
    if suffix == ".pcd":
        return _read_pcd(content), _NO_TRIANGLES
    if suffix in _LISTS:
        return _read_list(content), _NO_TRIANGLES
    return _read_by_trimesh(content, suffix[1:])


def _read_list(content: bytes) -> Floats:
    """Take the columns that a heading calls x, y and z, or else the first three."""
    rows = _rows(content)
    for line in plain_text(content[:_HEADING_BYTES]).lower().splitlines():
        names = re.findall(r"[^\W\d]\w*", re.sub(r"\(.*?\)|\[.*?\]", "", line))
        if {*"xyz"} <= {*names} and len(names) == rows.shape[1]:
            return rows[:, [names.index(axis) for axis in "xyz"]]
    return rows[:, :3]


def _rows(content: bytes, lines_above: int = 0) -> Floats:
    try:
        return number_rows("\n" * lines_above + plain_text(content))
    except ValueError as error:
        raise ShapeError(f"{error}.") from None


def _read_by_trimesh(content: bytes, kind: str) -> tuple[Floats, Ints]:
    import trimesh

    if kind == "glb" and re.search(rb"KHR_draco_mesh|EXT_meshopt_compression", content):
        raise ShapeError("its mesh is compressed; export it without compression.")
    if kind != "glb" and b"\0" not in content:
        content = bare_rows(content).encode()
    try:
        with warnings.catch_warnings(action="ignore"):
            scene = trimesh.load_scene(
                io.BytesIO(content), kind, process=False, skip_materials=True
            )
            dumped: list[Any] = scene.dump()
            parts = [part for part in dumped if np.ndim(part.vertices) == 2]
            points = np.vstack([np.empty((0, 3)), *(part.vertices[:, :3] for part in parts)])
            corners = [part.triangles for part in parts if len(getattr(part, "faces", ()))]
    except MemoryError:
        raise
    except Exception as error:  # trimesh passes on whatever its parsers raise
        raise ShapeError("it is cut short, damaged or of another format.") from error
    if not corners:
        return points, _NO_TRIANGLES
    points = np.concatenate(corners).reshape(-1, 3)
    return points, np.arange(len(points)).reshape(-1, 3)


def _read_pcd(content: bytes) -> Floats:
    """Read any version. Old ones call the fields COLUMNS, and may omit all but the data."""
    start = re.search(rb'(?im)(?:^|\r)[ \t"]*DATA[ \t"]+(\w+)[ \t"]*(\r\n|\n|\r|\Z)', content)
    if start is None:
        raise ShapeError("it has no PCD header.")
    lines = plain_text(content[: start.end()]).lower().replace('"', "").splitlines()
    header = {words[0]: words[1:] for words in map(str.split, lines) if words}
    names, body = header.get("fields") or header.get("columns", []), content[start.end() :]
    if not {*"xyz"} <= {*names}:
        raise ShapeError("it has no fields x, y and z.")
    try:
        sizes, kinds, counts = (
            header.get(key, [usual] * len(names))
            for key, usual in (("size", "4"), ("type", "f"), ("count", "1"))
        )
        fields = zip(kinds, sizes, counts, strict=True)
        row = np.dtype([("", f"<{kind}{size}", (int(count),)) for kind, size, count in fields])
        sides = header.get("points") or header["width"] + header.get("height", [])
        total, places = int(np.prod([*map(int, sides)])), [names.index(axis) for axis in "xyz"]
        offsets = [row.fields[f"f{place}"][1] for place in places]  # type: ignore[index]
    except (KeyError, ValueError, TypeError, OverflowError):
        raise ShapeError(
            "its header's SIZE, TYPE, COUNT or POINTS do not fit its fields."
        ) from None
    if not 0 <= total <= MAX_POINTS or total * row.itemsize > 4 * MAX_BYTES:
        raise ShapeError(f"it is over the limit of {MAX_POINTS:,} points; thin it out.")
    cut = ShapeError(f"it is cut off, or damaged, before the last of its {total:,} points.")
    if (form := header["data"][0]) == "ascii":
        rows, columns = _rows(body, len(lines)), np.cumsum([0, *map(int, counts)])
        if len(rows) < total or (total and rows.shape[1] != columns[-1]):
            raise cut
        return rows[:, columns[places]] if total else rows[:0, :3]
    if form not in ("binary", "binary_compressed"):
        raise ShapeError("its DATA is not ascii, binary or binary_compressed.")
    if form == "binary_compressed":
        body = _unpacked(body, total * row.itemsize)
    if len(body) < total * row.itemsize:
        raise cut
    if form == "binary":
        table = np.frombuffer(body, row, total)
        return np.column_stack([table[f"f{place}"][:, 0] for place in places]).astype(float)
    # Compressed data hold one field after another.
    stored = zip(places, offsets, strict=True)
    axes = [np.frombuffer(body, row[place].base, total, total * at) for place, at in stored]
    return np.column_stack(axes).astype(float)


def _unpacked(body: bytes, size: int) -> bytes:
    import lzf

    try:
        packed = struct.unpack_from("<I", body)[0]
        return bytes(lzf.decompress(body[8 : 8 + packed], size) or b"")
    except (struct.error, ValueError):
        return b""
