"""FEM solutions of one body. A data set holds no markers, so moving one needs no new FEM."""

from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deform_estimator.core.arrays import Bools, Floats, Ints
from deform_estimator.core.body import Body


class Action(IntEnum):
    """What is done to the object along a path."""

    NAMED = 0  # a contact of the recipe, moved within its reach
    GRASP = 1  # moved across the line from the clamp, and turned roughly with the bend
    PUSH = 2
    PULL = 3
    TURN = 4
    PINCH = 5
    ALONE = 6
    PAIR = 7  # two grasps at once on a clamped body
    TILT = 8  # a clamped body under gravity from another side, with or without a grasp
    BEND = 9  # this and the next four: against the clamp or a second grip, up to a large strain
    TWIST = 10
    STRETCH = 11
    SHEAR = 12
    COMBINED = 13
    SQUEEZE = 14  # between two pads or plates
    PRESS = 15  # on a table, by a pad or a plate
    HANG = 16
    LIE = 17  # on a table, untouched
    SHOWN = 100  # solved for the mock stream to play


@dataclass(frozen=True, eq=False)
class Samples:
    """s equilibria. Those of one path are adjacent, and in order.

    Each has its loading: a main grip, perhaps a second one, gravity and a table. A free body's
    displacements are in that loading's frame, so they include rigid motion.
    """

    displacements: Floats  # (s, vertices, 3) float32 metres from the mesh
    path: Ints  # (s,)
    patch: Ints  # (s,) the contact's or the place's number; -1 when left alone
    action: Ints  # (s,) an Action
    contact: Floats  # (s, 3) the unloaded centre of the main grip
    motion: Floats  # (s, 6) that grip's translation and rotation vector
    force: Floats  # (s, 3) newtons on the object at that grip
    material: Floats  # (s, 2) Young's modulus and Poisson's ratio
    grips: Ints  # (s, vertices) int8: 1 where the main grip holds, 2 where the second does
    second_motion: Floats  # (s, 6)
    second_force: Floats  # (s, 3)
    gravity: Floats  # (s, 3) m/s2
    table: Floats  # (s, 4) its upward normal and its height along that; zeros without one

    @staticmethod
    def of(displacements: Floats, **columns: ArrayLike) -> "Samples":
        """Return samples whose `columns` may be one row for them all. The others are zero."""
        count, vertices = displacements.shape[:2]
        widths = {"contact": 3, "motion": 6, "force": 3, "material": 2, "gravity": 3, "table": 4}
        widths |= {"second_motion": 6, "second_force": 3}
        made: dict[str, Any] = {name: np.zeros((count, width)) for name, width in widths.items()}
        made |= {name: np.zeros(count, dtype=np.int64) for name in ("path", "patch", "action")}
        made["grips"] = np.zeros((count, vertices), dtype=np.int8)
        for name, values in columns.items():
            made[name][:] = values
        return Samples(displacements.astype(np.float32), **made)

    def __len__(self) -> int:
        return len(self.path)

    def take(self, which: Ints | Bools) -> "Samples":
        """Return the chosen samples."""
        return Samples(*(getattr(self, column.name)[which] for column in fields(self)))

    @staticmethod
    def join(parts: "list[Samples]") -> "Samples":
        """Return the samples of all `parts`, in order."""
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return Samples(*map(np.concatenate, columns))


@dataclass(frozen=True, eq=False)
class Dataset:
    """A body's samples. `rest` (vertices, 3) is its displacement untouched: the sag.

    That is zero for a free body, and for a shape that was scanned under gravity.
    """

    body: Body
    samples: Samples
    rest: Floats
    failed: int = 0
