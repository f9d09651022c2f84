"""Named points whose poses follow the material."""

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.estimate import Estimate, Status
from deform_estimator.core.model import Model
from deform_estimator.core.pose import Pose, nearest_rotation
from deform_estimator.geometry.embedding import embed


class Landmarks:
    """The landmarks of a model. Unloaded, each has the axes of the object's frame."""

    def __init__(self, model: Model) -> None:
        mesh = model.body.mesh
        self.names = tuple(model.landmarks)
        points = np.array(list(model.landmarks.values()), dtype=float).reshape(-1, 3)
        self._ties = embed(mesh, points)
        # One tetrahedron shears as it bends, so the turn is fitted to its neighbours as well.
        self._patches = []
        for point, corners in zip(points, self._ties.indices, strict=True):
            patch = np.unique(mesh.tets[np.isin(mesh.tets, corners).any(axis=1)])
            squares = ((mesh.vertices[patch] - point) ** 2).sum(axis=1)
            weights = np.exp(-2 * squares / squares.mean())
            offsets = mesh.vertices[patch] - np.average(mesh.vertices[patch], 0, weights)
            weighted = weights[:, None] * offsets
            self._patches.append((patch, weighted @ np.linalg.inv(offsets.T @ weighted)))

    def points(self, estimate: Estimate) -> tuple[Floats, Floats]:
        """Return the landmarks' places (l, 3) and their uncertainty (l,)."""
        return self._ties.apply(estimate.vertices), self._ties.spread(estimate.sigma)

    def poses(self, estimate: Estimate) -> dict[str, Pose]:
        """Return `object_from_landmark` by name; nothing while the estimate is lost."""
        if estimate.status == Status.LOST:
            return {}
        poses = {}
        positions = self._ties.apply(estimate.vertices)
        for name, position, (patch, fit) in zip(self.names, positions, self._patches, strict=True):
            poses[name] = Pose(nearest_rotation(estimate.vertices[patch].T @ fit), position)
        return poses
