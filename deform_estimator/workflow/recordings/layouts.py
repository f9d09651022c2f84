"""Where a folder keeps its colour, its depth and its calibration.

FoundationPose, BOP, TUM and Open3D all have a folder of colour beside one called `depth`. They
differ in the file that holds K, and in the depth's unit.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from deform_estimator.core.text import read_text
from deform_estimator.errors import CameraError, FileError
from deform_estimator.optics.calibration import Calibration, load_calibrations
from deform_estimator.optics.camera import Camera
from deform_estimator.workflow.recordings.image_files import ARRAYS, IMAGES, holds_depth
from deform_estimator.workflow.recordings.naming import (
    MINUS,
    Series,
    keyed_series,
    plain_names,
    series_of,
)
from deform_estimator.workflow.recordings.shot import Reading

_COLOUR_FOLDERS = ("rgb", "color", "colour", "image", "images", "gray")
_DEPTH_FOLDERS = ("depth", "depths")
_MASK_FOLDERS = ("masks", "mask_visib", "mask")  # FoundationPose's, and BOP's
_CALIBRATIONS = (
    "scene_camera.json",  # BOP
    "cam_k.txt",  # FoundationPose
    "intrinsic.json",  # Open3D's readers of RealSense and Azure Kinect files
    "camera_intrinsic.json",  # Open3D's recorder
    "camera_primesense.json",  # Open3D's samples
    *(
        f"{stem}.{ending}"
        for stem in ("camera", "intrinsics", "calibration")
        for ending in ("yaml", "json", "txt")
    ),
)
_LONGEST_LIST = 10**8  # characters
_TUM_UNIT = 1 / 5000
_TUM_CAMERA = Camera(640, 480, np.array([[525, 0, 319.5], [0, 525, 239.5], [0, 0, 1]]))

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Layout:
    """A recording's files. `calibrations` are as `load_calibrations` gives them, or empty."""

    colour: Series
    depth: Series | None
    calibrations: dict[int | None, Calibration]
    depth_unit: float | None  # metres for a reading of 1, where the layout itself fixes them
    masks: Path | None


def find_layout(path: Path, reading: Reading) -> Layout:
    """Find what the `reading` leaves open, for an image, a pattern or a folder."""
    colours, depths = _inside(path, ["rgb.txt"]), _inside(path, ["depth.txt"])  # TUM's lists
    place = _inside(path, _COLOUR_FOLDERS, folder=True) or path
    colour = _listed(colours) if colours else _stream(place, is_depth=False)
    if colour is None:
        raise FileError(
            f"{path} holds no bag, no folder such as rgb or color, and no images: "
            + " ".join(sorted(IMAGES))
        )
    if reading.depth == "none" or not (reading.depth or path.is_dir()):
        depth = None
    elif reading.depth:
        if (depth := _stream(Path(reading.depth), is_depth=True)) is None:
            raise FileError(f"{reading.depth} holds no depth: 16-bit or float images, or arrays")
    elif depths:
        depth = _listed(depths)
    else:
        own = _inside(path, _DEPTH_FOLDERS, folder=True)
        depth = _stream(own or place, is_depth=True, strictly=own is None)
        depth = None if depth and depth.files[0] in colour.files else depth  # 16-bit grey images
        others = (each for each in path.iterdir() if "depth" in each.name.lower() and each.is_dir())
        if depth is None and (other := min(others, default=None)):
            _log.warning("no depth is read. If %s holds it, give that with --depth", other)
    first = depth.files[0].absolute() if depth else Path()
    unit = (
        _TUM_UNIT
        if depths and path.absolute() in first.parents and first.suffix == ".png"
        else None
    )

    calibrations: dict[int | None, Calibration] = {}
    own = _inside(path, _CALIBRATIONS)
    if file := reading.camera_info or own:
        calibrations = load_calibrations(file, reading.rectified)
        if own and own != file and own.suffix.lower() == ".json":  # which still gives the unit
            with suppress(CameraError):
                unit = next(iter(load_calibrations(own).values())).depth_unit or unit
    elif (
        colours
        and "freiburg" in path.resolve().name + read_text(colours, _LONGEST_LIST, "replace")[:200]
    ):
        _log.warning("%s is read with the Kinect's default K, as TUM's own tools do", path)
        calibrations = {None: Calibration(_TUM_CAMERA)}
    return Layout(colour, depth, calibrations, unit, _inside(path, _MASK_FOLDERS, folder=True))


def _inside(path: Path, names: Collection[str], folder: bool = False) -> Path | None:
    """Return the first of the `names` that a folder holds, in any letter case."""
    held = {each.name.lower(): each for each in path.iterdir()} if path.is_dir() else {}
    return next((held[n] for n in names if n in held and held[n].is_dir() == folder), None)


def is_pattern(path: Path) -> bool:
    """Whether `path` stands for several files, as `frames/left_*.png` does."""
    return "*" in path.name and not path.exists()


def files_at(path: Path, endings: Collection[str]) -> list[Path]:
    """Return a folder's or a pattern's files that have one of the `endings`, or the one file."""
    if not (path.is_dir() or is_pattern(path)):
        if not path.exists():
            raise FileError(f"cannot read {path}: it does not exist")
        return [path]
    files = path.iterdir() if path.is_dir() else path.parent.glob(path.name)
    return [f for f in files if f.suffix.lower() in endings and not f.name.startswith(".")]


def _stream(place: Path, is_depth: bool, strictly: bool = False) -> Series | None:
    """Return the colour or the depth among files that may be of several streams.

    Files whose names differ only in their numbers are of one stream. Unless `strictly` is set,
    files of the other kind serve where there is nothing else: they get a message of their own.
    """
    streams, found = defaultdict(list), files_at(place, IMAGES | ARRAYS if is_depth else IMAGES)
    for name, file in sorted(zip(plain_names(found), found, strict=True)):
        streams[re.sub(rf"{MINUS}?\d([\d._{MINUS}-]*\d)?", "*", name) + file.suffix].append(file)
    fitting = {name: files for name, files in streams.items() if holds_depth(files[0]) == is_depth}
    if strictly:
        fitting = {name: files for name, files in fitting.items() if "*" in name}
    chosen = fitting if fitting or strictly else dict(streams)
    strays = [file for name, files in chosen.items() if "*" not in name for file in files]
    if strays and 2 * len(strays) < sum(map(len, chosen.values())):
        _log.warning("%s has no number in its name, and is left out", strays[0])
        chosen = {name: files for name, files in chosen.items() if "*" in name}
    if len(chosen) > 1 and _share_numbers([f for files in chosen.values() for f in files]):
        word = "(?i)depth" if is_depth else "(?i)rgb|colou?r"
        named = [name for name in chosen if re.search(word, name)]
        named = [name for name in named if is_depth or "depth" not in name.lower()]
        named = named or [name for name in chosen if name.startswith("*.")]
        if len(named) != 1:
            raise FileError(
                f"{place} has several files for one frame: {', '.join(list(chosen)[:6])}. Name the "
                f"{'depth' if is_depth else 'colour'} with a pattern in quotes, as in "
                f"'{place / (named or list(chosen))[0]}'"
            )
        chosen = {named[0]: chosen[named[0]]}
    return series_of([file for files in chosen.values() for file in files]) if chosen else None


def _share_numbers(files: list[Path]) -> bool:
    numbers = [tuple(re.findall(rf"{MINUS}?\d+", name)) for name in plain_names(files)]
    return len({*filter(None, numbers)}) < len([*filter(None, numbers)])


def _listed(path: Path) -> Series:
    """Read TUM's list of `stamp file`. A file that is gone costs its frame."""
    text = read_text(path, _LONGEST_LIST, "replace")
    rows = re.findall(r'(?m)^[ \t"]*(-?\d+(?:[.,]\d+)?)[ \t,;|"]+([^\n"]*\.\w+)', text)
    named = {path.parent / name.replace("\\", "/"): stamp for stamp, name in rows}
    present = {file: float(at.replace(",", ".")) for file, at in named.items() if file.is_file()}
    if not present:
        raise FileError(f"{path} lists no file that exists; a line must be a stamp and a file")
    if gone := [file for file in named if file not in present]:
        _log.warning("%d files of %s do not exist, such as %s", len(gone), path, gone[0])
    return keyed_series(list(present), np.array(list(present.values())))
