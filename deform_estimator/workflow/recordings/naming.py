"""What the names of a recording's files say: their order, their times, and which go together."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.optics.pairing import TOLERANCE_S, nearest
from deform_estimator.workflow.recordings.shot import counting_order

_EPOCH = re.compile(r"(?<![\d.])([12]\d{9})((?:\d{3}){0,3})(?:([._-])(\d{1,20}))?(?!\d)")
_DATE = re.compile(r"(?<!\d)(20\d\d)" + r"\D?(\d\d)" * 5 + r"(?:\D?(\d{1,9}))?(?!\d)")
_CLOCK = re.compile(r".*(?<!\d)([01]\d|2[0-3])" + r"\D([0-5]\d)" * 2 + r"\D(\d{1,9})(?!\d)")
_DECIMAL = re.compile(r"(?<![\d.])(\d{1,9})\.(\d{1,20})(?!\.?\d)")
_LEAST_INTERVAL_S = 0.002  # numbers that are closer than this count something else
_HOUR, _DAY = 3600, 86400  # seconds


@dataclass(frozen=True, eq=False)
class Series:
    """One stream's `files` in order, and the rising `keys` (n,) in their names, if they have any.

    The keys are seconds if the series `is_stamped`. Else they count frames, or ticks of a clock.
    """

    files: Sequence[Path]
    keys: Floats | None = None
    is_stamped: bool = False

    @property
    def has_numbers(self) -> bool:
        """Whether numbers tell the files apart."""
        return len(self._by_digits) == len(self.files) and () not in self._by_digits

    def number(self, index: int) -> int | None:
        """Return the number that counts a file, if the names count."""
        return None if self.keys is None or self.is_stamped else int(self.keys[index])

    def times(self, rate: float) -> list[float]:
        """Return each file's seconds. Without stamps they follow from the `rate`, with any gaps."""
        if self.keys is None:
            return [index / rate for index in range(len(self.files))]
        if self.is_stamped:
            return list(self.keys.tolist())
        frames = np.rint(np.diff(self.keys) / self._step).clip(1).cumsum()
        return [0.0, *(frames / rate).tolist()]

    def at(self, key: float, step: float = 1.0) -> Path | None:
        """Return the file that goes with a stamp, or with a number that rises by `step`."""
        if self.keys is None:
            return None
        start = max(int(self.keys.searchsorted(key)) - 1, 0)
        tolerance = TOLERANCE_S if self.is_stamped else 0.45 * min(step, self._step)
        found = nearest(key, self.keys[start : start + 2].tolist(), tolerance)
        return None if found is None else self.files[start + found]

    def partners(self, other: "Series") -> list[Path | None]:
        """Return for each file the `other`'s that has the same numbers, or else the nearest key."""
        stems = {file.stem: file for file in other.files}
        digits = other._by_digits if self.has_numbers and other.has_numbers else {}
        found = [digits.get(_digits(file)) for file in self.files]
        if self.keys is not None and other.keys is not None and self.is_stamped == other.is_stamped:
            step = self._step if len(self.files) > 1 else 1.0
            near = (other.at(key, step) for key in self.keys.tolist())
            found = [same or close for same, close in zip(found, near, strict=True)]
        if any(found):
            return found
        return [stems.get(file.stem) for file in self.files]

    @cached_property
    def _by_digits(self) -> dict[tuple[int, ...], Path]:
        return {_digits(file): file for file in self.files}

    @cached_property
    def _step(self) -> float:
        """The usual rise of the keys."""
        if self.keys is None or len(self.keys) < 2:
            return np.inf
        return float(np.quantile(np.diff(self.keys), 0.5, method="lower"))


def series_of(files: Sequence[Path]) -> Series:
    """Order files by the stamps in their names, or else by their numbers."""
    files = sorted(files, key=counting_order)
    names = [file.stem.replace(",", ".") for file in files]
    readings = [each for each in _stamps(names) if _are_times(each)]
    if readings:
        return stamped_series(files, min(readings, key=_unevenness))
    digits = [_digits(file) for file in files]
    # Of several numbers, such as a camera's and a frame's, the last that always rises counts.
    for column in reversed(list(zip(*digits, strict=False))):
        if max(column) < 2**53 and (np.diff(column) > 0).all():
            return Series(files, np.array(column, dtype=float))
    return Series(files)


def stamped_series(files: Sequence[Path], seconds: Floats) -> Series:
    """Order files by their `seconds` (n,)."""
    order = np.argsort(seconds, kind="stable")
    return Series([files[index] for index in order], seconds[order], is_stamped=True)


def _digits(file: Path) -> tuple[int, ...]:
    return tuple(map(int, re.findall("[0-9]+", file.stem)))


def _stamps(names: list[str]) -> Iterator[Floats]:
    """Yield each way to read the names as seconds.

    What follows the seconds is a decimal fraction, or a count of smaller units that may have lost
    its leading zeros, as in `f"{stamp.sec}.{stamp.nanosec}"`.
    """
    for read in (_epoch, _date, _clock, _decimal):
        parts = [part for name in names if (part := read(name))]
        if len(parts) < len(names):
            continue
        seconds, tails = np.array([whole for whole, _ in parts]), [tail for _, tail in parts]
        if read is _epoch and len(names) > 1 and np.median(np.diff(np.sort(seconds))) > _HOUR:
            return  # µs or ns since a simulation or a camera started
        if read is _clock and np.ptp(seconds) > _DAY / 2:
            seconds += _DAY * (seconds < _DAY / 2)  # past midnight
        width = max(map(len, tails))
        counts = [int(tail or 0) for tail in tails]
        if read is _decimal:
            counted = seconds[0] or (len(counts) > 1 and np.median(np.diff(counts)) == 1)
            if not width or (width < 3 and counted and not np.ptp(seconds)):
                return  # as in take1.9 and take1.10
        elif len(names) > 1 and "." not in names[0] and _count_frames(seconds, counts):
            return  # the time of the start, and then a count
        decimal = seconds + [float(f"0.{tail}") for tail in tails]
        if read is _decimal and len(names) > 1 and np.median(np.diff(np.sort(decimal))) > 1:
            return  # ticks of a clock whose unit is not known
        if read is _decimal and _contradict_a_count(decimal, names):
            return  # as in frame3_exposure8.5
        yield decimal
        if width in (3, 6, 9):
            yield seconds + np.divide(counts, 10**width)
        return


def _count_frames(seconds: Floats, counts: list[int]) -> bool:
    """Tell whether the `counts` rise by one, or by whole steps while the `seconds` (n,) stand."""
    step = int(np.median(np.diff(counts)))
    stepped = step > 0 and len(counts) > 2 and not any(count % step for count in counts)
    return step == 1 or (stepped and not np.ptp(seconds))


def _contradict_a_count(decimals: Floats, names: list[str]) -> bool:
    """Tell whether a number before the `decimals` (n,) counts the frames in another order."""
    before = [re.findall("[0-9]+", _DECIMAL.split(name)[0]) for name in names]
    steps = [np.diff(np.array(column, dtype=float)) for column in zip(*before, strict=False)]
    return bool((np.diff(decimals) < 0).any()) and any(
        step.min() > 0 and np.median(step) == 1 for step in steps
    )


def _epoch(name: str) -> tuple[float, str] | None:
    """Read the seconds, ms, µs or ns since 1970."""
    if not (found := _EPOCH.search(name)):
        return None
    seconds, smaller, mark, tail = found.groups("")
    return float(seconds), smaller + (tail if mark == "." or not smaller else "")


def _date(name: str) -> tuple[float, str] | None:
    if found := _DATE.search(name):
        year, month, day, hour, minute, second = map(int, found.groups()[:6])
        with suppress(ValueError):
            moment = datetime(year, month, day, hour, minute, second, tzinfo=UTC)
            return moment.timestamp(), found[7] or ""
    return None


def _clock(name: str) -> tuple[float, str] | None:
    """Read a time of day with its fraction of a second."""
    found = _CLOCK.match(name)
    return (_HOUR * int(found[1]) + 60 * int(found[2]) + int(found[3]), found[4]) if found else None


def _decimal(name: str) -> tuple[float, str] | None:
    found = _DECIMAL.search(name) or re.fullmatch(r"\D*(\d{1,9})()\D*", name)
    return (float(found[1]), found[2]) if found else None


def _are_times(seconds: Floats) -> bool:
    intervals = np.diff(np.sort(seconds))
    return not len(intervals) or bool(intervals.all() and np.median(intervals) >= _LEAST_INTERVAL_S)


def _unevenness(seconds: Floats) -> float:
    """A camera's frames come evenly, and a wrong reading of their stamps scatters them."""
    intervals = np.diff(np.sort(seconds))
    return round(float(intervals.std() / intervals.mean()), 3) if len(intervals) else 0.0
