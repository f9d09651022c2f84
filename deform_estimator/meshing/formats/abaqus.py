"""Input decks of Abaqus and CalculiX, with every node where the solver would put it.

meshio ignores *SYSTEM and an instance's placement, and mixes the numbers of several parts.
"""

import re
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from deform_estimator.core.arrays import Floats
from deform_estimator.core.mesh import normalised
from deform_estimator.errors import ShapeError
from deform_estimator.meshing.formats.cells import Cells, numbered_cells

_GENERATORS = ("NMAP", "NGEN", "NFILL", "NCOPY", "ELGEN", "ELCOPY", "IMPORT")
_SOLID = re.compile(r"(?:\w*C3D|F3D|COH3D|GK3D|SC|CSS)(\d+)")
_SOLIDS = {4: "tetra", 10: "tetra", 5: "pyramid", 13: "pyramid", 6: "wedge", 15: "wedge"}
_FACE = re.compile(r"(?:S|DS|STRI|M3D|R3D|SFM3D|CPS|CPE|CAX)(\d)")
_INPUT = re.compile(r'(?i)\*\s*(include|node|element)\s*,.*?\binput\s*=\s*("[^"]*"|[^,]*)')
_RESAVE = "Import it into Abaqus/CAE or PrePoMax and write it again, or export an STL."

_Key = tuple[str, int]  # an instance's name or "", and a node's or element's number in it


@dataclass
class _Card:
    """A keyword and its options, both in capitals and without spaces, and its lines of data."""

    keyword: str
    options: dict[str, str]
    rows: list[list[str]] = field(default_factory=list)

    def numbers(self, row: int, count: int) -> Floats:
        """Return `count` numbers of a line; one that is left out is zero."""
        cells = [*self.rows[row], *[""] * count][:count]
        return np.array([float(cell.upper().replace("D", "E") or 0) for cell in cells])


@dataclass
class _Part:
    """A part, an instance or the whole model. `sets` are by NSET or ELSET, then by name."""

    nodes: dict[_Key, Floats] = field(default_factory=dict)
    elements: dict[_Key, tuple[str, list[_Key]]] = field(default_factory=dict)
    sets: dict[tuple[str, str], list[_Key]] = field(default_factory=dict)
    global_from_local: Floats = field(default_factory=lambda: np.eye(4))


def read_deck(path: Path) -> Cells:
    """Read a deck. Node sets and element sets become groups."""
    model = scope = _Part()
    parts: dict[str, _Part] = {}
    spellings: dict[str, str] = {}
    name, instanced = "", False
    placement: Floats = np.eye(4)
    for card in _cards(path):
        for key in card.options.keys() & {"NSET", "ELSET"}:
            spellings.setdefault(card.options[key].upper(), card.options[key])
        match card.keyword:
            case "PART":
                scope = parts[card.options.get("NAME", "").upper()] = _Part()
            case "INSTANCE":
                if (part := card.options.get("PART", "").upper()) not in parts:
                    raise ShapeError(f"an *INSTANCE is of no part in this deck. {_RESAVE}")
                scope, placement = deepcopy(parts[part]), _placement(card)
                name, instanced = card.options.get("NAME", part).upper(), True
            case "ENDINSTANCE":
                _assemble(model, scope, name, placement)
                scope = model
            case "ENDPART":
                scope.global_from_local, scope = np.eye(4), model
            case "SYSTEM":
                scope.global_from_local = _system(card)
            case "NODE":
                _add_nodes(scope, card)
            case "ELEMENT":
                _add_elements(scope, card)
            case "NSET" | "ELSET":
                _add_set(scope, card)
            case keyword if keyword in _GENERATORS:
                raise ShapeError(f"it is a deck that uses *{keyword}, which is not read. {_RESAVE}")
    for name, unplaced in {} if instanced else parts.items():
        _assemble(model, unplaced, name, np.eye(4))
    return numbered_cells(
        {key: point.tolist() for key, point in model.nodes.items()},
        model.elements.values(),
        _groups(model, spellings),
    )


def _text(path: Path) -> list[str]:
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    return [line for line in map(str.strip, lines) if line and not line.startswith("**")]


def _included(found: re.Match[str], deck: Path, includer: Path) -> Path:
    """The solver looks in the job's folder, and other tools beside the including file."""
    name = found[2].strip().strip('"').replace("\\", "/")
    return ((deck if (deck.parent / name).exists() else includer).parent / name).resolve()


def _lines(path: Path, includers: tuple[Path, ...] = ()) -> Iterator[str]:
    """Yield the deck's lines, with each included file in its place."""
    chain = (*includers, path)
    for line in _text(path):
        found = _INPUT.match(line)
        if not found or found[1].lower() != "include":
            yield line
        if found:
            included = _included(found, chain[0], path)
            if not included.is_file():
                raise ShapeError(f"it includes {included}, which is missing.")
            if included in chain:
                raise ShapeError(f"{included.name} includes itself.")
            yield from _lines(included, chain)


def _cards(path: Path) -> list[_Card]:
    cards = [_Card("", {})]
    for line in _lines(path):
        cells = [cell.strip().strip('"') for cell in line.removesuffix(",").split(",")]
        if line.startswith("*"):
            cards.append(_Card("".join(cells.pop(0)[1:].upper().split()), {}))
        elif cards[-1].rows or not ("=" in line or line.upper() == "GENERATE"):
            cards[-1].rows += [cells] if any(cells) else []
            continue
        for key, _, value in (cell.partition("=") for cell in cells):
            cards[-1].options["".join(key.upper().split())] = value.strip().strip('"')
    return cards


def _system(card: _Card) -> Floats:
    """Return the transform (4, 4) of *SYSTEM: an origin, a point on x, and one in the xy plane."""
    transform = np.eye(4)
    if card.rows:
        origin, on_x = card.numbers(0, 6).reshape(2, 3)
        transform[:3, 3] = origin
        if any(card.rows[0][3:]):
            x, z = on_x - origin, np.array([0.0, 0.0, 1.0])
            if len(card.rows) > 1:
                z = np.cross(x, card.numbers(1, 3) - origin)
            y = np.cross(z, x)
            if not y.any():
                raise ShapeError("the points of its *SYSTEM define no axes.")
            transform[:3, :3] = normalised(np.array([np.cross(y, z), y, z])).T
    return transform


def _placement(card: _Card) -> Floats:
    """Return the transform (4, 4) of *INSTANCE: a shift, then a turn about a line, in degrees."""
    transform = np.eye(4)
    for index, row in enumerate(card.rows):
        if len(row) <= 3:
            transform[:3, 3] += card.numbers(index, 3)
        else:
            start, end, (degrees,) = np.split(card.numbers(index, 7), [3, 6])
            turn = Rotation.from_rotvec(degrees * normalised(end - start), degrees=True).as_matrix()
            transform[:3] = turn @ transform[:3]
            transform[:3, 3] += start - turn @ start
    return transform


def _key(cell: str, instance: str = "") -> _Key:
    """Read `7`, or `Part-1.7`."""
    owner, _, number = cell.rpartition(".")
    return (owner or instance).upper(), int(number)


def _add_nodes(part: _Part, card: _Card) -> None:
    system = card.options.get("SYSTEM", "R").upper()
    if system not in ("R", "C"):
        raise ShapeError(f"its *NODE has SYSTEM={system}, which is not read. {_RESAVE}")
    points = np.reshape([card.numbers(row, 4)[1:] for row in range(len(card.rows))], (-1, 3))
    if system == "C":
        radii, angles = points[:, 0], np.radians(points[:, 1])
        points = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), points[:, 2]])
    keys = [_key(row[0]) for row in card.rows]
    if twice := part.nodes.keys() & keys:
        raise ShapeError(f"it defines node {min(twice)[1]} several times. Give each mesh a *PART.")
    transform = part.global_from_local
    part.nodes |= dict(zip(keys, points @ transform[:3, :3].T + transform[:3, 3], strict=True))
    part.sets.setdefault(("NSET", card.options.get("NSET", "").upper()), []).extend(keys)


def _add_elements(part: _Part, card: _Card) -> None:
    code = card.options.get("TYPE", "").upper()
    kind, rows = "other", [[cell for cell in row if cell] for row in card.rows]
    if solid := _SOLID.match(code):
        count, cells = int(solid[1]), [cell for row in rows for cell in row]
        if len(cells) % (count + 1):
            raise ShapeError(f"it is damaged or cut short: a {code} lacks some of its nodes.")
        kind = _SOLIDS.get(count, "hexahedron")
        rows = [cells[start : start + count + 1] for start in range(0, len(cells), count + 1)]
    elif face := _FACE.match(code):
        kind = "triangle" if face[1] in "36" else "quad"
    elements = {_key(row[0]): (kind, [_key(cell) for cell in row[1:]]) for row in rows}
    part.elements |= elements
    part.sets.setdefault(("ELSET", card.options.get("ELSET", "").upper()), []).extend(elements)


def _add_set(part: _Part, card: _Card) -> None:
    kind, instance = card.keyword, card.options.get("INSTANCE", "").upper()
    members = part.sets.setdefault((kind, card.options.get(kind, "").upper()), [])
    if kind == "NSET" and "ELSET" in card.options:
        members += _nodes_of(part, part.sets.get(("ELSET", card.options["ELSET"].upper()), []))
    for row in card.rows:
        if "GENERATE" in card.options:
            first, last, step = (int(cell or 1) for cell in [*row, ""][:3])
            known = part.nodes if kind == "NSET" else part.elements
            span = range(first, last + 1, step)
            members += [key for key in known if key[0] == instance and key[1] in span]
            continue
        for cell in filter(None, row):
            name = f"{instance}.{cell}".removeprefix(".").upper()
            if (kind, name) in part.sets:
                members += part.sets[kind, name]
            elif cell.rpartition(".")[2].isdigit():
                members.append(_key(cell, instance))
            else:
                raise ShapeError(f"a *{kind} names the set {cell}, which the deck does not define.")


def _nodes_of(part: _Part, elements: list[_Key]) -> list[_Key]:
    return [node for key in elements if key in part.elements for node in part.elements[key][1]]


def _assemble(model: _Part, instance: _Part, name: str, placement: Floats) -> None:
    def own(keys: list[_Key]) -> list[_Key]:
        return [(name, number) for _, number in keys]

    for (_, number), point in instance.nodes.items():
        model.nodes[name, number] = placement[:3, :3] @ point + placement[:3, 3]
    for (_, number), (kind, nodes) in instance.elements.items():
        model.elements[name, number] = kind, own(nodes)
    for (kind, label), members in instance.sets.items():
        model.sets[kind, f"{name}.{label}"] = own(members)


def _groups(model: _Part, spellings: dict[str, str]) -> dict[str, list[_Key]]:
    """Return each set's nodes. A part's set goes by its own name, unless the assembly has it."""
    groups: dict[str, list[_Key]] = {}
    taken = {name for _, name in model.sets if name in spellings}
    for (kind, name), members in model.sets.items():
        label = name if name in spellings else name.partition(".")[2]
        if label and (name == label or label not in taken):
            nodes = members if kind == "NSET" else _nodes_of(model, members)
            groups.setdefault(spellings[label], []).extend(nodes)
    return groups
