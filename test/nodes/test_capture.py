"""The capture node in its own process, with a camera and clicks from this one."""

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PointStamped
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Header

from deform_estimator.nodes.messages.conversions import point
from deform_estimator.nodes.messages.images import image_message, info_message

pytest.importorskip("trimesh")
pytestmark = pytest.mark.ros

from deform_estimator.meshing.surface import read_surface  # noqa: E402
from rigs import things  # noqa: E402


def test_a_click_on_the_object_writes_its_recipe_and_one_on_the_table_does_not(graph, tmp_path):
    eye = things.looking(0)
    block = things.solid(lambda points: things.box(points, np.array([0.04, 0.025, 0.02])))
    (images,) = things.filmed(*things.drawn([block], eye), 1)
    graph.start("capture", output=tmp_path / "bun.yaml")
    kinds = {"image": Image, "depth": Image, "camera_info": CameraInfo}
    camera = [graph.node.create_publisher(kind, topic, 2) for topic, kind in kinds.items()]
    clicks = graph.node.create_publisher(PointStamped, "/clicked_point", 2)
    scenes, statuses = graph.listen(PointCloud2, "scene"), graph.listen(DiagnosticArray, "status")

    def film():
        header = graph.header()
        messages = (
            *(image_message(header, each) for each in images),
            info_message(header, things.CAMERA),
        )
        for publisher, message in zip(camera, messages, strict=True):
            publisher.publish(message)

    def click(place, answer):
        at = point(eye.apply(np.array(place)))
        clicks.publish(PointStamped(header=Header(frame_id="camera"), point=at))
        graph.repeat(film, lambda: answer in statuses[-1].status[0].message)

    graph.repeat(film, lambda: scenes and statuses and clicks.get_subscription_count())
    assert statuses[0].header.frame_id == "camera"
    click([0.12, 0, 0], "is on the table")
    assert not list(tmp_path.glob("bun.*"))
    click([0, 0, 0.04], "wrote")
    sides = np.ptp(read_surface(tmp_path / "bun.ply").vertices, axis=0)
    assert sides == pytest.approx([80, 50, 40], abs=4)
    click([0, 0, 0.04], "adds no view")
