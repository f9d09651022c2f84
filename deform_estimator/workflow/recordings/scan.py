"""One partial surface or cloud of points, as scanners and their programs save it."""

import io
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.mesh import Surface, area_normals
from deform_estimator.errors import FileError
from deform_estimator.geometry.sampling import sample_surface

SCANS = {".ply", ".stl", ".obj", ".pcd", ".xyz"}
MAX_BYTES = 250_000_000
MAX_POINTS = 10_000_000  # that a compressed file may claim
SAMPLES = 20_000  # on a surface of triangles


def is_scan(path: Path) -> bool:
    """Whether `path` is named like something that `read_scan` takes."""
    return path.suffix.lower() in SCANS and not path.is_dir()


def read_scan(path: Path) -> tuple[Floats, Floats | None]:
    """Return points (n, 3) in the file's unit, and their unit normals (n, 3) if it has them.

    Triangles are sampled evenly by area. Points that are not finite are dropped.
    """
    suffix = path.suffix.lower()
    try:
        if path.stat().st_size > MAX_BYTES:
            raise FileError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB; thin it out")
        read = {".pcd": _read_pcd, ".xyz": _read_xyz}.get(suffix, _read_surface)
        with warnings.catch_warnings(action="ignore"):
            points, normals = read(path)
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    except (FileError, MemoryError, ModuleNotFoundError):
        raise
    except Exception as error:  # the libraries pass on whatever their parsers raise
        raise FileError(
            f"{path} cannot be read as {suffix[1:].upper()} ({error}). "
            "If it opens in MeshLab or CloudCompare, save it from there as PLY"
        ) from error
    kept = np.isfinite(points).all(axis=1)
    at_origin = ~points.any(axis=1)
    if at_origin.sum() > 1:  # how an organised cloud marks its holes
        kept &= ~at_origin
    if not kept.any():
        raise FileError(f"{path} holds no points")
    if normals is None:
        return points[kept], None
    # Normals that are missing at some points must not cost those points, so then none is given.
    lengths = np.linalg.norm(normals[kept], axis=1, keepdims=True)
    return points[kept], normals[kept] / lengths if (np.abs(lengths - 1) < 0.1).all() else None


def _read_surface(path: Path) -> tuple[Floats, Floats | None]:
    from trimesh.exchange import obj, ply, stl
    from trimesh.geometry import triangulate_quads

    load: Any = {".ply": ply.load_ply, ".stl": stl.load_stl, ".obj": obj.load_obj}[
        path.suffix.lower()
    ]
    loaded = load(io.BytesIO(path.read_bytes()), skip_materials=True, fix_texture=False)
    parts = [part for part in loaded.get("geometry", {"": loaded}).values() if "vertices" in part]
    corners = [
        np.asarray(part["vertices"], float)[triangulate_quads(part["faces"]), :3]
        for part in parts
        if part.get("faces") is not None and len(part["faces"])
    ]
    if corners:
        return _sampled(np.concatenate(corners))
    if not parts:
        return np.empty((0, 3)), None
    points, normals = np.asarray(parts[0]["vertices"], float), parts[0].get("vertex_normals")
    return points, np.asarray(normals, float) if np.shape(normals) == points.shape else None


def _sampled(corners: Floats) -> tuple[Floats, Floats | None]:
    vertices = corners.reshape(-1, 3)
    triangles = np.arange(len(vertices)).reshape(-1, 3)
    normals = area_normals(vertices, triangles)
    areas = np.linalg.norm(normals, axis=1)
    kept = np.flatnonzero(np.isfinite(areas) & (areas > 0))
    if not len(kept):
        return vertices, None
    samples, faces = sample_surface(Surface(vertices, triangles[kept]), SAMPLES)
    return samples.apply(vertices), normals[kept[faces]] / areas[kept[faces], None]


def _read_pcd(path: Path) -> tuple[Floats, Floats | None]:
    from pypcd4.pypcd4 import PointCloud

    content = path.read_bytes()
    stated = re.search(rb"(?m)^POINTS\s+(\d+)", content[:10_000])
    if stated and int(stated[1]) > MAX_POINTS:
        raise FileError(f"{path} is over the limit of {MAX_POINTS:,} points; thin it out")
    if re.search(rb"(?m)^DATA\s+ascii", content[:10_000]):  # pypcd4 takes only single spaces
        content = b"\n".join(b" ".join(line.split()) for line in content.splitlines())
    data = np.atleast_1d(PointCloud.from_fileobj(io.BytesIO(content)).pc_data)  # type: ignore[arg-type]
    if stated and len(data) < int(stated[1]):
        raise FileError(f"{path} is cut off after {len(data)} of {int(stated[1])} points")
    points = np.column_stack([data[axis] for axis in "xyz"]).astype(float)
    if "normal_x" not in (data.dtype.names or ()):
        return points, None
    return points, np.column_stack([data[f"normal_{axis}"] for axis in "xyz"]).astype(float)


def _read_xyz(path: Path) -> tuple[Floats, Floats | None]:
    """Read x y z, after any heading. Three last columns of unit length are normals."""
    text = path.read_text(encoding="utf-8-sig")
    first = re.search(r"(?mi)^[ \t]*(([+-]?\.?\d[\d.e+-]*|nan)[ \t,;]+){2}[+-]?(\.?\d|nan).*", text)
    if first is None:
        return np.empty((0, 3)), None
    text = text[first.start() :]
    # Commas mark decimals where something else already separates three numbers.
    if "." not in text and len(re.findall(r"(?<=[^\s,;])[\s;]+(?=[^\s,;])", first[0])) >= 2:
        text = text.replace(",", ".")
    rows = np.loadtxt(io.StringIO(text.replace(",", " ").replace(";", " ")), ndmin=2)
    return rows[:, :3], rows[:, -3:] if rows.shape[1] >= 6 else None
