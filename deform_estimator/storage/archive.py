"""The container of every stored file: an .npz of plain arrays, with a versioned JSON header."""

import json
import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deform_estimator.core.files import whole_file
from deform_estimator.errors import FileError

FORMAT_VERSION = 3
MAX_BYTES = {"model": 2**30, "registration": 2**24}
MAX_OTHER_BYTES = 2**34

Arrays = dict[str, NDArray[Any]]

_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, TokenError, SyntaxError),
    *(ValueError, LookupError, TypeError, AttributeError),
)


def write_archive(
    path: Path,
    kind: str,
    header: Mapping[str, Any],
    arrays: Mapping[str, NDArray[Any]],
    compress: bool = False,
) -> None:
    """Write a file of the given `kind`, whole or not at all."""
    stamped = {**header, "kind": kind, "format_version": FORMAT_VERSION, "arrays": list(arrays)}
    text = json.dumps(stamped, default=lambda number: number.tolist())
    members: dict[str, Any] = {"header": np.frombuffer(text.encode(), np.uint8), **arrays}
    with whole_file(Path(path)) as draft, draft.open("wb") as file:
        (np.savez_compressed if compress else np.savez)(file, **members)


def read_archive(path: Path, kind: str) -> tuple[dict[str, Any], Arrays]:
    """Return the header and the arrays of a file of the given `kind`."""
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise FileError(f"cannot read the {kind} {path}: {error.strerror}") from error
    with file, damage_named(path, kind), zipfile.ZipFile(file) as archive:
        size = sum(member.file_size for member in archive.infolist())
        limit = MAX_BYTES.get(kind, MAX_OTHER_BYTES)
        if size > limit:
            raise FileError(
                f"{path} unpacks to {size // 2**20} MiB; the limit for a {kind} "
                f"is {limit // 2**20} MiB"
            )
        header: dict[str, Any] = json.loads(_read_array(archive, "header.npy").tobytes())
        _check_header(path, kind, header)
        arrays = {name: _read_array(archive, f"{name}.npy") for name in header["arrays"]}
        if header["format_version"] < 2 and "body" in header:
            _from_format_1(header["body"], arrays)
        return header, arrays


@contextmanager
def damage_named(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever goes wrong while a file is decoded into an error that names the file."""
    try:
        yield
    except _DAMAGE as error:
        cause = f"missing: {error.args[0]}" if isinstance(error, KeyError) else error
        raise FileError(f"{path} is truncated, damaged or not a {kind} file ({cause})") from error


def _check_header(path: Path, kind: str, header: Mapping[str, Any]) -> None:
    if header["kind"] != kind:
        raise FileError(f"{path} is a {header['kind']}, but a {kind} is needed here")
    if header["format_version"] > FORMAT_VERSION:
        raise FileError(
            f"{path} has format version {header['format_version']}, newer than the "
            f"{FORMAT_VERSION} that this release reads; upgrade deform_estimator"
        )


def _from_format_1(body: dict[str, Any], arrays: Arrays) -> None:
    """Add what format 1 lacks: it has one material, no support or stress, and a steady gravity."""
    body |= {"regions": [], "under_gravity": False}
    patches = arrays["samples.patch"]
    grips = np.zeros((len(patches), len(arrays["vertices"])), dtype=np.int8)
    for index in range(len(body["contacts"])):
        grips[np.ix_(patches == index, arrays[f"contact.{index}"])] = 1
    arrays |= {
        "supported": np.empty(0, dtype=np.int64),
        "samples.grips": grips,
        "samples.second_motion": np.zeros((len(patches), 6)),
        "samples.second_force": np.zeros((len(patches), 3)),
        "samples.gravity": np.tile(arrays["gravity"], (len(patches), 1)),
        "samples.table": np.zeros((len(patches), 4)),
    }


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if math.prod(shape) * dtype.itemsize > archive.getinfo(name).file_size:
            raise ValueError(f"{name} declares more data than it holds")
        member.seek(0)
        array: NDArray[Any] = np.lib.format.read_array(member, allow_pickle=False)
        return array
