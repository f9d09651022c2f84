"""The separate solids of a shape, the choice of one, and its cells as a tidy TetMesh."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.mesh import OUTWARD_FACES, TetMesh, tet_volumes
from deform_estimator.errors import ShapeError
from deform_estimator.meshing.limits import MAX_FILE_VERTICES, check_count

_LISTED = 6


def linked_nodes(pairs: Ints, count: int) -> Ints:
    """Number the sets (count,) of nodes that `pairs` (p, 2) join."""
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    sets: Ints = connected_components(graph, directed=False)[1]
    return sets


def linked_cells(links: Ints) -> Ints:
    """Number the sets (c,) of cells that are joined by shared links (c, k)."""
    cells = len(links)
    pairs = np.column_stack([np.repeat(np.arange(cells), links.shape[1]), cells + links.ravel()])
    sets = linked_nodes(pairs, int(pairs.max()) + 1)[:cells]
    return np.unique(sets, return_inverse=True)[1]


def split_by(cells: Ints, sets: Ints) -> list[Ints]:
    """Return the cells of each set, in their order."""
    return np.split(cells[np.argsort(sets, kind="stable")], np.bincount(sets).cumsum()[:-1])


def _solids_of(tets: Ints) -> Ints:
    """Number the solid (t,) of each tetrahedron. A joint of under three vertices is a hinge."""
    faces = np.sort(tets[:, OUTWARD_FACES].reshape(-1, 3), axis=1)
    solids = linked_cells(np.unique(faces, axis=0, return_inverse=True)[1].reshape(-1, 4))
    # Cells that split a square between them by different diagonals share vertices, but no face.
    while True:
        holds = coo_array((np.ones(tets.size), (np.repeat(solids, 4), tets.ravel()))).tocsr().sign()
        joints = np.transpose((holds @ holds.T >= 3).nonzero())
        joined = linked_nodes(joints, holds.shape[0])[solids]
        if joined.max() == solids.max():
            return solids
        solids = joined


def pick_body(volumes: Floats, points: Sequence[Floats], body: int | None) -> int:
    """Return the index of the solid that is number `body` by volume, with 0 the largest.

    Each solid has its volume and its points (n, 3), in the file's unit.
    """
    order = np.argsort(-volumes.astype(np.float32), kind="stable")
    if (body is None and len(order) == 1) or (body is not None and body < len(order)):
        return int(order[body or 0])
    listing = "".join(
        f"\n  body {rank}: volume {volumes[index]:.4g}, {span(points[index])}"
        for rank, index in enumerate(order[:_LISTED])
    )
    count = f"{len(order)} separate bodies" if len(order) > 1 else "1 body"
    raise ShapeError(
        f"it holds {count}. Pick one in the recipe's shape, as in `body: 0` "
        f"(with init, --body 0); they count from 0, the largest first:{listing}"
    )


def span(points: Floats) -> str:
    """Describe the bounds of points (n, 3)."""
    return f"from {place(points.min(axis=0))} to {place(points.max(axis=0))}"


def place(point: Floats) -> str:
    """Write a point (3,) as a recipe would."""
    return "[" + ", ".join(f"{round(float(value), 9) + 0:.6g}" for value in point) + "]"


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
    solids = _solids_of(tets)
    parts = split_by(tets, solids)
    sizes = np.bincount(solids, volumes).astype(float)
    kept = parts[pick_body(sizes, [points[p.ravel()] for p in parts], body)]
    used = np.unique(kept)
    groups = {name: np.flatnonzero(np.isin(used, nodes)) for name, nodes in groups.items()}
    return TetMesh(points[used], np.searchsorted(used, kept).astype(np.int64), groups)
