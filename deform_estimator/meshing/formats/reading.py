"""Telling a file of cells by its suffix and its first bytes, and reading it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np

from deform_estimator.core.arrays import Ints
from deform_estimator.errors import DeformError, ShapeError
from deform_estimator.meshing.formats.abaqus import read_deck
from deform_estimator.meshing.formats.cells import CORNERS, Cells
from deform_estimator.meshing.formats.frd import read_frd
from deform_estimator.meshing.formats.gmsh import read_gmsh
from deform_estimator.meshing.formats.polydata import read_legacy_polydata, read_xml_polydata

VOLUME_FORMATS = {
    ".msh": "Gmsh mesh",
    ".gmsh": "Gmsh mesh",
    ".vtk": "VTK file",
    ".vtu": "VTK unstructured grid",
    ".vtp": "VTK surface",
    ".inp": "Abaqus or CalculiX deck",
    ".frd": "CalculiX result file",
    ".node": "TetGen mesh",
    ".ele": "TetGen mesh",
    ".mesh": "Medit mesh",
    ".meshb": "Medit mesh",
}

_BINARY_GMSH = rb"\$MeshFormat\s+\S+\s+1\s"
_TO_VTU = "Open it in ParaView or Gmsh, and save it as .vtu or .stl."
_TO_NRRD = "Open it in 3D Slicer, and save the segmentation as .seg.nrrd."
# Valid files that share a suffix with those that are read, by how they begin.
_NAMESAKES = {
    rb"(?i)DATASET\s+STRUCTURED_POINTS": f"a VTK image. {_TO_NRRD}",
    rb"\A\s*\(\d+\s": f"an ANSYS Fluent mesh. {_TO_VTU}",
    rb"(?im)^\s*MESH\b.*\bElemType\b": f"a GiD mesh. {_TO_VTU}",
    rb"\AMFEM ": f"an MFEM mesh. {_TO_VTU}",
    rb"vtk(LZ4)DataCompressor": "a VTK file compressed by LZ4. Save it with zlib in ParaView.",
    rb"(?m)^ +2C .* [23]\r?$": "a binary CalculiX result file. Give its .inp deck instead.",
}


def read_cells(path: Path) -> Cells:
    """Read a file of one of the `VOLUME_FORMATS`."""
    with path.open("rb") as file:
        head = file.read(4096)
    for pattern, kind in _NAMESAKES.items():
        if re.search(pattern, head):
            raise ShapeError(f"this kind of file is not read: it is {kind}")
    remedy = "Open it in Gmsh, and save it as ASCII." if re.search(_BINARY_GMSH, head) else _TO_VTU
    with parsing(VOLUME_FORMATS[path.suffix.lower()], remedy):
        cells = _parsed(path, head)
    if any(((nodes < 0) | (nodes >= len(cells.points))).any() for _, nodes in cells.blocks):
        raise ShapeError("it is damaged: a cell names a node that does not exist.")
    return cells


@contextmanager
def parsing(kind: str, remedy: str) -> Iterator[None]:
    """Turn whatever a parser raises or prints into one message; meshio even exits."""
    try:
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            yield
    except (DeformError, MemoryError, PermissionError):
        raise
    except (Exception, SystemExit) as error:
        word = re.search(r"(?:to float|base 10): (?:np\.\w+\()?b?('.{0,40}')", str(error))
        cause = f"it has {word[1]} where a number belongs" if word else "it cannot be parsed"
        raise ShapeError(
            f"{cause}. It may be cut short, or be a form of {kind} that is not read. {remedy}"
        ) from error


def _parsed(path: Path, head: bytes) -> Cells:
    suffix = path.suffix.lower()
    # CalculiX's own mesher writes its decks as `.msh`.
    if suffix == ".inp" or (suffix == ".msh" and re.match(rb"\W*\*", head)):
        return read_deck(path)
    if suffix in (".msh", ".gmsh", ".frd") and not re.search(_BINARY_GMSH, head):
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        return read_frd(text) if suffix == ".frd" else read_gmsh(text)
    if re.search(rb"(?i)DATASET\s+POLYDATA", head):
        return read_legacy_polydata(path.read_bytes())
    return read_xml_polydata(path.read_bytes()) if suffix == ".vtp" else _read_by_meshio(path)


def _read_by_meshio(path: Path) -> Cells:
    import meshio  # Slow to import, and only these files need it.

    suffix = path.suffix.lower()
    form = "vtu" if suffix == ".vtu" else VOLUME_FORMATS[suffix].split()[0].lower()
    if form == "tetgen":
        _check_tetgen(path)
    file = meshio.read(path, form)
    blocks = []
    for block in file.cells:
        kind = block.type.lower().removeprefix("vtk_lagrange_").rstrip("0123456789")
        kind = {"tetrahedron": "tetra", "quadrilateral": "quad"}.get(kind, kind)
        if kind in CORNERS:
            blocks.append((kind, block.data[:, : CORNERS[kind]]))
        elif kind == "polygon":
            fans = [block.data[:, [0, k - 1, k]] for k in range(2, block.data.shape[1])]
            blocks += [("triangle", fan) for fan in fans]
        elif block.dim == 3:
            raise ShapeError(f"it has {kind} cells; export tetrahedra or hexahedra instead.")
    points = np.asarray(file.points, dtype=float)
    return Cells(np.pad(points, ((0, 0), (0, 3 - points.shape[1]))), blocks, _groups(file))


def _check_tetgen(path: Path) -> None:
    """Require both files, each with a header: without one, meshio reads on for ever."""
    for part in (path.with_suffix(".node"), path.with_suffix(".ele")):
        if not part.is_file():
            raise ShapeError(f"a TetGen mesh is two files, and {part.name} is missing.")
        with part.open("rb") as file:
            if all(line.strip()[:1] in (b"", b"#") for line in file):
                raise ShapeError(f"{part.name} is empty.")


def _groups(file: Any) -> dict[str, Ints]:
    """Return the nodes of each Gmsh physical group and Medit reference."""
    parts: dict[str, list[Ints]] = {
        name: [block.data[rows].ravel() for block, rows in zip(file.cells, chosen, strict=True)]
        for name, chosen in file.cell_sets.items()
        if not name.startswith("gmsh:")
    }
    names = {
        (int(key[0]), int(key[1])): name
        for name, key in file.field_data.items()
        if np.shape(key) == (2,)
    }
    tagged = file.cell_data.get("gmsh:physical", file.cell_data.get("medit:ref", []))
    dimensions: dict[str, int] = {}
    for block, tags in sorted(zip(file.cells, tagged, strict=False), key=lambda pair: pair[0].dim):
        for tag in np.unique(tags[tags > 0]):
            name = names.get((int(tag), block.dim), str(tag))
            # A face and the solid often have the same number, and it is the face that is meant.
            if dimensions.setdefault(name, block.dim) == block.dim:
                parts.setdefault(name, []).append(block.data[tags == tag].ravel())
    return {name: np.unique(np.concatenate(nodes)) for name, nodes in parts.items() if nodes}
