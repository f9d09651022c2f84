"""Which depth image belongs to a colour image: the nearest in stamp, if it is near enough."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Generic, TypeVar

Message = TypeVar("Message")

TOLERANCE_S = 0.02  # a little over half a frame at 30 Hz, so free-running streams always pair
_PATIENCE_S = 0.2
_KEPT = 8


def nearest(stamp: float, stamps: Iterable[float], tolerance: float = TOLERANCE_S) -> int | None:
    """Return the place among `stamps` of the one that goes with `stamp`, if any does."""
    offset, place = min(((abs(at - stamp), n) for n, at in enumerate(stamps)), default=(0, None))
    return place if offset <= tolerance else None


class RecordedPairing(Generic[Message]):
    """Finds each image's partner in a recorded stream of (stamp, message), however late it came."""

    def __init__(self, stream: Iterator[tuple[float, Message]]) -> None:
        self._stream = stream
        self._ahead: deque[tuple[float, Message]] = deque()

    def at(self, stamp: float, tolerance: float = TOLERANCE_S) -> Message | None:
        """Return the partner of the image of this `stamp`. Ask in the images' order."""
        ahead = self._ahead
        while True:
            ahead.extend(islice(self._stream, _KEPT - len(ahead)))
            passed = nearest(stamp, (at for at, _ in ahead), float("inf"))
            if passed is None:
                return None
            if passed == 0 and (len(ahead) < _KEPT or ahead[-1][0] >= stamp - tolerance):
                break
            for _ in range(max(passed, 1)):
                ahead.popleft()
        if nearest(stamp, [ahead[0][0]], tolerance) is None:
            return None
        unstamped = len(ahead) > 1 and ahead[1][0] == ahead[0][0]  # such streams pair in order
        return (ahead.popleft() if unstamped else ahead[0])[1]


class DepthPairing(Generic[Message]):
    """Gives out the newest pair and forgets older images, so that no backlog can build.

    Images wait for their depth. After 0.2 s of stamps without a pair they go on alone, until a
    depth fits again. Only stamps decide, so a slow machine gets the same pairs as a fast one.
    """

    def __init__(self, tolerance: float = TOLERANCE_S) -> None:
        self._tolerance = tolerance
        self._images: deque[tuple[float, Message]] = deque(maxlen=_KEPT)
        self._depths: deque[tuple[float, Message]] = deque(maxlen=_KEPT)
        self._last_depth, self._depth_interval = -float("inf"), float("inf")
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
        self._last_depth, self._depth_interval = stamp, abs(stamp - self._last_depth)
        if abs(stamp - self._newest) < _PATIENCE_S / 2 and not self._images:
            self._waiting_since = None
        return self._match()

    def _match(self) -> tuple[Message, Message] | None:
        for place, (stamp, image) in reversed(list(enumerate(self._images))):
            # The depth that is still to come may be nearer, as it is from 50 Hz upwards.
            settled = stamp - self._last_depth <= self._depth_interval / 2
            found = nearest(stamp, (at for at, _ in self._depths), self._tolerance)
            if settled and found is not None:
                for _ in range(found):
                    self._depths.popleft()
                for _ in range(place + 1):
                    self._images.popleft()
                self._waiting_since = None
                return image, self._depths.popleft()[1]
        return None
