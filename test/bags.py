"""Small bags, written message by message."""

from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

STORE = get_typestore(Stores.ROS2_JAZZY)


def new(kind, *values, store=STORE):
    return store.types[kind.replace("/", "/msg/")](*values)


def transform(x, quaternion=(0, 0, 0, 1)):
    return new(
        "geometry_msgs/Transform",
        new("geometry_msgs/Vector3", x, 0, 0),
        new("geometry_msgs/Quaternion", *quaternion),
    )


def write(path, messages, storage="MCAP", compression=None):
    old = storage == "ros1"
    store = get_typestore(Stores.ROS1_NOETIC) if old else STORE
    plugin = None if old else rosbag2.StoragePlugin[storage]
    writer = rosbag1.Writer(path) if old else rosbag2.Writer(path, version=8, storage_plugin=plugin)
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        topics = {}
        for topic, time, message in messages:
            kind = message.__msgtype__
            topics[topic] = topics.get(topic) or writer.add_connection(topic, kind, typestore=store)
            serialise = store.serialize_ros1 if old else store.serialize_cdr
            writer.write(topics[topic], time, serialise(message, kind))
    return path
