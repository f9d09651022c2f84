"""Tetrahedral meshes and their surfaces."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from deform_estimator.core.arrays import Floats, Ints

_TINY = float(np.finfo(np.float32).tiny)
OUTWARD_FACES = np.array([[0, 2, 1], [0, 1, 3], [1, 2, 3], [0, 3, 2]])


@dataclass(frozen=True, eq=False)
class Surface:
    """Vertices (n, 3) in metres, and triangles (f, 3) that face outward.

    A scanned or captured surface may have `colours` (n, 3): red, green and blue from 0 to 1, and
    NaN where it was not seen. Its `deviations` (n,) are one sigma of each vertex along its normal,
    in metres: small where the surface was measured, and large where it was guessed.
    """

    vertices: Floats
    triangles: Ints
    colours: Floats | None = None
    deviations: Floats | None = None


@dataclass(frozen=True, eq=False)
class TetMesh:
    """Unloaded vertices (n, 3) in metres, and tetrahedra (t, 4) of positive volume.

    `groups` names sets of vertices. `skin` is the detailed surface that the mesh was made from.
    `structures` names closed surfaces that ride on the mesh, such as a tumour or a vessel.
    """

    vertices: Floats
    tets: Ints
    groups: Mapping[str, Ints] = field(default_factory=dict)
    skin: Surface | None = None
    structures: Mapping[str, Surface] = field(default_factory=dict)

    @cached_property
    def triangles(self) -> Ints:
        """The boundary (f, 3), facing outward, as indices into `vertices`."""
        faces: Ints = self.tets[:, OUTWARD_FACES].reshape(-1, 3)
        _, first, count = np.unique(
            np.sort(faces, axis=1), axis=0, return_index=True, return_counts=True
        )
        return np.take(faces, np.sort(first[count == 1]), axis=0)

    @property
    def finest_surface(self) -> Surface:
        """What a camera sees: the skin, or else the boundary."""
        return self.skin or Surface(self.vertices, self.triangles)

    @cached_property
    def surface_vertices(self) -> Ints:
        """The indices of the vertices on the boundary."""
        return np.unique(self.triangles)

    @property
    def volume(self) -> float:
        """The unloaded volume in cubic metres."""
        return float(tet_volumes(self.vertices, self.tets).sum())

    @property
    def centroid(self) -> Floats:
        """The centre (3,) of the unloaded volume."""
        volumes = tet_volumes(self.vertices, self.tets)
        centroid: Floats = volumes @ self.vertices[self.tets].mean(axis=1) / volumes.sum()
        return centroid

    @cached_property
    def size(self) -> float:
        """The diagonal of the bounding box, in metres."""
        return float(np.linalg.norm(np.ptp(self.vertices, axis=0)))


def tet_volumes(vertices: Floats, tets: Ints) -> Floats:
    """Return the signed volumes (t,)."""
    volumes: Floats = np.linalg.det(vertices[tets[:, 1:]] - vertices[tets[:, :1]]) / 6
    return volumes


def area_normals(vertices: Floats, triangles: Ints) -> Floats:
    """Return each triangle's normal (f, 3), as long as its area."""
    a, b, c = vertices[triangles.T]
    return cross(b - a, c - a) / 2


def vertex_normals(vertices: Floats, triangles: Ints) -> Floats:
    """Return area-weighted unit normals (n, 3); zero for a vertex that no triangle uses."""
    sums = np.zeros(vertices.shape)
    np.add.at(sums, triangles, area_normals(vertices, triangles)[:, None])
    return normalised(sums)


def normalised(vectors: Floats) -> Floats:
    """Scale vectors (..., 3) to unit length; a zero vector stays zero."""
    lengths = np.sqrt(np.einsum("...c,...c->...", vectors, vectors))
    units: Floats = vectors / np.maximum(lengths, _TINY)[..., None]
    return units


def cross(first: Floats, second: Floats) -> Floats:
    """Return the cross products of vectors (..., 3), with a fraction of np.cross's overhead."""
    a, b, c, x, y, z = (vectors[..., axis] for vectors in (first, second) for axis in range(3))
    products = np.array([b * z - c * y, c * x - a * z, a * y - b * x])
    return products.transpose(*range(1, products.ndim), 0)
