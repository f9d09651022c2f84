"""A stand-in for moveit_msgs. A CollisionObject has MoveIt's fields, and travels as JSON text."""

import json

from geometry_msgs.msg import Pose
from std_msgs.msg import String

type(String).__import_type_support__()


def _numbers(pose):
    at, turn = pose.position, pose.orientation
    return [at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w]


class _Kind(type(String)):
    """rclpy sends only generated classes, so calling this one makes a String."""

    def __call__(cls, *, header, id, operation, pose=None, meshes=(), mesh_poses=(), **subframes):
        names, poses = subframes.pop("subframe_names", ()), subframes.pop("subframe_poses", ())
        assert not subframes
        content = {
            "frame": header.frame_id,
            "id": id,
            "operation": ord(operation),
            "pose": _numbers(pose or Pose()),
            "vertices": [[(v.x, v.y, v.z) for v in mesh.vertices] for mesh in meshes],
            "mesh_poses": list(map(_numbers, mesh_poses)),
            "subframes": dict(zip(names, map(_numbers, poses), strict=True)),
        }
        return String(data=json.dumps(content))

    def __instancecheck__(cls, message):
        return isinstance(message, String)


class CollisionObject(metaclass=_Kind):
    ADD, REMOVE, APPEND, MOVE = b"\0", b"\1", b"\2", b"\3"
