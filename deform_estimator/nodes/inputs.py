"""Subscriptions that adapt to whoever publishes.

A reliable subscriber gets nothing from a best-effort publisher, and a best-effort one loses most
large images. So the subscription copies the publisher's QoS, and its type too.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from deform_estimator.nodes.base import BaseNode

_LOOK_EVERY_S = 0.25


class _Offer(NamedTuple):
    topic: str
    kind: type
    reliable: bool = True
    latched: bool = False


def type_name(kind: type) -> str:
    """Return a message class's name in the ROS graph."""
    return f"{kind.__module__.partition('.')[0]}/msg/{kind.__name__}"


class Input:
    """Delivers, in any of `kinds`, a topic, or the first of `topics()` that has a publisher.

    Only the newest `queue` messages wait. With `history`, a latched message is delivered too.
    """

    def __init__(
        self,
        owner: BaseNode,
        topics: str | Callable[[], Sequence[str]],
        kinds: Sequence[type],
        receive: Callable[[Any], None],
        *,
        queue: int = 1,
        history: bool = False,
    ) -> None:
        self._owner, self._node = owner, owner.node
        self.published = False
        self._topics = (lambda: [topics]) if isinstance(topics, str) else topics
        self._kinds = {type_name(kind): kind for kind in kinds}
        self._receive, self._queue, self._history = receive, queue, history
        self._offer = _Offer(self._node.resolve_topic_name(self._topics()[0]), kinds[0])
        self._subscription: Any = None
        self._adapt()
        owner.every(_LOOK_EVERY_S, self._adapt)

    @property
    def topic(self) -> str:
        """The topic that is listened to."""
        return self._offer.topic

    def silence(self) -> str:
        """Say that nothing arrives, and which topics of the right type exist."""
        names = [
            name
            for name, kinds in sorted(self._node.get_topic_names_and_types())
            if self._kinds.keys() & set(kinds)
            and any(
                (info.node_name, info.node_namespace)
                != (self._node.get_name(), self._node.get_namespace())
                for info in self._node.get_publishers_info_by_topic(name)
            )
        ]
        cause = "its publisher is silent" if self.published else "nobody publishes it"
        kind = next(iter(self._kinds.values())).__name__
        return (
            f"nothing arrives on {self.topic}: {cause}. "
            f"The {kind} topics that exist: {', '.join(names) or 'none'}"
        )

    def _adapt(self) -> None:
        offer = self._find()
        self.published = offer is not None
        if offer and offer != self._offer:
            retyped, self._offer = offer.kind is not self._offer.kind, offer
            if self._subscription:
                self._node.destroy_subscription(self._subscription)
                self._subscription = None
                if retyped:
                    return  # DDS refuses a second type until the executor has let go of the first
        if self._subscription is None:
            self._subscription = self._subscribe(self._offer)

    def _find(self) -> _Offer | None:
        topics = map(self._node.resolve_topic_name, self._topics())
        for topic in filter(self._node.count_publishers, topics):
            infos = self._node.get_publishers_info_by_topic(topic)
            if infos := [info for info in infos if info.topic_type in self._kinds]:
                offers = [info.qos_profile for info in infos]
                reliable = all(qos.reliability == ReliabilityPolicy.RELIABLE for qos in offers)
                latched = all(qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in offers)
                kind = self._kinds[infos[0].topic_type]
                return _Offer(topic, kind, reliable, latched and self._history)
        return None

    def _subscribe(self, offer: _Offer) -> Any:
        qos = QoSProfile(depth=self._queue)
        if not offer.reliable:
            qos.reliability = ReliabilityPolicy.BEST_EFFORT
        if offer.latched:
            qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
        return self._owner.subscribe(offer.kind, offer.topic, self._receive, qos)
