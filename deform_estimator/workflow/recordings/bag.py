"""One camera's frames from a ROS 2 bag, a ROS 1 bag, or a recording of the RealSense Viewer."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.core.pose import Pose
from deform_estimator.errors import CameraError, DeformError, FileError
from deform_estimator.optics import images
from deform_estimator.optics.alignment import DepthAligner
from deform_estimator.optics.calibration import load_camera
from deform_estimator.optics.camera import Camera, camera_from_message, is_rectified
from deform_estimator.optics.pairing import RecordedPairing
from deform_estimator.workflow.recordings.bag_files import Bag
from deform_estimator.workflow.recordings.robot import RecordedGrippers
from deform_estimator.workflow.recordings.shot import Reading, Shot
from deform_estimator.workflow.recordings.topics import (
    Topics,
    choose_topics,
    fixed_links,
    pose_along,
    stamp_of,
    stated_depth_unit,
)

_SAME_STAMP_S = 1e-4

_log = logging.getLogger(__name__)


def read_bag(path: Path, reading: Reading) -> Iterator[Shot]:
    """Yield the frames. The `reading`'s camera replaces the bag's own CameraInfo."""
    camera = reading.camera()
    if reading.rate:
        _log.warning("--rate is not used, since a bag has stamps")
    try:
        with ExitStack() as stack:
            yield from _shots(Bag(path, stack), reading, camera)
    except DeformError as error:
        raise type(error)(f"{path}: {error}") from error
    except MemoryError:
        raise
    except Exception as error:  # rosbags passes on whatever its storage libraries raise
        raise FileError(
            f"{path} cannot be read as a bag ({error}). If it plays in ROS, "
            "write it anew with `ros2 bag convert`"
        ) from error


def _shots(bag: Bag, reading: Reading, given: Camera | None) -> Iterator[Shot]:
    topics = choose_topics(bag, reading)
    size = _colour(topics.first[topics.image]).shape[1::-1]
    rectified = reading.rectified or is_rectified(topics.image)
    info = topics.first[topics.info] if topics.info else None
    own = _camera(info, rectified, size, quiet=given is not None)
    usable, aligner = _alignment(bag, topics, reading, size, own, given or own)
    unit = reading.depth_unit or stated_depth_unit(bag, topics)
    truth = next((topic for topic in bag.types if _is_truth(topic, bag.types[topic])), None)
    depths, truths = _partners(bag, topics.depth if usable else None), _partners(bag, truth)
    # A region of interest may move between images.
    infos = _partners(bag, topics.info if info and info.roi.width and not given else None)
    robot = RecordedGrippers(bag, reading.gripper) if reading.gripper else None
    total, paired = bag.counts[topics.image], 0
    for index, colour in enumerate(bag.messages(topics.image)):
        stamp = stamp_of(colour)
        if (latest := infos.at(stamp, np.inf)) and info and latest.roi != info.roi:
            info, own = latest, _camera(latest, rectified, size)
            aligner = aligner and _alignment(bag, topics, reading, size, own, own)[1]
        depth, cloud = depths.at(stamp), truths.at(stamp, _SAME_STAMP_S)
        paired += depth is not None
        metres = None if depth is None else _depth(depth, unit)
        yield Shot(
            index,
            total,
            stamp,
            colour.header.frame_id,
            _colour(colour),
            aligner.align(metres) if aligner and metres is not None else metres,
            given or own,
            None if cloud is None else _points(cloud),
            robot.at(stamp, colour.header.frame_id) if robot else (),
        )
    if robot:
        robot.report()
    if usable and paired < total / 2:
        _log.warning("only %d of %d images have depth at their stamp", paired, total)


def _alignment(
    bag: Bag,
    topics: Topics,
    reading: Reading,
    size: tuple[int, ...],
    own: Camera | None,
    colour: Camera | None,
) -> tuple[bool, DepthAligner | None]:
    """Say whether the depth can be used, and what aligns it. `own` is the bag's colour camera."""
    if topics.depth is None:
        return False, None
    depth_size = _depth(topics.first[topics.depth], reading.depth_unit).shape[::-1]
    camera = None
    if reading.depth_camera_info:
        camera = load_camera(reading.depth_camera_info)
    elif topics.depth_info and topics.depth_info != topics.info:
        rectified = reading.rectified or is_rectified(topics.depth)
        camera = _camera(topics.first[topics.depth_info], rectified, depth_size, quiet=True)
    frames = topics.frame(topics.image), topics.frame(topics.depth)
    alike = not (camera and own) or camera.shares_pixels(own)
    if frames[0] == frames[1] and size == depth_size and alike and not reading.colour_from_depth:
        return True, None
    pose = reading.colour_from_depth or (
        Pose() if frames[0] == frames[1] and camera else pose_along(fixed_links(bag), *frames)
    )
    if pose and camera and colour:
        return True, DepthAligner(camera.sized(*depth_size), colour.sized(*size), pose)
    needs = {"--depth-pose": pose, "--depth-camera-info": camera, "--camera-info": colour}
    _log.warning(
        "%s is not aligned with %s (another size or frame), so it is not used. To align it, give "
        "%s. Turn alignment on when recording (align_depth.enable:=true), or record /tf_static",
        *(topics.depth, topics.image, " and ".join(name for name in needs if not needs[name])),
    )
    return False, None


def _partners(bag: Bag, topic: str | None) -> RecordedPairing[Any]:
    return RecordedPairing(
        (stamp_of(each), each) for each in (bag.messages(topic) if topic else ())
    )


def _camera(info: Any, rectified: bool, size: Any, quiet: bool = False) -> Camera | None:
    try:
        return None if info is None else camera_from_message(info, rectified, size)
    except CameraError as error:
        if not quiet:
            _log.warning("the bag's CameraInfo is not used: %s", error)
        return None


def _colour(message: Any) -> Pixels:
    if hasattr(message, "format"):
        return images.decode_compressed_colour(message.format, message.data)
    return images.decode_colour(*_raw(message))


def _depth(message: Any, unit: float | None) -> Floats:
    if hasattr(message, "format"):
        return images.decode_compressed_depth(message.format, message.data, unit)
    return images.depth_in_metres(images.decode_depth(*_raw(message)), unit)


def _raw(image: Any) -> tuple[str, int, int, int, Any, bool]:
    big_endian = bool(image.is_bigendian)
    return image.encoding, image.height, image.width, image.step, image.data, big_endian


def _is_truth(topic: str, kind: str) -> bool:
    return topic.rpartition("/")[2] == "ground_truth" and kind == "sensor_msgs/msg/PointCloud2"


def _points(cloud: Any) -> Floats | None:
    """Return a cloud's points, if each starts with float32 x, y and z, as the simulator's do."""
    layout = [(field.name, field.offset, field.datatype) for field in cloud.fields[:3]]
    if layout != [("x", 0, 7), ("y", 4, 7), ("z", 8, 7)] or cloud.is_bigendian:
        return None
    rows = cloud.data.reshape(-1, cloud.point_step)
    return np.ascontiguousarray(rows[:, :12]).view("<f4").astype(float)
