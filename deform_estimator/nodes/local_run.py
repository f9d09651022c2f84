"""The three nodes as separate processes on this machine alone, and what they publish."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any, Self

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseArray
from sensor_msgs.msg import Image, PointCloud2
from std_srvs.srv import Trigger

from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.core.estimate import Status
from deform_estimator.core.pose import Pose
from deform_estimator.core.storage import load_model
from deform_estimator.nodes.clouds import read_cloud
from deform_estimator.nodes.loopback import Loopback
from deform_estimator.nodes.messages.conversions import nanoseconds, read_pose, report_values
from deform_estimator.nodes.messages.images import read_colour
from deform_estimator.simulation.settings import StreamSettings
from deform_estimator.simulation.stream import MockStream
from deform_estimator.vision.features.snapshot import save_snapshot

_STEP_AGAIN_S = 5.0
_MOST_OPEN = 60


@dataclass(frozen=True, eq=False)
class DemoFrame:
    """One image's outcome. Points are (vertices, 3) metres in the camera's frame."""

    stamp: float
    vertices: Floats | None  # None while the status is `lost`
    truth: Floats
    status: Status
    reason: str
    overlay: Pixels | None  # BGR
    grasps: tuple[Pose, ...] = ()  # best first


class LocalRun(Loopback):
    """Runs the mock stream through the nodes. The mappings are each node's parameters.

    When `stepped`, an image is made only once the last has come back, so none is dropped however
    slow the machine is. Otherwise the stream runs in real time. With `overlay` or `grasps`, each
    frame waits for those too.
    """

    def __init__(
        self,
        model: str | Path = "bar",
        *,
        stepped: bool = True,
        overlay: bool = False,
        grasps: bool = False,
        simulator: Mapping[str, Any] | None = None,
        vision: Mapping[str, Any] | None = None,
        estimator: Mapping[str, Any] | None = None,
    ) -> None:
        self._model = load_model(model)  # the nodes would wait for a model that cannot be read
        super().__init__()
        self._stepped = stepped
        own: dict[str, Any] = {"timeout": 3600} if stepped else {}
        own |= {"planner_outputs": True} if grasps else {}
        self._parameters = {
            "simulator": {"model": model, "paused": stepped, **(simulator or {})},
            "vision": {"model": model, **(vision or {})},
            "estimator": {"model": model, **own, **(estimator or {})},
        }
        if self._parameters["simulator"].get("observations_only"):
            del self._parameters["vision"]
        self._topics = {"status": DiagnosticArray, "ground_truth": PointCloud2}
        self._topics |= {"displacements": PointCloud2} | ({"overlay": Image} if overlay else {})
        self._topics |= {"grasps": PoseArray} if grasps else {}
        self._open: dict[int, dict[str, Any]] = {}
        self._complete: list[DemoFrame] = []

    def __enter__(self) -> Self:
        super().__enter__()
        try:
            for topic, kind in self._topics.items():
                self.node.create_subscription(kind, topic, partial(self._collect, topic), 30)
            self._step = self.node.create_client(Trigger, "step")
            self._take_snapshot()
            for name, parameters in self._parameters.items():
                self.start(name, **parameters)
            self.wait_for(self._connected, "the nodes to connect")
        except BaseException:
            self.close()
            raise
        return self

    def frames(self, count: int) -> Iterator[DemoFrame]:
        """Yield the next `count` frames that came back whole."""
        for _ in range(count):
            self._asked = -_STEP_AGAIN_S
            self.wait_for(self._frame_is_back, "an estimate")
            yield self._complete.pop(0)

    def _take_snapshot(self) -> None:
        """Show the vision node how the model's natural features look, unless it has been told."""
        vision, simulator = self._parameters.get("vision"), self._parameters["simulator"]
        if vision is None or "snapshot" in vision:
            return
        names = simulator.keys() & {field.name for field in fields(StreamSettings)}
        settings = StreamSettings(**{name: simulator[name] for name in names})
        if snapshot := MockStream(self._model, settings).snapshot():
            vision["snapshot"] = Path(self._folder.name, "snapshot.npz")
            save_snapshot(vision["snapshot"], *snapshot)

    def _connected(self) -> bool:
        between = ["observations"]
        if "vision" in self._parameters:
            between += ["image", "depth", "picture", "cues", "expected_mesh", "gripper_1/opening"]
        return (
            self._step.service_is_ready()
            and all(map(self.node.count_publishers, [*self._topics, *between]))
            and all(map(self.node.count_subscribers, between))
        )

    def _frame_is_back(self) -> bool:
        if self._complete:
            return True
        if self._stepped and time.monotonic() - self._asked > _STEP_AGAIN_S:
            self._asked = time.monotonic()
            self._step.call_async(Trigger.Request())
        return False

    def _collect(self, topic: str, message: Any) -> None:
        stamp = nanoseconds(message.header.stamp)
        parts = self._open.setdefault(stamp, {})
        parts[topic] = message
        if topic == "status" and message.status[0].message == Status.LOST:
            parts["displacements"] = None
        if self._topics.keys() <= parts.keys():
            self._complete.append(_frame(stamp, self._open.pop(stamp)))
        if len(self._open) > _MOST_OPEN:
            del self._open[next(iter(self._open))]


def _frame(stamp: int, parts: Mapping[str, Any]) -> DemoFrame:
    return DemoFrame(
        stamp=stamp / 1e9,
        vertices=read_cloud(parts["displacements"]) if parts["displacements"] else None,
        truth=read_cloud(parts["ground_truth"]),
        status=Status(parts["status"].status[0].message),
        reason=report_values(parts["status"])["reason"],
        overlay=read_colour(parts["overlay"]) if "overlay" in parts else None,
        grasps=tuple(read_pose(pose, "grasps") for pose in parts.get("grasps", PoseArray()).poses),
    )
