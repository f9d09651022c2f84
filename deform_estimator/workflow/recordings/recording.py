"""Images, folders, videos and bags, read one frame at a time and without ROS."""

import logging
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.errors import CameraError, FileError
from deform_estimator.optics.calibration import load_camera
from deform_estimator.optics.camera import Camera
from deform_estimator.optics.images import decode_depth
from deform_estimator.workflow.recordings.shot import Reading, Shot

IMAGES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}
VIDEOS = {".avi", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".ogv", ".gif"}
BAGS = {".bag", ".mcap", ".db3"}
USUAL_RATE = 30.0  # frames a second, where a recording has no clock

_log = logging.getLogger(__name__)


def is_recording(path: Path) -> bool:
    """Whether `path` is named like something that `read_recording` takes."""
    return path.is_dir() or path.suffix.lower() in IMAGES | VIDEOS | BAGS


def read_recording(path: Path, reading: Reading) -> Iterator[Shot]:
    """Return the frames of a recording, in order."""
    if not path.exists():
        raise FileError(f"cannot read {path}: it does not exist")
    if not is_recording(path):
        raise FileError(
            f"{path} is not a folder, and does not end like an image, a video or a bag: "
            + " ".join(sorted(IMAGES) + sorted(VIDEOS) + sorted(BAGS))
        )
    camera = load_camera(reading.camera_info, reading.rectified) if reading.camera_info else None
    if (path / "metadata.yaml").is_file() or (path.is_file() and path.suffix.lower() in BAGS):
        from deform_estimator.workflow.recordings.bag import read_bag  # only bags need rosbags

        return read_bag(path, reading, camera)
    if reading.image_topic:
        raise FileError(f"{path} is not a bag, so it has no topic {reading.image_topic}")
    if path.is_file() and path.suffix.lower() in VIDEOS:
        if reading.depth not in (None, "none"):
            raise FileError("a video cannot be paired with depth; use folders of images, or a bag")
        return _video(path, reading, camera)
    return _stills(path, reading, camera)


def _video(path: Path, reading: Reading, camera: Camera | None) -> Iterator[Shot]:
    capture = cv2.VideoCapture(str(path.resolve()))
    try:
        rate = capture.get(cv2.CAP_PROP_FPS)
        rate = rate if 0 < rate < 10_000 else USUAL_RATE
        total = max(0, int(capture.get(cv2.CAP_PROP_FRAME_COUNT)))
        for index in count():
            read, image = capture.read()
            if not read:
                break
            yield Shot(index, total, index / rate, reading.frame, image, None, camera)
    finally:
        capture.release()
    if index == 0:
        raise FileError(f"{path} is damaged, or is not a video that OpenCV can decode")
    if index < total - 1:
        _log.warning("%s ends after %d of its %d frames; it may be truncated", path, index, total)


def _stills(path: Path, reading: Reading, camera: Camera | None) -> Iterator[Shot]:
    files = _image_files(path)
    depths = _image_files(Path(reading.depth)) if reading.depth and reading.depth != "none" else []
    if depths and len(depths) != len(files):
        raise FileError(f"{path} has {len(files)} images, but {reading.depth} has {len(depths)}")
    for index, file in enumerate(files):
        image = _decode(file, cv2.IMREAD_COLOR)
        depth = _depth(depths[index]) if depths else None
        yield Shot(index, len(files), index / USUAL_RATE, reading.frame, image, depth, camera)


def _image_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = [file for file in path.iterdir() if not file.name.startswith(".")]
    images = [file for file in files if file.suffix.lower() in IMAGES]
    if not images:
        bags = [file.name for file in files if file.suffix.lower() in BAGS]
        hint = f"; name its file {bags[0]} instead" if bags else ""
        raise FileError(f"{path} holds no images, and no metadata.yaml of a bag{hint}")
    return sorted(images, key=_counting_order)


def _counting_order(path: Path) -> list[str | int]:
    """Put `2.png` before `10.png`."""
    parts = re.split(r"([0-9]+)", path.name)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def _decode(path: Path, flags: int) -> Pixels:
    try:
        image: Pixels | None = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    except cv2.error:  # an empty file, or one past OpenCV's limit of pixels
        image = None
    if image is None:
        raise FileError(f"{path} is damaged, or is not an image")
    return image


def _depth(path: Path) -> Floats:
    image = _decode(path, cv2.IMREAD_UNCHANGED)
    encoding = {"uint16": "16UC1", "float32": "32FC1"}.get(image.dtype.name)
    if encoding is None or image.ndim != 2:
        raise CameraError(f"{path} is not depth: use one channel of 16-bit mm, or of float metres")
    height, width = image.shape
    return decode_depth(encoding, height, width, image.strides[0], image.tobytes(), False)
