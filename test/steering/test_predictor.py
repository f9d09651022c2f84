from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("numba")

from scipy.spatial.transform import Rotation

from deform_estimator.core.body import Material, MaterialRegion
from deform_estimator.core.estimate import Status
from deform_estimator.core.mesh import area_normals, tet_volumes
from deform_estimator.core.pose import Pose
from deform_estimator.errors import SolverError, SteeringError
from deform_estimator.geometry.refinement import Refinement
from deform_estimator.steering.inverse import rms
from deform_estimator.steering.predictor import Goal, Limits, Patch, Predictor
from rigs.closed_loop import finer, freed
from rigs.loaded_beam import beam_predictions
from rigs.solids import exact
from rigs.toy import LENGTH, SIDE, toy_model

BAR = toy_model()
UNLOADED = BAR.body.mesh.vertices
ROOT, TIP = np.array([[0, SIDE / 2, SIDE / 2], [LENGTH, SIDE / 2, SIDE / 2]])
POINT = np.array([0.7 * LENGTH, SIDE / 2, SIDE])


def holding(model, *points, radius=None, **options):
    return Predictor(model, [Patch.around(model, at, radius) for at in points], **options)


@pytest.fixture(scope="module")
def clamped():
    return holding(BAR, TIP)


@pytest.fixture(scope="module")
def free():
    return holding(freed(BAR), ROOT, TIP)


def test_a_patch_has_the_area_of_its_disc_and_the_mesh_keeps_its_volume_and_regions():
    stiff = MaterialRegion(np.arange(120, 240), Material(2e6, 0.4))
    refinement = Refinement(replace(BAR.body, regions=(stiff,)))
    held = refinement.patch(np.array([[0.19, 0.022, SIDE]]), 0.012)
    body = refinement.body()
    mesh, volumes = body.mesh, tet_volumes(body.mesh.vertices, body.mesh.tets)
    faces = mesh.triangles[np.isin(mesh.triangles, held).all(axis=1)]
    area = np.linalg.norm(area_normals(mesh.vertices, faces), axis=1).sum()
    assert area == pytest.approx(np.pi * 0.012**2, rel=0.15)
    assert volumes.min() > 0
    assert volumes.sum() == pytest.approx(LENGTH * SIDE**2)
    assert volumes[body.regions[0].tets].sum() == pytest.approx(LENGTH * SIDE**2 / 2)
    whole = np.linalg.norm(area_normals(mesh.vertices, mesh.triangles), axis=1).sum()
    assert whole == pytest.approx(4 * LENGTH * SIDE + 2 * SIDE**2)


def test_a_force_on_the_end_bends_the_bar_as_beam_theory_says(clamped):
    found = clamped.predict(forces=[[0, 0, -0.5]])
    bending = 0.5 * LENGTH**3 / (3 * 1e6 * SIDE**4 / 12)
    assert found.moves[0, 2] == pytest.approx(-bending, rel=0.03)
    assert found.rotations[0] == pytest.approx([0, 1.5 * bending / LENGTH, 0], abs=1e-3)


def test_the_measured_beam_moves_as_its_loads_predict(shared):
    for moved, errors in beam_predictions(shared).values():
        assert rms(errors) < 0.1 * rms(moved)


def test_a_40_mm_move_is_predicted_and_steered_as_on_a_finer_mesh_of_another_material():
    grip, move = [0.22, 0.03, SIDE], [0, 0.024, -0.032]
    ours, truth = holding(BAR, grip), holding(finer(BAR, 500), grip)
    true = truth.predict(move)
    assert rms(ours.predict(move).vertices - true.at(UNLOADED)) < 0.001
    plan = ours.steer(Goal(true.at(POINT), POINT))
    assert rms(truth.predict(plan.moves, plan.rotations).at(POINT) - true.at(POINT)) < 0.002


@pytest.mark.parametrize("which", ["clamped", "free"])
def test_the_jacobian_matches_finite_differences(which, request):
    predictor = request.getfixturevalue(which)
    count = len(predictor.patches)
    moves, turns = np.zeros((2, count, 3))
    moves[-1], turns[-1] = [-0.005, 0.01, 0.03], [0.2, -0.2, 0.1]
    bent = predictor.predict(moves, turns)
    jacobian = predictor.jacobian(POINT, at=bent)[0]
    for column, step in enumerate(np.eye(6 * count).reshape(-1, count, 6) * 5e-4):
        ends = [
            predictor.predict(
                moves + s[:, :3],
                (Rotation.from_rotvec(s[:, 3:]) * Rotation.from_rotvec(turns)).as_rotvec(),
            ).at(POINT)[0]
            for s in (step, -step)
        ]
        assert jacobian[:, column] == pytest.approx((ends[0] - ends[1]) / 1e-3, abs=2e-3)


def test_a_free_body_turns_about_its_one_grip_and_that_carries_its_weight():
    turn, move = np.array([0.5, 2.0, -3.5]), np.array([0.1, -0.2, 0.3])
    found = holding(freed(BAR), TIP).predict(move, turn)
    expected = Rotation.from_rotvec(turn).apply(UNLOADED - TIP) + TIP + move
    assert found.vertices == pytest.approx(expected, abs=1e-6)
    hung = holding(freed(BAR), TIP, gravity=[-9.81, 0, 0]).predict()
    assert hung.forces[0] == pytest.approx([9810 * LENGTH * SIDE**2, 0, 0], abs=1e-3)


def test_a_grip_that_does_not_move_leaves_a_sagging_bar_as_it_is():
    found = holding(BAR, TIP, gravity=[0, 0, -9.81]).predict()
    sag = 9810 * SIDE**2 * LENGTH**4 / (8 * 1e6 * SIDE**4 / 12)
    assert found.at(TIP)[0, 2] - TIP[2] == pytest.approx(-sag, rel=0.05)
    assert found.forces == pytest.approx(0, abs=1e-2)


def test_a_prediction_goes_on_from_the_estimate_and_keeps_its_dent(clamped):
    dent = np.zeros(UNLOADED.shape)
    dent[50] = [0, 0, -0.003]
    estimate = exact(BAR, clamped.predict([0, 0.03, 0]).displacements + dent)
    assert clamped.predict(estimate=estimate).vertices == pytest.approx(estimate.vertices, abs=1e-6)
    found, whole = (
        clamped.predict([0, 0, 0.02], estimate=estimate),
        clamped.predict([0, 0.03, 0.02]),
    )
    assert found.vertices == pytest.approx(whole.vertices + dent, abs=5e-4)
    assert found.forces == pytest.approx(whole.forces, abs=2)


def test_the_detail_of_an_estimate_turns_with_a_free_body():
    model = freed(BAR)
    estimate = exact(model, np.random.default_rng(0).normal(0, 0.001, UNLOADED.shape))
    found = holding(model, TIP).predict(rotations=[0, 0, np.pi / 2], estimate=estimate)
    centre = found.centres[0]
    turned = Rotation.from_rotvec([0, 0, np.pi / 2]).apply(estimate.vertices - centre) + centre
    assert found.vertices == pytest.approx(turned, abs=1e-5)


def test_steering_the_whole_shape_finds_the_motion_that_made_it(free):
    moves, turns = [[0, 0, 0], [-0.09, 0, 0.16]], [[0, 0, 0], [0.3, -np.pi / 2, 0]]
    plan = free.steer(Goal(free.predict(moves, turns).vertices), moving=[False, True])
    assert plan.moves == pytest.approx(np.array(moves), abs=1e-4)
    assert plan.rotations == pytest.approx(np.array(turns), abs=1e-3)


def test_a_goal_beyond_the_force_limit_gets_the_stretch_that_hookes_law_allows():
    predictor = Predictor(BAR, [Patch(TIP, UNLOADED[-9:], 0)])
    plan = predictor.steer(Goal(TIP + np.array([0.05, 0, 0]), TIP), limits=Limits(force=50))
    assert plan.stopped_by == "force"
    assert 48 < np.linalg.norm(plan.forces) <= 50
    assert plan.miss == pytest.approx(0.05 - 49 * LENGTH / (1e6 * SIDE**2), abs=3e-4)


def test_a_grip_that_may_hardly_push_reaches_an_arc_by_its_torque(clamped):
    curvature, x = 2.0, 0.7 * LENGTH  # pure bending, which takes no force
    goal = [np.sin(curvature * x), 0, 1 - np.cos(curvature * x)] / np.array(curvature) + ROOT
    plan = clamped.steer(Goal(goal, ROOT + np.array([x, 0, 0])), limits=Limits(force=2))
    assert plan.miss < 0.001
    assert np.linalg.norm(plan.forces) <= 2


def test_a_goal_beyond_buckling_names_that_and_gets_a_stable_shape(clamped):
    plan = clamped.steer(
        Goal(TIP - np.array([0.1, 0, 0]), TIP), limits=Limits(strain=2), turning=False
    )
    assert plan.stopped_by == "buckling"
    assert clamped.predict(plan.moves).vertices == pytest.approx(plan.vertices, abs=1e-3)


def test_a_goal_beyond_the_strain_limit_gets_the_nearest_shape_within_it(clamped):
    goal, limits = Goal(POINT + np.array([0, 0.1, 0]), POINT), Limits(strain=0.05)
    plan = clamped.steer(goal, limits=limits)
    assert plan.stopped_by == "strain"
    assert 0.048 < plan.strain <= 0.05
    assert plan.miss == pytest.approx(rms(plan.at(POINT) - goal.targets))
    assert plan.miss < clamped.steer(goal, limits=limits, turning=False).miss < 0.1


def test_a_gripper_holds_the_surface_under_its_pads_on_the_bent_bar(clamped):
    bent, middle = clamped.predict([0, 0, 0.04]), np.array([0.2, SIDE / 2, SIDE / 2])
    gripper = Pose(translation=bent.at(middle)[0])
    patch = Patch.between_pads(BAR, exact(BAR, bent.displacements), gripper, SIDE - 0.006)
    assert patch.pads == pytest.approx(middle + np.outer([-1, 1], [0, SIDE / 2, 0]), abs=0.001)


def test_bad_input_is_refused_with_its_cause(clamped):
    with pytest.raises(SteeringError, match="off the object: it is 44 mm from the surface"):
        Patch.around(BAR, [0.3, 0.02, 0.02])
    with pytest.raises(SteeringError, match="a grip overlaps the clamp"):
        holding(BAR, ROOT)
    with pytest.raises(SteeringError, match="the goal is not finite"):
        clamped.steer(Goal([0.2, np.nan, 0], POINT))
    with pytest.raises(SteeringError, match="the point to steer is off the object"):
        clamped.steer(Goal(POINT, 2 * POINT))
    with pytest.raises(SteeringError, match="the estimate is unreliable"):
        clamped.predict([0, 0, 0.01], estimate=exact(BAR, status=Status.UNRELIABLE))
    with pytest.raises(SolverError, match="buckles"):
        clamped.predict([-0.08, 0, 0])
