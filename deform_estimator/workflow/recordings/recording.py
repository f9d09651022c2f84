"""Images, folders, videos and bags, read one frame at a time and without ROS."""

import logging
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from itertools import count
from math import ceil
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np

from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.errors import CameraError, FileError
from deform_estimator.optics.alignment import DepthAligner, resized_depth
from deform_estimator.optics.calibration import Calibration, load_camera
from deform_estimator.optics.camera import Camera
from deform_estimator.workflow.recordings.gripper_table import with_grippers
from deform_estimator.workflow.recordings.image_files import (
    IMAGES,
    check_size,
    is_on_its_side,
    read_colour,
    read_depth,
    read_mask,
)
from deform_estimator.workflow.recordings.layouts import Layout, files_at, find_layout, is_pattern
from deform_estimator.workflow.recordings.naming import Series, keyed_series, series_of
from deform_estimator.workflow.recordings.shot import BAGS, USUAL_RATE, Reading, Shot

VIDEOS = {".avi", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".ogv", ".gif"}
_MOST_BROKEN = 0.1  # of the frames; where more files cannot be read, their format is the cause

_Content = TypeVar("_Content")
_log = logging.getLogger(__name__)


def is_recording(path: Path) -> bool:
    """Whether `path` is named like something that `read_recording` takes."""
    return path.is_dir() or is_pattern(path) or path.suffix.lower() in IMAGES | VIDEOS | BAGS


def read_recording(path: Path, reading: Reading) -> Iterator[Shot]:
    """Return the frames of a recording, in order."""
    if not (path.exists() or is_pattern(path)):
        raise FileError(f"cannot read {path}: it does not exist")
    if not is_recording(path):
        raise FileError(
            f"{path} is not a folder, and does not end like an image, a video or a bag: "
            + " ".join(sorted(IMAGES) + sorted(VIDEOS) + sorted(BAGS))
        )
    is_bag, layout = _is_bag(path), None
    if reading.image_topic and not is_bag:
        raise FileError(f"{path} is not a bag, so it has no topic {reading.image_topic}")
    if is_bag:
        from deform_estimator.workflow.recordings.bag import read_bag  # only bags need rosbags

        shots = read_bag(path, reading)
    elif path.is_file() and path.suffix.lower() in VIDEOS:
        shots = _video(path, reading)
    else:
        shots = _one_ahead(_stills(path, layout := find_layout(path, reading), reading))
    shots = _with_masks(shots, layout, reading)
    if reading.depth_along_ray:
        if reading.colour_from_depth:
            raise CameraError("--depth-along-ray suits only depth that is aligned already")
        shots = _along_axis(shots)
    table = reading.gripper_table
    return with_grippers(shots, table, reading.unit) if table else shots


def _one_ahead(shots: Iterator[Shot]) -> Iterator[Shot]:
    """Decode the next frame's files while the caller works on this one."""
    with ThreadPoolExecutor(1) as decoder:
        coming = decoder.submit(next, shots, None)
        while shot := coming.result():
            coming = decoder.submit(next, shots, None)
            yield shot


def _video(path: Path, reading: Reading) -> Iterator[Shot]:
    if reading.depth not in (None, "none"):
        raise FileError("a video cannot be paired with depth; use folders of images, or a bag")
    camera, capture = reading.camera(), cv2.VideoCapture(str(path.resolve()))
    try:
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)  # as for a photograph
        size = [int(capture.get(n)) for n in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)]
        if min(size) > 0:
            check_size(path, *size)
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, int(is_on_its_side(camera, *size)))
        rate = reading.rate or capture.get(cv2.CAP_PROP_FPS)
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


def _stills(path: Path, layout: Layout, reading: Reading) -> Iterator[Shot]:
    colour, total = layout.colour, len(layout.colour.files)
    calibrations = layout.calibrations
    rate = reading.rate or next((each.rate for each in calibrations.values()), None)
    if colour.is_stamped and reading.rate:
        _log.warning("--rate is not used, since the images of %s have stamps", path)
    elif not (colour.is_stamped or rate) and total > 1:
        _log.warning("%s has no stamps, so it is taken as %g Hz; give its --rate", path, USUAL_RATE)
    if colour.keys is None and colour.has_numbers and total > 1:
        _log.warning(
            "no one number counts the images of %s, so they are read by name: %s. If they are of "
            "several cameras or takes, choose one with a pattern in quotes",
            path,
            ", ".join(file.name for file in colour.files[:3]),
        )
    depths = _depths(colour, layout.depth)
    aligner, broken = None, count(1)

    def unless_broken(read: Callable[..., _Content], *arguments: Any) -> _Content | None:
        """A recorder that is stopped leaves a file cut short. That costs only its own frame."""
        try:
            return read(*arguments)
        except FileError as error:
            if total == 1 or next(broken) > ceil(_MOST_BROKEN * total):
                raise
            _log.warning("%s. It is left out", error)
            return None

    for index, stamp in enumerate(colour.times(rate or USUAL_RATE)):
        file, number = colour.files[index], colour.number(index)
        own = _calibration(calibrations, file, number)
        camera = own.camera if own else None
        if (image := unless_broken(read_colour, file, camera)) is None:
            continue
        unit = reading.depth_unit or (own.depth_unit if own else None) or layout.depth_unit
        depth = unless_broken(read_depth, depths[index], unit) if depths[index] else None
        if depth is not None:
            if reading.depth_camera_info or reading.colour_from_depth:
                aligner = aligner or _aligner(reading, camera, image, depth)
                depth = aligner.align(depth)
            depth = resized_depth(depth, *image.shape[1::-1])
        yield Shot(index, total, stamp, reading.frame, image, depth, camera, number=number)


def _depths(colour: Series, depth: Series | None) -> list[Path | None]:
    """Return each image's depth file, if it has one."""
    total = len(colour.files)
    if depth is None:
        return [None] * total
    share_names = {file.stem for file in colour.files} & {file.stem for file in depth.files}
    unnamed = not (colour.has_numbers or depth.has_numbers or share_names)
    if total == len(depth.files) and (total == 1 or unnamed):
        return list(depth.files)
    ends = [(each.number(0), each.number(-1)) for each in (colour, depth)]
    if total == len(depth.files) > 2 and {*ends} == {(0, total - 1), (1, total)}:
        raise FileError(
            f"the images count from {ends[0][0]} and their depth from {ends[1][0]}, so it is open "
            f"whether {colour.files[0]} goes with {depth.files[0]}. Give a frame's files one number"
        )
    paired = colour.partners(depth)
    if not any(paired):
        raise FileError(
            f"the names do not say which depth belongs to which image: {colour.files[0]} and so "
            f"on, but {depth.files[0]}. Give a frame's files one number, or stamps of one clock"
        )
    if alone := [file for file, partner in zip(colour.files, paired, strict=True) if not partner]:
        _log.warning("%d of %d images have no depth, such as %s", len(alone), total, alone[0])
    return paired


def _calibration(
    calibrations: dict[int | None, Calibration], file: Path, number: int | None
) -> Calibration | None:
    if calibrations and not {None, number} & {*calibrations}:
        raise CameraError(f"the calibration has an entry for each frame, but none for {file}")
    return calibrations.get(number) or calibrations.get(None)


def _along_axis(shots: Iterator[Shot]) -> Iterator[Shot]:
    """Turn each reading from the distance along its ray into z."""

    @lru_cache(maxsize=1)
    def lengths(camera: Camera, shape: tuple[int, ...]) -> Floats:
        return np.asarray(
            np.linalg.norm(camera.rays(np.indices(shape[::-1], float).T), axis=2), "f4"
        )

    for shot in shots:
        if shot.depth is not None and shot.camera:
            shot = replace(shot, depth=shot.depth / lengths(shot.camera, shot.depth.shape))
        yield shot


def _with_masks(shots: Iterator[Shot], layout: Layout | None, reading: Reading) -> Iterator[Shot]:
    """Give each shot each object's mask, if it has one."""
    places, colour = [reading.mask, *reading.further_masks], layout.colour if layout else None
    finders = [_mask_finder(place, colour) if place else None for place in places]
    if layout and layout.masks and reading.own_masks:
        try:
            if len(places) > 1:
                raise FileError(f"it is open whose masks {layout.masks} holds; name it with --mask")
            finders = [_mask_finder(layout.masks, colour)]
            _log.warning("the masks in %s are used; --mask none leaves them out", layout.masks)
        except FileError as error:
            _log.warning("%s. No mask is used", error)
    unused = set(filter(None, places))
    for shot in shots:
        files = [find(shot) if find else None for find in finders]
        unused -= {place for place, file in zip(places, files, strict=True) if file}
        first, *further = (read_mask(file, shot.image) if file else None for file in files)
        yield replace(shot, mask=first, further_masks=further)
    for place in unused:
        _log.warning("no mask in %s has the number or stamp of a frame", place)


def _mask_finder(path: Path, colour: Series | None) -> Callable[[Shot], Path | None]:
    """Return what finds a shot's mask: by its `colour` file, or else by its stamp or its index."""
    masks = _mask_series(path)
    if colour and any(paired := colour.partners(masks)):
        return lambda shot: paired[shot.index]
    if path.is_file() and not masks.has_numbers:
        return lambda shot: None if shot.index else path
    if colour is None:
        return lambda shot: masks.at(shot.stamp if masks.is_stamped else shot.index)
    raise FileError(
        f"no mask in {path} has the number or stamp of an image, as {colour.files[0]} has"
    )


def _mask_series(path: Path) -> Series:
    """BOP names a mask by its frame and then its object, as in `000012_000003.png`."""
    if not (files := files_at(path, IMAGES | {".npy"})):
        raise FileError(f"{path} holds no masks")
    parts = [found for file in files if (found := re.fullmatch(r"(\d{6})_(\d{6})", file.stem))]
    if len(parts) < len(files):
        return series_of(files)
    if len(objects := sorted({part[2] for part in parts})) > 1:
        pattern = files[0].with_name(f"*_{objects[0]}{files[0].suffix}")
        raise FileError(
            f"{path} has masks of {len(objects)} objects. Choose one, as in --mask '{pattern}'"
        )
    return keyed_series(files, np.array([float(part[1]) for part in parts]), is_stamped=False)


def _is_bag(path: Path) -> bool:
    if not path.is_dir():
        return path.suffix.lower() in BAGS
    has_images = bool(files_at(path, IMAGES)) or (path / "depth").is_dir()
    signs = (path / "metadata.yaml").is_file() + bool(files_at(path, BAGS))
    return signs > has_images  # images beside a bag need both signs against them


def _aligner(reading: Reading, camera: Camera | None, image: Pixels, depth: Floats) -> DepthAligner:
    if not (camera and reading.depth_camera_info and reading.colour_from_depth):
        raise CameraError(
            "aligning depth needs --camera-info, --depth-camera-info and --depth-pose"
        )
    own = load_camera(reading.depth_camera_info).sized(*depth.shape[::-1])
    return DepthAligner(own, camera.sized(*image.shape[1::-1]), reading.colour_from_depth)
