"""Large or frequent messages as CDR bytes, since Python's message objects are slow to fill."""

import copy
import struct
from collections.abc import Mapping
from functools import cache

import numpy as np
from geometry_msgs.msg import Point
from rclpy.serialization import serialize_message
from sensor_msgs.msg import PointField
from shape_msgs.msg import Mesh
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker

from deform_estimator.core.arrays import Floats
from deform_estimator.core.mesh import Surface

STAMP_END = 12  # bytes into a message that has a header
_PLACEHOLDER = 1.2345678901234567e89
_POINT_BYTES, _COLOUR_BYTES, _COUNT_BYTES, _ENCAPSULATION_BYTES = 24, 16, 4, 4
_LITTLE_ENDIAN = b"\0\1\0\0"  # the encapsulation


def marker_bytes(template: Marker, points: Floats, colours: Floats) -> bytes:
    """Serialise `template` with `points` (n >= 1, 3) and RGBA `colours` (m, 4).

    The middleware writes a marker of one point and one colour, and the arrays take their place.
    Both are whole multiples of eight bytes, so what follows keeps its alignment.
    """
    marker = copy.copy(template)
    marker.points, marker.colors = [Point(x=_PLACEHOLDER)], [ColorRGBA()]
    whole: bytes = serialize_message(marker)
    start = whole.rindex(struct.pack("=d", _PLACEHOLDER))
    return b"".join(
        [
            whole[: start - _COUNT_BYTES],
            struct.pack("=I", len(points)),
            points.astype(np.float64, copy=False).tobytes(),
            struct.pack("=I", len(colours)),
            colours.astype(np.float32, copy=False).tobytes(),
            whole[start + _POINT_BYTES + _COUNT_BYTES + _COLOUR_BYTES :],
        ]
    )


def cloud_bytes(header: Header, names: tuple[str, ...], table: Floats) -> bytes:
    """Serialise the PointCloud2 that `make_cloud` gives for a `table` (n, len(names))."""
    rows = table.astype("<f4")
    if "id" in names:
        rows.view("<u4")[:, names.index("id")] = table[:, names.index("id")]
    return b"".join(
        [
            _opening(header),
            struct.pack("<II", 1, len(rows)),
            _fields(names),
            struct.pack("<4xIII", 4 * len(names), rows.nbytes, rows.nbytes),
            rows.tobytes(),
            struct.pack("<?3x", np.isfinite(table[:, :3]).all()),
        ]
    )


def spliced_table(message: bytes, frame: str, names: tuple[str, ...], rows: int) -> Floats | None:
    """Return the float32 table of a cloud from `cloud_bytes`; None if it is of another form."""
    size = 4 * len(names) * rows
    form = _string(frame) + struct.pack("<II", 1, rows) + _fields(names)
    start = STAMP_END + len(form) + 16
    if not message.startswith(form, STAMP_END) or len(message) <= start + size:
        return None
    return np.frombuffer(message, "<f4", size // 4, start).reshape(rows, -1).astype(float)


def report_bytes(
    header: Header, name: str, level: bytes, message: str, values: Mapping[str, str]
) -> bytes:
    """Serialise the DiagnosticArray that `report` gives."""
    entry = [struct.pack("<Ic3x", 1, level), *map(_string, (name, message, ""))]
    pairs = [_string(text) for pair in values.items() for text in pair]
    return b"".join([_opening(header), *entry, struct.pack("<I", len(values)), *pairs])


def _opening(header: Header) -> bytes:
    stamp = struct.pack("<iI", header.stamp.sec, header.stamp.nanosec)
    return _LITTLE_ENDIAN + stamp + _string(header.frame_id)


@cache
def _fields(names: tuple[str, ...]) -> bytes:
    kinds = [PointField.UINT32 if name == "id" else PointField.FLOAT32 for name in names]
    return struct.pack("<I", len(names)) + b"".join(
        _string(name) + struct.pack("<IB3xI", 4 * place, kinds[place], 1)
        for place, name in enumerate(names)
    )


def _string(text: str) -> bytes:
    """Return a string that is padded for a four-byte number to follow."""
    letters = text.encode(errors="replace") + b"\0"
    return struct.pack("<I", len(letters)) + letters + bytes(-len(letters) % 4)


def mesh_bytes(surface: Surface) -> bytes:
    """Serialise a surface as a shape_msgs/Mesh."""
    triangles = surface.triangles.astype(np.uint32).tobytes()
    return b"".join(
        [
            serialize_message(Mesh())[:_ENCAPSULATION_BYTES],
            struct.pack("=I", len(surface.triangles)),
            triangles,
            struct.pack("=I", len(surface.vertices)),
            bytes(len(triangles) % 8),  # doubles start at a multiple of eight
            surface.vertices.astype(np.float64, copy=False).tobytes(),
        ]
    )
