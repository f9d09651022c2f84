from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from deform_estimator.core.estimate import Estimate, Status
from deform_estimator.core.loading import Support
from deform_estimator.core.mesh import TetMesh
from deform_estimator.core.pose import Pose
from deform_estimator.errors import DeformError
from deform_estimator.geometry.embedding import embed
from deform_estimator.grasping.obstacles import above
from deform_estimator.grasping.planner import GraspPlanner, Gripper
from deform_estimator.grasping.surface import PlannerSurface
from rigs.solids import block, carved, exact, model_of
from rigs.toy import LENGTH, SIDE, bend, toy_model

MODEL = toy_model()
UNLOADED = MODEL.body.mesh.vertices


def gripper_points(gripper):
    """A lattice that fills both open fingers and the palm, in the grasp's frame."""
    half, tip = gripper.opening / 2, gripper.finger_width / 2
    outer, palm = half + gripper.finger_thickness, tip - gripper.finger_length
    boxes = [
        ((-tip, half, palm), (tip, outer, tip)),
        ((-tip, -outer, palm), (tip, -half, tip)),
        (
            (-gripper.palm_width / 2, -outer, palm - gripper.palm_depth),
            (gripper.palm_width / 2, outer, palm),
        ),
    ]
    return np.array([p for box in boxes for p in product(*np.linspace(*box, 5).T)])


def inside(model, estimate, points):
    mesh = TetMesh(estimate.vertices, model.body.mesh.tets)
    return (embed(mesh, points).weights > -1e-9).all(axis=1)


def test_grasps_on_the_straight_bar_join_opposite_faces():
    grasps = GraspPlanner(MODEL).plan(exact(MODEL))
    assert len(grasps) == 10
    for grasp in grasps:
        x, y, z = grasp.pose.rotation.T
        assert grasp.width == pytest.approx(SIDE)
        assert np.abs(y[1:]).max() == pytest.approx(1)
        assert np.cross(x, y) == pytest.approx(z)
        ends = [[0, -SIDE / 2, 0], [0, SIDE / 2, 0]]
        assert grasp.pose.apply(np.array(ends)) == pytest.approx(grasp.contacts)
        assert grasp.contacts[:, 0].min() > 0.035


@pytest.mark.parametrize("heading", [0.0, 0.8, 4.0])
def test_the_gripper_stays_outside_the_bent_bar(heading):
    estimate = exact(MODEL, bend(UNLOADED, 0.9, heading))
    grasps = GraspPlanner(MODEL).plan(estimate)
    assert len(grasps) == 10
    for grasp in grasps:
        assert not inside(MODEL, estimate, grasp.pose.apply(gripper_points(Gripper()))).any()
        assert inside(MODEL, estimate, grasp.pose.translation[None]).all()


def test_a_prong_is_not_grasped_where_the_other_has_bent_into_the_way():
    fork = carved((0.3, 0.12, 0.03), lambda x, y, z: (x < 0.05) | (np.abs(y - 0.06) > 0.036))
    x, y, _ = fork.body.mesh.vertices.T
    closed = np.outer(-0.06 * np.clip((x - 0.05) / 0.1, 0, 1) * (y > 0.06), [0, 1, 0])
    planner = GraspPlanner(fork, count=40)
    apart = planner.plan(exact(fork))
    assert any(abs(g.pose.rotation[1, 1]) > 0.9 and g.contacts[0, 0] > 0.2 for g in apart)
    estimate = exact(fork, closed)
    grasps = planner.plan(estimate)
    assert grasps
    for grasp in grasps:
        assert not inside(fork, estimate, grasp.pose.apply(gripper_points(Gripper()))).any()


def test_a_wedge_is_grasped_only_with_enough_friction():
    x, y, z = UNLOADED.T
    thickness = 0.004 + 2 * np.tan(np.radians(20)) * y
    wedge = np.column_stack([x, 2 * y, (z / SIDE - 0.5) * (2 * thickness - 0.004)])
    model = model_of(TetMesh(wedge, MODEL.body.mesh.tets))
    for friction, holds in ((np.tan(np.radians(18)), False), (np.tan(np.radians(25)), True)):
        grasps = GraspPlanner(model, Gripper(friction=friction)).plan(exact(model))
        assert bool(grasps) == holds
    assert np.abs(grasps[0].pose.rotation[2, 1]) == pytest.approx(1, abs=0.01)


def test_an_object_wider_than_the_opening_has_no_grasp():
    assert GraspPlanner(MODEL, Gripper(opening=0.05)).plan(exact(MODEL)) == []


def test_the_best_grasp_is_where_the_estimate_is_surest():
    sigma = 0.004 * (1 - UNLOADED[:, 0] / LENGTH)
    assert GraspPlanner(MODEL).plan(exact(MODEL, sigma=sigma))[0].contacts[:, 0].min() > 0.23


def test_uncertainty_beyond_the_fingers_room_leaves_no_grasp():
    assert GraspPlanner(MODEL).plan(exact(MODEL, sigma=0.01)) == []


def test_noise_leaves_the_order_unchanged():
    planner, random = GraspPlanner(MODEL), np.random.default_rng(0)
    bent = bend(UNLOADED, 0.4, 1.0)
    frames = [planner.plan(exact(MODEL, random.normal(bent, 1e-4), 5e-4)) for _ in range(30)]
    centres = np.array([[grasp.pose.translation for grasp in frame] for frame in frames])
    approaches = np.array([[grasp.pose.rotation[:, 2] for grasp in frame] for frame in frames])
    assert np.ptp(centres, axis=0).max() < 0.001
    assert np.ptp(approaches, axis=0).max() < 0.1


def test_a_clearly_better_grasp_overtakes():
    planner, along = GraspPlanner(MODEL), UNLOADED[:, 0] / LENGTH
    assert planner.plan(exact(MODEL, sigma=0.004 * along))[0].contacts[0, 0] < 0.07
    assert planner.plan(exact(MODEL, sigma=0.004 * (1 - along)))[0].contacts[0, 0] > 0.2


def test_an_estimate_that_cannot_be_trusted_has_no_grasp():
    planner = GraspPlanner(MODEL)
    assert planner.plan(exact(MODEL, status=Status.DEGRADED))
    assert planner.plan(exact(MODEL, status=Status.UNRELIABLE)) == []
    assert planner.plan(Estimate.lost(99, 8, "no marker")) == []


@pytest.mark.parametrize("fault", [{"opening": 0}, {"friction": np.nan}, {"finger_length": 0.005}])
def test_an_impossible_gripper_is_refused_by_name(fault):
    with pytest.raises(DeformError, match=next(iter(fault))):
        replace(Gripper(), **fault)


def lowest(grasps):
    return min(grasp.pose.apply(gripper_points(Gripper()))[:, 2].min() for grasp in grasps)


@pytest.mark.parametrize("side", [0.025, 0.04])
def test_a_block_on_its_base_is_grasped_without_going_through_the_base(side):
    model = block((side, side, side), on_base=True)
    grasps = GraspPlanner(model).plan(exact(model, sigma=0.0005))
    assert grasps
    assert lowest(grasps) > 0


def test_a_stated_clamp_clearance_is_kept_even_where_it_leaves_no_grasp():
    model = block((0.04, 0.04, 0.04), on_base=True)
    assert GraspPlanner(model, Gripper(clamp_clearance=0.045)).plan(exact(model)) == []


def test_a_free_block_is_grasped_near_its_middle_and_never_through_the_table():
    model = block((0.12, 0.08, 0.04))
    planner, estimate = GraspPlanner(model), exact(model, sigma=0.001)
    assert lowest(planner.plan(estimate)) < 0
    grasps = planner.plan(estimate, Support(np.array([0.0, 0.0, 1.0])))
    assert len(grasps) >= 3
    assert lowest(grasps) > 0
    assert GraspPlanner(model).plan(estimate)[0].pose.translation[0] == pytest.approx(
        0.06, abs=0.01
    )


def test_a_table_seen_by_a_camera_is_the_same_plane_in_the_objects_frame():
    pose = Pose(Rotation.from_rotvec([0.3, -1.0, 0.5]).as_matrix(), np.array([0.1, -0.2, 0.6]))
    table = Support(np.array([0, 0, 1.0]), 0.02).moved(pose)
    points = np.array([[0, 0, 0.02], [1, 2, 0.02], [3, -1, 0.52]])
    assert pose.apply(points) @ table.up - table.height == pytest.approx([0, 0, 0.5])


def test_no_grasp_goes_through_a_gripper_that_holds_the_object():
    model = block((0.2, 0.04, 0.04))
    planner, estimate = GraspPlanner(model), exact(model)
    held = planner.plan(estimate)[0]
    theirs = held.pose.apply(gripper_points(Gripper()))
    grasps = planner.plan(estimate, holders=[(held.pose, Gripper().opening)])
    assert len(grasps) >= 5
    for grasp in grasps:
        local = grasp.pose.inverse().apply(theirs)
        for box in np.split(gripper_points(Gripper()), 3):
            assert not ((local > box.min(axis=0)) & (local < box.max(axis=0))).all(axis=1).any()


def test_a_guessed_side_leaves_the_margin_above_the_table_as_it_is():
    model, table = block((0.05, 0.05, 0.04), vertices=400), Support(np.array([0, 0, 1.0]))
    skin = PlannerSurface(model).unloaded
    skin = replace(skin, deviations=np.full(len(skin.vertices), 0.005))
    model = replace(model, body=replace(model.body, mesh=replace(model.body.mesh, skin=skin)))
    grasps = GraspPlanner(model, count=30).plan(exact(model, sigma=0.004), table)
    heights = [above(table, Gripper(), g.pose.translation, g.pose.rotation[None]) for g in grasps]
    assert min(heights) > 0.008


def test_grasps_keep_off_a_guessed_side_and_the_padded_surface_covers_it():
    model = block((0.05, 0.05, 0.04), vertices=400)
    mesh = model.body.mesh
    skin = PlannerSurface(model).unloaded
    guessed = skin.vertices[:, 1] > 0.049
    skin = replace(skin, deviations=np.where(guessed, 0.008, 0.0005))
    model = replace(model, body=replace(model.body, mesh=replace(mesh, skin=skin)))
    estimate, table = exact(model, sigma=0.0005), Support(np.array([0, 0, 1.0]))
    grasps = GraspPlanner(model, count=2).plan(estimate, table)
    assert [abs(grasp.pose.rotation[0, 1]) for grasp in grasps] == pytest.approx([1] * 2, abs=0.01)
    padded = PlannerSurface(model).mesh(estimate, padded=True).vertices
    assert padded[guessed, 1].min() > 0.05 + 0.0159
