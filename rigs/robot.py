"""What a steering node hears of an estimator and a robot, and what it answers."""

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import (
    PointStamped,
    PoseStamped,
    TransformStamped,
    TwistStamped,
)
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import Header
from std_srvs.srv import SetBool

from deform_estimator.core.pose import Pose
from deform_estimator.nodes.base import QUEUE
from deform_estimator.nodes.clouds import XYZ, make_cloud
from deform_estimator.nodes.messages.conversions import (
    point,
    pose_message,
    report,
    report_values,
)
from rigs.graph import LATCHED, transform

CAMERA_FROM_OBJECT = Pose(np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0.0]]), np.array([-0.1, 0, 0.5]))
HELD, STEERED = np.array([0.244, 0.0256, 0.0256]), [0.18, 0.0256, 0.0512]


SPEED = 0.002  # so slow that even late estimates ask for it, and that standing is no fault


class Robot:
    """Publishes the bar at rest as an estimator would, and a gripper that holds its end."""

    def __init__(self, graph, bar, busy=None, **parameters):
        """While the file `busy` exists, each of the servo's updates goes on solving the FEM."""
        if busy:
            parameters["program"] = ["-m", "rigs.busy_steering", str(busy)]
        graph.start("steering", **{"point": STEERED, "timeout": 30, "speed": SPEED} | parameters)
        self.graph, self.status, self.opening, self.late = graph, "ok", 0.0512, 0
        self.frame, self.pose = "camera", CAMERA_FROM_OBJECT @ Pose(translation=HELD)
        self.vertices = CAMERA_FROM_OBJECT.apply(bar.body.mesh.vertices)
        self.values, self.always, self.clock = {"reason": "a test says so"}, {}, None
        self._publishers = {}
        self.twists = graph.listen(TwistStamped, "gripper_1/twist")
        self.reports = graph.listen(DiagnosticArray, "steering_status")

    def publish(self, topic, message):
        if topic not in self._publishers:
            self._publishers[topic] = self.graph.node.create_publisher(type(message), topic, 5)
        self._publishers[topic].publish(message)

    def link(self, *links):
        tree = self.graph.node.create_publisher(TransformStamped, "/tf_static", LATCHED)
        for link in links:
            tree.publish(transform(*link))

    def frame_of(self, **more):
        now = self.graph.node.get_clock().now().to_msg()
        if self.clock is not None:
            self.clock += 0.01
            now = Time(seconds=self.clock).to_msg()
            self.publish("/clock", Clock(clock=now))
        placed = PoseStamped(header=Header(stamp=now, frame_id=self.frame))
        placed.pose = pose_message(self.pose)
        self.publish("gripper_1/pose", placed)
        self.publish("gripper_1/opening", JointState(position=[self.opening / 2] * 2))
        for topic, message in (self.always | more).items():
            self.publish(topic, message)
        now.sec -= self.late
        header = Header(stamp=now, frame_id="camera")
        status = report(header, "estimate", DiagnosticStatus.OK, self.status, self.values)
        self.publish("status", status)
        table = np.column_stack([self.vertices, np.zeros((len(self.vertices), 4))])
        self.publish("displacements", make_cloud(header, (*XYZ, "dx", "dy", "dz", "sigma"), table))

    def until(self, happened, **more):
        self.graph.repeat(lambda: self.frame_of(**more), happened)

    def enable(self, wish=True):
        return self.graph.call("enable_steering", SetBool.Request(data=wish), SetBool)

    def engage(self, step=(0, 0, 0.03)):
        """Enable steering towards a goal 30 mm above the point, and wait for motion."""
        while True:  # a busy machine may stretch a gap into a stop
            self.frame_of()
            if self.enable().success and self.moves(step):
                return

    def moves(self, step=(0, 0, 0.03)):
        """Wait for a motion or a stop, and tell whether it was a motion."""
        self.twists.clear()
        self.reports.clear()

        def moving():
            return self.twists and velocity(self.twists[-1]).any()

        self.until(lambda: moving() or self.says("stopped", "state"), goal=goal(step))
        return moving()

    def says(self, words, key="reason"):
        return self.reports and words in report_values(self.reports[-1])[key]

    def halts(self, cause, **more):
        self.reports.clear()
        self.until(lambda: self.says(cause), **more)
        self.stands(**more)

    def stands(self, **more):
        self.twists.clear()
        self.until(lambda: len(self.twists) > 2 * QUEUE, **more)
        assert not any(velocity(twist).any() for twist in self.twists[QUEUE:])

    def stays_stopped(self):
        """All is well again and the goal is repeated, but only enabling brings motion."""
        self.stands(goal=goal([0, 0, 0.029]))
        assert self.says("stopped", "state")
        assert self.says("enable steering again")
        self.engage()


def goal(step, **header):
    to = point(CAMERA_FROM_OBJECT.apply(np.add(STEERED, step)))
    return PointStamped(header=Header(**{"frame_id": "camera"} | header), point=to)


def velocity(message):
    return np.array([[v.x, v.y, v.z] for v in (message.twist.linear, message.twist.angular)])


def heading(message):
    return velocity(message)[0] / SPEED
