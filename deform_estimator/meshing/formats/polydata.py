"""VTK's surfaces, as Slicer, ParaView and SOFA save them: legacy `.vtk` and XML `.vtp`.

meshio reads neither, and VTK itself is a download of over 100 MB.
"""

import base64
import re
import zlib
from itertools import pairwise
from typing import Any, Literal
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from deform_estimator.core.arrays import Ints
from deform_estimator.meshing.formats.cells import Cells

_LEGACY_TYPES = {"float": "f4", "double": "f8", "vtktypeint64": "i8", "long": "i8"}


def read_legacy_polydata(content: bytes) -> Cells:
    """Read a text or binary file of any version."""
    binary = content.split(b"\n", 3)[2].strip().upper() == b"BINARY"

    def header(keyword: str, start: int) -> tuple[list[str], int]:
        found = re.compile(rb"(?im)^[ \t]*%b[ \t]+(.*)\n" % keyword.encode()).search(content, start)
        return (found[1].decode().lower().split(), found.end()) if found else ([], start)

    def array(start: int, count: int, name: str) -> NDArray[Any]:
        if binary:
            return np.frombuffer(content, ">" + _LEGACY_TYPES.get(name, "i4"), count, start)
        return np.array(content[start:].split(maxsplit=count)[:count], dtype=float).reshape(count)

    (count, name), after_points = header("POINTS", content.upper().index(b"DATASET"))
    points = array(after_points, 3 * int(count), name).astype(float).reshape(-1, 3)
    blocks = []
    for keyword in ("POLYGONS", "TRIANGLE_STRIPS"):
        sizes, start = header(keyword, after_points)
        if not sizes:
            continue
        if content[start:].lstrip()[:7].upper() == b"OFFSETS":  # from version 5
            (name,), start = header("OFFSETS", start)
            offsets = array(start, int(sizes[0]), name)
            (name,), start = header("CONNECTIVITY", start)
            nodes = array(start, int(sizes[1]), name)
        else:  # each cell is its count of nodes, then those
            listed, starts = array(start, int(sizes[1]), "int").astype(np.int64), [0]
            for _ in range(int(sizes[0])):
                starts.append(starts[-1] + 1 + listed[starts[-1]])
            nodes, offsets = np.delete(listed, starts[:-1]), starts - np.arange(len(starts))
        blocks.append(("triangle", _triangles(nodes, offsets, strips=keyword != "POLYGONS")))
    return Cells(points, blocks)


def read_xml_polydata(content: bytes) -> Cells:
    """Read a file whose arrays are text, base64 or raw, and plain or compressed by zlib."""
    markup, tag, rest = content.partition(b"<AppendedData")
    attributes, _, appended = rest.partition(b"_")
    root = ElementTree.fromstring(markup + b"</VTKFile>" if tag else markup)
    order: Literal["<", ">"] = ">" if root.get("byte_order") == "BigEndian" else "<"
    word = np.dtype(root.get("header_type", "UInt32").lower()).newbyteorder(order)
    starts = sorted({int(item.get("offset", 0)) for item in root.iter("DataArray")})
    ends = dict(pairwise([*starts, appended.rfind(b"</AppendedData")]))

    def array(piece: ElementTree.Element, where: str) -> NDArray[Any]:
        (item,) = piece.findall(where)
        dtype = np.dtype(item.attrib["type"].lower()).newbyteorder(order)
        if item.get("format") == "ascii":
            return np.array((item.text or "").split(), dtype=dtype)
        stored = (item.text or "").encode()
        if item.get("format") == "appended":
            stored = appended[int(item.attrib["offset"]) : ends[int(item.attrib["offset"])]]
        if item.get("format") == "binary" or b"base64" in attributes:
            # The header and the data may be encoded apart, each with its own padding.
            stored = b"".join(map(base64.b64decode, re.findall(rb"[^=]+=*", stored.strip())))
        first = int(np.frombuffer(stored, word, 1)[0])
        if not root.get("compressor"):
            return np.frombuffer(stored[word.itemsize :][:first], dtype)
        sizes = np.frombuffer(stored, word, 3 + first)[3:].tolist()
        bounds = np.cumsum([(3 + first) * word.itemsize, *sizes])
        chunks = [zlib.decompress(stored[start:end]) for start, end in pairwise(bounds)]
        return np.frombuffer(b"".join(chunks), dtype)

    points, blocks = np.empty((0, 3)), []
    for piece in root.iter("Piece"):
        for kind in ("Polys", "Strips"):
            if int(piece.get(f"NumberOf{kind}", 0)):
                nodes = array(piece, f"{kind}/DataArray[@Name='connectivity']") + len(points)
                offsets = np.append(0, array(piece, f"{kind}/DataArray[@Name='offsets']"))
                blocks.append(("triangle", _triangles(nodes, offsets, strips=kind == "Strips")))
        points = np.vstack([points, array(piece, "Points/DataArray").reshape(-1, 3)])
    return Cells(points, blocks)


def _triangles(nodes: NDArray[Any], offsets: NDArray[Any], strips: bool) -> Ints:
    """Split the polygons or strips that lie between `offsets` (c + 1,) in `nodes`."""
    offsets = offsets.astype(np.int64)
    firsts = np.repeat(offsets[:-1], np.diff(offsets))
    lasts = np.flatnonzero(np.arange(len(nodes)) - firsts >= 2)
    corners = np.column_stack([lasts - 2 if strips else firsts[lasts], lasts - 1, lasts])
    if strips:  # every other triangle of a strip runs backwards
        odd = (lasts - firsts[lasts]) % 2 == 1
        corners[odd] = corners[odd, ::-1]
    return nodes[corners].astype(np.int64)
