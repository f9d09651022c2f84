"""Tables of points and of markers over time, in and out."""

import csv
import io
import re
import sys
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.files import kind_starting, whole_file
from deform_estimator.errors import FileError
from deform_estimator.workflow.mocap import Capture, read_c3d, read_wide_table
from deform_estimator.workflow.sheet import (
    FORMULA,
    Header,
    find_header,
    no_header,
    read_sheets,
    rereadable,
)

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_WHOLE = re.compile(r"^(\d+)[.,]0{1,2}$")
_XYZ, _SIGMAS = ("x", "y", "z"), ("sigma_across", "sigma_along")
_TRACKED = ("u", "v", "ray_x", "ray_y", "time")
_ROWS_AT_ONCE = 2048
_MOST_MARKERS = 2**32


@dataclass(frozen=True, eq=False)
class MarkerFrame:
    """The n rows of one frame. An empty cell is NaN, and so is a position of exactly 0, 0, 0."""

    label: str
    names: list[str]
    positions: Floats  # (n, 3) metres
    sigmas: Floats  # (n, 2) metres across and along the ray
    stamp: float  # seconds, from `track` or from motion capture's rate; otherwise NaN
    pixels: Floats | None  # (n, 2), only in the output of `track`
    rays: Floats | None  # (n, 2) x and y at z = 1, likewise


@dataclass(frozen=True, eq=False)
class _Rows:
    """Some rows of a table of markers."""

    labels: list[str]
    names: list[str]
    lines: Sequence[int]
    values: Floats  # (n, 3, 5 or 10): _XYZ, then _SIGMAS, then _TRACKED


class MarkerTable:
    """A table's frames, in the order of their first rows. It is checked whole before it is used.

    The numbers wait in a temporary file, so a long table takes little memory.
    """

    def __init__(self, path: Path, parts: Iterable[_Rows], rate: float = np.nan) -> None:
        frames: dict[str, int] = {}
        markers: dict[str, int] = {}
        self._labels: list[str] = []
        self._rate, self._spool, keys, lines = rate, TemporaryFile(), [], []  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        for part in parts:
            numbered = {}
            for label in dict.fromkeys(part.labels):  # 7 and 7.0 are one frame
                same = label if label.isdecimal() else _WHOLE.sub(r"\1", label)
                numbered[label] = frames.setdefault(same, len(frames))
                self._labels += [label] * (len(frames) - len(self._labels))
            for name in dict.fromkeys(part.names):
                markers.setdefault(name, len(markers))
            owners = np.array([[*map(numbered.get, part.labels)], [*map(markers.get, part.names)]])
            keys.append(owners[0] * _MOST_MARKERS + owners[1])
            lines.append(np.array(part.lines, dtype=np.int32))
            self._spool.write(_with_gaps(path, part).tobytes())
            self._width = part.values.shape[1]
        if not keys:
            raise FileError(f"{path} holds no frames")
        self._spool.flush()
        self.names, self.tracked = list(markers), self._width > len(_XYZ + _SIGMAS)
        self._keys = np.concatenate(keys)  # each row's frame and marker in one number
        del keys, frames
        self._order = self._keys.argsort(kind="stable").astype(np.int32)
        self._keys.sort()
        for row in np.flatnonzero(self._keys[1:] == self._keys[:-1])[:1]:
            first, second = np.concatenate(lines)[self._order[row : row + 2]]
            label, name = divmod(self._keys[row], _MOST_MARKERS)
            raise FileError(
                f"{path}{_line(second)}: in frame {self._labels[label]}, marker "
                f"{self.names[name]!r} is already {f'on line {first}' if first else 'there'}"
            )

    def __len__(self) -> int:
        return len(self._labels)

    def __iter__(self) -> Iterator[MarkerFrame]:
        step = max(1, _ROWS_AT_ONCE // len(self.names))
        for first in range(0, len(self), step):
            frames = range(first, min(first + step, len(self)))
            starts = self._keys.searchsorted(_MOST_MARKERS * np.arange(first, frames.stop + 1))
            rows = slice(starts[0], starts[-1])
            names = [self.names[marker] for marker in (self._keys[rows] % _MOST_MARKERS).tolist()]
            values = np.full((len(names), len(_XYZ + _SIGMAS + _TRACKED)), np.nan)
            spooled = np.memmap(self._spool, float, "r").reshape(-1, self._width)
            values[:, : self._width] = spooled[self._order[rows]]
            for index, ends in zip(frames, pairwise((starts - starts[0]).tolist()), strict=True):
                own = values[slice(*ends)]
                stamp = float(own[0, 9]) if self.tracked else index / self._rate
                pixels, rays = (own[:, 5:7], own[:, 7:9]) if self.tracked else (None, None)
                label, seen = self._labels[index], names[slice(*ends)]
                yield MarkerFrame(label, seen, own[:, :3], own[:, 3:5], stamp, pixels, rays)


def read_points(path: Path, unit: str) -> tuple[list[str], Floats]:
    """Return the names and the positions (n, 3) in metres of a table of `point,x,y,z`."""
    lines: dict[str, int] = {}
    parts = []
    with rereadable(path) as file:
        header = find_header(file, ("point", *_XYZ), {"marker": "point", "name": "point"})
        if header is None:
            raise no_header(file, "point,x,y,z")
        for sheet in read_sheets(header):
            names = sheet.texts("point")
            parts.append(sheet.lengths(_XYZ, unit))
            for row in np.flatnonzero(np.isnan(parts[-1]).any(axis=1)).tolist():
                raise FileError(f"{sheet.place(row)}: point {names[row]!r} lacks a coordinate")
            for name, line in zip(names, sheet.lines, strict=True):
                if lines.setdefault(name, line) != line:
                    raise FileError(
                        f"{path}, line {line}: point {name!r} is already on line {lines[name]}"
                    )
    names, positions = list(lines), np.concatenate(parts)
    is_sum = len(names) > 2 and np.allclose(positions[-1], positions[:-1].sum(axis=0))
    if is_sum and re.match("(?i)(grand )?total|sum", names[-1]):  # which a spreadsheet added
        return names[:-1], positions[:-1]
    return names, positions


def read_frames(path: Path, unit: str) -> MarkerTable:
    """Return a table of `frame,marker,x,y,z`, or motion capture with one row a frame.

    A unit that the file states overrides `unit`. A table with `u,v` is `track`'s, in metres.
    """
    with rereadable(path) as file:
        capture: Capture | None
        if file.suffix.lower() == ".c3d":
            capture = read_c3d(file, unit)
        elif header := find_header(file, ("frame", "marker", *_XYZ), {"point": "marker"}):
            return MarkerTable(path, _long_rows(header, unit))
        elif (capture := read_wide_table(file, unit)) is None:
            raise no_header(file, "frame,marker,x,y,z, nor named X, Y, Z columns for each marker")
        return MarkerTable(path, _wide_rows(capture), capture.rate or np.nan)


def _long_rows(header: Header, unit: str) -> Iterator[_Rows]:
    tracked = header.has("u", "v")
    unit = "m" if tracked else unit
    for sheet in read_sheets(header):
        values = np.full((len(sheet.lines), 10 if tracked else 5), np.nan)
        values[:, :3] = sheet.lengths(_XYZ, unit)
        if header.has(*_SIGMAS):
            values[:, 3:5] = sheet.lengths(_SIGMAS, unit, infinite=True)
        if tracked:
            stated = [name for name in _TRACKED if header.has(name)]
            if not header.has("ray_x"):  # then a `time` is the user's own, in any unit
                stated = stated[:2]
            values[:, [5 + _TRACKED.index(name) for name in stated]] = sheet.numbers(stated)
        yield _Rows(sheet.texts("frame"), sheet.texts("marker"), sheet.lines, values)


def _wide_rows(capture: Capture) -> Iterator[_Rows]:
    for labels, positions in capture.runs:
        each = [label for label in labels for _ in capture.names]
        yield _Rows(each, capture.names * len(labels), [0] * len(each), positions.reshape(-1, 3))


def _with_gaps(path: Path, part: _Rows) -> Floats:
    """Return the values, with NaN for the zeros that motion capture writes for a hidden marker."""
    positions = part.values[:, :3]
    empty = np.isnan(positions)
    for row in np.flatnonzero(empty.any(axis=1) & ~empty.all(axis=1)).tolist():
        raise FileError(
            f"{path}{_line(part.lines[row])}: marker {part.names[row]!r} lacks a coordinate in "
            f"frame {part.labels[row]}. For a hidden marker, leave all three empty."
        )
    positions[~positions.any(axis=1)] = np.nan
    return part.values


def _line(number: int) -> str:
    return f", line {number}" if number else ""


def write_table(path: Path | None, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Stream `rows` to a CSV file, or to standard output."""
    remaining = iter(rows)
    write_texts(path, header, iter(lambda: rows_text(islice(remaining, 256)), ""))


def write_texts(path: Path | None, header: Sequence[str], texts: Iterable[str]) -> None:
    """The same, for rows that `rows_text` or `PointRows` has formatted."""
    first = rows_text([header])
    if path is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        sys.stdout.writelines(chain([first], texts))
        return
    with (
        whole_file(path, kind_starting(first.encode())) as draft,
        draft.open("w", encoding="utf-8", newline="") as stream,
    ):
        stream.writelines(chain([first], texts))


def rows_text(rows: Iterable[Iterable[object]]) -> str:
    """Return rows as CSV. NaN becomes an empty cell.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which reading removes.
    """
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue()


class PointRows:
    """Formats `frame,point,numbers...,status` for the same points, frame after frame.

    The cells of `after` end each row.
    """

    def __init__(self, names: Sequence[str], after: Sequence[str] = ()) -> None:
        self._names, self._after = names, after
        self._end = "".join(f",{_template_cell(cell)}" for cell in after) + "\n"
        self._cells = [_template_cell(name) for name in names]

    def text(self, label: str, numbers: Floats, status: str) -> str:
        """Return what `rows_text` would for `numbers` (points, k), in one formatting call."""
        empty = np.isnan(numbers)
        if empty.any() and not empty.all():
            rows = zip(self._names, numbers.tolist(), strict=True)
            return rows_text((label, name, *row, status, *self._after) for name, row in rows)
        start = f"{_template_cell(label)},"
        end = ("," if empty.all() else ",%.10g") * numbers.shape[1] + f",{status}{self._end}"
        template: str = start + (end + start).join(self._cells) + end
        values: list[float] = (numbers[~empty] + 0.0).tolist()
        return template % tuple(values)


def _template_cell(text: str) -> str:
    return rows_text([[text]])[:-1].replace("%", "%%")


def _cell(value: object) -> object:
    if isinstance(value, float | np.floating):
        return f"{value + 0.0:.10g}" if value == value else ""
    if isinstance(value, str):
        text = value.replace("\r", "\n")  # the writer would leave a lone return unquoted
        return f"'{text}" if FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
    return value
