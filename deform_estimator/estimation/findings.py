"""What is found out about a frame beside its fit, on the way to its status and its sigma."""

from dataclasses import dataclass, field

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.estimation.evidence.free_space import Agreement


@dataclass
class Findings:
    """What is known beside the fit. A fault makes the shape unreliable, and a note degrades it."""

    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    depth: Agreement | None = None  # where there is a surface to check the mesh against
    misfit: float = 0.0  # the residual of that surface in metres, if noise does not explain it
    variance: Floats | float = 0.0  # further, for every vertex
    adrift: float = 0.0  # further variance of the object's place alone
    detail: Floats | float = 0.0  # displacements (n, 3) that are known, and that no mode holds
    calibrated: bool = True  # whether the state holds the camera's calibration
    seen_by_others: list[Ints] = field(default_factory=list)  # the markers of other cameras
