"""Surface files, clean and faulty."""

import numpy as np
import pytest

trimesh = pytest.importorskip("trimesh")

from deform_estimator.core.mesh import Surface  # noqa: E402
from deform_estimator.errors import ShapeError  # noqa: E402
from deform_estimator.geometry.sampling import sample_surface  # noqa: E402
from deform_estimator.meshing.fitting import quality  # noqa: E402
from deform_estimator.meshing.limits import MAX_TRIANGLES  # noqa: E402
from deform_estimator.meshing.shape import ShapeFile, mesh_file  # noqa: E402
from deform_estimator.meshing.solid import enclosed_volume, one_solid  # noqa: E402
from deform_estimator.meshing.surface import mended, read_surface  # noqa: E402


def block(lower=(0, 0, 0), upper=(60, 20, 20)):
    return trimesh.creation.box(bounds=np.array([lower, upper], dtype=float))


def ball(radius=20):
    return trimesh.creation.icosphere(3, radius)


def meshed(folder, shape, unit="mm", vertices=60):
    shape.export(folder / "part.stl")
    return mesh_file(ShapeFile(folder / "part.stl", unit, vertices=vertices))


def solid_volume(*shapes):
    whole = trimesh.util.concatenate(shapes)
    closed = mended(Surface(np.array(whole.vertices), np.array(whole.faces)))
    return enclosed_volume(one_solid(closed, None, 0.01).surface)


@pytest.mark.parametrize(
    ("name", "unit", "metres"),
    [
        ("trimesh_20mm-xyz-cube.stl", "mm", 0.001),
        ("trimesh_cube.OBJ", "m", 1),
        ("trimesh_octagonal_pocket.ply", "m", 1),
        ("trimesh_fuze.obj", "m", 1),
        ("trimesh_fuze_ascii.ply", "m", 1),
        ("ucl_liver.ply", "mm", 0.001),
    ],
)
def test_public_surfaces_are_meshed_well_with_a_closed_skin(shared, name, unit, metres):
    path = shared / "data/meshes" / name
    mesh = mesh_file(ShapeFile(path, unit))
    volume = trimesh.load_mesh(path, skip_materials=True).volume * metres**3
    assert mesh.volume == pytest.approx(volume, rel=0.01)
    assert 200 <= len(mesh.vertices) <= (700 if "pocket" in name else 400)
    assert quality(mesh.vertices, mesh.tets).min() > 0.15
    skin = trimesh.Trimesh(mesh.skin.vertices, mesh.skin.triangles, process=False)
    assert skin.is_volume
    assert skin.volume == pytest.approx(volume, rel=0.005)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("trimesh_multibody.stl", "2 separate bodies.*`body: 0`"),
        ("trimesh_teapot.stl", r"surface is open.*27\.5\d wide, at \[0\.62"),
        ("trimesh_featuretype.STEP", "Export an STL"),
    ],
)
def test_public_files_that_are_not_one_solid_are_explained(shared, name, words):
    with pytest.raises(ShapeError, match=words):
        mesh_file(ShapeFile(shared / "data/meshes" / name, "mm"))


def test_a_body_is_picked_by_its_rank(shared):
    path = shared / "data/meshes/trimesh_multibody.stl"
    mesh = mesh_file(ShapeFile(path, "m", body=1, vertices=100))
    smaller = min(body.convex_hull.volume for body in trimesh.load_mesh(path).split())
    assert mesh.volume == pytest.approx(smaller, rel=0.05)


def test_millimetres_declared_as_metres_give_the_resulting_size(tmp_path):
    with pytest.raises(ShapeError, match=r"60 x 20 x 20 m\b.*mm"):
        meshed(tmp_path, block(), "m")


@pytest.mark.parametrize(("scale", "offset"), [(0.1, 0), (10, 0), (1, 50_000)])
def test_flat_faces_and_corners_are_kept_at_any_size_and_place(tmp_path, scale, offset):
    mesh = meshed(tmp_path, block().apply_scale(scale).apply_translation([offset] * 3))
    points = (mesh.vertices * 1000 - offset) / scale
    assert mesh.volume * 1e9 / scale**3 == pytest.approx(24_000, rel=0.01)
    gaps = np.minimum(np.abs(points), np.abs(points - [60, 20, 20])).min(axis=1)
    assert gaps[mesh.surface_vertices].max() < 0.01


def test_the_skin_of_a_plain_block_has_edges_short_enough_to_bend(tmp_path):
    skin = meshed(tmp_path, block()).skin
    assert trimesh.Trimesh(skin.vertices, skin.triangles).edges_unique_length.max() < 0.025


def test_a_shape_keeps_its_mesh_and_a_damaged_copy_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(mesh_cache := tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    first = meshed(tmp_path, block())
    (kept,) = mesh_cache.rglob("*.npz")
    written = kept.stat().st_mtime_ns
    assert np.array_equal(meshed(tmp_path, block()).vertices, first.vertices)
    assert kept.stat().st_mtime_ns == written
    kept.write_bytes(b"damaged")
    assert meshed(tmp_path, block()).volume > 0.99 * 24e-6
    assert {path.name for path in tmp_path.iterdir()} == {"cache", "part.stl"}


def test_one_file_gives_one_mesh_with_nothing_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "one"))
    first = meshed(tmp_path, ball())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another"))
    second = meshed(tmp_path, ball())
    assert np.array_equal(first.vertices, second.vertices)
    assert np.array_equal(first.tets, second.tets)


def boundary_mm(mesh):
    boundary = Surface(mesh.vertices, mesh.triangles)
    return sample_surface(boundary, 20_000)[0].apply(mesh.vertices) * 1000


def test_a_coarse_ball_lies_astride_its_surface(tmp_path):
    mesh = meshed(tmp_path, trimesh.creation.icosphere(5, 20), vertices=100)
    heights = np.linalg.norm(boundary_mm(mesh), axis=1) - 20
    assert mesh.volume * 1e9 == pytest.approx(4 / 3 * np.pi * 20**3, rel=0.005)
    assert abs(heights.mean()) < 0.1 * heights.std() < 0.03


def test_the_thin_walls_of_a_chamber_stay_in_place(tmp_path):
    chamber = trimesh.creation.cylinder(17, 34, sections=32).apply_translation([80, 20, 20])
    mesh = meshed(tmp_path, block(upper=(100, 40, 40)) + inverted(chamber), vertices=300)
    points = boundary_mm(mesh)
    to_outside = np.abs(np.minimum(points, [100, 40, 40] - points).min(axis=1))
    radii = np.linalg.norm(points[:, :2] - [80, 20], axis=1)
    to_chamber = np.abs(np.maximum(radii, np.abs(points[:, 2] - 20)) - 17)
    assert np.minimum(to_outside, to_chamber).max() < 0.6  # a fifth of the wall


def test_a_file_with_every_common_fault_is_meshed(tmp_path):
    holed = ball()
    faces = np.array(holed.faces)[(holed.faces != 0).all(axis=1)]
    faces[::3] = faces[::3, ::-1]
    bar = block((0, -8, -8), (50, 8, 8))
    both = trimesh.Trimesh(holed.vertices, np.vstack([faces, faces[:5]]), process=False) + bar
    binary = both.export(file_type="stl")
    (tmp_path / "part.stl").write_bytes(b"solid part".ljust(80) + binary[80:])
    mesh = mesh_file(ShapeFile(tmp_path / "part.stl", "mm", vertices=150))
    # The bar leaves the ball at a mean x of 18.9.
    assert mesh.volume * 1e9 == pytest.approx(holed.volume + 256 * (50 - 18.9), rel=0.05)


def test_a_cylinder_drawn_with_long_thin_triangles_is_meshed(tmp_path):
    mesh = meshed(tmp_path, trimesh.creation.cylinder(10, 60, sections=256), vertices=150)
    assert mesh.volume * 1e9 == pytest.approx(np.pi * 100 * 60, rel=0.05)
    assert len(mesh.skin.triangles) < 7500


def test_a_stray_fin_does_not_stop_the_mesher(tmp_path):
    fin = trimesh.Trimesh([[0, 0, 0], [60, 0, 0], [30, -8, -8]], [[0, 1, 2]])
    mesh = meshed(tmp_path, block() + fin)
    assert mesh.volume * 1e9 == pytest.approx(24_000, rel=0.05)
    assert mesh.skin is None


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig"])
def test_quads_are_split_and_a_name_may_be_in_any_encoding(tmp_path, encoding):
    corners = "".join(f"v {x} {y} {z}\n" for x in (0, 3) for y in (0, 2) for z in (0, 1))
    faces = "".join(f"f {' '.join(f)}\n" for f in ("1243", "5786", "1562", "3487", "1375", "2684"))
    (tmp_path / "part.obj").write_text(f"{corners}o Würfel\n{faces}", encoding=encoding)
    assert enclosed_volume(mended(read_surface(tmp_path / "part.obj"))) == pytest.approx(6)


def test_seams_are_welded():
    corners = ball().triangles.reshape(-1, 3)
    corners = corners + np.random.default_rng(0).normal(0, 1e-4, corners.shape)
    soup = trimesh.Trimesh(corners, np.arange(len(corners)).reshape(-1, 3), process=False)
    assert solid_volume(soup) == pytest.approx(ball().volume, rel=1e-4)


def inverted(shape):
    return trimesh.Trimesh(shape.vertices, shape.faces[:, ::-1], process=False)


@pytest.mark.parametrize(
    ("shapes", "volume"),
    [
        ([inverted(block())], 24_000),
        ([block(), inverted(block())], 24_000),
        ([trimesh.Trimesh(block().vertices, block().faces[1:])], 24_000),
        ([block(), block((20, -20, 5), (30, 40, 15))], 28_000),
        ([block(), inverted(block((20, -20, 5), (30, 40, 15)))], 28_000),
        ([block(), block((60, 0, 0), (80, 20, 20))], 32_000),
        ([block(), block((60, 5, 5), (80, 15, 15))], 26_000),
        ([block(), block((5, 5, 5), (15, 15, 15))], 24_000),
        ([block(), inverted(block((5, 5, 5), (15, 15, 15)))], 23_000),
        ([block(), block((70, 0, 0), (71, 1, 1))], 24_000),
    ],
    ids="inward two-sided holed crossing crossing-inward abutting stub nested cavity speck".split(),  # noqa: SIM905
)
def test_pieces_make_one_solid_of_the_right_volume(shapes, volume):
    assert solid_volume(*shapes) == pytest.approx(volume)


def test_a_cup_is_open():
    cup = block(upper=(20, 20, 20))
    with pytest.raises(ShapeError, match=r"open.*20 wide, at \[10, 10, 20\]"):
        solid_volume(trimesh.Trimesh(cup.vertices, cup.faces[cup.face_normals[:, 2] < 0.5]))


def test_too_many_triangles_are_refused_from_the_header(tmp_path):
    with (tmp_path / "huge.stl").open("wb") as file:
        file.write(bytes(80) + (MAX_TRIANGLES + 1).to_bytes(4, "little"))
        file.truncate(84 + 50 * (MAX_TRIANGLES + 1))
    with pytest.raises(ShapeError, match="2,000,001 triangles, and the limit is 2,000,000"):
        mesh_file(ShapeFile(tmp_path / "huge.stl", "mm"))
