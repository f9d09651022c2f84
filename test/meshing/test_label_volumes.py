"""Segmented scans."""

import numpy as np
import pytest

nibabel = pytest.importorskip("nibabel")

import nrrd  # noqa: E402

from deform_estimator.errors import ShapeError  # noqa: E402
from deform_estimator.meshing.labels import read_labels  # noqa: E402
from deform_estimator.meshing.shape import ShapeFile, mesh_file  # noqa: E402
from deform_estimator.meshing.solid import enclosed_volume  # noqa: E402
from deform_estimator.workflow.recipes.body import make_body  # noqa: E402
from deform_estimator.workflow.recipes.recipe import load_recipe  # noqa: E402

CENTRE, RADII = np.array([60, -20, 345]), np.array([30, 20, 35])
# Mirrored, with x and y swapped, and slices of 5 mm.
AFFINE = np.array([[0, 1.0, 0, 20], [1.0, 0, 0, -50], [0, 0, 5.0, 300], [0, 0, 0, 1]])


def scan():
    world = np.indices((60, 80, 20)).transpose(1, 2, 3, 0) @ AFFINE[:3, :3].T + AFFINE[:3, 3]
    labels = 5 * (np.linalg.norm((world - CENTRE) / RADII, axis=-1) < 1).astype(np.uint8)
    labels[2:7, 2:7, 2:5] = 5
    labels[50:, 70:, :3] = 9
    return labels


def test_nrrd_places_its_voxels_by_its_header(tmp_path):
    header = {"space": "RAS", "space directions": AFFINE[:3, :3].T, "space origin": AFFINE[:3, 3]}
    nrrd.write(str(tmp_path / "scan.nrrd"), scan(), header)
    points = read_labels(tmp_path / "scan.nrrd").points([9])
    assert points.min(axis=0).tolist() == [90, 0, 300]
    assert points.max(axis=0).tolist() == [99, 9, 310]


def test_a_mirrored_scan_with_thick_slices_and_an_island_is_meshed_in_place(tmp_path, caplog):
    path = tmp_path / "scan.nii.gz"
    nibabel.save(nibabel.Nifti1Image(scan().astype(np.float32), AFFINE), path)
    mesh = mesh_file(ShapeFile(path, "mm", (5,), vertices=150))
    volume = 4 / 3 * np.pi * RADII.prod() * 1e-9
    assert mesh.volume == pytest.approx(volume, rel=0.01)
    assert enclosed_volume(mesh.skin) == pytest.approx(volume, rel=0.01)
    assert mesh.skin.vertices.min(axis=0) * 1000 == pytest.approx(CENTRE - RADII, abs=2.5)
    assert mesh.skin.vertices.max(axis=0) * 1000 == pytest.approx(CENTRE + RADII, abs=2.5)
    assert "coordinates are RAS" in caplog.text
    assert "islands" in caplog.text
    assert "cut off" not in caplog.text


def test_a_segment_of_a_layered_file_is_meshed_by_its_name(shared, caplog):
    path = shared / "faults/slicer_layered_segmentation/two.seg.nrrd"
    with pytest.raises(ShapeError, match=r"several layers.*'organ'.*'lump'"):
        mesh_file(ShapeFile(path, "mm", (1,)))
    mesh = mesh_file(ShapeFile(path, "mm", ("organ",), vertices=150))
    assert mesh.volume * 1e9 == pytest.approx(16_000, rel=0.03)
    assert mesh.skin.vertices.min(axis=0) * 1000 == pytest.approx([57, 27, -3], abs=0.5)
    assert mesh.skin.vertices.max(axis=0) * 1000 == pytest.approx([97, 47, 17], abs=0.5)
    assert "coordinates are LPS" in caplog.text


def test_an_older_slicer_file_has_a_layer_for_each_segment_and_names_in_any_script(tmp_path):
    layers = np.stack([scan() == 5, scan() == 9]).astype(np.uint8)
    header = {"space directions": np.vstack([[np.nan] * 3, np.eye(3)]), "encoding": "raw"}
    path = tmp_path / "old.seg.nrrd"
    nrrd.write(str(path), layers, header | {"Segment0_Name": "a", "Segment1_Name": "NAME"})
    path.write_bytes(path.read_bytes().replace(b"NAME", "Läsion 1".encode(), 1))
    assert read_labels(path).points(["läsion 1"]).min(axis=0).tolist() == [50, 70, 0]


@pytest.mark.parametrize("labels", [(), (7,)])
def test_a_missing_label_lists_those_that_exist(tmp_path, labels):
    nibabel.save(nibabel.Nifti1Image(scan(), AFFINE), tmp_path / "scan.nii")
    with pytest.raises(ShapeError, match="Its labels are: 5, 9"):
        mesh_file(ShapeFile(tmp_path / "scan.nii", "mm", labels))


def test_too_many_voxels_are_refused_from_the_header(tmp_path):
    (tmp_path / "huge.nrrd").write_text(
        "NRRD0004\ntype: uint8\ndimension: 3\nsizes: 2000 2000 2000\nencoding: raw\n\n"
    )
    with pytest.raises(ShapeError, match="8,000,000,000 voxels, and the limit"):
        mesh_file(ShapeFile(tmp_path / "huge.nrrd", "mm", (1,)))


@pytest.mark.parametrize(
    ("name", "millilitres", "cuts"),
    [("example_seg.nii.gz", 1043, 2), ("example_seg_fast_force_split.nii.gz", 1126, 1)],
)
def test_a_cut_off_liver_is_meshed_with_a_notice(shared, caplog, name, millilitres, cuts):
    mesh = mesh_file(ShapeFile(shared / "data/liver_ct_cut_off" / name, "mm", (5,)))
    assert mesh.volume * 1e6 == pytest.approx(millilitres, rel=0.05)
    assert caplog.text.count("cut off by the edge of the volume at z = ") == cuts


def test_the_liver_keeps_its_volume_and_is_held_at_its_vessels(shared):
    body = make_body(load_recipe(shared / "recipes/ct_liver.yaml"))
    assert body.mesh.volume * 1e6 == pytest.approx(1023, rel=0.01)
    assert len(body.mesh.vertices) == pytest.approx(330, rel=0.3)
    image = nibabel.load(shared / "data/liver_ct/mask.nii.gz")
    voxels = np.argwhere(np.isin(np.asarray(image.dataobj), [63, 52]))
    vessels = nibabel.affines.apply_affine(image.affine, voxels)[::20] / 1000
    gaps = np.array([np.linalg.norm(vessels - at, axis=1).min() for at in body.mesh.vertices])
    assert gaps[body.fixed].max() < 0.022
    assert gaps[body.free].min() > 0.02
