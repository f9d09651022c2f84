"""Grippers, frames and clouds as real drivers give them."""

import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped, TransformStamped
from sensor_msgs.msg import JointState
from std_msgs.msg import Header

from deform_estimator.core.pose import Pose
from deform_estimator.errors import ObservationError
from deform_estimator.nodes import loopback
from deform_estimator.nodes.clouds import XYZ, make_cloud, observation_cloud, read_readings
from deform_estimator.nodes.messages.conversions import pose_message, report_values
from rigs.graph import LATCHED, Tracker, transform

pytestmark = pytest.mark.ros

BODY_FROM_OPTICAL = Pose(np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]]))


def hang(graph, *links):
    tree = graph.node.create_publisher(TransformStamped, "/tf_static", LATCHED)
    for link in links:
        tree.publish(transform(*link))


@pytest.mark.usefixtures("doubles")
def test_a_robotiq_holds_by_its_joint_and_tf_also_after_the_clock_jumps_back(graph, stream):
    """The jump clears TF's buffer, and the static transforms are not sent again."""
    graph.start("estimator", gripper="robotiq_2f85", fixed_frame="base")
    tracker, joints = Tracker(graph), graph.node.create_publisher(JointState, "/joint_states", 5)
    above = np.array([[0.0, -1, 0], [-1, 0, 0], [0, 0, -1]])  # x across the bar, z down
    link = stream.frame(0).camera_from_object @ Pose(above, np.array([0.22, 0.0256, 0.18]))
    hang(graph, ("base", "camera", Pose()), ("camera", "left_robotiq_85_base_link", link))
    names = ["shoulder_pan_joint", "left_robotiq_85_left_knuckle_joint"]

    def see(header):
        joints.publish(JointState(header=header, name=names, position=[2.1, 0.37]))
        return observation_cloud(header, stream.observation(0)[0])

    for start in (1000, 5):
        graph.wait_for(
            lambda start=start: report_values(tracker.send(see, start=start)).get("held_by")
        )


def test_a_whole_arms_joints_in_place_of_an_opening_drop_only_that_gripper(graph, stream):
    graph.start("estimator")
    tracker = Tracker(graph)
    poses = graph.node.create_publisher(PoseStamped, "gripper_1/pose", 5)
    joints = graph.node.create_publisher(JointState, "gripper_1/opening", 5)

    def see(header):
        poses.publish(PoseStamped(header=header, pose=pose_message(Pose())))
        joints.publish(JointState(header=header, position=[0, -0.8, 0, -2.4, 0, 1.6, 0.8, 0, 0.0]))
        return observation_cloud(header, stream.observation(0)[0])

    graph.repeat(
        lambda: tracker.send(see),
        lambda: graph.says("estimator", "gripper_1 is left out", "no gap between pads"),
    )
    assert tracker.send(see).status[0].message in ("ok", "degraded")


@pytest.mark.parametrize("whole", [True, False])
def test_a_cloud_with_x_forward_is_refused_by_name_and_one_with_z_forward_is_not(whole):
    """The whole view of a wide camera, or only an object in its corner."""
    spread = np.random.default_rng(0).uniform(-1 if whole else 0.9, 1, (2000, 2)) * [1.0, 0.6]
    points = 0.5 * np.column_stack([spread, np.ones(len(spread))])
    points[::7] = np.nan
    header = Header(frame_id="zed_left_camera_frame")
    assert len(read_readings(make_cloud(header, XYZ, points))) == len(points)
    with pytest.raises(ObservationError, match="zed_left_camera_frame has x forward"):
        read_readings(make_cloud(header, XYZ, BODY_FROM_OPTICAL.apply(points)))


@pytest.mark.skipif(find_spec("numba") is not None, reason="numba is installed")
def test_without_numba_the_steering_node_says_what_to_install():
    command = [sys.executable, "-m", "deform_estimator.nodes.steering_node"]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert ended.returncode == 2
    assert "numba" in ended.stderr
    assert "Traceback" not in ended.stderr


def test_a_node_that_compiles_says_so_and_stops_on_ctrl_c(graph, monkeypatch, tmp_path):
    pytest.importorskip("numba")
    monkeypatch.setattr(loopback, "Popen", subprocess.Popen)  # a fork has the FEM already
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    graph.start("steering")
    graph.wait_for(lambda: graph.says("steering", "compiles the FEM"))
    assert graph.stop("steering") == [0]
    assert graph.says("steering", "stopping before the start has finished")


@pytest.mark.usefixtures("doubles")
def test_a_gazebo_camera_whose_frame_has_x_forward_is_refused_by_name(graph, stream):
    graph.start("estimator", fixed_frame="base")
    tracker, seen = Tracker(graph), stream.observation(0)[0]
    hang(graph, ("camera_link", "optical", BODY_FROM_OPTICAL), ("base", "camera_link", Pose()))
    graph.wait_for(lambda: "has x forward" in tracker.observe(seen, "camera_link")[1]["reason"])
    assert not tracker.clouds
    status, values = tracker.observe(seen, "camera_link")
    assert status == "lost"
    assert "optical_frame to optical" in values["reason"]
    graph.wait_for(lambda: tracker.observe(seen, "optical")[0] in ("ok", "degraded"))

    cloud = BODY_FROM_OPTICAL.apply(stream.observation(0)[1])
    depth = Tracker(graph, topic="surface")
    graph.node.destroy_publisher(tracker.publisher)
    depth.send(lambda header: make_cloud(header, XYZ, cloud), "optical")
    graph.wait_for(lambda: graph.says("estimator", "/surface was refused", "optical has x forward"))
