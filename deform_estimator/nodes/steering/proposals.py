"""The predicted shape and forces for poses that are proposed to the grippers."""

from collections.abc import Callable
from functools import partial

import numpy as np
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import PoseStamped, Wrench, WrenchStamped
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from visualization_msgs.msg import Marker

from deform_estimator.errors import DeformError, SteeringError
from deform_estimator.nodes.base import BaseNode
from deform_estimator.nodes.clouds import XYZ, make_cloud
from deform_estimator.nodes.grippers import Grippers
from deform_estimator.nodes.messages.conversions import GRIPPERS, read_pose, vector
from deform_estimator.nodes.messages.shape import Shape
from deform_estimator.nodes.rviz.annotations import new_marker
from deform_estimator.nodes.rviz.colouring import lit_mesh
from deform_estimator.nodes.steering.holding import Holding
from deform_estimator.steering.predictor import Prediction
from deform_estimator.steering.supervisor import motions

_COLOUR = np.array([0.3, 0.8, 1.0])


class Proposals:
    """Answers `gripper_N/proposed_pose`. `present` gives the shape now, and how it is held."""

    def __init__(
        self, owner: BaseNode, grippers: Grippers, present: Callable[[], tuple[Shape, Holding]]
    ) -> None:
        self._owner, self._grippers, self._present = owner, grippers, present
        self._proposals: dict[str, PoseStamped] = {}
        self._drawn: Header | None = None
        self._mesh = owner.publisher(Marker, "predicted_mesh")
        self._cloud = owner.publisher(PointCloud2, "predicted_shape")
        self._wrenches = {
            name: owner.publisher(WrenchStamped, f"{name}/predicted_wrench") for name in GRIPPERS
        }
        for name in GRIPPERS:
            owner.subscribe(PoseStamped, f"{name}/proposed_pose", partial(self._answer, name), 1)

    def _answer(self, name: str, message: PoseStamped) -> None:
        self._proposals[name] = message
        try:
            shape, holding = self._present()
            if name not in holding.names:
                raise SteeringError(f"{name} does not hold the object")
            self._show(shape, holding, self._predict(shape, holding, message.header))
        except DeformError as error:
            header = self._drawn or message.header  # RViz drops a marker that has no frame
            self._mesh.publish(Marker(header=header, ns="predicted_mesh", action=Marker.DELETE))
            raise SteeringError(f"no prediction for {name}: {error}") from error

    def _predict(self, shape: Shape, holding: Holding, asked: Header) -> Prediction:
        """Move each gripper whose proposal has the stamp of `asked`; the others hold still."""
        seen = shape.header
        now = [self._grippers.jaws(name, seen).pose for name in holding.names]
        then = list(now)
        for index, name in enumerate(holding.names):
            proposal = self._proposals.get(name)
            if proposal is not None and proposal.header.stamp == asked.stamp:
                own = Header(stamp=seen.stamp, frame_id=proposal.header.frame_id)
                frame = self._owner.tf.pose(seen.frame_id, own)
                then[index] = frame @ read_pose(proposal.pose, "proposed_pose")
        steps = shape.sensor_from_object.inverse().rotate(motions(now, then))
        return holding.predictor.predict(
            steps[:, 0],
            steps[:, 1],
            estimate=shape.estimate,
            table=shape.situation.support,
            friction=self._owner.settings["table_friction"],
        )

    def _show(self, shape: Shape, holding: Holding, found: Prediction) -> None:
        header, pose = shape.header, shape.sensor_from_object
        self._drawn = Header(frame_id=header.frame_id)
        vertices = pose.apply(found.vertices)
        self._cloud.publish(make_cloud(header, XYZ, vertices))
        corners = vertices[holding.predictor.model.body.mesh.triangles]
        marker = new_marker(header, "predicted_mesh", Marker.TRIANGLE_LIST)
        marker.lifetime = Duration(sec=10)
        self._mesh.publish(lit_mesh(marker, corners, _COLOUR, alpha=0.5))
        forces = pose.rotate(found.forces)
        torques = pose.rotate(found.torques) + np.cross(pose.apply(found.centres), forces)
        for name, force, torque in zip(holding.names, forces, torques, strict=True):
            wrench = Wrench(force=vector(force), torque=vector(torque))
            self._wrenches[name].publish(WrenchStamped(header=header, wrench=wrench))
