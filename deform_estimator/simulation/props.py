"""The rigid things that stand around the object, all made of boxes: the clamp and the clutter."""

from collections.abc import Sequence

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.body import Body
from deform_estimator.core.markers import Board, MarkerLayout
from deform_estimator.core.mesh import Surface, normalised, vertex_normals
from deform_estimator.core.pose import Pose
from deform_estimator.geometry.rays import hides
from deform_estimator.geometry.sampling import axes_across

_CORNERS = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)], dtype=float)
_QUADS = np.array(
    [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
)
_TRIANGLES = _QUADS[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
_PROBES = 0.65 * (np.indices((3, 3)).reshape(2, -1).T - 1)  # over a marker and its margin
_JAW = 0.035  # its thickness, in object sizes
PAPER = 2e-4  # metres: the thickness of a printed board
_TRIES = 30  # places tried for each box


def axes_about(normal: Floats) -> Floats:
    """Return the rows right, down and inward (3, 3) of an upright face with this `normal`."""
    outward = normalised(normal)
    right, up = axes_across(outward)
    return np.array([right, -up, -outward])


def box(axes: Floats, lower: Floats, upper: Floats) -> Surface:
    """Return the box from `lower` (3,) to `upper` (3,) along the right-handed rows of `axes`."""
    return Surface(((upper + lower) / 2 + _CORNERS * (upper - lower) / 2) @ axes, _TRIANGLES)


def join(parts: Sequence[Surface]) -> Surface:
    """Return the parts as one surface."""
    starts = np.cumsum([0, *(len(part.vertices) for part in parts[:-1])])
    return Surface(
        np.concatenate([part.vertices for part in parts]),
        np.concatenate([part.triangles + start for part, start in zip(parts, starts, strict=True)]),
    )


def table_axes(vertices: Floats, down: Floats) -> Floats:
    """Return the rows along, across and up (3, 3) of a shape; the first is level, and longest."""
    level = axes_across(-down)
    spread = np.cov((vertices @ level.T).T)
    # Without the small share of the first axis, a square's direction would hang on rounding.
    gap = spread[0, 0] - spread[1, 1] + 0.02 * np.trace(spread)
    heading = np.arctan2(2 * spread[0, 1], gap) / 2
    along = np.array([np.cos(heading), np.sin(heading)]) @ level
    return np.array([along, np.cross(-down, along), -down])


def clamp_parts(body: Body, layout: MarkerLayout, camera_from_object: Pose) -> list[Surface]:
    """Return the clamp and its markers' mounts. A box that would cover a marker shrinks or goes."""
    mesh = body.mesh
    probes = np.array(
        [m.position + m.size * _PROBES @ axes_about(np.array(m.normal))[:2] for m in layout.all]
    ).reshape(-1, 3)

    def clear(part: Surface) -> bool:
        seen = Surface(camera_from_object.apply(part.vertices), part.triangles)
        return not hides(seen, camera_from_object.apply(probes)).any()

    held = mesh.vertices[body.fixed]
    outward = vertex_normals(mesh.vertices, mesh.triangles)[body.fixed].sum(axis=0)
    axes = axes_about(-outward if outward.any() else -np.array(layout.view))
    bounds = np.array([(held @ axes.T).min(axis=0), (held @ axes.T).max(axis=0)])
    bounds += _JAW * mesh.size * np.array([[0, 0, -0.3], [0, 0, 0]])
    for side, axis, length in [(1, 2, 2), (0, 0, -1), (1, 0, 1), (0, 1, -1), (1, 1, 1)]:
        for fraction in (1, 0.5, 0.2):
            grown = bounds.copy()
            grown[side, axis] += fraction * length * _JAW * mesh.size
            if clear(box(axes, *grown)):
                bounds = grown
                break
    parts = [box(axes, *bounds)]
    hub = parts[0].vertices.mean(axis=0)
    for marker in () if layout.on_board else layout.on_fixture:
        axes, centre = axes_about(np.array(marker.normal)), np.array(marker.position)
        lower = axes @ centre - marker.size * np.array([0.8, 0.8, -0.01])
        parts.append(box(axes, lower, axes @ centre + marker.size * np.array([0.8, 0.8, 0.5])))
        parts.append(_strut(centre + 0.5 * marker.size * axes[2], hub, 0.01 * mesh.size))
    return list(filter(clear, parts))


def _strut(start: Floats, end: Floats, radius: float) -> Surface:
    axes = axes_about(start - end + 1e-9)
    margin = np.array([radius, radius, 0])
    return box(axes, axes @ start - margin, axes @ end + margin)


def sheet(board: Board) -> Surface:
    """Return the paper that a board's tags are printed on."""
    halves = np.array([board.width, board.height]) / 2
    flat = box(np.eye(3), np.append(-halves, -PAPER), np.append(halves, 0.0))
    return Surface(board.pose.apply(flat.vertices), flat.triangles)


def neighbour(axes: Floats, rest: Floats, table: float) -> Surface:
    """Return a box that stands at the height `table`, and touches one end of `rest` (n, 3)."""
    lower, upper = (rest @ axes.T).min(axis=0), (rest @ axes.T).max(axis=0)
    length, width, _ = upper - lower
    start = np.array([lower[0] - 0.4 * length, lower[1] + 0.1 * width, table])
    return box(axes, start, np.array([lower[0], upper[1] + 0.2 * width, upper[2]]))


def scattered_boxes(
    count: int,
    axes: Floats,
    table: float,
    points: Floats,
    camera_from_world: Pose,
    random: np.random.Generator,
) -> list[Surface]:
    """Return up to `count` boxes on the table that neither touch nor hide `points` (p, 3)."""
    level = points @ axes[:2].T
    middle, size = (level.min(axis=0) + level.max(axis=0)) / 2, np.ptp(level, axis=0).max()
    boxes: list[Surface] = []
    for _ in range(_TRIES * count):
        centre = middle + size * random.uniform([-0.8, -0.5], [0.8, 1.0])
        halves, height = size * random.uniform(0.04, 0.13, 2), size * random.uniform(0.05, 0.25)
        heading = random.uniform(0, np.pi)
        if np.linalg.norm(level - centre, axis=1).min() < 0.08 * size + np.linalg.norm(halves):
            continue
        along = np.array([np.cos(heading), np.sin(heading)]) @ axes[:2]
        own = np.array([along, np.cross(axes[2], along), axes[2]])
        foot = own @ (np.append(centre, table) @ axes)
        part = box(own, foot - np.append(halves, 0), foot + np.append(halves, height))
        seen = Surface(camera_from_world.apply(part.vertices), part.triangles)
        if not hides(seen, camera_from_world.apply(points)).any():
            boxes.append(part)
            level = np.vstack([level, part.vertices @ axes[:2].T, centre])
        if len(boxes) == count:
            break
    return boxes
