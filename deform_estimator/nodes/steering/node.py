"""The steering node: it gathers what the servo needs, and sends the twists that it decides on.

docs/nodes.md is its reference.
"""

import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import Twist, TwistStamped, WrenchStamped
from rclpy.duration import Duration
from scipy import constants
from std_msgs.msg import Float64MultiArray, Header
from std_srvs.srv import SetBool

from deform_estimator.core.arrays import Floats
from deform_estimator.core.estimate import Estimate
from deform_estimator.core.loading import Support
from deform_estimator.core.observation import Jaws
from deform_estimator.core.pose import Pose
from deform_estimator.core.units import TABLE_FRICTION
from deform_estimator.errors import DeformError, ObservationError, SteeringError
from deform_estimator.nodes.base import BaseNode
from deform_estimator.nodes.grippers import GRIPPER_PARAMETERS, SIZE_PARAMETERS, Grippers
from deform_estimator.nodes.inputs import Input
from deform_estimator.nodes.messages.conversions import GRIPPERS, report, seconds, vector
from deform_estimator.nodes.messages.shape import Shape
from deform_estimator.nodes.parameters import MODELS, Parameter
from deform_estimator.nodes.scope import load_scopes
from deform_estimator.nodes.steering.goals import Goals
from deform_estimator.nodes.steering.holding import Holding, Holdings
from deform_estimator.nodes.steering.proposals import Proposals
from deform_estimator.nodes.steering.shape_input import ShapeInput
from deform_estimator.steering.predictor import Limits
from deform_estimator.steering.servo import ON_A_ROBOT, Servo, ServoSettings, lies_on
from deform_estimator.steering.supervisor import SAME_OPENING, SHORT_GAP, Command, State, Supervisor

_RATE = 30.0  # MoveIt Servo drops a command that is 0.1 s old
_LONGEST_SOLVE = 0.05  # seconds for which a twist may hold while the FEM is busy
_LAST_ZEROS = 10  # sent before the process ends, since a reader may drop a dead writer's last words
_UP = np.array([0, 0, 1.0])
_UNSTATED = -10.0
_USUAL = ServoSettings()


@dataclass(frozen=True, eq=False)
class _Moment:
    """The object and some grippers at one stamp, in the frame `still`."""

    still: str
    estimate: Estimate
    pose: Pose
    grippers: list[Jaws]


@dataclass(frozen=True, eq=False)
class _Run:
    """All from one enabling to the next. `frames` are those of the moving grippers' twists."""

    servo: Servo
    names: tuple[str, ...]
    frames: dict[str, str]
    still: str


class SteeringNode(BaseNode):
    """A process of its own, so that the FEM never delays the mesh."""

    NAME = "steering_node"
    PARAMETERS = (
        MODELS,
        Parameter("object", "", "Of several models, the name of the one to steer"),
        Parameter(
            "landmark", "", "The landmark that `goal` steers; empty for the first", live=True
        ),
        Parameter("point", (), "An unloaded x y z that `goal` steers in its place", live=True),
        Parameter("moving", "all", "The grippers that may move", choices=("all", *GRIPPERS)),
        Parameter("pad_radius", 0.012, "Metres of surface that each pad holds", (0.0005, 0.5)),
        Parameter("fixed_frame", "", "A TF frame that stands still with z up"),
        Parameter(
            "table_height",
            _UNSTATED,
            "The table top's z in `fixed_frame`; -10 takes the table that the camera sees",
            (-10, 10),
        ),
        Parameter(
            "table_friction",
            TABLE_FRICTION,
            "The coefficient of friction on the table, for predictions",
            (0, 5),
        ),
        Parameter("max_strain", ON_A_ROBOT.strain, "The largest strain at any vertex", (0.001, 2)),
        Parameter("max_force", ON_A_ROBOT.force, "The most newtons on any gripper", (0.001, 10000)),
        Parameter(
            "max_travel", _USUAL.max_travel, "Metres that a gripper may go once enabled", (0.001, 2)
        ),
        Parameter("max_turn", _USUAL.max_turn, "Radians by which it may turn", (0.01, 3)),
        Parameter(
            "clearance",
            _USUAL.clearance,
            "Metres that it keeps from the table and the other gripper",
            (0.001, 0.5),
        ),
        Parameter("gain", _USUAL.gain, "The rate at which the miss decays, in 1/s", (0.01, 20)),
        Parameter("speed", _USUAL.speed, "A gripper's top speed in m/s", (0.0001, 1)),
        Parameter("turn_rate", _USUAL.turn_rate, "Its top rate of turn in rad/s", (0, 5)),
        Parameter("timeout", _USUAL.timeout, "Seconds that make an estimate stale", (0.05, 60)),
        Parameter("slip", _USUAL.slip, "Metres that a gripper may drift on the object", (0.001, 1)),
        *(
            Parameter(f"{name}.tip_link", "", "The TF frame that the robot applies its twist at")
            for name in GRIPPERS
        ),
        *GRIPPER_PARAMETERS,
        *SIZE_PARAMETERS,
    )
    _run: _Run | None = None  # unless it is disabled

    def start(self) -> None:
        settings = self.settings
        if settings["table_height"] != _UNSTATED and not settings["fixed_frame"]:
            raise SteeringError("table_height is a height in fixed_frame, which is not set")
        scopes = {scope.name: scope for scope in load_scopes(self)}
        if (scope := scopes.get("") or scopes.get(settings["object"])) is None:
            raise SteeringError(f"the parameter object must be one of {', '.join(scopes)}")
        self._model = model = scope.model
        self._grippers = Grippers(self)
        self._holdings = Holdings(model, self._grippers, settings["pad_radius"])
        if self.tf.available:
            self.tf.listen()
        self._shapes, self._goals = ShapeInput(scope, self._halt), Goals(self, model)
        Proposals(self, self._grippers, self._idle_grasp)
        self._solver = ThreadPoolExecutor(1)
        self._grasped: _Moment | None = None  # when the present grasp was first seen
        self._wrenches: dict[str, tuple[float, float]] = {}  # each force's size, and when it came
        self._clocks = seconds(self.header().stamp), time.monotonic()
        self._twists = {name: self.publisher(TwistStamped, f"{name}/twist") for name in GRIPPERS}
        self._status = self.publisher(DiagnosticArray, "steering_status")
        self._wrists = {
            name: Input(self, f"{name}/wrench", [WrenchStamped], partial(self._on_wrench, name))
            for name in GRIPPERS
        }
        Input(self, scope.topic("modulus"), [Float64MultiArray], self._on_modulus, history=True)
        self.service("enable_steering", self._on_enable, SetBool)
        self.at_end(self._send_last_zeros)
        self.every(1 / _RATE, partial(self.defer, self._tick))  # so it knows all that has come

    def _send_last_zeros(self) -> None:
        if run := self._run:
            for _ in range(_LAST_ZEROS):
                self._send(run, {})
                time.sleep(1 / _RATE)
            for name in run.frames:
                self._twists[name].wait_for_all_acked(Duration(seconds=1))

    def health(self) -> tuple[bytes, str]:
        if self._run and not self._run.servo.enabled:
            return DiagnosticStatus.WARN, f"stopped: {self._run.servo.supervisor.reason}"
        return DiagnosticStatus.OK, "enabled" if self._run else "disabled"

    def _on_wrench(self, name: str, message: WrenchStamped) -> None:
        force = message.wrench.force
        self._wrenches[name] = float(np.linalg.norm([force.x, force.y, force.z])), time.monotonic()

    def _on_modulus(self, message: Float64MultiArray) -> None:
        """A run's forces are those of the old modulus, so it stops if they are too small."""
        values = list(message.data)
        if len(values) != 2 or not (10 <= values[0] < 1e12 and 0 <= values[1] < 1e12):
            raise ObservationError(f"`modulus` is {values}; it takes a modulus and its sigma in Pa")
        young_modulus, deviation = values
        if self._run and young_modulus - deviation > self._holdings.young_modulus:
            self._run.servo.supervisor.stop("a squeeze shows that the object is stiffer")
        self._holdings.use_modulus(young_modulus)

    def _on_enable(self, wish: bool) -> str:
        if self._run:
            self._send(self._run, {})
        self._run = None
        self._goals.close()
        return self._enable() if wish else "disabled"

    def _enable(self) -> str:
        settings, (shape, holding) = self.settings, self._idle_grasp()
        names, now = holding.names, self._moment(shape, holding.names)
        moving = [settings["moving"] in ("all", name) for name in names]
        if not any(moving):
            raise SteeringError(f"{settings['moving']} is to move, but does not hold the object")
        tips = {n: settings[f"{n}.tip_link"] or self._grippers.link(n) for n in names}
        links = [
            jaws.pose.inverse().apply(self._place(now.still, shape, tip).translation) * bool(tip)
            for jaws, tip in zip(now.grippers, tips.values(), strict=True)
        ]
        servo = Servo(
            holding.predictor,
            ServoSettings(**{name: settings[name] for name in vars(_USUAL)}),
            Limits(settings["max_strain"], settings["max_force"]),
            moving,
            gripper=self._grippers.gripper,
            links=links,
        )
        servo.enabled = True
        servo.supervisor.require_held(np.array([jaws.opening for jaws in now.grippers]))
        then = self._grasped
        if not then or (then.still, *(jaws.name for jaws in then.grippers)) != (now.still, *names):
            then = self._grasped = now
        servo.grasp(then.estimate, then.pose, then.grippers)
        frames = {
            name: tips[name] or self._grippers.frame(name) for name in compress(names, moving)
        }
        self._run = _Run(servo, names, frames, now.still)
        self._goals.open(now.still, shape.header.frame_id)
        return f"steering with {' and '.join(frames)}"

    def _idle_grasp(self) -> tuple[Shape, Holding]:
        """Return the shape now with its table, and how it is held. The FEM may take a while."""
        if self._run and self._run.servo.enabled:
            raise SteeringError("steering is enabled, and the FEM would hold it up")
        shape, gravity = self._shapes.newest(), self._model.body.gravity
        if (age := self._age(shape)) > self.settings["timeout"]:
            raise SteeringError(f"the estimate is stale: it is {age:.2f} s old")
        pose = self._moment(shape, ()).pose
        table = table.moved(pose.inverse()) if (table := self._table(shape, pose)) else None
        shape = replace(shape, situation=replace(shape.situation, support=table))
        if self._model.body.is_free:
            carried = table and lies_on(table, shape.estimate.vertices)
            weighs = bool(self.settings["fixed_frame"]) and not carried
            gravity = pose.inverse().rotate(-constants.g * _UP) * weighs
        return shape, self._holdings.find(shape, gravity)

    def _tick(self) -> None:
        stamp, steady = self._clocks
        self._clocks = seconds(self.header().stamp), time.monotonic()
        passed = self._clocks[0] - stamp
        if self._run and not -1 / _RATE < passed < self._clocks[1] - steady + SHORT_GAP:
            self._run.servo.supervisor.stop(f"the clock has jumped by {passed:.1f} s")
        if self._run:
            self._steer(self._run)
        self._follow_the_grasp()

    def _halt(self) -> None:
        """Stop at once for an estimate that is not usable."""
        if self._run and self._run.servo.supervisor.state == State.STEERING:
            self._steer(self._run)

    def _steer(self, run: _Run) -> None:
        """Send the twists, which are zero unless all is well.

        No message is heard while the FEM solves. If that takes long, anything may have happened,
        so zeros go out meanwhile, and the late twists are dropped.
        """
        supervisor = run.servo.supervisor
        grasped, late = run.servo.grasped, False
        solving = self._solver.submit(self._command, run)
        while not wait([solving], 1 / _RATE if late else _LONGEST_SOLVE).done:
            self._send(run, {})
            late = True
        twists: dict[str, Floats] = {}
        try:
            command, twists = solving.result()
        except Exception as error:
            command = supervisor.interrupt(error)
        finally:
            self._send(run, {} if late else twists)
        if late and not command.halted:
            self.warn(f"the FEM took over {_LONGEST_SOLVE} s, so the robot stood meanwhile")
        if grasped and not run.servo.grasped:
            self._grasped = None
        reason = (command.state == State.WAITING and self._goals.refusal) or command.halted
        if reason and (self._goals.goal or self._goals.refusal or not supervisor.enabled):
            self.warn(reason)
        values = {"reason": reason, "state": command.state.value, "limit": command.limit}
        values["miss_mm"] = f"{1e3 * command.miss:.2f}"
        level = DiagnosticStatus.WARN if reason else DiagnosticStatus.OK
        message = "halted" if reason else "steering"
        self._status.publish(report(self.header(), "steering", level, message, values))
        self._goals.draw()

    def _command(self, run: _Run) -> tuple[Command, dict[str, Floats]]:
        """Return the servo's command, and each moving gripper's twist (2, 3) in its own frame."""
        started, supervisor = time.thread_time(), run.servo.supervisor
        supervisor.require_held(np.array([self._grippers.opening(name) for name in run.names]))
        forces = [self._measured_force(name, supervisor) for name in run.names]
        shape = self._shapes.newest()
        supervisor.require_fresh(self._age(shape), "the estimate")
        now = self._moment(shape, run.names, run.still)
        axes = {name: self._place(run.still, shape, frame) for name, frame in run.frames.items()}
        command = run.servo.update(
            now.estimate,
            now.pose,
            now.grippers,
            self._goals.goal,
            self._age(shape),
            table=self._table(shape, now.pose),
            forces=forces,
        )
        supervisor.require_fresh(self._age(shape), "the estimate")  # the FEM may have taken long
        self.count_frame(started)
        twists = dict(zip(run.names, command.twists.reshape(-1, 2, 3), strict=True))
        return command, {name: axes[name].inverse().rotate(twists[name]) for name in axes}

    def _measured_force(self, name: str, supervisor: Supervisor) -> float:
        """A sensor that is named, or that has a publisher, must deliver."""
        if name in self._wrenches:
            force, came = self._wrenches[name]
            supervisor.require_fresh(time.monotonic() - came, f"{name}/wrench")
            return force
        if self._wrists[name].published or self.remapped(f"{name}/wrench"):
            raise SteeringError(f"no wrench has arrived on {self._wrists[name].topic}")
        return 0.0

    def _send(self, run: _Run, twists: dict[str, Floats]) -> None:
        for name, frame in run.frames.items():
            linear, angular = map(vector, twists.get(name, np.zeros((2, 3))))
            twist = Twist(linear=linear, angular=angular)
            self._twists[name].publish(TwistStamped(header=self.header(frame), twist=twist))

    def _follow_the_grasp(self) -> None:
        """Note when a grasp begins and ends, since the force counts from there."""
        with suppress(DeformError):  # enabling tells what is missing
            held, opening = self._grasped, self._grippers.opening
            if held and any(abs(opening(j.name) - j.opening) > SAME_OPENING for j in held.grippers):
                held = self._grasped = None
            names = self._shapes.held_by
            if set(names).difference(jaws.name for jaws in (held.grippers if held else ())):
                self._grasped = self._moment(self._shapes.newest(), names)

    def _moment(self, shape: Shape, names: tuple[str, ...], still: str = "") -> _Moment:
        """Without `fixed_frame`, the root of the camera's TF tree is taken to stand still."""
        camera = shape.header.frame_id
        still = still or self.settings["fixed_frame"] or self.tf.root(camera)
        placed = self._place(still, shape, camera)
        grippers = [self._grippers.jaws(name, shape.header).moved(placed) for name in names]
        return _Moment(still, shape.estimate, placed @ shape.sensor_from_object, grippers)

    def _place(self, still: str, shape: Shape, frame: str) -> Pose:
        """Return the pose of `frame` at the shape's stamp. An empty one is the camera's."""
        seen = shape.header
        return self.tf.pose(still, Header(stamp=seen.stamp, frame_id=frame or seen.frame_id))

    def _table(self, shape: Shape, pose: Pose) -> Support | None:
        """Return the table in the frame that the object has this `pose` in."""
        if self.settings["table_height"] != _UNSTATED:
            return Support(_UP, self.settings["table_height"])
        return shape.situation.support and shape.situation.support.moved(pose)

    def _age(self, shape: Shape) -> float:
        """Return the seconds by the stamp or by the steady clock, which runs when ROS's stands."""
        by_stamp = abs(seconds(self.header().stamp) - seconds(shape.header.stamp))
        return max(by_stamp, self._shapes.waited(shape))
