"""Whether an observation's stamp shows it to be news."""

import time
from enum import IntEnum
from typing import Any

from std_msgs.msg import Header

from deform_estimator.errors import ObservationError
from deform_estimator.nodes.messages.conversions import seconds

_FIRST_DATE_S = 1e9  # September 2001: a smaller stamp counts from a device's start
_DAY_S = 86_400.0  # no queue and no wrong time zone makes a stamp this old
_PLAYER = "rosbag2_player"  # the node of `ros2 bag play`
_MOST_SENSORS = 64


class Timebase(IntEnum):
    """The clock that a sensor's stamps follow, the most trusted first."""

    NODE = 0  # this node's, which is /clock with `use_sim_time`
    DEVICE = 1  # the sensor's own, so its delay is unknown
    RECORDING = 2  # that of a bag which plays without /clock


class StampCheck:
    """Admits the sensors whose stamps advance, and agree with the clock within `max_delay` seconds.

    Stamps of two clocks cannot be fused. So the sensor with the most trusted clock leads for as
    long as it delivers, and the others must agree with it.
    """

    def __init__(self, node: Any, max_delay: float) -> None:
        self._node, self._max_delay = node, max_delay
        self._stamps: dict[str, float] = {}  # each sensor's last
        self._leader, self._timebase, self._led_at = "", Timebase.NODE, -float("inf")

    def admit(self, header: Header) -> Timebase:
        """Return the clock of a message's stamp, or raise ObservationError with the cause."""
        sensor, stamp = header.frame_id, seconds(header.stamp)
        before = self._stamps.pop(sensor, None)
        self._stamps[sensor] = stamp
        if len(self._stamps) > _MOST_SENSORS:
            del self._stamps[next(iter(self._stamps))]
        if stamp == 0:
            raise ObservationError("its stamp is zero. Stamp each message with its time of capture")
        if stamp == before:
            raise ObservationError("its stamp repeats: the camera or its driver is frozen")
        timebase, now = self._timebase_of(stamp), time.monotonic()
        led = now - self._led_at < self._max_delay
        if not led or sensor == self._leader or timebase < self._timebase:
            self._leader, self._timebase, self._led_at = sensor, timebase, now
        elif timebase > self._timebase or (
            timebase != Timebase.NODE
            and abs(stamp - self._stamps.get(self._leader, stamp)) > self._max_delay
        ):
            raise ObservationError(f"its stamps follow another clock than {self._leader!r} does")
        return timebase

    def _timebase_of(self, stamp: float) -> Timebase:
        clock = self._node.get_clock()
        ros_time = clock.now().nanoseconds / 1e9
        simulated = clock.ros_time_is_active and ros_time > 0  # it stays 0 until /clock comes
        now = ros_time if simulated else time.time()
        delay = now - stamp
        if abs(delay) <= self._max_delay:
            return Timebase.NODE
        if delay > 0 and not simulated and _PLAYER in self._node.get_node_names():
            return Timebase.RECORDING
        if stamp < _FIRST_DATE_S < now:
            return Timebase.DEVICE
        if delay > _DAY_S and not simulated:
            return Timebase.RECORDING
        raise ObservationError(
            f"its stamp is {abs(delay):.1f} s {'old' if delay > 0 else 'ahead'} by "
            f"{'/clock' if simulated else 'the clock of this machine'}, and max_delay is "
            f"{self._max_delay:g} s. Synchronise the machines' clocks, or mend the delay. "
            "For a bag, use `ros2 bag play --clock` and use_sim_time:=true"
        )
