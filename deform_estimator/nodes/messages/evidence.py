"""One observation as clouds of one stamp and frame. docs/nodes.md has their fields."""

from collections.abc import Mapping
from dataclasses import replace
from enum import IntEnum

import cv2
import numpy as np
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header

from deform_estimator.core.arrays import Floats
from deform_estimator.core.observation import Corners, Observation, Picture
from deform_estimator.errors import ObservationError
from deform_estimator.nodes.clouds import (
    XYZ,
    make_cloud,
    observation_cloud,
    read_cloud,
    read_observation,
    read_readings,
)
from deform_estimator.nodes.messages.conversions import byte_array, seconds

MARKERS, SURFACE, PICTURE, CUES = TOPICS = ("observations", "surface", "picture", "cues")

_CUE_FIELDS = (*XYZ, "id", "kind")
_PIXEL_BYTES = 8
_PIXEL_FIELDS = [
    PointField(name="z", offset=0, datatype=PointField.FLOAT32, count=1),
    PointField(name="rgba", offset=4, datatype=PointField.UINT32, count=1),
]
_OUTSIDE, _INSIDE, _UNMASKED = 0, 1, 255  # a pixel's alpha


class Cue(IntEnum):
    """What a point of `cues` is."""

    CORNER = 2
    POINTED_AT = 4
    FIRST_PIXEL = 5
    PIXEL_STEP = 6  # from one pixel's ray to the next, to the right and down


def evidence_clouds(header: Header, seen: Observation, markers: bool) -> dict[str, PointCloud2]:
    """Return a tracker's messages by topic. With a picture, that of the `markers` is optional."""
    clouds = {MARKERS: observation_cloud(header, seen)} if markers or not seen.picture else {}
    if seen.picture:
        clouds[CUES] = make_cloud(header, _CUE_FIELDS, _cue_table(seen, seen.picture))
        clouds[PICTURE] = _picture_cloud(header, seen.picture)
    return clouds


def read_evidence(header: Header, clouds: Mapping[str, PointCloud2]) -> Observation:
    """Return the observation that any of the topics' `clouds` make up."""
    if MARKERS in clouds:
        seen = read_observation(clouds[MARKERS])
    else:
        none, stamp = np.empty(0), seconds(header.stamp)
        seen = Observation(none.astype(int), np.empty((0, 3)), none, none, stamp, header.frame_id)
    if SURFACE in clouds:
        seen = replace(seen, surface=read_readings(clouds[SURFACE]))
    if CUES not in clouds:
        return seen
    table = read_cloud(clouds[CUES], _CUE_FIELDS)
    table = table[np.isfinite(table).all(axis=1)]
    rows = {kind: table[table[:, 4] == kind.value] for kind in Cue}
    corners, near = rows[Cue.CORNER], rows[Cue.POINTED_AT]
    return replace(
        seen,
        corners=Corners(corners[:, 3].astype(int), corners[:, :3]),
        near=near[0, :3] if len(near) else None,
        picture=_read_picture(clouds[PICTURE], rows) if PICTURE in clouds else None,
    )


def _cue_table(seen: Observation, picture: Picture) -> Floats:
    first, second = picture.points(np.array([0, 1000]), np.array([0, 1000]), 1.0)
    rows = [[*first, 0, Cue.FIRST_PIXEL], [*(second - first) / 1000, 0, Cue.PIXEL_STEP]]
    if seen.near is not None:
        rows.append([*seen.near, 0, Cue.POINTED_AT])
    if not (corners := seen.corners):
        return np.array(rows)
    kinds = np.full(len(corners.ids), Cue.CORNER)
    return np.vstack([rows, np.column_stack([corners.rays, corners.ids % 2**32, kinds])])


def _picture_cloud(header: Header, picture: Picture) -> PointCloud2:
    assert picture.colour is not None
    colour = cv2.cvtColor(picture.colour, cv2.COLOR_BGR2BGRA)
    if picture.mask is not None:
        colour[..., 3] = np.where(picture.mask, _INSIDE, _OUTSIDE)
    height, width = picture.depth.shape
    return PointCloud2(
        header=header,
        height=height,
        width=width,
        fields=_PIXEL_FIELDS,
        point_step=_PIXEL_BYTES,
        row_step=width * _PIXEL_BYTES,
        data=byte_array(cv2.merge([picture.depth.view(np.int32), colour.view(np.int32)[..., 0]])),
    )


def _read_picture(cloud: PointCloud2, cues: Mapping[Cue, Floats]) -> Picture:
    first, step = cues[Cue.FIRST_PIXEL], cues[Cue.PIXEL_STEP]
    whole = 0 < len(cloud.data) == cloud.height * cloud.width * _PIXEL_BYTES
    if not (whole and list(cloud.fields) == _PIXEL_FIELDS):
        raise ObservationError("a picture needs rows of the fields z and rgba, with no padding")
    if not (len(first) and len(step) and (step[0, :2] > 1e-6).all()):
        raise ObservationError("the cues lack the ray of the picture's first pixel, or its step")
    matrix = np.diag([*1 / step[0, :2], 1.0])
    matrix[:2, 2] = -first[0, :2] / step[0, :2]
    depth, colour = cv2.split(
        np.frombuffer(cloud.data, "<i4").reshape(cloud.height, cloud.width, 2)
    )
    colour = colour[..., None].view(np.uint8)
    mask = None if colour[0, 0, 3] == _UNMASKED else colour[..., 3] == _INSIDE
    return Picture(matrix, depth.view(np.float32), cv2.cvtColor(colour, cv2.COLOR_BGRA2BGR), mask)
