"""Talks to real node processes. Tests wait for events, never for a length of time."""

import itertools
import time
from dataclasses import replace

import numpy as np
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Transform, TransformStamped
from rcl_interfaces.srv import GetParameters
from rclpy.parameter import parameter_value_to_python
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from std_srvs.srv import Trigger

from deform_estimator.nodes.clouds import observation_cloud, read_cloud
from deform_estimator.nodes.loopback import Loopback
from deform_estimator.nodes.messages.conversions import pose_message, report_values, vector

LATCHED = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Graph(Loopback):
    def __init__(self):
        super().__init__()
        self._ticks = itertools.count()

    def start(self, name, **parameters):
        """A busy machine must not make the estimator time out, unless a test asks for that."""
        patience = {"timeout": 3600} if name == "estimator" else {}
        super().start(name, **patience | parameters)

    def header(self, frame="camera", start=1000):
        """The next of 30 stamps a second."""
        sec, nanosec = divmod(start * 10**9 + next(self._ticks) * 33_333_333, 10**9)
        return Header(stamp=Time(sec=sec, nanosec=nanosec), frame_id=frame)

    def listen(self, kind, topic):
        received = []
        self.node.create_subscription(kind, topic, received.append, 50)
        return received

    def repeat(self, act, until, every=0.1):
        """Act again and again, as a camera does, until something has happened."""
        last = -np.inf

        def poll():
            nonlocal last
            if happened := until():
                return happened
            if time.monotonic() - last > every:
                act()
                last = time.monotonic()
            return False

        self.wait_for(poll)

    def call(self, name, request=None, kind=Trigger):
        client = self.node.create_client(kind, name)
        self.wait_for(client.service_is_ready, name)
        answers, before = [], self._lost_answers()

        def answered():
            # A server that has not yet found a new client drops its answer, and says so.
            if len(answers) <= self._lost_answers() - before:
                answers.append(client.call_async(request or kind.Request()))
            return answers[-1].done()

        self.wait_for(answered, name)
        self.node.destroy_client(client)
        return answers[-1].result()

    def _lost_answers(self):
        return sum(self.output(name).count("failed to send response") for name in self.processes)

    def parameter(self, node, name):
        request = GetParameters.Request(names=[name])
        reply = self.call(f"{node}/get_parameters", request, GetParameters)
        return parameter_value_to_python(reply.values[0])

    def says(self, name, *words):
        return all(word in self.output(name) for word in words)


class Tracker:
    """Publishes observations to an estimator node, and returns its answers."""

    def __init__(self, graph, qos=5, topic="observations"):
        self.graph = graph
        self.publisher = graph.node.create_publisher(PointCloud2, topic, qos)
        self.statuses = graph.listen(DiagnosticArray, "status")
        self.clouds = graph.listen(PointCloud2, "displacements")

    def send(self, make, frame="camera", start=1000, every=0.3):
        """Publish `make(header)` until a status answers it; return that status."""
        stamps = []

        def publish():
            header = self.graph.header(frame, start)
            stamps.append(header.stamp)
            self.publisher.publish(make(header))

        def answers():
            return [status for status in self.statuses if status.header.stamp in stamps]

        self.graph.wait_for(self.publisher.get_subscription_count, "a subscriber")
        self.statuses.clear()
        self.graph.repeat(publish, answers, every)
        return answers()[0]

    def observe(self, observation, frame="camera", start=1000):
        """Return the status and its values."""
        status = self.send(lambda header: observation_cloud(header, observation), frame, start)
        return status.status[0].message, report_values(status)

    def vertices(self, observation, frame="camera", start=1000):
        """Return the vertices that the estimator publishes for an observation."""
        stamps = []

        def publish():
            header = self.graph.header(frame, start)
            stamps.append(header.stamp)
            self.publisher.publish(observation_cloud(header, observation))

        self.graph.repeat(publish, lambda: self.clouds and self.clouds[-1].header.stamp in stamps)
        return read_cloud(self.clouds[-1])


def transform(parent, child, pose, stamp=None):
    turn, header = pose_message(pose).orientation, Header(stamp=stamp or Time(), frame_id=parent)
    placed = Transform(translation=vector(pose.translation), rotation=turn)
    return TransformStamped(header=header, child_frame_id=child, transform=placed)


def rmse(vertices, truth):
    return np.sqrt(np.square(vertices - truth).sum(axis=-1).mean())


def bent(stream, least=0.03):
    """The index of a frame with every marker in view, and a vertex moved by `least` metres."""
    rest = stream.observation(0)[1]
    for index in range(stream.cycle):
        seen, truth = stream.observation(index)
        moved = np.linalg.norm(truth - rest, axis=1).max()
        if moved > least and len(seen.ids) == len(stream.model.markers.all):
            return index
    raise AssertionError("the stream has no such frame")


def only(observation, chosen):
    names = ("ids", "positions", "sigma_across", "sigma_along")
    return replace(observation, **{name: getattr(observation, name)[chosen] for name in names})


def without_fixture(stream, index):
    seen, truth = stream.observation(index)
    return only(seen, seen.ids < len(stream.model.markers.on_object)), truth
