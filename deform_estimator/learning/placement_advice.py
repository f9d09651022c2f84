"""The best places for a number of markers, and what more or fewer would give."""

from dataclasses import dataclass

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.mesh import TetMesh
from deform_estimator.geometry.embedding import embed
from deform_estimator.geometry.sampling import spread_out
from deform_estimator.learning.placement import Placement, ShapePrior
from deform_estimator.learning.placement_sites import TAG_RADIUS, Outline, find_sites

# Best first: the least share of shapes in which a site is seen, and its greatest unevenness and
# slant to the view in degrees.
_STANDARDS = ((0.95, 0.17, 48), (0.85, 0.25, 48), (0.8, 0.33, 50), (0.7, 0.33, 56), (0.5, 0.4, 62))
_MOST_SITES = 400
_TESTED_SHAPES = 40


@dataclass(frozen=True, eq=False)
class Advice:
    """Unloaded positions (m, 3) and normals (m, 3), and the expected vertex RMSE with them."""

    positions: Floats
    normals: Floats
    error: float
    error_without_one: float
    least_seen: float  # the share of shapes in which the least visible marker is seen


class Adviser:
    """Places tags of side `size` on a mesh that takes the `displacements` (s, vertices, 3)."""

    def __init__(
        self, mesh: TetMesh, displacements: Floats, view: Floats, size: float, noise: float
    ) -> None:
        tested = np.random.default_rng(0).permutation(len(displacements))[:_TESTED_SHAPES]
        self._sites = find_sites(mesh, Outline(mesh), displacements[tested], view, size)
        self._spacing = 2 * TAG_RADIUS * size
        prior = ShapePrior.fit(displacements)
        noise = max(noise, 1e-5 * mesh.size)  # exact markers would make the model singular
        self._choices = []
        slants = np.degrees(np.arccos(np.clip(-self._sites.normals @ view, -1, 1)))
        for seen, unevenness, slant in _STANDARDS:
            flat = self._sites.unevenness <= unevenness
            fit = np.flatnonzero(flat & (self._sites.seen >= seen) & (slants <= slant))
            if len(fit):
                fit = fit[spread_out(self._sites.positions[fit], _MOST_SITES)]
                placement = Placement(prior, embed(mesh, self._sites.positions[fit]), noise)
                self._choices.append((fit, placement))

    def advise(self, count: int) -> Advice | None:
        """Return the best places for `count` markers, or None if so many do not fit.

        A lower standard of site is taken only if it has room, or clearly less error.
        """
        best = None
        for fit, placement in self._choices:
            chosen = placement.choose(count, self._sites.positions[fit], self._spacing)
            if chosen is None:
                continue
            error = placement.error(chosen)
            if best is not None and error > 0.7 * best.error:
                break
            sites = np.sort(fit[chosen])
            sites = sites[np.lexsort(self._sites.positions[sites].T[::-1])]
            best = Advice(
                self._sites.positions[sites],
                self._sites.normals[sites],
                error,
                placement.error_without_one(chosen),
                float(self._sites.seen[sites].min()),
            )
        return best
