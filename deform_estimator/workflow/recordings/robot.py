"""A bag's grippers, interpolated at each image's stamp and placed in the camera's frame."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from deform_estimator.core.arrays import Floats
from deform_estimator.core.observation import Jaws
from deform_estimator.core.pose import Pose
from deform_estimator.optics.pairing import TOLERANCE_S
from deform_estimator.workflow.recordings.bag_files import Bag
from deform_estimator.workflow.recordings.topics import Links, fixed_links, pose_along, stamp_of

_POSE = re.compile(r"(.*/)?gripper_\d+(?=/pose$)")
_LONGEST_GAP_S = 0.25  # between two messages, across which the robot is still known

_log = logging.getLogger(__name__)


class TimeSeries:
    """Rows of numbers that each start with a stamp. Those that are not finite are left out."""

    def __init__(self, rows: Iterable[tuple[float, ...]]) -> None:
        self._rows = np.array(sorted(row for row in rows if np.isfinite(row).all()), ndmin=2)
        self._stamps = self._rows[:, :1].ravel().copy()

    def at(self, stamp: float) -> Floats | None:
        """Return the numbers at `stamp`, if they are known then."""
        found = self._around(stamp)
        return None if found is None else found[1] @ found[0]

    def pose_at(self, stamp: float) -> Pose | None:
        """Return the pose at `stamp`, from rows of a position and a quaternion."""
        if (found := self._around(stamp)) is None:
            return None
        rows, weights = found
        if np.abs(np.linalg.norm(rows[:, 3:], axis=1) - 1).max() > 0.01:
            return None
        turns = Rotation.from_quat(rows[:, 3:])
        step = Rotation.from_rotvec(weights[-1] * (turns[-1] * turns[0].inv()).as_rotvec())
        return Pose((step * turns[0]).as_matrix(), weights @ rows[:, :3])

    def _around(self, stamp: float) -> tuple[Floats, Floats] | None:
        """Return the rows on both sides of `stamp`, or one very near it, and their weights."""
        after = int(self._stamps.searchsorted(stamp, "right"))
        rows = self._rows[max(after - 1, 0) : after + 1]
        gaps = np.abs(self._stamps[max(after - 1, 0) : after + 1] - stamp)
        if len(gaps) == 2 and gaps.sum() <= _LONGEST_GAP_S:
            return rows[:, 1:], gaps[::-1] / gaps.sum()
        if gaps.min(initial=np.inf) > TOLERANCE_S:
            return None
        return rows[[gaps.argmin()], 1:], np.ones(1)


class RecordedGrippers:
    """Each `gripper_N/pose` and `gripper_N/opening` of a bag, in any namespace."""

    def __init__(self, bag: Bag) -> None:
        self._bag = bag
        self._grippers: dict[str, tuple[str, TimeSeries, TimeSeries]] = {}
        self._missed: Counter[tuple[str, str]] = Counter()
        self._images = 0
        for topic, kind in bag.types.items():
            if not (match := _POSE.match(topic)):
                continue
            opening = f"{match[0]}/opening"
            kinds = kind, bag.types.get(opening)
            if kinds != ("geometry_msgs/msg/PoseStamped", "sensor_msgs/msg/JointState"):
                _log.warning(
                    "%s is not used: it must be a PoseStamped, with a JointState on %s",
                    *(topic, opening),
                )
                continue
            frame = bag.first(topic).header.frame_id
            poses = (m for m in bag.messages(topic) if m.header.frame_id == frame)
            joints = (m for m in bag.messages(opening) if len(m.position))
            self._grippers[match[0].lstrip("/")] = (
                frame.lstrip("/"),
                TimeSeries(_row(m, m.pose.position, m.pose.orientation) for m in poses),
                TimeSeries((stamp_of(m), m.position.sum()) for m in joints),
            )

    def at(self, stamp: float, camera: str) -> tuple[Jaws, ...]:
        """Return the grippers that are known at `stamp`, in the frame `camera`."""
        found, self._images = [], self._images + 1
        for name, (frame, poses, openings) in self._grippers.items():
            pose, opening = poses.pose_at(stamp), openings.at(stamp)
            if pose is None or opening is None:
                self._missed[name, "it has no valid pose and opening at their stamps"] += 1
            elif placed := self._camera_from(frame, camera.lstrip("/"), stamp):
                found.append(Jaws(name, placed @ pose, float(opening[0])))
            else:
                self._missed[name, f"/tf and /tf_static do not place {frame} in {camera}"] += 1
        return tuple(found)

    def report(self) -> None:
        """Warn of each gripper that many images had to do without."""
        for (name, cause), count in self._missed.items():
            if count > self._images / 4:
                _log.warning("%d of %d images lack %s: %s", count, self._images, name, cause)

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


def _row(message: Any, at: Any, turn: Any) -> tuple[float, ...]:
    return stamp_of(message), at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w
