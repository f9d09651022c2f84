"""Motion capture with one row a frame: Motive, Vicon, Qualisys, TRC, C3D and plain wide tables."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.units import metres_per
from deform_estimator.errors import FileError
from deform_estimator.workflow.sheet import Header, heading, is_number, read_head, read_sheets

_UNITS = {"meters": "m", "centimeters": "cm", "millimeters": "mm", "inches": "in"}
_UNITS |= {unit: unit for unit in _UNITS.values()}
_AXIS = re.compile(r"(?:(.+?)[\s_.:]+)?([xyz])\d*", re.IGNORECASE)
_MOTIVE_TYPES = {"marker", "rigid body", "rigid body marker", "bone", "bone marker"}
_VICON_SECTIONS = {
    "devices",
    "joints",
    "model outputs",
    "segments",
    "events",
    "gait cycle parameters",
}
_RATES = ("export frame rate", "capture frame rate", "frequency", "datarate", "trajectories")
_FRAMES_AT_ONCE = 500

Rows = list[list[str]]


@dataclass(frozen=True, eq=False)
class Capture:
    """The m markers' names, and runs of f frames: labels, and positions (f, m, 3) in metres."""

    names: list[str]
    rate: float  # frames a second; NaN where the file does not say
    runs: Iterator[tuple[list[str], Floats]]


def read_c3d(path: Path, unit: str) -> Capture:
    """Return the points of a C3D file. One that the file marks as invalid is NaN."""
    import c3d

    def opened() -> Iterator[object]:
        try:
            with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
                reader = c3d.Reader(file)
                yield reader
                # The library takes POINT:FRAMES for the last number, even if the first is 0.
                total = reader.frame_count
                total -= (
                    reader.first_frame == 0 and reader.last_frame == reader.header.last_frame + 1
                )
                frames, count = islice(reader.read_frames(), total), 0
                while run := list(islice(frames, _FRAMES_AT_ONCE)):
                    points = np.array([points for _, points, _ in run], dtype=float)
                    points[points[..., 3] < 0] = np.nan
                    count += len(run)
                    yield [str(number) for number, _, _ in run], scale * points[..., :3]
                if count < total:
                    raise FileError(f"{path} is cut off after {count} of {total} frames")
        except OSError as error:
            raise FileError(f"cannot read {path}: {error.strerror}") from error
        except (FileError, MemoryError):
            raise
        except Exception as error:  # the library asserts, and passes on what struct raises
            raise FileError(
                f"{path} is not C3D, or is damaged. If it opens elsewhere, export it as TRC"
            ) from error

    runs: Any = opened()
    reader = next(runs)
    units = reader.get("POINT:UNITS")
    # Some systems write a unit for each point.
    stated = re.findall(r"[cm]m|[^\s\0]+", units.string_value.lower() if units else "")
    stated = stated if len(stated) == reader.point_used else stated[:1] or [unit]
    scale = np.array([[metres_per(_UNITS.get(each, each))] for each in stated])
    if not reader.point_used or not reader.get("POINT:LABELS"):
        raise FileError(f"{path} holds no labelled points")
    names = [str(name).strip(" \0") for name in reader.point_labels[: reader.point_used]]
    names += [f"*{place}" for place in range(len(names), reader.point_used)]
    return Capture(names, float(reader.point_rate), runs)


def read_wide_table(path: Path, unit: str) -> Capture | None:
    """Return the markers of a table with three columns for each, or None for any other file."""
    for delimiter, rows, skipped in read_head(path, _VICON_SECTIONS, "trajectories"):
        first = next((n for n, row in enumerate(rows) if _is_data(row, rows[:n])), len(rows))
        above = rows[:first]
        if markers := _under_axes(above, path) or _listed(above, rows[first : first + 1]):
            header = Header(path, delimiter, skipped + first, [], {}, least=1, sections=True)
            return _capture(header, rows[: first + 1], markers, unit)
    return None


def _capture(header: Header, rows: Rows, markers: dict[int, tuple[str, str]], unit: str) -> Capture:
    """Read the `markers`' columns. `rows` are the settings and headings, and the first frame."""
    path, above = header.path, rows[:-1]
    names = [name for name, _ in markers.values()]
    for name, count in Counter(names).items():
        if count > 1:
            raise FileError(f"{path}: two markers are called {name!r}")
    unit = _UNITS.get(_stated(above, "length units", "units"), "") or unit
    if _stated(above, "no_of_markers", "marker_names"):
        unit = "mm"  # Qualisys has no other
    rate = _stated(above, *_RATES).replace(",", ".")
    columns = [f"column {place + 1}" for place in range(max(map(len, rows)))]
    units: dict[str, str] = {}
    wanted = []
    for start, (name, own) in markers.items():
        columns[start : start + 3] = axes = [f"{name} {axis}" for axis in "xyz"]
        units |= dict.fromkeys(axes, own or unit)
        wanted += axes
    header = replace(header, names=columns, units=units)

    def runs() -> Iterator[tuple[list[str], Floats]]:
        done = 0
        for sheet in read_sheets(header):
            rows = range(done, done := done + len(sheet.lines))
            labels = [*map(str, rows)] if 0 in markers else sheet.texts(columns[0])
            yield labels, sheet.lengths(wanted, unit).reshape(len(labels), -1, 3)

    return Capture(names, float(rate) if is_number(rate) and float(rate) > 0 else np.nan, runs())


def _is_data(row: list[str], above: Rows) -> bool:
    """Whether a row is a frame. Settings and Motive's ids are numbers too, but come first."""
    if len(row) < 4 or any(cell.lower() in _UNITS for cell in row):
        return False
    if is_number(row[0]):
        return any(row[1:])
    return any(map(is_number, row)) and any(_axis_columns(each) for each in above)


def _axis_columns(row: list[str]) -> dict[int, tuple[str, str]]:
    """Return where X, Y and Z follow one another, with any name and unit in the first heading."""
    headings = [heading(cell) for cell in row]
    pairs = zip(row, headings, strict=True)
    axes = [_AXIS.fullmatch(cell[: len(name)]) for cell, (name, _) in pairs]
    letters = "".join(axis[2].lower() if axis else "-" for axis in axes)
    starts = (found.start() for found in re.finditer("xyz", letters))
    return {at: (axis[1] or "", headings[at][1]) for at in starts if (axis := axes[at])}


def _under_axes(rows: Rows, path: Path) -> dict[int, tuple[str, str]]:
    """Return each marker's name and unit by its first column, from a row of X, Y, Z headings."""
    for place, row in reversed(list(enumerate(rows))):
        if not (columns := _axis_columns(row)):
            continue
        names = {start: name for start, (name, _) in columns.items() if name}
        names = names or _names_above(rows[:place], [*columns], path)
        below = rows[place + 1] if place + 1 < len(rows) else []
        return {
            start: (name, _UNITS.get(_cell(below, start).lower().strip("()[]"), columns[start][1]))
            for start, name in names.items()
        }
    return {}


def _names_above(rows: Rows, starts: list[int], path: Path) -> dict[int, str]:
    for types, names in pairwise(rows):
        if {_cell(types, start).lower() for start in starts} <= _MOTIVE_TYPES:
            # Motive also exports bodies, and where it expects their markers: no measurements.
            starts = [start for start in starts if types[start].lower() == "marker"]
            if not starts:
                raise FileError(f"{path} holds no measured markers; export it with Markers on")
            return {start: _cell(names, start) for start in starts}
    found = ({start: _cell(row, start) for start in starts} for row in reversed(rows))
    return next((names for names in found if all(names.values())), {})


def _listed(rows: Rows, data: Rows) -> dict[int, tuple[str, str]]:
    """Read Qualisys's list of names. Its columns of frame and time are optional."""
    for row in rows:
        if data and _cell(row, 0).lower() == "marker_names":
            names = [name for name in row[1:] if name]
            before = 2 if len(data[0]) >= 3 * len(names) + 2 else 0
            return {before + 3 * place: (name, "") for place, name in enumerate(names)}
    return {}


def _stated(rows: Rows, *keys: str) -> str:
    """Return a setting: the cell after its key, or under it in TRC and Vicon's files."""
    for key in keys:
        for row, below in pairwise([*rows, []]):
            cells = [cell.lower() for cell in row]
            if key in cells:
                place = cells.index(key)
                under = cells[0] in ("datarate", "trajectories")
                return (_cell(below, place) if under else _cell(row, place + 1)).lower()
    return ""


def _cell(row: list[str], place: int) -> str:
    return row[place] if place < len(row) else ""
