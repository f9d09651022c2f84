"""Old news is no evidence, and bags still play."""

import time

import pytest
import rclpy
from geometry_msgs.msg import PoseArray
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from deform_estimator.nodes.clouds import observation_cloud
from deform_estimator.nodes.messages.conversions import report_values
from rigs.graph import Tracker

pytestmark = pytest.mark.ros

HOUR, DAY = 3600, 86_400


def stamp(seconds):
    return Time(nanoseconds=round(1e9 * seconds)).to_msg()


class Sensor(Tracker):
    def __init__(self, graph, stream):
        super().__init__(graph)
        self.seen = stream.observation(0)[0]

    def publish(self, seconds, frame="camera"):
        header = Header(stamp=stamp(seconds), frame_id=frame)
        self.publisher.publish(observation_cloud(header, self.seen))
        return header.stamp

    def answers(self, clock, count=3):
        """Publish with the stamps of `clock()` until `count` statuses answer; return the last."""
        stamps = []
        self.statuses.clear()

        def answered():
            return [each for each in self.statuses if each.header.stamp in stamps][count - 1 :]

        self.graph.repeat(lambda: stamps.append(self.publish(clock())), answered, every=0.03)
        return answered()[-1].status[0].message, report_values(answered()[-1])


def shifted(seconds):
    return lambda: time.time() + seconds


def test_stamps_that_are_zero_frozen_old_or_ahead_are_lost_with_their_cause(graph, stream):
    graph.start("estimator", max_delay=3)
    sensor, points = Sensor(graph, stream), graph.listen(PointCloud2, "surface_points")
    graph.repeat(lambda: sensor.publish(time.time()), lambda: points)
    frozen = time.time()
    faults = [(lambda: frozen, "repeats"), (lambda: 0, "zero")]
    faults += [(shifted(-late), "s old") for late in (5, 30, HOUR)]
    faults += [(shifted(early), "s ahead") for early in (30, HOUR, 9 * DAY)]
    for clock, cause in faults:
        status, values = sensor.answers(clock)
        assert status == "lost"
        assert cause in values["reason"]
        assert "lost" in graph.call("publish_collision_object").message
        assert cause in graph.call("register").message
        assert sensor.answers(time.time)[0] == "ok"
    assert not graph.says("estimator", "Traceback")


def test_a_camera_with_bad_stamps_is_named_and_does_not_stop_a_good_one(graph, stream):
    graph.start("estimator", max_delay=10)
    sensor = Sensor(graph, stream)
    assert sensor.answers(lambda: 0)[0] == "lost"
    for clock in (lambda: 0, shifted(-30), shifted(HOUR), time.monotonic, shifted(-9 * DAY)):
        assert sensor.answers(time.time)[0] == "ok"

        def both(clock=clock):
            sensor.publish(clock(), "side")
            return time.time()

        sensor.answers(both, count=6)
        assert {(s.header.frame_id, s.status[0].message) for s in sensor.statuses} == {
            ("camera", "ok")
        }
    assert graph.says("estimator", "'side'", "another clock than 'camera'")


def test_a_bag_without_clock_is_estimated_and_loops_but_feeds_no_planner(graph, stream):
    graph.start("estimator")
    sensor, grasps = Sensor(graph, stream), graph.listen(PoseArray, "grasps")
    for age in (9 * DAY, 9 * DAY + 20):
        status, values = sensor.answers(shifted(-age))
        assert (status, values["recorded"]) == ("ok", "true")
    assert "recording" in graph.call("publish_collision_object").message
    assert grasps == []

    assert sensor.answers(shifted(-30))[0] == "lost"
    player = rclpy.create_node("rosbag2_player", context=graph.node.context)
    graph.wait_for(lambda: sensor.answers(shifted(-30))[0] == "ok")
    player.destroy_node()
    assert not any(each.poses for each in grasps)


def test_with_simulated_time_stamps_are_compared_with_that_clock(graph, stream):
    graph.start("estimator", use_sim_time=True, max_delay=5)
    sensor, points = Sensor(graph, stream), graph.listen(PointCloud2, "surface_points")
    publisher = graph.node.create_publisher(Clock, "/clock", 1)

    def playing(age, delay=0):
        def clock():
            publisher.publish(Clock(clock=stamp(time.time() - age)))
            return time.time() - age - delay

        return clock

    for age in (HOUR, HOUR + 60):  # the second is the bag's next loop
        graph.wait_for(lambda age=age: sensor.answers(playing(age))[0] == "ok" and points)
    status, values = sensor.answers(playing(HOUR + 60, delay=30))
    assert status == "lost"
    assert "old by /clock" in values["reason"]
