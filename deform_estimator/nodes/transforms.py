"""All use of tf2, which is optional."""

from collections.abc import Mapping
from typing import Any

import rclpy
from geometry_msgs.msg import Transform, TransformStamped
from rclpy.duration import Duration
from rclpy.time import Time
from std_msgs.msg import Header

from deform_estimator.core.pose import Pose
from deform_estimator.errors import MissingExtraError, RegistrationError
from deform_estimator.nodes.messages.conversions import pose_from_numbers, pose_message, vector

try:
    import tf2_ros
except ImportError:
    tf2_ros = None

_WAIT = Duration(seconds=0.05)


class FrameSender:
    """Broadcasts frames where tf2 is installed, and does nothing elsewhere."""

    def __init__(self, node: Any) -> None:
        self._broadcaster = tf2_ros.TransformBroadcaster(node) if tf2_ros else None
        self.available = self._broadcaster is not None

    def send(self, header: Header, poses: Mapping[str, Pose]) -> None:
        """Broadcast each named pose as a child of the header's frame."""
        if self._broadcaster is not None and header.frame_id:
            self._broadcaster.sendTransform([_stamped(header, *item) for item in poses.items()])


def _stamped(header: Header, name: str, pose: Pose) -> TransformStamped:
    rotation = pose_message(pose).orientation
    transform = Transform(translation=vector(pose.translation), rotation=rotation)
    return TransformStamped(header=header, child_frame_id=name, transform=transform)


class FixedFrame:
    """Tells where a moving camera was, in a frame in which the clamp stands still."""

    def __init__(self, node: Any, name: str) -> None:
        if tf2_ros is None:
            raise MissingExtraError("the parameter fixed_frame needs the ROS package tf2_ros")
        self._name, self._buffer = name, tf2_ros.Buffer()
        # A node and thread of its own, so that transforms arrive while a lookup waits for them.
        listening = rclpy.create_node(
            f"{node.get_name()}_tf",
            namespace=node.get_namespace(),
            cli_args=["--ros-args", "-r", f"__node:={node.get_name()}_tf"],
            start_parameter_services=False,
        )
        self._listener = tf2_ros.TransformListener(self._buffer, listening, spin_thread=True)
        self._newest = 0

    def fixed_from_sensor(self, header: Header) -> Pose:
        """Return the pose of the header's frame at the header's stamp."""
        stamp = Time.from_msg(header.stamp)
        if stamp.nanoseconds < self._newest - 10**9:
            self._buffer.clear()  # after a bag loops, tf2 would refuse its transforms as old
        self._newest = stamp.nanoseconds
        try:
            found = self._buffer.lookup_transform(self._name, header.frame_id, stamp, _WAIT)
        except tf2_ros.TransformException as error:
            raise RegistrationError(
                f"TF does not place {header.frame_id} in {self._name}: {error}"
            ) from error
        move, turn = found.transform.translation, found.transform.rotation
        return pose_from_numbers((move.x, move.y, move.z), (turn.x, turn.y, turn.z, turn.w))

    def close(self) -> None:
        """End the listener's thread."""
        self._listener.executor.shutdown()
        self._listener.dedicated_listener_thread.join()
