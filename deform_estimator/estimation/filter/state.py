"""What the filter knows: one vector of unknowns in named blocks, and a Gaussian over it.

The Gaussian is kept in two parts, both as information. `prior` is what holds at all times, such as
the shape prior. `information` and `gradient` are the past evidence alone. So the network can swap
the shape's prior in every frame, and no prior is ever counted twice.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from scipy.linalg import block_diag, lapack

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.mesh import cross
from deform_estimator.core.pose import Pose

# _TURNS @ p is the derivative of p by a rotation vector.
_TURNS = np.cross(np.eye(3)[:, None], np.eye(3)[None]).transpose(2, 0, 1).reshape(9, 3)
_ORIGIN = np.zeros(3)
_VECTORS = "values", "velocity", "activity", "earlier", "rates", "gradient"


def motion_jacobian(levers: Floats) -> Floats:
    """Return the derivative (n, 3, 6) of points at `levers` (n, 3) by a small turn and shift."""
    jacobian = np.empty((len(levers), 3, 6))
    jacobian[:, :, :3] = (levers @ _TURNS.T).reshape(-1, 3, 3)
    jacobian[:, :, 3:] = np.eye(3)
    return jacobian


def wrenches(points: Floats, directions: Floats) -> Floats:
    """Return the slopes (r, 6) of `points` (r, 3) along `directions` by a small turn and shift."""
    return np.concatenate([cross(points, directions).T, directions.T]).T


def adjoint(pose: Pose, pivot: Floats = _ORIGIN) -> Floats:
    """Return the map (6, 6) from a twist about `pivot` to one about the origin after `pose`."""
    turn, mapping = pose.rotation, np.zeros((6, 6))
    mapping[:3, :3] = mapping[3:, 3:] = turn
    mapping[3:, :3] = -(_TURNS @ (turn @ pivot + pose.translation)).reshape(3, 3) @ turn
    return mapping


def twisted(twist: Floats, pivot: Floats = _ORIGIN) -> Pose:
    """Return the motion of a `twist` (6,): a turn about `pivot`, and a shift."""
    turn = cv2.Rodrigues(twist[:3])[0]
    return Pose(turn, pivot - turn @ pivot + twist[3:])


def cholesky(matrix: Floats) -> Floats:
    """Return the lower factor of a positive definite matrix, or raise LinAlgError."""
    factor, failed = lapack.dpotrf(matrix, lower=True)
    if failed:
        raise np.linalg.LinAlgError("the matrix is not positive definite")
    return np.asarray(factor)


@dataclass(frozen=True, eq=False)
class Block:
    """Some of the unknowns. A pose is `anchor` after a small turn about `pivot`, and a shift."""

    span: slice
    anchor: Pose | None = None
    pivot: Floats = field(default_factory=lambda: np.zeros(3))
    bends: Floats | None = None  # (1 + b, k) what it adds to the shape's modes: at 0, and slopes
    fields: Floats | None = None  # (n, 3, b) how it moves the vertices, beside the modes
    held: bool = False  # whether it keeps its values, whatever the evidence


class State:
    """The `values` of the unknowns, their `velocity` a second, and what is known of them."""

    def __init__(self) -> None:
        self.blocks: dict[str, Block] = {}
        self.values: Floats = np.zeros(0)
        self.velocity: Floats = np.zeros(0)
        self.activity: Floats = np.zeros(0)  # the mean square of what `velocity` averages
        self.earlier: Floats = np.zeros(0)  # the values at the last frame
        self.rates: Floats = np.zeros(0)  # one over the seconds since then; zero for what is still
        self.prior: Floats = np.zeros((0, 0))  # about zero
        self.information: Floats = np.zeros((0, 0))
        self.gradient: Floats = np.zeros(0)  # the information times the evidence's mean

    def __getitem__(self, name: str) -> Floats:
        return self.values[self.blocks[name].span]

    @property
    def speeds(self) -> Floats:
        """How fast the shape and the poses have changed since the last frame."""
        return (self.values - self.earlier) * self.rates

    def copy(self) -> "State":
        """Return a state that can be changed on its own."""
        twin = State.__new__(State)
        vars(twin).update({name: part.copy() for name, part in vars(self).items()})
        return twin

    def add(self, name: str, prior: Floats, fields: Floats | None = None) -> None:
        """Add unknowns that are zero at first, with a lasting `prior` information (b, b)."""
        start, count = len(self.values), len(prior)
        self.blocks[name] = Block(slice(start, start + count), fields=fields)
        for part in _VECTORS:
            setattr(self, part, np.append(getattr(self, part), np.zeros(count)))
        self.prior = block_diag(self.prior, prior)
        self.information = np.pad(self.information, (0, count))

    def remove(self, name: str) -> None:
        """Take a block out, if it is there, with all that was learnt through it."""
        if name not in self.blocks:
            return
        self.forget(name)
        gone = self.blocks.pop(name).span
        kept, count = np.delete(np.arange(len(self.values)), gone), gone.stop - gone.start
        for part in _VECTORS:
            setattr(self, part, getattr(self, part)[kept])
        self.prior, self.information = self.prior[kept][:, kept], self.information[kept][:, kept]
        for other, block in self.blocks.items():
            if block.span.start >= gone.stop:
                span = slice(block.span.start - count, block.span.stop - count)
                self.blocks[other] = replace(block, span=span)

    def place(self, name: str, pose: Pose, pivot: Floats, deviations: Floats) -> None:
        """Add or replace a pose, known to `deviations` (6,) in a turn about `pivot` and a shift."""
        if name in self.blocks:
            self.forget(name)
        else:
            self.add(name, np.zeros((6, 6)))
        span = self.blocks[name].span
        self.blocks[name] = Block(span, pose, pivot)
        self.information[span, span] = np.diag(deviations**-2.0)

    def expect(self, name: str, deviation: float) -> None:
        """Believe that each unknown of a block is within `deviation` of its present value."""
        which = self.indices([name])
        self.information[which, which] += deviation**-2
        self.gradient[which] += self.values[which] / deviation**2

    def bind(self, first: str, second: str, deviations: Floats) -> None:
        """Believe that the errors of two blocks cancel, to within `deviations` (b,)."""
        rows = np.zeros((len(deviations), len(self.values)))
        rows[:, self.blocks[first].span] = rows[:, self.blocks[second].span] = np.diag(
            1 / deviations
        )
        self.information = self.information + rows.T @ rows
        self.gradient = self.gradient + rows @ self.values @ rows

    def pose(self, name: str) -> Pose:
        """Return a pose's present value."""
        block = self.blocks[name]
        assert block.anchor is not None
        twist = self.values[block.span]
        return block.anchor @ twisted(twist, block.pivot) if twist.any() else block.anchor

    def move(self, name: str, pose: Pose) -> None:
        """Give a pose another value, at which a fit then starts. The belief stays."""
        block = self.blocks[name]
        assert block.anchor is not None
        step, self.values = block.anchor.inverse() @ pose, self.values.copy()
        turn = cv2.Rodrigues(step.rotation)[0].ravel()
        self.values[block.span] = *turn, *(step.apply(block.pivot) - block.pivot)

    def indices(self, names: Iterable[str]) -> Ints:
        """Return where the blocks' unknowns are."""
        every = np.arange(len(self.values))
        return np.concatenate([every[self.blocks[name].span] for name in names])

    def recentre(self) -> None:
        """Move each pose's anchor to its value, so that its turn stays small."""
        for name, block in self.blocks.items():
            if block.anchor is not None:
                self.blocks[name] = replace(block, anchor=self.pose(name))
                self.gradient -= self.information[:, block.span] @ self.values[block.span]
                self.values[block.span] = 0

    def loosen(self, name: str, deviations: Floats) -> None:
        """Let each unknown of a block change on its own, by its one of the `deviations` (b,)."""
        roots = np.zeros((len(self.values), len(deviations)))
        roots[self.blocks[name].span] = np.diag(deviations)
        self.widen(roots)

    def widen(self, roots: Floats) -> None:
        """Let the unknowns change by `roots` (d, r) times r standard normal numbers."""
        shared = self.information @ roots
        inner = roots.T @ shared
        inner.flat[:: len(inner) + 1] += 1
        unroot = lapack.dtrtri(cholesky(inner), lower=True)[0]
        lost = shared @ unroot.T
        self.gradient = self.gradient - lost @ (unroot @ (self.gradient @ roots))
        self.information = self.information - lost @ lost.T

    def fade(self, kept: Floats) -> None:
        """Let each unknown return towards its prior, keeping the share `kept` (d,) of its value."""
        self.information *= np.outer(kept, kept)
        self.gradient *= kept

    def keep_for_good(self, name: str) -> None:
        """Move the evidence on a block alone, which must be about zero, into its lasting prior."""
        span = self.blocks[name].span
        others = np.delete(np.arange(len(self.values)), span)
        known, shared = self.information[np.ix_(others, others)], self.information[others, span]
        known = known + _faint_prior(known)
        alone = self.information[span, span] - shared.T @ np.linalg.solve(known, shared)
        self.information[span, span] -= alone
        self.prior[span, span] += alone

    def forget(self, name: str) -> None:
        """Drop all evidence on a block, and what was learnt through it."""
        span = self.blocks[name].span
        own = self.information[span, span]
        own = own + self.prior[span, span] + _faint_prior(own)
        through = np.linalg.solve(own, self.information[span]).T
        self.gradient = self.gradient - through @ self.gradient[span]
        self.information = self.information - through @ self.information[span]
        self.information[span] = self.information[:, span] = 0
        self.gradient[span] = self.values[span] = self.velocity[span] = self.activity[span] = 0


def _faint_prior(information: Floats) -> Floats:
    """With no trace of a prior, the inverse of `information` would be that of rounding errors."""
    return np.diag(1e-9 * information.diagonal() + 1e-12)
