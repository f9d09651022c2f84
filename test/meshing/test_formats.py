"""Mesh files as Abaqus, CalculiX, Gmsh, SOFA and VTK write them."""

import base64
import zlib

import numpy as np
import pytest

meshio = pytest.importorskip("meshio")

from deform_estimator.core.mesh import Surface  # noqa: E402
from deform_estimator.errors import ShapeError  # noqa: E402
from deform_estimator.meshing.formats.reading import read_cells  # noqa: E402
from deform_estimator.meshing.shape import ShapeFile, mesh_file  # noqa: E402
from deform_estimator.meshing.solid import enclosed_volume  # noqa: E402

NODES = "1, 0, 0, 0\n2, 3, 0, 0\n3, 0, 2, 0\n4, 0, 0, 1\n"
TET = f"*Node\n{NODES}*Element, type=C3D4\n1, 1, 2, 3, 4\n"
CORNERS = np.array([[0, 0, 0], [3, 0, 0], [0, 2, 0], [0, 0, 1]])
PART = f"*Part, name=Tet\n{TET}*Nset, nset=Base, generate\n1, 3, 1\n*End Part\n"


def read(folder, name, text, **keys):
    (folder / name).write_text(text)
    return mesh_file(ShapeFile(folder / name, "m", **keys))


def groups(mesh):
    return {name: nodes.tolist() for name, nodes in mesh.groups.items()}


def bounds_mm(mesh):
    return np.array([mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)]) * 1000


@pytest.mark.parametrize(
    ("name", "bounds"),
    [
        ("inp_system/block.inp", [[90, 0, 0], [100, 40, 10]]),
        ("inp_include/block.inp", [[0, 0, 0], [40, 10, 10]]),
        ("inp_c3d10_omitted_zero/block.inp", [[0, 0, 0], [40, 10, 10]]),
        ("gmsh_format_1/block.msh", [[0, 0, 0], [40, 10, 10]]),
    ],
)
def test_the_reported_blocks_are_read_in_place(shared, name, bounds):
    mesh = mesh_file(ShapeFile(shared / "faults" / name, "mm"))
    assert (len(mesh.vertices), len(mesh.tets)) == (20, 24)
    assert mesh.volume * 1e9 == pytest.approx(4000)
    assert bounds_mm(mesh) == pytest.approx(np.array(bounds), abs=1e-9)


def test_the_reported_vtk_surface_is_filled(shared):
    mesh = mesh_file(ShapeFile(shared / "faults/vtk_polydata/block.vtk", "mm", vertices=60))
    assert mesh.volume * 1e9 == pytest.approx(4000, rel=0.005)
    assert bounds_mm(mesh) == pytest.approx(np.array([[0, 0, 0], [40, 10, 10]]), abs=0.05)


@pytest.mark.parametrize(
    ("deck", "corners"),
    [
        (f"*SYSTEM\n5, 6, 7\n{TET}", CORNERS + np.array([5, 6, 7])),
        (f"*SYSTEM\n5, 6, 7\n*SYSTEM\n{TET}", CORNERS),
        # With no third point, z stays, and x is the projection of the line to the second.
        (f"*SYSTEM\n1, 0, 0, 1, 5, 9\n{TET}", [[1, 0, 0], [1, 3, 0], [-1, 0, 0], [1, 0, 1]]),
        (
            TET.replace("*Node", "*Node, system=C").replace("3, 0, 2, 0", "3, 2.D0, 90"),
            CORNERS,
        ),
        # An instance is shifted first, and then turned: here by 90 degrees about x = 10, y = 0.
        (
            f"{PART}*Assembly\n*Instance, name=A,\npart=Tet\n10, 1, 0\n10,0,0, 10,0,1, 90\n"
            "*End Instance\n*End Assembly\n",
            [[9, 0, 0], [9, 3, 0], [7, 0, 0], [9, 0, 1]],
        ),
    ],
    ids=["shift", "reset", "turn", "cylindrical", "instance"],
)
def test_a_decks_nodes_are_where_the_solver_puts_them(tmp_path, deck, corners):
    assert read(tmp_path, "a.inp", deck).vertices == pytest.approx(np.array(corners), abs=1e-12)


def test_instances_keep_their_own_numbers_and_sets(tmp_path):
    deck = (
        f"{PART}*Assembly\n*Instance, name=A, part=Tet\n*End Instance\n"
        "*Instance, name=B, part=Tet\n0, 0, 5\n*End Instance\n*Node\n1, 9, 9, 9\n"
        '*Nset, nset="Top end", instance=B\n4,\n*Nset, nset=Both\nB.Base, B.4\n*End Assembly\n'
    )
    with pytest.raises(ShapeError, match="2 separate bodies"):
        read(tmp_path, "a.inp", deck)
    second = read(tmp_path, "a.inp", deck, body=1)
    assert second.vertices[:, 2].tolist() == [5, 5, 5, 6]
    assert groups(second) == {"Base": [0, 1, 2], "Top end": [3], "Both": [0, 1, 2, 3]}


def test_includes_nest(tmp_path):
    (tmp_path / "mesh").mkdir()
    (tmp_path / "mesh/nodes.txt").write_text(NODES)
    (tmp_path / "mesh/all.msh").write_text(TET.replace(f"\n{NODES}", ", input=nodes.txt\n"))
    assert read(tmp_path, "a.inp", "*INCLUDE, INPUT=mesh\\all.msh\n").volume == pytest.approx(1)
    assert mesh_file(ShapeFile(tmp_path / "mesh/all.msh", "m")).volume == pytest.approx(1)


NAMES = '$PhysicalNames\n1\n2 7 "the base"\n$EndPhysicalNames\n'
LISTED = NODES.replace(",", "")
GMSH = {
    "2": f"$MeshFormat\n2 0 8\n$EndMeshFormat\n{NAMES}$Nodes\n4\n{LISTED}$EndNodes\n"
    "$Elements\n2\n1 2 3 7 1 0 1 2 3\n2 4 0 1 2 3 4\n$EndElements\n",
    "4.0": f"$MeshFormat\n4 0 8\n$EndMeshFormat\n{NAMES}$Entities\n0 0 1 1\n"
    "5 0 0 0 3 2 0 1 7 0\n1 0 0 0 3 2 1 0 0\n$EndEntities\n"
    f"$Nodes\n1 4\n1 3 0 4\n{LISTED}$EndNodes\n"
    "$Elements\n2 2\n5 2 2 1\n1 1 2 3\n1 3 4 1\n2 1 2 3 4\n$EndElements\n",
    # Saved with all elements, though the solid is in no group, and with parametric coordinates.
    "4.1": f"$MeshFormat\n4.1 0 8\n$EndMeshFormat\n{NAMES}$Entities\n1 0 1 1\n1 0 0 1 0\n"
    "5 0 0 0 3 2 0 1 7 0\n1 0 0 0 3 2 1 0 0\n$EndEntities\n"
    "$Nodes\n2 4 1 4\n2 5 1 3\n1\n2\n3\n0 0 0 0 0\n3 0 0 1 0\n0 2 0 0 1\n0 1 0 1\n4\n0 0 1\n"
    "$EndNodes\n$Elements\n2 2 1 2\n2 5 2 1\n1 1 2 3\n3 1 4 1\n2 1 2 3 4\n$EndElements\n",
}


@pytest.mark.parametrize("version", GMSH)
def test_each_gmsh_format_gives_its_cells_and_groups(tmp_path, version):
    mesh = read(tmp_path, "a.msh", GMSH[version])
    assert mesh.vertices.tolist() == CORNERS.tolist()
    assert groups(mesh) == {"the base": [0, 1, 2]}


@pytest.mark.parametrize("name", ["skfem_beams.msh", "skfem_cuubat.msh"])
def test_gmsh_text_agrees_with_meshios_binary_copy(shared, tmp_path, name):
    path = shared / "data/meshes" / name
    meshio.write(tmp_path / name, meshio.read(path, "gmsh"), "gmsh22", binary=True)
    text, binary = (mesh_file(ShapeFile(file, "m")) for file in (path, tmp_path / name))
    assert np.array_equal(text.vertices[text.tets], binary.vertices[binary.tets])
    assert groups(binary).items() <= groups(text).items()
    assert binary.groups


def test_a_calculix_result_gives_its_unloaded_mesh(tmp_path):
    def block(points):
        rows = (f" -1{n:10}{x:12.5E}{y:12.5E}{z:12.5E}\n" for n, (x, y, z) in enumerate(points, 1))
        return "".join(rows) + " -3\n"

    text = (
        f"    1C\n    2C{4:30}{1:38}\n{block(-CORNERS)}    3C{1:30}{1:38}\n"
        f" -1{1:10}    3    0    1\n -2{1:10}{2:10}{3:10}{4:10}\n -3\n"
        f"  100CL  101\n -4  DISP\n{block(CORNERS + 9)} 9999\n"
    )
    assert read(tmp_path, "a.frd", text).vertices.tolist() == (-CORNERS).tolist()


# A pyramid of volume 2: its base is a polygon, and its sides are two strips.
PYRAMID = np.array([[0, 0, 0], [0, 2, 0], [3, 2, 0], [3, 0, 0], [0, 0, 1]])
CELLS = {"Polys": [[0, 1, 2, 3]], "Strips": [[1, 0, 4, 3], [3, 2, 4, 1]]}


def volume_within(path):
    cells = read_cells(path)
    return enclosed_volume(Surface(cells.points, cells.triangles()))


@pytest.mark.parametrize("version", ["4.2", "5.1"])
@pytest.mark.parametrize("form", ["ASCII", "BINARY"])
def test_legacy_vtk_surfaces_are_read(tmp_path, version, form):
    def array(heading, values, dtype):
        flat = np.ravel(values)
        data = (
            " ".join(map(str, flat)).encode() if form == "ASCII" else flat.astype(dtype).tobytes()
        )
        return f"{heading}\n".encode() + data + b"\n"

    content = f"# vtk DataFile Version {version}\npoints\n{form}\nDATASET POLYDATA\n".encode()
    content += array("POINTS 5 double", PYRAMID, ">f8")
    for name, cells in zip(["POLYGONS", "TRIANGLE_STRIPS"], CELLS.values(), strict=True):
        count = len(cells)
        if version == "4.2":
            content += array(f"{name} {count} {5 * count}", [[4, *c] for c in cells], ">i4")
        else:
            heading = f"{name} {count + 1} {4 * count}\nOFFSETS vtktypeint64"
            content += array(heading, 4 * np.arange(count + 1), ">i8")
            content += array("CONNECTIVITY vtktypeint64", cells, ">i8")
    (tmp_path / "a.vtk").write_bytes(content)
    assert volume_within(tmp_path / "a.vtk") == pytest.approx(2)


def test_a_compressed_xml_surface_is_read(tmp_path):
    def array(name, values):
        raw = np.array(values, dtype="<i4").tobytes()
        packed = zlib.compress(raw)
        sizes = np.array([1, len(raw), len(raw), len(packed)], dtype="<u4").tobytes()
        text = (base64.b64encode(sizes) + base64.b64encode(packed)).decode()
        return f'<DataArray type="Int32" Name="{name}" format="binary">{text}</DataArray>'

    cells = "".join(
        f"<{kind}>{array('connectivity', c)}{array('offsets', [4, 8][: len(c)])}</{kind}>"
        for kind, c in CELLS.items()
    )
    (tmp_path / "a.vtp").write_text(
        '<VTKFile type="PolyData" compressor="vtkZLibDataCompressor"><PolyData>'
        f'<Piece NumberOfPolys="1" NumberOfStrips="2"><Points>{array("", PYRAMID)}</Points>'
        f"{cells}</Piece></PolyData></VTKFile>"
    )
    assert volume_within(tmp_path / "a.vtp") == pytest.approx(2)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.inp", f"{TET}*NMAP, NSET=all, TYPE=SCALE\n", r"uses \*NMAP.*export an STL"),
        ("a.inp", "*INCLUDE, INPUT=gone.inp\n", r"gone\.inp, which is missing"),
        ("a.inp", "*INCLUDE, INPUT=a.inp\n", "includes itself"),
        ("a.inp", TET.replace("2, 3, 0", "2, <length>, 0"), "'<LENGTH>' where a number belongs"),
        ("a.msh", '(0 "grid")\n(2 3)\n', "Fluent mesh.*ParaView"),
        ("a.vtk", "# vtk DataFile Version 3.0\n\nASCII\nDATASET STRUCTURED_POINTS\n", "image"),
        ("a.unv", "    -1\n", "solver's mesh.*Gmsh"),
        ("a.mha", "ObjectType = Image\n", "scan.*Slicer"),
    ],
)
def test_a_valid_file_that_is_not_read_is_named_and_never_called_damaged(
    tmp_path, name, text, words
):
    with pytest.raises(ShapeError, match=words) as raised:
        read(tmp_path, name, text)
    assert "damaged" not in str(raised.value).replace(str(tmp_path), "")
