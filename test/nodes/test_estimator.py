"""The estimator node in its own process, fed by a tracker in this one."""

import shutil
import signal
import time
from dataclasses import replace

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from rclpy.qos import qos_profile_sensor_data
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import JointState, PointCloud2

from deform_estimator.core.pose import Pose
from deform_estimator.core.resources import shipped
from deform_estimator.nodes.clouds import XYZ, make_cloud, observation_cloud, read_cloud
from deform_estimator.nodes.messages.conversions import report_values
from rigs.graph import Tracker, bent, only, rmse, without_fixture

pytestmark = pytest.mark.ros


def test_a_bent_object_is_right_from_the_start_after_a_loop_and_after_a_restart(graph, stream, bar):
    seen, truth = stream.observation(bent(stream))
    graph.start("estimator")
    tracker = Tracker(graph, qos_profile_sensor_data)
    assert rmse(tracker.vertices(seen), truth) < 0.002
    cloud = tracker.clouds[-1]
    assert cloud.header.frame_id == "camera"
    assert [field.name for field in cloud.fields] == [
        *XYZ,
        "dx",
        "dy",
        "dz",
        "sigma",
        "sigma_shape",
    ]
    unloaded = stream.frame(0).camera_from_object.apply(bar.body.mesh.vertices)
    assert rmse(read_cloud(cloud, ("dx", "dy", "dz")), truth - unloaded) < 0.002

    assert rmse(tracker.vertices(stream.observation(0)[0], start=5), unloaded) < 0.002

    graph.stop("estimator", number=signal.SIGKILL)
    graph.start("estimator")
    assert rmse(tracker.vertices(seen), truth) < 0.002


def test_a_malformed_message_is_logged_and_survived(graph, stream):
    graph.start("estimator")
    tracker = Tracker(graph)
    status = tracker.send(lambda header: make_cloud(header, XYZ, np.ones((3, 3))))
    assert status.status[0].message == "lost"
    assert "no field id" in report_values(status)["reason"]
    assert graph.says("estimator", "no field id")
    assert tracker.send(lambda header: PointCloud2(header=header)).status[0].message == "lost"
    assert [tracker.observe(stream.observation(i)[0])[0] for i in range(2)][-1] == "ok"
    assert not graph.says("estimator", "Traceback")


def test_silence_is_lost_even_while_simulated_time_stands_still(graph, stream):
    health = graph.listen(DiagnosticArray, "/diagnostics")
    graph.start("estimator", use_sim_time=True, timeout=0.5)
    tracker = Tracker(graph)
    assert [tracker.observe(stream.observation(i)[0])[0] for i in range(2)][-1] == "ok"
    graph.wait_for(lambda: tracker.statuses[-1].status[0].message == "lost")
    assert "no input" in report_values(tracker.statuses[-1])["reason"]
    graph.wait_for(lambda: any("lost: no input" in each.status[0].message for each in health))
    assert not graph.call("register").success


def test_without_fixture_markers_it_is_lost_until_registered_and_remembers(graph, stream, tmp_path):
    rest, _ = without_fixture(stream, 0)
    seen, truth = without_fixture(stream, bent(stream))
    graph.start("estimator", registration=tmp_path / "registration.npz")
    tracker = Tracker(graph)
    status, values = tracker.observe(rest)
    assert (status, tracker.clouds) == ("lost", [])
    assert "no registration" in values["reason"]

    answers, ticks = [], iter(range(10**6))

    def register():
        for _ in range(10):
            tracker.observe(without_fixture(stream, next(ticks) % 15)[0])
        answers.append(graph.call("register"))

    graph.repeat(register, lambda: answers and answers[-1].success)
    assert "residual" in answers[-1].message
    graph.stop("estimator", number=signal.SIGKILL)
    graph.start("estimator", registration=tmp_path / "registration.npz")
    assert rmse(tracker.vertices(seen), truth) < 0.003


def test_the_pose_can_be_a_parameter(graph, stream):
    pose = stream.frame(0).camera_from_object
    numbers = [*pose.translation, *Rotation.from_matrix(pose.rotation).as_quat()]
    graph.start("estimator", pose=numbers)
    seen, truth = without_fixture(stream, bent(stream))
    assert rmse(Tracker(graph).vertices(seen), truth) < 0.002


def test_two_cameras_fuse_in_the_first_ones_frame(graph, stream, bar):
    seen, truth = stream.observation(bent(stream))
    fixture = seen.ids >= len(bar.markers.on_object)
    side_from_front = Pose(Rotation.from_euler("y", 0.4).as_matrix(), np.array([-0.2, 0, 0.05]))
    front = only(seen, fixture | (seen.ids % 2 == 0))
    side = only(seen, fixture | (seen.ids % 2 == 1))
    side = replace(side, positions=side_from_front.apply(side.positions))
    predicted = graph.listen(PointCloud2, "predicted_markers")
    graph.start("estimator")
    tracker = Tracker(graph)
    assert tracker.observe(front, "front")[0] == "degraded"

    def both():
        header = graph.header("front")
        tracker.publisher.publish(observation_cloud(header, front))
        header.frame_id = "side"
        tracker.publisher.publish(observation_cloud(header, side))

    def fused():
        told = predicted and predicted[-1].header.frame_id == "side"
        return told and tracker.statuses[-1].status[0].message == "ok"

    graph.repeat(both, fused)
    assert rmse(tracker.vertices(side, "side"), truth) < 0.003
    assert {cloud.header.frame_id for cloud in tracker.clouds} == {"front"}
    assert rmse(read_cloud(predicted[-1])[side.ids], side.positions) < 0.003


def test_the_parameter_frame_names_the_primary_camera(graph, stream):
    seen, truth = stream.observation(bent(stream))
    graph.start("estimator", frame="front")
    tracker = Tracker(graph)
    side = replace(seen, positions=seen.positions + np.array([0.05, 0, 0]))
    status, values = tracker.observe(side, "side")
    assert status == "lost"
    assert "primary camera 'front'" in values["reason"]
    assert rmse(tracker.vertices(seen, "front"), truth) < 0.002
    assert {cloud.header.frame_id for cloud in tracker.clouds} == {"front"}


def test_a_node_that_fell_behind_skips_to_the_newest_observation(graph, stream):
    seen, _ = stream.observation(0)
    graph.start("estimator")
    tracker = Tracker(graph, 200)
    tracker.observe(seen)
    graph.processes["estimator"].send_signal(signal.SIGSTOP)
    headers = [graph.header() for _ in range(200)]
    for header in headers:
        tracker.publisher.publish(observation_cloud(header, seen))
    graph.processes["estimator"].send_signal(signal.SIGCONT)
    graph.wait_for(lambda: any(s.header.stamp == headers[-1].stamp for s in tracker.statuses))
    assert len(tracker.statuses) < 100


def test_a_node_that_fell_behind_catches_up_with_the_gripper_before_it_estimates(graph, stream):
    seen, _ = stream.observation(0)
    poses = graph.node.create_publisher(PoseStamped, "gripper_1/pose", 20)
    openings = graph.node.create_publisher(JointState, "gripper_1/opening", 20)
    graph.start("estimator")
    tracker = Tracker(graph)
    tracker.observe(seen)
    graph.wait_for(lambda: poses.get_subscription_count() and openings.get_subscription_count())
    graph.processes["estimator"].send_signal(signal.SIGSTOP)
    for header in [graph.header() for _ in range(15)]:
        poses.publish(PoseStamped(header=header))
        openings.publish(JointState(header=header, position=[0.05]))
    tracker.publisher.publish(observation_cloud(header, seen))
    time.sleep(0.3)  # so that its timers are due too
    graph.processes["estimator"].send_signal(signal.SIGCONT)
    graph.wait_for(lambda: tracker.statuses[-1].header.stamp == header.stamp)
    assert "left out" not in graph.output("estimator")


def test_a_node_names_a_bad_model_and_starts_once_it_is_whole(graph, stream, tmp_path):
    path = tmp_path / "model.npz"
    graph.start("estimator", model=path)
    tracker = Tracker(graph)
    graph.wait_for(lambda: tracker.statuses)
    assert tracker.statuses[0].status[0].message == "lost"
    assert f"{path} does not exist" in report_values(tracker.statuses[0])["reason"]
    shutil.copy(shipped("models", "bar.npz"), path)
    assert rmse(tracker.vertices(stream.observation(0)[0]), stream.observation(0)[1]) < 0.002


def test_a_parameter_out_of_range_ends_the_node_with_a_message(graph):
    graph.start("estimator", colour_by="heat")
    assert graph.processes["estimator"].wait(timeout=120) == 2
    assert graph.says("estimator", "colour_by", "displacement, strain, uncertainty")
    assert not graph.says("estimator", "Traceback")
