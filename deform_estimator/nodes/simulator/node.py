"""The simulator node: a mock camera, and the truth. docs/nodes.md is its reference."""

from dataclasses import Field, fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from geometry_msgs.msg import PoseStamped, TwistStamped
from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo, Image, JointState, PointCloud2
from std_msgs.msg import Header

from deform_estimator.core.observation import Jaws
from deform_estimator.core.storage import load_model
from deform_estimator.errors import DeformError
from deform_estimator.nodes.base import BaseNode
from deform_estimator.nodes.clouds import XYZ, make_cloud, observation_cloud
from deform_estimator.nodes.messages.conversions import GRIPPERS, nanoseconds, pose_message, wanted
from deform_estimator.nodes.messages.images import image_message, info_message
from deform_estimator.nodes.parameters import MODEL, Parameter
from deform_estimator.nodes.process import require_extra
from deform_estimator.nodes.simulator.generation import GENERATION_PARAMETERS, Generation
from deform_estimator.nodes.transforms import anchor
from deform_estimator.simulation.settings import with_changes
from deform_estimator.simulation.stream import MockStream, StreamSettings

if TYPE_CHECKING:
    from deform_estimator.simulation.physics import LiveMotion

# The stream's settings that are parameters too. The finer faults are given through `set`.
_DECLARED = {
    *("width", "height", "rate", "seed", "stereo", "depth_noise", "dropped", "orbit", "camera"),
    *("gripper", "passing", "plain", "boxes", "lookalike", "bench", "fault_start", "fault_end"),
    *("bump_shift", "bump_turn", "slip_shift", "slip_turn", "covered", "away", "frozen", "stamps"),
    "stamp_offset",
}


def _parameter(setting: "Field[Any]") -> Parameter:
    """Return the parameter for one of the stream's settings."""
    meaning, allowed = setting.metadata["meaning"], setting.metadata["allowed"]
    if isinstance(setting.default, tuple):
        return Parameter(setting.name, (), f"{meaning}; {len(setting.default)} numbers")
    if isinstance(setting.default, str):
        return Parameter(setting.name, setting.default, meaning, choices=allowed)
    return Parameter(setting.name, cast("float", setting.default), meaning, allowed or None)


class SimulatorNode(BaseNode):
    """Plays FEM paths that the model's training never saw, or solves them as it is commanded."""

    NAME = "simulator_node"
    PARAMETERS = (
        MODEL,
        Parameter("observations_only", False, "Publish `observations` in place of images"),
        Parameter("paused", False, "Publish a frame only when `step` is called"),
        Parameter("live", False, "Grippers hold the object and obey `gripper_N/twist`"),
        *(_parameter(each) for each in fields(StreamSettings) if each.name in _DECLARED),
        Parameter("set", "", "Further settings of the stream, as in `blur=1 focal_error=0.02`"),
        *GENERATION_PARAMETERS,
    )
    _generation: Generation | None = None

    def start(self) -> None:
        # A model that is not built yet must not keep its data from being generated.
        self._generation = self._generation or Generation(self)
        given = {name: self.settings[name] for name in _DECLARED}
        settings = StreamSettings(**{k: v for k, v in given.items() if v not in ([], ())})
        settings = with_changes(settings, self.settings["set"].split())
        model = load_model(self.settings["model"])
        live = None
        if self.settings["live"]:
            require_extra("steer", "live:=true", "numba")
            from deform_estimator.simulation.physics import LiveMotion

            live, settings = LiveMotion(model.body), replace(settings, passing=False)
        self._stream, self._live = MockStream(model, settings, live), live
        self._index, self._origin = 0, self._stream.own_origin
        self._truth = self.publisher(PointCloud2, "ground_truth")
        self._grippers = [
            (
                self.publisher(PoseStamped, f"{name}/pose"),
                self.publisher(JointState, f"{name}/opening"),
            )
            for name in GRIPPERS
        ]
        if self.settings["observations_only"]:
            self._observations = self.publisher(PointCloud2, "observations")
        else:
            self._stream.frame(0)  # the first frame is slow, and would be sent stale
            self._info = self.publisher(CameraInfo, "camera_info")
            self._depth = self.publisher(Image, "depth")
            self._image = self.publisher(Image, "image")
        if live is not None:
            for number, name in enumerate(GRIPPERS[: len(live.at(0).grippers)]):
                obey, qos = partial(self._obey, live, number), qos_profile_sensor_data
                self.subscribe(TwistStamped, f"{name}/twist", obey, qos)
        anchor(self.node, self._stream.frame_id)
        self.service("step", self._step)
        if not self.settings["paused"]:
            self.node.create_timer(1 / settings.rate, self._tick)

    def _obey(self, live: "LiveMotion", number: int, message: TwistStamped) -> None:
        frame, twist = message.header.frame_id, message.twist
        if frame not in ("", self._stream.frame_id):
            raise DeformError(
                f"a twist is in the frame {frame}; send it in {self._stream.frame_id}"
            )
        vectors = np.array([[v.x, v.y, v.z] for v in (twist.linear, twist.angular)])
        live.command(number, *self._stream.world_from_robot().rotate(vectors))

    def _step(self) -> str:
        if not self.settings["paused"]:
            raise DeformError("the stream runs by itself; start the node with paused:=true")
        self._send(self._origin + self._elapsed())
        return f"frame {self._index - 1}"

    def _tick(self) -> None:
        """Send the next frame as of now. The origin follows the clock, unless stamps repeat."""
        now, settings = nanoseconds(self.header().stamp), self._stream.settings
        stuck = settings.stamps == "repeated" and settings.faulty((self._index - 1) / settings.rate)
        if not stuck:
            self._origin = now - self._elapsed()
        self._send(now)

    def _elapsed(self) -> int:
        return round(1e9 * (self._index / self._stream.settings.rate))

    def _send(self, now: int) -> None:
        stream, index = self._stream, self._index
        self._index += 1
        if stream.dropped(index):
            return
        true, filmed = (
            Header(stamp=Time(nanoseconds=stamp).to_msg(), frame_id=stream.frame_id)
            for stamp in (now, stream.stamp(index, self._origin))
        )
        if self.settings["observations_only"]:
            observation, vertices = stream.observation(index)
            self._report_grippers(true, stream.robot(index)[0])
            self._observations.publish(observation_cloud(filmed, observation))
        else:
            frame = stream.frame(index)
            vertices = frame.vertices
            self._report_grippers(true, frame.grippers)
            self._info.publish(info_message(filmed, stream.camera))
            self._depth.publish(image_message(filmed, frame.depth))
            self._image.publish(image_message(filmed, frame.image))
        if wanted(self._truth):
            self._truth.publish(make_cloud(true, XYZ, vertices))
        if self._live is not None and self._live.stalled:
            self.complain(f"the grippers have stopped: {self._live.stalled}")
        self.frames += 1

    def _report_grippers(self, header: Header, grippers: tuple[Jaws, ...]) -> None:
        for jaws, (pose, opening) in zip(grippers, self._grippers, strict=False):
            pose.publish(PoseStamped(header=header, pose=pose_message(jaws.pose)))
            opening.publish(JointState(header=header, name=["opening"], position=[jaws.opening]))
