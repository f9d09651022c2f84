"""Several objects in one vision node and one estimator node."""

from itertools import product

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseArray
from nodes.test_markerless import readings
from sensor_msgs.msg import CameraInfo, Image, PointCloud2

from deform_estimator.nodes.clouds import XYZ, make_cloud, read_cloud
from deform_estimator.nodes.messages.conversions import read_pose, report_values
from deform_estimator.nodes.messages.images import image_message, info_message
from deform_estimator.simulation.stream import MockStream
from rigs import crowd
from rigs.graph import Tracker
from rigs.things import CAMERA

pytestmark = pytest.mark.ros


class Camera:
    """Films the crowd at 30 Hz by its stamps, a frame each time that it is asked to."""

    def __init__(self, graph, name="camera"):
        self._graph, self._name, self._sent = graph, name, 0
        kinds = {"camera_info": CameraInfo, "depth": Image, "image": Image}
        self._publishers = [graph.node.create_publisher(k, t, 2) for t, k in kinds.items()]

    def send(self):
        header, self._sent = self._graph.header(self._name), self._sent + 1
        colour, depth = crowd.film()[self._sent % 4]
        messages = (
            info_message(header, CAMERA),
            *(image_message(header, x) for x in (depth, colour)),
        )
        for publisher, message in zip(self._publishers, messages, strict=True):
            publisher.publish(message)
        return header


def middle(clouds):
    return read_cloud(clouds[-1]).mean(axis=0)


def test_two_of_one_model_have_a_namespace_each_and_grasps_that_avoid_all_else(graph):
    models, names = ["sponge", "sponge"], ("sponge", "sponge_2")
    shapes = [graph.listen(PointCloud2, f"{name}/displacements") for name in names]
    grasps = [graph.listen(PoseArray, f"{name}/grasps") for name in names]
    overlays = graph.listen(Image, "overlay")
    sizes = {f"gripper.{size}": getattr(crowd.GRIPPER, size) for size in ("opening", "palm_length")}
    graph.start("estimator", model=models, soft_grasps=False, grasp_count=30, **sizes)
    graph.start("vision", model=models)
    camera = Camera(graph)
    graph.repeat(camera.send, lambda: min(map(len, shapes + grasps)) > 3 and overlays)
    first = np.linalg.norm(middle(shapes[1]) - crowd.centre("sponge")) < 0.04
    for index, name in zip((first, not first), ("sponge", "neighbour"), strict=True):
        for count in range(len(shapes[int(index)])):
            place = middle(shapes[int(index)][: count + 1])
            np.testing.assert_allclose(place, crowd.centre(name), atol=0.004)
    poses = [read_pose(pose, "grasps") for pose in grasps[int(first)][-1].poses]
    assert crowd.hit(poses) == set()
    assert graph.node.count_publishers("displacements") == 0
    assert graph.stop("vision", "estimator") == [0, 0]
    assert not any(graph.says(name, "Traceback") for name in ("vision", "estimator"))


@pytest.mark.parametrize("name", ["sponge", "neighbour"])
def test_a_mask_chooses_between_two_alike(graph, name):
    shapes, masks = (
        graph.listen(PointCloud2, "displacements"),
        graph.node.create_publisher(Image, "mask", 2),
    )
    pictures, cues = (graph.listen(PointCloud2, f"own_{topic}") for topic in ("picture", "cues"))
    low, high = crowd.BOXES[name]
    rows, columns = np.indices((480, 640))
    points = CAMERA.rays(np.dstack([columns, rows])) * crowd.film()[0][1][..., None] / 1000
    points = crowd.CAMERA_FROM_WORLD.inverse().apply(points)
    mask = ((points > np.add(low, [-0.003, -0.003, 0.003])) & (points < np.add(high, 0.003))).all(2)
    graph.start("vision", model="sponge", remap=["picture:=own_picture", "cues:=own_cues"])
    graph.start("estimator", model="sponge")
    camera = Camera(graph)

    def film():
        masks.publish(image_message(graph.header(), np.dstack([mask] * 3).astype(np.uint8)))
        camera.send()

    def masked():
        pairs = product(pictures, cues)
        return [(p, c) for p, c in pairs if p.header == c.header and p.data[7] < 255]

    # An image may overtake its mask, so the estimator gets only a picture that has one.
    graph.repeat(film, masked)
    clouds = dict(zip(("picture", "cues"), masked()[0], strict=True))
    publishers = {topic: graph.node.create_publisher(PointCloud2, topic, 2) for topic in clouds}

    def forward():
        header = graph.header()
        for topic, cloud in clouds.items():
            cloud.header = header
            publishers[topic].publish(cloud)

    graph.repeat(forward, lambda: shapes)
    np.testing.assert_allclose(middle(shapes), crowd.centre(name), atol=0.004)


def test_frames_of_a_followed_object_overtake_the_search_for_one_that_is_absent(graph):
    models, order = ["sponge", "liver"], []
    for name in models:
        graph.node.create_subscription(
            DiagnosticArray,
            f"{name}/status",
            lambda said, name=name: order.append((name, said)),
            50,
        )
    graph.start("estimator", model=models)
    graph.start("vision", model=models)

    def overtaken():
        """Whether a search has answered after the sponge had two later frames."""
        newest = []
        for name, said in order:
            stamp = said.header.stamp.sec + said.header.stamp.nanosec / 1e9
            if name == "sponge" and said.status[0].message in ("ok", "degraded"):
                newest.append(stamp)
            elif name == "liver" and newest and newest[0] < stamp < np.sort([0, *newest])[-2]:
                return True
        return False

    camera, shapes = Camera(graph), graph.listen(PointCloud2, "sponge/displacements")
    graph.repeat(camera.send, lambda: shapes, every=0.3)
    graph.repeat(camera.send, overtaken, every=1 / 30)


def test_a_second_camera_searches_beside_the_first_and_joins_once_it_finds_the_object(
    graph, sponge
):
    (shown, truth), tracker = readings(MockStream(sponge), 0), Tracker(graph, topic="surface")
    graph.start("estimator", model="sponge")
    assert tracker.send(lambda header: make_cloud(header, XYZ, shown)).status[0].message == "ok"
    tracker.statuses.clear()
    asked = []

    def send(points):
        tracker.publisher.publish(make_cloud(side := graph.header("side"), XYZ, points))
        tracker.publisher.publish(make_cloud(graph.header(), XYZ, shown))
        asked.append(side.stamp)

    def answered():
        return any(cloud.header.stamp in asked for cloud in tracker.clouds)

    empty = shown[np.linalg.norm(shown - truth.mean(axis=0), axis=1) > 0.1]
    graph.repeat(lambda: send(empty), lambda: graph.says("estimator", "'side' has not found"))
    assert not answered()
    graph.repeat(lambda: send(shown), answered)
    np.testing.assert_allclose(middle(tracker.clouds), truth.mean(axis=0), atol=0.002)
    assert "lost" not in {status.status[0].message for status in tracker.statuses}


def test_a_parameter_of_one_object_must_name_it(graph):
    statuses = graph.listen(DiagnosticArray, "status")
    graph.start("estimator", model=["sponge", "bar"], object_name="part")
    graph.wait_for(lambda: statuses)
    assert "set sponge.object_name or bar.object_name" in report_values(statuses[0])["reason"]
