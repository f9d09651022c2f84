"""The closed loop: each estimate gives the grippers a velocity towards the goal."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy

import numpy as np
from numpy.typing import ArrayLike

from deform_estimator.core.arrays import Floats
from deform_estimator.core.estimate import Estimate
from deform_estimator.core.gripper import Gripper
from deform_estimator.core.loading import Support
from deform_estimator.core.mesh import normalised
from deform_estimator.core.observation import Jaws
from deform_estimator.core.pose import Pose
from deform_estimator.errors import SolverError, SteeringError
from deform_estimator.geometry.embedding import Embedding
from deform_estimator.steering.inverse import Bounds, Limits, rms
from deform_estimator.steering.obstacles import Obstacles
from deform_estimator.steering.patch import finite, require_usable
from deform_estimator.steering.predictor import Goal, Predictor, Solution, carried
from deform_estimator.steering.supervisor import (
    Command,
    GoalError,
    GraspError,
    ServoSettings,
    State,
    Supervisor,
    motions,
)

__all__ = ["ON_A_ROBOT", "Command", "Servo", "ServoSettings", "State", "lies_on"]

ON_A_ROBOT = Limits(strain=0.3, force=50.0)  # unless others are given

# The lengths are in sizes of the body.
_DAMPING = 0.01  # a motion that moves the goal's points less than this for its effort is slowed
_LONGEST_STEP = 0.1
_LINEAR_RANGE = 0.01  # the robot's travel after which its force is solved for again
_LOOK_AHEAD = 0.04  # for buckling, which the real object may meet sooner than the FEM
_SWERVE = 0.2  # of that; a body that only bends strays a tenth as far from its first-order model
_FOLLOWING = 0.5  # of the way to each estimate that the FEM's shape goes, which halves its noise
_FAINTEST = 0.05  # of the limit: a smaller force tells nothing of how stiff the object really is
_LYING = 0.005  # metres above the table, within which a camera cannot tell a gap
_LOOSE = 0.008  # metres by which the estimate may be narrower than the jaws that hold the object
_TOUCHING = 0.001  # metres of room, within which an obstacle is what holds the servo back


class Servo:
    """Steers the object of `predictor` to a goal, once it is `enabled`.

    The estimate says how far the goal is, so an error in the model or in the hand-eye
    calibration only slows the loop. A FEM shape follows the estimates, and gives the Jacobian, the
    strain, the forces and a warning of buckling.

    `gripper` is the size of the grippers. `links` (g, 3) are the points, each in its gripper's
    frame, that the robot turns about; the twists are for those. `clock` is a steady one.
    """

    def __init__(
        self,
        predictor: Predictor,
        settings: ServoSettings | None = None,
        limits: Limits | None = None,
        moving: Sequence[bool] | None = None,
        *,
        gripper: Gripper | None = None,
        links: ArrayLike | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        count = len(predictor.patches)
        self.predictor, self.settings = predictor, settings or ServoSettings()
        self.supervisor = Supervisor(count, self.settings, clock)
        self._limits, self._gripper = limits or ON_A_ROBOT, gripper or Gripper()
        self._links = np.zeros((count, 3)) if links is None else finite(links, (count, 3), "links")
        self._free = predictor.freedoms(moving, self.settings.turn_rate > 0)
        self._held = predictor.tie([patch.point for patch in predictor.patches])
        self._pinches = {
            index: predictor.tie(patch.pads)
            for index, patch in enumerate(predictor.patches)
            if len(patch.pads) == 2 and patch.radius
        }
        self._tied: tuple[Floats | None, Embedding] = (None, predictor.tie(None))
        self._smoothed: Floats | None = None  # the recent estimates' vertices
        self._probe: tuple[Solution | None, Floats, bool] = None, np.zeros(0), False
        self._travel: _Travel | None = None

    @property
    def enabled(self) -> bool:
        """Whether the servo may move. A stop clears it, and only its user sets it again."""
        return self.supervisor.enabled

    @enabled.setter
    def enabled(self, wish: bool) -> None:
        if not wish:
            self.supervisor.disable()
        elif not self.enabled:
            self.supervisor.enable()
            self._closed = False
            self._obstacles = Obstacles(self._gripper, self.settings.clearance)

    @property
    def grasped(self) -> bool:
        """Whether travel is counted from a grasp, which lasts until a gripper lets go or slips."""
        return self._travel is not None

    def grasp(self, estimate: Estimate, pose: Pose, grippers: Sequence[Pose | Jaws]) -> None:
        """Count the robot's travel, for the force, from here. Else the first update is taken."""
        require_usable(self.predictor.model, estimate)
        poses = [jaws.pose for jaws in self._jaws(grippers)]
        self._require_closed(self.predictor.interpolation.apply(estimate.vertices), grippers)
        grasped = self.predictor.follow(estimate.vertices)[0]
        self._travel = _Travel(self.predictor, grasped, deepcopy(pose), poses)

    def update(
        self,
        estimate: Estimate,
        pose: Pose,
        grippers: Sequence[Pose | Jaws],
        goal: Goal | None,
        age: float,
        *,
        table: Support | None = None,
        forces: ArrayLike | None = None,
    ) -> Command:
        """Return the twists, in the frame of the object's `pose`, the `grippers` and the `goal`.

        That frame stands still, and holds the `table` too. `forces` (g,) are the sizes of those
        that are measured at the wrists, zero without a sensor. `age` is the seconds since the
        oldest of all these was measured.
        """

        def plan() -> Command:
            try:
                return self._plan(estimate, pose, grippers, goal, age, table, forces)
            except GraspError:
                self._travel = None
                raise

        command = self.supervisor.decide(plan)
        if command.halted:
            self._smoothed = None
        return command

    def _plan(
        self,
        estimate: Estimate,
        pose: Pose,
        grippers: Sequence[Pose | Jaws],
        goal: Goal | None,
        age: float,
        table: Support | None,
        forces: ArrayLike | None,
    ) -> Command:
        supervisor, count = self.supervisor, len(self.predictor.patches)
        jaws = self._jaws(grippers)
        poses = [each.pose for each in jaws]
        supervisor.require_held(np.array([each.opening for each in jaws]))
        measured = np.zeros(count) if forces is None else abs(finite(forces, (count,), "a force"))
        supervisor.require_force(measured, self._limits.force, "the measured wrench")
        require_usable(self.predictor.model, estimate)
        supervisor.require_fresh(age)
        if not pose.is_rigid:
            raise SteeringError("the object's pose is not finite, or no rotation")
        supervisor.require_bounded(poses, age)
        supervisor.require_obeyed(poses)
        shape = self.predictor.interpolation.apply(estimate.vertices)
        self._require_no_slip(pose.apply(self._held.apply(shape)), poses)
        if not self._closed:
            self._require_closed(shape, grippers)
            self._closed = True  # from here on, the openings tell
        if not self.grasped:
            self.grasp(estimate, pose, grippers)
        if table := table or self._supposed_table(estimate, pose):
            self._obstacles.place_table(table, jaws, pose.apply(estimate.vertices))
        ties, targets = self._aim(goal)
        supervisor.require_progress(poses, pose.apply(ties.apply(shape)), targets)
        bounds, limit = self._bounds(pose, jaws, measured)

        twin, since, detail = self._follow(estimate.vertices)
        linear = self.predictor.linearise(twin)
        misses = ties.apply(shape + detail) - pose.inverse().apply(targets)
        jacobian = carried(ties, linear.jacobian)
        step = linear.step(
            misses, jacobian, _DAMPING, _LONGEST_STEP, self._free, self._limits, since, bounds
        )
        if self._buckles(twin, since, finite(step, step.shape, "the grips' step")):
            raise GoalError("a further move towards the goal would buckle the object")
        limit = limit or linear.reached(self._limits, since)
        # A loop with a delay overshoots once its gain is above 1 / (e delay).
        gain = self.settings.gain / max(1.0, math.e * age * self.settings.gain)
        twists = self._twists(pose.rotate(gain * step.reshape(count, 2, 3)), poses)
        return Command(twists, rms(misses), limit=limit)

    def _jaws(self, grippers: Sequence[Pose | Jaws]) -> list[Jaws]:
        """Return the grippers, of which one that is only a pose is taken as wide open.

        They are copies: travel counts from them, and a driver may write into its arrays again.
        """
        grippers = deepcopy(grippers)
        jaws = [g if isinstance(g, Jaws) else Jaws("", g, self._gripper.opening) for g in grippers]
        count = len(self.predictor.patches)
        finite([each.pose.translation for each in jaws], (count, 3), "the grippers' poses")
        finite([each.opening for each in jaws], (count,), "the grippers' openings")
        if not all(each.pose.is_rigid for each in jaws):
            raise SteeringError("a gripper's orientation is no rotation")
        return jaws

    def _require_closed(self, shape: Floats, grippers: Sequence[Pose | Jaws]) -> None:
        """Stop for jaws that stand open around the `shape` (m, 3), or around the unloaded one."""
        for index, pads in self._pinches.items():
            ends = np.array([pads.apply(shape), self.predictor.patches[index].pads])
            jaws, width = grippers[index], np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1).max()
            if isinstance(jaws, Jaws) and jaws.opening > width + _LOOSE:
                raise GraspError(
                    f"gripper {index + 1} does not hold the object: it is open by "
                    f"{1e3 * jaws.opening:.0f} mm, where the object is {1e3 * width:.0f} mm wide"
                )

    def _require_no_slip(self, held: Floats, poses: Sequence[Pose]) -> None:
        drift = np.linalg.norm([each.translation for each in poses] - held, axis=1)
        if drift.max() > self.settings.slip:
            raise GraspError(
                f"gripper {drift.argmax() + 1} is {1e3 * drift.max():.0f} mm from the place that "
                "it held: it has slipped or let go"
            )

    def _supposed_table(self, estimate: Estimate, pose: Pose) -> Support | None:
        """Return the predictor's own table, or else one under a free object that has weight."""
        loading = self.predictor.held.loading
        if loading.support is not None and loading.support.vertices is None:
            return loading.support.moved(pose)
        if self.predictor.model.body.is_free and loading.gravity.any():
            up = -normalised(loading.gravity)
            return Support(up, float((estimate.vertices @ up).min())).moved(pose)
        return None

    def _aim(self, goal: Goal | None) -> tuple[Embedding, Floats]:
        """Return the goal's points, tied to the FEM's mesh, and their targets (p, 3)."""
        if goal is None:
            raise GoalError("there is no goal")
        try:
            points = None if goal.points is None else np.array(goal.points, dtype=float)
            if not np.array_equal(np.asarray(points), np.asarray(self._tied[0])):
                self._tied = points, self.predictor.tie(points)
                self.supervisor.forget_progress()
            return self._tied[1], finite(goal.targets, (len(self._tied[1].indices), 3), "the goal")
        except SteeringError as error:
            raise GoalError(str(error)) from error

    def _bounds(self, pose: Pose, jaws: Sequence[Jaws], measured: Floats) -> tuple[Bounds, str]:
        """Return what no step in the object's frame may break, and which of it is reached."""
        assert self._travel is not None
        rows, room, obstacles = self._obstacles.clearances(jaws)
        count, most = len(jaws), self._limits.force
        shares, slopes = np.zeros((0, 3)), np.zeros((0, 3, 6 * count))
        if most < np.inf:
            forces, stiffness = self._travel.forces([each.pose for each in jaws])
            sizes = np.linalg.norm(forces, axis=1)
            self.supervisor.require_force(sizes, most, "the robot's travel since the grasp")
            # A sensor that reads more shows the object to be that much stiffer than its recipe.
            scales = np.maximum(1, measured / np.maximum(sizes, _FAINTEST * most))[:, None] / most
            shares = scales * forces
            slopes = scales[..., None] * (stiffness @ pose.rotation).reshape(count, 3, -1)
        bounds = Bounds((rows @ pose.rotation).reshape(-1, 6 * count), room, shares, slopes)
        if room.min(initial=np.inf) < _TOUCHING:
            return bounds, obstacles[room.argmin()]
        return bounds, "force" * bounds.at_full_force

    def _twists(self, twists: Floats, poses: Sequence[Pose]) -> Floats:
        """Return the links' twists (g, 6) for those (g, 2, 3) of the pads, within their limits."""
        levers = [pose.rotate(link) for pose, link in zip(poses, self._links, strict=True)]
        at_pads, spins = twists[:, 0], twists[:, 1]
        at_links, settings = at_pads + np.cross(spins, levers), self.settings
        limits = [settings.speed, settings.speed, settings.turn_rate or np.inf]
        fastest = np.linalg.norm([at_pads, at_links, spins], axis=2).max(axis=1)
        return np.asarray(np.hstack([at_links, spins]) / max(1, *(fastest / limits)))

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


class _Travel:
    """The force on each grip, by the travel of the `grippers` since the equilibrium `grasped`.

    A robot knows its motion to a tenth of a millimetre, and a camera the shape to a few. Along a
    stiff object those few are several times any limit on force.

    `pose` is the object's at the grasp. The force then is left out, as the camera told it.
    """

    def __init__(
        self, predictor: Predictor, grasped: Solution, pose: Pose, grippers: Sequence[Pose]
    ) -> None:
        self._predictor, self._tare, self._to_object = predictor, grasped.forces, pose.inverse()
        self._solution, self._linear = grasped, predictor.linearise(grasped)
        self._solved = self._tried = grippers

    def forces(self, grippers: Sequence[Pose]) -> tuple[Floats, Floats]:
        """Return the forces (g, 3), and their derivatives (g, 3, g, 2, 3) by a further step.

        The step is in the frame of the `grippers`. Where the FEM finds no equilibrium, the last
        one's first-order model goes on, which overstates the force of a body that has buckled.
        """
        if self._linear.length(self._step(self._tried, grippers)) > _LINEAR_RANGE:
            self._tried, step = grippers, self._step(self._solved, grippers)
            with suppress(SolverError):
                solution = self._predictor.moved(self._solution, step)
                self._linear = self._predictor.linearise(solution)
                self._solution, self._solved = solution, grippers
        linear, count = self._linear, len(grippers)
        forces = linear.forces - self._tare + linear.stiffness @ self._step(self._solved, grippers)
        return forces, linear.stiffness.reshape(count, 3, count, 2, 3) @ self._to_object.rotation

    def _step(self, before: Sequence[Pose], after: Sequence[Pose]) -> Floats:
        return np.ravel(self._to_object.rotate(motions(before, after)))


def lies_on(table: Support, vertices: Floats) -> bool:
    """Tell whether a body of `vertices` (n, 3) rests on `table`, which then carries its weight."""
    return bool((vertices @ table.up).min() - table.height < _LYING)
