"""The table and the other gripper, as linear bounds on a step of the grippers.

Each bound keeps a point of a gripper on the free side of a plane: rows @ step >= -room. The servo
sends a multiple of the step as a velocity, so the room decays towards zero and never passes it.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.gripper import Gripper
from deform_estimator.core.loading import Support
from deform_estimator.core.observation import Jaws
from deform_estimator.steering.patch import checked_table
from deform_estimator.steering.supervisor import UnsafeError

_CORNERS = np.array(list(product((-1.0, 1.0), repeat=3)))
_LEAST_SLACK = 0.001  # metres by which a gripper may pass its bound before it is stopped


class Clearances(NamedTuple):
    """For b points: the `room` (b,) that each has left, and its `rows` (b, g, 2, 3) by a step."""

    rows: Floats
    room: Floats
    obstacles: list[str]  # "table" or "gripper"


class Obstacles:
    """Keeps grippers of one size `clearance` from the table and from each other.

    One that starts nearer may come back as near as it was. The material that a gripper holds, and
    all below it, may touch the table. That is taken to move rigidly with the gripper, since an
    estimate would show it resting on the table however hard it was pressed.
    """

    def __init__(self, gripper: Gripper, clearance: float) -> None:
        self._gripper, self._clearance = gripper, clearance
        self._table: Support | None = None
        self._held: list[Floats] = []  # (h, 3) in each gripper's frame
        self._floors: dict[object, float] = {}

    def place_table(self, table: Support, grippers: Sequence[Jaws], vertices: Floats) -> None:
        """Take the first `table` that is given, and what is held of the `vertices` (n, 3) then."""
        table = checked_table(table)
        if self._table is not None:
            return
        for number, jaws in enumerate(grippers, 1):
            if (self._corners(jaws) @ table.up).max() < table.height:
                raise UnsafeError(
                    f"gripper {number} is under the table. Is the table's height in metres, and "
                    "does its up point at the object?"
                )
        self._table = table
        for jaws in grippers:
            aside = np.linalg.norm(np.cross(vertices - jaws.pose.translation, table.up), axis=1)
            radius = max(jaws.opening / 2, aside.min()) + self._gripper.finger_width
            self._held.append(jaws.pose.inverse().apply(vertices[aside < radius]))

    def clearances(self, grippers: Sequence[Jaws]) -> Clearances:
        """Return the bounds on a step, or raise UnsafeError if one has been broken."""
        boxes = [self._corners(jaws) for jaws in grippers]
        rows: list[Floats] = [np.zeros((0, len(grippers), 2, 3))]
        room: list[Floats] = [np.zeros(0)]
        names: list[str] = []

        def keep(name: str, points: Floats, normals: Floats, left: Floats, *pair: int) -> None:
            """The `points` (b, 3) move with the first gripper, and the planes with a second."""
            block = np.zeros((len(points), len(grippers), 2, 3))
            for index, sign in zip(pair, (1, -1), strict=False):
                arms = points - grippers[index].pose.translation
                block[:, index, 0], block[:, index, 1] = normals, np.cross(arms, normals)
                block[:, index] *= sign
            rows.append(block)
            room.append(left)
            names.extend([name] * len(points))

        if table := self._table:
            for index, jaws in enumerate(grippers):
                own, held = boxes[index].reshape(-1, 3), jaws.pose.apply(self._held[index])
                gaps, heights = (points @ table.up - table.height for points in (own, held))
                left = self._room(f"gripper {index + 1} and the table", gaps)
                keep("table", own, table.up, left, index)
                floor = self._floors.setdefault(index, min(0.0, heights.min()))
                keep("table", held, table.up, heights - floor, index)
        for pair in combinations(range(len(grippers)), 2):
            axes = [grippers[index].pose.rotation.T for index in pair]
            planes = list(_partings([boxes[index] for index in pair], axes))
            gaps = np.array([plane[3] for plane in planes])
            lefts = self._room(f"grippers {pair[0] + 1} and {pair[1] + 1}", gaps)
            for (mover, points, normal, _), left in zip(planes, lefts, strict=True):
                keep("gripper", points, normal, left, pair[mover], pair[1 - mover])
        return Clearances(np.concatenate(rows), np.concatenate(room), names)

    def _corners(self, jaws: Jaws) -> Floats:
        """Return the corners (3, 8, 3) of both fingers and the palm."""
        centres, halves = self._gripper.boxes(jaws.opening)
        return jaws.pose.apply(centres[:, None] + halves[:, None] * _CORNERS)

    def _room(self, between: str, gaps: Floats) -> Floats:
        floor = self._floors.setdefault(between, min(self._clearance, gaps.min()))
        if gaps.min() < floor - max(floor / 2, _LEAST_SLACK):
            raise UnsafeError(
                f"{between} are {1e3 * gaps.min():.0f} mm apart, nearer than was commanded. Does "
                "the robot turn about the link that the twist is for?"
            )
        return gaps - floor


def _partings(
    boxes: Sequence[Floats], axes: Sequence[Floats]
) -> Iterator[tuple[int, Floats, Floats, Floats]]:
    """Yield the plane that best parts each of one gripper's `boxes` from each of the other's.

    It is the best of the 15 separating axes, and lies on one box. Yield the other's gripper (0 or
    1) and corners (8, 3), the normal (3,) towards them, and their distances (8,) from the plane.
    """
    crossed = np.cross(axes[0][:, None], axes[1]).reshape(-1, 3)
    lengths = np.linalg.norm(crossed, axis=1)
    normals = np.concatenate([*axes, crossed[lengths > 0.1] / lengths[lengths > 0.1, None]])
    normals = np.concatenate([normals, -normals])  # from the first gripper to the second
    for first, second in product(*boxes):
        near, far = first @ normals.T, second @ normals.T
        best = int((far.min(axis=0) - near.max(axis=0)).argmax())
        if 3 <= best % (len(normals) // 2) < 6:  # a face of the second
            yield 0, first, -normals[best], far[:, best].min() - near[:, best]
        else:
            yield 1, second, normals[best], far[:, best] - near[:, best].max()
