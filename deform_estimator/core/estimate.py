"""The estimated shape, and how far to trust it."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from deform_estimator.core.arrays import Bools, Floats


class Status(StrEnum):
    """How far an estimate can be trusted. It compares equal to its text."""

    OK = "ok"
    DEGRADED = "degraded"
    UNRELIABLE = "unreliable"
    LOST = "lost"

    @property
    def usable(self) -> bool:
        """Whether a planner may act on the shape."""
        return self in (Status.OK, Status.DEGRADED)


@dataclass(frozen=True, eq=False)
class Push:
    """Where the object is touched (3,), and the force on it there (3,) in newtons."""

    position: Floats
    force: Floats


@dataclass(frozen=True, eq=False)
class Estimate:
    """One shape, in metres in the object's frame. Positions are NaN while it is `lost`."""

    vertices: Floats  # (n, 3) deformed
    displacements: Floats  # (n, 3) from the unloaded shape
    sigma: Floats  # (n,) the expected RMS distance from the truth
    status: Status
    reason: str
    seen: Bools  # (markers,) the object's markers that were observed
    rejected: Bools  # (markers,) those that were observed, but left out
    push: Push | None = None

    @classmethod
    def lost(cls, vertices: int, markers: int, reason: str) -> "Estimate":
        """Return the estimate that holds no shape."""
        nowhere = np.full((vertices, 3), np.nan)
        none = np.zeros(markers, dtype=bool)
        return cls(nowhere, nowhere, np.full(vertices, np.nan), Status.LOST, reason, none, none)


@dataclass(frozen=True, eq=False)
class Expected:
    """The `vertices` (n, 3) in the camera's frame that were estimated for the image of `stamp`."""

    vertices: Floats
    stamp: float
