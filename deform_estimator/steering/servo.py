"""The closed loop: each estimate gives the grippers a velocity towards the goal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.estimate import Estimate
from deform_estimator.core.pose import Pose
from deform_estimator.errors import DeformError, SolverError, SteeringError
from deform_estimator.geometry.embedding import Embedding
from deform_estimator.steering.inverse import Limits
from deform_estimator.steering.patch import finite, require_usable
from deform_estimator.steering.predictor import Goal, Predictor, Solution, carried, rms

# The lengths are in sizes of the body.
_DAMPING = 0.01  # a motion that moves the goal's points less than this for its effort is slowed
_LONGEST_STEP = 0.1
_LOOK_AHEAD = 0.04  # for buckling, which the real object may meet sooner than the FEM
_SWERVE = 0.2  # of that; a body that only bends strays a tenth as far from its first-order model
_FOLLOWING = 0.5  # of the way to each estimate that the FEM's shape goes, which halves its noise


@dataclass(frozen=True)
class ServoSettings:
    """How fast the servo may move, and what makes it stop."""

    gain: float = 2.5  # 1/s: the rate at which the miss decays
    speed: float = 0.05  # m/s of a gripper's origin
    turn_rate: float = 0.5  # rad/s; zero keeps the grippers from turning
    timeout: float = 0.25  # seconds after which an estimate or a gripper's pose is stale
    slip: float = 0.02  # metres that a gripper may drift from the material that it holds

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not (0 < value < np.inf or (value == 0 and name == "turn_rate")):
                raise SteeringError(f"the servo's {name} must be positive, not {value:g}")


@dataclass(frozen=True, eq=False)
class Command:
    """Each gripper's `twists` (g, 6): its origin's velocity, then its angular velocity.

    If the servo stands still, the twists are zero, `miss` is NaN, and `halted` tells why.
    """

    twists: Floats
    miss: float = float("nan")  # the RMS distance from the goal
    halted: str = ""


class Servo:
    """Steers the object of `predictor` to a goal, once it is `enabled`.

    The estimate says how far the goal is, so an error in the model or in the hand-eye
    calibration only slows the loop. A FEM shape follows the estimates, and gives the Jacobian, the
    strain, the forces and a warning of buckling.
    """

    def __init__(
        self,
        predictor: Predictor,
        settings: ServoSettings | None = None,
        limits: Limits | None = None,
        moving: Sequence[bool] | None = None,
    ) -> None:
        self.enabled = False
        self.predictor, self.settings = predictor, settings or ServoSettings()
        self._limits = limits or Limits()
        self._free = predictor.freedoms(moving, self.settings.turn_rate > 0)
        self._held = predictor.tie([patch.point for patch in predictor.patches])
        self._tied: tuple[Floats | None, Embedding] = (None, predictor.tie(None))
        self._smoothed: Floats | None = None  # the recent estimates' vertices
        self._probe: tuple[Solution | None, Floats, bool] = None, np.zeros(0), False

    def update(
        self, estimate: Estimate, pose: Pose, grippers: Sequence[Pose], goal: Goal, age: float
    ) -> Command:
        """Return the twists, in the frame of the object's `pose`, the `grippers` and the `goal`.

        `age` is the seconds since the oldest of these was measured.
        """
        try:
            if not self.enabled:
                raise SteeringError("the servo is not enabled")
            require_usable(self.predictor.model, estimate)
            if not abs(age) <= self.settings.timeout:
                raise SteeringError(f"the estimate or a gripper's pose is stale: {age:.2f} s old")
            # A loop with a delay overshoots once its gain is above 1 / (e delay).
            gain = self.settings.gain / max(1.0, math.e * age * self.settings.gain)
            return self._command(estimate, pose, grippers, goal, gain)
        except DeformError as error:
            self._smoothed = None
            return Command(np.zeros((len(self.predictor.patches), 6)), halted=str(error))

    def _command(
        self, estimate: Estimate, pose: Pose, grippers: Sequence[Pose], goal: Goal, gain: float
    ) -> Command:
        settings, count, ties = self.settings, len(self.predictor.patches), self._ties(goal)
        finite(np.column_stack([pose.rotation, pose.translation]), (3, 4), "the object's pose")
        origins = finite([each.translation for each in grippers], (count, 3), "the grippers' poses")
        targets = finite(goal.targets, (len(ties.indices), 3), "the goal")
        shape = self.predictor.interpolation.apply(estimate.vertices)
        drift = np.linalg.norm(origins - pose.apply(self._held.apply(shape)), axis=1)
        if drift.max() > settings.slip:
            raise SteeringError(
                f"gripper {drift.argmax() + 1} is {1e3 * drift.max():.0f} mm from the place that "
                "it held: it has slipped or let go"
            )
        twin, since, detail = self._follow(estimate.vertices)
        linear = self.predictor.linearise(twin)
        misses = ties.apply(shape + detail) - pose.inverse().apply(targets)
        jacobian = carried(ties, linear.jacobian)
        step = linear.step(
            misses, jacobian, _DAMPING, _LONGEST_STEP, self._free, self._limits, since
        )
        if self._buckles(twin, since, finite(step, step.shape, "the grips' step")):
            raise SteeringError("a further move towards the goal would buckle the object")
        twists = pose.rotate(gain * step.reshape(count, 2, 3))
        fastest = np.linalg.norm(twists, axis=2).max(axis=0)
        over = max(1, fastest[0] / settings.speed, fastest[1] / (settings.turn_rate or np.inf))
        return Command(twists.reshape(count, 6) / over, rms(misses))

    def _ties(self, goal: Goal) -> Embedding:
        points = None if goal.points is None else np.array(goal.points, dtype=float)
        if not np.array_equal(np.asarray(points), np.asarray(self._tied[0])):
            self._tied = points, self.predictor.tie(points)
        return self._tied[1]

    def _follow(self, vertices: Floats) -> tuple[Solution, Floats, Floats]:
        """Return an equilibrium near the estimates, and the grips' step (6 g,) from it to them.

        Also return the FEM's detail (m, 3) at the rims of the grips, which `vertices` (n, 3) lack.
        """
        predictor, earlier = self.predictor, vertices if self._smoothed is None else self._smoothed
        self._smoothed = earlier + _FOLLOWING * (vertices - earlier)
        twin, since = predictor.follow(self._smoothed)
        linear = predictor.linearise(twin)
        shape = linear.vertices + linear.jacobian @ since
        return twin, since, shape - predictor.interpolation.apply(shape[: len(vertices)])

    def _buckles(self, twin: Solution, since: Floats, step: Floats) -> bool:
        """Tell whether the FEM fails, or swerves from its first-order model, a little along `step`.

        A yes stands until the way turns by a right angle, so that noise cannot creep past it.
        """
        predictor, linear = self.predictor, self.predictor.linearise(twin)
        if linear.length(step) < _LOOK_AHEAD / 2:
            return False
        ahead, (asked, way, buckles) = step * _LOOK_AHEAD / linear.length(step), self._probe
        if (asked is twin or buckles) and linear.length(ahead - way) < 2**0.5 * _LOOK_AHEAD:
            return buckles
        try:
            shape = predictor.vertices(predictor.moved(twin, since + ahead, _LOOK_AHEAD / 100))
            swerve = rms(shape - linear.vertices - linear.jacobian @ (since + ahead))
        except SolverError:
            swerve = np.inf
        self._probe = twin, ahead, swerve > _SWERVE * _LOOK_AHEAD * predictor.model.body.mesh.size
        return self._probe[2]
