"""Which of several lookalikes the user means: a click in RViz, or a vision node's `near`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from geometry_msgs.msg import PointStamped
from std_msgs.msg import Header

from deform_estimator.core.arrays import Floats
from deform_estimator.core.observation import Observation
from deform_estimator.errors import ObservationError
from deform_estimator.nodes.messages.conversions import seconds
from deform_estimator.nodes.scope import Scope

_PATIENCE = 3.0  # seconds of images for which a point is tried, if there is another


class Pointing:
    """Holds a point until the object is found there. Each new one calls `restart`.

    A click may be a slip, or be meant for another object's estimator. So if the object was being
    tracked, a search in vain goes back to where it was, and then everywhere.
    """

    def __init__(self, scope: Scope, restart: Callable[[], None]) -> None:
        self._owner, self._restart = scope.owner, restart
        self._frame: str | None = None  # of the points
        self._tracked: Floats | None = None
        self._points: list[Floats | None] = []  # to try in turn; the last holds for good
        self._since = np.inf  # the first stamp of the search
        self._stated: dict[str, tuple[bytes, float]] = {}  # each camera's latest `near` and stamp
        topic = scope.topic("clicked_point") if scope.name else "/clicked_point"
        scope.owner.subscribe(PointStamped, topic, self._on_click)

    def keeps_out(self, header: Header) -> bool:
        """Whether another camera must wait, since it could find the wrong lookalike first."""
        if not self._points:
            return False
        self._since = min(self._since, seconds(header.stamp))
        return header.frame_id != self._frame and seconds(header.stamp) - self._since < _PATIENCE

    def apply(self, seen: Observation) -> Observation:
        """Return the observation with the point that holds for it, if one does."""
        if seen.near is not None:
            # A vision node repeats it. It is news if it has changed, or a bag has looped.
            near, stamp = self._stated.get(seen.frame, (b"", 0.0))
            self._stated[seen.frame] = seen.near.tobytes(), seen.stamp
            if near != seen.near.tobytes() or seen.stamp < stamp:
                self._frame, self._tracked = seen.frame, None
                self._begin(seen.near)
        if not self._points or seen.frame != self._frame:
            return replace(seen, near=None)
        turn = min(int(max(seen.stamp - self._since, 0) / _PATIENCE), len(self._points) - 1)
        if turn:
            self._owner.warn("the object was not found at the click, so the last one is sought")
        return replace(seen, near=self._points[turn])

    def note(self, frame: str, centre: Floats | None) -> None:
        """Take the object's `centre` (3,) in the outputs' `frame`; None while it is lost."""
        if centre is not None or not self._points:
            self._frame, self._points, self._tracked = frame, [], centre

    def _on_click(self, click: PointStamped) -> None:
        point = np.array([click.point.x, click.point.y, click.point.z])
        if not np.isfinite(point).all():
            raise ObservationError(f"the clicked point {point.tolist()} is not finite")
        if self._frame is None:
            raise ObservationError("a click is left out, since no camera has delivered yet")
        pose = self._owner.tf.pose(self._frame, Header(frame_id=click.header.frame_id))
        self._begin(pose.apply(point))

    def _begin(self, near: Floats) -> None:
        self._points = [near] if self._tracked is None else [near, self._tracked, None]
        self._since = np.inf
        self._restart()
