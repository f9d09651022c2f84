"""A few frames of the mock stream, and the files that cameras' users would make of them."""

import csv
import sys
from functools import cache
from unittest.mock import patch

import cv2
import numpy as np
import yaml
from watching import bar

from deform_estimator.cli.main import main
from deform_estimator.simulation.stream import MockStream, StreamSettings


def run(*arguments):
    """Run the command line in this process, and return its exit status."""
    with patch.object(sys, "argv", ["deform-estimator", *map(str, arguments)]):
        try:
            main()
        except SystemExit as stop:
            return stop.code
    return 0


def rows_of(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def numbers(rows, columns="xyz"):
    return np.array([[float(row[column] or "nan") for column in columns] for row in rows])


@cache
def film(stereo=True):
    """The camera, and frames from rest to a bend. Without `stereo`, the depth's noise is white."""
    stream = MockStream(bar(), StreamSettings(stereo=stereo, depth_noise=0 if stereo else 0.001))
    return stream.camera, [stream.frame(index) for index in (0, 1, 2, 3, 30, 40)]


def write_calibration(path):
    camera = film()[0]
    size = {"image_width": camera.width, "image_height": camera.height}
    path.write_text(yaml.dump(size | {"camera_matrix": {"data": camera.matrix.ravel().tolist()}}))
    return path


def write_folders(folder, stereo=True):
    for kind in ("image", "depth"):
        (folder / kind).mkdir()
        for index, frame in enumerate(film(stereo)[1]):
            cv2.imwrite(str(folder / kind / f"{8 + index}.png"), getattr(frame, kind))
    return folder / "image", folder / "depth"


def write_video(path):
    video = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"MJPG"), 15, (640, 480))
    for frame in film()[1]:
        video.write(frame.image)
    video.release()
    return path


def write_bag(
    path, storage, compressed=False, depth_frame="optical", cameras=("/camera",), stereo=True
):
    """A bag with RealSense's names, depth 5 ms off and recorded late, and one CameraInfo."""
    from rosbags import rosbag1, rosbag2
    from rosbags.typesys import Stores, get_typestore

    old = storage == "ros1"
    store = get_typestore(Stores.ROS1_NOETIC if old else Stores.ROS2_JAZZY)
    serialise = store.serialize_ros1 if old else store.serialize_cdr
    camera, frames = film(stereo)

    def new(kind, *values):
        return store.types[kind.replace("/", "/msg/")](*values)

    def header(time, frame):
        stamp = new("builtin_interfaces/Time", *divmod(time, 10**9))
        return new("std_msgs/Header", *([0] if old else []), stamp, frame)

    def image(time, frame, pixels, encoding):
        if compressed and encoding == "rgb8":
            png = cv2.imencode(".png", pixels[..., ::-1])[1].ravel()
            return new("sensor_msgs/CompressedImage", header(time, frame), "png", png)
        data = np.frombuffer(pixels.tobytes(), np.uint8)
        layout = 480, 640, encoding, 0, len(data) // 480
        return new("sensor_msgs/Image", header(time, frame), *layout, data)

    def info(frame, matrix):
        lens = "plumb_bob", np.zeros(5), matrix.ravel(), np.eye(3).ravel(), np.zeros(12)
        roi = new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        return new("sensor_msgs/CameraInfo", header(0, frame), 480, 640, *lens, 0, 0, roi)

    messages = [(10**9, "/camera/depth/camera_info", info("infrared", 2 * camera.matrix))]
    messages += [(10**9, f"{n}/color/camera_info", info("optical", camera.matrix)) for n in cameras]
    for index, frame in enumerate(frames):
        time = 10**9 + index * 33_000_000
        colour = image(time, "optical", frame.image[..., ::-1], "rgb8")
        messages += [(time, f"{name}/color/image_raw", colour) for name in cameras]
        depth = image(time + 5_000_000, depth_frame, frame.depth, "16UC1")
        messages.append((time + 80_000_000, "/camera/aligned_depth_to_color/image_raw", depth))
    plugin = None if old else rosbag2.StoragePlugin[storage.upper()]
    writer = rosbag1.Writer(path) if old else rosbag2.Writer(path, version=8, storage_plugin=plugin)
    with writer as bag:
        topics = {}
        for time, topic, message in sorted(messages, key=lambda each: each[0]):
            if topic not in topics:
                topics[topic] = bag.add_connection(topic, message.__msgtype__, typestore=store)
            bag.write(topics[topic], time, serialise(message, message.__msgtype__))
    return path
