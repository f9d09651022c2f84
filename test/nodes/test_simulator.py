"""The simulator node's grippers and faulty stamps."""

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped, TwistStamped
from sensor_msgs.msg import CameraInfo, JointState

pytestmark = pytest.mark.ros


def test_a_live_gripper_moves_at_the_commanded_velocity(graph):
    pytest.importorskip("numba")
    graph.start("simulator", live=True, paused=True, observations_only=True)
    poses = graph.listen(PoseStamped, "gripper_1/pose")
    openings = graph.listen(JointState, "gripper_1/opening")
    twists = graph.node.create_publisher(TwistStamped, "gripper_1/twist", 1)
    twist = TwistStamped()
    twist.header.frame_id, twist.twist.linear.y = "simulated_camera", 0.03

    def command():
        twists.publish(twist)
        graph.call("step")

    def steps():
        places = [[getattr(p.pose.position, axis) for axis in "xyz"] for p in poses]
        return np.diff(np.reshape(places, (-1, 3)), axis=0)

    graph.repeat(command, lambda: openings and np.count_nonzero(steps()[:, 1]) >= 3)
    np.testing.assert_allclose(steps()[-1], [0, 0.03 / 30, 0], atol=1e-9)
    assert openings[-1].position[0] == pytest.approx(0.0512)
    twist.header.frame_id = "base"
    graph.repeat(command, lambda: graph.says("simulator", "frame base"))


def test_a_stuck_camera_repeats_its_stamp_while_the_robot_s_go_on(graph):
    settings = {"stamps": "repeated", "set": "fault_start=0.1 passing=false"}
    graph.start("simulator", width=64, height=64, **settings)
    infos = graph.listen(CameraInfo, "camera_info")
    poses = graph.listen(PoseStamped, "gripper_1/pose")
    graph.wait_for(lambda: min(len(infos), len(poses)) > 8)
    assert infos[-1].header.stamp == infos[-3].header.stamp
    assert poses[-1].header.stamp != poses[-2].header.stamp
