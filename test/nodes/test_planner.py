"""What a planner and RViz receive from the estimator node."""

from dataclasses import replace

import numpy as np
import pytest
from geometry_msgs.msg import PointStamped, PoseArray, WrenchStamped
from nodes.graph import Tracker, bent
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import PointCloud2
from shape_msgs.msg import Mesh
from visualization_msgs.msg import Marker, MarkerArray

from deform_estimator.core.storage import save_model
from deform_estimator.geometry.embedding import embed
from deform_estimator.nodes.clouds import XYZ, read_cloud

pytestmark = pytest.mark.ros

TOPICS = {
    "surface_mesh": Mesh,
    "surface_points": PointCloud2,
    "grasps": PoseArray,
    "landmarks": PoseArray,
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


def test_simulated_data_reaches_a_planner_when_asked_for(graph, stream):
    points = graph.listen(PointCloud2, "surface_points")
    graph.start("estimator", planner_outputs=True)
    tracker, seen = Tracker(graph), stream.observation(0)[0]
    graph.repeat(lambda: tracker.observe(seen, seen.frame), lambda: points)
    assert points[0].header.frame_id == seen.frame
