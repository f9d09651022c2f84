"""What is found out about a frame beside its fit, on the way to its status and its sigma."""

from dataclasses import dataclass, field

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.causes import Cause, Code
from deform_estimator.estimation import tuning
from deform_estimator.estimation.picture.comparison import Comparison


@dataclass
class Findings:
    """What is known beside the fit. A fault makes the shape unreliable, and a note degrades it."""

    faults: list[Cause] = field(default_factory=list)
    notes: list[Cause] = field(default_factory=list)
    comparison: Comparison | None = None  # of the fit with its picture
    variance: Floats | float = 0.0  # further, for every vertex
    rivalry: Floats | float = 0.0  # further, from other poses that fit nearly as well
    detail: Floats | float = 0.0  # displacements (n, 3) that are known, and that no mode holds
    calibration: float = tuning.CALIBRATION  # the camera's relative error, as it was stated
    stated: bool = False  # whether the camera's pose is only the user's word
    seen_by_others: list[Ints] = field(default_factory=list)  # the markers of other cameras

    def note(self, code: Code, text: str, fault: bool = False) -> None:
        """Add a cause."""
        (self.faults if fault else self.notes).append(Cause(code, text))

    def fault(self, code: Code, text: str) -> None:
        """Add a cause for which the shape must not be used."""
        self.note(code, text, fault=True)
