"""A planner's client: reads the clouds with sensor_msgs_py, and picks a grasp on a sure part.

With the simulator, launch with `planner_outputs:=true`.
"""

import numpy as np
import rclpy
from geometry_msgs.msg import PoseArray
from sensor_msgs.msg import PointCloud2
from sensor_msgs_py.point_cloud2 import read_points_numpy

MOST_SIGMA = 0.003  # metres
TOPICS = {"grasps": PoseArray, "surface_points": PointCloud2, "displacements": PointCloud2}


def pick(grasps, surface_points, displacements):
    """Describe the best grasp whose place is known well enough, if there is one."""
    if displacements.header.frame_id != grasps.header.frame_id:
        raise SystemExit("with fixed_frame, first move `displacements` into that frame by TF")
    surface = read_points_numpy(surface_points)  # x y z normal_x normal_y normal_z
    vertices = read_points_numpy(displacements, ["x", "y", "z", "sigma"])
    for grasp in grasps.poses:  # best first, and empty unless the shape can be trusted
        centre = np.array([grasp.position.x, grasp.position.y, grasp.position.z])
        sigma = vertices[np.linalg.norm(vertices[:, :3] - centre, axis=1).argmin(), 3]
        depth = np.linalg.norm(surface[:, :3] - centre, axis=1).min()
        if sigma < MOST_SIGMA:
            return (
                f"grasp at {centre.round(4)} m in {grasps.header.frame_id}, "
                f"{1000 * depth:.0f} mm under the surface, known to {1000 * sigma:.1f} mm"
            )
    return None


def main():
    rclpy.init()
    node = rclpy.create_node("pick_grasp")
    newest = {}
    for topic, kind in TOPICS.items():
        node.create_subscription(kind, topic, lambda got, t=topic: newest.update({t: got}), 1)
    while len(newest) < len(TOPICS) or not (choice := pick(**newest)):
        rclpy.spin_once(node)
    print(choice)


if __name__ == "__main__":
    main()
