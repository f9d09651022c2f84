"""The points that a camera follows."""

from dataclasses import dataclass

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.mesh import normalised
from deform_estimator.core.pose import Pose

DEFAULT_DICTIONARY = "DICT_4X4_50"
BOARD_MARGIN = 5 / 6  # from an outer tag's centre to the board's edge, in tag sides
LARGEST_BOARD = (0.226, 0.18)  # metres; it fits A4 and US Letter, under a heading

Vector = tuple[float, float, float]


@dataclass(frozen=True)
class Marker:
    """A tag, a painted dot (with a `colour`), or a natural feature (with neither).

    `position` and the outward `normal` are unloaded, in the object's frame. `size` is the side
    of the tag's black square or the dot's diameter, in metres. `colour` is red, green, blue, 0-255.
    """

    name: str
    position: Vector
    normal: Vector
    size: float
    tag: int | None = None
    colour: tuple[int, int, int] | None = None


@dataclass(frozen=True, eq=False)
class Board:
    """A flat sheet of tags. `pose` is `object_from_board`: its centre, with z out of the paper."""

    pose: Pose
    width: float  # along its x
    height: float

    @property
    def corners(self) -> Floats:
        """The corners (4, 3) in the object's frame, anticlockwise as seen from the front."""
        signs = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]])
        return self.pose.apply(signs * [self.width / 2, self.height / 2, 0])


@dataclass(frozen=True)
class MarkerLayout:
    """The markers of one object. A marker's id is its index in `all`.

    `noise` is one deviation a coordinate, in metres. The camera looks along the unit vector `view`.
    With `on_board`, the fixture markers are printed on one sheet, row by row.
    """

    on_object: tuple[Marker, ...]
    on_fixture: tuple[Marker, ...]
    noise: float
    view: Vector
    dictionary: str = DEFAULT_DICTIONARY
    on_board: bool = False

    @property
    def all(self) -> tuple[Marker, ...]:
        """Every marker in id order, fixture markers last."""
        return self.on_object + self.on_fixture

    @property
    def positions(self) -> Floats:
        """The unloaded positions (len(all), 3)."""
        return np.array([marker.position for marker in self.all]).reshape(-1, 3)

    @property
    def board(self) -> Board | None:
        """The sheet with the fixture markers, at its planned place; None if they are loose."""
        if not self.on_board or len(self.on_fixture) < 2:
            return None
        first, centres = self.on_fixture[0], self.positions[len(self.on_object) :]
        right = normalised(centres[1] - centres[0])
        axes = np.column_stack([right, np.cross(first.normal, right), first.normal])
        lower, upper = (centres @ axes).min(axis=0), (centres @ axes).max(axis=0)
        width, height, _ = upper - lower + 2 * BOARD_MARGIN * first.size
        return Board(Pose(axes, axes @ (lower + upper) / 2), float(width), float(height))
