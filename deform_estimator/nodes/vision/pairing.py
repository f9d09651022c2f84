"""Pairs each colour image with the depth image of the same moment."""

from collections import deque
from typing import Generic, TypeVar

Message = TypeVar("Message")

_PATIENCE_S = 0.2
_KEPT = 8


class DepthPairing(Generic[Message]):
    """Gives out the newest pair and forgets older images, so that no backlog can build.

    Images wait for their depth. After 0.2 s of stamps without a pair they go on alone, until a
    depth fits again. Only stamps decide, so a slow machine gets the same pairs as a fast one.
    """

    def __init__(self, tolerance: float) -> None:
        self._tolerance = tolerance
        self._images: deque[tuple[float, Message]] = deque(maxlen=_KEPT)
        self._depths: deque[tuple[float, Message]] = deque(maxlen=_KEPT)
        self._newest = -float("inf")
        self._waiting_since: float | None = None

    def add_image(self, stamp: float, image: Message) -> tuple[Message, Message | None] | None:
        """Return the (image, depth or None) that is now ready, if any."""
        if stamp < self._newest:
            self._images.clear()
            self._waiting_since = None
        self._newest = stamp
        self._images.append((stamp, image))
        if pair := self._match():
            return pair
        if self._waiting_since is None:
            self._waiting_since = stamp
        if stamp - self._waiting_since < _PATIENCE_S and len(self._images) < _KEPT:
            return None
        self._images.clear()
        self._waiting_since = stamp - 2 * _PATIENCE_S
        return image, None

    def add_depth(self, stamp: float, depth: Message) -> tuple[Message, Message] | None:
        """Return the (image, depth) that is now ready, if any."""
        self._depths.append((stamp, depth))
        if abs(stamp - self._newest) < _PATIENCE_S / 2 and not self._images:
            self._waiting_since = None
        return self._match()

    def _match(self) -> tuple[Message, Message] | None:
        for place, (stamp, image) in reversed(list(enumerate(self._images))):
            offsets = [abs(at - stamp) for at, _ in self._depths]
            if offsets and min(offsets) <= self._tolerance:
                for _ in range(offsets.index(min(offsets))):
                    self._depths.popleft()
                for _ in range(place + 1):
                    self._images.popleft()
                self._waiting_since = None
                return image, self._depths.popleft()[1]
        return None
