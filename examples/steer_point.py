"""Lifts a point of the simulated bar by 20 mm in the camera's image, in closed loop.

First: ros2 launch deform_estimator estimate.launch.py steer:=true
"""

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from std_srvs.srv import SetBool

from deform_estimator.core.storage import load_model
from deform_estimator.nodes.clouds import make_cloud, read_cloud

VERTEX = 77
FIELDS = ("x", "y", "z", "unloaded_x", "unloaded_y", "unloaded_z")


def main():
    rclpy.init()
    node, newest = rclpy.create_node("steer_point"), {}
    for topic, kind in (("displacements", PointCloud2), ("steering_status", DiagnosticArray)):
        node.create_subscription(kind, topic, lambda got, t=topic: newest.update({t: got}), 1)
    goals = node.create_publisher(PointCloud2, "goal_shape", 1)
    switch = node.create_client(SetBool, "enable_steering")

    def enable(wish):
        answer = switch.call_async(SetBool.Request(data=wish))
        rclpy.spin_until_future_complete(node, answer)
        print(answer.result().message)
        return answer.result().success

    switch.wait_for_service()
    while "displacements" not in newest:
        rclpy.spin_once(node)
    shape = newest["displacements"]
    target = read_cloud(shape)[VERTEX] - [0, 0.02, 0]  # y points down in an optical frame
    row = np.array([[*target, *load_model("bar").body.mesh.vertices[VERTEX]]])
    if not enable(True):
        raise SystemExit(1)
    miss = float("nan")
    while not miss < 1.0:
        goals.publish(make_cloud(Header(frame_id=shape.header.frame_id), FIELDS, row))  # as of now
        rclpy.spin_once(node)
        if status := newest.pop("steering_status", None):
            values = {pair.key: pair.value for pair in status.status[0].values}
            miss = float(values["miss_mm"])
            print(values["reason"] or f"{miss} mm to go")
            if values["state"] == "stopped":
                raise SystemExit(1)
    enable(False)


if __name__ == "__main__":
    main()
