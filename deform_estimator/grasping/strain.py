"""How much the material is stretched or squeezed."""

from deform_estimator.core.arrays import Floats
from deform_estimator.core.estimate import Estimate
from deform_estimator.core.model import Model
from deform_estimator.geometry.deformation import Deformation


class Strain:
    """The equivalent Green strain. For a small stretch at constant volume, it is that stretch."""

    def __init__(self, model: Model) -> None:
        self._deformation = Deformation(model.body.mesh)

    def at_vertices(self, estimate: Estimate) -> Floats:
        """Return the strain (vertices,), averaged over the tetrahedra at each vertex."""
        return self._deformation.strain(estimate.vertices)
