"""A box of voxels."""

import numpy as np
from scipy import ndimage

from deform_estimator.core.arrays import Bools, Floats, Ints

MARGIN = 4  # voxels on each side


class Grid:
    """About `voxels` cubes from `lower` (3,), where a cube's face lies, to `upper` (3,)."""

    def __init__(self, lower: Floats, upper: Floats, voxels: int) -> None:
        sides = upper - lower
        self.step = float(np.prod(sides + 0.03 * sides.max()) / voxels) ** (1 / 3)
        self.origin = lower - (MARGIN - 0.5) * self.step
        self.shape = tuple(np.ceil(sides / self.step).astype(int) + 2 * MARGIN)

    def centres(self, chosen: Bools) -> Floats:
        """Return the centres (n, 3) of the `chosen` voxels."""
        return np.asarray(np.argwhere(chosen) * self.step + self.origin)

    def cells(self, points: Floats) -> tuple[Ints, ...]:
        """Return the index of the voxel that is nearest to each of `points` (..., 3)."""
        index = np.rint((points - self.origin) / self.step).astype(np.intp)
        return tuple(index[..., axis].clip(0, side - 1) for axis, side in enumerate(self.shape))

    def holding(self, points: Floats) -> Bools:
        """Say which voxels hold any of `points` (n, 3)."""
        held = np.zeros(self.shape, bool)
        held[self.cells(points)] = True
        return held

    def sample(self, field: Floats, points: Floats) -> Floats:
        """Interpolate a `field` at `points` (n, 3)."""
        places = (points - self.origin).T / self.step
        return np.asarray(ndimage.map_coordinates(field, places, order=1, mode="nearest"))
