"""Choosing the markers that leave the least error, under a linear Gaussian model of the shapes."""

from dataclasses import dataclass

import numpy as np

from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.core.body import Body
from deform_estimator.geometry.embedding import Embedding
from deform_estimator.geometry.pca import principal_axes
from deform_estimator.learning.modes import own_displacements
from deform_estimator.learning.placement_sites import Sites

_MODES = 48
_MOST_SAMPLES = 1500
_TESTED_SHAPES = 40  # in which a site's visibility is tested
_RIGID_DEVIATION = 0.05  # of a free body's unknown pose: radians, and object sizes
_EXCHANGE_ROUNDS = 4
_LOSSES_TRIED = 3  # of the markers that matter most


@dataclass(frozen=True, eq=False)
class ShapeModes:
    """Shapes as a sum of `modes` (k, vertices, 3), each with a standard normal coefficient.

    `left_over` is the mean squared vertex error that the modes cannot express. `examples`
    (s, vertices, 3) are a few of the displacements that they came from.
    """

    modes: Floats
    left_over: float
    examples: Floats

    @classmethod
    def fit(cls, body: Body, displacements: Floats) -> "ShapeModes":
        """Find the principal components of `displacements` (s, vertices, 3).

        A free body's rigid motion is taken out of them. Six modes of their own stand for it,
        because its markers must give its pose too.
        """
        picked = np.random.default_rng(0).permutation(len(displacements))[:_MOST_SAMPLES]
        moves = own_displacements(body, displacements[picked]).astype(float)
        unloaded = body.mesh.vertices
        rows = (moves - moves.mean(axis=0)).reshape(len(moves), -1)
        deviations, axes = principal_axes(rows, _MODES)
        modes = (deviations[:, None] * axes).reshape(len(axes), *unloaded.shape)
        left_over = max(float(np.vdot(rows, rows) / len(rows) - deviations @ deviations), 0.0)
        if body.is_free:
            turns = np.cross(np.eye(3)[:, None], unloaded - unloaded.mean(axis=0))
            shifts = np.broadcast_to(body.mesh.size * np.eye(3)[:, None], turns.shape)
            modes = np.concatenate([modes, _RIGID_DEVIATION * turns, _RIGID_DEVIATION * shifts])
        return cls(modes, left_over / len(unloaded), moves[:_TESTED_SHAPES])


class Placement:
    """The expected error of markers at some of the `sites`, seen with `noise` a coordinate."""

    def __init__(self, shapes: ShapeModes, sites: Embedding, noise: float) -> None:
        self._rows = np.ascontiguousarray(sites.apply(shapes.modes).transpose(1, 2, 0)) / noise
        self._modes = shapes.modes.reshape(len(shapes.modes), 3 * shapes.modes.shape[1])
        self._mean = 3 * self._modes @ self._modes.T / self._modes.shape[1]
        self._left_over = shapes.left_over

    def error(self, chosen: list[int]) -> float:
        """Return the expected vertex RMSE with markers at the `chosen` sites."""
        return float(np.sqrt(np.vdot(self._covariance(chosen), self._mean) + self._left_over))

    def error_without_one(self, chosen: list[int]) -> float:
        """Return the expected vertex RMSE once the marker that matters most is hidden."""
        losses = _change(self._covariance(chosen), self._rows[chosen], self._mean, -1)
        return float(np.sqrt(self.error(chosen) ** 2 + losses.max()))

    def choose(
        self, count: int, positions: Floats, spacing: float, handicaps: Floats | float = 0.0
    ) -> list[int] | None:
        """Return `count` sites whose `positions` are `spacing` apart, or None without room.

        A site's handicap is the share by which it must cost less than a site without one. Sites are
        added one by one, and then exchanged. The later exchanges give more weight to the
        vertices that are known least well, so that a thin lobe is not left out.
        """
        packed = _packed(positions, spacing)
        if 2 * len(packed) < count:
            return None
        factors = np.ones(len(positions)) + handicaps
        chosen: list[int] = []
        crowding = np.zeros(len(positions), dtype=int)  # how many chosen sites are too near

        def add(metric: Floats) -> None:
            room = np.flatnonzero(crowding == 0)
            costs = self._costs(chosen, self._rows[room], metric) * factors[room]
            chosen.append(int(room[costs.argmin()]))
            crowding[_near(positions, chosen[-1], spacing)] += 1

        while len(chosen) < count and not crowding.all():
            add(self._mean)
        if len(chosen) < count:
            if len(packed) < count:
                return None
            chosen[:] = [packed[i] for i in np.arange(count) * len(packed) // count]
            crowding[:] = sum(_near(positions, site, spacing) for site in chosen)
        metric = self._mean
        rounds = min(_EXCHANGE_ROUNDS, max(1, 64 // count))  # many markers gain little
        for done in range(rounds):
            if done >= rounds // 2:
                metric = metric + self._emphasis(chosen)
            for _ in range(count):
                crowding[_near(positions, chosen.pop(0), spacing)] -= 1
                add(metric)
        return chosen

    def _covariance(self, chosen: list[int]) -> Floats:
        rows = self._rows[chosen].reshape(3 * len(chosen), len(self._modes))
        return np.linalg.inv(np.eye(rows.shape[1]) + rows.T @ rows)

    def _variances(self, chosen: list[int]) -> Floats:
        """Return each vertex's expected squared error (vertices,)."""
        squares: Floats = (self._covariance(chosen) @ self._modes * self._modes).sum(axis=0)
        return np.asarray(squares.reshape(-1, 3).sum(axis=1))

    def _emphasis(self, chosen: list[int]) -> Floats:
        """Return a squared error, as a quadratic form (k, k), of the vertices known least well."""
        weights = self._variances(chosen) ** 2
        weights /= max(weights.sum(), np.finfo(float).tiny)
        return np.asarray(self._modes * np.repeat(weights, 3) @ self._modes.T)

    def _costs(self, chosen: list[int], rows: Floats, metric: Floats) -> Floats:
        """Return, for each added marker, the error with all plus that with the worst one lost."""
        covariance = self._covariance(chosen)
        without_new = np.vdot(covariance, metric)
        worst = np.full(len(rows), without_new)
        losses = _change(covariance, self._rows[chosen], metric, -1)
        for lost in np.argsort(losses)[-_LOSSES_TRIED:]:
            without = self._covariance(chosen[:lost] + chosen[lost + 1 :])
            worst = np.maximum(worst, without_new + losses[lost] - _change(without, rows, metric))
        return np.asarray(without_new - _change(covariance, rows, metric) + worst)


def _change(covariance: Floats, rows: Floats, metric: Floats, sign: int = 1) -> Floats:
    """Return the error (c,) that adding each of `rows` (c, 3, k) removes, by Woodbury's identity.

    With a `sign` of -1, return the error that comes back when each is taken away.
    """
    flat = rows.reshape(3 * len(rows), len(covariance)) @ covariance
    gains, weighted = flat.reshape(rows.shape), (flat @ metric).reshape(rows.shape)
    innovation = np.eye(3) + sign * gains @ rows.transpose(0, 2, 1)
    explained = np.linalg.solve(innovation, weighted @ gains.transpose(0, 2, 1))
    return np.asarray(np.einsum("cii->c", explained))


def _near(positions: Floats, site: int, spacing: float) -> Bools:
    return np.asarray(np.linalg.norm(positions - positions[site], axis=1) < spacing)


def _packed(positions: Floats, spacing: float) -> list[int]:
    """Fit in many sites, by sweeping along their longest extent."""
    along = positions[:, np.ptp(positions, axis=0).argmax()]
    chosen: list[int] = []
    room = np.ones(len(positions), dtype=bool)
    while room.any():
        chosen.append(int(np.where(room, along, np.inf).argmin()))
        room &= ~_near(positions, chosen[-1], spacing)
    return chosen


@dataclass(frozen=True, eq=False)
class Advice:
    """Unloaded positions (m, 3) and normals (m, 3), and the expected vertex RMSE with them."""

    positions: Floats
    normals: Floats
    error: float
    error_without_one: float
    least_seen: float  # the share of shapes in which the least visible marker is seen


def advise(shapes: ShapeModes, sites: Sites, noise: float, count: int) -> Advice | None:
    """Return the best of the `sites` for `count` markers, or None if so many do not fit."""
    if not len(sites.positions):
        return None
    # Exact markers would make the model singular.
    placement = Placement(shapes, sites.embedding, max(noise, 1e-4 * sites.spacing))
    chosen = placement.choose(count, sites.positions, sites.spacing, sites.handicaps)
    if chosen is None:
        return None
    order = np.array(chosen)[np.lexsort(sites.positions[chosen].T[::-1])]
    return Advice(
        sites.positions[order],
        sites.normals[order],
        placement.error(chosen),
        placement.error_without_one(chosen),
        float(sites.seen[order].min()),
    )
