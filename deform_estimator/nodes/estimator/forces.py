"""What the grippers' squeezes say: the object's modulus, and the forces of their pads."""

from collections import deque
from collections.abc import Callable
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Float64MultiArray

from deform_estimator.core.arrays import Floats
from deform_estimator.core.estimate import Estimate
from deform_estimator.core.gripper import Gripper
from deform_estimator.core.model import Model
from deform_estimator.core.observation import Jaws
from deform_estimator.errors import DeformError
from deform_estimator.nodes.clouds import XYZ, make_cloud
from deform_estimator.nodes.estimator.worker import Worker
from deform_estimator.nodes.messages.conversions import seconds, wanted
from deform_estimator.nodes.messages.shape import Shape
from deform_estimator.nodes.scope import Scope

_SETTLED_S = 0.5  # for which the jaws must stop closing before a squeeze is fitted
_MOST_READINGS = 1000  # that wait while the FEM compiles or solves

_Reading = tuple[Estimate, Jaws, float]


class _Answer(NamedTuple):
    modulus: list[float]  # and its sigma; empty unless there is news
    problem: str
    places: Floats  # (p, 3) of the pads, in the object's frame
    forces: Floats  # (p, 3)


class Forces:
    """Publishes `modulus` and `pad_forces`. The FEM runs in a process of its own."""

    def __init__(self, scope: Scope, gripper: Gripper) -> None:
        owner, model = scope.owner, scope.model
        self._owner, self._has_fem = owner, find_spec("numba") is not None
        self.young_modulus = model.body.material.young_modulus
        self._worker = Worker("force gauge", _gauge, model, gripper)
        owner.at_end(self._worker.close)
        self._readings: deque[_Reading] = deque(maxlen=_MOST_READINGS)
        self._openings: dict[str, tuple[float, bool]] = {}  # the last, and if its shape was usable
        self._taken: Shape | None = None  # the shape whose pads' forces are being found
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._modulus = owner.publisher(Float64MultiArray, scope.topic("modulus"), latched)
        self._pads = scope.publisher(PointCloud2, "pad_forces")
        owner.every(0.05, self._collect)

    def update(self, shape: Shape, allowed: bool) -> None:
        """Take a shape. Its pads' forces are published only if that is `allowed`."""
        usable = shape.estimate.status.usable
        measured = [jaws for jaws in shape.grippers if np.isfinite(jaws.force)]
        asked = usable and allowed and wanted(self._pads)
        holders = shape.situation.holders if asked else ()
        if not holders:
            self._taken = None
            if asked:
                self._publish_pads(shape, *np.empty((2, 0, 3)))
        if not (holders or measured):
            return
        if not self._has_fem:
            if holders:
                self._owner.warn("pad_forces needs the extra [steer]; see docs/install.md")
            return
        stamp = seconds(shape.header.stamp)
        for jaws in measured:
            if self._openings.get(jaws.name) != (jaws.opening, usable):
                self._openings[jaws.name] = jaws.opening, usable
                self._readings.append((shape.estimate, jaws, stamp))
        self._owner.survive(self._collect)
        if self._worker.offer(self._readings, stamp, shape.estimate, holders):
            self._readings.clear()
            self._taken = shape if holders else None

    def _collect(self) -> None:
        if (answer := self._worker.collect()) is None:
            return
        if answer.problem:
            self._owner.warn(answer.problem)
        if answer.modulus:
            self.young_modulus, deviation = answer.modulus
            self._modulus.publish(Float64MultiArray(data=answer.modulus))
            self._owner.log.info(
                f"a squeeze gives young_modulus_pa: {self.young_modulus:.0f}, with a sigma of "
                f"{deviation:.0f}. Grasps and steering use it until this node ends"
            )
        if self._taken is not None:
            self._publish_pads(self._taken, answer.places, answer.forces)

    def _publish_pads(self, shape: Shape, places: Floats, forces: Floats) -> None:
        pose = shape.sensor_from_object
        table = np.hstack([pose.apply(places), pose.rotate(forces)])
        self._pads.publish(make_cloud(shape.header, (*XYZ, "fx", "fy", "fz"), table))


def _gauge(model: Model, gripper: Gripper) -> Callable[..., _Answer]:
    from deform_estimator.grasping.stiffness import ModulusGauge, PadForces

    gauge, pads = ModulusGauge(model, gripper), PadForces(model, gripper)

    def answer(
        readings: list[_Reading], stamp: float, estimate: Estimate, holders: list[Jaws]
    ) -> _Answer:
        modulus, problem = [], ""
        for reading in readings:
            gauge.add(*reading)
        try:
            if (fit := gauge.fit(stamp - _SETTLED_S)) and fit is gauge.best:
                modulus, pads.young_modulus = [fit.young_modulus, fit.deviation], fit.young_modulus
        except DeformError as error:
            problem = f"a squeeze gives no modulus: {error}"
        return _Answer(modulus, problem, *pads.of(estimate, holders))

    return answer
