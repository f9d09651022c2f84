"""Grasps among other things."""

import numpy as np
import pytest

import deform_estimator as de
from deform_estimator.core.gripper import Gripper
from deform_estimator.core.loading import Support
from deform_estimator.core.mesh import Surface
from deform_estimator.core.observation import Jaws, Picture
from deform_estimator.core.pose import Pose
from deform_estimator.errors import DeformError
from deform_estimator.grasping.planner import GraspPlanner
from deform_estimator.grasping.situation import Situation, Surroundings
from deform_estimator.meshing.box import box_mesh
from rigs import crowd
from rigs.solids import exact
from rigs.things import CAMERA
from rigs.toy import toy_model

TABLE = Support(np.array([0, 0, -1.0]), -0.5)  # straight below the camera


def test_grasps_avoid_a_neighbour_a_wall_and_a_post_that_blind_ones_hit():
    scene = de.Scene(["sponge", "sponge"], CAMERA)
    near = [CAMERA.project(crowd.centre("sponge")), None]
    shape, other = [scene.update(*frame, near=near) for frame in crowd.film()][-1]
    assert other.status.usable
    model, placed = scene.followers[0].model, shape.result.sensor_from_object
    blind = GraspPlanner(model, crowd.GRIPPER, 30).plan_in(Situation.of(shape.result, (), ()))
    assert crowd.hit(placed @ grasp.pose for grasp in blind) == {"neighbour", "wall", "post"}
    grasps = shape.grasps(GraspPlanner(model, crowd.GRIPPER, 30))
    assert crowd.hit(grasp.pose for grasp in grasps) == set()
    np.testing.assert_allclose(grasps[0].contacts.mean(axis=0), grasps[0].pose.translation)


def obstacles(depth, **more):
    """Those about a 40 mm cube on the table, by a camera of 100 x 100 pixels."""
    cube = box_mesh(np.array([-0.02, -0.02, 0.46]), np.array([0.02, 0.02, 0.5]), 30)
    picture = Picture(np.array([[200, 0, 49.5], [0, 200, 49.5], [0, 0, 1]]), depth)
    own = Surface(cube.vertices, cube.triangles)
    return Surroundings((picture,), own, Pose(), **more).points(TABLE, Gripper())


def test_a_wall_that_shows_only_its_rim_is_whole_but_a_rail_has_room_beneath():
    depth = np.full((100, 100), 0.5, np.float32)
    depth[41:59, 41:59] = 0.46
    depth[40, 41:59] = 0.48  # the smear at an outline
    assert not len(obstacles(depth))
    depth[:, 85] = 0.38
    assert obstacles(depth)[:, 2].max() < 0.4
    depth[:, 75:85] = np.nan
    assert obstacles(depth)[:, 2].max() > 0.485


def test_the_robots_own_gripper_is_no_obstacle_and_a_followed_neighbours_hidden_side_is():
    depth = np.full((100, 100), 0.5, np.float32)
    depth[45:55, 70:80] = 0.33
    assert len(obstacles(depth))
    jaws = Jaws("", Pose(translation=np.array([0.04, 0, 0.45])), 0.08)
    assert not len(obstacles(depth, grippers=[jaws]))
    box = box_mesh(np.array([0.03, 0, 0.47]), np.array([0.06, 0.03, 0.5]), 30)
    points = obstacles(depth, grippers=[jaws], others=[Surface(box.vertices, box.triangles)])
    np.testing.assert_allclose(np.ptp(points, axis=0), 0.03, atol=0.001)


def test_obstacles_that_are_no_points_are_refused():
    with pytest.raises(DeformError, match="the obstacles must be"):
        GraspPlanner(model := toy_model()).plan(exact(model), obstacles=[1, 2])
