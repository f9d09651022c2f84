"""Whether the robot may move. Nothing else decides that, in the node or in Python.

any state --enable--> WAITING <--> STEERING <--> PAUSED
any of these three --a stop, or a long pause--> STOPPED, which only `enable` leaves
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
from scipy.spatial.transform import Rotation

from deform_estimator.core.arrays import Floats
from deform_estimator.core.pose import Pose
from deform_estimator.errors import DeformError, SteeringError
from deform_estimator.steering.inverse import rms
from deform_estimator.steering.patch import finite

SHORT_GAP = 1.0  # seconds of a pause, after which the robot does not go on by itself
SAME_OPENING = 0.004  # metres by which jaws may yield or tighten on what they hold
_MOST_MISSED = 30  # updates in one pause: a camera's second, also where a simulation runs fast
_SHUT = 0.0005  # metres between pads that hold nothing
_REACTION = 0.1  # seconds from a zero twist to a robot that stands
_OVERLOAD = 1.1  # of the limit on force, at which the steps aim to stay
_ARM = 0.06  # metres: a turn counts as the move that it causes this far from the pads
_STRETCH, _LEAST_PROGRESS = 0.025, 0.001  # metres of motion, and by how much it must near the goal
_PATIENCE = 2.0  # seconds of commands, over which the robot must be seen to move
_LEAST_COMMAND, _LEAST_OBEYED = 0.005, 0.05  # metres, and the share of them
_LONGEST_COMMAND = 0.05  # seconds for which one twist is taken to act


class State(StrEnum):
    """What the servo is doing. It moves only while `steering`."""

    DISABLED = "disabled"
    WAITING = "waiting"  # for a goal that it can take
    STEERING = "steering"
    PAUSED = "paused"  # by a short gap in what it is told
    STOPPED = "stopped"  # until it is enabled again


class GoalError(SteeringError):
    """The goal is refused. Another may follow."""


class UnsafeError(SteeringError):
    """The robot must stand until its user enables it again."""


class GraspError(UnsafeError):
    """A gripper no longer holds what it held."""


@dataclass(frozen=True)
class ServoSettings:
    """How fast and how far the servo may move, and what makes it stop."""

    gain: float = 2.5  # 1/s: the rate at which the miss decays
    speed: float = 0.05  # m/s of a gripper's origin, and of the link that its twist is for
    turn_rate: float = 0.5  # rad/s; zero keeps the grippers from turning
    timeout: float = 0.25  # seconds after which an estimate or a gripper's pose is stale
    slip: float = 0.02  # metres that a gripper may drift from the material that it holds
    max_travel: float = 0.2  # metres from where a gripper was when the servo was enabled
    max_turn: float = 1.5  # radians, the same
    clearance: float = 0.008  # metres that a gripper keeps from the table and the other gripper

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not (0 < value < np.inf or (value == 0 and name == "turn_rate")):
                raise SteeringError(f"the servo's {name} must be positive, not {value:g}")


@dataclass(frozen=True, eq=False)
class Command:
    """Each gripper's `twists` (g, 6): the velocity of its origin or link, then its angular one.

    If the servo stands still, the twists are zero, `miss` is NaN, and `halted` tells why.
    """

    twists: Floats
    miss: float = float("nan")  # the RMS distance from the goal
    halted: str = ""
    state: State = State.STEERING
    limit: str = ""  # what keeps it from the goal: "table", "gripper", "force" or "strain"


class Supervisor:
    """Lets a plan's command for `count` grippers through, or sends zeros and says why.

    The plan calls the `require_` methods with what it learns. `clock` is a steady one.
    """

    def __init__(
        self, count: int, settings: ServoSettings, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._count, self._settings, self._clock = count, settings, clock
        self.disable()

    @property
    def enabled(self) -> bool:
        """Whether the robot may move without a further word from its user."""
        return self.state not in (State.DISABLED, State.STOPPED)

    def enable(self) -> None:
        """Start afresh: travel, turn and the jaws' openings count from the next reading."""
        self.state, self.reason = State.WAITING, "there is no goal"
        self._openings: Floats | None = None
        self._start: Sequence[Pose] | None = None
        self._progress: _Progress | None = None
        self._obedience: _Obedience | None = None
        self._sent: Floats = np.zeros((self._count, 2, 3))
        self._decided: float | None = None  # when the last decision was made
        self._pause = 0.0, 0  # when the present one began, and its updates

    def disable(self) -> None:
        """Stand still."""
        self.state, self.reason = State.DISABLED, "the servo is not enabled"

    def stop(self, cause: str) -> None:
        """Stand still until `enable`. The first cause is kept."""
        if self.enabled:
            self.state, self.reason = State.STOPPED, f"{cause}; enable steering again"

    def decide(self, plan: Callable[[], Command]) -> Command:
        """Return the command of `plan`, unless it raises an error or may not run."""
        command = Command(np.zeros((self._count, 6)))
        if self.enabled:
            self._watch_the_clock()
        if self.enabled:
            try:
                command, self.state, self.reason = plan(), State.STEERING, ""
            except GoalError as error:
                self.state, self.reason = State.WAITING, str(error)
            except UnsafeError as error:
                self.stop(str(error))
            except DeformError as error:
                self._wait(str(error))
            except Exception:
                self.stop("the servo has failed")
                raise
            self._sent, self._decided = command.twists.reshape(-1, 2, 3), self._clock()
        return replace(command, halted=self.reason, state=self.state)

    def interrupt(self, error: Exception) -> Command:
        """Decide as for a plan that raises `error`."""

        def plan() -> Command:
            raise error

        return self.decide(plan)

    def require_fresh(self, age: float, what: str = "the estimate or a gripper's pose") -> None:
        """Pause for something that is `age` seconds old, and stop if that is no short gap."""
        if not abs(age) <= self._settings.timeout:
            kind = UnsafeError if abs(age) > self._settings.timeout + SHORT_GAP else SteeringError
            raise kind(f"{what} is stale: {age:.2f} s old")

    def require_held(self, openings: Floats) -> None:
        """Stop unless the `openings` (g,) are as they were."""
        finite(openings, openings.shape, "a gripper's opening")
        self._openings = openings if self._openings is None else self._openings
        for number, (now, then) in enumerate(zip(openings, self._openings, strict=True), 1):
            if now > then + SAME_OPENING:
                raise GraspError(f"gripper {number} has let go")
            if now < max(then - SAME_OPENING, then / 2) or now < _SHUT:
                raise GraspError(
                    f"the jaws of gripper {number} have shut to {1e3 * now:.0f} mm, as when the "
                    "object has popped out"
                )

    def require_force(self, forces: Floats, limit: float, source: str) -> None:
        """Stop if any of `forces` (g,) is well over the `limit`, which steps should prevent."""
        if forces.max() > _OVERLOAD * limit:
            raise UnsafeError(
                f"{source} puts {forces.max():.0f} N on gripper {forces.argmax() + 1}, over the "
                f"limit of {limit:g} N. Ease the load or grasp anew"
            )

    def require_bounded(self, grippers: Sequence[Pose], age: float) -> None:
        """Stop before `grippers`, as they were `age` ago, can travel or turn too far."""
        self._start = self._start or grippers
        reach = np.linalg.norm(motions(self._start, grippers), axis=2)
        reach += np.linalg.norm(self._sent, axis=2) * (abs(age) + _REACTION)
        (travel, turn), settings = reach.max(axis=0), self._settings
        if travel > settings.max_travel:
            raise UnsafeError(f"a gripper has come to its max_travel of {settings.max_travel:g} m")
        if turn > settings.max_turn:
            raise UnsafeError(f"a gripper has come to its max_turn of {settings.max_turn:g} rad")

    def require_obeyed(self, grippers: Sequence[Pose]) -> None:
        """Stop if `grippers` have stood through the last seconds of commands."""
        watch = self._obedience = self._obedience or _Obedience(grippers, 0 * self._sent)
        if watch.seconds < _PATIENCE:
            return
        self._obedience = None
        asked, made = _lengths(watch.commanded), _lengths(motions(watch.start, grippers))
        for index in np.flatnonzero((asked > _LEAST_COMMAND) & (made < _LEAST_OBEYED * asked)):
            raise UnsafeError(
                f"gripper {index + 1} is commanded but not moving. MoveIt Servo halts at a "
                "collision object, a singularity or a joint's limit, and until it is switched to "
                "twists"
            )

    def require_progress(self, grippers: Sequence[Pose], points: Floats, targets: Floats) -> None:
        """Refuse far `targets` (p, 3). Stop if motion does not bring `points` (p, 3) nearer."""
        misses = np.linalg.norm(points - targets, axis=1)
        if misses.max() > self._settings.max_travel:
            raise GoalError(
                f"the goal is too far: {misses.max():.3g} m away, and max_travel is "
                f"{self._settings.max_travel:g} m. Is it in metres, and in the right frame?"
            )
        watch = self._progress
        if watch is None or watch.points.shape != points.shape:
            watch = self._progress = _Progress(grippers, points)
        # Each update's gain counts against the goal of that update, so the goal may move.
        watch.gained += rms(watch.points - targets) - rms(points - targets)
        watch.points = points
        if _lengths(motions(watch.start, grippers)).max() > _STRETCH:
            self._progress = None
            if watch.gained < _LEAST_PROGRESS:
                raise UnsafeError(
                    "the motion brings no progress: the goal is out of reach, or the object pivots "
                    "or slides between the pads"
                )

    def forget_progress(self) -> None:
        """Start counting anew, since the goal is now about other points."""
        self._progress = None

    def _watch_the_clock(self) -> None:
        if self._decided is None:
            return
        silent = self._clock() - self._decided
        if silent > self._settings.timeout + SHORT_GAP:
            self.stop(f"the servo had no update for {silent:.1f} s")
        if self._obedience is not None:
            self._obedience.commanded += self._sent * min(silent, _LONGEST_COMMAND)
            self._obedience.seconds += min(silent, _LONGEST_COMMAND)

    def _wait(self, cause: str) -> None:
        began, missed = self._pause if self.state == State.PAUSED else (self._clock(), 0)
        self.state, self.reason, self._pause = State.PAUSED, cause, (began, missed + 1)
        if self._clock() - began > SHORT_GAP or missed >= _MOST_MISSED:
            self.stop(cause)


@dataclass(eq=False)
class _Progress:
    start: Sequence[Pose]
    points: Floats  # (p, 3) at the last update
    gained: float = 0.0


@dataclass(eq=False)
class _Obedience:
    start: Sequence[Pose]
    commanded: Floats  # (g, 2, 3) the integral of the twists
    seconds: float = 0.0


def motions(before: Sequence[Pose], after: Sequence[Pose]) -> Floats:
    """Return each gripper's move and rotation vector (g, 2, 3), in the frame of the poses."""
    pairs = list(zip(before, after, strict=True))
    turns = Rotation.from_matrix([now.rotation @ then.rotation.T for then, now in pairs])
    moves = [now.translation - then.translation for then, now in pairs]
    return np.stack([moves, turns.as_rotvec()], axis=1)


def _lengths(steps: Floats) -> Floats:
    """Return the length (g,) of each move and turn (g, 2, 3)."""
    return np.asarray(np.linalg.norm(steps * [[1], [_ARM]], axis=(1, 2)))
