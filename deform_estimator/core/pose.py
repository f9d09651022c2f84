"""Rigid transforms. A variable names both frames, as in `camera_from_object`."""

from dataclasses import dataclass, field

import numpy as np

from deform_estimator.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class Pose:
    """A rotation (3, 3) followed by a translation (3,) in metres."""

    rotation: Floats = field(default_factory=lambda: np.eye(3))
    translation: Floats = field(default_factory=lambda: np.zeros(3))

    def apply(self, points: Floats) -> Floats:
        """Transform points (..., 3)."""
        return self.rotate(points) + self.translation

    def rotate(self, vectors: Floats) -> Floats:
        """Transform directions or displacements (..., 3)."""
        return vectors @ self.rotation.T

    def inverse(self) -> "Pose":
        """Return `b_from_a`, where this is `a_from_b`."""
        return Pose(self.rotation.T, -self.rotation.T @ self.translation)

    @property
    def is_rigid(self) -> bool:
        """Whether this is a proper rotation and a finite translation."""
        rotation = self.rotation
        if np.shape(rotation) != (3, 3) or np.shape(self.translation) != (3,):
            return False
        orthogonal = np.abs(rotation @ rotation.T - np.eye(3)).max() < 1e-4
        finite = np.isfinite(self.translation).all()
        return bool(orthogonal and finite and np.linalg.det(rotation) > 0)

    def __matmul__(self, other: "Pose") -> "Pose":
        return Pose(self.rotation @ other.rotation, self.apply(other.translation))


def nearest_rotation(matrix: Floats) -> Floats:
    """Return the proper rotation that is closest to each `matrix` (..., 3, 3)."""
    left, _, right = np.linalg.svd(matrix)
    left[..., 2] *= np.linalg.det(left @ right)[..., None]
    return np.asarray(left @ right)
