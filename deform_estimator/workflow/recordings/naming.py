"""What the names of a recording's files say: their order, their times, and which go together."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, partial
from math import ceil
from pathlib import Path

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.optics.pairing import TOLERANCE_S, nearest

MINUS = "\u2212"  # in a plain name, the sign of a number and no dash

_EPOCH = re.compile(r"(?<![\d.])([12]\d{9})((?:\d{3}){0,3})(?:([._-])(\d{1,20}))?(?!\d)")
_DATE = re.compile(r"(?<!\d)(20\d\d)" + r"\D?(\d\d)" * 5 + r"(?:\D?(\d{1,9}))?(?!\d)")
_CLOCK = re.compile(r".*(?<!\d)([01]\d|2[0-3])" + r"\D([0-5]\d)" * 2 + r"\D(\d{1,9})(?!\d)")
_DECIMAL = re.compile(rf"(?<![\d.])({MINUS}?\d{{1,9}})\.(\d{{1,20}})(?!\.?\d)")
_WHOLE = re.compile(rf"\D*?({MINUS}?\d{{1,9}})()\D*")
_PAIR = re.compile(rf"(?<!\d)({MINUS}?\d{{1,9}})[_p-](\d{{1,20}})(?![_p-]\d|\d)")
_LEAST_INTERVAL_S = 0.002  # numbers that are closer than this count something else
_EVEN = 0.5  # the unevenness of a camera that drops a frame here and there
_HOUR, _DAY = 3600, 86400  # seconds

_log = logging.getLogger(__name__)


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
        return len({*self._numbers} - {()}) == len(self.files)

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
        found: list[Path | None] = [None] * len(self.files)
        if self.has_numbers and other.has_numbers:
            numbered = dict(zip(other._numbers, other.files, strict=True))
            found = [numbered.get(numbers) for numbers in self._numbers]
        if self.keys is not None and other.keys is not None and self.is_stamped == other.is_stamped:
            step = self._step if len(self.files) > 1 else 1.0
            near = (other.at(key, step) for key in self.keys.tolist())
            found = [same or close for same, close in zip(found, near, strict=True)]
        stems = {file.stem: file for file in other.files}
        return found if any(found) else [stems.get(file.stem) for file in self.files]

    @cached_property
    def _numbers(self) -> list[tuple[float, ...]]:
        return [_numbers_in(name) for name in plain_names(self.files)]

    @cached_property
    def _step(self) -> float:
        """The usual rise of the keys."""
        if self.keys is None or len(self.keys) < 2:
            return np.inf
        return float(np.quantile(np.diff(self.keys), 0.5, method="lower"))


def series_of(files: Sequence[Path]) -> Series:
    """Order files by the stamps in their names, or else by their numbers."""
    named = zip(plain_names(files), files, strict=True)
    names, ordered = zip(*sorted(named, key=lambda each: counting_order(each[0])), strict=True)
    # Of several numbers, such as a camera's and a frame's, the last that always rises counts.
    columns = np.array([*zip(*map(_numbers_in, names), strict=False)])
    rising = [each for each in columns if each.max() < 2**53 and (np.diff(each) > 0).all()]
    return _by_stamps(ordered, names, rising) or Series([*ordered], rising[-1] if rising else None)


def keyed_series(files: Sequence[Path], keys: Floats, is_stamped: bool = True) -> Series:
    """Order files by their `keys` (n,)."""
    order = np.argsort(keys, kind="stable")
    return Series([files[index] for index in order], keys[order], is_stamped)


def plain_names(files: Sequence[Path]) -> list[str]:
    """Return the stems with decimal points, no exponents, and MINUS for a number's sign.

    A dash is a sign if another name lacks it, as `t0.5` lacks that of `t-0.5`. One that all have
    is a sign only at the start or after `_` or `=`, and before no count such as 0, 1 or 007.
    """
    stems = [file.stem.replace(",", ".") for file in files]
    if not re.search("[+-]", "".join(stems)):
        return stems
    exponent = r"(?<![\d.])\d(\.\d+)?e[+-]\d\d(?!\d)"
    written_out = partial(np.format_float_positional, precision=9, trim="-")
    names = [re.sub(exponent, lambda found: written_out(float(found[0])), stem) for stem in stems]
    leads = {name[: found.start()] for name in names for found in re.finditer(r"\d+", name)}

    counts = re.compile(r"-(0\d*|1)(?![\d.])")
    counted = {name[: found.start()] for name in names for found in counts.finditer(name)}

    def sign(dash: re.Match[str]) -> str:
        lead = dash.string[: dash.start()]
        return MINUS if lead in leads or (lead[-1:] in "_=" and lead not in counted) else "-"

    return [re.sub(r"(?<!\d)-(?=\d)", sign, name) for name in names]


def counting_order(name: str) -> list[str | float]:
    """Return a key that puts `2.png` before `10.png`, in any letter case."""
    parts = re.split(f"({MINUS}?[0-9]+)", name.casefold())
    return [_signed(part) if place % 2 else part for place, part in enumerate(parts)]


def _numbers_in(name: str) -> tuple[float, ...]:
    return tuple(map(_signed, re.findall(f"{MINUS}?[0-9]+", name)))


def _signed(number: str) -> float:
    """Minus zero, as in -0.5, is kept below zero and apart from it."""
    return -(int(number[1:]) or 1e-300) if number[0] == MINUS else int(number)


def _by_stamps(files: Sequence[Path], names: Sequence[str], rising: list[Floats]) -> Series | None:
    """Return the files by their stamps, or None if the names' own order serves and has no times.

    The tail after the seconds is a decimal fraction, a count of ms, µs or ns that may have lost
    its leading zeros, or a count of frames. `rising` are the numbers (n,) that could count frames.
    """
    for read in (_epoch, _date, _clock, _decimal, _pair):
        parts = [part for name in names if (part := read(name))]
        if len(parts) == len(names) and (read is not _decimal or any(tail for _, tail in parts)):
            break
    else:
        return None
    seconds, tails = np.array([whole for whole, _ in parts]), [tail for _, tail in parts]
    if read is _epoch and _usual_step(seconds) > _HOUR:
        return None  # µs or ns since a simulation or a camera started
    if read is _clock and np.ptp(seconds) > _DAY / 2:
        seconds += _DAY * (seconds < _DAY / 2)  # past midnight
    counts = np.copysign([float(tail or 0) for tail in tails], seconds)
    width, step = max(map(len, tails)), int(np.median(np.diff(counts))) if len(files) > 1 else 0
    as_fraction = seconds + counts / [10.0 ** len(tail) for tail in tails]
    as_units = seconds + counts / 1000.0 ** ceil(width / 3)
    as_frames = seconds * (np.ptp(counts) + abs(step)) + counts  # they may restart each second
    has_point = read is _decimal or any(f".{t}" in n for n, t in zip(names, tails, strict=True))
    is_fraction = _is_fraction(files, tails, has_point, as_fraction, [as_units, as_frames])
    stamps = as_fraction if is_fraction else as_units
    # ROS counts on from a negative second, so that its -1 and 9e8 are -0.1 s.
    stamps = min(stamps, seconds + abs(stamps - seconds), key=_unevenness)
    if np.isinf(_unevenness(stamps)):
        return None

    longest = 1 if read in (_decimal, _pair) else np.inf  # more are ticks of an unknown clock
    is_time = len(files) == 1 or _LEAST_INTERVAL_S <= _usual_step(stamps) <= longest
    if (np.diff(stamps) < 0).any():
        counters = (
            each for each in rising if _usual_step(each) == 1 and (each != abs(counts)).any()
        )
        if read in (_decimal, _pair) and any(map(len, counters)):
            return None  # as in frame3_exposure8.5
        return keyed_series(files, stamps, is_time)
    stepped = step > 0 and len(files) > 2 and not (counts % step).any()
    if read is _pair:  # mostly a take or a camera, and a frame
        are_frames = bool(rising) or step == 1 or _unevenness(stamps) > _EVEN
    elif read is _decimal and not np.ptp(seconds):  # as in take1.8 and take1.9
        are_frames = (step == 1 and all(tails)) or (width < 3 and (seconds[0] or not is_fraction))
    else:  # as in the time of the start, and then a count
        are_frames = not has_point and (step == 1 or (stepped and not np.ptp(seconds)))
    return keyed_series(files, stamps) if is_time and not are_frames else None


def _is_fraction(
    files: Sequence[Path], tails: list[str], has_point: bool, fraction: Floats, whole: list[Floats]
) -> bool:
    """Tell whether the `tails` are decimal fractions, given the keys (n,) either way.

    Tails of several widths say so by their zeros: only a fraction is 05, and only a count is 10.
    Else the frames do: a camera's come evenly, and a wrong reading scatters them.
    """
    shortest = min(map(len, tails))
    longer = [tail for tail in tails if len(tail) > max(shortest, 1)]
    if not longer or any(tail[0] == "0" for tail in longer):
        return True
    if any(tail[-1] == "0" for tail in tails if len(tail) > 1):
        return False
    own, rival = _unevenness(fraction), min(map(_unevenness, whole))
    is_fraction = own <= 2 * rival if has_point else 2 * own < rival
    is_clear = len(files) > 4 and max(own, rival) > 2 * min(own, rival)
    if not is_clear and (fraction.argsort() != whole[0].argsort()).any():
        order = (fraction if is_fraction else whole[0]).argsort()
        _log.warning(
            "the names may end in fractions of a second or in counts, and are read in the order "
            "%s. If that is wrong, give their numbers one width",
            ", ".join(files[index].name for index in order[:4]),
        )
    return is_fraction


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
    found = _DECIMAL.search(name) or _WHOLE.fullmatch(name)
    return (float(_signed(found[1])), found[2]) if found else None


def _pair(name: str) -> tuple[float, str] | None:
    """Read seconds whose point was replaced, as in `19_9` or `19p9`."""
    found = _PAIR.search(name) or _WHOLE.fullmatch(name)
    return (float(_signed(found[1])), found[2]) if found else None


def _usual_step(keys: Floats) -> float:
    return float(np.median(np.diff(np.sort(keys)))) if len(keys) > 1 else 0.0


def _unevenness(keys: Floats) -> float:
    """Return the relative deviation of the intervals; infinite if two keys are the same."""
    intervals = np.diff(np.sort(keys))
    if not intervals.all():
        return np.inf
    return round(float(intervals.std() / intervals.mean()), 3) if len(intervals) else 0.0
