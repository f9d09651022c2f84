"""Free space: the camera sees through a place, so no part of the object is there."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from deform_estimator.core.arrays import Bools, Floats, Ints
from deform_estimator.core.loading import Support
from deform_estimator.core.mesh import normalised
from deform_estimator.estimation.evidence.rows import Rows
from deform_estimator.estimation.evidence.surface import around
from deform_estimator.estimation.view import View

_CELLS = 32  # across the object
_MOST_CELLS = 256  # across the view
_FEWEST = 4  # points in empty space; fewer are the grid's own coarseness
_MOST_POINTS = 800
_READINGS_PER_SIDE = 100  # independent ones, were the whole side that faces the camera to spill


class DepthGrid:
    """A coarse depth image of `points` (s, 3), fine enough for an object that spans `angle`.

    Each cell holds its nearest reading, so empty space is never claimed at an outline. The `others`
    (b, 3) are readings that are known not to be the object, such as those of the `table`.
    """

    def __init__(
        self,
        points: Floats,
        angle: float,
        others: Floats | None = None,
        table: Support | None = None,
    ) -> None:
        self.table = table
        count, points = len(points), points if others is None else np.concatenate([points, others])
        x, y, z = points.T.astype(np.float32)
        ahead = np.flatnonzero(z > 0.05 * (np.abs(x) + np.abs(y)))
        z = z[ahead]
        flat = np.array([x[ahead], y[ahead]]) / z if len(z) else np.zeros((2, 1))
        low, high = flat.min(axis=1), flat.max(axis=1)
        self.cell = max(angle / _CELLS, float((high - low).max()) / _MOST_CELLS)
        self._origin = low - 2.5 * self.cell
        self._shape = ((high - low) / self.cell).astype(np.intp) + 6
        rows, columns = ((flat - self._origin[:, None]) / self.cell).astype(np.intp)[:, : len(z)]
        cells, around = rows * self._shape[1] + columns, np.ones((3, 3), np.uint8)
        nearest = np.full(self._shape, np.inf, dtype=np.float32)
        np.minimum.at(nearest.ravel(), cells, z)
        nearest = np.where(np.isfinite(nearest), nearest, cv2.erode(nearest, around))
        self._depths = np.where(nearest < 1e30, nearest, np.nan).ravel()
        own = np.zeros(self._shape, np.uint8)
        own.ravel()[cells[ahead < count]] = 1
        self._own = cv2.dilate(own, around).ravel().view(bool)

    def behind(self, points: Floats) -> Floats:
        """Return how far (...) behind `points` (..., 3) the readings lie; NaN for no reading."""
        return self.compare(points)[0]

    def compare(self, points: Floats) -> tuple[Floats, Bools]:
        """Return `behind`, and whether the readings there may be the object."""
        cells = self._cells(points)
        return self._depths[cells] - points[..., 2], self._own[cells]

    def _cells(self, points: Floats) -> Ints:
        flat = points[..., :2] / np.maximum(points[..., 2:], 1e-6)
        cells = np.minimum(np.maximum((flat - self._origin) / self.cell, 0), self._shape - 1)
        whole = cells.astype(np.intp)
        return np.asarray(whole[..., 0] * self._shape[1] + whole[..., 1])


@dataclass(frozen=True)
class Agreement:
    """Shares (...) of the mesh's side that faces a camera, by what the depth shows there."""

    seen: Floats  # the surface, where the mesh has it
    spill: Floats  # empty space, or the table in front of it
    hidden: Floats  # something else in front of it

    @classmethod
    def of(
        cls, grid: DepthGrid, points: Floats, normals: Floats, gate: float, strict: float = 1.0
    ) -> "Agreement":
        """Compare the skin's `points` and `normals` (..., p, 3) with the readings.

        A point is seen within the share `strict` of the `gate`.
        """
        shown = np.maximum(-np.einsum("...c,...c->...", normals, normalised(points)), 0)
        facing = np.maximum(shown, 0.5)
        (behind, own), total = grid.compare(points), shown.sum(axis=-1) + 1e-12
        seen, spill = own & (np.abs(behind) * facing <= strict * gate), behind > 1.5 * gate
        if grid.table is not None:
            sunk = points @ grid.table.up < grid.table.height - gate / 2
            spill |= sunk & (behind < -gate / 2) & ~seen
        hidden = ~own & (behind < -gate / 2)
        return cls(*((shown * each).sum(axis=-1) / total for each in (seen, spill, hidden)))


class FreeSpaceEvidence:
    """Pulls a point that the `grid` sees past sideways, to the nearest of the object's `points`."""

    def __init__(self, grid: DepthGrid, points: Floats, gate: float) -> None:
        self._grid, self._points, self._gate = grid, points, gate
        self._near: Floats | None = None

    def linearise(self, view: View) -> Rows:
        """Return one row for each point of the skin that lies in empty space."""
        read = view.skin[0]
        spilt = np.flatnonzero(self._grid.behind(read[::2]) > 1.5 * self._gate) * 2
        if len(spilt) < _FEWEST:
            return Rows.none(view)
        if self._near is None:
            self._near = self._points[around(self._points, read, 4 * self._gate, _MOST_POINTS)]
        if not len(self._near):
            return Rows.none(view)
        rays = normalised(read[spilt])
        offsets = self._near[cdist(read[spilt], self._near, "sqeuclidean").argmin(axis=1)]
        offsets -= read[spilt]
        offsets -= rays * np.einsum("pc,pc->p", rays, offsets)[:, None]
        gaps, cell = np.linalg.norm(offsets, axis=1), self._grid.cell * read[spilt, 2]
        rows = view.skin_slopes(spilt, normalised(offsets))
        residuals = np.maximum(gaps - cell / 2, 0)
        share = _READINGS_PER_SIDE / (len(read) / 2)
        return Rows.weighted(residuals, rows, share**0.5 / np.hypot(cell, residuals / 2))
