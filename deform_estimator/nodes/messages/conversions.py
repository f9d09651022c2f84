"""Small conversions between the package's types and standard messages."""

import array
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs import msg as geometry
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation
from std_msgs.msg import Header

from deform_estimator.core.arrays import Floats
from deform_estimator.core.estimate import Status
from deform_estimator.core.pose import Pose
from deform_estimator.errors import ObservationError

GRIPPERS = ("gripper_1", "gripper_2")
LEVELS = {
    Status.OK: DiagnosticStatus.OK,
    Status.DEGRADED: DiagnosticStatus.WARN,
    Status.UNRELIABLE: DiagnosticStatus.ERROR,
    Status.LOST: DiagnosticStatus.STALE,
}


def wanted(publisher: Any) -> bool:
    """Whether anyone would receive a message, so that it is worth making."""
    return bool(publisher.get_subscription_count())


def nanoseconds(stamp: Time) -> int:
    """Return a stamp as one exact number."""
    return int(stamp.sec * 10**9 + stamp.nanosec)


def seconds(stamp: Time) -> float:
    """Return a stamp in seconds."""
    return nanoseconds(stamp) / 1e9


def byte_array(values: NDArray[Any]) -> "array.array[int]":
    """Return the one form of `uint8[]` that rclpy takes without checking each byte."""
    data = array.array("B")
    data.frombytes(values.ravel().view(np.uint8).data)
    return data


def point(position: Floats) -> geometry.Point:
    """Return the message of a position (3,)."""
    x, y, z = map(float, position)
    return geometry.Point(x=x, y=y, z=z)


def vector(values: Iterable[float]) -> geometry.Vector3:
    """Return the message of a vector (3,)."""
    x, y, z = map(float, values)
    return geometry.Vector3(x=x, y=y, z=z)


def pose_message(pose: Pose) -> geometry.Pose:
    """Return the message of a pose."""
    x, y, z, w = map(float, Rotation.from_matrix(pose.rotation).as_quat())
    turn = geometry.Quaternion(x=x, y=y, z=z, w=w)
    return geometry.Pose(position=point(pose.translation), orientation=turn)


def pose_array(header: Header, poses: Iterable[Pose]) -> geometry.PoseArray:
    """Return the message of several poses."""
    return geometry.PoseArray(header=header, poses=[pose_message(pose) for pose in poses])


def report(
    header: Header, name: str, level: bytes, message: str, values: Mapping[str, str]
) -> DiagnosticArray:
    """Return a diagnostic message of one entry."""
    pairs = [KeyValue(key=key, value=value) for key, value in values.items()]
    entry = DiagnosticStatus(level=level, name=name, message=message, values=pairs)
    return DiagnosticArray(header=header, status=[entry])


def report_values(message: DiagnosticArray) -> dict[str, str]:
    """Return the keys and values of a report's first entry."""
    return {pair.key: pair.value for pair in message.status[0].values}


def read_pose(message: geometry.Pose, topic: str) -> Pose:
    """Return the pose of a message on `topic`."""
    at, turn = message.position, message.orientation
    return checked_pose([at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w], f"the pose on {topic}")


def checked_pose(numbers: Sequence[float], name: str) -> Pose:
    """Return the pose of a position and a unit quaternion. An error gives its `name`."""
    whole = len(numbers) == 7 and np.isfinite(numbers).all()
    if not whole or abs(np.linalg.norm(numbers[3:]) - 1) > 0.01:
        raise ObservationError(
            f"{name} is {numbers}; it takes x, y, z in metres and a unit quaternion qx, qy, qz, qw"
        )
    return Pose(Rotation.from_quat(numbers[3:]).as_matrix(), np.array(numbers[:3]))
