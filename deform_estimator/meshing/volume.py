"""A file's solid cells, as one tidy TetMesh."""

import numpy as np

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.mesh import TetMesh, tet_volumes
from deform_estimator.errors import ShapeError
from deform_estimator.meshing.bodies import pick_body, solids_of, split_by
from deform_estimator.meshing.limits import MAX_FILE_VERTICES, check_count


def tidy_mesh(points: Floats, tets: Ints, groups: dict[str, Ints], body: int | None) -> TetMesh:
    """Keep one solid, orient its tetrahedra (t, 4), and drop repeated cells and unused points.

    The other vertices keep their order.
    """
    if not np.isfinite(points[tets]).all():
        raise ShapeError("it is damaged: a coordinate is not a number.")
    check_count(len(np.unique(tets)), MAX_FILE_VERTICES, "vertices", "Export it as an STL.")
    # Gmsh 2 writes a cell once for each physical group that holds it.
    tets = tets[np.sort(np.unique(np.sort(tets, axis=1), axis=0, return_index=True)[1])]
    volumes = tet_volumes(points, tets)
    tets = np.where(volumes[:, None] < 0, tets[:, [0, 2, 1, 3]], tets)
    solid = np.abs(volumes) > 1e-9 * np.abs(volumes).mean()
    if not solid.any():
        raise ShapeError("it has no volume: all its cells are flat.")
    tets, volumes = tets[solid], np.abs(volumes[solid])
    solids = solids_of(tets)
    parts = split_by(tets, solids)
    sizes = np.bincount(solids, volumes).astype(float)
    kept = parts[pick_body(sizes, [points[p.ravel()] for p in parts], body)]
    used = np.unique(kept)
    groups = {name: np.flatnonzero(np.isin(used, nodes)) for name, nodes in groups.items()}
    return TetMesh(points[used], np.searchsorted(used, kept).astype(np.int64), groups)
