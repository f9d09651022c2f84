"""The step of the grips that brings points nearest to their targets, to first order."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import minimize

from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.errors import SteeringError
from deform_estimator.geometry.deformation import Deformation

# The lengths are in sizes of the body.
_ARM = 0.25  # a turn counts as the move that it causes this far from the grip
_STRAIN_COST = 10.0  # a step's RMS strain counts as a move, so that bending is tried before pulling
_EXCESS_COST = 10.0  # what is beyond a limit, as a share of it, counts as a miss
_USED = 0.98  # of each limit, so that the penalty starts before the limit does


@dataclass(frozen=True)
class Limits:
    """The largest equivalent Green `strain` at any vertex, and `force` of any grip in newtons."""

    strain: float = 0.5
    force: float = float("inf")

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not value > 0:
                raise SteeringError(f"the limit on {name} must be positive, not {value:g}")

    def shares(self, strains: Floats, forces: Floats) -> Floats:
        """Return the share of its limit that each of `strains` (n,) and `forces` (g, 3) takes."""
        return np.concatenate([strains / self.strain, np.linalg.norm(forces, axis=1) / self.force])

    def reached(self, strain: float, forces: Floats) -> str:
        """Return the name of the limit that `strain` or `forces` (g, 3) are at, if any."""
        shares = self.shares(np.array([strain]), forces)
        return "" if shares.max() < _USED**2 else "force" if shares.argmax() else "strain"


def excess(share: float) -> float:
    """Return the miss, in sizes of the body, that the largest `share` of a limit counts as."""
    return _EXCESS_COST * max(share - _USED, 0)


class LinearModel:
    """A shape (n, 3) and its grips' forces (g, 3), as linear in a step (k,) of the grips.

    A step is each grip's move and rotation vector, so k = 6 g. `jacobian` is (n, 3, k), and
    `stiffness` is (g, 3, k).
    """

    def __init__(
        self,
        deformation: Deformation,
        size: float,
        shape: tuple[Floats, Floats],
        forces: tuple[Floats, Floats],
    ) -> None:
        self._size, self._averaging = size, deformation.averaging
        (self.vertices, self.jacobian), (self._forces, self._stiffness) = shape, forces
        self._green = deformation.green(self.vertices)
        self._slopes = deformation.green_slopes(self.vertices, self.jacobian)
        self._scales = np.tile(np.repeat([1 / size, _ARM], 3), len(self._forces))
        weights = np.sqrt(deformation.volumes / deformation.volumes.sum())
        strains = (weights[:, None, None] * self._slopes).reshape(-1, len(self._scales))
        self._effort = np.diag(self._scales**2) + _STRAIN_COST**2 * strains.T @ strains

    def length(self, step: Floats) -> float:
        """Return how long a `step` (k,) is, in sizes of the body."""
        return float(np.linalg.norm(self._scales * step))

    def step(
        self,
        misses: Floats,
        jacobian: Floats,
        damping: float,
        longest: float,
        free: Bools | None = None,
        limits: Limits | None = None,
        after: Floats | None = None,
    ) -> Floats:
        """Return the step (k,) that best cancels `misses` (p, 3), whose `jacobian` is (p, 3, k).

        It minimises  mean |miss + J step|^2 + damping^2 effort(step) + excess(step)^2, with
        more damping if it would be over `longest`. Only the `free` (k,) entries move. The limits
        are judged as if the grips had first made the step `after` (k,).
        """
        free = np.ones(len(self._scales), dtype=bool) if free is None else free
        scale = self._size * len(misses) ** 0.5
        slopes = jacobian.reshape(misses.size, -1)[:, free] / scale
        normal, gradient = slopes.T @ slopes, slopes.T @ misses.ravel() / scale
        effort, step = self._effort[np.ix_(free, free)], np.zeros(len(free))
        hessian = normal + damping**2 * effort
        while True:
            step[free] = -np.linalg.solve(normal + damping**2 * effort, gradient)
            if not self.length(step) > longest:
                break
            damping *= 1.5
        origin = np.zeros(len(free)) if after is None else after
        if limits is None or self._shares(limits, origin + step).max() <= _USED:
            return step
        axes = np.diag(longest / self._scales)[:, free]
        own = axes[free]
        found = self._within(limits, origin, axes, own @ hessian @ own, own @ gradient)
        return np.asarray(axes @ found)

    def _shares(self, limits: Limits, step: Floats) -> Floats:
        strains = self._averaging @ np.linalg.norm(self._green + self._slopes @ step, axis=1)
        return limits.shares(strains, self._forces + self._stiffness @ step)

    def _within(
        self, limits: Limits, origin: Floats, axes: Floats, hessian: Floats, gradient: Floats
    ) -> Floats:
        """Return the x (f,) in the unit ball that minimises x'Hx + 2 g'x + excess^2.

        The limits are judged at the step `origin` + `axes` (k, f) @ x. The excess is one more
        unknown, which keeps the problem smooth where a limit is just met.
        """
        scale = np.trace(hessian) + np.linalg.norm(gradient)
        hessian, gradient = block_diag(hessian / scale, 1), np.append(gradient / scale, 0)
        per_excess = scale**0.5 / _EXCESS_COST

        def room(unknowns: Floats) -> Floats:
            x, beyond = unknowns[:-1], per_excess * unknowns[-1]
            return np.append(_USED + beyond - self._shares(limits, origin + axes @ x), 1 - x @ x)

        def room_slopes(unknowns: Floats) -> Floats:
            step = origin + axes @ unknowns[:-1]
            strains = (
                self._averaging @ _norm_slopes(self._green, self._slopes, step) / limits.strain
            )
            forces = _norm_slopes(self._forces, self._stiffness, step) / limits.force
            by_x = -np.vstack([strains @ axes, forces @ axes, 2 * unknowns[:-1]])
            return np.column_stack([by_x, np.append(np.full(len(by_x) - 1, per_excess), 0)])

        found = minimize(
            lambda x: (x @ (hessian @ x / 2 + gradient), hessian @ x + gradient),
            np.zeros(len(gradient)),
            jac=True,
            method="SLSQP",
            constraints={"type": "ineq", "fun": room, "jac": room_slopes},
            options={"maxiter": 40},
        )
        return np.asarray(found.x[:-1] / max(1.0, np.linalg.norm(found.x[:-1])))


def _norm_slopes(values: Floats, slopes: Floats, step: Floats) -> Floats:
    """Return the derivatives (b, k) of the norms of `values` (b, m) + `slopes` (b, m, k) @ step."""
    moved = values + slopes @ step
    units = moved / np.maximum(np.linalg.norm(moved, axis=1, keepdims=True), 1e-300)
    return np.asarray((units[:, None] @ slopes)[:, 0])
