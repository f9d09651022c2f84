"""The form of all evidence from a picture: points of the material, each against a plane."""

from dataclasses import dataclass

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.estimation.filter.view import View
from deform_estimator.geometry.embedding import Embedding


@dataclass(frozen=True, eq=False)
class Matches:
    """Each of r `tied` points should be read where `directions` (r, 3) . x = `offsets` (r,).

    Each counts as the `share` (r,) of a reading that is independent of the others.
    """

    tied: Embedding
    directions: Floats
    offsets: Floats
    share: Floats

    def __len__(self) -> int:
        return len(self.offsets)

    def residuals(self, view: View) -> Floats:
        """Return how far (r,) each point should move along its direction."""
        read = view.read(self.tied.apply(view.vertices))
        return np.asarray(self.offsets - np.einsum("rc,rc->r", self.directions, read))
