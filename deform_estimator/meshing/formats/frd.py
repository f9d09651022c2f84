"""The mesh in a result file of CalculiX, whose fields have fixed widths."""

from deform_estimator.meshing.formats.cells import Cells, numbered_cells

_KINDS = dict(enumerate(["hexahedron", "wedge", "tetra"] * 2 + ["triangle"] * 2 + ["quad"] * 2, 1))


def read_frd(text: str) -> Cells:
    """Read the unloaded nodes (block 2C) and the elements (block 3C)."""
    nodes: dict[int, list[float]] = {}
    elements: list[tuple[str, list[int]]] = []
    block, width = "", 10
    for line in map(str.rstrip, text.splitlines()):
        key, fields = line[:3], line[3:]
        if key not in (" -1", " -2"):
            block, width = line[:6].strip(), 10 if line.endswith(" 1") else 5
        elif block == "2C":
            place = [float(fields[start : start + 12]) for start in range(width, width + 36, 12)]
            nodes[int(fields[:width])] = place
        elif block == "3C" and key == " -1":
            elements.append((_KINDS.get(int(fields[width : width + 5]), "other"), []))
        elif block == "3C":
            elements[-1][1].extend(int(fields[i : i + width]) for i in range(0, len(fields), width))
    return numbered_cells(nodes, elements, {})
