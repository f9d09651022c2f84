"""All use of moveit_msgs, which is optional."""

from collections.abc import Mapping
from typing import Any

from rclpy.serialization import deserialize_message
from shape_msgs.msg import Mesh
from std_msgs.msg import Header

from deform_estimator.core.mesh import Surface
from deform_estimator.core.pose import Pose
from deform_estimator.nodes.messages.conversions import pose_message
from deform_estimator.nodes.messages.splicing import mesh_bytes


def collision_type() -> Any:
    """Return the class CollisionObject, or None where MoveIt is not installed."""
    try:
        from moveit_msgs.msg import CollisionObject
    except ImportError:
        return None
    return CollisionObject


def collision_object(
    header: Header, name: str, pose: Pose, surface: Surface, subframes: Mapping[str, Pose]
) -> Any:
    """Return the object at `pose`. Its `surface` and `subframes` are in the object's own frame.

    MoveIt multiplies the object's pose by the mesh's, so the mesh's stays the identity. ADD
    replaces the shape, where MOVE would ignore it and REMOVE would forget allowed collisions.
    """
    kind = collision_type()
    return kind(
        header=header,
        id=name,
        operation=kind.ADD,
        pose=pose_message(pose),
        meshes=[deserialize_message(mesh_bytes(surface), Mesh)],
        mesh_poses=[pose_message(Pose())],
        subframe_names=list(subframes),
        subframe_poses=[pose_message(subframe) for subframe in subframes.values()],
    )
