"""Folding a thin body, such as a hose or a mat: into a U, a U off centre, or an S.

Two grips hold all that lies on either side of a band, which crosses the body anywhere, also aslant.
The band's curvature is a constant plus a wave, and grows as far as its thickness allows.
"""

import numpy as np

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.body import Body
from deform_estimator.core.dataset import Action
from deform_estimator.core.mesh import Surface, normalised
from deform_estimator.geometry.rays import cast
from deform_estimator.geometry.sampling import oriented_samples
from deform_estimator.scenarios.motions import times
from deform_estimator.scenarios.paths import Finger, end_of, finger_on
from deform_estimator.scenarios.rods import BEND_STRAIN, SECTIONS, section_of, tip_motions

# A thin body has little to dent, so folds take these shares of the paths that would dent it.
_SHARES = {Action.SQUEEZE: 0.6} | dict.fromkeys(
    (Action.PRESS, Action.LIE, Action.PUSH, Action.PULL, Action.PINCH), 1.0
)
_STEPS = 16
_BANDS = 0.25, 0.9  # of the body's extent across them; the narrowest spans a few elements
_LARGEST_U, _LARGEST_S = np.radians([200, 145])  # between any two sections
_U_SHARE = 0.6


class Folds:
    """Draws the folds of one body. They begin once it is a little longer than a U needs."""

    def __init__(self, body: Body, random: np.random.Generator) -> None:
        self._body, self._random = body, random
        surface = Surface(body.mesh.vertices, body.mesh.triangles)
        points, normals = oriented_samples(surface, 200)
        thickness = np.median(cast(surface, points, -normals, leaving=True).distances)
        self._shortest = np.pi * thickness / (2 * BEND_STRAIN)
        self._thinness = np.clip(body.mesh.size / self._shortest - 1.2, 0, 1)

    def in_place_of(self, action: Action) -> tuple[Finger, ...]:
        """Return the fingers of a fold, or none if the path is to keep its `action`."""
        body, mesh, random = self._body, self._body.mesh, self._random
        share = self._thinness * _SHARES.get(action, 0)
        if not share or random.random() > share:
            return ()
        along = normalised(np.cov(mesh.vertices.T / mesh.size) @ random.normal(size=3))
        if not body.is_free:
            along *= np.copysign(1, (mesh.centroid - mesh.vertices[body.fixed].mean(0)) @ along)
        heights = mesh.vertices @ along
        narrowest = max(self._shortest / np.ptp(heights), _BANDS[0])
        if narrowest > _BANDS[1]:
            return ()
        width = random.uniform(narrowest, _BANDS[1])
        depth = random.uniform(0.03, 0.97 - width)
        still, moved = end_of(mesh, -along, depth), end_of(mesh, along, 1 - width - depth)
        first, last = heights[np.union1d(still, body.fixed)].max(), heights[moved].min()
        if last - first < width * np.ptp(heights) / 2:  # The clamp, or a long face, fills the band.
            return ()
        motions = self._motions(moved, along, first, last)
        grips = (moved, motions), (np.setdiff1d(still, body.fixed), 0 * motions)
        return tuple(finger_on(body, held, moves) for held, moves in grips if len(held))

    def _motions(self, moved: Ints, along: Floats, first: float, last: float) -> Floats:
        """Return the motions (s, 6) of `moved`, beyond a band between two heights `along`."""
        random, points, length = self._random, self._body.mesh.vertices, last - first
        band = points[np.abs(points @ along - (first + last) / 2) < 0.501 * length]
        across, widths = section_of(band, along, length)
        axis = normalised(random.normal(size=2) * widths**3)  # A flat section folds flatwise.
        allowed = 2 * BEND_STRAIN * length / np.linalg.norm(axis * widths[::-1])  # radians
        wave = np.cos(np.pi * SECTIONS) + random.random() * np.sin(2 * np.pi * SECTIONS)
        constant = random.random() < _U_SHARE
        # A U is off centre only by the strain that it can spare.
        spare = np.clip(allowed / np.pi - 1, 0, 1) if constant else 1
        curvatures = constant + spare * random.uniform(-1, 1) * wave / wave.max()
        angles = np.cumsum([0, *curvatures]) / len(SECTIONS)
        scale = min(
            (_LARGEST_U if constant else _LARGEST_S) * random.uniform(0.85, 1) / np.ptp(angles),
            allowed / np.abs(curvatures).max(),
        )
        turns = scale * times(_STEPS)[1:] * (axis @ across)
        sections = (angles[:-1] + angles[1:])[:, None, None] / 2 * turns
        tip = band.mean(axis=0) + (last - band.mean(axis=0) @ along) * along
        arm, chord = points[moved].mean(axis=0) - tip, length * along
        return tip_motions(sections, angles[-1] * turns, chord, chord, arm)
