"""The estimator's shape, as another node receives it."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import PointCloud2

from deform_estimator.core.estimate import Estimate, Status
from deform_estimator.core.loading import Support
from deform_estimator.errors import SteeringError
from deform_estimator.geometry.alignment import rigid_fit
from deform_estimator.grasping.situation import Situation
from deform_estimator.nodes.base import QUEUE
from deform_estimator.nodes.clouds import XYZ, read_cloud
from deform_estimator.nodes.inputs import Input
from deform_estimator.nodes.messages.conversions import GRIPPERS, report_values
from deform_estimator.nodes.messages.shape import Shape
from deform_estimator.nodes.scope import Scope
from deform_estimator.steering.patch import finite

_MESH_ERROR = 1e-3  # of its size: by this, the estimator's mesh may differ from ours


class ShapeInput:
    """Joins `displacements` and `status`. It calls `unusable` once a status forbids acting."""

    def __init__(self, scope: Scope, unusable: Callable[[], None] = lambda: None) -> None:
        self._model, self._unusable = scope.model, unusable
        self._clouds: deque[PointCloud2] = deque(maxlen=QUEUE)
        self._came: deque[tuple[Time, float]] = deque(maxlen=QUEUE)  # each stamp, and when
        self.held_by: tuple[str, ...] = ()  # as the estimator last said
        self._statuses: deque[DiagnosticArray] = deque(maxlen=QUEUE)  # since the last bad one
        self._problem = "no estimate has arrived on `displacements` and `status`"
        Input(scope.owner, scope.topic("displacements"), [PointCloud2], self._on_cloud)
        Input(scope.owner, scope.topic("status"), [DiagnosticArray], self._on_status, queue=QUEUE)

    def newest(self) -> Shape:
        """Return the newest shape, or raise the cause if there is no usable one."""
        for cloud in reversed(self._clouds):
            for status in self._statuses:
                if status.header.stamp == cloud.header.stamp:
                    return self._shape(cloud, status)
        raise SteeringError(self._problem)

    def waited(self, shape: Shape) -> float:
        """Return the seconds, on the steady clock, since the stamp of `shape` first came."""
        return time.monotonic() - next(
            at for stamp, at in self._came if stamp == shape.header.stamp
        )

    def _on_cloud(self, cloud: PointCloud2) -> None:
        stamp = cloud.header.stamp
        first = next((at for other, at in self._came if other == stamp), time.monotonic())
        self._clouds.append(cloud)
        self._came.append((stamp, first))

    def _on_status(self, message: DiagnosticArray) -> None:
        status = Status(message.status[0].message)
        if status.usable:
            self._statuses.append(message)
            holders = report_values(message).get("held_by", "").split(", ")
            self.held_by = tuple(name for name in GRIPPERS if name in holders)
            return
        self._problem = f"the estimate is {status}: {report_values(message).get('reason', '')}"
        self._statuses.clear()
        self._unusable()

    def _shape(self, cloud: PointCloud2, status: DiagnosticArray) -> Shape:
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
            status=Status(status.status[0].message),
        )
        support = None
        if plane := report_values(status).get("table"):
            *up, height = finite(np.array(plane.split(), float), (4,), "the table")
            support = Support(np.array(up), height).moved(pose.inverse())
        return Shape(cloud.header, Situation(estimate, support=support), pose)
