"""The `paper` network's estimate. It needs every marker, and knows only its average error."""

import numpy as np

from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.core.estimate import Estimate, Status
from deform_estimator.core.model import Model
from deform_estimator.estimation.judge import ModelError
from deform_estimator.estimation.paper_network import PaperNetwork
from deform_estimator.geometry.embedding import marker_embedding

_LEAST_INFORMATION = 1e-3  # of the model's own; a ray without depth has less
_MISS_LIMIT = 6.0  # deviations between a marker and the shape that was made from it


class PaperEstimator:
    """Turns checked marker displacements into an Estimate."""

    def __init__(self, model: Model) -> None:
        mesh = model.body.mesh
        self.network = PaperNetwork(model.weights, model.body)
        self._model = model
        self._markers = marker_embedding(mesh, model.markers)
        self._model_error = ModelError(mesh)
        self._variance, self._reach = model.weights["variance"], model.weights["reach"]

    def variance(self, displacements: Floats) -> Floats:
        """Return the expected squared error (..., vertices) of `displacements`."""
        return self._variance + self._model_error(displacements)[..., None] ** 2

    def estimate(self, moves: Floats, information: Floats, seen: Bools) -> Estimate:
        """Estimate from displacements (m, 3); `lost` unless all are `seen` (m,) with depth."""
        layout = self._model.markers
        located = seen & (
            np.linalg.eigvalsh(information)[:, 0] * layout.noise**2 > _LEAST_INFORMATION
        )
        if not located.all():
            names = ", ".join(layout.on_object[index].name for index in np.flatnonzero(~located))
            reason = f"the paper network needs every marker in 3D, and lacks {names}"
            return Estimate.lost(len(self._variance), len(seen), reason)
        displacements = self.network.displacements(moves).astype(float)
        variance = self.variance(displacements)
        miss = np.linalg.norm(self._markers.apply(displacements) - moves, axis=1).max()
        status, reason = Status.OK, "every marker fits"
        if miss > _MISS_LIMIT * np.sqrt(layout.noise**2 + variance.mean()):
            status, reason = Status.UNRELIABLE, "the markers fit no trained shape"
        elif (np.linalg.norm(displacements, axis=1) > self._reach).any():
            status, reason = Status.UNRELIABLE, "the object has moved beyond the trained reach"
        vertices = self._model.body.mesh.vertices + displacements
        return Estimate(vertices, displacements, np.sqrt(variance), status, reason, seen, ~seen)
