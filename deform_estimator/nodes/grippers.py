"""Where the robot had its grippers when an image was taken."""

from bisect import bisect_left
from collections import deque
from functools import partial
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import JointState
from std_msgs.msg import Header

from deform_estimator.core.observation import Jaws
from deform_estimator.core.pose import Pose
from deform_estimator.errors import DeformError, ObservationError
from deform_estimator.nodes.base import BaseNode
from deform_estimator.nodes.inputs import Input
from deform_estimator.nodes.messages.conversions import GRIPPERS, read_pose, seconds
from deform_estimator.nodes.parameters import Parameter
from deform_estimator.nodes.transforms import Frames

GRIPPER_PARAMETERS = tuple(
    Parameter(f"{name}.frame", "", f"A TF frame that replaces `{name}/pose`; needs tf2")
    for name in GRIPPERS
)

_QUEUE, _KEPT = 20, 2000  # messages
_FURTHEST_S = 0.06  # from an image to the nearest pose: a robot reports at 10 Hz or more


class _History:
    """One topic's latest messages, by stamp."""

    def __init__(self, owner: BaseNode, topic: str, kind: type) -> None:
        self._stamps: deque[float] = deque(maxlen=_KEPT)
        self.messages: deque[Any] = deque(maxlen=_KEPT)
        self.input = Input(owner, partial(list, [topic]), [kind], self._add, queue=_QUEUE)

    def around(self, stamp: float) -> tuple[Any, Any, float, float]:
        """Return the messages before and after, the second's share, and the nearer one's age.

        Beyond either end, both are the message at that end.
        """
        place = bisect_left(self._stamps, stamp)
        first, second = max(place - 1, 0), min(place, len(self._stamps) - 1)
        before, after = self._stamps[first], self._stamps[second]
        share = (stamp - before) / (after - before) if after > before else 0.0
        age = min(abs(stamp - before), abs(stamp - after))
        return self.messages[first], self.messages[second], share, age

    def _add(self, message: Any) -> None:
        stamp = seconds(message.header.stamp)
        if self._stamps and stamp <= self._stamps[-1]:  # a bag has looped, or nothing is stamped
            self._stamps.clear()
            self.messages.clear()
        self._stamps.append(stamp)
        self.messages.append(message)


class Grippers:
    """Each gripper's pose, from a topic or from TF, and its opening."""

    def __init__(self, owner: BaseNode, frames: Frames) -> None:
        self._owner, self._frames = owner, frames
        self._poses = {name: _History(owner, f"{name}/pose", PoseStamped) for name in GRIPPERS}
        self._openings = {name: _History(owner, f"{name}/opening", JointState) for name in GRIPPERS}

    def at(self, header: Header) -> tuple[Jaws, ...]:
        """Return the grippers in an image's frame, at its stamp. Complain of those left out."""
        found = []
        for name in GRIPPERS:
            if self._owner.settings[f"{name}.frame"] or self._poses[name].messages:
                try:
                    found.append(self.jaws(name, header))
                except DeformError as error:
                    self._owner.warn(f"{name} is left out: {error}")
        return tuple(found)

    def jaws(self, name: str, header: Header) -> Jaws:
        """Return one gripper in an image's frame, at its stamp, or raise the cause."""
        return Jaws(name, self._pose(name, header), self.opening(name, seconds(header.stamp)))

    def frame(self, name: str) -> str:
        """Return the frame that a gripper was last reported in; its own, if TF reports it."""
        own = self._owner.settings[f"{name}.frame"]
        return str(own or self._poses[name].messages[-1].header.frame_id)

    def _pose(self, name: str, header: Header) -> Pose:
        frame, own = self._owner.settings[f"{name}.frame"], Pose()
        if not frame:
            if not self._poses[name].messages:
                raise ObservationError(f"nothing has arrived on {self._poses[name].input.topic}")
            first, second, share, age = self._poses[name].around(seconds(header.stamp))
            if age > _FURTHEST_S or first.header.frame_id != second.header.frame_id:
                raise ObservationError(f"its nearest pose is {age:.2f} s from the image's stamp")
            start, end = (read_pose(each.pose, f"{name}/pose") for each in (first, second))
            frame, own = first.header.frame_id, _between(start, end, share)
        return self._frames.pose(header.frame_id, Header(stamp=header.stamp, frame_id=frame)) @ own

    def opening(self, name: str, stamp: float = np.inf) -> float:
        """Return the opening at `stamp`. A driver may report only changes, so it never ages."""
        history = self._openings[name]
        if not history.messages:
            raise ObservationError(f"nothing has arrived on {history.input.topic}")
        first, second, share, _ = history.around(stamp)
        if not (first.position and second.position):
            raise ObservationError(f"{history.input.topic} has no position")
        return float(np.interp(share, (0, 1), (sum(first.position), sum(second.position))))


def _between(start: Pose, end: Pose, share: float) -> Pose:
    turn = Rotation.from_matrix(start.rotation.T @ end.rotation).as_rotvec()
    rotation = start.rotation @ Rotation.from_rotvec(share * turn).as_matrix()
    return Pose(rotation, start.translation + share * (end.translation - start.translation))
