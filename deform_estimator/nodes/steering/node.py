"""The steering node: predicts for proposed poses, and servos. docs/nodes.md is its reference."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np
from builtin_interfaces.msg import Duration
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import PointStamped, PoseStamped, Twist, TwistStamped, Wrench, WrenchStamped
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from std_srvs.srv import SetBool
from visualization_msgs.msg import Marker

from deform_estimator.core.arrays import Floats
from deform_estimator.core.body import Body
from deform_estimator.core.model import Model
from deform_estimator.core.pose import Pose
from deform_estimator.core.storage import load_model
from deform_estimator.errors import DeformError, SteeringError
from deform_estimator.nodes.base import QUEUE, BaseNode
from deform_estimator.nodes.clouds import XYZ, make_cloud, read_cloud
from deform_estimator.nodes.grippers import GRIPPER_PARAMETERS, Grippers
from deform_estimator.nodes.messages.conversions import (
    GRIPPERS,
    point,
    read_pose,
    report,
    seconds,
    vector,
    wanted,
)
from deform_estimator.nodes.messages.shape import Shape
from deform_estimator.nodes.messages.splicing import marker_bytes
from deform_estimator.nodes.parameters import MODEL, Parameter
from deform_estimator.nodes.rviz.annotations import new_marker
from deform_estimator.nodes.rviz.colouring import shaded
from deform_estimator.nodes.steering.shape_input import ShapeInput
from deform_estimator.nodes.transforms import Frames, FrameTree
from deform_estimator.steering.patch import finite
from deform_estimator.steering.predictor import Goal, Limits, Patch, Prediction, Predictor
from deform_estimator.steering.servo import Command, Servo, ServoSettings

UNLOADED = ("unloaded_x", "unloaded_y", "unloaded_z")
_RATE = 30.0  # MoveIt Servo drops a command that is 0.1 s old
_SAME_GRASP = 0.004  # metres by which the pads' places or the opening may differ
_GRAVITY = np.array([0, 0, -9.81])
_PREDICTED, _GOAL = np.array([0.3, 0.8, 1.0]), (1.0, 0.2, 0.8, 1.0)
_USUAL = ServoSettings()


@dataclass(frozen=True, eq=False)
class Holding:
    """The grippers that hold the object, by name, with the opening at which each does."""

    openings: dict[str, float]
    gravity: Floats
    predictor: Predictor

    def serves(self, names: Iterable[str], patches: list[Patch], gravity: Floats) -> bool:
        """Tell whether a grasp is so like this one that its FEM need not be set up again."""
        pairs = zip(patches, self.predictor.patches, strict=False)
        return (
            list(names) == list(self.openings)
            and all(np.abs(new.pads - old.pads).max() < _SAME_GRASP for new, old in pairs)
            and np.allclose(gravity, self.gravity, atol=0.5)
        )


class SteeringNode(BaseNode):
    """A process of its own, so that the FEM never delays the mesh."""

    NAME = "steering_node"
    PARAMETERS = (
        MODEL,
        Parameter(
            "landmark", "", "The landmark that `goal` steers; empty for the first", live=True
        ),
        Parameter("point", (), "An unloaded x y z that `goal` steers in its place", live=True),
        Parameter("moving", "all", "The grippers that may move", choices=("all", *GRIPPERS)),
        Parameter("pad_radius", 0.012, "Metres of surface that each pad holds", (0.0005, 0.5)),
        Parameter("fixed_frame", "", "A TF frame whose z is up, to weigh a free object"),
        Parameter("max_strain", 0.3, "The largest strain at any vertex", (0.001, 2)),
        Parameter("max_force", 50.0, "The most newtons on any gripper", (0.001, 10000)),
        Parameter("gain", _USUAL.gain, "The rate at which the miss decays, in 1/s", (0.01, 20)),
        Parameter("speed", _USUAL.speed, "A gripper's top speed in m/s", (0.0001, 1)),
        Parameter("turn_rate", _USUAL.turn_rate, "Its top rate of turn in rad/s", (0, 5)),
        Parameter("timeout", _USUAL.timeout, "Seconds that make an estimate stale", (0.05, 60)),
        Parameter("slip", _USUAL.slip, "Metres that a gripper may drift on the object", (0.001, 1)),
        *GRIPPER_PARAMETERS,
    )
    _frames: Frames | None = None
    _servo: Servo | None = None  # while it is enabled

    def start(self) -> None:
        self._model = model = load_model(self.settings["model"])
        _compile(model)
        self._holding: Holding | None = None
        self._goal: tuple[str, Goal] | None = None  # with its frame
        self._proposals: dict[str, PoseStamped] = {}
        self._frames = Frames(self.node)
        self._grippers = Grippers(self, self._frames)
        if FrameTree.available:
            self._frames.listen()
        self._shapes = ShapeInput(self, model, self._steer)
        self._twists = {name: self.publisher(TwistStamped, f"{name}/twist") for name in GRIPPERS}
        self._wrenches = {
            name: self.publisher(WrenchStamped, f"{name}/predicted_wrench") for name in GRIPPERS
        }
        self._mesh = self.publisher(Marker, "predicted_mesh")
        self._cloud = self.publisher(PointCloud2, "predicted_shape")
        self._targets = self.publisher(Marker, "goal_marker")
        self._status = self.publisher(DiagnosticArray, "steering_status")
        for name in GRIPPERS:
            propose = partial(self._on_proposal, name)
            self.node.create_subscription(PoseStamped, f"{name}/proposed_pose", propose, 1)
        self.node.create_subscription(PointStamped, "goal", self._on_goal, QUEUE)
        self.node.create_subscription(PointCloud2, "goal_shape", self._on_goal_shape, QUEUE)
        self.node.create_service(SetBool, "enable_steering", self._on_enable)
        self.every(1 / _RATE, self._steer)

    def close(self) -> None:
        self._disable()
        if self._frames is not None:
            self._frames.close()

    def health(self) -> tuple[bytes, str]:
        return DiagnosticStatus.OK, "enabled" if self._servo else "disabled"

    def _on_enable(self, request: SetBool.Request, reply: SetBool.Response) -> SetBool.Response:
        self._disable()
        try:
            reply.message = self._enable() if request.data else "disabled"
            reply.success = True
        except DeformError as error:
            reply.message = str(error)
        return reply

    def _enable(self) -> str:
        settings, holding = self.settings, self._take_hold(self._shapes.newest())
        moving = [settings["moving"] in ("all", name) for name in holding.openings]
        if not any(moving):
            raise SteeringError(f"{settings['moving']} is to move, but does not hold the object")
        own = ServoSettings(**{name: settings[name] for name in vars(_USUAL)})
        limits = Limits(settings["max_strain"], settings["max_force"])
        self._servo = Servo(holding.predictor, own, limits, moving)
        self._servo.enabled = True
        self._command_frames = {
            name: self._grippers.frame(name) for name in compress(holding.openings, moving)
        }
        return f"steering with {' and '.join(self._command_frames)}"

    def _disable(self) -> None:
        """Stop, and forget the goal, so that enabling again never resumes an old motion."""
        if self._servo is not None:
            self._send({})
            self._servo = self._goal = None

    def _take_hold(self, shape: Shape) -> Holding:
        """Find the grippers that hold the object now, and the surface under their pads."""
        self._require_fresh(shape)
        patches, openings, causes = [], {}, []
        for name in GRIPPERS:
            try:
                jaws = self._grippers.jaws(name, shape.header)
                pose = shape.sensor_from_object.inverse() @ jaws.pose
                radius = self.settings["pad_radius"]
                patch = Patch.between_pads(self._model, shape.estimate, pose, jaws.opening, radius)
            except DeformError as error:
                causes.append(f"{name}: {error}")
                continue
            patches.append(patch)
            openings[name] = jaws.opening
        if not patches:
            raise SteeringError(f"no gripper holds the object. {'; '.join(causes)}")
        gravity = self._model.body.gravity
        if self._model.body.is_free:
            up = self.settings["fixed_frame"]
            turned = shape.sensor_from_object.inverse() @ self._sensor_from(up, shape)
            gravity = turned.rotate(_GRAVITY) * bool(up)
        if self._holding is not None and self._holding.serves(openings, patches, gravity):
            self._holding = replace(self._holding, openings=openings)
        else:
            self._holding = Holding(openings, gravity, Predictor(self._model, patches, gravity))
        return self._holding

    def _on_goal(self, message: PointStamped) -> None:
        self._goal, landmarks = None, self._model.landmarks
        name = self.settings["landmark"] or next(iter(landmarks), "")
        if not self.settings["point"] and name not in landmarks:
            raise SteeringError(
                f"a goal needs the parameter point, or a landmark of the model, which has "
                f"{', '.join(landmarks) or 'none'}"
            )
        steered, to = self.settings["point"] or landmarks[name], message.point
        self._goal = message.header.frame_id, Goal([[to.x, to.y, to.z]], steered)

    def _on_goal_shape(self, cloud: PointCloud2) -> None:
        self._goal = None
        named = any(field.name in UNLOADED for field in cloud.fields)
        goal = Goal(read_cloud(cloud), read_cloud(cloud, UNLOADED) if named else None)
        self._goal = cloud.header.frame_id, goal

    def _steer(self) -> None:
        """Send the twists, which are zero unless all is well."""
        if self._servo is None:
            return
        started = time.thread_time()
        twists: dict[str, Floats] = {}
        command = Command(np.zeros((0, 6)), halted="the node has failed")
        try:
            command, twists = self._command(self._servo)
        except DeformError as error:
            command = Command(command.twists, halted=str(error))
        finally:
            self._send(twists)
        level = DiagnosticStatus.WARN if command.halted else DiagnosticStatus.OK
        values = {"reason": command.halted, "miss_mm": f"{1e3 * command.miss:.2f}"}
        state = "halted" if command.halted else "steering"
        self._status.publish(report(self.header(), "steering", level, state, values))
        self.count_frame(started)

    def _command(self, servo: Servo) -> tuple[Command, dict[str, Floats]]:
        """Return the servo's command, and each gripper's twist (2, 3) in its own frame."""
        assert self._holding is not None
        shape, openings = self._shapes.newest(), self._holding.openings
        for name, opening in openings.items():
            if not self._grippers.opening(name) < opening + _SAME_GRASP:
                self._goal = None
                raise SteeringError(f"{name} has let go; grasp, and enable steering again")
        if self._goal is None:
            raise SteeringError("there is no goal")
        frame, goal = self._goal
        given = finite(goal.targets, np.shape(goal.targets), "the goal")
        targets = self._sensor_from(frame, shape).apply(given)
        age = self._require_fresh(shape)
        poses = [self._grippers.jaws(name, shape.header).pose for name in openings]
        pose = shape.sensor_from_object
        command = servo.update(shape.estimate, pose, poses, Goal(targets, goal.points), age)
        if wanted(self._targets) and len(targets):
            size = [0.03 * self._model.body.mesh.size] * 3
            marker = new_marker(shape.header, "goal", Marker.SPHERE_LIST, size, _GOAL)
            marker.points = list(map(point, targets))
            self._targets.publish(marker)
        return command, {
            name: self._sensor_from(self._command_frames[name], shape).inverse().rotate(twist)
            for name, twist in zip(openings, command.twists.reshape(-1, 2, 3), strict=True)
            if name in self._command_frames
        }

    def _send(self, twists: dict[str, Floats]) -> None:
        for name, frame in self._command_frames.items():
            linear, angular = map(vector, twists.get(name, np.zeros((2, 3))))
            twist = Twist(linear=linear, angular=angular)
            self._twists[name].publish(TwistStamped(header=self.header(frame), twist=twist))

    def _on_proposal(self, name: str, message: PoseStamped) -> None:
        self._proposals[name] = message
        try:
            if self._servo is not None:
                raise SteeringError("steering is enabled, and the FEM would hold it up")
            shape = self._shapes.newest()
            holding = self._take_hold(shape)
            if name not in holding.openings:
                raise SteeringError(f"{name} does not hold the object")
            self._show(shape, holding, self._predict(shape, holding, message.header))
        except DeformError as error:
            self._mesh.publish(Marker(ns="predicted_mesh", action=Marker.DELETE))
            raise SteeringError(f"no prediction for {name}: {error}") from error

    def _predict(self, shape: Shape, holding: Holding, asked: Header) -> Prediction:
        """Move each gripper whose proposal has the stamp of `asked`; the others hold still."""
        steps = np.zeros((2, len(holding.openings), 3))
        for index, name in enumerate(holding.openings):
            proposal = self._proposals.get(name)
            if proposal is not None and proposal.header.stamp == asked.stamp:
                frame = self._sensor_from(proposal.header.frame_id, shape)
                now = self._grippers.jaws(name, shape.header).pose
                then = frame @ read_pose(proposal.pose, "proposed_pose")
                turn = Rotation.from_matrix(then.rotation @ now.rotation.T).as_rotvec()
                steps[:, index] = then.translation - now.translation, turn
        moves, turns = shape.sensor_from_object.inverse().rotate(steps)
        return holding.predictor.predict(moves, turns, estimate=shape.estimate)

    def _show(self, shape: Shape, holding: Holding, found: Prediction) -> None:
        header, pose = shape.header, shape.sensor_from_object
        vertices = pose.apply(found.vertices)
        self._cloud.publish(make_cloud(header, XYZ, vertices))
        corners = vertices[self._model.body.mesh.triangles]
        marker = new_marker(header, "predicted_mesh", Marker.TRIANGLE_LIST)
        marker.lifetime = Duration(sec=10)
        colours = shaded(corners, _PREDICTED, alpha=0.5)
        self._mesh.publish(marker_bytes(marker, corners.reshape(-1, 3), colours))
        forces = pose.rotate(found.forces)
        torques = pose.rotate(found.torques) + np.cross(pose.apply(found.centres), forces)
        for name, force, torque in zip(holding.openings, forces, torques, strict=True):
            wrench = Wrench(force=vector(force), torque=vector(torque))
            self._wrenches[name].publish(WrenchStamped(header=header, wrench=wrench))

    def _sensor_from(self, frame: str, shape: Shape) -> Pose:
        assert self._frames is not None
        seen = shape.header
        return self._frames.pose(seen.frame_id, Header(stamp=seen.stamp, frame_id=frame))

    def _require_fresh(self, shape: Shape) -> float:
        """Return the age of `shape` in seconds, or raise an error if it is stale."""
        age = seconds(self.header().stamp) - seconds(shape.header.stamp)
        if abs(age) > self.settings["timeout"]:
            raise SteeringError(f"the estimate is stale: its stamp is {age:.2f} s old")
        return age


def _compile(model: Model) -> None:
    """Solve once, so that the FEM is compiled before a robot waits for it."""
    mesh, fixed = model.body.mesh, model.body.fixed
    face = mesh.vertices[mesh.triangles[np.isin(mesh.triangles, fixed).sum(axis=1).argmin()]]
    weightless = replace(model, body=Body(mesh, model.body.material, fixed))
    Predictor(weightless, [Patch(face[0], face, 0)]).jacobian()
