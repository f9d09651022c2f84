"""Images, folders, videos and bags, read one frame at a time and without ROS."""

import logging
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.errors import CameraError, FileError
from deform_estimator.optics.alignment import DepthAligner
from deform_estimator.optics.calibration import load_camera
from deform_estimator.optics.camera import Camera
from deform_estimator.optics.images import depth_in_metres
from deform_estimator.workflow.recordings.shot import (
    BAGS,
    USUAL_RATE,
    Reading,
    Shot,
    counting_order,
)

IMAGES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}
VIDEOS = {".avi", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".ogv", ".gif"}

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
    if _is_bag(path):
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
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)  # as for a photograph
        size = (int(capture.get(n)) for n in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT))
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, int(_is_on_its_side(camera, *size)))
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
        raise FileError(
            f"{path} is not a video that OpenCV can decode. If it plays, convert it to .avi"
        )
    if index < total - 1:
        _log.warning("%s ends after %d of its %d frames; it may be truncated", path, index, total)


def _stills(path: Path, reading: Reading, camera: Camera | None) -> Iterator[Shot]:
    files = _image_files(path)
    depths = _image_files(Path(reading.depth)) if reading.depth and reading.depth != "none" else []
    if depths and len(depths) != len(files):
        raise FileError(f"{path} has {len(files)} images, but {reading.depth} has {len(depths)}")
    aligner = None
    for index, file in enumerate(files):
        image = _colour(file, camera)
        depth = _depth(depths[index], reading.depth_unit) if depths else None
        if depth is not None and (reading.depth_camera_info or reading.colour_from_depth):
            aligner = aligner or _aligner(reading, camera, image, depth)
            depth = aligner.align(depth)
        yield Shot(index, len(files), index / USUAL_RATE, reading.frame, image, depth, camera)


def _image_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if not (images := _files_in(path, IMAGES)):
        raise FileError(f"{path} holds no bag, and no images: {' '.join(sorted(IMAGES))}")
    return sorted(images, key=counting_order)


def _files_in(folder: Path, endings: set[str]) -> list[Path]:
    files = (file for file in folder.iterdir() if not file.name.startswith("."))
    return [file for file in files if file.suffix.lower() in endings]


def _is_bag(path: Path) -> bool:
    if not path.is_dir():
        return path.suffix.lower() in BAGS
    has_metadata, has_images = (path / "metadata.yaml").is_file(), _files_in(path, IMAGES)
    return (
        (has_metadata or not has_images)
        if _files_in(path, BAGS)
        else has_metadata and not has_images
    )


def _decode(path: Path, flags: int) -> Pixels:
    try:
        image: Pixels | None = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    except cv2.error:  # an empty file, or one past OpenCV's limit of pixels
        image = None
    if image is None:
        raise FileError(
            f"{path} is not an image that OpenCV can decode; if it opens, save it as PNG"
        )
    return image


def _colour(path: Path, camera: Camera | None) -> Pixels:
    """Read a photograph as the sensor took it, or upright if it was calibrated so."""
    image = _decode(path, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    return (
        _decode(path, cv2.IMREAD_COLOR) if _is_on_its_side(camera, *image.shape[1::-1]) else image
    )


def _is_on_its_side(camera: Camera | None, width: int, height: int) -> bool:
    return (
        camera is not None and width != height and (height, width) == (camera.width, camera.height)
    )


def _depth(path: Path, unit: float | None) -> Floats:
    image = _decode(path, cv2.IMREAD_UNCHANGED)
    if image.dtype.name not in ("uint16", "float32", "float64") or image.ndim != 2:
        raise CameraError(f"{path} is not depth: use one channel of 16-bit mm, or of float metres")
    return depth_in_metres(image, unit)


def _aligner(reading: Reading, camera: Camera | None, image: Pixels, depth: Floats) -> DepthAligner:
    if not (camera and reading.depth_camera_info and reading.colour_from_depth):
        raise CameraError(
            "aligning depth needs --camera-info, --depth-camera-info and --depth-pose"
        )
    own = load_camera(reading.depth_camera_info).sized(*depth.shape[::-1])
    return DepthAligner(own, camera.sized(*image.shape[1::-1]), reading.colour_from_depth)
