"""What the steering node listens to: the estimator's shape, and the robot's grippers."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import JointState, PointCloud2
from std_msgs.msg import Header

from deform_estimator.core.estimate import Estimate, Status
from deform_estimator.core.model import Model
from deform_estimator.core.pose import Pose
from deform_estimator.errors import SteeringError
from deform_estimator.geometry.alignment import rigid_fit
from deform_estimator.nodes.base import QUEUE, BaseNode
from deform_estimator.nodes.clouds import XYZ, read_cloud
from deform_estimator.nodes.inputs import Input
from deform_estimator.nodes.messages.conversions import GRIPPERS, read_pose, report_values
from deform_estimator.nodes.messages.shape import Shape
from deform_estimator.steering.patch import finite

_MESH_ERROR = 1e-3  # of its size: by this, the estimator's mesh may differ from ours


class ShapeInput:
    """Joins `displacements` and `status`. It calls `unusable` once a status forbids acting."""

    def __init__(
        self, owner: BaseNode, model: Model, unusable: Callable[[], None] = lambda: None
    ) -> None:
        self._model, self._unusable = model, unusable
        self._clouds: deque[PointCloud2] = deque(maxlen=QUEUE)
        self._statuses: deque[DiagnosticArray] = deque(maxlen=QUEUE)  # since the last bad one
        self._problem = "no estimate has arrived on `displacements` and `status`"
        Input(owner, lambda: ["displacements"], [PointCloud2], self._on_cloud)
        Input(owner, lambda: ["status"], [DiagnosticArray], self._on_status, queue=QUEUE)

    def newest(self) -> Shape:
        """Return the newest shape, or raise the cause if there is no usable one."""
        for cloud in reversed(self._clouds):
            for status in self._statuses:
                if status.header.stamp == cloud.header.stamp:
                    return self._shape(cloud, Status(status.status[0].message))
        raise SteeringError(self._problem)

    def _on_cloud(self, cloud: PointCloud2) -> None:
        self._clouds.append(cloud)

    def _on_status(self, message: DiagnosticArray) -> None:
        status = Status(message.status[0].message)
        if status.usable:
            self._statuses.append(message)
            return
        self._problem = f"the estimate is {status}: {report_values(message).get('reason', '')}"
        self._statuses.clear()
        self._unusable()

    def _shape(self, cloud: PointCloud2, status: Status) -> Shape:
        mesh, table = self._model.body.mesh, read_cloud(cloud, (*XYZ, "dx", "dy", "dz", "sigma"))
        other = SteeringError("the estimator runs another model than the steering node does")
        if len(table) != len(mesh.vertices):
            raise other
        unloaded = finite(table[:, :3] - table[:, 3:6], mesh.vertices.shape, "the estimate")
        pose = rigid_fit(mesh.vertices, unloaded)
        if np.abs(pose.apply(mesh.vertices) - unloaded).max() > _MESH_ERROR * mesh.size:
            raise other
        vertices = pose.inverse().apply(table[:, :3])
        estimate = replace(
            Estimate.lost(len(vertices), len(self._model.markers.on_object), ""),
            vertices=vertices,
            displacements=vertices - mesh.vertices,
            sigma=table[:, 6],
            status=status,
        )
        return Shape(cloud.header, estimate, pose)


@dataclass(frozen=True, eq=False)
class GripperState:
    """A gripper's `pose` in the frame of `header`, and its `opening`."""

    header: Header
    pose: Pose
    opening: float


class GripperInputs:
    """The newest `pose` and `opening` of each gripper."""

    def __init__(self, owner: BaseNode) -> None:
        self._newest: dict[str, Any] = {}
        for name in GRIPPERS:
            for topic, kind in ((f"{name}/pose", PoseStamped), (f"{name}/opening", JointState)):
                Input(owner, partial(list, [topic]), [kind], partial(self._keep, topic))

    def _keep(self, topic: str, message: Any) -> None:
        self._newest[topic] = message

    def state(self, name: str) -> GripperState:
        """Return a gripper's state, or raise the cause if it is not known."""
        for topic in (f"{name}/pose", f"{name}/opening"):
            if topic not in self._newest:
                raise SteeringError(f"nothing has arrived on {topic}")
        placed, joints = self._newest[f"{name}/pose"], self._newest[f"{name}/opening"].position
        if not joints:
            raise SteeringError(f"{name}/opening has no position")
        return GripperState(
            placed.header, read_pose(placed.pose, f"{name}/pose"), float(sum(joints))
        )
