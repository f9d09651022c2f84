"""What every file of nodes and cells is read into, and its cells as tetrahedra or triangles."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.errors import ShapeError

CORNERS = {"triangle": 3, "quad": 4, "tetra": 4, "pyramid": 5, "wedge": 6, "hexahedron": 8}

_FACES = {
    "hexahedron": "0123 4567 0154 1265 2376 3047",
    "wedge": "012 345 0143 1254 2035",
    "pyramid": "0123 014 124 234 304",
}


@dataclass(frozen=True, eq=False)
class Cells:
    """Nodes (n, 3) in the file's unit, blocks of cells, and named sets of nodes.

    A block is one of the kinds in `CORNERS`, and the corners (c, k) of its cells.
    """

    points: Floats
    blocks: list[tuple[str, Ints]]
    groups: dict[str, Ints] = field(default_factory=dict)

    def triangles(self) -> Ints:
        """Return the faces that the file lists, as triangles (f, 3)."""
        faces = [nodes[:, :3] for kind, nodes in self.blocks if kind in ("triangle", "quad")]
        faces += [nodes[:, [0, 2, 3]] for kind, nodes in self.blocks if kind == "quad"]
        return np.concatenate([np.empty((0, 3), dtype=np.int64), *faces])

    def tets(self) -> Ints:
        """Return the solid cells as tetrahedra (t, 4) of either sign.

        A cell is fanned from its lowest node, and so is each of its faces, so neighbours agree
        on the face between them.
        """
        tets: list[Ints] = [np.empty((0, 4), dtype=np.int64)]
        for kind, nodes in self.blocks:
            if kind == "tetra":
                tets.append(nodes)
            elif kind in _FACES:
                faces = [nodes[:, list(map(int, face))] for face in _FACES[kind].split()]
                apex = nodes.min(axis=1, keepdims=True)
                for face in faces:
                    sides = face.shape[1]
                    turn = (face.argmin(axis=1)[:, None] + np.arange(sides)) % sides
                    fan = np.take_along_axis(face, turn, axis=1)
                    tets += [np.hstack([apex, fan[:, [0, k, k + 1]]]) for k in range(1, sides - 1)]
        joined = np.concatenate(tets).astype(np.int64)
        distinct: Ints = joined[(np.diff(np.sort(joined, axis=1), axis=1) > 0).all(axis=1)]
        return distinct


def numbered_cells(
    nodes: Mapping[Any, Sequence[float]],
    elements: Iterable[tuple[str, Sequence[Hashable]]],
    groups: Mapping[str, Iterable[Hashable]],
) -> Cells:
    """Gather elements and groups that name nodes by the file's own numbers.

    An element's corners come first. Elements of other kinds than `CORNERS` are left out.
    """
    index = {number: row for row, number in enumerate(nodes)}
    blocks: dict[str, list[list[int]]] = {}
    for kind, numbers in elements:
        if kind in CORNERS:
            corners = [index.get(number, -1) for number in numbers[: CORNERS[kind]]]
            if len(corners) < CORNERS[kind]:
                raise ShapeError(f"it is damaged or cut short: a {kind} lacks some of its nodes.")
            blocks.setdefault(kind, []).append(corners)
    return Cells(
        np.array(list(nodes.values()), dtype=float).reshape(len(nodes), 3),
        [(kind, np.array(rows)) for kind, rows in blocks.items()],
        {
            name: np.array([index[number] for number in numbers if number in index], dtype=np.int64)
            for name, numbers in groups.items()
        },
    )
