"""PointCloud2 messages to and from arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header

from deform_estimator.core.arrays import Floats
from deform_estimator.core.observation import Features, Observation
from deform_estimator.errors import ObservationError
from deform_estimator.nodes.messages.conversions import byte_array, seconds

XYZ = ("x", "y", "z")
UNLOADED = ("unloaded_x", "unloaded_y", "unloaded_z")
SIGMAS = ("sigma_across", "sigma_along")
_WIDEST_TANGENT = 1.3  # of half a depth camera's field of view
_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"), start=PointField.INT8))


def make_cloud(header: Header, names: Sequence[str], table: NDArray[Any]) -> PointCloud2:
    """Return the cloud of a `table` (n, len(names)), in float32 but for `id` and `rgb`."""
    rows, fields = np.array(table, "<f4", order="C").reshape(len(table), len(names)), []
    for place, name in enumerate(names):
        kind = PointField.UINT32 if name in ("id", "rgb") else PointField.FLOAT32
        fields.append(PointField(name=name, offset=4 * place, datatype=kind, count=1))
        if kind == PointField.UINT32:
            rows.view("<u4")[:, place] = table[:, place]
    return PointCloud2(
        header=header,
        height=1,
        width=len(rows),
        fields=fields,
        point_step=4 * len(names),
        row_step=rows.nbytes,
        data=byte_array(rows),
        is_dense=bool(np.isfinite(table[:, :3]).all()),
    )


def read_cloud(cloud: PointCloud2, names: Sequence[str] = XYZ) -> Floats:
    """Return the fields `names` as a table (n, len(names)), whatever the cloud's layout."""
    if not cloud.width * cloud.height:
        return np.empty((0, len(names)))
    fields = {field.name: field for field in cloud.fields}
    if missing := [name for name in names if name not in fields]:
        raise ObservationError(
            f"the cloud has no field {', '.join(missing)}; it has {', '.join(fields) or 'none'}"
        )
    row = cloud.width * cloud.point_step
    row_step = max(cloud.row_step, row)
    if len(cloud.data) < (cloud.height - 1) * row_step + row:
        raise ObservationError(
            f"the cloud's data is cut short: {len(cloud.data)} bytes for "
            f"{cloud.width * cloud.height} points of {cloud.point_step} bytes"
        )
    shape, strides = (cloud.height, cloud.width), (row_step, cloud.point_step)
    columns = []
    for name in names:
        field = fields[name]
        if field.datatype not in _TYPES:
            raise ObservationError(f"the field {name} has the unknown datatype {field.datatype}")
        kind = np.dtype("<>"[cloud.is_bigendian] + _TYPES[field.datatype])
        if field.offset + kind.itemsize > cloud.point_step:
            raise ObservationError(f"the field {name} does not fit the cloud's point_step")
        columns.append(np.ndarray(shape, kind, cloud.data, field.offset, strides))
    return np.stack(columns, axis=-1, dtype=float).reshape(-1, len(names))


def read_readings(cloud: PointCloud2) -> Floats:
    """Return a depth sensor's points (n, 3), unless they lie along x and not along z."""
    points = read_cloud(cloud)
    sample = points[:: len(points) // 500 + 1]
    x, _, z = sample[np.isfinite(sample).all(axis=1) & sample.any(axis=1)].T
    if len(x) and np.mean(x > _WIDEST_TANGENT * np.abs(z)) > 0.8:
        raise ObservationError(
            f"the cloud in {cloud.header.frame_id} has x forward, as Gazebo's and a ZED's have, "
            "but it must have z forward. Give the camera's images to the vision node, or "
            "transform the cloud into the camera's optical frame"
        )
    return points


def observation_cloud(header: Header, seen: Observation) -> PointCloud2:
    """Return the message of an observation."""
    table = np.column_stack([seen.positions, seen.ids, seen.sigma_across, seen.sigma_along])
    return make_cloud(header, (*XYZ, "id", *SIGMAS), table)


def read_observation(cloud: PointCloud2) -> Observation:
    """Return the observation in any tracker's cloud. A point that is not finite is unseen.

    A point with a finite unloaded place is a feature, and any other a marker with an id.
    """
    present = {field.name for field in cloud.fields}
    placed = bool(present.intersection(UNLOADED))
    names = (*XYZ, "id", *SIGMAS, *UNLOADED)
    needed = {*XYZ, *(UNLOADED if placed else ["id"])}
    read = [place for place, name in enumerate(names) if name in present | needed]
    columns = read_cloud(cloud, [names[place] for place in read])
    table = np.full((len(columns), len(names)), np.nan)
    table[:, read] = columns
    table = table[np.isfinite(table[:, :3]).all(axis=1)]
    if (table[:, 4:6] < 0).any():
        raise ObservationError("sigma_across and sigma_along are deviations, never negative")
    has_place = np.isfinite(table[:, 6:]).all(axis=1)
    points, markers = table[has_place], table[~has_place & ("id" in present)]
    ids = markers[:, 3]
    if not ((ids == np.rint(ids)) & (ids >= 0) & (ids < 2**32)).all():
        raise ObservationError("the field id holds values that are no marker's id; use a uint32")
    return Observation(
        ids.astype(np.int64),
        markers[:, :3],
        markers[:, 4],
        markers[:, 5],
        seconds(cloud.header.stamp),
        cloud.header.frame_id,
        features=Features(points[:, 6:], points[:, :3], *points[:, 4:6].T) if placed else None,
    )
