"""The simulator node: a mock camera, and the truth. docs/nodes.md is its reference."""

from dataclasses import Field, fields
from typing import Any, cast

from rclpy.time import Time
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Header

from deform_estimator.core.storage import load_model
from deform_estimator.errors import DeformError
from deform_estimator.nodes.base import BaseNode
from deform_estimator.nodes.clouds import XYZ, make_cloud, observation_cloud
from deform_estimator.nodes.messages.conversions import wanted
from deform_estimator.nodes.messages.images import image_message, info_message
from deform_estimator.nodes.parameters import MODEL, Parameter
from deform_estimator.nodes.simulator.generation import GENERATION_PARAMETERS, Generation
from deform_estimator.nodes.transforms import anchor
from deform_estimator.simulation.stream import CAMERA_FRAME, MockStream, StreamSettings

_FIRST_STEP_NS = 10**9  # stepped frames keep a time of their own, which no date could be


def _parameter(setting: "Field[Any]") -> Parameter:
    """Return the parameter for one of the stream's settings."""
    meaning, allowed = setting.metadata["meaning"], setting.metadata["allowed"]
    if isinstance(setting.default, tuple):
        return Parameter(setting.name, (), f"{meaning}; {len(setting.default)} numbers")
    if isinstance(setting.default, str):
        return Parameter(setting.name, setting.default, meaning, choices=allowed)
    return Parameter(setting.name, cast("float", setting.default), meaning, allowed or None)


class SimulatorNode(BaseNode):
    """Plays FEM paths that the model's training never saw."""

    NAME = "simulator_node"
    PARAMETERS = (
        MODEL,
        Parameter("observations_only", False, "Publish `observations` in place of images"),
        Parameter("paused", False, "Publish a frame only when `step` is called"),
        *map(_parameter, fields(StreamSettings)),
        *GENERATION_PARAMETERS,
    )
    _generation: Generation | None = None

    def start(self) -> None:
        # A model that is not built yet must not keep its data from being generated.
        self._generation = self._generation or Generation(self)
        given = {field.name: self.settings[field.name] for field in fields(StreamSettings)}
        settings = StreamSettings(**{k: v for k, v in given.items() if v not in ([], ())})
        self._stream = MockStream(load_model(self.settings["model"]), settings)
        self._index = 0
        self._truth = self.publisher(PointCloud2, "ground_truth")
        if self.settings["observations_only"]:
            self._observations = self.publisher(PointCloud2, "observations")
        else:
            self._stream.frame(0)  # the first frame is slow, and would be sent stale
            self._info = self.publisher(CameraInfo, "camera_info")
            self._depth = self.publisher(Image, "depth")
            self._image = self.publisher(Image, "image")
        anchor(self.node, CAMERA_FRAME)
        self.trigger("step", self._step)
        if not self.settings["paused"]:
            self.node.create_timer(1 / settings.rate, lambda: self._send(self.header(CAMERA_FRAME)))

    def close(self) -> None:
        if self._generation is not None:
            self._generation.close()

    def _step(self) -> str:
        if not self.settings["paused"]:
            raise DeformError("the stream runs by itself; start the node with paused:=true")
        elapsed = round(1e9 * self._index / self._stream.settings.rate)
        stamp = Time(nanoseconds=_FIRST_STEP_NS + elapsed).to_msg()
        self._send(Header(stamp=stamp, frame_id=CAMERA_FRAME))
        return f"frame {self._index - 1}"

    def _send(self, header: Header) -> None:
        index = self._index
        self._index += 1
        if self._stream.dropped(index):
            return
        if self.settings["observations_only"]:
            observation, vertices = self._stream.observation(index)
            self._observations.publish(observation_cloud(header, observation))
        else:
            frame = self._stream.frame(index)
            vertices = frame.vertices
            self._info.publish(info_message(header, self._stream.camera))
            self._depth.publish(image_message(header, frame.depth))
            self._image.publish(image_message(header, frame.image))
        if wanted(self._truth):
            self._truth.publish(make_cloud(header, XYZ, vertices))
        self.frames += 1
