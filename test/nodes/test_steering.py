import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("numba")

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import (
    PointStamped,
    PoseStamped,
    TransformStamped,
    TwistStamped,
    WrenchStamped,
)
from nodes.graph import LATCHED, transform
from sensor_msgs.msg import JointState, PointCloud2
from std_msgs.msg import Header
from std_srvs.srv import SetBool
from visualization_msgs.msg import Marker

from deform_estimator.core.pose import Pose
from deform_estimator.nodes.clouds import XYZ, make_cloud, read_cloud
from deform_estimator.nodes.messages.conversions import point, pose_message, report, report_values

pytestmark = pytest.mark.ros

CAMERA_FROM_OBJECT = Pose(np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0.0]]), np.array([-0.1, 0, 0.5]))
HELD, STEERED = np.array([0.244, 0.0256, 0.0256]), [0.18, 0.0256, 0.0512]


class Robot:
    """Publishes the bar at rest as an estimator would, and a gripper that holds its end."""

    def __init__(self, graph, bar, **parameters):
        graph.start("steering", **{"point": STEERED, "timeout": 30} | parameters)
        self.graph, self.status, self.opening, self.late = graph, "ok", 0.0512, 0
        self.frame, self.pose = "camera", CAMERA_FROM_OBJECT @ Pose(translation=HELD)
        self.vertices = CAMERA_FROM_OBJECT.apply(bar.body.mesh.vertices)
        self._publishers = {}
        self.twists = graph.listen(TwistStamped, "gripper_1/twist")
        self.reports = graph.listen(DiagnosticArray, "steering_status")

    def publish(self, topic, message):
        if topic not in self._publishers:
            self._publishers[topic] = self.graph.node.create_publisher(type(message), topic, 5)
        self._publishers[topic].publish(message)

    def frame_of(self, **more):
        now = self.graph.node.get_clock().now().to_msg()
        placed = PoseStamped(header=Header(stamp=now, frame_id=self.frame))
        placed.pose = pose_message(self.pose)
        self.publish("gripper_1/pose", placed)
        self.publish("gripper_1/opening", JointState(position=[self.opening / 2] * 2))
        now.sec -= self.late
        header = Header(stamp=now, frame_id="camera")
        values = {"reason": "a test says so"}
        self.publish("status", report(header, "estimate", DiagnosticStatus.OK, self.status, values))
        table = np.column_stack([self.vertices, np.zeros((len(self.vertices), 4))])
        self.publish("displacements", make_cloud(header, (*XYZ, "dx", "dy", "dz", "sigma"), table))
        for topic, message in more.items():
            self.publish(topic, message)

    def until(self, happened, **more):
        self.graph.repeat(lambda: self.frame_of(**more), happened)

    def enable(self, wish=True):
        return self.graph.call("enable_steering", SetBool.Request(data=wish), SetBool)

    def engage(self):
        """Enable steering towards a goal 30 mm above the point, and wait for motion."""
        while not self.enable().success:
            self.frame_of(goal=goal([0, 0, 0.03]))
        self.moves()

    def moves(self):
        self.twists.clear()
        self.until(lambda: self.twists and velocity(self.twists[-1]).any(), goal=goal([0, 0, 0.03]))

    def halts(self, cause, **more):
        self.reports.clear()
        self.until(lambda: any(cause in report_values(r)["reason"] for r in self.reports), **more)
        self.twists.clear()
        self.until(lambda: len(self.twists) > 7, **more)
        assert not velocity(self.twists[-1]).any()


def goal(step):
    to = point(CAMERA_FROM_OBJECT.apply(np.add(STEERED, step)))
    return PointStamped(header=Header(frame_id="camera"), point=to)


def velocity(message):
    return np.array([[v.x, v.y, v.z] for v in (message.twist.linear, message.twist.angular)])


def test_twists_flow_only_while_enabled_and_are_zero_whenever_something_is_wrong(graph, bar):
    robot = Robot(graph, bar)
    assert "no estimate" in robot.enable().message
    assert not robot.twists
    robot.engage()
    linear = velocity(robot.twists[-1])[0]
    assert linear == pytest.approx([0, -0.05, 0], abs=0.005)
    assert robot.twists[-1].header.frame_id == "camera"

    robot.status = "unreliable"
    robot.halts("the estimate is unreliable: a test says so")
    robot.status, robot.late = "ok", 60
    robot.halts("stale")
    robot.late = 0
    robot.moves()
    robot.halts("the goal is not finite", goal=goal([0, np.nan, 0]))
    robot.moves()
    robot.opening = 0.07
    robot.halts("has let go")
    robot.opening = 0.0512
    robot.moves()

    assert robot.enable(False).success
    graph.wait_for(lambda: not velocity(robot.twists[-1]).any())
    robot.twists.clear()
    health = graph.listen(DiagnosticArray, "/diagnostics")
    robot.until(lambda: len(health) > 1)
    assert not robot.twists


def test_a_gripper_in_the_robots_frame_gets_its_twist_in_that_frame(doubles, graph, bar):
    robot = Robot(graph, bar)
    robot.frame, robot.pose = "base", Pose(translation=HELD)
    tree = graph.node.create_publisher(TransformStamped, "/tf_static", LATCHED)
    tree.publish(transform("base", "camera", CAMERA_FROM_OBJECT.inverse()))
    robot.engage()
    assert robot.twists[-1].header.frame_id == "base"
    assert velocity(robot.twists[-1])[0] == pytest.approx([0, 0, 0.05], abs=0.005)


def test_a_gripper_that_tf_places_gets_its_twist_in_its_own_frame(doubles, graph, bar):
    robot = Robot(graph, bar, **{"gripper_1.frame": "hand"})
    tree = graph.node.create_publisher(TransformStamped, "/tf_static", LATCHED)
    tree.publish(transform("camera", "hand", robot.pose))
    robot.pose = Pose()  # on the topic, which is not read
    robot.engage()
    assert robot.twists[-1].header.frame_id == "hand"
    assert velocity(robot.twists[-1])[0] == pytest.approx([0, 0, 0.05], abs=0.005)


def test_a_proposed_pose_is_drawn_with_its_force_and_one_that_buckles_is_refused(graph, bar):
    robot = Robot(graph, bar)
    meshes, shapes = (
        graph.listen(Marker, "predicted_mesh"),
        graph.listen(PointCloud2, "predicted_shape"),
    )
    wrenches = graph.listen(WrenchStamped, "gripper_1/predicted_wrench")

    def proposing(step):
        pose = pose_message(CAMERA_FROM_OBJECT @ Pose(translation=HELD + step))
        return {"gripper_1/proposed_pose": PoseStamped(header=Header(frame_id="camera"), pose=pose)}

    robot.until(
        lambda: shapes and wrenches and meshes and meshes[-1].points, **proposing([0, 0, 0.01])
    )
    moves = read_cloud(shapes[-1]) - robot.vertices
    assert moves[:9] == pytest.approx(0, abs=1e-6)
    assert moves[-9:].mean(axis=0) == pytest.approx([0, -0.01, 0], abs=5e-4)
    assert len(meshes[-1].points) == 3 * len(bar.body.mesh.triangles)
    # Two pads hold the end less firmly than a guide does, and more firmly than a hinge.
    hinged = 3 * bar.body.material.young_modulus * 0.0512**4 / 12 * 0.01 / HELD[0] ** 3
    assert 2 * hinged < -wrenches[-1].wrench.force.y < 4.5 * hinged

    robot.until(lambda: graph.says("steering", "buckles"), **proposing([-0.1, 0, 0]))
    graph.wait_for(lambda: meshes[-1].action == Marker.DELETE)
    assert not robot.twists


def test_the_example_steers_the_simulated_bar_through_the_estimator(graph):
    truth = graph.listen(PointCloud2, "ground_truth")
    graph.start("simulator", live=True, observations_only=True)
    graph.start("estimator")
    robot = ["--ros-args", "-r", f"__ns:={graph.namespace}"]
    graph.start("steering", timeout=30)
    while not graph.call("enable_steering", SetBool.Request(data=True), SetBool).success:
        pass
    example = Path(__file__).resolve().parents[2] / "examples/steer_point.py"
    graph.spawn("example", [sys.executable, str(example), *robot])
    graph.wait_for(lambda: graph.processes["example"].poll() == 0)
    moved = (read_cloud(truth[-1]) - read_cloud(truth[0]))[77]
    assert moved == pytest.approx([0, -0.02, 0], abs=0.003)
