"""A shape file of any kind, to a TetMesh, and to the surfaces that ride on it."""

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
from deform_estimator.meshing.bodies import place, span, tidy_mesh
from deform_estimator.meshing.fitting import mean_edge, quality
from deform_estimator.meshing.formats.cells import Cells
from deform_estimator.meshing.formats.reading import VOLUME_FORMATS, read_cells
from deform_estimator.meshing.formats.surfaces import SURFACE_SUFFIXES
from deform_estimator.meshing.labels import (
    LABEL_SUFFIXES,
    Label,
    label_surface,
    organ_surface,
    read_labels,
)
from deform_estimator.meshing.limits import (
    DEFAULT_VERTICES,
    MAX_FILE_BYTES,
    MAX_VERTICES,
    check_count,
    doubt_size,
)
from deform_estimator.meshing.refinement import surface_zone
from deform_estimator.meshing.regions import carried_groups
from deform_estimator.meshing.scans import (
    gaps_from,
    off_its_table,
    with_guess,
    with_looks_of,
    without_lining,
)
from deform_estimator.meshing.solid import Solid, enclosed_volume, one_solid, simplified, skin_of
from deform_estimator.meshing.surface import (
    checked_surface,
    mended,
    open_edges,
    read_surface,
    welded,
)
from deform_estimator.meshing.tetrahedra import kept_mesh

_SURFACE_SPECK, _LABEL_SPECK = 0.01, 0.25  # of the largest body's area
_SLIVER = 0.1  # the quality of a cell whose faces meet at about 2 degrees
_MANY_VERTICES = 5000
_STRUCTURE_TRIANGLES = 2000
_OTHER_KINDS = {
    ".step .stp .iges .igs .sldprt .ipt .f3d .fcstd .brep .scad": "a CAD file. Export an STL",
    ".3mf .usd .usdz .dae .fbx .blend .wrl": "a 3D scene. Export an STL or a GLB, as Blender can",
    ".geo .fbd": "a mesher's script. Run it, and give the mesh that it saves",
    ".scn .xml": "a scene. Give the mesh file that it loads",
    ".bdf .nas .unv .med .cgns": "a solver's mesh. Open it in Gmsh, and save it as .msh",
    ".xdmf .exo .e .vtm .pvtu .pvd .vts": "a solver's output. Save it as .vtu in ParaView",
    ".dcm .mha .mhd .mgz .vti .hdr .mrb": "a scan. Save its segments as .seg.nrrd in 3D Slicer",
}


@dataclass(frozen=True)
class ShapeFile:
    """A file whose lengths are in `unit`.

    A volume mesh may bring a surface file as its `skin`. It is meshed afresh if `remesh`; None
    means if it has slivers or too many vertices. A surface's cavities are kept if it is `hollow`;
    None means those that are not a scan's second layer.
    """

    path: Path
    unit: str
    labels: tuple[Label, ...] = ()
    body: int | None = None
    vertices: int | None = None
    skin: Path | None = None
    remesh: bool | None = None
    hollow: bool | None = None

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
        mesh = _mesh(shape)
    if shape.skin:
        with _opened(shape.skin):
            mesh = replace(mesh, skin=_given_skin(shape.skin, mesh))
    skin = _in_metres(mesh.skin, shape.unit) if mesh.skin else None
    return replace(mesh, vertices=mesh.vertices * metres_per(shape.unit), skin=skin)


def closed_surface(shape: ShapeFile) -> Surface:
    """Return a light, closed surface, in metres, of labels or of a file, with all its pieces."""
    with _opened(shape.path):
        if shape.has_labels:
            volume = read_labels(shape.path)
            surface = label_surface(volume, volume.chosen(shape.labels))
        else:
            _refuse_labels(shape)
            surface = mended(_faces(shape.path), largest_hole=np.inf)
    if enclosed_volume(surface) < 0:
        surface = Surface(surface.vertices, surface.triangles[:, ::-1])
    return _in_metres(simplified(surface, _STRUCTURE_TRIANGLES), shape.unit)


def structure_on(mesh: TetMesh, shape: ShapeFile, name: str) -> Surface:
    """Return the closed surface of a structure, which must lie in or against the mesh."""
    surface = closed_surface(shape)
    gaps = surface_zone(Surface(mesh.vertices, mesh.triangles)).distance(surface.vertices)
    if gaps.min() > 0.1 * mesh.size:
        bounds = span(surface.vertices / metres_per(shape.unit))
        raise ShapeError(
            f"{name} lies off the shape, {bounds} {shape.unit}. Give both in one unit and frame. "
            "3D Slicer saves surfaces in LPS, whose x and y are opposite to a NIfTI file's RAS."
        )
    if gaps.max() > 0.1 * mesh.size:
        shape.notice(f"{name} reaches far out of the shape, where its motion is only a guess.")
    return surface


def label_points(shape: ShapeFile) -> Floats:
    """Return the centres (n, 3), in metres, of the voxels that hold any of its labels."""
    return read_labels(shape.path).points(shape.labels) * metres_per(shape.unit)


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
        name = error.filename or path
        raise FileError(f"cannot read the shape {name}: {error.strerror}") from error
    except ShapeError as error:
        raise ShapeError(f"{path}: {error}") from error


def _mesh(shape: ShapeFile) -> TetMesh:
    """Return the mesh in the file's unit."""
    if shape.has_labels:
        volume = read_labels(shape.path)
        surface, notices = organ_surface(volume, volume.chosen(shape.labels))
        for words in notices:
            shape.notice(words)
        return _filled(shape, one_solid(mended(surface), shape.body, _LABEL_SPECK))
    _refuse_labels(shape)
    cells = _cells(shape.path)
    if isinstance(cells, Surface):
        return _from_surface(shape, cells)
    tets = cells.tets()
    mesh = tidy_mesh(cells.points, tets, cells.groups, shape.body)
    if reason := _reason_to_remesh(shape, mesh):
        shape.notice(f"{reason}, so it is meshed afresh. `remesh: false` keeps the file's cells.")
        boundary = Surface(mesh.vertices, mesh.triangles)
        fresh = _filled(shape, one_solid(mended(boundary), None, _SURFACE_SPECK))
        return replace(fresh, groups=carried_groups(mesh, fresh))
    check_count(len(mesh.vertices), MAX_VERTICES, "vertices", "Let it be meshed afresh.")
    if shape.vertices and not 2 / 3 < shape.vertices / len(mesh.vertices) < 3 / 2:
        shape.notice(f"its {len(mesh.vertices)} vertices are kept; see `remesh`.")
    if doubt := doubt_size(mesh.vertices, shape.unit):
        shape.notice(doubt)
    return mesh


def _refuse_labels(shape: ShapeFile) -> None:
    if shape.labels:
        raise ShapeError("`label` belongs to a label volume (NIfTI or NRRD), which this is not.")


def _cells(path: Path) -> Cells | Surface:
    """Return a file's solid cells, or its surface if it has none."""
    suffix = path.suffix.lower()
    if suffix in SURFACE_SUFFIXES:
        return _with_volume(read_surface(path))
    if suffix in VOLUME_FORMATS:
        cells = read_cells(path)
        if len(cells.tets()):
            return cells
        return checked_surface(_with_volume(Surface(cells.points, cells.triangles())))
    for suffixes, kind in _OTHER_KINDS.items():
        if suffix in suffixes.split():
            raise ShapeError(f"this kind of file is not read: it is {kind}.")
    known = ", ".join([*SURFACE_SUFFIXES, *VOLUME_FORMATS, *LABEL_SUFFIXES])
    raise ShapeError(f"this kind of file is not read. Export an STL, or any of: {known}.")


def _with_volume(surface: Surface) -> Surface:
    if not len(surface.triangles) or np.ptp(surface.vertices, axis=0).min() == 0:
        raise ShapeError("it has no volume: it holds neither solid cells nor a solid's surface.")
    return surface


def _faces(path: Path) -> Surface:
    """Return a file's surface, or the boundary of its solid cells."""
    cells = _cells(path)
    if isinstance(cells, Surface):
        return cells
    return Surface(cells.points, TetMesh(cells.points, cells.tets()).triangles)


def _reason_to_remesh(shape: ShapeFile, mesh: TetMesh) -> str | None:
    if shape.remesh is not None:
        return "`remesh` is set" if shape.remesh else None
    if len(mesh.vertices) > (1.5 * shape.vertices if shape.vertices else _MANY_VERTICES):
        return f"it has {len(mesh.vertices):,} vertices"
    if (worst := quality(mesh.vertices, mesh.tets).min()) < _SLIVER:
        return f"it has slivers (its worst cell's quality is {worst:.2g}, where 1 is regular)"
    return None


def _from_surface(shape: ShapeFile, source: Surface) -> TetMesh:
    """Mend and fill a surface file. Its skin keeps the colours, and marks a closed underside."""
    capped, given = off_its_table(welded(source), shape.notice, shape.hollow is False)
    closed = mended(capped)
    if len(open_edges(welded(capped).triangles)):
        shape.notice("small holes are filled.")
    solid = one_solid(closed, shape.body, _SURFACE_SPECK)
    solid = replace(solid, surface=without_lining(solid.surface, shape.hollow, shape.notice))
    guessed = len(capped.triangles) > len(given.triangles)
    painted = guessed or source.colours is not None or source.deviations is not None
    mesh = _filled(shape, solid, painted)
    if mesh.skin is None:
        return mesh
    skin = with_looks_of(source, mesh.skin)
    if guessed:
        skin = with_guess(skin, gaps_from(given, skin.vertices) < 0.01 * mesh.size)
    return replace(mesh, skin=skin)


def _filled(shape: ShapeFile, solid: Solid, painted: bool = False) -> TetMesh:
    if doubt := doubt_size(solid.surface.vertices, shape.unit):
        raise ShapeError(doubt)
    if solid.specks:
        shape.notice(f"small stray islands are left out ({solid.specks}).")
    asked = shape.vertices or DEFAULT_VERTICES
    mesh = kept_mesh(solid.surface, asked)
    kept = mesh.volume / enclosed_volume(solid.surface)
    if abs(kept - 1) > 0.02:
        shape.notice(f"the mesh has {kept:.0%} of the shape's volume. Raise shape.vertices.")
    if len(mesh.vertices) > 1.5 * asked:
        shape.notice(
            f"its thin walls or details need {len(mesh.vertices)} vertices, "
            f"more than the {asked} asked."
        )
    skin = skin_of(solid.surface, mean_edge(mesh), painted)
    if (stray := _farthest_off(skin or solid.surface, mesh)) is not None:
        shape.notice(f"the mesh misses a thin part at {place(stray)}. Raise shape.vertices.")
    return replace(mesh, skin=skin)


def _in_metres(surface: Surface, unit: str) -> Surface:
    scale = metres_per(unit)
    deviations = None if surface.deviations is None else surface.deviations * scale
    return replace(surface, vertices=surface.vertices * scale, deviations=deviations)


def _given_skin(path: Path, mesh: TetMesh) -> Surface | None:
    source = _faces(path)
    surface = one_solid(mended(source), None, _SURFACE_SPECK).surface
    if _farthest_off(surface, mesh) is not None or enclosed_volume(surface) < mesh.volume / 2:
        raise ShapeError("this skin does not lie on the mesh. Give both in one frame and unit.")
    skin = skin_of(surface, mean_edge(mesh), source.colours is not None)
    return skin and with_looks_of(source, skin)


def _farthest_off(surface: Surface, mesh: TetMesh) -> Floats | None:
    """Return the surface's point (3,) that is farthest from the mesh, if it is well clear of it."""
    corners = mesh.vertices[mesh.triangles]
    marks = np.vstack([mesh.vertices, corners.mean(axis=1)])
    distances = KDTree(marks).query(surface.vertices)[0]
    farthest: Floats = surface.vertices[distances.argmax()]
    return farthest if distances.max() > 1.5 * mean_edge(mesh) else None
