"""What happens to the object and its grippers in time, in a frame that stands still."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import PchipInterpolator
from scipy.spatial.transform import Rotation

from deform_estimator.core.arrays import Floats
from deform_estimator.core.mesh import TetMesh
from deform_estimator.core.observation import Jaws
from deform_estimator.core.pose import Pose


def ease(fraction: float, cruise: float = 0.0) -> float:
    """Rise from 0 to 1 as `fraction` does, with no speed at either end.

    The speed is constant for the share `cruise` of the time, in the middle.
    """
    clipped, ramps = min(max(fraction, 0.0), 1.0), 1 - cruise
    cruised = min(max(clipped - ramps / 2, 0.0), cruise)
    ramped = (clipped - cruised) / ramps
    return (ramps * ramped**2 * (3 - 2 * ramped) + 1.5 * cruised) / (ramps + 1.5 * cruise)


def rigid_motion(shift: ArrayLike, turn: ArrayLike = (0, 0, 0)) -> Pose:
    """Return a turn by a rotation vector (3,) about the origin, followed by a `shift` (3,)."""
    return Pose(Rotation.from_rotvec(np.array(turn, float)).as_matrix(), np.array(shift, float))


@dataclass(frozen=True, eq=False)
class Moment:
    """The object's `vertices` (n, 3), and the grippers that hold it or are on their way."""

    vertices: Floats
    grippers: tuple[Jaws, ...] = ()

    def moved(self, by: Pose) -> "Moment":
        """Return everything after a rigid motion, or in another frame."""
        return Moment(by.apply(self.vertices), tuple(jaws.moved(by) for jaws in self.grippers))


class Motion(ABC):
    """The truth that a mock stream films. Its `mesh` may be finer than the model's.

    A clamp stands still in its frame.
    """

    mesh: TetMesh
    down: Floats  # (3,) the direction of gravity
    extremes: Floats  # (k, n, 3) shapes that the camera must have in view
    period: float  # the seconds after which it repeats
    lies: bool = False  # whether the object starts on a table

    @abstractmethod
    def at(self, time: float) -> Moment:
        """Return the state `time` seconds after the start."""


@dataclass(frozen=True, eq=False)
class Move:
    """A smooth passage through `moments`, which starts and ends standing still."""

    seconds: float
    moments: Sequence[Moment]
    cruise: float = 0.0  # the share of the time that is spent at top speed

    def backward(self) -> "Move":
        """Return the move that undoes this one."""
        return replace(self, moments=self.moments[::-1])

    def at(self, time: float) -> Moment:
        """Return the state `time` seconds into the move."""
        if len(self.moments) == 1:
            return self.moments[0]
        numbers = self._curve(ease(time / self.seconds, self.cruise))
        size = self.moments[0].vertices.size
        grippers = tuple(
            Jaws(jaws.name, Pose(Rotation.from_quat(row[4:]).as_matrix(), row[:3]), float(row[3]))
            for jaws, row in zip(
                self.moments[0].grippers, numbers[size:].reshape(-1, 8), strict=True
            )
        )
        return Moment(numbers[:size].reshape(-1, 3), grippers)

    @cached_property
    def _curve(self) -> PchipInterpolator:
        """Join the moments by a curve that is travelled evenly from 0 to 1."""
        shapes = np.array([moment.vertices.ravel() for moment in self.moments])
        rows = [
            [*g.pose.translation, g.opening, *Rotation.from_matrix(g.pose.rotation).as_quat()]
            for moment in self.moments
            for g in moment.grippers
        ]
        grippers = np.reshape(rows, (len(shapes), len(self.moments[0].grippers), 8))
        for before, after in zip(grippers[:-1, :, 4:], grippers[1:, :, 4:], strict=True):
            after[(before * after).sum(axis=1) < 0] *= -1  # the same rotation, by the short way
        steps = np.linalg.norm(np.diff(shapes, axis=0), axis=1) + 1e-9
        steps += np.linalg.norm(np.diff(grippers[..., :4], axis=0), axis=2).sum(axis=1)
        numbers = np.hstack([shapes, grippers.reshape(len(shapes), -1)])
        return PchipInterpolator(np.append(0.0, np.cumsum(steps) / steps.sum()), numbers)


class Script(Motion):
    """Plays `moves` one after the other, for ever."""

    def __init__(
        self, mesh: TetMesh, moves: Sequence[Move], down: Floats, lies: bool = False
    ) -> None:
        self.mesh, self.moves, self.down, self.lies = mesh, moves, down, lies
        self._starts = np.cumsum([0.0, *(move.seconds for move in moves)])
        self.period = float(self._starts[-1])
        keys = [move.moments[i] for move in moves for i in (0, len(move.moments) // 2, -1)]
        self.extremes = np.array([moment.vertices for moment in dict.fromkeys(keys)])

    def at(self, time: float) -> Moment:
        time = max(time, 0.0) % self.period
        number = int(self._starts.searchsorted(time, "right")) - 1
        return self.moves[number].at(time - self._starts[number])
