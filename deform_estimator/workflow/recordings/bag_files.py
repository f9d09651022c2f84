"""The messages of a bag, topic by topic, from its files as recorders leave them.

A ROS 2 bag may be split, compressed, without `metadata.yaml`, or cut off by a power loss. Its
files say all that is needed themselves, so the metadata only lists them.
"""

import io
import logging
import os
import re
import shutil
import sqlite3
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import lz4.frame
import yaml
import zstandard
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from deform_estimator.errors import FileError
from deform_estimator.optics.images import ZSTD
from deform_estimator.workflow.recordings.naming import counting_order
from deform_estimator.workflow.recordings.shot import BAGS

_MCAP, _SQLITE, _ROS1 = b"\x89MCAP0\r\n", b"SQLite format 3", b"#ROSBAG"
_SCHEMA, _CHANNEL, _MESSAGE, _CHUNK = 3, 4, 5, 6  # MCAP's records
_LARGEST = 2**30  # bytes of one message or chunk, unpacked

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _BagFile:
    """One file: each topic's type and count, and its serialised messages."""

    topics: list[tuple[str, str, int]]
    read: Callable[[str], Iterator[bytes]]
    is_ros1: bool = False
    is_cut: bool = False


class Bag:
    """The `types` and `counts` of the topics that have messages. The `stack` closes it."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        files = _files_of(path) if path.is_dir() else [path]
        if len(files) > 1 and not files[-1].stat().st_size:  # the power failed as it was opened
            files.pop()
        self._parts = [_open(file, stack) for file in files]
        self.types: dict[str, str] = {}
        self.counts: Counter[str] = Counter()
        for topic, kind, count in sorted(each for part in self._parts for each in part.topics):
            if count:
                self.types[topic] = kind
                self.counts[topic] += count
        cut = [file for file, part in zip(files, self._parts, strict=True) if part.is_cut]
        if cut and not any(kind.endswith("Image") for kind in self.types.values()):
            raise FileError("it is truncated before its first whole image")
        for file in cut:
            _log.warning("%s is truncated or was never closed; it is read as far as it goes", file)
        self._is_ros1 = self._parts[0].is_ros1
        self._store = get_typestore(Stores.ROS1_NOETIC if self._is_ros1 else Stores.ROS2_JAZZY)

    def messages(self, topic: str) -> Iterator[Any]:
        """Yield a topic's messages in order. Several topics may be read side by side."""
        kind = self.types[topic]
        for part in self._parts:
            for data in part.read(topic):
                if self._is_ros1:
                    yield self._ros1_message(data, kind)
                    continue
                packed = data[:4] == ZSTD
                yield self._store.deserialize_cdr(_unpacked(data, "zstd") if packed else data, kind)

    def first(self, topic: str) -> Any:
        """Return a topic's first message."""
        return next(self.messages(topic))

    def _ros1_message(self, data: bytes, kind: str) -> Any:
        """The RealSense SDK appends a float32 to each Image. It becomes the `depth_unit`."""
        if kind != "sensor_msgs/msg/Image":
            return self._store.deserialize_ros1(data, kind)
        end = 0
        for fixed in (12, 8, 5):  # the bytes before the frame's name, the encoding and the pixels
            end += fixed + 4 + struct.unpack_from("<I", data, end + fixed)[0]
        image: Any = self._store.deserialize_ros1(memoryview(data)[:end], kind)
        if len(data) == end + 4:
            (image.depth_unit,) = struct.unpack_from("<f", data, end)
        return image


def _files_of(folder: Path) -> list[Path]:
    present = [file for file in folder.iterdir() if file.suffix.lower() in BAGS]
    # Playing a compressed bag leaves each file unpacked beside it.
    by_name = {file.name.removesuffix(".zstd"): file for file in sorted(present, reverse=True)}
    with suppress(OSError, yaml.YAMLError, LookupError, TypeError, ValueError):
        metadata = yaml.load((folder / "metadata.yaml").read_bytes(), yaml.BaseLoader)
        listed = metadata["rosbag2_bagfile_information"]["relative_file_paths"]
        names = [Path(name).name.removesuffix(".zstd") for name in listed]
        if files := [by_name[name] for name in names if name in by_name]:
            if missing := [name for name in names if name not in by_name]:
                _log.warning("%s lacks its %s; the rest is read", folder, ", ".join(missing))
            return files
    names = [name for name in by_name if not name.startswith(".")]
    if not names:
        raise FileError("it has a metadata.yaml, but no .mcap or .db3 file")
    if len({re.sub(r"_\d+(?=\.)", "", name) for name in names}) > 1:
        raise FileError(f"it holds several bags; name one of {', '.join(sorted(names))}")
    return [by_name[name] for name in sorted(names, key=counting_order)]


def _open(path: Path, stack: ExitStack) -> _BagFile:
    with path.open("rb") as file:
        start = file.read(16)
        if start.startswith(ZSTD):
            unpacked = Path(stack.enter_context(TemporaryDirectory()), path.stem)
            file.seek(0)
            with zstandard.open(file, closefd=False) as source, unpacked.open("wb") as copy:
                shutil.copyfileobj(source, copy)
            return _open(unpacked, stack)
        if start.startswith(_MCAP):
            file.seek(-len(_MCAP), os.SEEK_END)
            return _mcap(path) if file.read() == _MCAP else _unfinished_mcap(path)
    if start.startswith(_SQLITE):
        return _sqlite(path, stack)
    if start.startswith(_ROS1):
        return _ros1(path, stack)
    raise FileError(f"{path.name} is not a bag: it is neither MCAP, SQLite nor of ROS 1")


def _ros1(path: Path, stack: ExitStack) -> _BagFile:
    try:
        reader = stack.enter_context(rosbag1.Reader(path))
    except rosbag1.ReaderError as error:
        raise FileError(
            f"{path.name} cannot be opened ({error}). If the recording was cut off, "
            "mend it with: rosbag reindex"
        ) from error
    topics = [(each.topic, each.msgtype, each.msgcount) for each in reader.connections]
    return _BagFile(topics, lambda topic: _topic_of(reader, topic), is_ros1=True)


def _mcap(path: Path) -> _BagFile:
    def read(topic: str) -> Iterator[bytes]:
        with rosbag2.Reader(path) as own:
            yield from _topic_of(own, topic)

    with rosbag2.Reader(path) as reader:
        return _BagFile([(c.topic, c.msgtype, c.msgcount) for c in reader.connections], read)


def _topic_of(reader: rosbag1.Reader | rosbag2.Reader, topic: str) -> Iterator[bytes]:
    if connections := [each for each in reader.connections if each.topic == topic]:
        yield from (data for _, _, data in reader.messages(connections))


def _sqlite(path: Path, stack: ExitStack) -> _BagFile:
    """Read the table itself: rosbags passes over a write-ahead log, and refuses a short file."""
    mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1"
    base = stack.enter_context(
        closing(sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True))
    )
    base.execute("PRAGMA writable_schema = ON")  # which lets a file be shorter than it says
    query = "SELECT id, name, type FROM topics"
    topics = {number: (name, kind) for number, name, kind in base.execute(query)}
    ids: dict[str, list[int]] = {}
    last, is_cut = 0, False
    try:
        # One row at a time, since a cursor reads ahead and would lose the last whole row.
        query = "SELECT id, topic_id FROM messages WHERE id > ? ORDER BY id LIMIT 1"
        while row := base.execute(query, (last,)).fetchone():
            last = row[0]
            ids.setdefault(topics[row[1]][0], []).append(last)
    except sqlite3.DatabaseError:
        is_cut = True

    def read(topic: str) -> Iterator[bytes]:
        select = "SELECT data FROM messages WHERE id = ?"
        for number in ids.get(topic, ()):
            try:
                yield base.execute(select, (number,)).fetchone()[0]
            except sqlite3.DatabaseError:
                _log.warning("%s is truncated or damaged; %s ends early", path, topic)
                return

    counted = [(name, kind, len(ids.get(name, ()))) for name, kind in dict(topics.values()).items()]
    return _BagFile(counted, read, is_cut=is_cut)


def _unfinished_mcap(path: Path) -> _BagFile:
    """Walk the records of a file that has no index, which the libraries need or stop without."""

    def messages() -> Iterator[tuple[str, str, bytes]]:
        schemas, channels = {0: ""}, {}
        with path.open("rb") as file:
            file.seek(len(_MCAP))
            for kind, body in _records(file):
                number = int.from_bytes(body[:2], "little")
                if kind == _SCHEMA:
                    schemas[number] = _string(body, 2)
                elif kind == _CHANNEL:
                    schema = int.from_bytes(body[2:4], "little")
                    channels[number] = _string(body, 4), schemas[schema]
                elif kind == _MESSAGE:
                    yield *channels[number], body[22:]

    counts = Counter((topic, kind) for topic, kind, _ in messages())
    topics = [(topic, kind, count) for (topic, kind), count in counts.items()]
    return _BagFile(topics, lambda name: (m[2] for m in messages() if m[0] == name), is_cut=True)


def _records(stream: IO[bytes], in_chunk: bool = False) -> Iterator[tuple[int, bytes]]:
    """Yield whole records, those of a last chunk that is cut short among them."""
    while len(start := stream.read(9)) == 9 and start[0]:
        size = int.from_bytes(start[1:], "little")
        body = stream.read(min(size, _LARGEST))
        if start[0] == _CHUNK and len(body) > 48 and not in_chunk:
            packing = _string(body, 28)
            yield from _records(io.BytesIO(_unpacked(body[40 + len(packing) :], packing)), True)
        elif len(body) == size:
            yield start[0], body


def _string(body: bytes, at: int) -> str:
    return body[at + 4 : at + 4 + int.from_bytes(body[at : at + 4], "little")].decode()


def _unpacked(data: bytes, packing: str) -> bytes:
    """Unpack as much as there is."""
    if packing == "lz4":
        return bytes(lz4.frame.LZ4FrameDecompressor().decompress(data, max_length=_LARGEST))
    if packing == "zstd":
        pieces = zstandard.ZstdDecompressor().read_to_iter(data, write_size=2**20)
        return b"".join(islice(pieces, _LARGEST // 2**20))
    return data
