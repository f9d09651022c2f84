"""A scan against the mesh, point to plane."""

import math

import numpy as np
from scipy.spatial import cKDTree

from deform_estimator.core.arrays import Floats
from deform_estimator.estimation.evidence.rows import Noise, Rows
from deform_estimator.estimation.filter.view import View


class SurfaceEvidence:
    """Each of `points` (s, 3) near the mesh is matched with the nearest point of the skin.

    `patch` is the side of a piece of surface whose readings err as one, and `noise` their
    deviation, both in metres. The scan may have outward `normals` (s, 3). `gate` is how far from
    the mesh a reading may be.
    """

    def __init__(
        self, points: Floats, noise: Noise, patch: float, gate: float, normals: Floats | None = None
    ) -> None:
        self._points, self._normals = points, normals
        self.noise, self.patch, self.gate = noise, patch, gate
        self.used = points[:0], np.zeros(0)  # the points of the latest fit, and their weights

    def linearise(self, view: View) -> Rows:
        """Return one row for each matched point."""
        skin, (read, normals) = view.subject.skin, view.skin
        reach, targets, sources = self.gate + skin.spacing, read, self._points
        if self._normals is not None:  # so that the far side of a thin part is no match
            targets = np.hstack([read, reach / 2 * normals])
            sources = np.hstack([sources, reach / 2 * self._normals[: len(sources)]])
        tree = cKDTree(targets, 24, balanced_tree=False, compact_nodes=False)
        gaps, nearest = tree.query(sources, distance_upper_bound=reach)
        points, nearest = self._points[gaps < reach], nearest[gaps < reach]

        directions, offsets = normals[nearest], points - read[nearest]
        across = np.einsum("pc,pc->p", directions, offsets)
        # A point beside the mesh is near a tangent plane, but not on the surface.
        beside = np.sqrt(np.maximum(np.einsum("pc,pc->p", offsets, offsets) - across**2, 0))
        trust = 1 / (1 + (beside / (1.2 * skin.spacing)) ** 4)
        met = len(np.unique(nearest))
        patches = met * (skin.spacing / self.patch) ** 2 * _crowding(met / max(len(points), 1))
        share = min(1.0, max(patches, 3.0) / max(len(points), 1))
        weights = self.noise.weights(across) * np.sqrt(share * trust)
        self.used = points, weights
        return Rows.weighted(across, view.slopes(skin.embedding[nearest], directions), weights)


def _crowding(met: float) -> float:
    """Return how many skin points lie under the readings for each that one of them met.

    `met` is the number of those over the number of readings.
    Readings that fall at random on n points, r for each, meet n (1 - exp(-r)) of them.
    """
    ratio = 1.0
    for _ in range(8):
        ratio = max((1 - math.exp(-ratio)) / max(met, 1e-9), 0.4)
    return float(1 / (1 - math.exp(-ratio)))
