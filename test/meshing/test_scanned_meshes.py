"""Surfaces as phones and scanners give them."""

import json
import re

import numpy as np
import pytest

trimesh = pytest.importorskip("trimesh")

from PIL import Image  # noqa: E402

from deform_estimator.core.mesh import Surface  # noqa: E402
from deform_estimator.errors import ShapeError  # noqa: E402
from deform_estimator.meshing import shape  # noqa: E402
from deform_estimator.meshing.scans import off_its_table, without_lining  # noqa: E402
from deform_estimator.meshing.solid import area_of, enclosed_volume, one_solid  # noqa: E402
from deform_estimator.meshing.surface import mended, read_surface, welded  # noqa: E402

TILT = trimesh.transformations.euler_matrix(0.7, 2.0, 0.3) + np.eye(4, k=3) * 5e4


def egg(radii=(50, 35, 30)):
    return trimesh.creation.icosphere(3).apply_scale(radii)


def inverted(mesh):
    return trimesh.Trimesh(mesh.vertices, mesh.faces[:, ::-1], process=False)


def without(mesh, faces):
    return trimesh.Trimesh(mesh.vertices, mesh.faces[~faces])


def landscape(height):
    """A noisy sheet of 200 x 200, raised by `height(x, y)`."""
    x, y = np.mgrid[-100:101:2.5, -100:101:2.5].reshape(2, -1)
    z = height(x, y) + np.random.default_rng(0).normal(0, 0.1, len(x))
    corner = np.arange(81 * 81).reshape(81, 81)[:-1, :-1].ravel()
    faces = np.vstack([corner[:, None] + [0, 81, 82], corner[:, None] + [0, 82, 1]])
    return trimesh.Trimesh(np.column_stack([x, y, z]), faces)


def repaired(mesh, hollow=None):
    notices = []
    surface = welded(Surface(mesh.vertices, np.array(mesh.faces)))
    capped, _ = off_its_table(surface, notices.append, hollow is False)
    solid = one_solid(mended(capped), None, 0.01).surface
    return without_lining(solid, hollow, notices.append), " ".join(notices)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("glb", ""),
        ("inner_shell", "inner shell"),
        ("open_bottom", "underside is open"),
        ("ply_mixed_faces", ""),
        ("with_table", "table"),
    ],
)
def test_everyday_scans_have_their_volume_and_say_what_was_repaired(shared, case, words, caplog):
    folder = shared / "everyday" / f"mesh_{case}"
    (path,) = folder.glob("shape.*")
    mesh = shape.mesh_file(shape.ShapeFile(path, "m" if case == "glb" else "mm", vertices=60))
    volume = json.loads((folder / "expect.json").read_text())["volume"]
    assert mesh.volume * (1 if case == "glb" else 1e9) == pytest.approx(volume, rel=0.03)
    assert words in caplog.text if words else not caplog.text
    if case == "open_bottom":
        heights, deviations = mesh.skin.vertices[:, 2], mesh.skin.deviations
        assert deviations[heights > -0.02].max() == 0
        assert deviations[heights < -0.0219].max() > 0.002


def test_a_ragged_underside_is_closed_in_any_frame():
    whole = egg()
    cut = without(whole, whole.triangles_center[:, 2] < -18).apply_transform(TILT)
    solid, said = repaired(cut)
    assert enclosed_volume(solid) == pytest.approx(0.93 * whole.volume, rel=0.03)
    assert "underside" in said


def test_the_floor_of_an_l_stays_within_its_outline():
    arms = [[(0, 0, 0), (90, 20, 20)], [(0, 0, 0), (20, 90, 20)]]
    whole = trimesh.boolean.union([trimesh.creation.box(bounds=arm) for arm in arms])
    solid, _ = repaired(without(whole, whole.face_normals[:, 2] < -0.5))
    assert (enclosed_volume(solid), area_of(solid)) == pytest.approx((whole.volume, whole.area))


def test_a_rough_loose_table_is_left_out():
    solid, said = repaired((egg() + landscape(lambda x, y: -32)).apply_transform(TILT))
    assert (enclosed_volume(solid), "loose" in said) == (pytest.approx(egg().volume), True)


def test_a_table_that_is_one_surface_with_the_object_is_cut_away():
    solid, said = repaired(landscape(lambda x, y: np.sqrt((40**2 - x * x - y * y).clip(0))))
    assert enclosed_volume(solid) == pytest.approx(2 / 3 * np.pi * 40**3, rel=0.03)
    assert np.ptp(solid.vertices[np.unique(solid.triangles)], axis=0).max() < 86
    assert "cut away" in said


def test_a_vessel_that_is_open_at_the_top_is_refused():
    whole = egg()
    with pytest.raises(ShapeError, match="surface is open"):
        repaired(without(whole, whole.triangles_center[:, 2] > 18))


def test_a_scan_in_the_frame_of_a_camera_above_it_is_closed_if_it_is_solid(tmp_path, caplog):
    whole, path = egg(), tmp_path / "egg.ply"
    without(whole, whole.triangles_center[:, 2] > 18).export(path)
    with pytest.raises(ShapeError, match="surface is open"):
        shape.mesh_file(shape.ShapeFile(path, "mm", vertices=60))
    assert "--solid" in caplog.text
    mesh = shape.mesh_file(shape.ShapeFile(path, "mm", vertices=60, hollow=False))
    assert 1e9 * mesh.volume == pytest.approx(0.93 * whole.volume, rel=0.03)


@pytest.mark.parametrize(("suffix", "kind"), [("obj", "obj"), ("off", "off"), ("stl", "stl_ascii")])
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace(".", ",").encode(),
        lambda text: re.sub(r"(\S+\.\d\S*)", r'"\1"', text).encode(),
        lambda text: text.encode("utf-16"),
    ],
)
def test_a_mesh_in_text_is_read_however_it_was_saved(tmp_path, suffix, kind, saved):
    (path := tmp_path / f"egg.{suffix}").write_bytes(saved(egg().export(file_type=kind)))
    assert enclosed_volume(read_surface(path)) == pytest.approx(egg().volume)


@pytest.mark.parametrize(
    ("outer", "inner", "hollow", "kept"),
    [
        (egg(), egg((46, 31, 26)), None, False),
        (egg(), egg((46, 31, 26)), True, True),
        (egg(), egg((20, 15, 15)), None, True),
        (egg(), egg((20, 15, 15)), False, False),
        (egg(), egg((36, 33, 28)), None, True),
        (trimesh.creation.box([60, 40, 40]), trimesh.creation.box([54, 34, 34]), None, True),
    ],
    ids=["lining", "stated", "small", "filled", "uneven", "drawn"],
)
def test_only_a_scans_second_layer_is_no_cavity(outer, inner, hollow, kept):
    solid, _ = repaired(outer + inverted(inner), hollow)
    assert enclosed_volume(solid) == pytest.approx(outer.volume - kept * inner.volume)


@pytest.mark.parametrize("suffix", ["glb", "gltf", "obj"])
def test_a_scenes_parts_keep_their_places_and_textures(tmp_path, suffix):
    part = egg()
    halves = Image.fromarray(np.repeat([[(255, 0, 0)] * 4 + [(0, 0, 255)] * 4], 8, 0).astype("u1"))
    part.visual = trimesh.visual.TextureVisuals(0.5 + part.vertices[:, :2] / 110, image=halves)
    scene, mirror = trimesh.Scene(), np.diag([-2.0, 2, 2, 1]) + 500 * np.eye(4, k=3)
    scene.add_geometry(part, transform=mirror)
    scene.export(tmp_path / f"scan.{suffix}")
    surface = read_surface(tmp_path / f"scan.{suffix}")
    assert enclosed_volume(surface) == pytest.approx(8 * part.volume)
    assert np.allclose(surface.colours[surface.vertices[:, 0] > 550], [1, 0, 0])
    assert np.allclose(surface.colours[surface.vertices[:, 0] < 450], [0, 0, 1])
    for path in [*tmp_path.glob("*.png"), *tmp_path.glob("*.bin")]:
        path.unlink()
    if suffix == "gltf":
        with pytest.raises(ShapeError, match=r"\.bin, which is not beside it"):
            read_surface(tmp_path / "scan.gltf")
    elif suffix == "obj":
        assert read_surface(tmp_path / "scan.obj").colours is None


@pytest.mark.parametrize(("suffix", "level"), [("ply", 0.2), ("obj", 0.2), ("glb", 0.48)])
def test_vertex_colours_are_read_as_a_camera_would_see_them(tmp_path, suffix, level):
    part = egg()
    part.visual.vertex_colors = [255, 51, 0, 255]
    part.export(tmp_path / f"scan.{suffix}")
    assert np.allclose(read_surface(tmp_path / f"scan.{suffix}").colours, [1, level, 0], atol=0.01)
