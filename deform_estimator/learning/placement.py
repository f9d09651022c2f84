"""Choosing the markers that leave the least error, under a linear Gaussian model of the shapes."""

from dataclasses import dataclass

import numpy as np

from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.geometry.embedding import Embedding

MODES = 48
_MOST_SAMPLES = 1500
_EXCHANGE_ROUNDS = 3
_LOSSES_TRIED = 4  # of the markers that matter most


@dataclass(frozen=True, eq=False)
class ShapePrior:
    """Shapes as a sum of `modes` (k, vertices, 3), each with a standard normal coefficient.

    `left_over` is the mean squared vertex error that the modes cannot express.
    """

    modes: Floats
    left_over: float

    @classmethod
    def fit(cls, displacements: Floats) -> "ShapePrior":
        """Find the principal components of `displacements` (s, vertices, 3)."""
        picked = np.random.default_rng(0).permutation(len(displacements))[:_MOST_SAMPLES]
        shapes = displacements[picked].astype(np.float64).reshape(len(picked), -1)
        shapes = (shapes - shapes.mean(axis=0)) / np.sqrt(len(shapes))
        if shapes.shape[1] < len(shapes):
            shapes = np.asarray(np.linalg.qr(shapes, mode="r"))
        variances, mixes = np.linalg.eigh(shapes @ shapes.T)
        modes = mixes[:, -MODES:].T @ shapes
        left_over = max(float(variances[:-MODES].sum()), 0.0) / displacements.shape[1]
        return cls(modes.reshape(len(modes), -1, 3), left_over)


class Placement:
    """The expected error of markers at some of the `sites`, seen with `noise` a coordinate."""

    def __init__(self, prior: ShapePrior, sites: Embedding, noise: float) -> None:
        self._rows = sites.apply(prior.modes).transpose(1, 2, 0) / noise  # (sites, 3, k)
        self._variances = (prior.modes**2).sum(axis=2).mean(axis=1)
        self._left_over = prior.left_over

    def error(self, chosen: list[int]) -> float:
        """Return the expected vertex RMSE with markers at the `chosen` sites."""
        return float(
            np.sqrt(self._covariance(chosen).diagonal() @ self._variances + self._left_over)
        )

    def error_without_one(self, chosen: list[int]) -> float:
        """Return the expected vertex RMSE once the marker that matters most is hidden."""
        return max(self.error(others) for others in _without_each(chosen))

    def choose(self, count: int, positions: Floats, spacing: float) -> list[int] | None:
        """Return `count` sites whose `positions` are `spacing` apart, or None without room."""
        packed = _packed(positions, spacing)
        if 2 * len(packed) < count:
            return None
        chosen: list[int] = []
        while len(chosen) < count and (room := _room(positions, chosen, spacing)).any():
            chosen.append(self._best_addition(chosen, room))
        if len(chosen) < count:
            chosen = packed[:count]
        if len(chosen) < count:
            return None
        for _ in range(_EXCHANGE_ROUNDS):
            before = chosen
            for _ in range(count):
                others = chosen[1:]
                chosen = [*others, self._best_addition(others, _room(positions, others, spacing))]
            if chosen == before:
                break
        return chosen

    def _best_addition(self, chosen: list[int], room: Bools) -> int:
        """Minimise the squared error with every marker plus that with the worst one lost."""
        rows = self._rows[room]
        worst = np.full(len(rows), self.error(chosen) ** 2 - self._left_over)
        for others in sorted(_without_each(chosen), key=self.error)[-_LOSSES_TRIED:]:
            worst = np.maximum(worst, self._variance_with_each(others, rows))
        return int(np.flatnonzero(room)[np.argmin(self._variance_with_each(chosen, rows) + worst)])

    def _covariance(self, chosen: list[int]) -> Floats:
        rows = self._rows[chosen].reshape(-1, len(self._variances))
        return np.linalg.inv(np.eye(rows.shape[1]) + rows.T @ rows)

    def _variance_with_each(self, chosen: list[int], rows: Floats) -> Floats:
        """Return the variance (c,) left after adding each of `rows` (c, 3, k), by Woodbury."""
        covariance = self._covariance(chosen)
        gains = (rows.reshape(-1, len(covariance)) @ covariance).reshape(rows.shape)
        innovation = np.eye(3) + gains @ rows.transpose(0, 2, 1)
        explained = np.linalg.solve(innovation, gains * self._variances @ gains.transpose(0, 2, 1))
        left: Floats = covariance.diagonal() @ self._variances - np.einsum("cii->c", explained)
        return left


def _without_each(chosen: list[int]) -> list[list[int]]:
    return [chosen[:index] + chosen[index + 1 :] for index in range(len(chosen))]


def _room(positions: Floats, chosen: list[int], spacing: float) -> Bools:
    gaps = np.linalg.norm(positions[:, None] - positions[chosen], axis=2)
    return np.asarray((gaps >= spacing).all(axis=1))


def _packed(positions: Floats, spacing: float) -> list[int]:
    """Fit in many sites, by sweeping along their longest extent."""
    along = positions[:, np.ptp(positions, axis=0).argmax()]
    chosen: list[int] = []
    room = np.ones(len(positions), dtype=bool)
    while room.any():
        chosen.append(int(np.where(room, along, np.inf).argmin()))
        room &= _room(positions, chosen[-1:], spacing)
    return chosen
