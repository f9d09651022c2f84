"""The paper's network, run with numpy. It needs every marker, and knows only its average error."""

from collections.abc import Mapping

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.body import Body
from deform_estimator.core.model import Model
from deform_estimator.estimation.shape.prior import ShapePrior
from deform_estimator.geometry.embedding import marker_embedding

LAYERS = 3


class PaperNetwork:
    """Two ReLU layers from the markers' displacements to those of every free vertex.

    `weights` holds `matrix0` to `matrix2` (inputs, outputs), `bias0` to `bias2`, and `length`,
    the number of metres that the network counts as 1.
    """

    def __init__(self, weights: Mapping[str, Floats], body: Body) -> None:
        self._layers = [(weights[f"matrix{i}"], weights[f"bias{i}"]) for i in range(LAYERS)]
        self._length = float(weights["length"])
        self._free = body.free
        self._vertices = len(body.mesh.vertices)

    def displacements(self, marker_displacements: Floats) -> Floats:
        """Return (..., vertices, 3) metres from (..., markers, 3) metres."""
        batch = marker_displacements.shape[:-2]
        values = (marker_displacements.reshape(*batch, -1) / self._length).astype(np.float32)
        for matrix, bias in self._layers[:-1]:
            values = np.maximum(values @ matrix + bias, 0)
        matrix, bias = self._layers[-1]
        result = np.zeros((*batch, self._vertices, 3))
        result[..., self._free, :] = (values @ matrix + bias).reshape(*batch, -1, 3) * self._length
        return result


def marker_prior(model: Model) -> ShapePrior:
    """Return a prior in which each marker moves freely, so the filter only locates the markers."""
    mesh, count = model.body.mesh, len(model.rest)
    spreading = np.linalg.pinv(
        marker_embedding(mesh, model.markers).apply(np.eye(count)[..., None])[..., 0].T
    )
    modes = 0.3 * mesh.size * np.einsum("vm,cd->mcvd", spreading, np.eye(3)).reshape(-1, count, 3)
    reach = model.weights["reach"].reshape(count)
    return ShapePrior(
        mesh, model.rest, modes, np.zeros(count), reach, np.zeros((1, len(modes))), np.array(np.inf)
    )
