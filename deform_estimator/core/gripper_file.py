"""A gripper's description: a shipped preset, or a user's file of the same keys."""

import unicodedata
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.gripper import Gripper
from deform_estimator.core.linkage import Linkage
from deform_estimator.core.resources import shipped
from deform_estimator.core.text import parse_yaml, read_text
from deform_estimator.errors import DeformError, FileError

_NEEDED = ("joint", "link", "positions", "openings", "pads")
_USUAL = {"joint_type": "revolute", "approach": "z", "closing": "y"}
_SIZES = tuple(field.name for field in fields(Gripper) if field.name != "linkage")
_AXES = dict(zip(("x", "y", "z", "-x", "-y", "-z"), (*np.eye(3), *-np.eye(3)), strict=True))
_MOST_CHARACTERS = 20_000
_LONGEST = 1.0  # metres; more is in another unit


def load_gripper(name_or_path: str | Path) -> Gripper:
    """Return the gripper of a preset's name, or of a YAML file."""
    presets = {file.stem: file for file in sorted(shipped("config", "grippers").glob("*.yaml"))}
    path = presets.get(str(name_or_path).lower(), Path(name_or_path).expanduser())
    if not path.is_file():
        raise FileError(
            f"the gripper {name_or_path} does not exist: there is no such file, "
            f"and the presets are {', '.join(presets)}"
        )
    text = unicodedata.normalize("NFKC", read_text(path, _MOST_CHARACTERS))
    try:
        return _gripper(parse_yaml(text, aliases=False))
    except DeformError as error:
        raise FileError(f"{path} describes no gripper: {error}") from error


def _gripper(written: Any) -> Gripper:
    keys = (*_NEEDED, *_USUAL, *_SIZES)
    entries = written.items() if isinstance(written, dict) else ()
    given = {str(key).lower(): value for key, value in entries if value is not None}
    if unknown := [key for key in given if key not in keys]:
        raise FileError(f"{unknown[0]} is none of the keys {', '.join(keys)}")
    if missing := [key for key in _NEEDED if not given.get(key)]:
        raise FileError(f"it lacks {', '.join(missing)}")
    kind, approach, closing = (str(given.get(key, usual)).lower() for key, usual in _USUAL.items())
    if kind not in ("revolute", "prismatic"):
        raise FileError(f"joint_type is {kind}, but it takes revolute or prismatic")
    if not {approach, closing} <= _AXES.keys() or approach[-1] == closing[-1]:
        raise FileError(f"approach and closing take two different axes of {', '.join(_AXES)}")
    positions = _numbers(given, "positions", np.inf).ravel()
    openings, pads = _numbers(given, "openings"), _numbers(given, "pads")
    count, order = len(positions), positions.argsort()
    if len(set(positions)) < max(count, 2) or openings.shape != (count,):
        raise FileError("it needs two or more different positions, and an opening for each")
    if pads.shape not in ((3,), (count, 3)):
        raise FileError("pads takes one point [x, y, z], or one for each position")
    y, z = _AXES[closing], _AXES[approach]
    linkage = Linkage(
        str(given["joint"]),
        str(given["link"]),
        positions[order],
        openings[order],
        np.broadcast_to(pads, (count, 3))[order],
        np.column_stack([np.cross(y, z), y, z]),
        kind == "prismatic",
    )
    sizes = {"opening": float(openings.max())}
    for key in given.keys() & _SIZES:
        size = _numbers(given, key, np.inf if key in ("force", "friction") else _LONGEST)
        if size.ndim:
            raise FileError(f"{key} takes one number")
        sizes[key] = float(size)
    return Gripper(**sizes, linkage=linkage)


def _numbers(given: dict[str, Any], key: str, most: float = _LONGEST) -> Floats:
    try:
        numbers = np.array(given[key], dtype=float)
    except (TypeError, ValueError):
        numbers = np.array(np.nan)
    if not np.isfinite(numbers).all():
        raise FileError(f"{key} must be numbers with a decimal point, not {given[key]}")
    if np.abs(numbers).max(initial=0) > most:
        raise FileError(f"{key} holds {np.abs(numbers).max():g}; give lengths in metres")
    return numbers
