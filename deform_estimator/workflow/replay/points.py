"""The points at which `estimate` reports: every vertex, or the user's own."""

from pathlib import Path

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.estimate import Estimate
from deform_estimator.core.mesh import TetMesh
from deform_estimator.core.units import metres_per
from deform_estimator.errors import FileError
from deform_estimator.geometry.embedding import Embedding, embed
from deform_estimator.workflow.tables import read_points

_FARTHEST = 0.25  # object sizes outside the bounding box


class ReportedPoints:
    """The `names` of the points of a table in `unit`, or the vertices' numbers without one."""

    def __init__(self, mesh: TetMesh, table: Path | None, unit: str) -> None:
        count = len(mesh.vertices)
        if table is None:
            self.names = [str(vertex) for vertex in range(count)]
            self._embedding = Embedding(np.arange(count)[:, None], np.ones((count, 1)))
        else:
            self.names, points = read_points(table, unit)
            lower, upper = mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)
            outside = np.linalg.norm(points - points.clip(lower, upper), axis=1)
            if outside.max() > _FARTHEST * mesh.size:
                span = [
                    np.round(corner / metres_per(unit), 4).tolist() for corner in (lower, upper)
                ]
                raise FileError(
                    f"{table}: point {self.names[outside.argmax()]!r} lies far outside the object, "
                    f"which spans {span[0]} to {span[1]} {unit}. Check --unit"
                )
            self._embedding = embed(mesh, points)
        self.unloaded = self._embedding.apply(mesh.vertices)
        inside = self._embedding.weights.clip(0, None)
        self._shares = inside / inside.sum(axis=1, keepdims=True)

    def of(self, estimate: Estimate) -> tuple[Floats, Floats]:
        """Return the deformed positions (p, 3) and their sigma (p,)."""
        sigma = (self._shares * estimate.sigma[self._embedding.indices]).sum(axis=1)
        return self._embedding.apply(estimate.vertices), sigma
