"""The table: the largest plane in view that is much wider than the object."""

from dataclasses import dataclass

import numpy as np

from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.core.loading import Support
from deform_estimator.core.mesh import cross, normalised

_TRIES, _POINTS = 130, 400
_SPREAD = np.random.default_rng(0).random(_POINTS)
_FLATNESS = 0.008  # of the distance: how far from a trial plane its points may lie
_LEAST_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Table:
    """A plane with its `up` towards the camera. Readings within `thickness` are the table's."""

    plane: Support
    thickness: float

    def holds(self, points: Floats) -> Bools:
        """Say which `points` (..., 3) are on the table, or below it."""
        return np.asarray(points @ self.plane.up - self.plane.height < self.thickness)

    def raised(self, points: Floats, size: float) -> Floats:
        """Return the share (...) of a body's `points` (..., p, 3) that is far above the table."""
        return np.asarray((points @ self.plane.up - self.plane.height > size / 5).mean(axis=-1))

    def stands_out(self, points: Floats) -> Bools:
        """Say which are above it, or so far behind it that it may be only a board."""
        heights = points @ self.plane.up - self.plane.height
        return np.asarray((heights > self.thickness) | (heights < -4 * self.thickness))


def find_table(points: Floats, size: float, last: Table | None = None) -> Table | None:
    """Fit a plane to `points` (p, 3) by RANSAC, for an object of `size`; try the `last` first."""
    if len(points) < 60:
        return None
    points = points[(_SPREAD * len(points)).astype(np.intp)].astype(float)
    tolerance = _FLATNESS * points[:, 2]
    if (
        last is not None
        and (np.abs(points @ last.plane.up - last.plane.height) < tolerance).mean() > 0.45
    ):
        up, height = last.plane.up, last.plane.height
    else:
        a, b, c = points[: 3 * _TRIES].reshape(3, -1, 3)
        ups = normalised(cross(b - a, c - a))
        heights = np.einsum("tc,tc->t", ups, a)
        counts = (np.abs(ups @ points.T - heights[:, None]) < tolerance).sum(axis=1)
        best = (counts * ups.any(axis=1)).argmax()
        up, height = ups[best], heights[best]
    for _ in range(2):
        own = points[np.abs(points @ up - height) < tolerance]
        if len(own) < _LEAST_SHARE * _POINTS:
            return None
        centre = own.mean(axis=0)
        variances, axes = np.linalg.eigh((own - centre).T @ (own - centre) / len(own))
        up = -np.sign(axes[:, 0] @ centre) * axes[:, 0]
        height = up @ centre
    # A face of the object spreads by at most size / sqrt(12), and two hands lie in a line.
    if variances[1:].sum() < (0.35 * size) ** 2 or variances[1] < (0.1 * size) ** 2:
        return None
    return Table(Support(up, float(height)), max(2.5 * abs(variances[0]) ** 0.5, 0.002 * centre[2]))
