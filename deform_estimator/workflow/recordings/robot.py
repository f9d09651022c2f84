"""A bag's grippers, interpolated at each image's stamp and placed in the camera's frame."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from deform_estimator.core.gripper import Gripper
from deform_estimator.core.linkage import Linkage, pad_force
from deform_estimator.core.observation import Jaws
from deform_estimator.core.pose import Pose
from deform_estimator.errors import ObservationError
from deform_estimator.workflow.recordings.bag_files import Bag
from deform_estimator.workflow.recordings.gripper_table import TimeSeries
from deform_estimator.workflow.recordings.topics import Links, fixed_links, pose_along, stamp_of

_POSE = re.compile(r"(.*/)?gripper_\d+(?=/pose$)")
_JOINT_STATE = "sensor_msgs/msg/JointState"

_log = logging.getLogger(__name__)


class _Reports(NamedTuple):
    frame: str
    poses: TimeSeries | None  # None where the frame is the gripper's own link
    fingers: TimeSeries  # the opening or the joint's position, and the effort


class RecordedGrippers:
    """Each `gripper_N/pose` and `gripper_N/opening` of a bag, in any namespace.

    A `gripper` with a linkage is read from `joint_states` and TF instead.
    """

    def __init__(self, bag: Bag, gripper: Gripper | None = None) -> None:
        self._bag, self._gripper = bag, gripper or Gripper()
        self._missed: Counter[str] = Counter()
        self._causes: dict[str, str] = {}  # of each gripper's first miss
        self._absurd: dict[str, str] = {}  # why some of its openings were left out
        self._images = 0
        linkage = self._gripper.linkage
        self._reports = dict(self._from_joints(linkage) if linkage else self._from_topics())

    def at(self, stamp: float, camera: str) -> tuple[Jaws, ...]:
        """Return the grippers that are known at `stamp`, in the frame `camera`."""
        found, self._images = [], self._images + 1
        for name in self._reports:
            try:
                found.append(self._jaws(name, stamp, camera.lstrip("/")))
            except ObservationError as error:
                self._missed[name] += 1
                self._causes.setdefault(name, str(error))
        return tuple(found)

    def report(self) -> None:
        """Warn of each gripper that many images had to do without."""
        for name, count in self._missed.items():
            if count > self._images / 4:
                cause = self._causes[name]
                _log.warning("%d of %d images lack %s: %s", count, self._images, name, cause)

    def _from_topics(self) -> Iterator[tuple[str, _Reports]]:
        bag = self._bag
        for topic, kind in bag.types.items():
            if not (match := _POSE.match(topic)):
                continue
            opening = f"{match[0]}/opening"
            if (kind, bag.types.get(opening)) != ("geometry_msgs/msg/PoseStamped", _JOINT_STATE):
                _log.warning(
                    "%s is not used: it must be a PoseStamped, with a JointState on %s",
                    *(topic, opening),
                )
                continue
            name, frame = match[0].lstrip("/"), bag.first(topic).header.frame_id
            poses = (m for m in bag.messages(topic) if m.header.frame_id == frame)
            fingers = []
            for joints in (m for m in bag.messages(opening) if len(m.position)):
                try:
                    gap = self._gripper.opening_of(joints.position)
                    fingers.append((stamp_of(joints), gap, _effort(joints.effort)))
                except ObservationError as error:
                    self._absurd[name] = str(error)
            rows = (_row(m, m.pose.position, m.pose.orientation) for m in poses)
            yield name, _Reports(frame.lstrip("/"), TimeSeries(rows), TimeSeries(fingers))

    def _from_joints(self, linkage: Linkage) -> Iterator[tuple[str, _Reports]]:
        rows = defaultdict(list)
        for topic in (topic for topic, kind in self._bag.types.items() if kind == _JOINT_STATE):
            for m in self._bag.messages(topic) if topic.endswith("joint_states") else ():
                for place, (joint, position) in enumerate(zip(m.name, m.position, strict=False)):
                    if joint.endswith(linkage.joint):
                        effort = _effort(m.effort[place : place + 1])
                        rows[joint].append((stamp_of(m), position, effort))
        if not rows:
            _log.warning("no gripper is used: no joint_states has a joint *%s", linkage.joint)
        for number, prefix in enumerate(linkage.prefixes(rows), 1):
            fingers = TimeSeries(rows[prefix + linkage.joint])
            yield f"gripper_{number}", _Reports(prefix + linkage.link, None, fingers)

    def _jaws(self, name: str, stamp: float, camera: str) -> Jaws:
        frame, poses, series = self._reports[name]
        pose, fingers = poses.pose_at(stamp) if poses else Pose(), series.at(stamp)
        if pose is None or fingers is None:
            lacking = "it has no valid pose and opening at their stamps"
            raise ObservationError(self._absurd.get(name, lacking))
        if (placed := self._camera_from(frame, camera, stamp)) is None:
            raise ObservationError(f"/tf and /tf_static do not place {frame} in {camera}")
        position, effort = float(fingers[0]), pad_force([fingers[1]])
        if linkage := self._gripper.linkage:
            return linkage.jaws(name, placed, position, effort)
        return Jaws(name, placed @ pose, position, effort)

    def _camera_from(self, frame: str, camera: str, stamp: float) -> Pose | None:
        if frame in ("", camera):
            return Pose()
        if fixed := pose_along(self._fixed, camera, frame):
            return fixed
        poses = {frames: track.pose_at(stamp) for frames, track in self._moving.items()}
        moving = {child: (parent, pose) for (child, parent), pose in poses.items() if pose}
        return pose_along(self._fixed | moving, camera, frame)

    @cached_property
    def _fixed(self) -> Links:
        return fixed_links(self._bag)

    @cached_property
    def _moving(self) -> dict[tuple[str, str], TimeSeries]:
        """The transforms of `/tf`, by child and parent."""
        rows = defaultdict(list)
        for topic, kind in self._bag.types.items():
            if topic.rpartition("/")[2] == "tf" and kind == "tf2_msgs/msg/TFMessage":
                for link in (each for m in self._bag.messages(topic) for each in m.transforms):
                    frames = link.child_frame_id.lstrip("/"), link.header.frame_id.lstrip("/")
                    rows[frames].append(
                        _row(link, link.transform.translation, link.transform.rotation)
                    )
        return {frames: TimeSeries(each) for frames, each in rows.items()}


def _effort(efforts: Any) -> float:
    """Return a pad's force, or zero for none, since a time series takes no NaN."""
    return float(np.nan_to_num(pad_force(efforts)))


def _row(message: Any, at: Any, turn: Any) -> tuple[float, ...]:
    return stamp_of(message), at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w
