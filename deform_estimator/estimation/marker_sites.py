"""Where a model's markers are on a shape, as planned and as really stuck."""

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.model import Model
from deform_estimator.geometry.embedding import marker_embedding

_BY_HAND = 0.003  # metres: how far from its plan a careful person may stick a marker


class MarkerSites:
    """The markers of `model`. `offsets` (all, 3) lead from each unloaded plan to the real place."""

    def __init__(self, model: Model) -> None:
        mesh, layout = model.body.mesh, model.markers
        self.layout = layout
        self.on_object = len(layout.on_object)
        self.offsets: Floats = np.zeros((len(layout.all), 3))
        self._on_fixture = layout.positions[self.on_object :]
        self._embedding = marker_embedding(mesh, layout)
        self._from_edges = np.linalg.inv(self._edges(mesh.vertices))
        self.rest_shape = mesh.vertices + model.rest
        self.tolerance = float(np.clip(_BY_HAND, 0.015 * mesh.size, 0.04 * mesh.size))

    @property
    def fixture(self) -> Floats:
        """The real places (fixture markers, 3)."""
        return self._on_fixture + self.offsets[self.on_object :]

    def planned(self, shape: Floats) -> Floats:
        """Return the planned places (all, 3) on the deformed vertices `shape` (n, 3)."""
        return np.concatenate([self._embedding.apply(shape), self._on_fixture])

    def shifts(self, shape: Floats) -> Floats:
        """Return the offsets (all, 3), turned and stretched with the material."""
        if not self.offsets.any():
            return self.offsets
        shifts: Floats = np.einsum("mij,mj->mi", self._gradients(shape), self.offsets)
        return shifts

    def learn(self, shifts_at_rest: Floats) -> None:
        """Set the offsets from those measured on the sagging object (all, 3)."""
        gradients = self._gradients(self.rest_shape)
        self.offsets = np.linalg.solve(gradients, shifts_at_rest[:, :, None])[:, :, 0]

    def _edges(self, shape: Floats) -> Floats:
        corners = shape[self._embedding.indices]
        return (corners[:, 1:] - corners[:, :1]).transpose(0, 2, 1)

    def _gradients(self, shape: Floats) -> Floats:
        rigid = np.broadcast_to(np.eye(3), (len(self._on_fixture), 3, 3))
        return np.concatenate([self._edges(shape) @ self._from_edges, rigid])
