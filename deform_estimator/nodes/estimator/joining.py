"""Joins the messages that one image gives on several topics, by their stamp and frame."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from deform_estimator.errors import ObservationError
from deform_estimator.estimation.tuning import TIMEOUT
from deform_estimator.nodes.base import QUEUE
from deform_estimator.nodes.messages.conversions import seconds
from deform_estimator.nodes.messages.evidence import CUES, PICTURE, SURFACE

_PATIENCE = 3  # ticks
_MOST_SENSORS = 64


@dataclass(eq=False)
class Bundle:
    """The `clouds` of one stamp and frame, by topic."""

    header: Header
    clouds: dict[str, PointCloud2] = field(default_factory=dict)
    ticks: int = 0  # for which it has waited


@dataclass(eq=False)
class _Sensor:
    topics: set[str]  # on which it is expected
    open: dict[float, Bundle] = field(default_factory=dict)
    closed: float = -float("inf")  # the stamp of the last bundle that was let go
    newest: dict[str, float] = field(default_factory=dict)  # each topic's last stamp


class Joiner:
    """Lets a bundle go as soon as it has every topic that its sensor has been giving.

    A new sensor is expected on all the topics that are `published`. One that it leaves out is
    waited for once, for a few ticks. Those count the node's idle time, so a slow search splits no
    bundle whose rest lies in a queue.
    """

    def __init__(self, published: Callable[[], set[str]]) -> None:
        self._published = published
        self._sensors: dict[str, _Sensor] = {}
        self.ready: deque[Bundle] = deque(maxlen=QUEUE)

    def add(self, topic: str, cloud: PointCloud2) -> None:
        """Take a message. Raise ObservationError if its image has been dealt with."""
        name, stamp = cloud.header.frame_id, seconds(cloud.header.stamp)
        sensor = self._sensors.pop(name, None) or _Sensor(self._published())
        self._sensors[name] = sensor
        if len(self._sensors) > _MOST_SENSORS:
            del self._sensors[next(iter(self._sensors))]
        advances = stamp > sensor.newest.get(topic, -float("inf"))
        sensor.newest[topic] = stamp
        # A stamp that repeats or jumps back is let through, for the estimator to judge.
        late = advances and 0 <= sensor.closed - stamp <= TIMEOUT
        if late and stamp < sensor.closed:
            raise ObservationError(
                f"a cloud on {topic} from {name!r} came too late to join the others of its stamp"
            )
        sensor.topics.add(topic)
        if late:  # only just, so the next will be waited for
            return
        bundle = sensor.open.setdefault(stamp, Bundle(cloud.header))
        bundle.clouds[topic] = cloud
        if bundle.clouds.keys() >= sensor.topics:
            self._close(sensor, stamp)

    def tick(self) -> None:
        """Give up on the topics that a bundle has waited for too long."""
        for sensor in self._sensors.values():
            for bundle in sensor.open.values():
                bundle.ticks += 1
            oldest = next(iter(sensor.open.values()), None)
            if oldest is not None and oldest.ticks >= _PATIENCE:
                sensor.topics = {topic for each in sensor.open.values() for topic in each.clouds}
                self._close(sensor, next(reversed(sensor.open)))

    def _close(self, sensor: _Sensor, stamp: float) -> None:
        """Let a bundle go, and drop those before it."""
        bundle, sensor.closed = sensor.open[stamp], stamp
        while sensor.open.pop(next(iter(sensor.open))) is not bundle:
            pass
        if bundle.clouds.keys() in ({CUES}, {PICTURE}):
            return  # each needs the other
        if bundle.clouds.keys() & {SURFACE, PICTURE}:
            # Depth is slow to fit, so only a camera's newest is worth it.
            for old in [b for b in self.ready if b.header.frame_id == bundle.header.frame_id]:
                self.ready.remove(old)
        self.ready.append(bundle)
