import signal
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("numba")

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import (
    PoseStamped,
    Wrench,
    WrenchStamped,
)
from rclpy.time import Time
from sensor_msgs.msg import JointState, PointCloud2
from std_msgs.msg import Float64MultiArray, Header
from std_srvs.srv import SetBool
from visualization_msgs.msg import Marker

from deform_estimator.core.loading import Support
from deform_estimator.core.pose import Pose
from deform_estimator.nodes.clouds import read_cloud
from deform_estimator.nodes.messages.conversions import (
    pose_message,
    report_values,
    vector,
)
from rigs.robot import CAMERA_FROM_OBJECT, HELD, STEERED, Robot, goal, heading, velocity

pytestmark = pytest.mark.ros


def test_twists_flow_only_while_enabled_and_a_stop_holds_until_enabled_again(graph, bar):
    robot = Robot(graph, bar)
    assert "no estimate" in robot.enable().message
    closed, robot.opening = robot.opening, 0.07
    robot.until(lambda: "it is open by 70 mm" in robot.enable().message)
    assert not robot.twists
    robot.opening = closed
    robot.engage()
    assert heading(robot.twists[-1]) == pytest.approx([0, -1, 0], abs=0.1)
    assert robot.twists[-1].header.frame_id == "camera"

    for cause, refused in (
        ("the goal is not finite", goal([0, np.nan, 0])),
        ("the goal is too far: 30 m", goal([0, 0, 30])),
        ("placing nowhere in camera", goal([0, 0, 0.03], frame_id="nowhere")),
        ("it is stale", goal([0, 0, 0.03], stamp=Time(seconds=1000).to_msg())),
    ):
        robot.halts(cause, goal=refused)
        assert robot.says("waiting", "state")
    assert robot.moves()

    for name, wrong, cause in (
        ("status", "lost", "the estimate is lost: a test says so; enable"),
        ("late", 60, "the estimate is stale"),
        ("opening", 0.07, "has let go"),
        ("opening", 0.0, "have shut"),
    ):
        right = getattr(robot, name)
        setattr(robot, name, wrong)
        robot.halts(cause)
        setattr(robot, name, right)
        robot.stays_stopped()

    pulled = WrenchStamped(wrench=Wrench(force=vector([0, 60, 0])))
    robot.halts("the measured wrench puts 60 N", **{"gripper_1/wrench": pulled})
    robot.always["gripper_1/wrench"] = WrenchStamped()
    robot.stays_stopped()

    stiffer = Float64MultiArray(data=[1.3 * bar.body.material.young_modulus, 1e5])
    robot.halts("the object is stiffer", modulus=stiffer)
    robot.stays_stopped()

    assert robot.enable(False).success
    graph.wait_for(lambda: not velocity(robot.twists[-1]).any())
    health = graph.listen(DiagnosticArray, "/diagnostics")
    robot.until(lambda: health)
    robot.twists.clear()
    robot.until(lambda: len(health) > 1, goal=goal([0, 0, 0.03]))
    assert not robot.twists


def test_a_wrench_that_is_named_but_never_comes_keeps_the_robot_still(graph, bar):
    robot = Robot(graph, bar, remap=["gripper_1/wrench:=wrist"])
    robot.until(lambda: robot.enable().success)
    robot.halts(f"no wrench has arrived on {graph.namespace}/wrist", goal=goal([0, 0, 0.03]))
    assert not any(velocity(twist).any() for twist in robot.twists)
    robot.always["wrist"] = WrenchStamped()
    robot.engage()


def test_zeros_go_out_while_the_fem_is_busy_and_its_late_twist_is_dropped(graph, bar, tmp_path):
    robot = Robot(graph, bar, busy=(busy := tmp_path / "busy"))
    robot.engage()
    busy.touch()
    robot.until(lambda: not velocity(robot.twists[-1]).any())
    robot.twists.clear()
    robot.opening = 0.07
    robot.until(lambda: len(robot.twists) > 10)
    busy.unlink()
    robot.until(lambda: robot.says("stopped", "state"))
    assert not any(velocity(twist).any() for twist in robot.twists)


def test_a_jump_of_the_clock_stops_and_so_does_a_clock_that_stands_with_the_estimator(graph, bar):
    robot = Robot(graph, bar, use_sim_time=True, timeout=2)
    robot.clock = 100.0
    robot.engage()
    robot.clock += 600
    robot.halts("the clock has jumped by 600")
    robot.stays_stopped()
    graph.wait_for(lambda: robot.says("the estimate is stale") and robot.says("stopped", "state"))
    robot.stays_stopped()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_last_twist_of_a_node_that_is_ended_is_zero(graph, bar, number):
    robot = Robot(graph, bar)
    robot.engage()
    assert graph.stop("steering", number=number) == [0]
    graph.wait_for(lambda: not velocity(robot.twists[-1]).any())


def test_a_goal_in_a_wrist_cameras_frame_stays_where_it_was_at_its_stamp(doubles, graph, bar):
    """Camera and gripper are reported apart here, so that only the camera rises by 15 mm."""
    robot, markers = Robot(graph, bar), graph.listen(Marker, "goal_marker")
    robot.frame, robot.pose = "base", Pose(translation=HELD)
    robot.link(("base", "camera", CAMERA_FROM_OBJECT.inverse()))
    robot.engage()
    assert robot.twists[-1].header.frame_id == "base"
    assert heading(robot.twists[-1]) == pytest.approx([0, 0, 1], abs=0.1)

    risen = Pose(translation=np.array([0, 0, 0.015])) @ CAMERA_FROM_OBJECT.inverse()
    robot.link(("base", "camera", risen))
    robot.vertices = risen.inverse().apply(bar.body.mesh.vertices)
    robot.twists.clear()
    robot.until(lambda: len(robot.twists) > 20 and markers, goal=goal([0, 0, 0.03]))
    assert markers[-1].header.frame_id == "base"
    assert markers[-1].points[0].z == pytest.approx(STEERED[2] + 0.03)
    assert float(report_values(robot.reports[-1])["miss_mm"]) == pytest.approx(30, abs=0.1)


def test_a_gripper_that_tf_places_gets_its_twist_in_its_own_frame(doubles, graph, bar):
    robot = Robot(graph, bar, **{"gripper_1.frame": "hand"})
    robot.link(("camera", "hand", robot.pose))
    robot.pose = Pose()  # on the topic, which is not read
    robot.engage()
    assert robot.twists[-1].header.frame_id == "hand"
    assert heading(robot.twists[-1]) == pytest.approx([0, 0, 1], abs=0.1)


def test_a_panda_is_read_from_its_joints_steered_at_its_tip_link_and_kept_off_the_table(
    doubles, graph, bar
):
    """The hand comes from above, and the flange lies 50 mm above the hand's own frame."""
    options = {"gripper": "franka_hand", "gripper_1.tip_link": "flange", "speed": 0.05}
    robot = Robot(graph, bar, **options)
    hand = Pose(np.diag([1.0, -1, -1]), HELD + np.array([0, 0, 0.1034]))
    robot.link(
        ("camera", "panda_hand", CAMERA_FROM_OBJECT @ hand),
        ("panda_hand", "flange", Pose(translation=np.array([0, 0, -0.05]))),
    )
    names = ["panda_joint1", "panda_finger_joint1", "panda_finger_joint2"]
    robot.always["/joint_states"] = JointState(name=names, position=[1.2, 0.0256, 0.0256])
    robot.engage()
    linear, angular = velocity(robot.twists[-1])
    at_pads = linear + np.cross(angular, [0, 0, 0.1534])
    assert robot.twists[-1].header.frame_id == "flange"
    assert abs(np.cross(angular, [0, 0, 0.1534])[0]) > 0.2 * np.linalg.norm(at_pads)
    assert at_pads / np.linalg.norm(at_pads) == pytest.approx([0, 0, -1], abs=0.1)
    robot.halts("commanded but not moving")

    table = Support(np.array([0, 0, 1.0])).moved(CAMERA_FROM_OBJECT)
    robot.values["table"] = " ".join(map(str, (*table.up, table.height)))
    robot.engage([0, 0, -0.03])
    robot.until(lambda: robot.says("table", "limit"))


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

    force = wrenches[-1].wrench.force.y
    stiffer = Float64MultiArray(data=[3 * bar.body.material.young_modulus, 0.0])
    robot.until(
        lambda: wrenches[-1].wrench.force.y == pytest.approx(3 * force, rel=0.01),
        modulus=stiffer,
        **proposing([0, 0, 0.01]),
    )

    table = Support(np.array([0, 0, 1.0])).moved(CAMERA_FROM_OBJECT)
    robot.until(lambda: wrenches[-1].wrench.force.y > 0, **proposing([0, 0, -0.002]))
    alone = wrenches[-1].wrench.force.y
    robot.values["table"] = " ".join(map(str, (*table.up, table.height)))
    robot.until(lambda: wrenches[-1].wrench.force.y > 10 * alone, **proposing([0, 0, -0.002]))
    del robot.values["table"]

    robot.until(lambda: graph.says("steering", "buckles"), **proposing([-0.1, 0, 0]))
    graph.wait_for(lambda: meshes[-1].action == Marker.DELETE)
    assert meshes[-1].header.frame_id == "camera"  # or RViz would drop it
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
    graph.wait_for(lambda: truth)
    graph.spawn("example", [sys.executable, str(example), *robot])
    graph.wait_for(lambda: graph.processes["example"].poll() == 0)
    moved = (read_cloud(truth[-1]) - read_cloud(truth[0]))[77]
    assert moved == pytest.approx([0, -0.02, 0], abs=0.003)
