"""The surface: depth readings or a scan against the mesh, point to plane."""

import math

import numpy as np
from scipy.spatial import cKDTree

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.mesh import normalised
from deform_estimator.estimation.evidence.rows import Noise, Rows
from deform_estimator.estimation.view import View

MOST_POINTS = 360
_GRAZING = 0.35  # of the depth's noise stays in a residual however the surface is tilted


class SurfaceEvidence:
    """Each of `points` (s, 3) near the mesh is matched with the nearest point of the skin.

    `patch` is the side of a piece of surface whose readings err as one, and `noise` their
    deviation, both in metres. A camera sees only the side that faces it; a scan may show any, and
    may have outward `normals` (s, 3). `gate` is how far from the mesh a reading may be.
    """

    def __init__(
        self,
        points: Floats,
        noise: Noise,
        patch: float,
        gate: float,
        *,
        camera: bool = True,
        normals: Floats | None = None,
        most: int = MOST_POINTS,
    ) -> None:
        self._points, self._normals, self._camera = points, normals, camera
        self.noise, self.patch, self.gate, self._most = noise, patch, gate, most
        self._near: Ints | None = None
        self.used = points[:0], np.zeros(0)  # the points of the latest fit, and their weights

    def linearise(self, view: View) -> Rows:
        """Return one row for each matched point."""
        skin, (read, normals) = view.subject.skin, view.skin
        reach = self.gate + skin.spacing
        if self._near is None or not self._camera:  # a camera's fit moves the mesh little
            self._near = around(self._points, read, reach, self._most)
        near = self._near
        points, targets, sources = self._points[near], read, self._points[near]
        candidates = np.arange(len(read))
        if self._camera:
            cosines = -np.einsum("pc,pc->p", normals, normalised(read))
            candidates = np.flatnonzero(cosines > 0.05)
        elif self._normals is not None:  # so that the far side of a thin part is no match
            targets = np.hstack([read, reach / 2 * normals])
            sources = np.hstack([points, reach / 2 * self._normals[near]])
        tree = cKDTree(targets[candidates], 24, balanced_tree=False, compact_nodes=False)
        gaps, nearest = tree.query(sources, distance_upper_bound=reach)
        points, nearest = points[gaps < reach], candidates[nearest[gaps < reach]]

        directions, offsets = normals[nearest], points - read[nearest]
        across = np.einsum("pc,pc->p", directions, offsets)
        # A point beside the mesh is near a tangent plane, but not on the surface.
        beside = np.sqrt(np.maximum(np.einsum("pc,pc->p", offsets, offsets) - across**2, 0))
        trust = 1 / (1 + (beside / (1.2 * skin.spacing)) ** 4)
        shown = np.ones(len(points))
        if self._camera:
            shown = cosines[nearest]
            directions = directions / np.hypot(shown, _GRAZING)[:, None]
        rows = view.skin_slopes(nearest, directions)
        residuals = np.einsum("pc,pc->p", directions, offsets) - view.delay(rows, rows)
        met = np.zeros(len(read))
        met[nearest] = shown
        crowding = _crowding(np.count_nonzero(met) / max(len(points), 1))
        patches = met.sum() * (skin.spacing / self.patch) ** 2 * crowding
        share = min(1.0, max(patches, 3.0) / max(len(points), 1))
        weights = self.noise.weights(residuals) * np.sqrt(share * trust)
        self.used = points, weights
        return Rows.weighted(residuals, rows, weights)


def around(points: Floats, skin: Floats, reach: float, most: int) -> Ints:
    """Return at `most` so many of the `points` (s, 3) that lie within `reach` of the skin's box."""
    x, y, z = ((points > skin.min(axis=0) - reach) & (points < skin.max(axis=0) + reach)).T
    inside = np.flatnonzero(x & y & z)
    return inside[:: 1 + len(inside) // (most + 1)]


def _crowding(met: float) -> float:
    """Return how many skin points lie under the readings for each that one of them met.

    `met` is the number of those over the number of readings.
    Readings that fall at random on n points, r for each, meet n (1 - exp(-r)) of them.
    """
    ratio = 1.0
    for _ in range(8):
        ratio = max((1 - math.exp(-ratio)) / max(met, 1e-9), 0.4)
    return float(1 / (1 - math.exp(-ratio)))
