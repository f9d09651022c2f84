"""Where the robot had its grippers when an image was taken."""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np
from geometry_msgs.msg import PoseStamped
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import JointState
from std_msgs.msg import Header

from deform_estimator.core.gripper import Gripper
from deform_estimator.core.gripper_file import load_gripper
from deform_estimator.core.linkage import pad_force
from deform_estimator.core.observation import Jaws
from deform_estimator.core.pose import Pose
from deform_estimator.errors import DeformError, ObservationError
from deform_estimator.nodes.base import BaseNode
from deform_estimator.nodes.inputs import Input
from deform_estimator.nodes.messages.conversions import GRIPPERS, read_pose, seconds
from deform_estimator.nodes.parameters import Parameter

GRIPPER_PARAMETERS = (
    Parameter("gripper", "", "A preset or a file, to read grippers from `/joint_states` and TF"),
    *(
        Parameter(f"{name}.frame", "", "A TF frame that replaces its `pose`; needs tf2")
        for name in GRIPPERS
    ),
)
_SIZES = {
    "opening": "Metres between the open fingers",
    "finger_length": "Metres from the palm to a fingertip",
    "finger_width": "A finger's width in metres",
    "finger_thickness": "A finger's thickness in metres, along the closing axis",
    "friction": "The coefficient of friction between finger and object",
    "palm_width": "The palm's width in metres",
    "palm_depth": "The palm's depth in metres, along the approach",
    "palm_length": "The palm's length in metres, along the closing axis; -1 spans the open fingers",
    "clamp_clearance": "Metres that a grasp keeps from the clamp; -1 suits the object's size",
    "force": "The most newtons that each finger presses with",
}
_LIMITS = {"palm_length": (-1, 5), "clamp_clearance": (-1, 5), "force": (0, 10000)}
_USUAL = {name: getattr(Gripper(), name) or -1.0 for name in _SIZES}
SIZE_PARAMETERS = tuple(
    Parameter(f"gripper.{name}", _USUAL[name], meaning, _LIMITS.get(name, (0, 5)))
    for name, meaning in _SIZES.items()
)

_QUEUE, _KEPT = 20, 2000  # messages
_FURTHEST_S = 0.06  # from an image to the nearest pose: a robot reports at 10 Hz or more

_Entry = TypeVar("_Entry")


def stated_gripper(settings: Mapping[str, Any]) -> Gripper:
    """Return the gripper that `gripper` names, with each size that the user has changed."""
    named = load_gripper(settings["gripper"]) if settings["gripper"] else Gripper()
    sizes = {name: settings[f"gripper.{name}"] for name in _SIZES}
    return replace(named, **{n: size for n, size in sizes.items() if 0 <= size != _USUAL[n]})


class _History(Generic[_Entry]):
    """The latest reports of one thing, by stamp."""

    def __init__(self) -> None:
        self._stamps: deque[float] = deque(maxlen=_KEPT)
        self.entries: deque[_Entry] = deque(maxlen=_KEPT)

    def add(self, header: Header, entry: _Entry) -> None:
        """Keep a report."""
        stamp = seconds(header.stamp)
        if self._stamps and stamp <= self._stamps[-1]:  # a bag has looped, or nothing is stamped
            self._stamps.clear()
            self.entries.clear()
        self._stamps.append(stamp)
        self.entries.append(entry)

    def around(self, stamp: float) -> tuple[_Entry, _Entry, float, float]:
        """Return the reports before and after, the second's share, and the nearer one's age.

        Beyond either end, both are the report at that end.
        """
        place = bisect_left(self._stamps, stamp)
        first, second = max(place - 1, 0), min(place, len(self._stamps) - 1)
        before, after = self._stamps[first], self._stamps[second]
        share = (stamp - before) / (after - before) if after > before else 0.0
        age = min(abs(stamp - before), abs(stamp - after))
        return self.entries[first], self.entries[second], share, age


class Grippers:
    """Each gripper's pose and opening, from its own topics or from TF and `/joint_states`."""

    def __init__(self, owner: BaseNode) -> None:
        self._owner = owner
        self.gripper = stated_gripper(owner.settings)
        self._linkage = self.gripper.linkage
        self._poses: dict[str, _History[PoseStamped]] = {name: _History() for name in GRIPPERS}
        # The fingers' positions and efforts, by the gripper's name or else by its joint's.
        self._joints: dict[str, _History[tuple[Any, Any]]] = defaultdict(_History)
        self._inputs: dict[str, Input] = {}
        if self._linkage:
            self._listen("/joint_states", JointState, self._on_joints)
            return
        for name in GRIPPERS:
            self._listen(f"{name}/pose", PoseStamped, partial(self._on_pose, name))
            self._listen(f"{name}/opening", JointState, partial(self._on_opening, name))

    def at(self, header: Header) -> tuple[Jaws, ...]:
        """Return the grippers in an image's frame, at its stamp. Complain of those left out."""
        found = []
        for name in GRIPPERS:
            expected = self._linkage and (name == GRIPPERS[0] or self._prefix(name) is not None)
            if expected or self._owner.settings[f"{name}.frame"] or self._poses[name].entries:
                try:
                    found.append(self.jaws(name, header))
                except DeformError as error:
                    self._owner.warn(f"{name} is left out: {error}")
        return tuple(found)

    def jaws(self, name: str, header: Header) -> Jaws:
        """Return one gripper in an image's frame, at its stamp, or raise the cause."""
        stamp = seconds(header.stamp)
        frame, own = self._placed(name, stamp)
        pose = (
            self._owner.tf.pose(header.frame_id, Header(stamp=header.stamp, frame_id=frame)) @ own
        )
        position, effort = self._fingers(name, stamp)
        if self._linkage:
            return self._linkage.jaws(name, pose, position, effort)
        return Jaws(name, pose, position, effort)

    def opening(self, name: str) -> float:
        """Return the newest opening. A driver may report only changes, so it never ages."""
        position = self._fingers(name, np.inf)[0]
        return self._linkage.opening(position) if self._linkage else position

    def link(self, name: str) -> str:
        """Return the TF frame that moves with a gripper; empty if its pose comes on a topic."""
        if self._linkage:
            return self._joint(name).removesuffix(self._linkage.joint) + self._linkage.link
        return str(self._owner.settings[f"{name}.frame"])

    def frame(self, name: str) -> str:
        """Return the frame that a gripper was last reported in; its own, if TF reports it."""
        return self.link(name) or str(self._poses[name].entries[-1].header.frame_id)

    def _listen(self, topic: str, kind: type, receive: Any) -> None:
        self._inputs[topic] = Input(self._owner, topic, [kind], receive, queue=_QUEUE)

    def _on_pose(self, name: str, message: PoseStamped) -> None:
        self._poses[name].add(message.header, message)

    def _on_opening(self, name: str, message: JointState) -> None:
        self._joints[name].add(message.header, (message.position, message.effort))

    def _on_joints(self, message: JointState) -> None:
        assert self._linkage is not None
        for place, joint in enumerate(message.name):
            if joint.endswith(self._linkage.joint):
                own = slice(place, place + 1)
                self._joints[joint].add(
                    message.header, (message.position[own], message.effort[own])
                )

    def _prefix(self, name: str) -> str | None:
        """Return the prefix of a gripper's frame, or else the next free one in the alphabet."""
        linkage, settings = self._linkage, self._owner.settings
        assert linkage is not None
        frames = {each: settings[f"{each}.frame"] for each in GRIPPERS}
        stated = {each: frame.removesuffix(linkage.link) for each, frame in frames.items() if frame}
        free = [each for each in linkage.prefixes(self._joints) if each not in stated.values()]
        others = (each for each in GRIPPERS if each not in stated)
        return (stated | dict(zip(others, free, strict=False))).get(name)

    def _joint(self, name: str) -> str:
        assert self._linkage is not None
        frame, link = self._owner.settings[f"{name}.frame"], self._linkage.link
        if frame and not frame.endswith(link):
            raise ObservationError(f"{name}.frame is {frame}, but this gripper's link is {link}")
        prefix, topic = self._prefix(name), self._inputs["/joint_states"].topic
        joint = f"{'*' if prefix is None else prefix}{self._linkage.joint}"
        if joint not in self._joints:
            raise ObservationError(f"no joint {joint} has arrived for it on {topic}")
        return joint

    def _placed(self, name: str, stamp: float) -> tuple[str, Pose]:
        """Return a frame, and the pose in it of the gripper or of its link."""
        if link := self.link(name):
            return link, Pose()
        if not self._poses[name].entries:
            raise ObservationError(f"nothing has arrived on {self._inputs[f'{name}/pose'].topic}")
        first, second, share, age = self._poses[name].around(stamp)
        if age > _FURTHEST_S or first.header.frame_id != second.header.frame_id:
            raise ObservationError(f"its nearest pose is {age:.2f} s from the image's stamp")
        start, end = (read_pose(each.pose, f"{name}/pose") for each in (first, second))
        return first.header.frame_id, _between(start, end, share)

    def _fingers(self, name: str, stamp: float) -> tuple[float, float]:
        """Return the linkage's position or else the opening, and the effort."""
        topic = self._inputs["/joint_states" if self._linkage else f"{name}/opening"].topic
        history = self._joints.get(self._joint(name) if self._linkage else name)
        if history is None:
            raise ObservationError(f"nothing has arrived on {topic}")
        (first, _), (second, efforts), share, _ = history.around(stamp)
        if not (first and second):
            raise ObservationError(f"{topic} has no position")
        ends = [e[0] if self._linkage else self.gripper.opening_of(e) for e in (first, second)]
        return float(np.interp(share, (0, 1), ends)), pad_force(efforts)


def _between(start: Pose, end: Pose, share: float) -> Pose:
    turn = Rotation.from_matrix(start.rotation.T @ end.rotation).as_rotvec()
    rotation = start.rotation @ Rotation.from_rotvec(share * turn).as_matrix()
    return Pose(rotation, start.translation + share * (end.translation - start.translation))
