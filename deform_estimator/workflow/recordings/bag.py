"""One camera's frames from a ROS 2 bag (MCAP or SQLite) or a ROS 1 bag."""

import logging
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.errors import CameraError, DeformError, FileError
from deform_estimator.optics import images
from deform_estimator.optics.camera import Camera, camera_from_info
from deform_estimator.workflow.recordings.shot import Reading, Shot
from deform_estimator.workflow.recordings.topics import Topics, choose_topics

_TYPES = {f"sensor_msgs/msg/{name}" for name in ("Image", "CompressedImage", "CameraInfo")}
_PAIRED = 0.016  # seconds between the stamps of a colour image and its depth
_WAITING = 8  # colour images held back for a depth image that was recorded late

_log = logging.getLogger(__name__)


def read_bag(path: Path, reading: Reading, camera: Camera | None) -> Iterator[Shot]:
    """Yield the frames. A given `camera` replaces the bag's own CameraInfo."""
    try:
        with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_JAZZY)) as bag:
            first = {}
            for topic in {each.topic for each in bag.connections if each.msgtype in _TYPES}:
                for _, message in _messages(bag, {topic}):
                    first[topic] = message
                    break
            topics = choose_topics(dict(sorted(first.items())), reading)
            if camera is None and topics.info:
                rectified = reading.rectified or "image_rect" in topics.image
                camera = _camera(first[topics.info], rectified)
            total = sum(each.msgcount for each in bag.connections if each.topic == topics.image)
            paired = 0
            for index, (colour, depth) in enumerate(_pairs(bag, topics)):
                paired += depth is not None
                metres = None if depth is None else _depth(depth)
                frame = colour.header.frame_id
                yield Shot(index, total, _stamp(colour), frame, _colour(colour), metres, camera)
            if topics.depth and paired < total / 2:
                _log.warning("only %d of %d images have depth at their stamp", paired, total)
    except DeformError as error:
        raise type(error)(f"{path}: {error}") from error
    except Exception as error:  # rosbags passes on whatever its three storage libraries raise
        raise FileError(f"{path} is truncated, damaged or not a bag ({error})") from error


def _messages(bag: AnyReader, topics: set[str | None]) -> Iterator[tuple[str, Any]]:
    connections = [each for each in bag.connections if each.topic in topics]
    for connection, _, data in bag.messages(connections):
        yield connection.topic, bag.deserialize(data, connection.msgtype)


def _pairs(bag: AnyReader, topics: Topics) -> Iterator[tuple[Any, Any]]:
    colours: deque[Any] = deque()
    depths: deque[Any] = deque(maxlen=3 * _WAITING)

    def oldest() -> tuple[Any, Any]:
        colour = colours.popleft()
        gaps = [abs(_stamp(depth) - _stamp(colour)) for depth in depths]
        return colour, depths[gaps.index(min(gaps))] if gaps and min(gaps) <= _PAIRED else None

    for topic, message in _messages(bag, {topics.image, topics.depth}):
        (colours if topic == topics.image else depths).append(message)
        if len(colours) > _WAITING:
            yield oldest()
    while colours:
        yield oldest()


def _stamp(message: Any) -> float:
    return float(message.header.stamp.sec + 1e-9 * message.header.stamp.nanosec)


def _camera(info: Any, rectified: bool) -> Camera | None:
    k, d, r, p = (getattr(info, name if hasattr(info, "k") else name.upper()) for name in "kdrp")
    try:
        return camera_from_info(
            info.width, info.height, k, d, info.distortion_model, r, p, rectified
        )
    except CameraError as error:
        _log.warning("the bag's CameraInfo is not used: %s", error)
        return None


def _colour(message: Any) -> Pixels:
    if hasattr(message, "format"):
        return images.decode_compressed_colour(message.format, message.data)
    return images.decode_colour(*_raw(message))


def _depth(message: Any) -> Floats:
    if hasattr(message, "format"):
        return images.decode_compressed_depth(message.format, message.data)
    return images.decode_depth(*_raw(message))


def _raw(image: Any) -> tuple[str, int, int, int, Any, bool]:
    big_endian = bool(image.is_bigendian)
    return image.encoding, image.height, image.width, image.step, image.data, big_endian
