"""Which of a bag's topics are one camera's colour, depth and calibrations, and how they lie."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from deform_estimator.core.pose import Pose
from deform_estimator.errors import FileError
from deform_estimator.workflow.recordings.bag_files import Bag
from deform_estimator.workflow.recordings.shot import Reading

_TYPES = {f"sensor_msgs/msg/{name}" for name in ("Image", "CompressedImage", "CameraInfo")}
_TRANSPORT = re.compile(r"/(compressedDepth|zstd|compressed)$")
_TRANSPORTS = ("", "/compressedDepth", "/zstd", "/compressed")  # the best first
_VIDEO_TRANSPORTS = ("/theora", "/ffmpeg", "/foxglove")
_IMAGE_PROC = ("image_raw", "image_color", "image_rect_color", "image", "image_mono", "image_rect")
_SDK_STREAM = re.compile(r"/device_\d+/sensor_\d+/\w+_\d+(?=/)")  # of the RealSense Viewer

Links = dict[str, tuple[str, Pose]]
"""Each frame's parent, and `parent_from_frame`."""


@dataclass(frozen=True)
class Topics:
    """The chosen names, and the `first` message of each camera topic."""

    image: str
    info: str | None
    depth: str | None
    depth_info: str | None
    first: Mapping[str, Any]

    def frame(self, topic: str) -> str:
        """Return the optical frame of a topic."""
        return _frame(topic, self.first[topic])


def choose_topics(bag: Bag, reading: Reading) -> Topics:
    """Choose what the `reading` leaves open."""
    first = {topic: bag.first(topic) for topic, kind in bag.types.items() if kind in _TYPES}
    infos = [topic for topic in first if bag.types[topic].endswith("CameraInfo")]
    images = [topic for topic in first if topic not in infos]
    streams = _one_transport_each(images, first)
    depths = [topic for topic in streams if _is_depth(topic, first[topic])]
    if reading.image_topic:
        image = _named(reading.image_topic, images, streams)
    else:
        image = _only_colour([topic for topic in streams if topic not in depths], images, bag)

    def nearness(topic: str, to: str) -> tuple[bool, int, bool, int]:
        same_frame = _frame(topic, first[topic]) == _frame(to, first[to])
        shared = set(topic.split("/")[:-1]) & set(to.split("/"))
        return same_frame, len(shared), "aligned" in topic and to == image, -len(topic)

    def info_of(topic: str, anywhere: bool) -> str | None:
        own = [info for info in infos if nearness(info, topic)[0] or anywhere]
        return max(own, key=lambda info: (*nearness(info, topic)[:2], -len(info)), default=None)

    depth = max(depths, key=lambda topic: nearness(topic, image), default=None)
    if reading.depth:
        depth = None if reading.depth == "none" else _named(reading.depth, images, streams)
    lone = len(infos) == 1 and "depth" not in infos[0].lower()
    return Topics(image, info_of(image, lone), depth, depth and info_of(depth, False), first)


def stamp_of(message: Any) -> float:
    """Return the seconds of a message's header."""
    return float(message.header.stamp.sec + 1e-9 * message.header.stamp.nanosec)


def fixed_links(bag: Bag) -> Links:
    """Return the bag's transforms that never change."""
    parents: Links = {}
    for topic, kind in bag.types.items():
        if topic.endswith("tf_static") and kind == "tf2_msgs/msg/TFMessage":
            for link in (link for message in bag.messages(topic) for link in message.transforms):
                parent = link.header.frame_id.lstrip("/")
                parents[link.child_frame_id.lstrip("/")] = parent, _pose(link.transform)
        elif (stream := _SDK_STREAM.match(topic)) and kind == "geometry_msgs/msg/Transform":
            # The SDK writes stream_from_reference on STREAM/tf/REFERENCE.
            reference = f"reference {topic.rpartition('/')[2]}"
            parents[stream[0].lstrip("/")] = reference, _pose(bag.first(topic)).inverse()
    return parents


def pose_along(parents: Links, target: str, source: str) -> Pose | None:
    """Return `target_from_source`, if the links join those frames."""

    def from_root(frame: str) -> tuple[str, Pose]:
        pose, left = Pose(), dict(parents)
        while frame in left:
            frame, step = left.pop(frame)
            pose = step @ pose
        return frame, pose

    (root, root_from_target), (other, root_from_source) = from_root(target), from_root(source)
    return root_from_target.inverse() @ root_from_source if root and root == other else None


def stated_depth_unit(bag: Bag, topics: Topics) -> float | None:
    """Return the metres for a depth of 1, which only the RealSense SDK records."""
    if topics.depth is None or not _SDK_STREAM.match(topics.depth):
        return None
    setting = "/".join(topics.depth.split("/")[:3]) + "/option/Depth Units/value"
    unit = getattr(topics.first[topics.depth], "depth_unit", 0.0)
    if not unit > 0 and setting in bag.types:
        unit = bag.first(setting).data
    return float(unit) if unit > 0 else None


def _pose(transform: Any) -> Pose:
    turn, move = transform.rotation, transform.translation
    rotation = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix()
    return Pose(rotation, np.array([move.x, move.y, move.z]))


def _frame(topic: str, message: Any) -> str:
    """The RealSense SDK keeps a version in `frame_id`, so its streams stand for their frames."""
    stream = _SDK_STREAM.match(topic)
    return str(stream[0] if stream else message.header.frame_id).lstrip("/")


def _one_transport_each(images: list[str], first: Mapping[str, Any]) -> list[str]:
    """Recording every topic gives each image in every transport, some of them empty."""

    def rank(topic: str) -> tuple[bool, bool, int]:
        transport = topic.removeprefix(_TRANSPORT.sub("", topic))
        unfit = transport == "/compressedDepth" and not _is_depth(topic, first[topic])
        return not len(first[topic].data), unfit, _TRANSPORTS.index(transport)

    best: dict[str, str] = {}
    for topic in sorted(images, key=rank):
        best.setdefault(_TRANSPORT.sub("", topic), topic)
    return sorted(best.values())


def _named(name: str, images: list[str], streams: list[str]) -> str:
    known = {_TRANSPORT.sub("", topic): topic for topic in streams} | {t: t for t in images}
    for base, topic in known.items():
        if base.lstrip("/") == name.lstrip("/"):
            return topic
    raise FileError(f"it has no images on {name}; its image topics are {_listed(images)}")


def _only_colour(colours: list[str], images: list[str], bag: Bag) -> str:
    likely = [topic for topic in colours if not re.search("(?i)infra|overlay|confidence", topic)]
    choices = likely or colours
    if not choices:
        for topic in (topic for topic in bag.types if topic.endswith(_VIDEO_TRANSPORTS)):
            raise FileError(
                f"its images are a video stream on {topic}, which cannot be read here. Play the "
                "bag through `ros2 run image_transport republish`, and record the raw images"
            )
        raise FileError(f"it has no colour or grey images; its image topics are {_listed(images)}")
    names = {topic: _TRANSPORT.sub("", topic).rpartition("/") for topic in choices}
    one_camera = len({folder for folder, _, _ in names.values()}) == 1
    if one_camera and all(leaf in _IMAGE_PROC for _, _, leaf in names.values()):
        return min(choices, key=lambda topic: _IMAGE_PROC.index(names[topic][2]))
    if len(choices) > 1:
        raise FileError(f"it has several cameras; choose an --image-topic: {_listed(choices)}")
    return choices[0]


def _listed(topics: list[str]) -> str:
    return ", ".join(sorted(topics)) or "none"


def _is_depth(topic: str, message: Any) -> bool:
    kind = (message.format if hasattr(message, "format") else message.encoding).lower()
    if kind == "zstd":  # whose own header names the encoding
        kind = bytes(message.data[17:25]).decode("latin-1").lower()
    name = _TRANSPORT.sub("", topic).lower()
    if kind.startswith(("rgb", "bgr")) or re.search(r"/(infra|ir\b)", name):
        return False
    if kind.startswith("mono16"):
        return "depth" in name
    return "depth" in name.split("/") or kind.startswith(("16uc1", "32fc1", "64fc1"))
