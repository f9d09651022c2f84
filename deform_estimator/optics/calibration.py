"""Calibration files of ROS, OpenCV, Kalibr, Open3D and BOP, and a bare matrix K."""

import json
import logging
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from deform_estimator.core.numerals import number_rows
from deform_estimator.errors import CameraError, FileError
from deform_estimator.optics.camera import (
    SAMPLE_CALIBRATION,
    Camera,
    camera_from_info,
    is_transposed,
)

MAX_BYTES = 250_000
MAX_JSON_BYTES = 50_000_000  # BOP has an entry for each frame
_TYPED = 20_000  # characters
_MAX_NESTING = 20
# Each field's names, in lower case and without underscores. The first that is there counts.
_KEYS = {
    "width": ("width", "imagewidth", "w"),
    "height": ("height", "imageheight", "h"),
    "k": ("k", "cameramatrix", "camk", "intrinsicmatrix", "intrinsics"),
    "d": ("d", "distcoeffs", "distortion", "distortioncoefficients", "coeffs"),
    "model": ("distortionmodel",),
    "r": ("r", "rectification", "rectificationmatrix"),
    "p": ("p", "projection", "projectionmatrix"),
}

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Calibration:
    """A camera, and what else its file says of a recording."""

    camera: Camera
    depth_unit: float | None = None  # metres for a reading of 1
    rate: float | None = None  # frames a second


def load_camera(path: Path | str, rectified: bool = False) -> Camera:
    """Read the camera of raw images, or of `rectified` ones."""
    first, *others = (each.camera for each in load_calibrations(Path(path), rectified).values())
    if not all(np.allclose(first.matrix, other.matrix) for other in others):
        raise CameraError(f"{path} has another K for each frame, which suits only its own images")
    return first


def load_calibrations(path: Path, rectified: bool = False) -> dict[int | None, Calibration]:
    """Read a file's one calibration, under None, or each frame's under that frame's number."""
    try:
        entries = _entries(path)
        frames: dict[int | None, Any] = {None: entries}
        if entries and all(key.isdecimal() for key in entries):
            frames = {int(key): _plain(entry) for key, entry in entries.items()}
        found = {number: _calibration(entry, rectified) for number, entry in frames.items()}
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    except (CameraError, yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        raise CameraError(f"{path} is not a usable calibration: {_cause(error)}") from error
    if next(iter(found.values())).camera.is_sample:
        _log.warning("%s: %s", path, SAMPLE_CALIBRATION)
    if len({tuple(each.camera.matrix[:2, 2]) for each in found.values()}) > 1:  # as in T-LESS
        return {n: replace(c, camera=replace(c.camera, is_cropped=True)) for n, c in found.items()}
    return found


def _cause(error: Exception) -> str:
    if isinstance(error, CameraError):
        return str(error)
    if isinstance(error, UnicodeDecodeError):
        return "it is not UTF-8 text"
    if isinstance(error, json.JSONDecodeError):
        return f"line {error.lineno} is not valid JSON"
    if mark := getattr(error, "problem_mark", None):
        return f"line {mark.line + 1} is not valid YAML or JSON"
    return "its size, roi, depth_scale or fps is not a number"


def _entries(path: Path) -> dict[str, Any]:
    suffix = path.suffix.lower()
    limit = MAX_JSON_BYTES if suffix == ".json" else MAX_BYTES
    with path.open(encoding="utf-8-sig") as file:
        text = unicodedata.normalize("NFKC", file.read(limit + 1))
    if len(text) > limit:
        raise FileError(f"{path} is over {limit:,} bytes, so it is not a calibration")
    if text.startswith("<?xml"):
        raise CameraError("it is XML. Give cv::FileStorage a name that ends in .yaml instead")
    if suffix == ".ini":
        return _plain(_read_ini(text))
    if suffix not in (".json", ".yaml", ".yml") and not re.search(r"(?m)^[^#\n]*:\s*[\[{]", text):
        return _read_text(text)
    # YAML is the more forgiving of JSON that was typed, and too slow for a long one.
    document = json.loads(text) if suffix == ".json" and len(text) > _TYPED else _read_yaml(text)
    return {"k": document} if isinstance(document, list) else _plain(document)


def _plain(entries: Any) -> dict[str, Any]:
    if not isinstance(entries, dict):
        raise CameraError("it holds no keys, such as camera_matrix or K")
    return {re.sub(r"[\s_]", "", key.lower()): value for key, value in entries.items()}


def _calibration(entries: dict[str, Any], rectified: bool) -> Calibration:
    if "cam0" in entries:
        entries = _plain(_from_kalibr(entries))
    found = {
        field: _data(entries[key])
        for field, keys in _KEYS.items()
        for key in reversed(keys)
        if key in entries
    }
    found["k"] = _matrix(found.get("k"), entries)
    if str(entries.get("fisheyemodel")) == "1":
        found["model"] = "equidistant"
    found["binning"] = [entries.get(f"binning{axis}", 0) for axis in "xy"]
    roi = dict(entries.get("roi", {}))
    found["roi"] = [roi.get(key, 0) for key in ("x_offset", "y_offset", "width", "height")]
    size = {side: int(float(found.pop(side, 0))) for side in ("width", "height")}
    camera = camera_from_info(size["width"], size["height"], **found, rectified=rectified)
    scale, rate = (float(entries.get(key) or 0) for key in ("depthscale", "fps"))
    return Calibration(camera, _depth_unit(scale), rate if 0 < rate < np.inf else None)


def _matrix(stated: Any, entries: Mapping[str, Any]) -> Any:
    """Return K by rows, from a matrix by rows or by columns, or from fx, fy, cx and cy."""
    if stated is None:
        stated = [entries.get(key, entries.get(f"pp{key[1]}")) for key in ("cx", "cy")]
        stated = [entries.get("fx"), entries.get("fy"), *stated]
        if None in stated:
            raise CameraError("it has no camera_matrix or K, nor fx, fy, cx and cy")
    try:
        numbers = np.array(stated, dtype=float).ravel()
    except (ValueError, TypeError):
        raise CameraError("K holds something that is not a number") from None
    if len(numbers) == 4:
        fx, fy, cx, cy = numbers
        if abs(fx - fy) > abs(fx - cx) and "fx" not in entries:
            raise CameraError("its four numbers must be fx, fy, cx and cy, in that order")
        return [fx, 0, cx, 0, fy, cy, 0, 0, 1]
    if len(numbers) not in (9, 12, 16):
        raise CameraError(f"K must be 3 x 3 numbers, or fx, fy, cx and cy, not {len(numbers)}")
    matrix = numbers.reshape(-1, 3 if len(numbers) == 9 else 4)[:3, :3]
    return matrix.T if is_transposed(matrix) else matrix


def _depth_unit(scale: float) -> float | None:
    """Return the metres for a reading of 1. Three conventions share the name `depth_scale`.

    RealSense gives metres (0.001), BOP millimetres (0.1 or 1) and Open3D readings a metre (1000).
    No camera's unit is so odd that they could be confused.
    """
    if not 0 < scale < np.inf:
        return None
    return scale if scale < 0.005 else scale / 1000 if scale < 50 else 1 / scale


def _from_kalibr(chain: dict[str, Any]) -> dict[str, Any]:
    """Return the one camera of a Kalibr chain under ROS's keys."""
    cameras = {key: dict(entry) for key, entry in chain.items() if re.fullmatch(r"cam\d+", key)}
    if len(cameras) > 1:
        listed = ", ".join(f"{key} {each.get('rostopic', '')}" for key, each in cameras.items())
        raise CameraError(
            f"it is a Kalibr chain of several cameras ({listed}). "
            f"Copy the one that took the images into a file of its own, as cam0"
        )
    camera = cameras["cam0"]
    if (model := str(camera.get("camera_model", "pinhole")).lower()) != "pinhole":
        raise CameraError(
            f"Kalibr's camera model {model!r} is not supported; "
            "calibrate with pinhole-radtan or pinhole-equi"
        )
    if len(camera.get("intrinsics", ())) != 4 or len(camera.get("resolution", ())) != 2:
        raise CameraError("cam0 needs intrinsics [fu, fv, pu, pv] and a resolution")
    (fx, fy, cx, cy), (width, height) = camera["intrinsics"], camera["resolution"]
    return {
        "width": width,
        "height": height,
        "k": [fx, 0, cx, 0, fy, cy, 0, 0, 1],
        "d": camera.get("distortion_coeffs", ()),
        "distortion_model": camera.get("distortion_model", ""),
    }


def _read_yaml(text: str) -> Any:
    # OpenCV's first line is not YAML. BaseLoader ignores its tags, and builds only text.
    text = re.sub(r"(?m)^(%YAML|```|[ \t]*//).*", "", text).expandtabs(2)
    nesting = 0
    for event in yaml.parse(text, yaml.BaseLoader):
        nesting += isinstance(event, yaml.CollectionStartEvent)
        nesting -= isinstance(event, yaml.CollectionEndEvent)
        if nesting > _MAX_NESTING or isinstance(event, yaml.AliasEvent):
            raise CameraError("it has a YAML alias, or is nested too deeply")
    return next(yaml.load_all(text, yaml.BaseLoader), None)


def _read_text(text: str) -> dict[str, Any]:
    """Read a file whose name does not say what it is: YAML, `fx = 600` and so on, or only K."""
    if re.search(r"(?m)^\s*(-\s|data:)", text):
        return _plain(_read_yaml(text))
    named = _plain(dict(re.findall(r"\b(\w+) *[:=] *([-+.\d]\S*?)[,;]?(?=\s|$)", text)))
    if "fx" in named:
        return named
    try:
        rows = number_rows(re.sub(r"(?m)^.*=|\barray", "", text))
    except ValueError as error:
        raise CameraError(f"{error}; it should hold only K") from error
    return {"k": rows} if len(rows) else {}


def _read_ini(text: str) -> dict[str, Any]:
    """Read Videre's format, which ROS calls INI: a name on one line, then lines of numbers."""
    entries: dict[str, list[str]] = {}
    numbers: list[str] = []
    for line in text.splitlines():
        words = re.split("[#;]", line)[0].split()
        if words and words[0][0] in "+-.0123456789":
            numbers += words
        elif words:
            numbers = []
            entries.setdefault("_".join(words).lower(), numbers)
    return {name: values[0] if len(values) == 1 else values for name, values in entries.items()}


def _data(entry: Any) -> Any:
    return entry.get("data") if isinstance(entry, dict) else entry
