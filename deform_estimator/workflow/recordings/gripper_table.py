"""Grippers' poses and openings over time, and a table of them for a recording that holds none."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from deform_estimator.core.arrays import Floats
from deform_estimator.core.observation import Jaws
from deform_estimator.core.pose import Pose
from deform_estimator.errors import FileError
from deform_estimator.optics.pairing import TOLERANCE_S
from deform_estimator.workflow.recordings.shot import USUAL_RATE, Shot
from deform_estimator.workflow.sheet import Header, find_header, no_header, read_sheets, rereadable

_LENGTHS, _TURN = ("x", "y", "z", "opening"), ("qx", "qy", "qz", "qw")
_ALIASES = {"name": "gripper", "width": "opening", "force (n)": "force"}
_ALIASES |= dict.fromkeys(("stamp", "timestamp", "t", "time (s)", "time_s"), "time")
_PARTS = [*range(8)], [0, 8], [0, 9]  # the columns of the pose, the opening and the force
_REACH = 0.025, 10.0  # metres from a camera, between which a gripper can matter to it
_WIDEST = 1.0  # metres between two pads
_LONGEST_GAP_S = 0.25  # between two reports, across which the robot is still known

_log = logging.getLogger(__name__)


class TimeSeries:
    """Rows of numbers that each start with a stamp. Those that are not finite are left out."""

    def __init__(self, rows: Iterable[tuple[float, ...]]) -> None:
        self._rows = np.array(sorted(row for row in rows if np.isfinite(row).all()), ndmin=2)
        self._stamps = self._rows[:, :1].ravel().copy()

    def at(self, stamp: float) -> Floats | None:
        """Return the numbers at `stamp`, if they are known then."""
        found = self._around(stamp)
        return None if found is None else found[1] @ found[0]

    def pose_at(self, stamp: float) -> Pose | None:
        """Return the pose at `stamp`, from rows of a position and a quaternion."""
        if (found := self._around(stamp)) is None:
            return None
        rows, weights = found
        if np.abs(np.linalg.norm(rows[:, 3:], axis=1) - 1).max() > 0.01:
            return None
        turns = Rotation.from_quat(rows[:, 3:])
        step = Rotation.from_rotvec(weights[-1] * (turns[-1] * turns[0].inv()).as_rotvec())
        return Pose((step * turns[0]).as_matrix(), weights @ rows[:, :3])

    def _around(self, stamp: float) -> tuple[Floats, Floats] | None:
        """Return the rows on both sides of `stamp`, or one very near it, and their weights."""
        after = int(self._stamps.searchsorted(stamp, "right"))
        rows = self._rows[max(after - 1, 0) : after + 1]
        gaps = np.abs(self._stamps[max(after - 1, 0) : after + 1] - stamp)
        if len(gaps) == 2 and gaps.sum() <= _LONGEST_GAP_S:
            return rows[:, 1:], gaps[::-1] / gaps.sum()
        if gaps.min(initial=np.inf) > TOLERANCE_S:
            return None
        return rows[[gaps.argmin()], 1:], np.ones(1)


def with_grippers(shots: Iterable[Shot], path: Path, unit: str) -> Iterator[Shot]:
    """Give each shot the table's grippers, which are in the camera's optical frame.

    Rows are interpolated by `time`, or by `frame`. The table may count as the recording does, by
    its stamps or the numbers of its files, or from 0 at its first image.
    """
    by_time, rows = _read(path, unit)
    # A TimeSeries bridges a gap of some seconds, so frames are given a length.
    seconds = np.array([1 if by_time else 1 / USUAL_RATE, *[1] * 9])
    tracks = {
        name: [TimeSeries(map(tuple, (own * seconds)[:, part])) for part in _PARTS]
        for name, own in rows.items()
    }
    earliest, latest = np.quantile(np.concatenate([own[:, 0] for own in rows.values()]), [0, 1])
    known: Counter[str] = Counter()
    start, count = None, 0
    for shot in shots:
        count += 1
        own = shot.stamp if by_time else shot.index if shot.number is None else shot.number
        start = own if start is None else start
        if by_time:
            at = own if latest >= start else own - start
        else:
            # A table that goes on past the count of images is of a longer run than this clip.
            from_zero = earliest < start and latest < max(start, shot.total)
            at = (shot.index if from_zero else own) / USUAL_RATE
        found = []
        for name, (poses, openings, forces) in tracks.items():
            pose, opening, force = poses.pose_at(at), openings.at(at), forces.at(at)
            if pose is not None and opening is not None:
                newtons = np.nan if force is None else float(force[0])
                found.append(Jaws(name, pose, float(opening[0]), newtons))
        known.update(jaws.name for jaws in found)
        yield replace(shot, grippers=tuple(found))
    for name in (name for name in tracks if known[name] < 0.75 * count):
        _log.warning(
            "%d of %d images lack %s: %s has no row at their %s",
            *(count - known[name], count, name, path, "time" if by_time else "frame"),
        )


def _read(path: Path, unit: str) -> tuple[bool, dict[str, Floats]]:
    """Return whether rows start with a time, and each gripper's rows (r, 10) in metres."""
    with rereadable(path) as file:
        header = find_header(file, (*_LENGTHS, *_TURN), _ALIASES)
        if header is None or not (header.has("frame") or header.has("time")):
            raise no_header(file, "frame,x,y,z,qx,qy,qz,qw,opening, nor the same with time")
        key = "frame" if header.has("frame") else "time"
        if "x" in header.units:
            header = replace(
                header, units=dict.fromkeys(_LENGTHS, header.units["x"]) | {**header.units}
            )
        # Millimetres and metres differ too much for both to be possible.
        other = None if header.units else {"m": "mm", "mm": "m"}.get(unit)
        for each in filter(None, (unit, other)):
            rows = _rows(header, key, each)
            table = np.array(list(rows.values()))
            distance = np.median(np.linalg.norm(table[:, 1:4], axis=1))
            if _REACH[0] < distance < _REACH[1]:
                break
    opening = np.nan_to_num(table[:, 8]).max()
    if not _REACH[0] < distance < _REACH[1] or opening > _WIDEST:
        raise FileError(
            f"{path} puts a gripper {distance:.3g} m from the camera, and opens it by "
            f"{opening:.3g} m. Give poses in the camera's optical frame, and state the units, "
            "as in x (m) and opening (mm)"
        )
    names = dict.fromkeys(name for name, _ in rows)
    return key == "time", {name: table[[own == name for own, _ in rows]] for name in names}


def _rows(header: Header, key: str, unit: str) -> dict[tuple[str, float], Floats]:
    """Return the rows that have a pose, by gripper and `key`."""
    rows: dict[tuple[str, float], Floats] = {}
    for sheet in read_sheets(header):
        lengths = sheet.lengths(_LENGTHS, unit)
        values = np.full((len(lengths), 10), np.nan)
        values[:, [1, 2, 3, 8]], values[:, [0, 4, 5, 6, 7]] = lengths, sheet.numbers([key, *_TURN])
        if header.has("force"):
            values[:, 9:] = sheet.numbers(["force"])
        names = sheet.texts("gripper") if header.has("gripper") else ["gripper_1"] * len(values)
        names = [unicodedata.normalize("NFKC", name).lower().rstrip(".") for name in names]
        for place in np.flatnonzero(np.isfinite(values[:, 1:8]).any(axis=1)).tolist():
            row = values[place]
            if np.isnan(row[:8]).any():
                raise FileError(
                    f"{sheet.place(place)}: the pose or its {key} lacks a number. "
                    "Where the pose is not known, leave all of it empty"
                )
            if abs(np.linalg.norm(row[4:8]) - 1) > 0.01:
                raise FileError(f"{sheet.place(place)}: qx,qy,qz,qw is not a unit quaternion")
            if not np.array_equal(rows.setdefault((names[place], row[0]), row), row, True):
                raise FileError(
                    f"{sheet.place(place)}: {names[place]} already has a pose at {key} {row[0]:g}. "
                    "Tell several grippers apart by a column called gripper"
                )
    if not rows:
        raise FileError(f"{header.path} has no row with all of {key},x,y,z,qx,qy,qz,qw,opening")
    return rows
