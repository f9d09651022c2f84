"""Boxes, and files of cells."""

import numpy as np
import pytest

meshio = pytest.importorskip("meshio")

from deform_estimator.core.mesh import area_normals, tet_volumes  # noqa: E402
from deform_estimator.errors import FileError, ShapeError  # noqa: E402
from deform_estimator.meshing.box import box_mesh  # noqa: E402
from deform_estimator.meshing.fitting import quality  # noqa: E402
from deform_estimator.meshing.shape import ShapeFile, mesh_file  # noqa: E402
from deform_estimator.meshing.solid import enclosed_volume  # noqa: E402
from deform_estimator.workflow.recipes.recipe import parse_recipe  # noqa: E402
from deform_estimator.workflow.recipes.regions import make_mesh  # noqa: E402

BAR = box_mesh([0, 0, 0], [0.3, 0.1, 0.1], 16)
CUBE = [[x, y, z] for z in (0, 1) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))]


def through_file(folder, points, cells, name="part.vtu", **keys):
    meshio.write(folder / name, meshio.Mesh(np.array(points, dtype=float), cells))
    return mesh_file(ShapeFile(folder / name, "m", **keys))


def area(mesh):
    return np.linalg.norm(area_normals(mesh.vertices, mesh.triangles), axis=1).sum()


@pytest.mark.parametrize("sides", [(1, 1, 1), (10, 3, 3), (20, 1, 1), (5, 4, 0.2)])
@pytest.mark.parametrize("count", [100, 2000])
def test_a_box_is_filled_without_gaps_by_about_the_asked_vertices(sides, count):
    mesh = box_mesh([0, 0, 0], sides, count)
    a, b, c = sides
    assert tet_volumes(mesh.vertices, mesh.tets).min() > 0
    assert mesh.volume == pytest.approx(a * b * c)
    assert area(mesh) == pytest.approx(2 * (a * b + b * c + a * c))
    assert len(mesh.vertices) == pytest.approx(count, rel=0.3)


@pytest.mark.parametrize(
    ("name", "volume", "tolerance"),
    [
        ("sfepy_beam_t42.mesh", 0.007, 1e-4),
        ("sfepy_octahedron.node", 85.333, 1e-4),
        ("sfepy_octahedron.ele", 85.333, 1e-4),
        ("sfepy_abaqus_tet.inp", 0.66667, 1e-4),
        ("sfepy_cylinder.vtk", 0.00012246, 1e-4),
        ("skfem_cuubat.msh", 2, 1e-4),
        ("sfepy_block.mesh", 40, 1e-4),
        ("skfem_quadratic_sphere_tet.msh", np.pi / 6, 0.05),
    ],
)
def test_public_volume_meshes_have_their_known_volume(shared, name, volume, tolerance):
    mesh = mesh_file(ShapeFile(shared / "data/meshes" / name, "m"))
    assert tet_volumes(mesh.vertices, mesh.tets).min() > 0
    assert mesh.volume == pytest.approx(volume, rel=tolerance)


def test_a_physical_group_names_its_nodes(shared):
    path = shared / "data/meshes/skfem_beams.msh"
    mesh, file = mesh_file(ShapeFile(path, "m")), meshio.read(path, "gmsh")
    assert np.array_equal(mesh.vertices, file.points)
    assert np.array_equal(mesh.groups["fixed"], np.unique(file.cells_dict["triangle"]))


def test_a_flat_mesh_has_no_volume(shared):
    with pytest.raises(ShapeError, match="no volume"):
        mesh_file(ShapeFile(shared / "data/meshes/skfem_annulus.msh", "m"))


@pytest.mark.parametrize("step", [1, 3])
def test_inverted_cells_an_unused_node_and_a_far_origin_change_nothing(tmp_path, step):
    tets = BAR.tets + 1
    tets[::step] = tets[::step][:, [0, 2, 1, 3]]
    points = np.vstack([[9, 9, 9], BAR.vertices]) + 1000
    mesh = through_file(tmp_path, points, [("tetra", np.vstack([tets, tets[:2]]))])
    assert np.array_equal(mesh.tets, BAR.tets)
    assert mesh.vertices - 1000 == pytest.approx(BAR.vertices)


@pytest.mark.parametrize("seed", range(4))
def test_hexahedra_wedges_and_pyramids_are_split_so_that_neighbours_agree(tmp_path, seed):
    points = np.array([*CUBE, [0.5, 0.5, 2], [2, 0, 0], [2, 0, 1], [0, -1, 0], [1, -1, 0]])
    points = np.vstack([points, [[0, -1, 1], [1, -1, 1]]])
    cells = {
        "hexahedron": [range(8), [11, 12, 1, 0, 13, 14, 5, 4]],
        "pyramid": [[4, 5, 6, 7, 8]],
        "wedge": [[1, 9, 2, 5, 10, 6]],
    }
    order = np.random.default_rng(seed).permutation(len(points))
    renumbered = [(kind, order[np.array(nodes)]) for kind, nodes in cells.items()]
    mesh = through_file(tmp_path, points[np.argsort(order)], renumbered)
    assert mesh.volume == pytest.approx(2 + 1 / 3 + 1 / 2)
    assert area(mesh) == pytest.approx(8 + np.sqrt(5) + 2 + np.sqrt(2))


def test_solids_that_only_share_an_edge_are_separate_bodies(tmp_path):
    points = [*CUBE, [3, 1, 0], [3, 2, 0], [1, 2, 0], [3, 1, 1], [3, 2, 1], [1, 2, 1]]
    cells = [("hexahedron", [list(range(8)), [2, 8, 9, 10, 6, 11, 12, 13]])]
    with pytest.raises(ShapeError, match="2 separate bodies"):
        through_file(tmp_path, points, cells)
    assert through_file(tmp_path, points, cells, body=0).volume == pytest.approx(2)
    assert through_file(tmp_path, points, cells, body=1).volume == pytest.approx(1)


def test_a_file_of_cells_that_holds_only_a_surface_is_filled(tmp_path):
    mesh = through_file(tmp_path, BAR.vertices, [("triangle", BAR.triangles)], vertices=60)
    assert mesh.volume == pytest.approx(0.003, rel=0.02)


def with_a_sliver():
    bar = box_mesh([0, 0, 0], [0.3, 0.1, 0.1], 99)
    inner = np.setdiff1d(np.arange(len(bar.vertices)), bar.surface_vertices)[4]
    bar.vertices[inner, 0] += 0.997 * np.unique(bar.vertices[:, 0])[1]
    return bar


def test_a_mesh_with_a_sliver_is_made_afresh_and_keeps_its_surface_and_groups(tmp_path, caplog):
    bar = with_a_sliver()
    end = np.flatnonzero(bar.vertices[:, 0] == 0)
    file = meshio.Mesh(bar.vertices, [("tetra", bar.tets)], point_sets={"end": end})
    meshio.write(tmp_path / "bar.inp", file)
    mesh = mesh_file(ShapeFile(tmp_path / "bar.inp", "m"))
    assert "slivers" in caplog.text
    assert quality(mesh.vertices, mesh.tets).min() > 0.2
    assert enclosed_volume(mesh.skin) == pytest.approx(0.003)
    assert set(np.flatnonzero(mesh.vertices[:, 0] < 1e-6)) <= set(mesh.groups["end"])
    assert mesh.vertices[mesh.groups["end"], 0].max() < 0.006


@pytest.mark.parametrize(
    "keys",
    [
        "shape: {file: bar.vtu, remesh: false}",
        "shape: {file: bar.vtu}\nfixed: {vertices: [0, 1, 3]}",
    ],
)
def test_a_recipe_that_asks_or_numbers_vertices_keeps_the_files_own(tmp_path, keys):
    bar = with_a_sliver()
    meshio.write(tmp_path / "bar.vtu", meshio.Mesh(bar.vertices, [("tetra", bar.tets)]))
    recipe = parse_recipe(f"unit: m\nmaterial: {{preset: foam}}\n{keys}", tmp_path / "bar.yaml")
    assert np.array_equal(make_mesh(recipe).vertices, bar.vertices)


def test_a_very_fine_mesh_is_made_an_ordinary_one(tmp_path):
    fine = box_mesh([0, 0, 0], [0.3, 0.1, 0.1], 7000)
    mesh = through_file(tmp_path, fine.vertices, [("tetra", fine.tets)])
    assert len(mesh.vertices) == pytest.approx(300, rel=0.3)
    assert mesh.volume == pytest.approx(0.003, rel=0.005)


DECK = """*Node
1, 0, 0, 0
2, 1, 0, 0
** a comment within the block
3, 0, 1, 0
4, 0, 0, 1
9, 1, 1, 1
*Element, type=c3d4h
1, 1, 2, 3, 4
*Element, type=C3D4, elset=cap
2, 2, 3, 4, 9
*Nset, nset=base
1, 2, 3
*Node Output
"""


def test_an_abaqus_deck_keeps_its_hybrid_elements_and_sets(tmp_path):
    (tmp_path / "part.INP").write_text(DECK)
    mesh = mesh_file(ShapeFile(tmp_path / "part.INP", "m"))
    assert mesh.volume == pytest.approx(1 / 6 + 1 / 3)
    groups = {name: nodes.tolist() for name, nodes in mesh.groups.items()}
    assert groups == {"base": [0, 1, 2], "cap": [1, 2, 3, 4]}


def test_an_abaqus_deck_of_two_parts_is_refused_rather_than_mixed(tmp_path):
    (tmp_path / "two.inp").write_text(DECK + DECK)
    with pytest.raises(ShapeError, match="several"):
        mesh_file(ShapeFile(tmp_path / "two.inp", "m"))


@pytest.mark.parametrize(
    "suffix", [".msh", ".vtk", ".vtu", ".inp", ".node", ".mesh", ".stl", ".ply", ".nii", ".nrrd"]
)
@pytest.mark.parametrize("content", [b"", np.random.default_rng(0).bytes(400)], ids=["0", "400"])
def test_an_empty_or_damaged_file_is_refused_by_name(tmp_path, suffix, content):
    for name in (f"part{suffix}", "part.ele"):
        (tmp_path / name).write_bytes(content)
    with pytest.raises(ShapeError, match=f"part{suffix}: "):
        mesh_file(ShapeFile(tmp_path / f"part{suffix}", "mm"))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileError, match=r"gone\.stl: No such file"):
        mesh_file(ShapeFile(tmp_path / "gone.stl", "mm"))
