"""The estimator node: evidence in, the whole shape out. docs/nodes.md is its reference."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from deform_estimator.core.estimate import Estimate, Status
from deform_estimator.core.observation import Observation
from deform_estimator.core.pose import Pose
from deform_estimator.core.storage import load_model
from deform_estimator.errors import DeformError, RegistrationError
from deform_estimator.estimation import tuning
from deform_estimator.estimation.live import LiveEstimator, Result
from deform_estimator.estimation.rig import TIMEOUT
from deform_estimator.nodes.base import QUEUE, BaseNode
from deform_estimator.nodes.clouds import XYZ, make_cloud
from deform_estimator.nodes.estimator.joining import Bundle, Joiner
from deform_estimator.nodes.estimator.planner import PLANNER_PARAMETERS, PlannerOutputs
from deform_estimator.nodes.estimator.pointing import Pointing
from deform_estimator.nodes.estimator.stamps import StampCheck, Timebase
from deform_estimator.nodes.grippers import GRIPPER_PARAMETERS, Grippers, stated_gripper
from deform_estimator.nodes.inputs import Input
from deform_estimator.nodes.messages.conversions import LEVELS, pose_from_numbers, report, wanted
from deform_estimator.nodes.messages.evidence import CUES, MARKERS, PICTURE, TOPICS, read_evidence
from deform_estimator.nodes.messages.shape import Shape, status_values
from deform_estimator.nodes.parameters import MODEL, Parameter
from deform_estimator.nodes.rviz.view import VIEW_PARAMETERS, RvizView
from deform_estimator.nodes.transforms import Frames

_SILENCE_S = 5.0


class EstimatorNode(BaseNode):
    """Finds and follows the object, and publishes the shape with its status."""

    NAME = "estimator_node"
    PARAMETERS = (
        MODEL,
        Parameter(
            "frame",
            "",
            "The primary camera's frame, which outputs are in; empty for the first seen",
        ),
        Parameter(
            "pose",
            (),
            "The object's pose in `fixed_frame` if that is set, "
            "else in the primary camera's frame: x y z qx qy qz qw",
        ),
        Parameter("registration", "", "A file that `register` writes, and that a restart reads"),
        Parameter(
            "fixed_frame",
            "",
            "A TF frame that stands still with z up, and holds the planner's topics; needs tf2",
        ),
        Parameter(
            "calibration_error",
            tuning.CALIBRATION,
            "The cameras' relative error of scale, which sigma allows for",
            (0, 0.2),
        ),
        Parameter("smooth", True, "Filter jitter over time"),
        Parameter("timeout", TIMEOUT, "Seconds without input that make it `lost`", (0.1, 3600)),
        Parameter(
            "max_delay", 1.0, "Seconds by which a stamp may differ from the clock", (0.01, 3600)
        ),
        *GRIPPER_PARAMETERS,
        *PLANNER_PARAMETERS,
        *VIEW_PARAMETERS,
    )
    _status = None
    _planner: PlannerOutputs | None = None
    _frames: Frames | None = None
    _pointing: Pointing | None = None

    def start(self) -> None:
        self._status = self._status or self.publisher(DiagnosticArray, "status")
        settings = self.settings
        self._model = model = load_model(settings["model"])
        self._file = Path(settings["registration"]).expanduser()
        saved = self._file if settings["registration"] and self._file.exists() else None
        self._live = LiveEstimator(
            model,
            _given_pose(settings["pose"]),
            saved,
            settings["smooth"],
            frame=settings["frame"],
            fixed_frame=settings["fixed_frame"],
            gripper=stated_gripper(settings),
            calibration_error=settings["calibration_error"],
        )
        self._frames = frames = self._frames or Frames(self.node)
        if settings["fixed_frame"] or any(settings[each.name] for each in GRIPPER_PARAMETERS):
            frames.listen()
        self._planner = PlannerOutputs(self, model)
        self._view = RvizView(self, model)
        self._displacements = self.publisher(PointCloud2, "displacements")
        self._predicted = self.publisher(PointCloud2, "predicted_markers")
        self._expected = self.publisher(PointCloud2, "expected_mesh")
        self._object_points = self.publisher(PointCloud2, "object_points")
        self._estimate, self._frame = self._lost("no observation yet"), settings["frame"]
        self._last_input = self._last_status = time.monotonic()
        self._timed_out = self._refused = self._recorded = False
        self._stamps = StampCheck(self.node, settings["max_delay"])
        self._taken: dict[str, float] = {}  # when each sensor last gave evidence
        self._grippers = Grippers(self, frames)
        if not model.markers.on_object:  # markers leave no choice
            self._pointing = Pointing(self, frames, self._live.reset)
        self._joiner, self._inputs = Joiner(self._published), {}
        for topic in TOPICS:
            receive = partial(self._on_cloud, topic)
            self._inputs[topic] = Input(
                self, partial(list, [topic]), [PointCloud2], receive, queue=QUEUE
            )
        self._input = self._inputs[MARKERS if model.markers.all else PICTURE]  # the one to name
        self.trigger("register", self._register)
        self.every(TIMEOUT / 10, self._watch)

    def cannot_start(self, problem: str) -> None:
        super().cannot_start(problem)
        self._send_status(self.header(), Status.LOST, {"reason": problem})

    def close(self) -> None:
        for part in (self._planner, self._frames):
            if part is not None:
                part.close()

    def health(self) -> tuple[bytes, str]:
        estimate = self._estimate
        return LEVELS[estimate.status], f"{estimate.status}: {estimate.reason}".rstrip(": ")

    def _published(self) -> set[str]:
        count = self.node.count_publishers
        topics = {name for name, each in self._inputs.items() if count(each.topic)}
        # The vision node has nothing to say there of a model without markers.
        return topics - {MARKERS} if PICTURE in topics and not self._model.markers.all else topics

    def _on_cloud(self, topic: str, cloud: PointCloud2) -> None:
        self._joiner.add(topic, cloud)
        if self._joiner.ready:
            self.defer(self._take_next)

    def _take_next(self) -> None:
        started, bundle = time.thread_time(), self._joiner.ready.popleft()
        if self._joiner.ready:
            self.defer(self._take_next)
        if self._pointing and self._pointing.keeps_out(bundle.header):
            return
        self._input = self._inputs[min(bundle.clouds.keys() - {CUES}, key=TOPICS.index)]
        try:
            shape = self._estimate_from(bundle)
        except DeformError as error:
            self._refuse(bundle.header, error)
            return
        self._last_input = self._taken[bundle.header.frame_id] = time.monotonic()
        self._timed_out = self._refused = False
        self._frame = shape.header.frame_id
        self._publish(shape)
        self.count_frame(started)

    def _estimate_from(self, bundle: Bundle) -> Shape:
        header = bundle.header
        recorded = self._stamps.admit(header) == Timebase.RECORDING
        if recorded and not self._recorded:
            self.log.warning(
                "the stamps are a recording's, so by default the planner's topics are silent. "
                "To feed a planner, use `ros2 bag play --clock` and use_sim_time:=true"
            )
        self._recorded = recorded
        seen, moved = read_evidence(header, bundle.clouds), self._fixed_from(header)
        seen = replace(seen, grippers=self._grippers.at(header))
        result = self._live.update(self._pointing.apply(seen) if self._pointing else seen, moved)
        self._guide(header)
        if (shown := result.comparison) and wanted(self._object_points):
            own = shown.readings(shown.own & (result.estimate.status != Status.LOST), 5000)
            self._object_points.publish(make_cloud(header, XYZ, own))
        if seen.frame != result.frame:
            header = Header(stamp=header.stamp, frame_id=result.frame)
            moved = self._fixed_from(header) if result.sensor_from_object else None
        shape = self._shape(header, seen, result, moved)
        if self._pointing:
            centre = shape.sensor_from_object.apply(shape.estimate.vertices.mean(axis=0))
            self._pointing.note(result.frame, centre if np.isfinite(centre).all() else None)
        return shape

    def _guide(self, header: Header) -> None:
        """Tell the camera that gave an observation where to look in its next image."""
        if self._model.markers.all and wanted(self._predicted):
            self._predicted.publish(make_cloud(header, XYZ, self._live.predicted(header.frame_id)))
        if wanted(self._expected):
            expected = self._live.expected(header.frame_id)
            vertices = np.empty((0, 3)) if expected is None else expected.vertices
            self._expected.publish(make_cloud(header, XYZ, vertices))

    def _shape(
        self, header: Header, seen: Observation, result: Result, moved: Pose | None
    ) -> Shape:
        pose = result.sensor_from_object or Pose()
        inverse, grippers = pose.inverse(), seen.grippers
        if grippers and seen.frame != result.frame:
            grippers = self._grippers.at(header)
        grippers = tuple(jaws.moved(inverse) for jaws in grippers)
        return Shape(
            header,
            result.estimate,
            pose,
            moved,
            self._recorded,
            support=result.support and result.support.moved(inverse),
            holders=tuple(jaws for jaws in grippers if jaws.name in result.held_by),
            down=None if result.down is None else inverse.rotate(result.down),
            sigma_of_shape=result.sigma_in_object,
            sigma_of_place=result.sigma_of_place,
            grippers=grippers,
        )

    def _fixed_from(self, header: Header) -> Pose | None:
        fixed = self.settings["fixed_frame"]
        return self._frames.listen().camera_pose(fixed, header) if fixed and self._frames else None

    def _refuse(self, header: Header, error: DeformError) -> None:
        """Name the cause. The estimate is lost, unless another sensor still feeds it."""
        source, now = header.frame_id, time.monotonic()
        reason = f"an observation from {source!r} on {self._input.topic} was refused: {error}"
        self.complain(reason)
        self._expected.publish(make_cloud(header, XYZ, np.empty((0, 3))))
        self._taken.pop(source, None)
        if all(now - at > self.settings["timeout"] for at in self._taken.values()):
            self._last_input, self._timed_out, self._refused = now, False, True
            self._publish(Shape(header, self._lost(reason), Pose(), recorded=self._recorded))

    def _publish(self, shape: Shape) -> None:
        estimate, pose = shape.estimate, shape.sensor_from_object
        if estimate.status.usable != self._estimate.status.usable:
            self.log.info(f"{estimate.status}: {estimate.reason}", throttle_duration_sec=1.0)
        self._estimate = estimate
        self._send_status(shape.header, estimate.status, status_values(self._model, shape))
        if estimate.status != Status.LOST and wanted(self._displacements):
            columns = [pose.apply(estimate.vertices), pose.rotate(estimate.displacements)]
            assert shape.sigma_of_shape is not None
            table = np.column_stack([*columns, estimate.sigma, shape.sigma_of_shape])
            names = (*XYZ, "dx", "dy", "dz", "sigma", "sigma_shape")
            self._displacements.publish(make_cloud(shape.header, names, table))
        assert self._planner is not None
        self._view.draw_mesh(shape)
        self._planner.update(shape, grasps_drawn=self._view.annotating)
        self._view.annotate(shape, self._planner.grasps, self._planner.gripper)

    def _send_status(self, header: Header, status: Status, values: dict[str, str]) -> None:
        assert self._status is not None
        self._last_status = time.monotonic()
        self._status.publish(report(header, "estimate", LEVELS[status], status.value, values))

    def _watch(self) -> None:
        self._joiner.tick()
        if self._joiner.ready:
            self.defer(self._take_next)
            return
        now = time.monotonic()
        silent = now - self._last_input
        just_said = self._timed_out and now - self._last_status < TIMEOUT
        if silent < self.settings["timeout"] or just_said:
            return
        self._timed_out = True
        reason = f"no input on {self._input.topic} for {silent:.1f} s"
        self._publish(Shape(self.header(self._frame), self._lost(reason), Pose()))
        if silent > _SILENCE_S and not self._input.published:
            self.complain(self._input.silence())

    def _lost(self, reason: str) -> Estimate:
        vertices, markers = self._model.body.mesh.vertices, self._model.markers.on_object
        return Estimate.lost(len(vertices), len(markers), reason)

    def _register(self) -> str:
        if self._timed_out or self._refused:
            raise RegistrationError(f"registration refused: {self._estimate.reason}")
        message = str(self._live.register()["message"])
        self.log.info(message)
        if not self.settings["registration"]:
            return message
        try:
            self._live.save_registration(self._file)
        except DeformError as error:
            raise RegistrationError(f"{message}, but it is not saved: {error}") from error
        return f"{message}; saved to {self._file}"


def _given_pose(numbers: list[float]) -> Pose | None:
    if not numbers:
        return None
    whole = len(numbers) == 7 and np.isfinite(numbers).all()
    if not whole or abs(np.linalg.norm(numbers[3:]) - 1) > 0.01:
        raise RegistrationError(
            f"the parameter pose is {numbers}; it takes x, y, z in metres and a unit quaternion "
            "qx, qy, qz, qw"
        )
    return pose_from_numbers(numbers[:3], numbers[3:])
