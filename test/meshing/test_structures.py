"""Structures that ride on a mesh, and regions of another material within it."""

import numpy as np
import pytest

trimesh = pytest.importorskip("trimesh")

import nibabel  # noqa: E402

from deform_estimator.core.mesh import area_normals, tet_volumes  # noqa: E402
from deform_estimator.errors import ShapeError  # noqa: E402
from deform_estimator.meshing.fitting import quality  # noqa: E402
from deform_estimator.meshing.solid import enclosed_volume  # noqa: E402
from deform_estimator.storage.packing import pack_body, unpack_body  # noqa: E402
from deform_estimator.workflow.recipes.body import make_body  # noqa: E402
from deform_estimator.workflow.recipes.recipe import parse_recipe  # noqa: E402

BOX = "box: [[0, 0, 0], [120, 80, 40]]"
BALL_MM3 = np.pi / 6 * 12**3


def recipe_of(folder, shape, region=None):
    regions = f", regions: [{{region: {region}, young_modulus_pa: 1e6}}]" if region else ""
    text = f"unit: mm\nshape: {{{shape}}}\nmaterial: {{preset: foam{regions}}}\nmarkers: none\n"
    return parse_recipe(text, folder / "part.yaml")


def region_mm3(body):
    return tet_volumes(body.mesh.vertices, body.mesh.tets[body.regions[0].tets]).sum() * 1e9


def write_lump(folder, centre):
    trimesh.creation.icosphere(3, 6).apply_translation(centre).export(folder / "lump.stl")


@pytest.mark.parametrize(
    ("region", "volume", "tolerance"),
    [
        ("{sphere: {center: [53, 38, 21], radius: 6}}", BALL_MM3, 0.07),
        ("{structure: lump}", BALL_MM3, 0.07),
        ("{box: [[50, 40, 13], [62, 52, 25]]}", 12**3, 0.07),
        ("{box: [[43.7, 0, 0], [120, 80, 40]]}", 76.3 * 80 * 40, 1e-4),
        ("{box: [[0, 0, 17], [120, 80, 20]]}", 120 * 80 * 3, 1e-4),
    ],
    ids=["ball", "structure", "cube", "half", "layer"],
)
def test_a_region_finer_than_the_mesh_gets_cells_of_its_own(tmp_path, region, volume, tolerance):
    write_lump(tmp_path, [71, 33, 18])
    body = make_body(
        recipe_of(tmp_path, f"{BOX}, structures: {{lump: {{file: lump.stl}}}}", region)
    )
    mesh = body.mesh
    assert region_mm3(body) == pytest.approx(volume, rel=tolerance)
    assert quality(mesh.vertices, mesh.tets).min() > 0.15
    assert len(mesh.vertices) < 700
    # A hanging vertex would show as boundary inside the block.
    area = np.linalg.norm(area_normals(mesh.vertices, mesh.triangles), axis=1).sum()
    assert area * 1e6 == pytest.approx(2 * (120 * 80 + 120 * 40 + 80 * 40))
    assert mesh.volume * 1e9 == pytest.approx(120 * 80 * 40)


def test_a_tumour_and_a_vessel_ride_in_an_organ_and_leave_no_hole(tmp_path):
    at = np.indices((70, 70, 80)).transpose(1, 2, 3, 0) - [35, 35, 40]
    labels = (np.linalg.norm(at, axis=-1) < 30).astype(np.uint8)
    labels[np.linalg.norm(at - [12, 0, 0], axis=-1) < 6] = 2
    labels[np.linalg.norm(at[..., :2] - [-8, 0], axis=-1) < 4] = 3  # it runs right through
    labels[np.linalg.norm(at - [14, 14, 14], axis=-1) < 7] = 4  # it breaks the surface
    nibabel.save(nibabel.Nifti1Image(labels, np.eye(4)), tmp_path / "scan.nii")
    shape = "file: scan.nii, label: 1, vertices: 120, structures: {tumour: {label: 2}}"
    body = make_body(recipe_of(tmp_path, shape, "{label: 2}"))
    skin, tumour = body.mesh.skin, body.mesh.structures["tumour"]
    assert np.linalg.norm(skin.vertices * 1000 - [35, 35, 40], axis=1).min() > 28.5
    assert body.mesh.volume * 1e9 == pytest.approx(np.pi / 6 * 60**3, rel=0.01)
    assert enclosed_volume(tumour) * 1e9 == pytest.approx(BALL_MM3, rel=0.03)
    assert tumour.vertices.mean(axis=0) * 1000 == pytest.approx([47, 35, 40], abs=0.2)
    assert region_mm3(body) == pytest.approx(BALL_MM3, rel=0.08)


def test_structures_are_stored_with_their_names(tmp_path):
    write_lump(tmp_path, [71, 33, 18])
    recipe = recipe_of(tmp_path, f"{BOX}, structures: {{腫瘍 1: {{file: lump.stl}}}}")
    body = make_body(recipe)
    ((name, stored),) = unpack_body(*pack_body(body)).mesh.structures.items()
    assert name == "腫瘍 1"
    assert np.array_equal(stored.vertices, body.mesh.structures[name].vertices)


def test_a_structure_in_the_mirrored_frame_is_refused(tmp_path):
    write_lump(tmp_path, [-71, -33, 18])
    with pytest.raises(ShapeError, match=r"structures\.lump.*off the shape.*LPS"):
        make_body(recipe_of(tmp_path, f"{BOX}, structures: {{lump: {{file: lump.stl}}}}"))
