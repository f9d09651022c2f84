"""When MoveIt gets the object's shape. A change during a grasp would abort the grasp."""

import time

from std_srvs.srv import SetBool

from deform_estimator.errors import DeformError, MissingExtraError
from deform_estimator.grasping.landmarks import Landmarks
from deform_estimator.grasping.surface import PlannerSurface
from deform_estimator.nodes.base import BaseNode
from deform_estimator.nodes.messages.moveit import collision_object, collision_type
from deform_estimator.nodes.messages.shape import Shape
from deform_estimator.nodes.parameters import Parameter

COLLISION_PARAMETERS = (
    Parameter(
        "collision_period",
        0.0,
        "Seconds between collision objects; 0 sends one only on request",
        limits=(0, 3600),
    ),
)


class CollisionFeed:
    """Sends `collision_object` on request or throttled, and never while it is held."""

    def __init__(
        self, owner: BaseNode, name: str, surface: PlannerSurface, landmarks: Landmarks
    ) -> None:
        self._name, self._surface, self._landmarks = name, surface, landmarks
        self._period = owner.settings["collision_period"]
        kind = collision_type()
        self._publisher = owner.publisher(kind, "collision_object") if kind else None
        if self._period and not kind:
            owner.log.warning("collision_period has no effect: moveit_msgs is not installed")
        self._shape: Shape | None = None
        self._why_none = "there is no estimate yet"
        self._held, self._sent = False, -float("inf")
        owner.trigger("publish_collision_object", self.send)
        owner.node.create_service(SetBool, "hold", self.hold)

    def update(self, shape: Shape) -> None:
        """Take a shape that a planner may act on."""
        self._shape = shape
        due = self._period and time.monotonic() - self._sent >= self._period
        if due and self._publisher and not self._held:
            self.send()

    def withdraw(self, reason: str) -> None:
        """Send nothing until the next `update`. MoveIt keeps the obstacle that it has."""
        self._shape, self._why_none = None, reason

    def hold(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        """Stop or resume the updates."""
        self._held = request.data
        response.success = True
        response.message = f"the collision object is {'held' if self._held else 'released'}"
        return response

    def send(self) -> str:
        """Publish the newest shape, padded by its uncertainty."""
        if self._held:
            raise DeformError("the collision object is held; call hold with data: false")
        if self._shape is None:
            raise DeformError(self._why_none)
        if self._publisher is None:
            raise MissingExtraError("moveit_msgs is not installed; install ros-jazzy-moveit-msgs")
        shape = self._shape
        surface = self._surface.mesh(shape.estimate, padded=True)
        subframes = self._landmarks.poses(shape.estimate)
        self._publisher.publish(
            collision_object(shape.header, self._name, shape.sensor_from_object, surface, subframes)
        )
        self._sent = time.monotonic()
        return f"sent {self._name}, with {len(surface.triangles)} triangles"
