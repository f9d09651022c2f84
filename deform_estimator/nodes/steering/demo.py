"""A client of the steering node that sends goal after goal, but only to a simulated robot."""

from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import PointCloud2
from std_srvs.srv import SetBool

from deform_estimator.core.pose import Pose
from deform_estimator.errors import SteeringError
from deform_estimator.geometry.embedding import embed
from deform_estimator.geometry.pca import principal_axes
from deform_estimator.geometry.sampling import axes_across
from deform_estimator.nodes.base import BaseNode
from deform_estimator.nodes.clouds import UNLOADED, XYZ, make_cloud
from deform_estimator.nodes.messages.conversions import report_values
from deform_estimator.nodes.messages.shape import Shape
from deform_estimator.nodes.parameters import MODEL
from deform_estimator.nodes.scope import load_scopes
from deform_estimator.nodes.steering.shape_input import ShapeInput

_PATIENCE_S = 30  # for one goal
_REACH, _MET = 0.08, 0.004  # of the object's size
_TURN = 2.4  # radians from one goal to the next, which never repeats


class SteeringDemo(BaseNode):
    """Steers the model's first landmark, or else a point far along it, around a circle."""

    NAME = "steering_demo"
    PARAMETERS = (MODEL,)

    def start(self) -> None:
        (scope,) = load_scopes(self)
        model = scope.model
        body, points = model.body, model.body.mesh.vertices
        centre, outer = points.mean(axis=0), points[body.mesh.surface_vertices]
        along = principal_axes(points - centre, 1)[1][0]
        if not body.is_free and (centre - points[body.fixed].mean(axis=0)) @ along < 0:
            along = -along
        aim = centre + 0.25 * body.mesh.size * along
        nearest = outer[np.linalg.norm(outer - aim, axis=1).argmin()]
        self._point = np.array(next(iter(model.landmarks.values()), nearest))
        self._steps = _REACH * body.mesh.size * axes_across(along)
        self._tie, self._met = embed(body.mesh, self._point[None]), _MET * body.mesh.size
        self._shapes, self._angle, self._waited = ShapeInput(scope), 0.0, 0
        self._goals = self.publisher(PointCloud2, "goal_shape")
        self._enable = self.node.create_client(SetBool, "enable_steering")
        self._answer: Any = None
        self._pose: Pose | None = None
        self.subscribe(DiagnosticArray, "steering_status", self._on_status, 1)
        self.every(1.0, self._tick)

    def _on_status(self, status: DiagnosticArray) -> None:
        """Enable again after a stop, as a busy machine causes: the robot is only simulated."""
        if report_values(status)["state"] == "stopped" and self._answer and self._answer.done():
            self._answer = None

    def _tick(self) -> None:
        try:
            shape = self._shapes.newest()
        except SteeringError:
            return  # the estimator's status tells why
        if not shape.simulated:
            raise SteeringError("the demo steers only the simulator's grippers")
        if self._answer is None:
            if self._enable.service_is_ready():
                self._answer = self._enable.call_async(SetBool.Request(data=True))
        elif self._answer.done() and not self._answer.result().success:
            refusal, self._answer = self._answer.result().message, None
            raise SteeringError(f"steering was not enabled: {refusal}")
        elif self._answer.done():
            self._send_goal(shape)

    def _send_goal(self, shape: Shape) -> None:
        """Send the present goal, and go on to the next once it is met."""
        self._pose = self._pose or shape.sensor_from_object
        step = np.array([np.cos(self._angle), np.sin(self._angle)]) @ self._steps
        target = self._pose.apply(self._point + step)
        row = np.concatenate([target, self._point])[None]
        self._goals.publish(make_cloud(shape.header, (*XYZ, *UNLOADED), row))
        place = shape.sensor_from_object.apply(self._tie.apply(shape.estimate.vertices))
        self._waited += 1
        if np.linalg.norm(place - target) < self._met or self._waited > _PATIENCE_S:
            self._angle, self._waited = self._angle + _TURN, 0
