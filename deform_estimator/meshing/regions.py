"""Sets of vertices: the clamp and the contacts."""

from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np
from scipy.spatial import KDTree

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.mesh import TetMesh
from deform_estimator.errors import ShapeError
from deform_estimator.geometry.embedding import embed
from deform_estimator.meshing.fitting import mean_edge

# A face at a region's very boundary belongs to it, though STL keeps only single precision.
_SLACK = 1e-5
_CLOSE = 0.15  # of a cell


def in_box(mesh: TetMesh, lower: Floats, upper: Floats) -> Ints:
    """Return the vertices between two corners (3,)."""
    slack = _SLACK * mesh.size
    inside = (mesh.vertices >= lower - slack) & (mesh.vertices <= upper + slack)
    return np.flatnonzero(inside.all(axis=1))


def near_points(mesh: TetMesh, points: Floats, distance: float) -> Ints:
    """Return the vertices within `distance` of any of `points` (p, 3)."""
    return np.flatnonzero(KDTree(points).query(mesh.vertices)[0] <= distance + _SLACK * mesh.size)


def by_index(mesh: TetMesh, indices: Sequence[int]) -> Ints:
    """Return the listed vertices, which must exist."""
    if max(indices) >= len(mesh.vertices):
        raise ShapeError(
            f"there is no vertex {max(indices)}; they count from 0 to {len(mesh.vertices) - 1}."
        )
    return np.unique(indices)


def in_group(mesh: TetMesh, name: str) -> Ints:
    """Return the vertices of a group of the mesh file."""
    if name in mesh.groups:
        return mesh.groups[name]
    nearest = get_close_matches(name, list(mesh.groups), n=20, cutoff=0)
    known = f"Its groups are: {', '.join(nearest)}." if nearest else "It has no groups."
    raise ShapeError(f"the shape has no group {name!r}. {known}")


def carried_groups(old: TetMesh, new: TetMesh) -> dict[str, Ints]:
    """Return the groups of `old` as vertices of `new`, less those that get none.

    A vertex joins a group if it lies amid the group's vertices, or very near one of them. So a
    clamped face stays a face, whichever of the two meshes is the finer.
    """
    ties, close = embed(old, new.vertices), _CLOSE * mean_edge(new)
    groups = {}
    for name, group in old.groups.items():
        amid = (ties.weights * np.isin(ties.indices, group)).sum(axis=1) > 1 - _CLOSE
        members = np.union1d(np.flatnonzero(amid), near_points(new, old.vertices[group], close))
        if len(members):
            groups[name] = members
    return groups
