"""The points at which a command reports: every vertex, or the user's own."""

from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from deform_estimator.core.arrays import Floats
from deform_estimator.core.mesh import Surface, TetMesh
from deform_estimator.core.units import METRES_PER_UNIT, metres_per
from deform_estimator.errors import FileError
from deform_estimator.geometry.embedding import Embedding, embed
from deform_estimator.geometry.sampling import sample_surface
from deform_estimator.workflow.tables import read_points, write_table

_FARTHEST = 0.1  # object sizes outside the mesh, since a marker may stand off the surface
_SPECK = 0.01  # object sizes; points this near the origin may be in a larger unit
_SAMPLES = 20_000


def read_material_points(mesh: TetMesh, table: Path, unit: str) -> tuple[list[str], Floats]:
    """Return the names and unloaded places (p, 3) of a table, which must lie in the object."""
    names, points = read_points(table, unit)
    gaps = _gaps(mesh, points)
    outside = gaps.max() > _FARTHEST * mesh.size
    if not outside and not 0 < np.abs(points).max() < _SPECK * mesh.size:
        return names, points
    scale = metres_per(unit)
    stated = table.is_file() and np.array_equal(
        read_points(table, "in")[1], read_points(table, "m")[1]
    )
    likely = [
        other
        for other, metres in METRES_PER_UNIT.items()
        if not stated
        and np.abs(points).max() * metres / scale > (_SPECK if outside else 10 * _SPECK) * mesh.size
        and _gaps(mesh, points * metres / scale).max() <= _FARTHEST * mesh.size
    ]
    likely.sort(key=lambda other: other not in ("m", "mm"))
    if not outside and not likely:
        return names, points
    lower, upper = (np.round(end(mesh.vertices, 0) / scale, 4).tolist() for end in (np.min, np.max))
    fault = f"its points all lie within {np.abs(points).max() / scale:.3g} {unit} of the origin of"
    if outside:
        fault = f"point {names[gaps.argmax()]!r} lies {gaps.max() / scale:.3g} {unit} outside"
    hint = f". They would fit in {likely[0]}" if likely else ""
    raise FileError(
        f"{table}: {fault} the object, which spans {lower} to {upper} {unit}{hint}. "
        f"Check --unit, or state the unit in the headings, as in x ({[*likely, unit][0]})"
    )


def _gaps(mesh: TetMesh, points: Floats) -> Floats:
    """Return how far each point lies outside the mesh."""
    gaps = np.zeros(len(points))
    outside = embed(mesh, points).weights.min(axis=1) < -1e-6
    if outside.any():
        samples = sample_surface(Surface(mesh.vertices, mesh.triangles), _SAMPLES)[0]
        gaps[outside] = KDTree(samples.apply(mesh.vertices)).query(points[outside])[0]
    return gaps


class ReportedPoints:
    """The `names` and `unloaded` places (p, 3) of a table in `unit`, or else of the vertices."""

    def __init__(self, mesh: TetMesh, table: Path | None, unit: str) -> None:
        self._unit, count = unit, len(mesh.vertices)
        if table is None:
            self.names, self.unloaded = [str(vertex) for vertex in range(count)], mesh.vertices
            self.embedding = Embedding(np.arange(count)[:, None], np.ones((count, 1)))
        else:
            self.names, self.unloaded = read_material_points(mesh, table, unit)
            self.embedding = embed(mesh, self.unloaded)

    def write_moves(self, positions: Floats, path: Path | None) -> None:
        """Write point,x,y,z,ux,uy,uz for the points' deformed `positions` (p, 3)."""
        table = np.hstack([positions, positions - self.unloaded]) / metres_per(self._unit)
        rows = ([name, *row] for name, row in zip(self.names, table, strict=True))
        write_table(path, ("point", "x", "y", "z", "ux", "uy", "uz"), rows)
