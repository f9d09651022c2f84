"""The estimated shape, and how far to trust it."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.core.causes import Code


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
    codes: tuple[Code, ...] = (Code.CONFIRMED,)  # one for each cause in the `reason`

    @property
    def code(self) -> Code:
        """The code of the first cause."""
        return self.codes[0]

    @property
    def remedy(self) -> str:
        """What the user can do about the causes; empty while it is `ok`."""
        return " ".join(dict.fromkeys(code.remedy for code in self.codes))

    @classmethod
    def lost(
        cls, vertices: int, markers: int, reason: str, code: Code = Code.NO_INPUT
    ) -> "Estimate":
        """Return the estimate that holds no shape."""
        nowhere = np.full((vertices, 3), np.nan)
        none = np.zeros(markers, dtype=bool)
        sigma = np.full(vertices, np.nan)
        return cls(nowhere, nowhere, sigma, Status.LOST, reason, none, none, codes=(code,))


@dataclass(frozen=True, eq=False)
class Expected:
    """The `vertices` (n, 3) in the camera's frame that were estimated for the image of `stamp`."""

    vertices: Floats
    stamp: float
