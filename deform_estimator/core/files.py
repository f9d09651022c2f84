"""Writing a file whole or not at all, and never over something that a user would miss.

The rule is in `check_output`. It holds for all that is written through `whole_file` inside
`guarded`, where every command runs. Python reports each file that is opened, so a command need
not declare its inputs, and those that it reaches through a recipe or a folder count too.
"""

import fcntl
import json
import os
import re
import signal
import sys
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import current_thread, main_thread
from typing import Any

from deform_estimator.errors import FileError

# Each kind of file: how it starts, and the endings of its name. The first that fits counts.
_KINDS = {
    "depth image": (rb"\x89PNG.{20}\x10", ()),
    "picture": (rb"\x89PNG|\xff\xd8\xff", (".png", ".jpg", ".jpeg")),
    "animation": (rb"GIF8", (".gif",)),
    "video": (rb"RIFF....AVI |....ftyp", (".avi", ".mp4")),
    "PDF": (rb"%PDF", (".pdf",)),
    "web page": (rb"(?i)\s*<!doctype html", (".html",)),
    "bag": (rb"\x89MCAP|#ROSBAG|SQLite format", ()),
    "Rerun recording": (rb"RRF\d", (".rrd",)),
    "table of results": (rb"(\w+,)+(u,v|sigma|ux)\b", (".csv", ".tsv")),
    "table of points": (
        rb"(?im)[^\0]*?^[^#\n\0]*(?<![a-z])x\d*\b[^\n\0]{0,9}[,;\t][^\n\0]{0,40}(?<![a-z])y\d*\b",
        (".csv", ".tsv"),
    ),
    "table": (rb"\w+(,\w+)+\r?\n", (".csv", ".tsv")),
}
_UNSIGNED = "file of another format"  # a recipe or a mesh, whose start says nothing
_START_BYTES = 4096


@dataclass
class _Command:
    """The paths that a running command was given, and the files that it has opened to read."""

    named: list[Path]
    read: set[str] = field(default_factory=set)


_running: list[_Command] = []


@contextmanager
def guarded(named: Iterable[Path]) -> Iterator[None]:
    """Hold what the block writes to `check_output`. `named` are a command's paths, in and out."""
    _listen_to_open()
    _running.append(_Command(list(named)))
    try:
        with _unwinding():
            yield
    finally:
        _running.pop()


class _Terminated(BaseException):
    """A signal to stop. It is no SystemExit, which is caught around parsers that exit."""


@contextmanager
def _unwinding() -> Iterator[None]:
    """Let SIGTERM and SIGHUP unwind the block as Ctrl-C does, so that its drafts are removed."""

    def stop(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once
        raise _Terminated(number)

    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if current_thread() is main_thread() and signal.getsignal(number) == signal.SIG_DFL:
                stack.callback(signal.signal, number, signal.signal(number, stop))
        try:
            yield
        except _Terminated as stopped:
            sys.exit(128 + stopped.args[0])


def check_output(path: Path, kind: str | None = None) -> None:
    """Refuse to replace a file that the command reads, or one that is not of this `kind`."""
    if path.exists() and not path.is_file():
        return
    for command in _running:
        if sum(_same(path, other) for other in command.named) > 1:
            raise FileError(f"{path} is named twice, and would be overwritten; choose another name")
        # A command renews its own caches after reading them; those lie in folders of their own.
        beside = any(_same(path.parent, other.parent) for other in (Path("."), *command.named))
        if beside and path.exists() and _among(path.stat(), {*command.read}):
            raise FileError(f"{path} is an input, and would be overwritten; choose another name")
    if not path.exists() or not path.stat().st_size:
        return
    if not os.access(path, os.W_OK):
        raise FileError(f"{path} is read-only, and would be overwritten; choose another name")
    if kind is None:
        return
    found = kind_of(path)
    endings = _KINDS[kind][1] if kind in _KINDS else (".npz",)
    if found is None and (kind == _UNSIGNED or path.suffix.lower() in endings):
        return
    if found != kind and {found, kind} != {"table", "table of results"}:
        raise FileError(
            f"{path} holds {f'a {found}' if found else 'another kind of file'}, and would be "
            f"overwritten by a {kind}; choose another name, or delete it first"
        )


def kind_of(path: Path) -> str | None:
    """Return what a file holds, as far as its content says."""
    start = start_of(path)
    if not start.startswith(b"PK\x03\x04"):
        return kind_starting(start)
    try:
        with _unheard(), zipfile.ZipFile(path) as archive, archive.open("header.npy") as header:
            return str(json.loads(header.read(10**7).partition(b"\n")[2])["kind"])
    except zipfile.BadZipFile:
        return None
    except (KeyError, ValueError, TypeError):
        return "zip or NumPy archive"


def kind_starting(start: bytes) -> str | None:
    """Return the kind of a file that starts with these bytes."""
    return next((kind for kind, (sign, _) in _KINDS.items() if re.match(sign, start, re.S)), None)


def start_of(path: Path) -> bytes:
    """Return a file's first bytes, without making it an input of the command."""
    with _unheard(), path.open("rb") as file:
        return file.read(_START_BYTES)


@contextmanager
def whole_file(path: Path, kind: str | None = None) -> Iterator[Path]:
    """Yield a draft of the same name to write to. It replaces `path` only if the block succeeds.

    With its `kind`, a clash is found before the work is done, and not after.
    """
    try:
        if path.exists() and not path.is_file() and not path.is_dir():
            yield path  # a pipe or a device, which must not be replaced
            return
        if _running:
            check_output(path, kind)
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=target.parent, prefix=".draft-") as folder:
            draft = Path(folder, path.name)
            yield draft
            if draft.is_file() and target.is_file():
                if _running:
                    check_output(path, kind or kind_of(draft) or _UNSIGNED)
                with draft.open("ab") as file:  # the disk may only now turn out to be full
                    os.fsync(file)
            os.replace(draft, target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def reserved(path: Path, kind: str) -> Iterator[None]:
    """Make sure, before minutes of work, that `path` can be written, and keep other runs off it.

    Files that go beside it share its stem, so the stem is what is reserved.
    """
    if path.is_dir():
        raise FileError(f"{path} is a folder; name the file, such as {path}/part.npz")
    if path.exists() and not path.is_file():
        yield
        return
    lock = path.with_name(f".{path.stem}.lock")
    with ExitStack() as stack:
        try:
            check_output(path, kind)
            path.parent.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(lock.open("w"))
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FileError(
                f"another run is writing {path}; wait for it, or choose another name"
            ) from None
        except OSError as error:
            raise FileError(f"cannot write {path}: {error.strerror}") from error
        stack.callback(lock.unlink, missing_ok=True)
        yield


def _same(one: Path, other: Path) -> bool:
    with suppress(OSError, ValueError):
        return one.samefile(other) if one.exists() else one.resolve() == other.resolve()
    return False


def _among(file: os.stat_result, names: Iterable[str]) -> bool:
    for name in names:
        with suppress(OSError, ValueError):
            if os.path.samestat(file, os.stat(name)):
                return True
    return False


@cache
def _listen_to_open() -> None:
    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _running:
            name, _, flags = arguments
            if not isinstance(name, int) and not flags & os.O_WRONLY:
                _running[-1].read.add(os.fsdecode(name))

    sys.addaudithook(note)


@contextmanager
def _unheard() -> Iterator[None]:
    _running.append(_Command([]))
    try:
        yield
    finally:
        _running.pop()
