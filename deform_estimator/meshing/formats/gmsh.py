"""Gmsh's text formats 1, 2, 4.0 and 4.1. SOFA's meshes come in the first two.

meshio lacks format 1, takes 4.0 for 4.1, and rejects what "Save all elements" and "Save parametric
coordinates" write, so it reads only the binary files.
"""

import re
from collections.abc import Iterator
from itertools import islice

from deform_estimator.errors import ShapeError
from deform_estimator.meshing.formats.cells import Cells, numbered_cells

# Each kind's dimension, and its element types up to the fifth order.
_TYPES = {
    "point": (0, [15]),
    "line": (1, [1, 8, 26, 27, 28]),
    "triangle": (2, [2, 9, 20, 21, 22, 23, 24, 25]),
    "quad": (2, [3, 10, 16, 36, 37, 38, 39, 40, 41]),
    "tetra": (3, [4, 11, 29, 30, 31, 32, 33, 137]),
    "hexahedron": (3, [5, 12, 17, 92, 93, 94, 99, 100, 101]),
    "wedge": (3, [6, 13, 18, 90, 91, 106, 111, 112, 113]),
    "pyramid": (3, [7, 14, 19, 118, 119, 120, 125, 126, 127]),
}
_KINDS = {code: (kind, dimension) for kind, (dimension, codes) in _TYPES.items() for code in codes}

_Rows = Iterator[list[str]]
_Element = tuple[int, list[int], list[int]]  # its type, physical groups and nodes


def read_gmsh(text: str) -> Cells:
    """Read the text of a file. A physical group is named by its number if it has no name."""
    sections = {
        name.upper(): [line for line in body.splitlines() if line.strip()]
        for name, body in re.findall(r"(?ims)^\s*\$(\w+)\s(.*?)^\s*\$END\1\b", text)
    }

    def rows(*names: str) -> _Rows:
        return (line.split() for name in names for line in sections.get(name, []))

    if not (any(rows("NOD", "NODES", "PARAMETRICNODES")) and any(rows("ELM", "ELEMENTS"))):
        raise ShapeError("it is cut short, or holds no mesh: its nodes or elements are missing.")
    version = float(next(rows("MESHFORMAT"), ["1"])[0])
    if version < 3:
        listed = islice(rows("NOD", "NODES", "PARAMETRICNODES"), 1, None)
        nodes = {int(row[0]): [float(x) for x in row[1:4]] for row in listed}
        elements = _listed_elements(rows("ELM", "ELEMENTS"), version)
    else:
        nodes = _node_blocks(rows("NODES"), version)
        physical = _physical_groups(rows("ENTITIES"), version)
        elements = _element_blocks(rows("ELEMENTS"), physical, version)

    cells = []
    members: dict[tuple[int, int], list[int]] = {}
    for code, tags, numbers in elements:
        if code not in _KINDS:
            raise ShapeError(f"it has elements of Gmsh's type {code}. Mesh it with order 1 or 2.")
        kind, dimension = _KINDS[code]
        cells.append((kind, numbers))
        for tag in tags:
            members.setdefault((dimension, tag), []).extend(numbers)
    named = re.findall(
        r'(?m)^\s*(\d)\s+(\d+)\s+"(.*)"', "\n".join(sections.get("PHYSICALNAMES", []))
    )
    names = {(int(dimension), int(tag)): name for dimension, tag, name in named}
    groups: dict[str, list[int]] = {}
    # A face and the solid often have the same number, and it is the face that is meant.
    for key in sorted(key for key in members if key[1] > 0):
        groups.setdefault(names.get(key, str(key[1])), members[key])
    return numbered_cells(nodes, cells, groups)


def _listed_elements(rows: _Rows, version: float) -> Iterator[_Element]:
    for row in islice(rows, 1, None):
        _, code, *rest = map(int, row)
        if version < 2:
            yield code, rest[:1], rest[3:]
        else:
            yield code, rest[1 : 1 + min(rest[0], 1)], rest[1 + rest[0] :]


def _node_blocks(rows: _Rows, version: float) -> dict[int, list[float]]:
    nodes: dict[int, list[float]] = {}
    for header in islice(rows, 1, None):
        block = list(islice(rows, int(header[3])))
        if version >= 4.1:  # a block's numbers come before its coordinates
            block = [number + next(rows, []) for number in block]
        nodes |= {int(row[0]): [float(x) for x in row[1:4]] for row in block}
    return nodes


def _physical_groups(rows: _Rows, version: float) -> dict[tuple[int, int], list[int]]:
    """Return the physical groups of each entity, by its dimension and number."""
    groups = {}
    for dimension, count in enumerate(next(rows, [])):
        start = 4 if dimension == 0 and version >= 4.1 else 7  # after a place or a bounding box
        for row in islice(rows, int(count)):
            tags = row[start + 1 : start + 1 + int(row[start])]
            groups[dimension, int(row[0])] = [abs(int(tag)) for tag in tags]
    return groups


def _element_blocks(
    rows: _Rows, physical: dict[tuple[int, int], list[int]], version: float
) -> Iterator[_Element]:
    for header in islice(rows, 1, None):
        first, second, code, count = map(int, header)
        tags = physical.get((first, second) if version >= 4.1 else (second, first), [])
        for row in islice(rows, count):
            yield code, tags, [int(number) for number in row[1:]]
