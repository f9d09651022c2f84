"""The paths of a body without a clamp: in jaws, on a table, hanging, and between two grips."""

import numpy as np
from scipy.spatial import ConvexHull, KDTree

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.body import Body
from deform_estimator.core.dataset import Action
from deform_estimator.core.mesh import Surface, area_normals, normalised
from deform_estimator.geometry.rays import cast
from deform_estimator.scenarios.folds import Folds
from deform_estimator.scenarios.motions import GRAVITY, ball_curve, rise, swinging_gravity
from deform_estimator.scenarios.paths import STEPS, Finger, Path, end_of, finger_on, varied
from deform_estimator.scenarios.rods import rod_motions

# One round of actions. Squeezing and pressing get many paths, since each dents one place only.
_ROUND = (
    *(Action.SQUEEZE, Action.BEND, Action.PRESS, Action.COMBINED, Action.SQUEEZE, Action.TWIST),
    *(Action.HANG, Action.STRETCH, Action.SHEAR, Action.LIE, Action.SQUEEZE, Action.COMBINED),
    *(Action.PRESS, Action.BEND, Action.SQUEEZE, Action.COMBINED, Action.BEND, Action.SQUEEZE),
)
_DEEPEST = 0.42  # of the thickness, between jaws or on a table
_ONE_SIDED = 0.65  # of that, for one pad alone, whose edge would otherwise fold the surface
_OPENING = 0.6  # of the body's size: a thicker part is squeezed only as deep as one this thick
_PAD_RADII = 0.06, 0.25  # of the body's size
_PLATES, _END_GRIPS, _WITH_GRAVITY = 0.2, 0.5, 0.6  # shares of the paths that can have them
_FOOT_BANDS = 1e-3, 0.06  # of the height: a flat underside, or else the bottom of a rounded one
_PLATE_DEPTH = 0.04  # of the height, which a plate holds
_TRIES = 20


class FreeScenarios:
    """Draws the paths of one free body."""

    def __init__(self, body: Body, random: np.random.Generator) -> None:
        self._body, self._random, mesh = body, random, body.mesh
        self._points, self._surface = mesh.vertices, Surface(mesh.vertices, mesh.triangles)
        normals = area_normals(mesh.vertices, mesh.triangles)
        self._areas, self._normals = np.linalg.norm(normals, axis=1), normalised(normals)
        self._centres = mesh.vertices[mesh.triangles].mean(axis=1)
        self._opening = _OPENING * mesh.size
        self._ups, self._sides = _resting_sides(body)
        self._folds = Folds(body, random)

    def path(self, number: int) -> Path:
        """Return a random path, whose action is the `number`th in turn."""
        action, random = _ROUND[number % len(_ROUND)], self._random
        materials = varied(self._body, random)
        if fingers := self._folds.in_place_of(action):
            return Path(number, Action.BEND, materials, fingers)
        if action in (Action.LIE, Action.PRESS):
            # Pressed while it stands on end, a body only slips away.
            up = self._up(flat=action == Action.PRESS)
            if action == Action.LIE:
                return Path(number, action, materials, (), -GRAVITY * up[None], up)
            gravity = -GRAVITY * rise(STEPS)[1:] * up
            return Path(number, action, materials, self._press(up), gravity, up)
        gravity = swinging_gravity(random, STEPS, np.zeros(3))
        for _ in range(_TRIES * (action != Action.HANG)):
            fingers = self._squeeze() if action == Action.SQUEEZE else self._two_grips(action)
            if fingers:
                weighs = random.random() < _WITH_GRAVITY
                return Path(number, action, materials, fingers, weighs * gravity)
        held = finger_on(self._body, self._jaws(self._face()), np.zeros((STEPS, 6)))
        return Path(number, Action.HANG, materials, (held,), gravity)

    def _squeeze(self) -> tuple[Finger, ...]:
        if self._random.random() < _PLATES:
            mesh, closing = self._body.mesh, self._up()
            pads = end_of(mesh, -closing, _PLATE_DEPTH), end_of(mesh, closing, _PLATE_DEPTH)
        else:
            face = self._face()
            closing, pads = -self._normals[face], self._pads(face)
        if len(pads[1]) == 0 or np.isin(*pads).any():
            return ()
        near, far = (self._points[pad] @ closing for pad in pads)
        motions = self._push(closing, min(far.mean() - near.mean(), self._opening)) / 2
        return finger_on(self._body, pads[0], motions), finger_on(self._body, pads[1], -motions)

    def _press(self, up: Floats) -> tuple[Finger, ...]:
        """Return the pad, and the part of the body under it, which friction holds on the table."""
        heights = self._points @ up - (self._points @ up).min()
        if self._random.random() < _PLATES:
            pad, share = end_of(self._body.mesh, up, _PLATE_DEPTH), 1.0
        else:
            pad = self._pad(self._face((self._normals @ up).clip(0) ** 2), self._radius())
            share = _ONE_SIDED
        pressing = finger_on(self._body, pad, self._push(-up, share * heights[pad].min()))
        plan = self._points - np.outer(heights, up)
        under = KDTree(plan[pad]).query(plan)[0] < 0.3 * heights[pad].min()
        for band in _FOOT_BANDS:
            foot = np.setdiff1d(np.flatnonzero(under & (heights < band * heights.max())), pad)
            if len(foot) >= 3:
                return pressing, finger_on(self._body, foot, np.zeros((STEPS, 6)))
        return (pressing,)

    def _push(self, direction: Floats, thickness: float) -> Floats:
        """Return motions (STEPS, 6) into the body, a little askew, as real jaws close."""
        random = self._random
        depth = _DEEPEST * thickness * random.uniform(0.6, 1) * rise(STEPS)
        moves = depth * direction + 0.05 * thickness * ball_curve(random, STEPS)
        tilt = 0.1 * random.random() * thickness / self._body.mesh.size
        return np.hstack([moves, 2 * tilt * ball_curve(random, STEPS)])[1:]

    def _two_grips(self, action: Action) -> tuple[Finger, ...]:
        random, points, mesh = self._random, self._points, self._body.mesh
        if random.random() < _END_GRIPS:
            # A draw from the body's own spread, thrice over, favours its longest direction.
            spread = np.cov(points.T) / mesh.size**2
            axis = normalised(1e6 * spread @ spread @ random.normal(size=3))
            depths = random.uniform(0.02, 0.18, 2)
            still, moved = end_of(mesh, -axis, depths[0]), end_of(mesh, axis, depths[1])
        else:
            first = self._face(np.linalg.norm(self._centres - points.mean(axis=0), axis=1) ** 2)
            second = self._face(np.linalg.norm(self._centres - self._centres[first], axis=1) ** 6)
            still, moved = self._jaws(first), self._jaws(second)
        gap = KDTree(points[still]).query(points[moved])[0].min()
        span = np.linalg.norm(points[still].mean(axis=0) - points[moved].mean(axis=0))
        if min(gap, span) < 0.15 * mesh.size:
            return ()
        motions = rod_motions(mesh, still, moved, action, STEPS, random)
        return finger_on(self._body, moved, motions), finger_on(self._body, still, 0 * motions)

    def _up(self, flat: bool = False) -> Floats:
        heights = np.ptp(self._points @ self._ups.T, axis=0)
        chances = self._sides * (heights <= (1.4 * heights.min() if flat else np.inf))
        up: Floats = self._random.choice(self._ups, p=chances / chances.sum())
        return up

    def _radius(self) -> float:
        return float(np.exp(self._random.uniform(*np.log(_PAD_RADII)))) * self._body.mesh.size

    def _face(self, liking: Floats | float = 1.0) -> int:
        chances = self._areas * liking
        return int(self._random.choice(len(chances), p=chances / chances.sum()))

    def _pad(self, face: int, radius: float) -> Ints:
        """Return the vertices under a round pad on `face`, which does not reach around an edge."""
        near = np.linalg.norm(self._centres - self._centres[face], axis=1) < radius
        alike = self._normals @ self._normals[face] > 0.7
        return np.unique(self._surface.triangles[near & alike])

    def _pads(self, face: int) -> tuple[Ints, Ints]:
        """Return a pad on `face`, and the one across the body from it."""
        exits = cast(self._surface, self._centres[face], -self._normals[face], leaving=True)
        radius, across = self._radius(), int(exits.faces[0])
        pad = self._pad(face, radius)
        return pad, self._pad(across, radius) if across >= 0 else pad[:0]

    def _jaws(self, face: int) -> Ints:
        """Return the two pads at `face`, or one alone where the body is too thick for jaws."""
        near, far = self._pads(face)
        both = np.union1d(near, far)
        fits = np.ptp(self._points[both] @ self._normals[face]) <= self._opening
        return both if fits else near


def _resting_sides(body: Body) -> tuple[Floats, Floats]:
    """Return the upward normals (k, 3) of the tables that the body can lie on, and the areas."""
    mesh = body.mesh
    points = mesh.vertices - mesh.centroid
    hull = ConvexHull(points)
    normals, distances = hull.equations[:, :3], -hull.equations[:, 3]
    # A side is stable if the foot of the centre of mass on its plane lies within the hull.
    feet = distances[:, None] * normals
    stable = (feet @ normals.T - distances).max(axis=1) < 1e-9 * mesh.size
    areas = np.linalg.norm(area_normals(points, hull.simplices[stable]), axis=1)
    return -normals[stable], areas
