"""From a camera driver's topics to frames: an image, its calibration, and depth at its pixels."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path

from builtin_interfaces.msg import Time
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header

from deform_estimator.core.arrays import Pixels
from deform_estimator.core.pose import Pose
from deform_estimator.errors import CameraError, DeformError
from deform_estimator.nodes.base import BaseNode
from deform_estimator.nodes.inputs import Input
from deform_estimator.nodes.messages.conversions import seconds
from deform_estimator.nodes.messages.images import ImageMessage, read_colour, read_depth
from deform_estimator.nodes.parameters import Parameter
from deform_estimator.optics.alignment import DepthAligner
from deform_estimator.optics.calibration import load_camera
from deform_estimator.optics.camera import Camera, camera_from_message, is_rectified
from deform_estimator.optics.images import Depth, depth_in_metres
from deform_estimator.optics.pairing import TOLERANCE_S, DepthPairing

# Where each driver may publish. The first topic that has a publisher is taken.
_DRIVERS: dict[str, dict[str, tuple[str, ...]]] = {
    "none": {},
    "realsense": {
        # The D405's colour comes from its depth sensor, whose topics are all named `rect`.
        "image": ("/camera/camera/color/image_raw", "/camera/camera/color/image_rect_raw"),
        "depth": (
            "/camera/camera/aligned_depth_to_color/image_raw",
            "/camera/camera/depth/image_rect_raw",
        ),
    },
    "usb_cam": {"image": ("/image_raw", "/camera1/image_raw")},  # by `ros2 run`; by its launch file
}
_TRANSPORTS = {"image": "/compressed", "depth": "/compressedDepth"}
_SILENCE_S = 3.0

CAMERA_PARAMETERS = (
    Parameter(
        "camera",
        "none",
        "The driver whose usual topics stand in for those that are not remapped",
        choices=tuple(_DRIVERS),
    ),
    Parameter("use_depth", True, "Use `depth` where it is published; false uses rays alone"),
    Parameter(
        "depth_tolerance",
        TOLERANCE_S,
        "Seconds by which the stamps of an image and its depth may differ",
        limits=(0, 0.2),
    ),
    Parameter(
        "depth_unit",
        0.0,
        "Metres in one unit of the depth image; 0 takes integers as mm and floats as metres",
        limits=(0, 1),
    ),
    Parameter(
        "rectified",
        "auto",
        "Whether the images are rectified; auto goes by the topic's name",
        choices=("auto", "true", "false"),
    ),
    Parameter("calibration", "", "A ROS or OpenCV calibration file that replaces `camera_info`"),
    Parameter("optical_frame", "", "The images' frame with z forward, if they name another"),
)


@dataclass(frozen=True, eq=False)
class CameraFrame:
    """One image (h, w, 3) or (h, w), and the depth (h, w) of the same moment, if there is one."""

    header: Header
    pixels: Pixels
    camera: Camera
    depth: Depth | None


class CameraInput:
    """Passes each of one camera's frames to `receive`, and says why none comes."""

    def __init__(self, owner: BaseNode, receive: Callable[[CameraFrame], None]) -> None:
        self._owner, self._receive = owner, receive
        self._settings = settings = owner.settings
        self._driver = _DRIVERS[settings["camera"]]
        self._from_file = cache(partial(load_camera, Path(settings["calibration"]).expanduser()))
        if settings["calibration"]:
            self._from_file(False)  # a bad file stops the start, before anything is connected
        self._pairing: DepthPairing[ImageMessage] = DepthPairing(settings["depth_tolerance"])
        self._started = self._last_image = self._last_depth = time.monotonic()
        self._depth = self._pictures("depth", self._on_depth) if settings["use_depth"] else None
        self._image = self._pictures("image", self._on_image)
        self._info = None
        self._uncalibrated: tuple[ImageMessage, ImageMessage | None] | None = None
        if not settings["calibration"]:
            self._info = _Calibration(owner, self._colour_info_topics, self._on_calibration)
        self._aligner: tuple[tuple[Camera, Camera], DepthAligner] | None = None
        owner.every(1.0, self._watch)

    def _pictures(self, name: str, receive: Callable[[ImageMessage], None]) -> Input:
        names = (name,) if self._owner.remapped(name) else self._driver.get(name, (name,))
        raw = map(self._owner.node.resolve_topic_name, names)
        topics = [topic + ending for topic in raw for ending in ("", _TRANSPORTS[name])]
        return Input(self._owner, lambda: topics, (Image, CompressedImage), receive)

    def _colour_info_topics(self) -> list[str]:
        if self._owner.remapped("camera_info") or not self._driver:
            return ["camera_info"]
        return [_info_beside(self._image.topic), _info_beside(self._driver["image"][0])]

    def _depth_info_topics(self) -> list[str]:
        if self._owner.remapped("depth_camera_info") or self._depth is None:
            return ["depth_camera_info"]
        return [_info_beside(self._depth.topic)]

    def _on_image(self, image: ImageMessage) -> None:
        self._last_image = time.monotonic()
        if self._depth is None or not self._depth.published:
            self._deliver(image, None)
        elif pair := self._pairing.add_image(seconds(image.header.stamp), image):
            self._deliver(*pair)

    def _on_depth(self, depth: ImageMessage) -> None:
        if self._depth is not None:
            self._depth.published = True
        if pair := self._pairing.add_depth(seconds(depth.header.stamp), depth):
            self._deliver(*pair)

    def _on_calibration(self) -> None:
        if pair := self._uncalibrated:
            self._uncalibrated = None
            self._deliver(*pair)

    def _deliver(self, image: ImageMessage, depth: ImageMessage | None) -> None:
        if self._info and not self._info.message:
            self._uncalibrated = image, depth
            return
        started = time.thread_time()
        pixels, stated = read_colour(image), self._settings["rectified"]
        rectified = is_rectified(self._image.topic) if stated == "auto" else stated == "true"
        camera = self._info.camera(rectified, pixels) if self._info else self._from_file(rectified)
        ranges = None
        if depth is not None:
            self._last_depth = time.monotonic()
            ranges = read_depth(depth, self._settings["depth_unit"] or None)
            frames = _frame(image.header), _frame(depth.header)
            if all(frames) and frames[0] != frames[1]:
                ranges = self._align(ranges, camera, *frames)
            elif (own := self._depth_camera(ranges)) and not _share_pixels(own, camera):
                ranges = self._redraw(ranges, (own, camera), Pose)
        frame = self._settings["optical_frame"] or image.header.frame_id
        header = Header(stamp=image.header.stamp, frame_id=frame)
        self._receive(CameraFrame(header, pixels, camera, ranges))
        self._owner.count_frame(started)

    @cached_property
    def _depth_info(self) -> "_Calibration":
        return _Calibration(self._owner, self._depth_info_topics)

    def _depth_camera(self, depth: Depth) -> Camera | None:
        """Return the camera of depth in the colour's frame, if the driver describes it apart.

        An OAK rectifies its aligned depth, while its colour keeps the lens.
        """
        assert self._depth is not None
        topic = self._owner.node.resolve_topic_name(self._depth_info_topics()[0])
        if self._info is None or topic == self._info.input.topic or not self._depth_info.message:
            return None
        rectified = is_rectified(self._depth.topic) or self._settings["rectified"] == "true"
        with suppress(CameraError):  # some drivers leave it empty, or describe the raw depth
            camera = self._depth_info.camera(rectified, depth)
            camera.check_size(depth.shape[1], depth.shape[0])
            frames = {_frame(i.message.header) for i in (self._info, self._depth_info) if i.message}
            return camera if len(frames) == 1 else None
        return None

    def _align(self, depth: Depth, colour: Camera, colour_frame: str, depth_frame: str) -> Depth:
        """Redraw another sensor's depth at the colour's pixels. The two are rigidly joined."""
        assert self._depth is not None
        info = self._depth_info
        try:
            self._owner.tf.listen()
            if info.message is None or _frame(info.message.header) != depth_frame:
                raise CameraError(f"no CameraInfo of that frame has come on {info.input.topic}")
            cameras = info.camera(is_rectified(self._depth.topic), depth), colour
            placed = partial(self._owner.tf.pose, colour_frame, Header(frame_id=depth_frame))
            return self._redraw(depth, cameras, placed)
        except DeformError as error:
            raise CameraError(
                f"the depth is in the frame {depth_frame}, but the image is in {colour_frame}, and "
                f"it cannot be aligned here: {error}. Turn alignment on in the camera's driver "
                "(realsense-ros: align_depth.enable:=true), and use its aligned depth topic"
            ) from error

    def _redraw(
        self, depth: Depth, cameras: tuple[Camera, Camera], colour_from_depth: Callable[[], Pose]
    ) -> Depth:
        if self._aligner is None or self._aligner[0] != cameras:
            self._aligner = cameras, DepthAligner(*cameras, colour_from_depth())
        return self._aligner[1].align(depth if depth.dtype.kind == "f" else depth_in_metres(depth))

    def _watch(self) -> None:
        now, owner = time.monotonic(), self._owner
        if now - self._last_image > _SILENCE_S:
            owner.complain(self._image.silence())
        elif self._info and not self._info.message and now - self._started > _SILENCE_S:
            owner.complain(self._info.input.silence())
        elif self._depth and owner.frames and now - self._last_depth > _SILENCE_S:
            owner.log.warning(
                f"no depth on {self._depth.topic} has the stamp of an image, so only markers "
                "are found, as rays. For a camera without depth, set use_depth to false",
                throttle_duration_sec=30.0,
            )


class _Calibration:
    """The newest CameraInfo, which most drivers repeat unchanged with every image."""

    def __init__(
        self,
        owner: BaseNode,
        topics: Callable[[], list[str]],
        changed: Callable[[], None] = lambda: None,
    ) -> None:
        self.message: CameraInfo | None = None
        self._cameras: dict[object, Camera] = {}
        self._node, self._changed = owner.node, changed
        # A calibration that is sent once, best effort, is gone before `Input` can adapt.
        self._early = owner.subscribe(CameraInfo, topics()[0], self._keep, qos_profile_sensor_data)
        self.input = Input(owner, topics, [CameraInfo], self._receive, history=True)

    def camera(self, rectified: bool, image: Pixels | Depth) -> Camera:
        """Return the camera that took `image`, or raise CameraError."""
        use = rectified, (image.shape[1], image.shape[0])
        if use not in self._cameras:
            self._cameras = {use: camera_from_message(self.message, *use)}
        return self._cameras[use]

    def _receive(self, info: CameraInfo) -> None:
        if self._early is not None:
            self._node.destroy_subscription(self._early)
            self._early = None
        self._keep(info)

    def _keep(self, info: CameraInfo) -> None:
        info.header.stamp = Time()
        if info != self.message:
            self.message, self._cameras = info, {}
            self._changed()


@lru_cache(maxsize=1)
def _share_pixels(depth: Camera, colour: Camera) -> bool:
    return depth.shares_pixels(colour)


def _info_beside(topic: str) -> str:
    """Return an image topic's CameraInfo topic, by image_transport's convention."""
    for ending in _TRANSPORTS.values():
        topic = topic.removesuffix(ending)
    return f"{topic.rpartition('/')[0]}/camera_info"


def _frame(header: Header) -> str:
    return str(header.frame_id.lstrip("/"))
