"""FEM solutions of one body. A data set holds no markers, so moving one needs no new FEM."""

from dataclasses import dataclass, fields
from enum import IntEnum

import numpy as np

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
    SHOWN = 100  # solved for the mock stream to play


@dataclass(frozen=True, eq=False)
class Samples:
    """s equilibria. Those of one path are adjacent, and in order."""

    displacements: Floats  # (s, vertices, 3) float32 metres from the unloaded shape
    path: Ints  # (s,)
    patch: Ints  # (s,) the contact's or the place's number; -1 when left alone
    action: Ints  # (s,) an Action
    contact: Floats  # (s, 3) the unloaded centre of the patch
    motion: Floats  # (s, 6) the patch's translation and rotation vector
    force: Floats  # (s, 3) newtons on the object at the patch
    material: Floats  # (s, 2) Young's modulus and Poisson's ratio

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
    """A body's samples. `rest` (vertices, 3) is its displacement untouched: the sag."""

    body: Body
    samples: Samples
    rest: Floats
    failed: int = 0
