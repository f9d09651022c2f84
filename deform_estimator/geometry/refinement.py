"""Splitting a mesh so that its vertices follow the rim of a round patch."""

from dataclasses import replace

import numpy as np

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.body import Body
from deform_estimator.core.mesh import Surface, TetMesh
from deform_estimator.geometry.nearest import face_distances
from deform_estimator.geometry.pca import in_a_line

_LONGEST_EDGE = 1.5  # radii, under a patch
_SNAP = 0.2  # of an edge: a rim that is nearer to its end than this is moved there


class Refinement:
    """A body whose edges are split in turn. The mesh's own vertices stay the first ones.

    How stiffly a grip holds depends on its size, so a patch of a coarse mesh's own vertices would
    make the whole shape wrong.
    """

    def __init__(self, body: Body) -> None:
        self._body, mesh = body, body.mesh
        self._vertices, self._tets, self._triangles = mesh.vertices, mesh.tets, mesh.triangles
        self._parents = np.arange(len(mesh.tets))
        self._ends: list[Ints] = []  # of the edge that each new vertex split

    def patch(self, centres: Floats, radius: float) -> Ints:
        """Return the vertices of the surface within `radius` of any of `centres` (k, 3).

        That is at least one face for each. With a radius of zero, they are the nearest vertices.
        """
        if radius == 0:
            return np.array([self._gaps(centre).argmin() for centre in centres])
        return np.unique(np.concatenate([self._disc(centre, radius) for centre in centres]))

    def outline(self, lower: Floats, upper: Floats, longest: float) -> Ints:
        """Return the vertices of the surface within a box from `lower` (3,) to `upper` (3,).

        Edges there become no longer than `longest`, and end on the box's sides.
        """

        def near() -> Ints:
            corners = self._vertices[self._triangles]
            meets = (corners.max(axis=1) >= lower) & (corners.min(axis=1) <= upper)
            return _edges(self._triangles[meets.all(axis=1)])

        while len(edges := near()):
            lengths = np.linalg.norm(np.subtract(*self._vertices[edges.T]), axis=1)
            if lengths.max() <= longest:
                break
            self._split(edges[lengths.argmax()], 0.5)
        inside = []
        for axis, level, side in zip(
            [0, 1, 2] * 2, [*lower, *upper], [1] * 3 + [-1] * 3, strict=True
        ):
            on_side = []
            for edge in near():
                start, end = self._vertices[edge, axis] - level
                if start * end < 0:
                    share = start / (start - end)
                    ends = abs(share - 0.5) > 0.5 - _SNAP
                    on_side.append(edge[round(share)] if ends else self._split(edge, share))
            inside.append((axis, level, side, on_side))
        held = np.unique(self._triangles)
        for axis, level, side, on_side in inside:
            depths = side * (self._vertices[held, axis] - level)
            # A later split may lie between two vertices that count as on this side.
            slack = np.abs(self._vertices[on_side, axis] - level).max(initial=0) / 2
            held = held[np.isin(held, on_side) | (depths >= -slack - 1e-9 * longest)]
        return held

    def body(self) -> Body:
        """Return the body on the mesh as it is now."""
        body = self._body
        regions = tuple(
            replace(region, tets=np.flatnonzero(np.isin(self._parents, region.tets)))
            for region in body.regions
        )
        return replace(
            body,
            mesh=TetMesh(self._vertices, self._tets),
            fixed=self._grown(body.fixed),
            supported=self._grown(body.supported),
            regions=regions,
            contacts=(),
        )

    def _disc(self, centre: Floats, radius: float) -> Ints:
        while True:
            distances = face_distances(Surface(self._vertices, self._triangles), centre)
            edges = _edges(self._triangles[distances <= max(radius, distances.min())])
            lengths = np.linalg.norm(np.subtract(*self._vertices[edges.T]), axis=1)
            if lengths.max() <= _LONGEST_EDGE * radius:
                break
            self._split(edges[lengths.argmax()], 0.5)
        inside = self._gaps(centre) <= radius
        held = np.intersect1d(np.flatnonzero(inside), edges).tolist()
        for edge in edges[inside[edges].sum(axis=1) == 1]:
            edge = edge if inside[edge[0]] else edge[::-1]
            start, end = self._vertices[edge] - centre
            along = end - start
            share = np.roots(
                [along @ along, 2 * start @ along, start @ start - radius**2]
            ).real.max()
            if share > _SNAP:
                held.append(edge[1] if share > 1 - _SNAP else self._split(edge, share))
        if in_a_line(self._vertices[held]):
            distances = face_distances(Surface(self._vertices, self._triangles), centre)
            held += self._triangles[distances.argmin()].tolist()
        return np.array(held)

    def _gaps(self, centre: Floats) -> Floats:
        return np.asarray(np.linalg.norm(self._vertices - centre, axis=1))

    def _split(self, edge: Ints, share: float) -> int:
        """Put a vertex at `share` of the way along `edge` (2,), and return its index."""
        new = len(self._vertices)
        self._vertices = np.vstack([self._vertices, [1 - share, share] @ self._vertices[edge]])
        self._tets, halved = halve(self._tets, edge, new)
        self._triangles, _ = halve(self._triangles, edge, new)
        self._parents = np.concatenate([self._parents, self._parents[halved]])
        self._ends.append(edge)
        return new

    def _grown(self, vertices: Ints) -> Ints:
        """Return `vertices`, and the new ones that lie between them."""
        chosen = set(vertices.tolist())
        for new, ends in enumerate(self._ends, len(self._body.mesh.vertices)):
            if chosen.issuperset(ends):
                chosen.add(new)
        return np.array(sorted(chosen), dtype=np.int64)


def _edges(triangles: Ints) -> Ints:
    return np.unique(np.sort(triangles[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2)), axis=0)


def halve(cells: Ints, edge: Ints, new: int) -> tuple[Ints, Ints]:
    """Return the simplices `cells` once `new` has split `edge`, and which of them were split."""
    halved = np.flatnonzero((cells == edge[0]).any(axis=1) & (cells == edge[1]).any(axis=1))
    first, second = (np.where(cells[halved] == end, new, cells[halved]) for end in edge)
    cells = np.concatenate([cells, second])
    cells[halved] = first
    return cells, halved
