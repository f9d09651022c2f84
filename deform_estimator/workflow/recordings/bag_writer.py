"""Writes the mock stream as a ROS 2 bag, with no ROS installed."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

from deform_estimator.core.files import whole_file
from deform_estimator.core.progress import Progress, silent
from deform_estimator.errors import FileError
from deform_estimator.optics.camera import Camera
from deform_estimator.simulation.stream import MockFrame, MockStream
from deform_estimator.vision.features.snapshot import save_snapshot

SNAPSHOT = "snapshot.npz"  # in the bag's folder, for a model with natural features

_STORE = get_typestore(Stores.ROS2_JAZZY)
_FLOAT32 = 7
_BYTES_PER_PIXEL = 5


def write_bag(stream: MockStream, path: Path, frames: int, progress: Progress = silent) -> int:
    """Write the first `frames` as a new MCAP bag folder. Return how many were not dropped."""
    if path.exists():
        raise FileError(f"{path} exists, and a bag is never overwritten; choose another name")
    written, start = 0, stream.own_origin
    with whole_file(path) as draft:
        needed = frames * stream.camera.width * stream.camera.height * _BYTES_PER_PIXEL
        if needed > shutil.disk_usage(draft.parent).free:
            raise FileError(f"{path} would take {needed / 1e9:.1f} GB, more than the disk has free")
        with Writer(draft, version=8, storage_plugin=StoragePlugin.MCAP) as bag:
            connections = {}
            for index in range(frames):
                progress("frames", index + 1, frames)
                if stream.dropped(index):
                    continue
                frame = stream.frame(index)
                time = start + round(frame.time * 1e9)
                filmed = _header(stream.stamp(index, start), stream.frame_id)
                messages = _truth_and_robot(frame, _header(time, stream.frame_id))
                for topic, message in (messages | _images(frame, stream.camera, filmed)).items():
                    kind = message.__msgtype__
                    if topic not in connections:
                        connections[topic] = bag.add_connection(topic, kind, typestore=_STORE)
                    bag.write(connections[topic], time, _STORE.serialize_cdr(message, kind))
                written += 1
        if snapshot := stream.snapshot():
            save_snapshot(draft / SNAPSHOT, *snapshot)
    return written


def _new(kind: str, *values: Any, **fields: Any) -> Any:
    return _STORE.types[kind.replace("/", "/msg/")](*values, **fields)


def _header(nanoseconds: int, frame_id: str) -> Any:
    stamp = _new("builtin_interfaces/Time", *divmod(nanoseconds, 10**9))
    return _new("std_msgs/Header", stamp, frame_id)


def _images(frame: MockFrame, camera: Camera, header: Any) -> dict[str, Any]:
    size = {"header": header, "height": camera.height, "width": camera.width}

    def image(pixels: Any, encoding: str) -> Any:
        data = pixels.ravel().view(np.uint8)
        step = pixels.strides[0]
        return _new(
            "sensor_msgs/Image", **size, encoding=encoding, is_bigendian=0, step=step, data=data
        )

    info = _new(
        "sensor_msgs/CameraInfo",
        **size,
        distortion_model=camera.model,
        d=np.array(camera.distortion),
        k=camera.matrix.ravel(),
        r=np.eye(3).ravel(),
        p=(camera.matrix @ np.eye(3, 4)).ravel(),
        binning_x=0,
        binning_y=0,
        roi=_new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False),
    )
    depth, colour = image(frame.depth, "16UC1"), image(frame.image, "bgr8")
    return {"/camera_info": info, "/depth": depth, "/image": colour}


def _truth_and_robot(frame: MockFrame, header: Any) -> dict[str, Any]:
    truth = _new(
        "sensor_msgs/PointCloud2",
        header=header,
        height=1,
        width=len(frame.vertices),
        fields=[_new("sensor_msgs/PointField", n, 4 * i, _FLOAT32, 1) for i, n in enumerate("xyz")],
        is_bigendian=False,
        point_step=12,
        row_step=12 * len(frame.vertices),
        data=frame.vertices.astype("<f4").ravel().view(np.uint8),
        is_dense=True,
    )
    messages, none = {"/ground_truth": truth}, np.empty(0)
    for number, jaws in enumerate(frame.grippers, 1):
        place = _new("geometry_msgs/Point", *jaws.pose.translation)
        turn = _new("geometry_msgs/Quaternion", *Rotation.from_matrix(jaws.pose.rotation).as_quat())
        pose = _new("geometry_msgs/Pose", place, turn)
        messages[f"/gripper_{number}/pose"] = _new("geometry_msgs/PoseStamped", header, pose)
        messages[f"/gripper_{number}/opening"] = _new(
            "sensor_msgs/JointState", header, ["opening"], np.array([jaws.opening]), none, none
        )
    return messages
