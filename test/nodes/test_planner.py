"""What a planner and RViz receive from the estimator node."""

import os
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from geometry_msgs.msg import PointStamped, PoseArray, WrenchStamped
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import PointCloud2
from shape_msgs.msg import Mesh
from visualization_msgs.msg import Marker, MarkerArray

from deform_estimator.core.estimate import Estimate, Status
from deform_estimator.core.mesh import Surface
from deform_estimator.core.pose import Pose
from deform_estimator.core.storage import save_model
from deform_estimator.geometry.embedding import embed
from deform_estimator.grasping.planner import Gripper
from deform_estimator.grasping.situation import Situation
from deform_estimator.nodes.base import BaseNode
from deform_estimator.nodes.clouds import XYZ, read_cloud
from deform_estimator.nodes.messages.shape import Shape
from deform_estimator.nodes.rviz.view import VIEW_PARAMETERS, RvizView
from deform_estimator.nodes.scope import Scope
from rigs.graph import Tracker, bent

pytestmark = pytest.mark.ros

TOPICS = {
    "surface_mesh": Mesh,
    "surface_points": PointCloud2,
    "grasps": PoseArray,
    "landmarks": PoseArray,
    "landmark_points": PointCloud2,
    "contact": PointStamped,
    "contact_force": WrenchStamped,
}


def listen(graph):
    return {topic: graph.listen(kind, topic) for topic, kind in TOPICS.items()}


def xyz(points):
    return np.array([(point.x, point.y, point.z) for point in points])


def nearest(points, targets):
    return np.linalg.norm(points[:, None] - targets, axis=2).min(axis=1)


def test_each_topic_carries_the_bent_shape_until_it_cannot_be_trusted(graph, stream, bar, tmp_path):
    unloaded = bar.body.mesh.vertices
    tip = int(unloaded.sum(axis=1).argmax())
    save_model(replace(bar, landmarks={"tip": tuple(unloaded[tip])}), tmp_path / "bar.npz")
    seen, truth = stream.observation(bent(stream))
    got = listen(graph)
    graph.start("estimator", model=tmp_path / "bar.npz")
    tracker = Tracker(graph)
    graph.repeat(
        lambda: tracker.observe(seen), lambda: all(got.values()) and got["grasps"][-1].poses
    )

    mesh = got["surface_mesh"][-1]
    vertices, triangles = xyz(mesh.vertices), np.array([t.vertex_indices for t in mesh.triangles])
    edges = {(t[k], t[k - 1]) for t in triangles for k in range(3)}
    assert edges == {(end, start) for start, end in edges}
    assert np.linalg.det(vertices[triangles]).sum() / 6 == pytest.approx(bar.body.mesh.volume, 0.05)
    assert nearest(vertices, truth).max() < 0.005
    names = [field.name for field in got["surface_points"][-1].fields]
    assert names == [*XYZ, "normal_x", "normal_y", "normal_z"]
    points, normals = np.hsplit(read_cloud(got["surface_points"][-1], names), 2)
    assert np.allclose(np.linalg.norm(normals, axis=1), 1, atol=1e-5)
    assert (nearest(points[::20] + 0.03 * normals[::20], truth) > 0.02).all()
    assert got["grasps"][-1].header.frame_id == "camera"
    centres = xyz(pose.position for pose in got["grasps"][-1].poses)
    inside = embed(replace(bar.body.mesh, vertices=truth), centres).weights > -1e-9
    assert inside.all()
    assert np.linalg.norm(xyz([got["landmarks"][-1].poses[0].position]) - truth[tip]) < 0.005
    graph.wait_for(lambda: tracker.clouds[-1].header == got["landmark_points"][-1].header)
    columns = (*XYZ, "sigma")
    vertex = read_cloud(tracker.clouds[-1], columns)[tip]
    assert np.allclose(read_cloud(got["landmark_points"][-1], columns), [vertex], atol=1e-6)
    assert nearest(xyz([got["contact"][-1].point]), truth) < 0.03

    scrambled = seen.positions.copy()
    scrambled[:8] += np.random.default_rng(0).normal(0, 0.03, (8, 3))
    wrong = replace(seen, positions=scrambled)
    assert tracker.observe(wrong)[0] in ("unreliable", "lost")
    graph.repeat(lambda: tracker.observe(wrong), lambda: not got["grasps"][-1].poses)
    for _ in range(3):
        tracker.observe(wrong)
    for received in got.values():
        received.clear()
    graph.repeat(lambda: tracker.observe(wrong), lambda: len(got["grasps"]) > 5)
    assert not any(grasps.poses for grasps in got.pop("grasps"))
    assert not any(got.values())
    assert not graph.call("publish_collision_object").success
    assert graph.stop("estimator") == [0]
    assert not graph.says("estimator", "Traceback")


def test_simulated_data_reaches_rviz_but_no_planner(graph, stream):
    seen, truth = stream.observation(bent(stream))
    got, notes = listen(graph), graph.listen(MarkerArray, "annotations")
    meshes, ghosts = graph.listen(Marker, "deformed_mesh"), graph.listen(Marker, "rest_mesh")
    graph.start("estimator", timeout=2)
    tracker = Tracker(graph)

    def drawn(name):
        return [marker for marker in notes[-1].markers if marker.ns == name] if notes else []

    def until(happened):
        graph.repeat(lambda: tracker.observe(seen, seen.frame), happened)

    until(lambda: meshes and ghosts and drawn("grasps"))
    assert not any(got.values())
    assert "simulated" in graph.call("publish_collision_object").message
    until(lambda: drawn("markers"))
    assert "SIMULATED" in drawn("status")[0].text
    assert len(drawn("markers")[0].points) == 8

    for marker, shape in ((meshes[-1], truth), (ghosts[-1], stream.observation(0)[1])):
        assert (marker.type, len(marker.points) % 3) == (Marker.TRIANGLE_LIST, 0)
        assert nearest(xyz(marker.points), shape).max() < 0.005
        assert (xyz([marker.scale]).tolist(), marker.pose.orientation.w) == ([[1, 1, 1]], 1)
        assert 0 < marker.lifetime.sec + marker.lifetime.nanosec / 1e9 < 1
    assert (meshes[-1].color.a, len(meshes[-1].colors)) == (1, len(meshes[-1].points))

    for quantity, accepted in (("heat", False), ("strain", True), ("uncertainty", True)):
        before = meshes[-1].colors
        change = [Parameter("colour_by", value=quantity).to_parameter_msg()]
        request = SetParameters.Request(parameters=change)
        answer = graph.call("estimator_node/set_parameters", request, SetParameters)
        assert answer.results[0].successful == accepted
        if accepted:
            until(lambda name=quantity: any(name in marker.text for marker in drawn("legend")))
            assert meshes[-1].colors != before

    graph.wait_for(lambda: "lost" in drawn("status")[0].text)
    assert not drawn("grasps")
    assert not any(got.values())


def test_a_structure_is_drawn_inside_a_translucent_object_with_a_halo_of_two_sigmas(graph, bar):
    mesh, axes = bar.body.mesh, np.vstack([np.eye(3), -np.eye(3)])
    faces = [(0, 1, 2), (1, 3, 2), (3, 4, 2), (4, 0, 2), (1, 0, 5), (3, 1, 5), (4, 3, 5), (0, 4, 5)]
    middles = mesh.vertices.mean(axis=0) + np.array([(0, 0, 0), (0.004, 0, 0)])
    balls = [Surface(middle + 0.006 * axes, np.array(faces)) for middle in middles]
    mesh = replace(mesh, structures=dict(zip(("tumour", "cyst"), balls, strict=True)))
    owner = type("Owner", (BaseNode,), {"PARAMETERS": VIEW_PARAMETERS, "start": lambda _: None})
    node = owner(graph.node)
    view = RvizView(Scope(node, replace(bar, body=replace(bar.body, mesh=mesh)), node.settings))
    organs, inner = graph.listen(Marker, "deformed_mesh"), graph.listen(Marker, "structures")
    notes = graph.listen(MarkerArray, "annotations")

    moves = np.broadcast_to([0.0, 0.02, 0.0], mesh.vertices.shape)
    lost = Estimate.lost(len(moves), len(bar.markers.on_object), "")
    sigma = np.full(len(moves), 0.0015)
    estimate = replace(
        lost, vertices=mesh.vertices + moves, displacements=moves, sigma=sigma, status=Status.OK
    )
    shape = Shape(graph.header(), Situation(estimate), Pose(translation=np.array([0, 0, 0.5])))
    graph.repeat(
        lambda: (view.draw_mesh(shape), view.annotate(shape, [], Gripper())),
        lambda: organs and notes and len({marker.ns for marker in inner}) == 2,
    )
    drawn = {marker.ns: marker for marker in inner}
    for name, radius in (("structures", 0.006), ("uncertainty", 0.006 + 2 * 0.0015)):
        expected = (middles + np.array([0, 0.02, 0.5]))[:, None] + radius * axes[np.ravel(faces)]
        assert np.allclose(xyz(drawn[name].points), expected.reshape(-1, 3))
    solid, halo = drawn["structures"].colors, drawn["uncertainty"].colors
    assert solid[0] != solid[24]
    # RViz blends a mesh with vertex colours only if those colours have an alpha under one.
    assert solid[0].a == 1 > max(halo[0].a, organs[-1].colors[0].a)
    labels = [marker.text for marker in notes[-1].markers if marker.ns == "labels"]
    assert labels == ["tumour: sigma 1.5 mm", "cyst: sigma 1.5 mm"]


def test_simulated_data_reaches_a_planner_when_asked_for(graph, stream):
    points = graph.listen(PointCloud2, "surface_points")
    graph.start("estimator", planner_outputs=True)
    tracker, seen = Tracker(graph), stream.observation(0)[0]
    graph.repeat(lambda: tracker.observe(seen, seen.frame), lambda: points)
    assert points[0].header.frame_id == seen.frame


def test_a_grasp_planner_that_dies_is_replaced_and_costs_no_estimate(graph, stream):
    grasps, seen = graph.listen(PoseArray, "grasps"), stream.observation(0)[0]
    graph.start("estimator")
    tracker, statuses = Tracker(graph), []

    def observe():
        statuses.append(tracker.observe(seen)[0])

    graph.repeat(observe, lambda: grasps and grasps[-1].poses)
    node = graph.processes["estimator"].pid
    for child in Path(f"/proc/{node}/task/{node}/children").read_text().split():
        if "spawn_main" in Path(f"/proc/{child}/cmdline").read_text():
            os.kill(int(child), signal.SIGKILL)
    graph.repeat(observe, lambda: graph.says("estimator", "process ended"), every=0)
    grasps.clear()
    graph.repeat(observe, lambda: len(grasps) > 2 and grasps[-1].poses)
    assert "lost" not in statuses
    assert not graph.says("estimator", "was refused")
