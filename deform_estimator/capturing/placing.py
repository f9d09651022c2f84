"""Placing a further view on what is known of the object, wherever the camera or the object went.

The view is completed by itself, and the two whole surfaces are fitted to each other from many
starts. Each pair of points counts by how well both are known, so the guessed sides only centre the
fit, and what both saw settles it.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from deform_estimator.capturing.completion import complete
from deform_estimator.capturing.grid import Grid
from deform_estimator.capturing.view import Placed, View, filled
from deform_estimator.core.arrays import Bools, Floats, Ints
from deform_estimator.core.mesh import normalised, vertex_normals
from deform_estimator.core.pose import Pose
from deform_estimator.errors import CaptureError

_VOXELS = 100_000
_YAWS = Rotation.from_rotvec(np.outer(np.arange(36), [0, 0, np.pi / 18])).as_matrix()
_SIDES = Rotation.from_rotvec(np.pi / 2 * np.array([[2, 0, 0], *np.eye(3)[:2], *-np.eye(3)[:2]]))
_TURNS = np.vstack(
    [*(_YAWS[::3] @ side for side in _SIDES.as_matrix()), Rotation.create_group("I").as_matrix()]
)
# Each round has the starts that go on, the points of each surface, and the slack of each step as a
# share of the object's size.
_ROUNDS = (
    (None, 100, (0.1, 0.05, 0.03, 0.02, 0.01, 0.01)),
    (24, 600, (0.01, 0.005, 0.003, 0, 0, 0, 0, 0)),
)
_ON_THE_TABLE = np.array([0, 0, 1, 1, 1, 0])  # the turns and moves that keep a thing standing

# These were tuned on made-up things.
_GUESS_WEIGHT = 0.2  # of a pair with a guessed point, since guesses err together
_CONTRADICTION = 10.0  # the log likelihood that a point in empty space loses
_STANDING = 0.7  # the prior for keeping the same side down; rolling a bun would overlap more
_MOST_CONTRADICTED = (0.02, 0.06)  # of the seen surface, where views overlap little and much
_LEAST_OVERLAP = 0.12  # of the pairs, for a camera that goes round
_MOST_MISFITS = 0.1  # of the surface that both saw, beyond three sigmas


class _Guess:
    """A completed surface, with a table of the vertex that is nearest to each place."""

    def __init__(self, views: Sequence[Placed]) -> None:
        surface = complete(views, _VOXELS)
        assert surface.colours is not None
        assert surface.deviations is not None
        self.views, self.points = views, surface.vertices
        self.normals = vertex_normals(surface.vertices, surface.triangles)
        self.colours, self.variances = surface.colours, surface.deviations**2
        self.seen: Bools = np.isfinite(surface.colours[:, 0])
        self.order = np.random.default_rng(0).permutation(len(self.points))
        self._grid = Grid(self.points.min(axis=0), self.points.max(axis=0), _VOXELS)
        self.step = self._grid.step
        index = np.full(self._grid.shape, -1)
        index[self._grid.cells(self.points)] = np.arange(len(self.points))
        self._nearest = filled(index, index >= 0)

    def nearest(self, points: Floats) -> Ints:
        """Return the vertex that is about the nearest to each of `points` (..., 3)."""
        return np.asarray(self._nearest[self._grid.cells(points)])

    def contradicts(self, points: Floats, slack: float) -> Bools:
        """Say which `points` (..., 3) lie in empty space, even if moved by `slack`."""
        shifts = slack * np.vstack([np.eye(3), -np.eye(3)])
        empty = [
            placed.clearance(points[..., None, :] + shifts).min(axis=-1) > 0
            for placed in self.views
        ]
        return np.asarray(np.any(empty, axis=0))


def place(view: View, views: Sequence[Placed], may_be_turned: bool = True) -> Placed:
    """Return `view` in the frame of `views`, or raise CaptureError if no pose agrees with them."""
    old, new = _Guess(views), _Guess([Placed(view, view.upright_from_camera)])
    size = views[0].view.size
    # The starts have the new view's table under the object as it last lay, or another side down.
    last = views[-1].object_from_camera @ views[-1].view.upright_from_camera.inverse()
    tables = view.table is not None and views[-1].view.table is not None
    rotations = np.vstack([_YAWS, _TURNS]) if may_be_turned or not tables else _YAWS
    standing = (np.arange(len(rotations)) < len(_YAWS)) & tables
    centre = last.inverse().apply(old.points.mean(axis=0))
    moves = centre - rotations @ new.points.mean(axis=0)
    moves[standing, 2] = 0
    rotations, moves = last.rotation @ rotations, last.apply(moves)
    scores = np.zeros(len(rotations))
    for kept, count, slacks in _ROUNDS:
        best = np.argsort(-scores)[:kept]
        rotations, moves, standing = rotations[best], moves[best], standing[best]
        for slack in slacks:
            pairs = _Pairs(old, new, rotations, moves, count, slack * size)
            rotations, moves = pairs.stepped(standing, last.rotation)
        pairs = _Pairs(old, new, rotations, moves, count, slacks[-1] * size)
        contradicted = pairs.contradicted(
            max(2 * view.noise + view.footprint, 0.015 * size) + slacks[-1] * size
        )
        scores = pairs.agreement() - _CONTRADICTION * contradicted + _STANDING * standing
    scores -= _CONTRADICTION * (not may_be_turned) * (pairs.overlap < _LEAST_OVERLAP)
    winner = int(scores.argmax())
    most = np.interp(pairs.overlap[winner], (0.05, 0.25), _MOST_CONTRADICTED)
    most *= may_be_turned or pairs.overlap[winner] >= _LEAST_OVERLAP
    if contradicted[winner] >= most or pairs.misfits()[winner] > _MOST_MISFITS:
        raise CaptureError(
            "the object fits the earlier views in no pose: it may be bent, touched or partly hidden"
        )
    return Placed(view, Pose(rotations[winner], moves[winner]) @ view.upright_from_camera)


class _Pairs:
    """For each of c poses `old_from_new`, `count` points of each surface, and their partners."""

    def __init__(
        self, old: _Guess, new: _Guess, rotations: Floats, moves: Floats, count: int, slack: float
    ) -> None:
        self._old, self._new, self._rotations, self._moves = old, new, rotations, moves
        forward = rotations.transpose(0, 2, 1)
        olds, news = (
            np.tile(np.resize(guess.order, count), (len(moves), 1)) for guess in (old, new)
        )
        self._own = olds[0], news[0]
        self._in_new = (old.points[olds] - moves[:, None]) @ rotations
        self._in_old = new.points[news] @ forward + moves[:, None]
        self._olds = olds = np.hstack([olds, old.nearest(self._in_old)])
        self._news = news = np.hstack([new.nearest(self._in_new), news])
        self._points = new.points[news] @ forward + moves[:, None]
        first, second = old.normals[olds], new.normals[news] @ forward
        self._alike = (first * second).sum(axis=2) > 0.5
        self._both = old.seen[olds] & new.seen[news] & self._alike
        self.overlap: Floats = self._both.mean(axis=1)
        self._normals = normalised(first + second)
        self._offsets = old.points[olds] - self._points
        self._residuals = (self._offsets * self._normals).sum(axis=2)
        self._variances = old.variances[olds] + new.variances[news] + slack**2

    def stepped(self, standing: Bools, axes: Floats) -> tuple[Floats, Floats]:
        """Return the poses after a robust Gauss-Newton step. Those `standing` keep to their table.

        That is the xy plane of the columns of `axes` (3, 3).
        """
        centres = self._points.mean(axis=1)
        arms = self._points - centres[:, None]
        reach = float(arms.std())
        rows = np.dstack([np.cross(arms / reach, self._normals) @ axes, self._normals @ axes])
        rows[standing] *= _ON_THE_TABLE
        weights = (
            self._alike
            * np.where(self._both, 1, _GUESS_WEIGHT)
            / (self._variances + self._residuals**2 / 2)
        )
        weighted = rows * weights[..., None]
        hessians = weighted.transpose(0, 2, 1) @ rows
        hessians += np.eye(6) * (1e-4 * np.einsum("cii->c", hessians) + 1e-9)[:, None, None]
        steps = np.linalg.solve(hessians, weighted.transpose(0, 2, 1) @ self._residuals[..., None])
        turns = Rotation.from_rotvec(steps[:, :3, 0] @ axes.T / reach)
        moves = turns.apply(self._moves - centres) + centres + steps[:, 3:, 0] @ axes.T
        return turns.as_matrix() @ self._rotations, moves

    def contradicted(self, slack: float) -> Floats:
        """Return the share (c,) of what one saw that the other saw to be empty."""
        old, new = self._old, self._new
        first, second = old.seen[self._own[0]], new.seen[self._own[1]]
        return np.asarray(
            np.maximum(
                new.contradicts(self._in_new[:, first], slack).mean(axis=1),
                old.contradicts(self._in_old[:, second], slack).mean(axis=1),
            )
        )

    def misfits(self) -> Floats:
        """Return the share (c,) of the pairs that both saw which lie over three sigmas apart."""
        apart = self._both & (self._residuals**2 > 9 * self._variances)
        return np.asarray(apart.sum(axis=1) / self._both.sum(axis=1).clip(50))

    def agreement(self) -> Floats:
        """Return the mean log likelihood (c,) of a pair's distance and colours, but for a constant.

        Distances follow Student's t. Colours are compared by their correlation, as the light on
        them changes.
        """
        beside = np.linalg.norm(self._offsets, axis=2) - 2 * self._old.step
        squares = np.maximum(np.abs(self._residuals), beside) ** 2 / self._variances
        shape = -2.5 * np.log1p(squares / 4) - np.log(self._variances) / 4
        both = self._both[..., None]
        counts = both.sum(axis=1, keepdims=True).clip(1)
        first, second = (
            np.where(both, np.log(colours + 0.05), 0)
            for colours in (self._old.colours[self._olds], self._new.colours[self._news])
        )
        first, second = (
            (c - c.sum(axis=1, keepdims=True) / counts) * both for c in (first, second)
        )
        plain = 3 * 0.03**2 * counts.ravel()  # what noise and shading give a plain surface
        spreads = [(c * c).sum(axis=(1, 2)) + plain for c in (first, second)]
        correlation = (first * second).sum(axis=(1, 2)) / np.sqrt(spreads[0] * spreads[1])
        look = -np.log(1 - correlation) - (1 - plain / spreads[0]) / 2
        return np.asarray(shape.mean(axis=1) + self.overlap * look)
