"""A shape file of any kind, to a TetMesh."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from deform_estimator.core.arrays import Floats
from deform_estimator.core.mesh import Surface, TetMesh
from deform_estimator.core.units import metres_per
from deform_estimator.errors import FileError, ShapeError
from deform_estimator.meshing.bodies import place
from deform_estimator.meshing.cell_files import VOLUME_FORMATS, read_cells
from deform_estimator.meshing.fitting import mean_edge, quality
from deform_estimator.meshing.labels import LABEL_SUFFIXES, label_surface, read_labels
from deform_estimator.meshing.limits import (
    DEFAULT_VERTICES,
    MAX_FILE_BYTES,
    check_count,
    doubt_size,
)
from deform_estimator.meshing.regions import carried_groups
from deform_estimator.meshing.solid import enclosed_volume, one_solid, skin_of
from deform_estimator.meshing.surface import SURFACE_SUFFIXES, mended, read_surface
from deform_estimator.meshing.tetrahedra import kept_mesh
from deform_estimator.meshing.volume import shell_of, volume_mesh

_SURFACE_SPECK, _LABEL_SPECK = 0.01, 0.25  # of the largest body's area
_SLIVER = 0.1  # the mean ratio of a cell whose faces meet at about 2 degrees
_MANY_VERTICES = 5000


@dataclass(frozen=True)
class ShapeFile:
    """A file whose lengths are in `unit`. A volume mesh may bring a surface file as its `skin`."""

    path: Path
    unit: str
    labels: tuple[int, ...] = ()
    body: int | None = None
    vertices: int | None = None
    skin: Path | None = None
    remesh: bool | None = None

    @property
    def has_labels(self) -> bool:
        """Whether the file is a label volume."""
        return self.path.name.lower().endswith(LABEL_SUFFIXES)

    def notice(self, words: str) -> None:
        """Tell the user something about this file."""
        logging.getLogger(__name__).warning("%s: %s", self.path.name, words)


def mesh_file(shape: ShapeFile) -> TetMesh:
    """Return the shape's mesh, in metres."""
    with _opened(shape.path):
        mesh, skin = _mesh_and_skin(shape)
    if shape.skin:
        with _opened(shape.skin):
            skin = _given_skin(shape.skin, mesh)
    scale = metres_per(shape.unit)
    skin = Surface(skin.vertices * scale, skin.triangles) if skin else None
    return TetMesh(mesh.vertices * scale, mesh.tets, mesh.groups, skin)


def label_points(shape: ShapeFile, labels: list[int]) -> Floats:
    """Return the centres (n, 3), in metres, of the voxels that hold any of `labels`."""
    if not shape.has_labels:
        raise ShapeError("near_labels needs a label volume (NIfTI or NRRD) as the shape.")
    return read_labels(shape.path).points(labels) * metres_per(shape.unit)


@contextmanager
def _opened(path: Path) -> Iterator[None]:
    """Check that a file can be read, and put its name before what is wrong with it."""
    try:
        if path.exists() and not path.is_file():
            raise ShapeError("it is not a file.")
        path.open("rb").close()
        check_count(path.stat().st_size, MAX_FILE_BYTES, "bytes", "Export a coarser shape.")
        yield
    except OSError as error:
        raise FileError(f"cannot read the shape {path}: {error.strerror}") from error
    except ShapeError as error:
        raise ShapeError(f"{path}: {error}") from error


def _mesh_and_skin(shape: ShapeFile) -> tuple[TetMesh, Surface | None]:
    suffix = shape.path.suffix.lower()
    if shape.has_labels:
        surface, notices = label_surface(read_labels(shape.path), shape.labels)
        for words in notices:
            shape.notice(words)
        return _filled(shape, surface, _LABEL_SPECK)
    if shape.labels:
        raise ShapeError("`label` belongs to a label volume (NIfTI or NRRD), which this is not.")
    if suffix in SURFACE_SUFFIXES:
        return _filled(shape, read_surface(shape.path), _SURFACE_SPECK)
    if suffix not in VOLUME_FORMATS:
        known = ", ".join([*SURFACE_SUFFIXES, *VOLUME_FORMATS, *LABEL_SUFFIXES])
        raise ShapeError(f"this kind of file is not read. Export an STL, or any of: {known}.")
    cells = read_cells(shape.path)
    if shell := shell_of(cells):
        return _filled(shape, shell, _SURFACE_SPECK)
    mesh = volume_mesh(cells, shape.body)
    if reason := _reason_to_remesh(shape, mesh):
        shape.notice(f"{reason}, so it is meshed afresh. `remesh: false` keeps the file's cells.")
        boundary = Surface(mesh.vertices, mesh.triangles)
        fresh, skin = _filled(replace(shape, body=None), boundary, _SURFACE_SPECK)
        return replace(fresh, groups=carried_groups(mesh, fresh)), skin
    if doubt := doubt_size(mesh.vertices, shape.unit):
        shape.notice(doubt)
    return mesh, None


def _reason_to_remesh(shape: ShapeFile, mesh: TetMesh) -> str | None:
    count, worst = len(mesh.vertices), quality(mesh.vertices, mesh.tets).min()
    if shape.remesh is not None:
        return "`remesh` is set" if shape.remesh else None
    if worst < _SLIVER:
        return f"it has slivers (its worst cell's quality is {worst:.2g}, where 1 is regular)"
    if count > (1.5 * shape.vertices if shape.vertices else _MANY_VERTICES):
        return f"it has {count:,} vertices"
    return None


def _filled(shape: ShapeFile, surface: Surface, speck: float) -> tuple[TetMesh, Surface | None]:
    solid = one_solid(mended(surface), shape.body, speck)
    if doubt := doubt_size(solid.surface.vertices, shape.unit):
        raise ShapeError(doubt)
    if solid.specks:
        shape.notice(f"small stray islands are left out ({solid.specks}).")
    asked = shape.vertices or DEFAULT_VERTICES
    mesh = kept_mesh(solid.surface, asked)
    kept = mesh.volume / enclosed_volume(solid.surface)
    if abs(kept - 1) > 0.05:
        shape.notice(f"the mesh has {kept:.0%} of the shape's volume. Raise shape.vertices.")
    if len(mesh.vertices) > 1.5 * asked:
        shape.notice(f"the shape needs {len(mesh.vertices)} vertices, more than the {asked} asked.")
    skin = skin_of(solid.surface, mean_edge(mesh))
    if (stray := _farthest_off(skin or solid.surface, mesh)) is not None:
        shape.notice(f"the mesh misses a thin part at {place(stray)}. Raise shape.vertices.")
    return mesh, skin


def _given_skin(path: Path, mesh: TetMesh) -> Surface | None:
    surface = one_solid(mended(read_surface(path)), None, _SURFACE_SPECK).surface
    if _farthest_off(surface, mesh) is not None or enclosed_volume(surface) < mesh.volume / 2:
        raise ShapeError("this skin does not lie on the mesh. Give both in one frame and unit.")
    return skin_of(surface, mean_edge(mesh))


def _farthest_off(surface: Surface, mesh: TetMesh) -> Floats | None:
    """Return the surface's point (3,) that is farthest from the mesh, if it is well clear of it."""
    corners = mesh.vertices[mesh.triangles]
    marks = np.vstack([mesh.vertices, corners.mean(axis=1)])
    distances = KDTree(marks).query(surface.vertices)[0]
    farthest: Floats = surface.vertices[distances.argmax()]
    return farthest if distances.max() > 1.5 * mean_edge(mesh) else None
