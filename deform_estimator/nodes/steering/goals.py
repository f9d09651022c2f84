"""The goal from `goal` or `goal_shape`, fixed at its stamp in a frame that stands still."""

from typing import Any

import numpy as np
from geometry_msgs.msg import PointStamped
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from visualization_msgs.msg import Marker

from deform_estimator.core.model import Model
from deform_estimator.errors import DeformError, SteeringError
from deform_estimator.nodes.base import BaseNode
from deform_estimator.nodes.clouds import UNLOADED, read_cloud
from deform_estimator.nodes.messages.conversions import point, seconds, wanted
from deform_estimator.nodes.rviz.annotations import new_marker
from deform_estimator.steering.patch import finite
from deform_estimator.steering.predictor import Goal

_OLDEST_S = 2.0  # of a goal's stamp, beyond `timeout`: a user or a planner takes a while
_COLOUR = (1.0, 0.2, 0.8, 1.0)


class Goals:
    """Holds the `goal`, or else the `refusal` of the last one."""

    def __init__(self, owner: BaseNode, model: Model) -> None:
        self._owner, self._model = owner, model
        self._marker = owner.publisher(Marker, "goal_marker")
        self._still: str | None
        self.close()
        owner.subscribe(PointStamped, "goal", self._take)
        owner.subscribe(PointCloud2, "goal_shape", self._take)

    def open(self, still: str, camera: str) -> None:
        """Take goals from now on, into the frame `still`. One without a frame is the `camera`'s."""
        self._still, self._camera = still, camera

    def close(self) -> None:
        """Forget the goal and take no more, so that enabling never resumes an old motion."""
        self.goal: Goal | None = None
        self.refusal = ""
        self._still = None
        self._asked: object = None

    def draw(self) -> None:
        """Show the goal's places."""
        if self.goal is not None and self._still and wanted(self._marker):
            size = [0.03 * self._model.body.mesh.size] * 3
            marker = new_marker(
                Header(frame_id=self._still), "goal", Marker.SPHERE_LIST, size, _COLOUR
            )
            marker.points = list(map(point, np.asarray(self.goal.targets)))
            self._marker.publish(marker)

    def _take(self, message: PointStamped | PointCloud2) -> None:
        settings = self._owner.settings
        if self._still is None:
            self._owner.warn("a goal is ignored, as steering is not enabled")
            return
        # A repeat is the same goal: in a frame that moves, fixing it anew would let it ride along.
        asked = message, settings["point"], settings["landmark"]
        if self.goal is not None and asked == self._asked:
            return
        self.goal, self.refusal, self._asked = None, "", asked
        try:
            self.goal = self._fixed(self._still, message.header, *self._read(message))
        except DeformError as error:
            self.refusal = f"the goal is refused: {error}"

    def _read(self, message: PointStamped | PointCloud2) -> tuple[Any, Any]:
        """Return the targets, and the unloaded points that they are for."""
        if isinstance(message, PointCloud2):
            named = any(field.name in UNLOADED for field in message.fields)
            return read_cloud(message), read_cloud(message, UNLOADED) if named else None
        settings, landmarks, to = self._owner.settings, self._model.landmarks, message.point
        name = settings["landmark"] or next(iter(landmarks), "")
        if not settings["point"] and name not in landmarks:
            raise SteeringError(
                f"a goal needs the parameter point, or a landmark of the model, which has "
                f"{', '.join(landmarks) or 'none'}"
            )
        return [[to.x, to.y, to.z]], settings["point"] or landmarks[name]

    def _fixed(self, still: str, header: Header, targets: Any, points: Any) -> Goal:
        if not len(targets):
            raise SteeringError("it has no point")
        given, stamp = finite(targets, np.shape(targets), "the goal"), seconds(header.stamp)
        age = seconds(self._owner.header().stamp) - stamp
        if stamp and abs(age) > _OLDEST_S + self._owner.settings["timeout"]:
            raise SteeringError(f"it is stale: its stamp is {age:.1f} s old. Zero means now")
        own = Header(stamp=header.stamp, frame_id=header.frame_id or self._camera)
        return Goal(self._owner.tf.pose(still, own, in_order=False).apply(given), points)
