import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from deform_estimator.core.mesh import area_normals, vertex_normals
from deform_estimator.core.pose import Pose
from deform_estimator.geometry.embedding import embed
from rigs.toy import LENGTH, SIDE, toy_body

MESH = toy_body().mesh


def test_the_surface_faces_outward_and_encloses_the_volume():
    centres = MESH.vertices[MESH.triangles].mean(axis=1)
    enclosed = (centres * area_normals(MESH.vertices, MESH.triangles)).sum() / 3
    assert enclosed == pytest.approx(LENGTH * SIDE**2)
    assert MESH.volume == pytest.approx(LENGTH * SIDE**2)


def test_a_vertex_normal_is_its_face_s_and_zero_inside():
    normals = vertex_normals(MESH.vertices, MESH.triangles)
    np.testing.assert_allclose(normals[[94, 49]], [[1, 0, 0], [0, 0, 0]], atol=1e-12)


def test_embedded_points_follow_an_affine_motion_inside_and_outside():
    random = np.random.default_rng(0)
    points, matrix = random.uniform(-0.01, 0.06, (200, 3)), random.normal(size=(3, 3))
    carried = embed(MESH, points).apply(MESH.vertices @ matrix + 1)
    np.testing.assert_allclose(carried, points @ matrix + 1, atol=1e-12)


def test_a_point_inside_is_never_extrapolated():
    points = np.random.default_rng(0).uniform(0, SIDE, (200, 3))
    assert embed(MESH, points).weights.min() > -1e-12


def test_poses_compose_and_invert():
    a, b = (Pose(Rotation.from_rotvec(v).as_matrix(), np.array(v)) for v in ([1, 0, 2], [0, 1, 1]))
    np.testing.assert_allclose((a @ b).apply(MESH.vertices), a.apply(b.apply(MESH.vertices)))
    np.testing.assert_allclose((a.inverse() @ a).apply(MESH.vertices), MESH.vertices, atol=1e-12)
