"""All use of tf2, which is optional."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import rclpy
from geometry_msgs.msg import Transform, TransformStamped
from rclpy.duration import Duration
from rclpy.time import Time
from std_msgs.msg import Header

from deform_estimator.core.pose import Pose
from deform_estimator.errors import MissingExtraError, RegistrationError
from deform_estimator.nodes.messages.conversions import checked_pose, pose_message, vector

try:
    import tf2_ros
except ImportError:
    tf2_ros = None

_WAIT = Duration(seconds=0.05)
_WAIT_AGAIN_S = 0.5
_OPTICAL_FROM_BODY = np.array([[0.0, -1, 0], [0, 0, -1], [1, 0, 0]])


class FrameSender:
    """Broadcasts frames where tf2 is installed, and does nothing elsewhere."""

    def __init__(self, node: Any) -> None:
        self._broadcaster = tf2_ros.TransformBroadcaster(node) if tf2_ros else None
        self.available = self._broadcaster is not None

    def send(self, header: Header, poses: Mapping[str, Pose]) -> None:
        """Broadcast each named pose as a child of the header's frame."""
        if self._broadcaster is not None and header.frame_id:
            self._broadcaster.sendTransform([_stamped(header, *item) for item in poses.items()])


def anchor(node: Any, optical_frame: str) -> None:
    """Make a camera's frame exist in TF, for RViz: it gets a child with a body's axes (REP 103).

    The camera's frame is the parent, so that it can still be hung anywhere in a robot's tree.
    """
    if tf2_ros is not None:
        body = Pose(_OPTICAL_FROM_BODY)
        link = _stamped(Header(frame_id=optical_frame), f"{optical_frame}_link", body)
        tf2_ros.StaticTransformBroadcaster(node).sendTransform(link)


def _stamped(header: Header, name: str, pose: Pose) -> TransformStamped:
    rotation = pose_message(pose).orientation
    transform = Transform(translation=vector(pose.translation), rotation=rotation)
    return TransformStamped(header=header, child_frame_id=name, transform=transform)


def _buffer() -> Any:
    class Buffer(tf2_ros.Buffer):  # type: ignore[misc]
        """Knows each frame's parent, and keeps its static transforms when it is cleared.

        From geometry2 0.45 on, tf2's own forgets them, and nobody sends them again.
        """

        def __init__(self) -> None:
            super().__init__()
            self.parents: dict[str, str] = {}
            self.static: dict[str, TransformStamped] = {}

        def set_transform(self, link: TransformStamped, *authority: str) -> None:
            self.parents[link.child_frame_id] = link.header.frame_id
            super().set_transform(link, *authority)

        def set_transform_static(self, link: TransformStamped, *authority: str) -> None:
            self.parents[link.child_frame_id] = link.header.frame_id
            self.static[link.child_frame_id] = link
            super().set_transform_static(link, *authority)

        def clear(self) -> None:
            super().clear()
            for link in list(self.static.values()):
                super().set_transform_static(link, "default_authority")

    return Buffer()


def _pose(transform: Transform) -> Pose:
    move, turn = transform.translation, transform.rotation
    return checked_pose([move.x, move.y, move.z, turn.x, turn.y, turn.z, turn.w], "a transform")


class Frames:
    """Tells where one frame was in another. It listens to TF once two differ, or when told to."""

    available = tf2_ros is not None

    def __init__(self, node: Any) -> None:
        self._node = node
        self._buffer: Any = None
        self._newest = 0
        self._failed: dict[tuple[str, str], float] = {}

    def listen(self, purpose: str = "reading TF") -> None:
        """Start listening, or raise MissingExtraError."""
        if tf2_ros is None:
            raise MissingExtraError(f"{purpose} needs the ROS package tf2_ros")
        if self._buffer is not None:
            return
        node, self._buffer = self._node, _buffer()
        # A node and thread of its own, so that transforms arrive while a lookup waits for them.
        listening = rclpy.create_node(
            f"{node.get_name()}_tf",
            namespace=node.get_namespace(),
            cli_args=["--ros-args", "-r", f"__node:={node.get_name()}_tf"],
            start_parameter_services=False,
        )
        self._listener = tf2_ros.TransformListener(self._buffer, listening, spin_thread=True)

    def pose(self, parent: str, header: Header, in_order: bool = True) -> Pose:
        """Return the pose in `parent` of the header's frame at its stamp; zero means the newest.

        It waits a little for TF, but not again for frames that have just failed. Among stamps that
        come `in_order`, an old one shows that the clock has jumped back.
        """
        if header.frame_id in ("", parent):
            return Pose()
        self.listen(f"placing {header.frame_id} in {parent}")
        stamp, pair = Time.from_msg(header.stamp), (parent, header.frame_id)
        if in_order and stamp.nanoseconds:
            if stamp.nanoseconds < self._newest - 10**9:
                self._buffer.clear()  # after a bag loops, tf2 would refuse its transforms as old
            self._newest = stamp.nanoseconds
        rested = time.monotonic() - self._failed.get(pair, -np.inf) > _WAIT_AGAIN_S
        try:
            found = self._buffer.lookup_transform(*pair, stamp, _WAIT if rested else Duration())
        except tf2_ros.TransformException as error:
            if rested:
                self._failed[pair] = time.monotonic()
            raise RegistrationError(
                f"TF does not place {header.frame_id} in {parent}: {error}"
            ) from error
        return _pose(found.transform)

    def camera_pose(self, parent: str, header: Header) -> Pose:
        """Return `pose` for a camera's frame, unless TF shows that to have a body's axes."""
        if not header.frame_id:
            raise RegistrationError(f"it names no frame, so TF does not place it in {parent}")
        self.listen()
        pose = self.pose(parent, header)  # first, since the static links may come while it waits
        for child, link in list(self._buffer.static.items()):
            if link.header.frame_id == header.frame_id and np.allclose(
                _pose(link.transform).rotation.T, _OPTICAL_FROM_BODY, atol=0.05
            ):
                raise RegistrationError(
                    f"the camera's frame {header.frame_id} has x forward, but its images need z "
                    f"forward, as {child} has. Set the vision node's optical_frame to {child}, "
                    "or Gazebo's optical_frame_id"
                )
        return pose

    def root(self, frame: str) -> str:
        """Return the frame at the top of the tree that holds `frame`."""
        parents = {} if self._buffer is None else dict(self._buffer.parents)
        while frame in parents:
            frame = parents.pop(frame)
        return frame

    def close(self) -> None:
        """End the listener's thread."""
        if self._buffer is not None:
            self._listener.executor.shutdown()
            self._listener.dedicated_listener_thread.join()
