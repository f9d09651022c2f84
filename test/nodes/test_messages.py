import struct

import numpy as np
import pytest
from geometry_msgs.msg import Point
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import PointCloud2, PointField
from shape_msgs.msg import Mesh
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker

from deform_estimator.core.mesh import Surface
from deform_estimator.errors import ObservationError
from deform_estimator.nodes.clouds import XYZ, make_cloud, read_observation
from deform_estimator.nodes.messages.splicing import (
    marker_bytes,
    mesh_bytes,
)
from deform_estimator.nodes.rviz.annotations import new_marker
from deform_estimator.optics.pairing import DepthPairing


@pytest.mark.parametrize("letters", range(9))
@pytest.mark.parametrize("coloured", [0, 3])
def test_a_spliced_marker_equals_one_filled_point_by_point(letters, coloured):
    points, colours = np.arange(9.0).reshape(3, 3), np.arange(12.0).reshape(3, 4)[:coloured] / 16
    marker = new_marker(Header(frame_id="c" * letters), "mesh", Marker.TRIANGLE_LIST)
    marker.text = "after the arrays"
    spliced = deserialize_message(marker_bytes(marker, points, colours), Marker)
    marker.points = [Point(x=x, y=y, z=z) for x, y, z in points]
    marker.colors = [ColorRGBA(r=r, g=g, b=b, a=a) for r, g, b, a in colours]
    assert spliced == marker


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_spliced_mesh_holds_its_surface(count):
    surface = Surface(np.arange(27.0).reshape(9, 3), np.arange(3 * count).reshape(-1, 3))
    mesh = deserialize_message(mesh_bytes(surface), Mesh)
    assert np.array_equal([t.vertex_indices for t in mesh.triangles], surface.triangles)
    assert np.array_equal([(v.x, v.y, v.z) for v in mesh.vertices], surface.vertices)


def test_another_trackers_layout_is_read():
    fields = [PointField(name="id", offset=0, datatype=PointField.INT16, count=1)]
    fields += [
        PointField(name=name, offset=8 + 8 * place, datatype=PointField.FLOAT64, count=1)
        for place, name in enumerate(XYZ)
    ]
    rows = [(7, 0.1, 0.2, 0.3), (2, np.nan, 0, 0), (4, 1.0, 2.0, 3.0)]
    data = b"".join(struct.pack(">h6xddd5x", *row) for row in rows)
    cloud = PointCloud2(
        height=3, width=1, fields=fields, is_bigendian=True, point_step=32, row_step=37, data=data
    )
    seen = read_observation(cloud)
    assert seen.ids.tolist() == [7, 4]
    assert seen.positions.tolist() == [[0.1, 0.2, 0.3], [1.0, 2.0, 3.0]]
    assert np.isnan(seen.sigma_along).all()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda cloud: cloud.fields.pop(), "no field id"),
        (lambda cloud: cloud.data.pop(), "cut short"),
        (lambda cloud: setattr(cloud, "point_step", 0), "does not fit"),
        (lambda cloud: setattr(cloud.fields[0], "datatype", 99), "unknown datatype"),
        (lambda cloud: setattr(cloud.fields[3], "datatype", PointField.FLOAT32), "no marker's id"),
    ],
)
def test_a_malformed_cloud_is_refused_with_its_cause(spoil, cause):
    cloud = make_cloud(Header(), (*XYZ, "id"), np.ones((2, 4)))
    spoil(cloud)
    with pytest.raises(ObservationError, match=cause):
        read_observation(cloud)


def play(events):
    pairing = DepthPairing(0.02)
    add = {"image": pairing.add_image, "depth": pairing.add_depth}
    return [pair for kind, tick, late in events if (pair := add[kind](tick / 30 + late, tick))]


@pytest.mark.parametrize("order", [("image", "depth"), ("depth", "image")])
def test_images_find_their_depth_despite_offsets_drops_and_loops(order):
    ticks = [*range(40), *range(40)]
    events = [
        (k, t, 0.005 * (k == "depth")) for t in ticks for k in order if k == "depth" or t % 4 == 0
    ]
    assert play(events) == [(tick, tick) for tick in ticks if tick % 4 == 0]


def test_a_depth_that_comes_late_still_finds_its_image():
    events = [event for t in range(20) for event in (("image", t, 0), ("depth", t - 3, 0))]
    assert play(events) == [(tick, tick) for tick in range(17)]


def test_images_go_on_alone_while_the_depth_is_dead():
    with_depth = [*range(5), *range(30, 40)]
    events = [
        (k, t, 0) for t in range(40) for k in ("image", "depth") if k == "image" or t in with_depth
    ]
    pairs = dict(play(events))
    assert all(pairs[tick] is None for tick in range(12, 30))
    assert all(pairs[tick] == tick for tick in range(31, 40))
