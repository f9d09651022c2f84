"""The cells of a CSV file, as spreadsheets and people save it, read a part at a time."""

import csv
import re
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.text import as_text
from deform_estimator.core.units import METRES_PER_UNIT, metres_per
from deform_estimator.errors import FileError

MAX_BYTES = 1_000_000_000
FORMULA = re.compile(r"'*\s*[=+\-@]")

_LINES_ABOVE_HEADER = 50
_LONGEST_LINE = 1_000_000
_CELLS_AT_ONCE = 2_500
_NO_VALUE = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_WITH_UNIT = re.compile(rf"(.+?)[\s_]*[(\[_ ]({'|'.join(METRES_PER_UNIT)})[)\]]?")


@dataclass(frozen=True, eq=False)
class Header:
    """The `names` of a table's columns, any unit that they state, and where its rows start."""

    path: Path
    delimiter: str
    line: int  # how many lines come before the rows
    names: list[str]
    units: Mapping[str, str]
    least: int  # cells that each row must have
    sections: bool = False  # whether a title after a blank line ends the table
    marks: dict[str, str] = field(default_factory=dict)  # see `Sheet._note_marks`

    def has(self, *names: str) -> bool:
        """Whether all these columns exist."""
        return all(name in self.names for name in names)


@dataclass(frozen=True, eq=False)
class Sheet:
    """Some rows of a table, by column, with the number of each row's line."""

    header: Header
    columns: Mapping[str, Sequence[str]]
    lines: list[int]

    def place(self, row: int) -> str:
        """Name a row's file and line, for a message."""
        return f"{self.header.path}, line {self.lines[row]}"

    def texts(self, name: str) -> list[str]:
        """Return a column in which no cell may be empty."""
        cells = self.columns[name]
        if "" in cells:
            raise FileError(f"{self.place(cells.index(''))}: the {name} is empty")
        return [cell[1:] if cell[0] == "'" and FORMULA.match(cell) else cell for cell in cells]

    def lengths(self, names: Sequence[str], unit: str, infinite: bool = False) -> Floats:
        """Return columns in metres. A heading such as `x (mm)` overrides `unit`."""
        scales = [metres_per(self.header.units.get(name, unit)) for name in names]
        metres: Floats = self.numbers(names, infinite) * np.array(scales)
        return metres

    def numbers(self, names: Sequence[str], infinite: bool = False) -> Floats:
        """Return columns as (rows, len(names)), with NaN where a cell holds no value."""
        values = np.empty((len(self.lines), len(names)))
        for column, name in enumerate(names):
            cells, numbers = self.columns[name], None
            joined = "".join(cells)
            self._note_marks(cells, joined)
            with suppress(ValueError):
                numbers = None if "_" in joined else [float(cell or "nan") for cell in cells]
            parsed: Sequence[float | None] = numbers or [_number(cell) for cell in cells]
            values[:, column] = parsed
            bad = np.flatnonzero(np.abs(values[:, column]) > (np.inf if infinite else 1e12))
            for row in [parsed.index(None)] if None in parsed else bad.tolist():
                raise FileError(f"{self.place(row)}: {name} is {cells[row]!r}, not a usable number")
        return values

    def _note_marks(self, cells: Sequence[str], joined: str) -> None:
        """Keep the first number with each kind of mark. Only the whole table can judge them."""
        marks = self.header.marks
        if "." in joined:
            marks["point"] = ""
        if "," in joined and "decimal comma" not in marks:
            for row, cell in enumerate(cells):
                if "," in cell:
                    marks.setdefault("comma", f"{self.place(row)}: the comma in {cell!r}")
                    if self.header.delimiter == ";" or not _GROUPED.fullmatch(cell):
                        marks["decimal comma"] = ""


def find_header(path: Path, required: Sequence[str], aliases: Mapping[str, str]) -> Header | None:
    """Return the first line that names the `required` columns, in any case.

    `aliases` maps other headings to required ones.
    """
    for delimiter, rows, _ in read_head(path):
        for line, cells in enumerate(rows, 1):
            headings = [heading(cell) for cell in cells]
            given = {name for name, _ in headings}
            renamed = {old: new for old, new in aliases.items() if new not in given}
            names = [re.sub(r"[ -]", "_", renamed.get(name, name)) for name, _ in headings]
            if not set(names).issuperset(required):
                continue
            for name in required:
                if names.count(name) > 1:
                    raise FileError(f"{path}, line {line}: two columns are called {name}")
            units = {name: unit for name, (_, unit) in zip(names, headings, strict=True) if unit}
            below = [cell.strip("()[]").lower() for cell in rows[line]] if rows[line:] else []
            if {*below} & {*METRES_PER_UNIT, "-"} and not any(map(is_number, below)):  # units
                units |= {n: u for n, u in zip(names, below, strict=False) if u in METRES_PER_UNIT}
                line += 1
            return Header(path, delimiter, line, names, units, 1 + max(map(names.index, required)))
    return None


def no_header(path: Path, wanted: str) -> FileError:
    """Return the error for a file that lacks the `wanted` header."""
    with _text(path) as file:
        start = file.read(_LONGEST_LINE).lstrip().partition("\n")[0][:80]
    return FileError(f"{path} has no header {wanted}; it starts with {start!r}")


def read_head(
    path: Path, other_sections: Collection[str] = (), section: str = ""
) -> Iterator[tuple[str, list[list[str]], int]]:
    """Yield each possible delimiter, the first lines as it splits them, and the lines skipped.

    A file that opens with the title of one of the `other_sections` is read from `section` on.
    """
    with _text(path) as file:
        lines = iter(lambda: file.readline(_LONGEST_LINE), "")
        head, skipped = list(islice(lines, 1)), 0
        if head and _title(head[0]) in other_sections:
            found = ((n, [line]) for n, line in enumerate(lines, 1) if _title(line) == section)
            skipped, head = next(found, (0, head))
        head += islice(lines, _LINES_ABOVE_HEADER)
        for delimiter in ",;\t|":
            readers = (csv.reader([n], delimiter=delimiter, skipinitialspace=True) for n in head)
            yield delimiter, [[c.strip() for c in next(each, [])] for each in readers], skipped


def read_sheets(header: Header) -> Iterator[Sheet]:
    """Yield the rows under a header, in parts. Read all: the last check needs every number."""
    rows, any_rows = _rows(header), False
    while part := list(islice(rows, max(100, _CELLS_AT_ONCE // len(header.names)))):
        columns = zip_longest(header.names, *(cells for _, cells in part), fillvalue="")
        any_rows = True
        yield Sheet(header, {name: cells for name, *cells in columns}, [line for line, _ in part])
    if not any_rows:
        raise FileError(f"{header.path} has no rows under its header")
    marks = header.marks
    if "comma" in marks and ("point" in marks or "decimal comma" not in marks):
        raise FileError(
            f"{marks['comma']} may mark decimals or thousands. "
            "Save the numbers with one decimal mark, and without separators of thousands."
        )


@contextmanager
def rereadable(path: Path) -> Iterator[Path]:
    """Yield `path`, or a copy if it is a pipe: a table's start is read more than once."""
    if not path.is_fifo():
        yield path
        return
    with TemporaryDirectory() as folder:
        with path.open("rb") as pipe, Path(folder, path.name).open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
        yield Path(folder, path.name)


def heading(cell: str) -> tuple[str, str]:
    """Return a column's name in lower case, and the unit that follows it, if any."""
    name = cell.strip().lstrip("# ").lower()
    match = _WITH_UNIT.fullmatch(name)
    return (match[1], match[2]) if match else (name, "")


def is_number(cell: str) -> bool:
    """Whether a cell holds a number."""
    return cell.lower() not in _NO_VALUE and _number(cell) is not None


def _rows(header: Header) -> Iterator[tuple[int, list[str]]]:
    width, least, last = len(header.names), header.least, 0
    with _text(header.path) as file:
        body = islice(file, header.line, None)
        reader = csv.reader(body, delimiter=header.delimiter, skipinitialspace=True)
        for cells in reader:
            row, line = [*map(str.strip, cells)], header.line + reader.line_num
            if not any(row) or (
                row[0].startswith(("#", "```")) and not any(row[max(least - 1, 1) :])
            ):
                continue
            if header.sections and line > last + 1 and not (any(row[1:]) or is_number(row[0])):
                return
            if len(row) < least or (len(row) == 1 and not is_number(row[0])) or any(row[width:]):
                raise FileError(
                    f"{header.path}, line {line}: {len(row)} cells, but the header has {width}: "
                    f"{header.delimiter.join(row)[:80]!r}"
                )
            last = line
            yield line, row


@contextmanager
def _text(path: Path) -> Iterator[TextIO]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise FileError(f"{path} is over the limit of {MAX_BYTES // 10**6:,} MB; split it")
        with as_text(path.open("rb")) as file:
            yield file
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise FileError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
    except csv.Error as error:
        raise FileError(f"{path} is not a CSV file: {error}") from error


def _title(line: str) -> str:
    return line.strip().strip(',;"').lower()


def _number(cell: str) -> float | None:
    if cell.lower() in _NO_VALUE:
        return np.nan
    try:
        return None if "_" in cell else float(cell.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return None
