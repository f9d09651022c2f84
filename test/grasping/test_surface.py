from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from deform_estimator.core.estimate import Estimate
from deform_estimator.core.mesh import Surface, tet_volumes
from deform_estimator.grasping.landmarks import Landmarks
from deform_estimator.grasping.strain import Strain
from deform_estimator.grasping.surface import PlannerSurface
from deform_estimator.meshing.box import box_mesh
from rigs.solids import exact, model_of
from rigs.toy import LENGTH, SIDE, bend, toy_model

MODEL = toy_model()
MESH = MODEL.body.mesh
TURN = Rotation.from_rotvec([0.3, -0.5, 0.9]).as_matrix()
TURNED = exact(MODEL, MESH.vertices @ TURN.T - MESH.vertices)


def test_the_bent_surface_is_closed_and_encloses_the_volume():
    estimate = exact(MODEL, bend(MESH.vertices, 0.6, 1.0))
    surface = PlannerSurface(MODEL).mesh(estimate)
    edges = Counter((t[i], t[i - 1]) for t in surface.triangles.tolist() for i in range(3))
    assert all(uses == 1 and edges[b, a] == 1 for (a, b), uses in edges.items())
    enclosed = np.linalg.det(surface.vertices[surface.triangles]).sum() / 6
    assert enclosed == pytest.approx(tet_volumes(estimate.vertices, MESH.tets).sum())


def test_the_cloud_covers_every_side_with_outward_unit_normals():
    points, normals = (array @ TURN for array in PlannerSurface(MODEL).points(TURNED))
    half = np.array([LENGTH, SIDE, SIDE]) / 2
    assert np.linalg.norm(normals, axis=1) == pytest.approx(1)
    assert ((points - half) * normals).sum(axis=1) == pytest.approx(np.abs(normals) @ half)
    assert np.abs(normals.mean(axis=0)).max() < 0.01


def test_padding_moves_each_face_out_by_at_least_twice_sigma():
    surface, estimate = PlannerSurface(MODEL), exact(MODEL, sigma=0.001)
    plain, padded = surface.mesh(estimate).vertices, surface.mesh(estimate, padded=True).vertices
    for axis, length in enumerate((LENGTH, SIDE, SIDE)):
        assert padded[plain[:, axis] < 1e-9, axis].max() < -0.00199
        assert padded[plain[:, axis] > length - 1e-9, axis].min() > length + 0.00199
    assert np.linalg.norm(padded - plain, axis=1).max() < 0.0051


def test_a_closed_skin_rides_on_the_mesh_and_an_open_one_is_not_used():
    fine = box_mesh(np.full(3, -0.002), np.array([LENGTH, SIDE, SIDE]) + 0.002, 500)
    model = model_of(replace(MESH, skin=Surface(fine.vertices, fine.triangles)))
    assert PlannerSurface(model).mesh(TURNED).vertices == pytest.approx(fine.vertices @ TURN.T)
    torn = model_of(replace(MESH, skin=Surface(fine.vertices, fine.triangles[1:])))
    assert len(PlannerSurface(torn).mesh(TURNED).triangles) == len(MESH.triangles)


def test_landmarks_follow_a_rigid_turn_exactly():
    places = {"inside": (0.1, 0.02, 0.03), "handle": (LENGTH, 0.0, SIDE + 0.005)}
    poses = Landmarks(replace(MODEL, landmarks=places)).poses(TURNED)
    for name, place in places.items():
        assert poses[name].rotation == pytest.approx(TURN)
        assert poses[name].translation == pytest.approx(TURN @ place)


def test_a_landmark_midway_along_an_arc_turns_by_half_its_angle():
    landmarks = Landmarks(replace(MODEL, landmarks={"middle": (LENGTH / 2, SIDE / 2, SIDE / 2)}))
    pose = landmarks.poses(exact(MODEL, bend(MESH.vertices, 0.8, 0.0)))["middle"]
    assert Rotation.from_matrix(pose.rotation).as_rotvec() == pytest.approx([0, 0, 0.4], abs=0.02)
    assert landmarks.poses(Estimate.lost(99, 8, "no marker")) == {}


def test_strain_ignores_a_turn_and_equals_a_stretch_at_constant_volume():
    strain = Strain(MODEL)
    assert strain.at_vertices(TURNED) == pytest.approx(0, abs=1e-12)
    stretched = exact(MODEL, MESH.vertices * [0.01, -0.005, -0.005])
    assert strain.at_vertices(stretched) == pytest.approx(0.01, rel=0.01)
