"""The vision node in its own process, fed by cameras of every habit in this one."""

import signal
import struct

import cv2
import numpy as np
import pytest
from geometry_msgs.msg import TransformStamped
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from std_msgs.msg import Header

from deform_estimator.core.pose import Pose
from deform_estimator.nodes.clouds import read_observation
from deform_estimator.nodes.messages.images import image_message, info_message
from deform_estimator.optics.camera import Camera as Pinhole
from deform_estimator.simulation.stream import MockStream, StreamSettings
from rigs.graph import LATCHED, transform

pytestmark = pytest.mark.ros

# Independent noise averages out under a tag, so an error of 2 mm would be the node's own.
UNBIASED = {"stereo": False, "depth_noise": 0.001}


@pytest.fixture(scope="module")
def stream(bar):
    return MockStream(bar, StreamSettings(**UNBIASED))


class Camera:
    def __init__(
        self,
        graph,
        stream,
        qos=2,
        kind=Image,
        topics=("image", "depth"),
        info_qos=None,
        info="camera_info",
    ):
        self.graph, self.frame = graph, stream.frame(0)
        self.publishers = [graph.node.create_publisher(kind, topic, qos) for topic in topics]
        self.calibration = graph.node.create_publisher(CameraInfo, info, info_qos or qos)
        self.info = info_message(Header(frame_id="camera"), stream.camera)
        self.messages = [image_message(Header(), p) for p in (self.frame.image, self.frame.depth)]
        self.received = graph.listen(PointCloud2, "observations")
        self.depth_frame, self.start, self.stamps = "camera", 1000, []

    def send(self):
        header = self.graph.header(start=self.start)
        self.stamps.append(header.stamp)
        if self.info is not None:
            self.calibration.publish(self.info)
        late = Header(frame_id=self.depth_frame)
        late.stamp.sec, late.stamp.nanosec = divmod(
            header.stamp.sec * 10**9 + header.stamp.nanosec + 5_000_000, 10**9
        )
        self.messages[0].header, self.messages[1].header = header, late
        for publisher, message in reversed(list(zip(self.publishers, self.messages, strict=False))):
            publisher.publish(message)

    def assert_markers_found(self, depth=True):
        """Only the depth brings a marker's deviation along its ray under 3 mm."""

        def found():
            fresh = self.received and self.received[-1].header.stamp in self.stamps
            return fresh and (
                not depth or read_observation(self.received[-1]).sigma_along.max() < 0.003
            )

        self.stamps.clear()
        self.graph.repeat(self.send, found)
        seen = read_observation(self.received[-1])
        assert seen.frame == "camera"
        assert seen.ids.tolist() == np.flatnonzero(~self.frame.hidden).tolist()
        truth = self.frame.markers[seen.ids]
        assert np.abs(seen.positions / seen.positions[:, 2:] - truth / truth[:, 2:]).max() < 0.001
        assert not depth or np.abs(seen.positions - truth).max() < 0.002

    def assert_told(self, *words):
        self.graph.repeat(self.send, lambda: self.graph.says("vision", *words))

    def unplug(self):
        for publisher in (*self.publishers, self.calibration):
            self.graph.node.destroy_publisher(publisher)


def test_reliable_and_best_effort_cameras_deliver_also_after_a_loop_or_a_restart(graph, stream):
    graph.start("vision")
    for qos in (2, qos_profile_sensor_data):
        camera = Camera(graph, stream, qos)
        camera.assert_markers_found()
        camera.start = 5
        camera.assert_markers_found()
        camera.unplug()
    graph.stop("vision", number=signal.SIGKILL)
    graph.start("vision")
    Camera(graph, stream).assert_markers_found()


@pytest.mark.parametrize(
    "topics", [("image", "depth"), ("image/compressed", "depth/compressedDepth")]
)
def test_compressed_topics_give_the_same_markers(graph, stream, topics):
    graph.start("vision")
    graph.wait_for(lambda: graph.node.count_subscribers("image"))
    camera = Camera(graph, stream, kind=CompressedImage, topics=topics)
    camera.messages = [
        CompressedImage(
            format="rgb8; jpeg compressed bgr8",
            data=cv2.imencode(".jpg", camera.frame.image)[1].tobytes(),
        ),
        CompressedImage(
            format="16UC1; compressedDepth png",
            data=struct.pack("iff", 0, 0, 0)
            + cv2.imencode(".png", camera.frame.depth)[1].tobytes(),
        ),
    ]
    camera.assert_markers_found()


def test_a_plain_camera_whose_calibration_was_sent_once_before_the_node_started(graph, stream):
    camera = Camera(graph, stream, topics=("image",), info_qos=LATCHED)
    camera.calibration.publish(camera.info)
    camera.info = None
    graph.start("vision", use_sim_time=True)
    camera.assert_markers_found(depth=False)


def test_depth_in_another_unit_gives_the_same_markers_once_the_unit_is_stated(graph, stream):
    graph.start("vision", depth_unit=0.0001)
    camera = Camera(graph, stream)
    camera.messages[1] = image_message(Header(), 10 * camera.frame.depth)
    camera.assert_markers_found()


@pytest.mark.usefixtures("doubles")
def test_a_d405_is_found_keeps_its_lens_and_has_its_depth_aligned_through_tf(graph, bar):
    """The depth sensor stands 50 mm behind the colour's, upside down, with half its pixels."""
    stream = MockStream(bar, StreamSettings(distortion=0.1, **UNBIASED))
    graph.start("vision", camera="realsense")
    graph.wait_for(lambda: graph.node.count_subscribers("/camera/camera/color/image_raw"))
    topics = [f"/camera/camera/{sensor}/image_rect_raw" for sensor in ("color", "depth")]
    camera = Camera(graph, stream, topics=topics, info="/camera/camera/color/camera_info")

    colour_from_depth = Pose(np.diag([-1.0, -1.0, 1.0]), np.array([0.0, 0.0, -0.05]))
    sensor = Pinhole(320, 240, np.diag([0.5, 0.5, 1]) @ stream.camera.matrix)
    rows, columns = np.nonzero(camera.frame.depth)
    rays = stream.camera.rays(np.column_stack([columns, rows]))
    points = colour_from_depth.inverse().apply(rays * camera.frame.depth[rows, columns, None] / 1e3)
    u, v = np.rint(sensor.project(points)).astype(int).clip(0, [319, 239]).T
    sums, counts = (np.bincount(v * 320 + u, w, 320 * 240) for w in (points[:, 2], None))
    depth = np.rint(1e3 * sums / counts.clip(1)).astype(np.uint16).reshape(240, 320)
    camera.messages[1], camera.depth_frame = image_message(Header(), depth), "depth"

    camera.assert_told("no CameraInfo of that frame", "/camera/camera/depth/camera_info")
    info = graph.node.create_publisher(CameraInfo, "/camera/camera/depth/camera_info", LATCHED)
    info.publish(info_message(Header(frame_id="depth"), sensor))
    camera.assert_told("TF does not place depth in camera")
    static = graph.node.create_publisher(TransformStamped, "/tf_static", LATCHED)
    static.publish(transform("link", "depth", Pose()))
    static.publish(transform("link", "camera", colour_from_depth.inverse()))
    camera.assert_markers_found()
    assert graph.stop("vision") == [0]


def test_an_oaks_rectified_depth_is_redrawn_through_the_lens_of_its_raw_colour(graph, bar):
    stream = MockStream(bar, StreamSettings(distortion=0.2, **UNBIASED))
    topics = [f"{graph.namespace}/oak/{part}/image_raw" for part in ("rgb", "stereo")]
    graph.start("vision", remap=[f"image:={topics[0]}", f"depth:={topics[1]}"])
    camera = Camera(graph, stream, topics=topics)
    sensor = Pinhole(640, 480, np.diag([0.9, 0.9, 1]) @ stream.camera.matrix)
    pixels = stream.camera.project(sensor.rays(np.indices((640, 480), float).T)).astype(np.float32)
    depth = cv2.remap(camera.frame.depth, pixels, None, cv2.INTER_NEAREST)
    camera.messages[1] = image_message(Header(), depth)
    info = graph.node.create_publisher(CameraInfo, "oak/stereo/camera_info", LATCHED)
    info.publish(info_message(Header(frame_id="camera"), sensor))
    camera.assert_markers_found()


def test_images_that_name_a_bodys_frame_are_given_the_optical_one(graph, stream):
    graph.start("vision", optical_frame="camera_optical")
    camera = Camera(graph, stream)
    graph.repeat(camera.send, lambda: camera.received)
    assert camera.received[0].header.frame_id == "camera_optical"


def test_usb_cam_is_found_under_both_of_its_names_and_its_sample_calibration_refused(graph, stream):
    graph.start("vision", camera="usb_cam", use_depth=False)
    for prefix in ("/camera1", ""):
        camera = Camera(graph, stream, topics=[f"{prefix}/image_raw"], info=f"{prefix}/camera_info")
        if prefix:
            own = camera.info
            sample = [[438.783367, 0, 305.593336], [0, 437.302876, 243.738352], [0, 0, 1]]
            camera.info = info_message(Header(), Pinhole(640, 480, np.array(sample)))
            camera.assert_told("sample calibration")
            assert camera.received == []
            camera.info = own
        camera.assert_markers_found(depth=False)
        camera.unplug()


def test_each_fault_of_a_camera_is_named_and_survived(graph, stream):
    graph.start("vision", remap=["image:=/typo"])
    elsewhere = Camera(graph, stream, topics=("colour/image_raw",), info="colour/camera_info")
    elsewhere.assert_told("nothing arrives on /typo", f"{graph.namespace}/colour/image_raw")
    camera = Camera(graph, stream, topics=("/typo", "depth"))
    info, camera.info = camera.info, None
    camera.assert_told(f"nothing arrives on {graph.namespace}/camera_info")
    camera.info = CameraInfo(width=640, height=480)
    camera.assert_told("zero")
    camera.info = info_message(Header(), stream.camera)
    camera.info.width, camera.info.height = 1280, 720
    camera.assert_told("1280 x 720")
    assert camera.received == []

    camera.info, camera.depth_frame = info, "depth_optical_frame"
    camera.assert_told("depth_optical_frame", "alignment on")
    camera.depth_frame, depth = "camera", camera.messages[1]
    camera.messages[1] = image_message(Header(), camera.frame.depth[::2, ::2])
    camera.assert_told("320 x 240", "not aligned")
    camera.messages[1], camera.messages[0].encoding = depth, "plaid8"
    camera.assert_told("plaid8")

    camera.messages[0].encoding = "bgr8"
    camera.assert_markers_found()
    assert not graph.says("vision", "Traceback")
