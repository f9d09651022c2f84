"""Several cameras must tell one story. One that has frozen is named and left out."""

from dataclasses import dataclass

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.estimation import tuning
from deform_estimator.estimation.tracking.frame import Frame


@dataclass(eq=False)
class _Record:
    frame: Frame  # since which its readings have not changed
    vertices: Floats | None = None  # of its latest fit, in the world
    stamp: float = -np.inf
    frozen: bool = False


class Consistency:
    """Follows the fits that each camera's frames give in turn. At odds, those zigzag."""

    def __init__(self, tolerance: float) -> None:
        self._tolerance = tolerance
        self._records: dict[str, _Record] = {}
        self._dispute, self._disputed = "", -np.inf

    def admits(self, frame: Frame) -> bool:
        """Take note of a frame, and say whether its camera counts."""
        record = self._records.setdefault(frame.sensor.frame, _Record(frame))
        if len(self._records) > 1 and not unchanged(record.frame, frame):
            record.frame, record.frozen = frame, False
        record.stamp = frame.stamp
        return not record.frozen

    def compare(self, frame: Frame, vertices: Floats, sigma: float) -> str:
        """Take a frame's fit (n, 3) with its RMS `sigma`, and say why it is in doubt, if it is."""
        name, own = frame.sensor.frame, self._records[frame.sensor.frame]
        earlier, own.vertices = own.vertices, vertices
        for other_name, other in self._records.items():
            late = abs(other.stamp - frame.stamp) > tuning.OVERLAP
            if other is own or other.frozen or late or other.vertices is None or earlier is None:
                continue
            detour = _rms(other.vertices - earlier) + _rms(vertices - other.vertices)
            if (detour - _rms(vertices - earlier)) / 2 <= max(2 * sigma, self._tolerance):
                continue
            stiller, livelier = sorted((own, other), key=lambda record: record.frame.stamp)
            if (
                livelier.frame.stamp > stiller.frame.stamp + 1e-3
                and frame.stamp - livelier.frame.stamp < 2 * tuning.FORGIVEN
                and frame.stamp - stiller.frame.stamp > tuning.OVERLAP / 2
            ):
                stiller.frozen, stiller.vertices, self._disputed = True, None, -np.inf
            else:
                self._dispute = f"the cameras {other_name!r} and {name!r} disagree"
                self._disputed = frame.stamp
        if own.frozen:
            return f"the camera {name!r} has frozen"
        return self._dispute if frame.stamp - self._disputed < tuning.OVERLAP else ""

    def frozen(self, stamp: float) -> list[str]:
        """Return the cameras that are left out now."""
        records = self._records.items()
        return [
            name for name, each in records if each.frozen and stamp - each.stamp < tuning.FORGIVEN
        ]


def unchanged(first: Frame, second: Frame) -> bool:
    """Whether two frames of one camera show the same, but for noise."""
    _, these, those = np.intersect1d(first.ids, second.ids, return_indices=True)
    if len(these):
        expected = first.sightings.positions[these]
        positions, roots = second.sightings[those].near(expected, 0.0)
        across = (roots[:, :2] @ (positions - expected)[..., None]) ** 2
        return bool(np.sort(across.sum(axis=(1, 2)))[-2:].mean() < 40)
    if first.picture and second.picture:  # a live camera's noise never repeats
        return np.array_equal(first.picture.depth, second.picture.depth, equal_nan=True)
    return len(first.ids) + first.has_depth == len(second.ids) + second.has_depth


def _rms(differences: Floats) -> float:
    return float(np.sqrt(3 * np.mean(differences**2)))
