import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from deform_estimator.core.mesh import Surface
from deform_estimator.geometry.raster import rasterise
from deform_estimator.geometry.rays import cast
from deform_estimator.optics.camera import Camera
from rigs.toy import LENGTH, SIDE, toy_body

MESH = toy_body().mesh
BAR = Surface(MESH.vertices - MESH.vertices.min(axis=0), MESH.triangles)
CAMERA = Camera(80, 60, np.array([[77, 0, 39.5], [0, 77, 29.5], [0, 0, 1]]))


def test_rays_through_edges_and_vertices_enter_and_leave_a_box_at_its_faces():
    grid = np.linspace(0.25, 0.75, 5) * SIDE
    origins = np.array([[-1.0, y, z] for y in grid for z in grid])
    along = np.array([2.0, 0, 0])
    np.testing.assert_allclose(cast(BAR, origins, along).distances, 0.5)
    np.testing.assert_allclose(cast(BAR, origins, along, leaving=True).distances, (1 + LENGTH) / 2)
    assert (cast(BAR, origins, -along).faces == -1).all()


@pytest.mark.parametrize("seed", range(6))
def test_each_pixel_shows_what_its_ray_meets_first(seed):
    random = np.random.default_rng(seed)
    centred = BAR.vertices - BAR.vertices.mean(axis=0)
    two = [Rotation.from_rotvec(random.normal(size=3)).apply(centred) for _ in range(2)]
    vertices = np.concatenate(two) + LENGTH * np.array([0.3, 0.1, 0.9])
    triangles = np.concatenate([BAR.triangles, BAR.triangles + len(centred)])
    faces, depth = rasterise(CAMERA.project(vertices), vertices[:, 2], triangles, (60, 80))
    rays = CAMERA.rays(np.indices((60, 80))[::-1].reshape(2, -1).T)
    hits = cast(Surface(vertices, triangles), np.zeros(3), rays)
    assert 0.05 < (faces >= 0).mean() < 0.95
    np.testing.assert_array_equal(faces.ravel(), hits.faces)
    np.testing.assert_allclose(depth.ravel(), hits.distances, rtol=1e-7)


def test_a_mesh_behind_the_camera_draws_nothing():
    vertices = BAR.vertices - [0, 0, 1]
    faces, depth = rasterise(CAMERA.project(vertices), vertices[:, 2], BAR.triangles, (60, 80))
    assert (faces == -1).all()
    assert np.isinf(depth).all()
