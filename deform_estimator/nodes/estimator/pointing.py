"""Which of several lookalikes the user means: a click in RViz, or a vision node's `near`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from geometry_msgs.msg import PointStamped
from std_msgs.msg import Header

from deform_estimator.core.arrays import Floats
from deform_estimator.core.observation import Observation
from deform_estimator.core.pose import Pose
from deform_estimator.errors import ObservationError
from deform_estimator.nodes.base import BaseNode
from deform_estimator.nodes.transforms import Frames

_PATIENCE = 3.0  # seconds of images, after which a search in vain returns to the last object


class Pointing:
    """Holds a point until the object is found there. Each new one calls `restart`."""

    def __init__(self, owner: BaseNode, frames: Frames, restart: Callable[[], None]) -> None:
        self._log, self._frames, self._restart = owner.log, frames, restart
        self._frame: str | None = None  # of the outputs, and of the next two points
        self._near: Floats | None = None
        self._tracked: Floats | None = None
        self._since: float | None = None
        self._stated: dict[str, bytes] = {}  # each vision node's `near`, which it repeats
        owner.subscribe(PointStamped, "/clicked_point", self._on_click)

    def apply(self, seen: Observation) -> Observation:
        """Return the observation with the point that holds for it, if one does."""
        if seen.near is not None and self._stated.get(seen.frame) != seen.near.tobytes():
            self._stated[seen.frame] = seen.near.tobytes()
            if seen.frame != self._frame:
                self._frame, self._tracked = seen.frame, None
            self._begin(seen.near)
        if self._near is None or seen.frame != self._frame:
            return replace(seen, near=None)
        self._since = min(self._since or seen.stamp, seen.stamp)
        if self._tracked is not None and seen.stamp - self._since > _PATIENCE:
            # The click may have been meant for another object's estimator.
            self._log.warning("the object is not where it was pointed at; back to the last one")
            self._near, self._tracked = self._tracked, None
        elif self._returned and seen.stamp - self._since > 2 * _PATIENCE:
            self._near = None
        return replace(seen, near=self._near)

    def note(self, frame: str, centre: Floats | None) -> None:
        """Take the object's `centre` (3,) in the outputs' `frame`; None while it is lost."""
        if centre is not None:
            self._frame, self._near, self._tracked = frame, None, centre
        elif self._near is None:
            self._frame, self._tracked = frame, None

    def _on_click(self, click: PointStamped) -> None:
        point = np.array([click.point.x, click.point.y, click.point.z])
        if not np.isfinite(point).all():
            raise ObservationError(f"the clicked point {point.tolist()} is not finite")
        if self._frame is None:
            self._frame = click.header.frame_id
        source = Header(frame_id=click.header.frame_id)
        pose: Pose = self._frames.pose(self._frame, source)
        self._begin(pose.apply(point))

    def _begin(self, near: Floats) -> None:
        self._near, self._since, self._returned = near, None, self._tracked is not None
        self._restart()
