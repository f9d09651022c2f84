"""Calibration files of ROS (YAML, INI, a CameraInfo), OpenCV and Kalibr."""

import logging
import re
from pathlib import Path
from typing import Any

import yaml

from deform_estimator.errors import CameraError, FileError
from deform_estimator.optics.camera import SAMPLE_CALIBRATION, Camera, camera_from_info

MAX_BYTES = 250_000
_MAX_NESTING = 20
_KEYS = {
    "width": ("image_width", "width"),
    "height": ("image_height", "height"),
    "k": ("camera_matrix", "cameramatrix", "k"),
    "d": ("distortion_coefficients", "distortion", "distcoeffs", "dist_coeffs", "d"),
    "model": ("distortion_model",),
    "r": ("rectification_matrix", "rectification", "r"),
    "p": ("projection_matrix", "projection", "p"),
}

_log = logging.getLogger(__name__)


def load_camera(path: Path | str, rectified: bool = False) -> Camera:
    """Read the camera of raw images, or of `rectified` ones."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise FileError(f"{path} is over {MAX_BYTES:,} bytes, so it is not a calibration")
        text = content.decode("utf-8-sig")
        entries = _read_ini(text) if path.suffix.lower() == ".ini" else _read_yaml(text)
        if "cam0" in entries:
            entries = _from_kalibr(entries)
        found = {
            field: _data(entries[key])
            for field, keys in _KEYS.items()
            for key in keys
            if key in entries
        }
        if "k" not in found:
            raise CameraError("it has no camera_matrix or K")
        if str(entries.get("fisheye_model")) == "1":
            found["model"] = "equidistant"
        found["binning"] = [entries.get(f"binning_{axis}", 0) for axis in "xy"]
        roi = dict(entries.get("roi", {}))
        found["roi"] = [roi.get(key, 0) for key in ("x_offset", "y_offset", "width", "height")]
        camera = camera_from_info(**{"width": 0, "height": 0, **found}, rectified=rectified)
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    except (CameraError, yaml.YAMLError, ValueError, TypeError) as error:
        raise CameraError(f"{path} is not a usable calibration: {error}") from error
    if camera.is_sample:
        _log.warning("%s: %s", path, SAMPLE_CALIBRATION)
    return camera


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


def _read_yaml(text: str) -> dict[str, Any]:
    # OpenCV's first line is not YAML. BaseLoader ignores its tags, and builds only text.
    if text.startswith("<?xml"):
        raise CameraError("it is XML. Give cv::FileStorage a name that ends in .yaml instead")
    text = re.sub(r"(?m)^%YAML[^\r\n]*", "", text)
    nesting = 0
    for event in yaml.parse(text, yaml.BaseLoader):
        nesting += isinstance(event, yaml.CollectionStartEvent)
        nesting -= isinstance(event, yaml.CollectionEndEvent)
        if nesting > _MAX_NESTING or isinstance(event, yaml.AliasEvent):
            raise CameraError("it has a YAML alias, or is nested too deeply")
    document = next(yaml.load_all(text, yaml.BaseLoader), None)
    if not isinstance(document, dict):
        raise CameraError("it holds no keys; give a calibration as YAML, JSON or ROS's INI")
    return {key.lower(): value for key, value in document.items()}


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
