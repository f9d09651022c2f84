"""Sets of vertices: the clamp and the contacts."""

from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np
from scipy.spatial import KDTree

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.mesh import TetMesh
from deform_estimator.errors import ShapeError

# A face at a region's very boundary belongs to it, though STL keeps only single precision.
_SLACK = 1e-5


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
    """Give each vertex of `new` the groups of the nearest vertex of `old`.

    A group of the boundary stays on the boundary, and a group that no vertex gets is dropped.
    """
    nearest = KDTree(old.vertices).query(new.vertices)[1]
    outer, was_outer = new.surface_vertices, old.surface_vertices
    nearest[outer] = was_outer[KDTree(old.vertices[was_outer]).query(new.vertices[outer])[1]]
    groups = {}
    for name, group in old.groups.items():
        members = np.flatnonzero(np.isin(nearest, group))
        groups[name] = (
            np.intersect1d(members, outer) if np.isin(group, was_outer).all() else members
        )
    return {name: members for name, members in groups.items() if len(members)}


def can_hold(mesh: TetMesh, fixed: Ints) -> bool:
    """Tell whether the vertices stop every rigid motion: three of them are off one line."""
    if len(fixed) < 3:
        return False
    points = mesh.vertices[fixed]
    widths = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    return bool(widths[1] > 1e-3 * widths[0])
