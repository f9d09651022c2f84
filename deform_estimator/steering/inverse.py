"""The step of the grips that brings points nearest to their targets, to first order."""

from dataclasses import dataclass, replace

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
_DRAWN_BACK = 0.0002  # metres by which a step must undo a broken bound
_ROOM_UNIT = 0.01  # metres that the solver weighs like a whole limit on force
_TOLERANCE = 1e-4  # of those units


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


@dataclass(frozen=True, eq=False)
class Bounds:
    """What no step (k,) may break, whatever the goal:

        rows @ step >= -room,    |forces + stiffness @ step| <= 1

    `rows` is (b, k) and `room` (b,) in metres. `forces` (g, 3) and `stiffness` (g, 3, k) are in
    shares of the limit. Where a bound is broken already, the step draws back a little.
    """

    rows: Floats
    room: Floats
    forces: Floats
    stiffness: Floats

    @property
    def at_full_force(self) -> bool:
        """Whether a force is at its limit."""
        return bool((np.linalg.norm(self.forces, axis=1) > _USED**2).any())

    def within_reach(self, axes: Floats) -> "Bounds":
        """Return those bounds that a step `axes` (k, f) @ x can meet, for x in the unit ball."""
        reach = np.linalg.norm(self.rows @ axes, axis=1)
        near = reach > np.maximum(self.room, 10 * _DRAWN_BACK)
        return replace(self, rows=self.rows[near], room=self.room[near])

    def slack(self, step: Floats, drawing_back: bool = True) -> Floats:
        """Return what is left (b + g,) of each bound after `step`; negative where it is broken."""
        shares = np.linalg.norm(self.forces, axis=1) - drawing_back * (1 - _USED)
        after = np.linalg.norm(self.forces + self.stiffness @ step, axis=1)
        room = np.maximum(self.room, -_DRAWN_BACK * drawing_back) + self.rows @ step
        return np.concatenate([room / _ROOM_UNIT, np.maximum(_USED, shares) - after])

    def slack_slopes(self, step: Floats) -> Floats:
        """Return the derivatives (b + g, k) of `slack`."""
        return np.vstack([self.rows / _ROOM_UNIT, -_norm_slopes(self.forces, self.stiffness, step)])

    def kept(self, step: Floats) -> Floats:
        """Return `step`, halved until it breaks no bound further, should its solver have failed."""
        while self.slack(step, drawing_back=False).min(initial=0) < -_TOLERANCE:
            step = step / 2
        return step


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
        (self.vertices, self.jacobian), (self.forces, self.stiffness) = shape, forces
        self._green = deformation.green(self.vertices)
        self._slopes = deformation.green_slopes(self.vertices, self.jacobian)
        self._scales = np.tile(np.repeat([1 / size, _ARM], 3), len(self.forces))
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
        bounds: Bounds | None = None,
    ) -> Floats:
        """Return the step (k,) that best cancels `misses` (p, 3), whose `jacobian` is (p, 3, k).

        It minimises  mean |miss + J step|^2 + damping^2 effort(step) + excess(step)^2, with
        more damping if it would be over `longest`. Only the `free` (k,) entries move. The limits
        are judged as if the grips had first made the step `after` (k,). The `bounds` are hard.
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
        axes = np.diag(longest / self._scales)[:, free]
        bounds = bounds and bounds.within_reach(axes)
        clear = bounds is None or bounds.slack(step).min(initial=0) >= 0
        if limits is None or (clear and self._shares(limits, origin + step).max() <= _USED):
            return step
        if bounds is not None:
            # The curvature that Gauss-Newton omits grows with the miss, which stays large at a
            # bound. Without it the grips swing along the bound, and break it to second order.
            hessian += rms(misses) / (_ARM * self._size) * np.diag(self._scales[free] ** 2)
        own = axes[free]
        step = axes @ self._within(
            limits, bounds, origin, axes, own @ hessian @ own, own @ gradient
        )
        return bounds.kept(step) if bounds else step

    def reached(self, limits: Limits, step: Floats) -> str:
        """Return the name of the limit that the shape is at after `step` (k,), if any."""
        return limits.reached(self._strains(step).max(), self.forces + self.stiffness @ step)

    def _strains(self, step: Floats) -> Floats:
        entries = self._green + self._slopes @ step
        return np.asarray(self._averaging @ np.linalg.norm(entries, axis=1))

    def _shares(self, limits: Limits, step: Floats) -> Floats:
        return limits.shares(self._strains(step), self.forces + self.stiffness @ step)

    def _within(
        self,
        limits: Limits,
        bounds: Bounds | None,
        origin: Floats,
        axes: Floats,
        hessian: Floats,
        gradient: Floats,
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
            forces = _norm_slopes(self.forces, self.stiffness, step) / limits.force
            by_x = -np.vstack([strains @ axes, forces @ axes, 2 * unknowns[:-1]])
            return np.column_stack([by_x, np.append(np.full(len(by_x) - 1, per_excess), 0)])

        constraints = [{"type": "ineq", "fun": room, "jac": room_slopes}]
        if bounds and len(bounds.slack(origin)):
            wide = np.column_stack([axes, np.zeros(len(axes))])
            slack, slopes = bounds.slack, bounds.slack_slopes
            hard = {"fun": lambda x: slack(wide @ x), "jac": lambda x: slopes(wide @ x) @ wide}
            constraints.append({"type": "ineq", **hard})
        found = minimize(
            lambda x: (x @ (hessian @ x / 2 + gradient), hessian @ x + gradient),
            np.zeros(len(gradient)),
            jac=True,
            method="SLSQP",
            constraints=constraints,
            options={"maxiter": 40},
        )
        return np.asarray(found.x[:-1] / max(1.0, np.linalg.norm(found.x[:-1])))


def step_length(steps: Floats, size: float) -> float:
    """Return the length of the longest of the grips' `steps` (g, 6), in sizes of the body."""
    return float(np.linalg.norm(steps * np.repeat([1 / size, _ARM], 3), axis=1).max())


def rms(misses: Floats) -> float:
    """Return the root mean square length of `misses` (p, 3)."""
    return float(np.linalg.norm(misses) / len(misses) ** 0.5)


def _norm_slopes(values: Floats, slopes: Floats, step: Floats) -> Floats:
    """Return the derivatives (b, k) of the norms of `values` (b, m) + `slopes` (b, m, k) @ step."""
    moved = values + slopes @ step
    units = moved / np.maximum(np.linalg.norm(moved, axis=1, keepdims=True), 1e-300)
    return np.asarray((units[:, None] @ slopes)[:, 0])
