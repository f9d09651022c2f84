"""One observation as up to three clouds of one stamp and frame. docs/nodes.md has their fields."""

from collections.abc import Mapping
from dataclasses import replace
from enum import IntEnum

import numpy as np
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from deform_estimator.core.arrays import Floats
from deform_estimator.core.loading import Support
from deform_estimator.core.observation import Features, Observation, Outline
from deform_estimator.errors import ObservationError
from deform_estimator.nodes.clouds import (
    SIGMAS,
    UNLOADED,
    XYZ,
    make_cloud,
    observation_cloud,
    read_cloud,
    read_observation,
)

MARKERS, SURFACE, CUES = TOPICS = ("observations", "surface", "cues")

_CUE_FIELDS = (*XYZ, *UNLOADED, "normal_x", "normal_y", "normal_z", *SIGMAS, "kind")
_AT, _PLACE, _NORMAL, _SIGMA, _KIND = np.s_[0:3, 3:6, 6:9, 9:11, 11]


class Cue(IntEnum):
    """What a point of `cues` is."""

    SURROUNDINGS = 0
    OUTLINE = 1
    FEATURE = 2
    TABLE = 3
    POINTED_AT = 4


def evidence_clouds(header: Header, seen: Observation, markers: bool) -> dict[str, PointCloud2]:
    """Return an observation's messages by topic. With depth, that of the `markers` is optional."""
    clouds = {MARKERS: observation_cloud(header, seen)} if markers or seen.surface is None else {}
    if seen.surface is not None:
        clouds[CUES] = make_cloud(header, _CUE_FIELDS, _cue_table(seen))
        clouds[SURFACE] = make_cloud(header, XYZ, seen.surface)
    return clouds


def read_evidence(header: Header, clouds: Mapping[str, PointCloud2]) -> Observation:
    """Return the observation that any of the topics' `clouds` make up."""
    seen = read_observation(clouds.get(MARKERS) or PointCloud2(header=header))
    if SURFACE in clouds:
        seen = replace(seen, surface=read_cloud(clouds[SURFACE]))
    return _with_cues(seen, read_cloud(clouds[CUES], _CUE_FIELDS)) if CUES in clouds else seen


def _cue_table(seen: Observation) -> Floats:
    blocks = [np.empty((0, len(_CUE_FIELDS)), np.float32)]

    def add(kind: Cue, positions: Floats) -> Floats:
        rows = np.full((positions.size // 3, len(_CUE_FIELDS)), np.nan, np.float32)
        rows[:, _AT], rows[:, _KIND] = positions, kind
        blocks.append(rows)
        return rows

    if seen.surroundings is not None:
        add(Cue.SURROUNDINGS, seen.surroundings)
    if outline := seen.outline:
        rows = add(Cue.OUTLINE, outline.positions)
        rows[:, _PLACE], rows[:, _NORMAL] = outline.places, outline.normals
    if features := seen.features:
        rows = add(Cue.FEATURE, features.positions)
        rows[:, _PLACE] = features.places
        rows[:, _SIGMA] = np.column_stack([features.sigma_across, features.sigma_along])
    if table := seen.support:
        add(Cue.TABLE, table.height * table.up)[:, _NORMAL] = table.up
    if seen.near is not None:
        add(Cue.POINTED_AT, seen.near)
    return np.concatenate(blocks)


def _with_cues(seen: Observation, table: Floats) -> Observation:
    kinds = table[:, _KIND]
    seen = replace(seen, surroundings=table[kinds == Cue.SURROUNDINGS, _AT])
    if len(rows := table[kinds == Cue.OUTLINE]):
        seen = replace(seen, outline=Outline(rows[:, _PLACE], rows[:, _AT], rows[:, _NORMAL]))
    if len(rows := table[kinds == Cue.FEATURE]):
        columns = [rows[:, _PLACE], rows[:, _AT], *rows[:, _SIGMA].T]
        if seen.features:  # another tracker's, from `observations`
            pairs = zip(vars(seen.features).values(), columns, strict=True)
            columns = [np.concatenate(pair) for pair in pairs]
        seen = replace(seen, features=Features(*columns))
    for row in table[kinds == Cue.TABLE]:
        up, height = row[_NORMAL], float(row[_NORMAL] @ row[_AT])
        if not (np.isfinite(height) and abs(up @ up - 1) < 0.01):
            raise ObservationError("the table needs a finite point and a unit normal")
        seen = replace(seen, support=Support(up, height))
    for row in table[kinds == Cue.POINTED_AT]:
        seen = replace(seen, near=row[_AT])
    return seen
