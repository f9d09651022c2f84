"""Which grippers hold the object, where, and since when."""

from dataclasses import dataclass, replace

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.body import Body
from deform_estimator.core.model import Model
from deform_estimator.errors import DeformError, SteeringError
from deform_estimator.nodes.grippers import Grippers
from deform_estimator.nodes.messages.conversions import GRIPPERS
from deform_estimator.nodes.messages.shape import Shape
from deform_estimator.steering.predictor import Patch, Predictor

_SAME_PLACE = 0.004  # metres by which the pads' places may differ


@dataclass(frozen=True, eq=False)
class Holding:
    """The grippers that hold the object, by name, and the FEM of that grasp."""

    names: tuple[str, ...]
    gravity: Floats
    predictor: Predictor

    def serves(self, names: tuple[str, ...], patches: list[Patch], gravity: Floats) -> bool:
        """Tell whether a grasp is so like this one that its FEM need not be set up again."""
        pairs = zip(patches, self.predictor.patches, strict=False)
        return (
            names == self.names
            and all(np.abs(new.pads - old.pads).max() < _SAME_PLACE for new, old in pairs)
            and np.allclose(gravity, self.gravity, atol=0.5)
        )


class Holdings:
    """Finds the present grasp, and keeps its FEM while it lasts."""

    def __init__(self, model: Model, grippers: Grippers, pad_radius: float) -> None:
        self._model, self._grippers, self._radius = model, grippers, pad_radius
        self._last: Holding | None = None
        compile_fem(model)

    @property
    def young_modulus(self) -> float:
        """The modulus in Pa that the next grasp's FEM has."""
        return self._model.body.material.young_modulus

    def use_modulus(self, young_modulus: float) -> None:
        """Take a measured modulus in place of the recipe's."""
        if not np.isclose(young_modulus, self.young_modulus):
            self._model, self._last = self._model.with_modulus(young_modulus), None

    def find(self, shape: Shape, gravity: Floats) -> Holding:
        """Return the grippers whose pads are on `shape`. `gravity` is in the object's frame."""
        patches, causes = {}, []
        for name in GRIPPERS:
            try:
                jaws = self._grippers.jaws(name, shape.header)
                pose = shape.sensor_from_object.inverse() @ jaws.pose
                patches[name] = Patch.between_pads(
                    self._model, shape.estimate, pose, jaws.opening, self._radius
                )
            except DeformError as error:
                causes.append(f"{name}: {error}")
        if not patches:
            raise SteeringError(f"no gripper holds the object. {'; '.join(causes)}")
        names, held = tuple(patches), list(patches.values())
        if self._last is None or not self._last.serves(names, held, gravity):
            self._last = Holding(names, gravity, Predictor(self._model, held, gravity))
        return self._last


def compile_fem(model: Model) -> None:
    """Solve once, so that the FEM is compiled before a robot waits for it."""
    mesh, fixed = model.body.mesh, model.body.fixed
    face = mesh.vertices[mesh.triangles[np.isin(mesh.triangles, fixed).sum(axis=1).argmin()]]
    weightless = replace(model, body=Body(mesh, model.body.material, fixed))
    Predictor(weightless, [Patch(face[0], face, 0)]).jacobian()
