"""Meshes as CDR bytes: filling a Marker of 5,000 triangles point by point takes 92 ms."""

import copy
import struct

import numpy as np
from geometry_msgs.msg import Point
from rclpy.serialization import serialize_message
from shape_msgs.msg import Mesh
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker

from deform_estimator.core.arrays import Floats
from deform_estimator.core.mesh import Surface

_PLACEHOLDER = 1.2345678901234567e89
_POINT_BYTES, _COLOUR_BYTES, _COUNT_BYTES, _ENCAPSULATION_BYTES = 24, 16, 4, 4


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
