"""Grasps that know the object is soft: the FEM squeezes and lifts it in each candidate."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import constants

from deform_estimator.core.arrays import Floats
from deform_estimator.core.body import Body
from deform_estimator.core.gripper import Gripper
from deform_estimator.core.loading import Support
from deform_estimator.core.mesh import normalised
from deform_estimator.core.model import Model
from deform_estimator.errors import ShapeError, SolverError
from deform_estimator.geometry.deformation import Deformation
from deform_estimator.grasping.planner import HYSTERESIS, Grasp, GraspPlanner, Squeeze
from deform_estimator.steering.predictor import Patch, Prediction, Predictor

SAFETY = 1.5  # the force over the least that would hold
_CANDIDATES = 2  # that are simulated, for each grasp that is asked for
_SAME_GRAVITY = 0.2  # of its strength: a smaller change, of about 11 degrees, keeps the holds
_DEEPEST_SQUEEZE = 0.6  # of the width
_MOST_SQUEEZES = 12


class SoftGraspPlanner(GraspPlanner):
    """Plans only grasps that can lift the object, each with its `squeeze`, the gentlest first.

    Each pair of contacts is simulated once, on the unloaded shape and without the clamp. Unless
    it is given, gravity points into the support, or else as in the recipe, or else along -z.
    """

    _LIFTS = True

    def __init__(self, model: Model, gripper: Gripper | None = None, count: int = 10) -> None:
        super().__init__(model, gripper, _CANDIDATES * count)
        self._model, self._wanted = model, count
        self._gravity: Floats = np.zeros(3)
        self._holds: dict[int, Squeeze | None] = {}
        self._first = -1

    def use_modulus(self, young_modulus: float) -> None:
        """Plan with this modulus in Pa from now on, as when a squeeze has measured it."""
        if not np.isclose(young_modulus, self._model.body.material.young_modulus):
            self._model, self._holds = self._model.with_modulus(young_modulus), {}

    def _ranked(
        self, candidates: dict[int, Grasp], support: Support | None, gravity: ArrayLike | None
    ) -> list[Grasp]:
        if gravity is None:
            own = self._model.body.gravity
            usual = own if own.any() else [0, 0, -constants.g]
            gravity = usual if support is None else -constants.g * support.up
        pull = np.array(gravity, dtype=float)
        if np.linalg.norm(pull - self._gravity) > _SAME_GRAVITY * np.linalg.norm(pull):
            self._gravity, self._holds = pull, {}
        for pair in candidates.keys() - self._holds.keys():
            contacts = self._unloaded_contacts[pair]
            self._holds[pair] = simulate_squeeze(self._model, self.gripper, contacts, self._gravity)
        holds = {pair: hold for pair in candidates if (hold := self._holds[pair])}
        harms = {pair: (hold.force * hold.strain) ** 0.5 + 1e-9 for pair, hold in holds.items()}
        least = min(harms.values(), default=0.0)
        scores = {pair: candidates[pair].score * least / harm for pair, harm in harms.items()}
        order = sorted(scores, key=lambda pair: -scores[pair] - HYSTERESIS * (pair == self._first))
        self._first = order[0] if order else -1
        return [
            replace(candidates[pair], score=scores[pair], squeeze=holds[pair])
            for pair in order[: self._wanted]
        ]


def simulate_squeeze(
    model: Model, gripper: Gripper, contacts: Floats, gravity: Floats
) -> Squeeze | None:
    """Close the pads on unloaded `contacts` (2, 3) until they carry the object under `gravity`.

    Return None if it slips out, needs more than the gripper's force, or is crushed first.
    """
    body, radius = model.body, gripper.finger_width / np.pi**0.5  # a disc of the pad's area
    free = replace(model, body=Body(body.mesh, body.material, regions=body.regions))
    width = float(np.linalg.norm(contacts[1] - contacts[0]))
    inward = np.outer([1, -1], normalised(contacts[1] - contacts[0]))
    try:
        predictor = Predictor(free, [Patch(at, at[None], radius) for at in contacts], gravity)
        found, depth, step = predictor.predict(), 0.0, 0.005 * width
        spare = _spare_force(found, inward, gripper.friction, radius)
        for _ in range(_MOST_SQUEEZES):
            depth, before = depth + step, spare
            found = predictor.predict(depth / 2 * inward, near=found)
            spare = _spare_force(found, inward, gripper.friction, radius)
            force = float((found.forces * inward).sum(axis=1).max())
            if 0 <= spare <= 0.02 * force or (spare >= 0 and depth < 1e-4 * width):
                mesh, shape = found.refined
                hold = Squeeze(width - depth, force, float(Deformation(mesh).strain(shape).max()))
                return hold if force <= gripper.force else None
            slope = (spare - before) / step
            if slope <= 0 or (spare < 0 and force > gripper.force):
                return None
            step = float(np.clip((0.01 * force - spare) / slope, -0.99 * depth, 0.15 * width))
            if depth + step > _DEEPEST_SQUEEZE * width:
                return None
    except (SolverError, ShapeError):  # crushed, or so thin that the pads meet
        pass
    return None


def _spare_force(found: Prediction, inward: Floats, friction: float, radius: float) -> float:
    """Return how many more newtons the weaker pad presses with than it needs to.

    A pad is a soft finger. Its sliding force and its twisting torque share one friction ellipse,
    and even pressure on a disc resists twisting at two thirds of the radius.
    """
    presses = (found.forces * inward).sum(axis=1)
    sliding = np.linalg.norm(found.forces - presses[:, None] * inward, axis=1)
    twisting = (found.torques * inward).sum(axis=1) / (2 / 3 * radius)
    return float((presses - SAFETY * np.hypot(sliding, twisting) / friction).min())
