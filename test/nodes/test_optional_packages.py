"""MoveIt and tf2, against the stand-ins in doubles/optional, and the examples."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from geometry_msgs.msg import PoseArray, TransformStamped
from rclpy.duration import Duration
from rclpy.time import Time
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import String
from std_srvs.srv import SetBool

from deform_estimator.core.pose import Pose
from deform_estimator.core.storage import save_model
from deform_estimator.nodes.clouds import observation_cloud, read_cloud
from deform_estimator.nodes.estimator.collision import CollisionObject
from deform_estimator.nodes.messages.conversions import (
    checked_pose,
    pose_array,
    report_values,
)
from rigs.graph import LATCHED, Tracker, bent, rmse, transform, without_fixture

pytestmark = pytest.mark.ros

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def run_example(graph, name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    graph.spawn("example", [*command, "--ros-args", "-r", f"__ns:={graph.namespace}"])


@pytest.mark.usefixtures("doubles")
def test_moveit_gets_a_padded_object_posed_once_and_nothing_while_it_is_held(graph, stream, bar):
    seen, truth = stream.observation(bent(stream))
    graph.start("estimator", collision_period=0.001)
    tracker = Tracker(graph)
    tracker.observe(seen)
    unheard = graph.call("publish_collision_object")
    assert not unheard.success
    assert f"nobody listens on {graph.namespace}/collision_object" in unheard.message
    objects = graph.listen(String, "collision_object")
    graph.repeat(lambda: tracker.observe(seen), lambda: objects)
    sent = json.loads(objects[-1].data)
    assert (sent["frame"], sent["id"], sent["operation"]) == ("camera", "bar", 0)
    assert sent["mesh_poses"] == [[0, 0, 0, 0, 0, 0, 1]]
    placed = checked_pose(sent["pose"], "the pose").apply(np.array(sent["vertices"][0]))
    surface = truth[bar.body.mesh.surface_vertices]
    assert rmse(placed, surface) < 0.005
    assert (np.ptp(placed, axis=0) > np.ptp(surface, axis=0)).all()

    assert graph.call("hold", SetBool.Request(data=True), SetBool).success
    assert "held" in graph.call("publish_collision_object").message
    objects.clear()
    for _ in range(5):
        tracker.observe(seen)
    assert objects == []
    graph.call("hold", SetBool.Request(data=False), SetBool)
    graph.repeat(lambda: tracker.observe(seen), lambda: objects)

    assert graph.call("remove_collision_object").success
    for _ in range(5):
        tracker.observe(seen)
    graph.wait_for(lambda: json.loads(objects[-1].data)["operation"] == 1)
    assert json.loads(objects[-1].data)["id"] == "bar"
    assert "held" in graph.call("publish_collision_object").message


@pytest.mark.usefixtures("doubles")
def test_the_hand_off_sends_the_object_once_and_leaves_it_held(graph, stream):
    seen, objects = stream.observation(0)[0], graph.listen(String, "collision_object")
    graph.start("estimator")
    tracker = Tracker(graph)
    tracker.observe(seen)
    run_example(graph, "moveit_handoff.py", "echo", "grasping in")
    example = graph.processes["example"]
    graph.repeat(lambda: tracker.observe(seen), lambda: example.poll() == 0 and objects, every=0.03)
    assert graph.says("example", "grasping in camera ")
    assert "held" in graph.call("publish_collision_object").message
    assert len(objects) == 1


@pytest.mark.usefixtures("doubles")
def test_with_a_moving_camera_the_planner_gets_the_object_in_the_fixed_frame(
    graph, stream, bar, tmp_path
):
    save_model(replace(bar, landmarks={"origin": (0.0, 0.0, 0.0)}), tmp_path / "bar.npz")
    seen, truth = without_fixture(stream, bent(stream))
    home = stream.frame(0).camera_from_object
    pose = [*home.translation, *Rotation.from_matrix(home.rotation).as_quat()]
    graph.start("estimator", model=tmp_path / "bar.npz", pose=pose, fixed_frame="base")
    tracker, frames = Tracker(graph), graph.listen(TransformStamped, "/tf")
    robot = graph.node.create_publisher(TransformStamped, "/tf", 10)
    objects, points = (
        graph.listen(String, "collision_object"),
        graph.listen(PointCloud2, "surface_points"),
    )
    assert "TF does not place camera in base" in tracker.observe(seen)[1]["reason"]

    def see_from(base_from_camera):
        moved = replace(seen, positions=base_from_camera.inverse().apply(seen.positions))

        def make(header):
            """The robot reports 10 ms before and after the image, while it moves at 1 m/s."""
            for lead in (-0.01, 0.01):
                then = Time.from_msg(header.stamp) + Duration(nanoseconds=round(1e9 * lead))
                there = Pose(translation=np.array([lead, 0, 0])) @ base_from_camera
                robot.publish(transform("base", "camera", there, then.to_msg()))
            return observation_cloud(header, moved)

        answers = []
        graph.repeat(
            lambda: answers.append(tracker.send(make)),
            lambda: answers and "TF" not in report_values(answers[-1])["reason"],
        )
        stamp = answers[-1].header.stamp
        graph.wait_for(lambda: any(cloud.header.stamp == stamp for cloud in tracker.clouds))
        return base_from_camera.apply(read_cloud(tracker.clouds[-1]))

    assert rmse(see_from(Pose()), truth) < 0.002
    wrist = Pose(Rotation.from_euler("x", 0.2).as_matrix(), np.array([0.05, 0.1, 0.0]))
    assert rmse(see_from(wrist), truth) < 0.002

    stamp, name = tracker.clouds[-1].header.stamp, f"{graph.namespace[1:]}/bar"

    def sent_frames():
        return {each.child_frame_id: each for each in frames if each.header.stamp == stamp}

    graph.wait_for(lambda: {name, f"{name}/origin"} <= sent_frames().keys())
    origin = sent_frames()[f"{name}/origin"]
    at = origin.transform.translation
    assert origin.header.frame_id == "base"
    assert np.allclose([at.x, at.y, at.z], home.translation, atol=0.001)
    graph.wait_for(lambda: graph.call("publish_collision_object").success)
    graph.wait_for(lambda: objects and points and points[-1].header.stamp == stamp)
    sent = json.loads(objects[-1].data)
    assert sent["frame"] == points[-1].header.frame_id == "base"
    assert np.allclose(sent["pose"][:3], home.translation, atol=0.001)
    assert np.allclose(read_cloud(points[-1]).min(axis=0), truth.min(axis=0), atol=0.005)
    assert graph.stop("estimator") == [0]
    assert not graph.says("estimator", "Traceback")


@pytest.mark.usefixtures("doubles")
def test_the_simulated_cameras_frame_exists_in_tf_for_a_viewer_that_starts_later(graph):
    graph.start("simulator", observations_only=True, paused=True)
    graph.call("step")
    links = []
    graph.node.create_subscription(TransformStamped, "/tf_static", links.append, LATCHED)
    graph.wait_for(lambda: links)
    assert links[0].header.frame_id == "simulated_camera"


def test_the_motion_capture_example_feeds_the_estimator(graph, stream):
    seen, truth = stream.observation(bent(stream))
    poses = [Pose(translation=position) for position in seen.positions]
    poses[2] = Pose(translation=np.full(3, np.nan))
    graph.start("estimator")
    run_example(graph, "mocap_tracker.py")
    clouds, mocap = Tracker(graph).clouds, graph.node.create_publisher(PoseArray, "mocap", 1)
    graph.repeat(lambda: mocap.publish(pose_array(graph.header("room"), poses)), lambda: clouds)
    assert clouds[0].header.frame_id == "room"
    assert rmse(read_cloud(clouds[0]), truth) < 0.003
    if CollisionObject is None:
        answers = []
        graph.repeat(
            lambda: [
                mocap.publish(pose_array(graph.header("room"), poses)),
                answers.append(graph.call("publish_collision_object").message),
            ],
            lambda: any("moveit_msgs is not installed" in answer for answer in answers),
        )


def test_the_planners_client_picks_a_grasp(graph, stream):
    pytest.importorskip("sensor_msgs_py")
    graph.start("estimator")
    run_example(graph, "pick_grasp.py")
    tracker, example = Tracker(graph), graph.processes["example"]
    graph.repeat(lambda: tracker.observe(stream.observation(0)[0]), lambda: example.poll() == 0)
    assert graph.says("example", "grasp at", "m in camera")
