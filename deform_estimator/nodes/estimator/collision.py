"""MoveIt's collision object, and when it is sent. All use of moveit_msgs, which is optional."""

import time
from typing import Any

from rclpy.serialization import deserialize_message
from shape_msgs.msg import Mesh
from std_srvs.srv import SetBool

from deform_estimator.core.pose import Pose
from deform_estimator.errors import DeformError, MissingExtraError
from deform_estimator.grasping.landmarks import Landmarks
from deform_estimator.grasping.surface import PlannerSurface
from deform_estimator.nodes.messages.conversions import pose_message, wanted
from deform_estimator.nodes.messages.shape import Shape
from deform_estimator.nodes.messages.splicing import mesh_bytes
from deform_estimator.nodes.scope import Scope

try:
    from moveit_msgs.msg import CollisionObject
except ImportError:
    CollisionObject = None


class CollisionFeed:
    """Sends `collision_object` on request or throttled, and never while it is held."""

    def __init__(
        self, scope: Scope, name: str, surface: PlannerSurface, landmarks: Landmarks
    ) -> None:
        self._name, self._surface, self._landmarks = name, surface, landmarks
        owner = scope.owner
        self._header = owner.header
        self._period = owner.settings["collision_period"]
        self._publisher = CollisionObject and owner.publisher(CollisionObject, "collision_object")
        if self._period and not self._publisher:
            owner.log.warning("collision_period has no effect: moveit_msgs is not installed")
        self._shape: Shape | None = None
        self._why_none = "there is no estimate yet"
        self._held, self._sent = False, -float("inf")
        owner.service(scope.topic("publish_collision_object"), self.send)
        owner.service(scope.topic("remove_collision_object"), self.remove)
        owner.service(scope.topic("hold"), self.hold, SetBool)

    def update(self, shape: Shape) -> None:
        """Take a shape that a planner may act on."""
        self._shape = shape
        due = self._period and time.monotonic() - self._sent >= self._period
        if due and self._publisher and wanted(self._publisher) and not self._held:
            self.send()

    def withdraw(self, reason: str) -> None:
        """Send nothing until the next `update`. MoveIt keeps the obstacle that it has."""
        self._shape, self._why_none = None, reason

    def hold(self, held: bool) -> str:
        """Stop or resume the updates."""
        self._held = held
        return f"the collision object is {'held' if held else 'released'}"

    def remove(self) -> str:
        """Take the object out of MoveIt's scene, and hold the updates that would bring it back.

        MoveIt Servo halts while the fingers are inside an obstacle.
        """
        self._heard().publish(
            CollisionObject(header=self._header(), id=self._name, operation=CollisionObject.REMOVE)
        )
        self._held = True
        return f"removed {self._name}; it stays away until hold is called with data: false"

    def send(self) -> str:
        """Publish the newest shape, padded by its uncertainty.

        MoveIt multiplies the object's pose by the mesh's, so the mesh's stays the identity. ADD
        replaces the shape, where MOVE would ignore it and REMOVE would forget allowed collisions.
        """
        if self._held:
            raise DeformError("the collision object is held; call hold with data: false")
        if self._shape is None:
            raise DeformError(self._why_none)
        publisher, shape = self._heard(), self._shape
        surface = self._surface.mesh(shape.estimate, padded=True)
        subframes = self._landmarks.poses(shape.estimate)
        message = CollisionObject(
            header=shape.header,
            id=self._name,
            operation=CollisionObject.ADD,
            pose=pose_message(shape.sensor_from_object),
            meshes=[deserialize_message(mesh_bytes(surface), Mesh)],
            mesh_poses=[pose_message(Pose())],
            subframe_names=list(subframes),
            subframe_poses=[pose_message(subframe) for subframe in subframes.values()],
        )
        publisher.publish(message)
        self._sent = time.monotonic()
        return f"sent {self._name}, with {len(surface.triangles)} triangles"

    def _heard(self) -> Any:
        """Return the publisher, or raise the cause if its message would reach nobody."""
        if self._publisher is None:
            raise MissingExtraError("moveit_msgs is not installed; install ros-jazzy-moveit-msgs")
        if not wanted(self._publisher):
            raise DeformError(
                f"nobody listens on {self._publisher.topic_name}: start move_group, or remap "
                "collision_object into its namespace"
            )
        return self._publisher
