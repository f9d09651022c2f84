"""What a gripper's squeeze says: the modulus from its force, or the force from the modulus."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.estimate import Estimate
from deform_estimator.core.gripper import Gripper
from deform_estimator.core.model import Model
from deform_estimator.core.observation import Jaws
from deform_estimator.core.pose import Pose
from deform_estimator.errors import DeformError, ObservationError
from deform_estimator.fem.squeeze import SqueezeCurve, SqueezeFit, fit_squeeze, squeeze_curve
from deform_estimator.geometry.alignment import rigid_fit

_MOVED = 0.001  # metres by which the jaws must open or close for it to count
_LIGHT = 0.2  # of the largest force: the object has turned to the pads, and is still easy to see
_NEAREST = 0.3  # of the vertices: those that place the gripper on the unloaded shape


@dataclass
class _Closing:
    """One gripper's readings while it closes."""

    readings: list[Jaws] = field(default_factory=list)
    placed: list[Jaws] = field(default_factory=list)  # those with a pose on the unloaded shape
    narrowest: float = np.inf
    closed_at: float = -np.inf  # when it last closed further
    fitted: bool = False


class ModulusGauge:
    """Watches grippers whose force is measured, and fits the modulus to each of their squeezes.

    `best` is the surest fit so far, or a later one that contradicts it.
    """

    def __init__(self, model: Model, gripper: Gripper | None = None) -> None:
        self._body, self._gripper = model.body, gripper or Gripper()
        self._closings: dict[str, _Closing] = {}
        self._ended: list[_Closing] = []
        self.best: SqueezeFit | None = None

    def add(self, estimate: Estimate, jaws: Jaws, stamp: float) -> None:
        """Take one reading, with the `jaws` in the frame of the `estimate`'s vertices.

        Only one estimate of a squeeze must be usable, to place the pads.
        """
        if not np.isfinite(jaws.force):
            return
        closing = self._closings.setdefault(jaws.name, _Closing())
        if jaws.opening > closing.narrowest + _MOVED:
            self._ended.append(closing)
            closing = self._closings[jaws.name] = _Closing()
        if jaws.opening < closing.narrowest - _MOVED / 4:  # a long hold adds only its relaxation
            closing.narrowest, closing.closed_at, closing.fitted = jaws.opening, stamp, False
            closing.readings.append(jaws)
        if estimate.status.usable and (closing.closed_at == stamp or not closing.placed):
            pose = _on_unloaded(self._body.mesh.vertices, estimate, jaws)
            closing.placed.append(replace(jaws, sensor_from_gripper=pose))
            closing.fitted = False

    def fit(self, before: float = np.inf) -> SqueezeFit | None:
        """Return the surest fit of the new squeezes that ended, or stopped `before` that stamp.

        It is None if there is none. If each fails, the last one's cause is raised.
        """
        stopped = [each for each in self._closings.values() if each.closed_at < before]
        waiting, self._ended = [each for each in self._ended + stopped if not each.fitted], []
        fits, cause = [], None
        for closing in waiting:
            closing.fitted = True
            openings, forces = np.transpose([(j.opening, j.force) for j in closing.readings])
            if len(forces) < 3 or forces.max() <= 0:
                continue
            if not closing.placed:
                cause = ObservationError("the object is not followed while it is squeezed")
                continue
            light = forces.min() + _LIGHT * np.ptp(forces)
            pose = closing.placed[np.argmin([abs(j.force - light) for j in closing.placed])].pose
            try:
                fits.append(fit_squeeze(self._body, self._gripper, pose, openings, forces))
            except ObservationError as error:
                cause = error
        if cause and not fits:
            raise cause
        new, old = min(fits, key=lambda fit: fit.spread, default=None), self.best
        if new and (
            old is None
            or new.spread < old.spread
            or abs(np.log(new.young_modulus / old.young_modulus))
            > 3 * np.hypot(new.spread, old.spread)
        ):
            self.best = new
        return new


class PadForces:
    """The forces with which grippers press on the object, at its `young_modulus`."""

    def __init__(self, model: Model, gripper: Gripper | None = None) -> None:
        self._body, self._gripper = model.body, gripper or Gripper()
        self.young_modulus = model.body.material.young_modulus
        self._curves: dict[str, SqueezeCurve | None] = {}  # of the present grasps

    def of(self, estimate: Estimate, holders: Sequence[Jaws]) -> tuple[Floats, Floats]:
        """Return the places (2 g, 3) of the pads of g `holders`, and their forces on the object.

        All are in the frame of the `estimate`'s vertices. A force that is not measured follows
        from the opening, and is NaN where the FEM cannot follow, as under half the object's width.
        """
        self._curves = {j.name: self._curves[j.name] for j in holders if j.name in self._curves}
        forces = [
            jaws.pose.rotate(np.outer([-1, 1], [0, self._force(estimate, jaws), 0]))
            for jaws in holders
        ]
        return np.reshape([jaws.contacts for jaws in holders], (-1, 3)), np.reshape(forces, (-1, 3))

    def _force(self, estimate: Estimate, jaws: Jaws) -> float:
        if np.isfinite(jaws.force):
            return jaws.force
        if jaws.name not in self._curves:
            pose = _on_unloaded(self._body.mesh.vertices, estimate, jaws)
            try:
                self._curves[jaws.name] = squeeze_curve(self._body, self._gripper, pose, 0.0)
            except DeformError:
                self._curves[jaws.name] = None
        if (curve := self._curves[jaws.name]) is None or jaws.opening < curve.openings[0] / 2:
            return np.nan
        scale = self.young_modulus / self._body.material.young_modulus
        return scale * float(curve.at(np.array(jaws.opening)))


def _on_unloaded(unloaded: Floats, estimate: Estimate, jaws: Jaws) -> Pose:
    """Return the gripper's pose on the unloaded shape, by the part that is near it."""
    gaps = np.linalg.norm(estimate.vertices - jaws.pose.translation, axis=1)
    near = gaps <= np.quantile(gaps, _NEAREST)
    return rigid_fit(estimate.vertices[near], unloaded[near]) @ jaws.pose
