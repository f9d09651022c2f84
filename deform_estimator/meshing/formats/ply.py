"""PLY as PCL, MeshLab and phones write it, in text or in binary.

trimesh and meshio refuse elements that they do not know, or faces of mixed sizes.
"""

import re
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deform_estimator.core.arrays import Ints
from deform_estimator.errors import ShapeError

_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES |= {"float": "f4", "double": "f8"}
_TYPES |= {np.dtype(code).name: code for code in (*_TYPES.values(), "i8", "u8", "f2")}
_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}

_Property = tuple[str, str, str]  # its name, its type, and the type of its length if it is a list
_Element = tuple[str, int, list[_Property]]  # its name, and how many rows it has


def read_ply(content: bytes) -> tuple[dict[str, NDArray[Any]], Ints]:
    """Return the vertices' properties (n,) by name, x, y and z among them, and triangles (f, 3)."""
    end = re.search(rb"(?im)(^|\r)[ \t]*end_header[ \t]*(\r\n|\n|\r|\Z)", content)
    if end is None or not re.match(rb"(?i)(\xef\xbb\xbf)?\s*ply\s", content):
        raise ShapeError("it has no PLY header.")
    form, elements = _header(content[: end.start()].decode(errors="replace").lower())
    body, at = content[end.end() :], 0
    if form == "ascii":  # which is then read as a binary file of doubles
        body = _doubles(_only_corners(body, elements))
    vertices: dict[str, NDArray[Any]] = {}
    triangles = [np.empty((0, 3), np.int64)]
    for name, count, properties in elements:
        stored = [
            (own, *(code and _ORDERS[form] + ("f8" if form == "ascii" else code) for code in codes))
            for own, *codes in properties
        ]
        runs, at = _rows(body, at, count, stored, name)  # type: ignore[arg-type]
        if name == "vertex" and runs:
            scalars = [(own, code) for own, code, length in properties if not length]
            vertices = {
                own: np.concatenate([run[own] for run in runs]).astype(code)
                for own, code in scalars
            }
        for corners in {"vertex_indices", "vertex_index"} & {own for own, _, _ in properties}:
            polygons = [run[corners].astype(np.int64) for run in runs if name == "face"]
            triangles += [p[:, [0, k - 1, k]] for p in polygons for k in range(2, p.shape[1])]
    if form == "ascii" and at < len(body):
        raise ShapeError("it holds more numbers than its header states.")
    if not {*"xyz"} <= {*vertices}:
        raise ShapeError("it holds no vertices with x, y and z.")
    faces = np.concatenate(triangles)
    if faces.size and not 0 <= faces.min() <= faces.max() < len(vertices["x"]):
        raise ShapeError("it is damaged: a face names a vertex that does not exist.")
    return vertices, faces


def _header(text: str) -> tuple[str, list[_Element]]:
    form = ""
    elements: list[_Element] = []
    for line in re.split("[\r\n]", re.sub('["\0]', "", text)):
        match line.split():
            case ["format", form, *_]:
                pass
            case ["element", name, count] if count.isdecimal():
                elements.append((name, int(count), []))
            case ["property", kind, name] if elements and kind in _TYPES:
                elements[-1][2].append((name, _TYPES[kind], ""))
            case ["property", "list", size, kind, name] if elements and {size, kind} <= {*_TYPES}:
                elements[-1][2].append((name, _TYPES[kind], _TYPES[size]))
            case ["element" | "property", *_]:
                raise ShapeError(f"its header has a line that is not PLY: {line.strip()[:60]!r}.")
    if form not in _ORDERS:
        raise ShapeError(f"its header names none of PLY's formats: {', '.join(_ORDERS)}.")
    for name, _, properties in elements:
        if len({own for own, _, _ in properties}) < len(properties):
            raise ShapeError(f"its header names a property of its {name} twice.")
    return form, elements


def _only_corners(text: bytes, elements: list[_Element]) -> bytes:
    """Drop all that follows the corners of each face, from its line and from the `elements`.

    Old releases of MeshLab write more there than their header states.
    """
    start = 0
    for name, count, properties in elements:
        if name == "face" and properties[1:] and properties[0][0].startswith("vertex_ind"):
            del properties[1:]
            lines = [line for line in text.splitlines() if line.strip()]
            for place, line in enumerate(lines[start : start + count], start):
                words = line.replace(b'"', b" ").split()
                if words and words[0].isdigit():
                    lines[place] = b" ".join(words[: 1 + int(words[0])])
            return b"\n".join(lines)
        start += count if properties else 0
    return text


def _doubles(text: bytes) -> bytes:
    # A program that prints in the user's locale writes decimal commas.
    commas = b" " if b"." in text else b"."
    plain = re.sub(rb"(?m)#[^\r\n]*", b"", text.replace(b'"', b" ").replace(b",", commas))
    try:
        with warnings.catch_warnings(action="error"):
            return np.fromstring(plain, sep=" ").tobytes() if plain.strip() else b""
    except (ValueError, DeprecationWarning):
        raise ShapeError("it has text where a number belongs.") from None


def _rows(
    body: bytes, at: int, count: int, properties: list[_Property], name: str
) -> tuple[list[NDArray[Any]], int]:
    """Return an element's rows, grouped by the lengths of their lists, and where they end."""
    groups: dict[tuple[int, ...], tuple[np.dtype[Any], list[bytes]]] = {}
    lists, left, run = [own for own, _, length in properties if length], count, count
    cut = ShapeError(f"it is cut off, or damaged, before the last of its {count:,} {name} rows.")
    while left and properties:
        fields: list[Any] = []
        lengths, size = [], 0
        for own, code, length in properties:
            if length:
                stated = np.frombuffer(body[at + size : at + size + 8].ljust(8), length, 1)[0]
                if not 0 <= stated <= len(body) - at:
                    raise cut
                lengths.append(int(stated))
                fields += [(f"{own} length", length), (own, code, (int(stated),))]
                size += int(length[2:]) + int(stated) * int(code[2:])
            else:
                fields.append((own, code))
                size += int(code[2:])
        if at + size > len(body):
            raise cut
        kind, parts = groups.get(tuple(lengths)) or (np.dtype(fields), [])
        # The rows that follow mostly have lists as long as this one's, and are taken with it.
        rows = np.frombuffer(body, kind, min(left, run, (len(body) - at) // size), at)
        same = np.ones(len(rows) + 1, bool)
        same[-1] = False
        for own, stated in zip(lists, lengths, strict=True):
            same[:-1] &= rows[f"{own} length"] == stated
        taken = max(int(same.argmin()), 1)
        parts.append(body[at : at + taken * size])
        groups[tuple(lengths)] = kind, parts
        at, left, run = at + taken * size, left - taken, 2 * taken + 8
    return [np.frombuffer(b"".join(parts), kind) for kind, parts in groups.values()], at
