"""A stand-in for tf2_ros. As there, the topics are global, frames form a tree, and a transform is
interpolated between its stamps but never extrapolated. Unlike there, transforms travel singly."""

import threading

import numpy as np
from geometry_msgs.msg import Quaternion, Transform, TransformStamped, Vector3
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.time import Time
from scipy.spatial.transform import Rotation, Slerp

LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
CACHE_NS = 10 * 10**9


class TransformException(Exception):
    pass


class TransformBroadcaster:
    topic, qos = "/tf", 100

    def __init__(self, node):
        self._publisher = node.create_publisher(TransformStamped, self.topic, self.qos)

    def sendTransform(self, transforms):
        for transform in transforms if isinstance(transforms, list) else [transforms]:
            self._publisher.publish(transform)


class StaticTransformBroadcaster(TransformBroadcaster):
    topic, qos = "/tf_static", LATCHED


def _matrix(turn, move):
    return np.block([[turn.as_matrix(), np.reshape(move, (3, 1))], [np.eye(4)[3:]]])


def _parts(stamped):
    at, turn = stamped.transform.translation, stamped.transform.rotation
    return Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]), np.array([at.x, at.y, at.z])


class Buffer:
    def __init__(self):
        self._static, self._moving, self._changed = {}, {}, threading.Condition()

    def clear(self):
        with self._changed:
            self._moving.clear()
            self._static.clear()  # as from geometry2 0.45 on

    def set_transform(self, transform, authority):
        stamp = Time.from_msg(transform.header.stamp).nanoseconds
        with self._changed:
            history = self._moving.get(transform.child_frame_id, {}) | {stamp: transform}
            oldest = max(history) - CACHE_NS
            self._moving[transform.child_frame_id] = {
                s: t for s, t in history.items() if s >= oldest
            }
            self._changed.notify_all()

    def set_transform_static(self, transform, authority):
        with self._changed:
            self._static[transform.child_frame_id] = transform
            self._changed.notify_all()

    def lookup_transform(self, target_frame, source_frame, time, timeout):
        def found():
            targets, sources = (self._ancestors(f, time) for f in (target_frame, source_frame))
            return [np.linalg.inv(targets[f]) @ sources[f] for f in sources if f in targets]

        with self._changed:
            matrices = self._changed.wait_for(found, timeout.nanoseconds / 1e9)
        if not matrices:
            raise TransformException("the frames are not connected at that time")
        move = dict(zip("xyz", matrices[0][:3, 3].tolist(), strict=True))
        turn = Rotation.from_matrix(matrices[0][:3, :3]).as_quat().tolist()
        rotation = Quaternion(**dict(zip("xyzw", turn, strict=True)))
        return TransformStamped(transform=Transform(translation=Vector3(**move), rotation=rotation))

    def _ancestors(self, frame, time):
        """The frame's pose in itself and in each frame above it."""
        poses = {frame: np.eye(4)}
        while link := self._link(frame, time.nanoseconds):
            poses[link[0]], frame = link[1] @ poses[frame], link[0]
        return poses

    def _link(self, child, stamp):
        if static := self._static.get(child):
            return static.header.frame_id, _matrix(*_parts(static))
        history = self._moving.get(child, {})
        stamp = stamp or max(history, default=0)
        before = max((each for each in history if each <= stamp), default=None)
        after = min((each for each in history if each >= stamp), default=None)
        if before is None or after is None:
            return None
        share = (stamp - before) / max(after - before, 1)
        turns, moves = zip(_parts(history[before]), _parts(history[after]), strict=True)
        turn = Slerp([0, 1], Rotation.concatenate(turns))(share)
        move = (1 - share) * moves[0] + share * moves[1]
        return history[before].header.frame_id, _matrix(turn, move)


class TransformListener:
    def __init__(self, buffer, node, *, spin_thread):
        for topic, keep, qos in (
            ("/tf", buffer.set_transform, 100),
            ("/tf_static", buffer.set_transform_static, LATCHED),
        ):
            node.create_subscription(
                TransformStamped, topic, lambda link, keep=keep: keep(link, "a publisher"), qos
            )
        self.executor = SingleThreadedExecutor()
        self.executor.add_node(node)
        self.dedicated_listener_thread = threading.Thread(target=self.executor.spin)
        self.dedicated_listener_thread.start()
