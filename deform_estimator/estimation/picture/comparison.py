"""The mesh against the picture, both ways, from one drawing.

Where the mesh is drawn, the picture must show the object or something nearer. Where the picture
shows the object, the mesh must be drawn. All evidence from a picture, the score of a hypothesis and
the status read this one comparison.
"""

from dataclasses import replace
from functools import cached_property

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from deform_estimator.core.arrays import Bools, Floats, Ints
from deform_estimator.core.mesh import normalised
from deform_estimator.estimation import tuning
from deform_estimator.estimation.filter.view import View
from deform_estimator.estimation.picture.look import Look
from deform_estimator.estimation.picture.window import Window, grown

_MOST_READINGS = 120  # of a kind, where distances to the skin are needed


class Comparison:
    """What each cell of a `window` is, and what the picture shows at each point of the skin.

    Of the cells (h, w), `covered` are under the mesh and `own` are the object. Those of the latter
    that the mesh does not explain are `extra`. Of the skin, the points `facing` (v,) should be in
    view, each with its `share` of that side. Each is `seen`, `hidden`, `missing` or unread.
    """

    def __init__(self, window: Window, view: View, look: Look) -> None:
        self.window, self.view, self.look = window, view, look
        self.faces, self.drawn = window.draw(view.surface)
        self.covered = self.faces >= 0
        self._sort_cells()
        self._sort_points()

    def _sort_cells(self) -> None:
        window, depth, gate = self.window, self.window.depth, self.window.gate
        nearest = cv2.erode(self.drawn, None, iterations=tuning.DRAWN_ASIDE)
        farthest = cv2.dilate(
            np.where(self.covered, self.drawn, 0), None, iterations=tuning.DRAWN_ASIDE
        )
        self._close = (depth > nearest - gate) & (depth < farthest + gate)
        miss = np.abs(depth - self.drawn)
        self._on_mesh = window.free & (miss < gate / 2) & grown(self.covered, -1)

        zero = np.zeros(depth.shape, np.float32)
        odds = (zero, zero, zero == 0) if window.bins is None else self.look.odds(window.bins)
        by_colour = odds[0]
        self._against_all: Floats = odds[1]
        self._familiar: Bools = odds[2]
        # A mask that leaves out most of what the depth confirms is of something else.
        mask = window.mask
        self.masked = mask is not None and mask[self._on_mesh].sum() > self._on_mesh.sum() / 2
        if mask is not None and self.masked:
            by_mask = np.where(mask, np.float32(tuning.MASK), np.float32(-tuning.MASK))
            by_colour, self._against_all = by_colour + by_mask, self._against_all + by_mask
        by_depth = np.where(miss < gate / 2, 1.5, np.where(miss < gate, 0.2, -0.7))
        near = window.free & self._close & (by_depth + by_colour > 0)

        # The object goes on where its surface does so smoothly, or where its colours vouch for it.
        heights, size = self.view.read_vertices[:, 2], self.view.subject.size
        about = (
            window.free & (depth > heights.min() - size / 4) & (depth < heights.max() + size / 4)
        )
        if window.colours is None and window.claimed.any():  # a known gripper has an unknown arm
            about &= ~_spread(grown(window.claimed, 2), window.free & ~self._close, None)
        smooth = about & ~grown(window.seam) & self._familiar & (by_colour > -0.5)
        vouched = about & (self._against_all > tuning.SURE_COLOUR)
        self.own = near | grown(_spread(near & self._on_mesh, smooth)) & about & self._familiar
        self.own |= _spread(self.own, vouched)
        # Another thing leads away from the mesh. A patch that does not is the object's own.
        apart = ~self.own & window.free
        self.own |= self._on_mesh & apart & ~_spread(apart & ~self._on_mesh, apart, None)
        self.extra = grown(grown(self.own & ~self._close, -1)) & self.own

    def _sort_points(self) -> None:
        window, gate, (points, normals) = self.window, self.window.gate, self.view.skin
        cosines = -np.einsum("pc,pc->p", normals, normalised(points))
        facing = np.flatnonzero((cosines > 0.05) & (points[:, 2] > 0))
        cells = window.cells(window.picture.project(points[facing]))
        in_front = points[facing, 2] < self.drawn.take(cells) + window.cell * (
            1 + 1 / cosines[facing]
        )
        self.facing, self.cells = facing[in_front], cells[in_front]
        self.cosines, points, cells = cosines[self.facing], points[self.facing], self.cells
        self.share = self.cosines / (self.cosines.sum() + 1e-12)

        # How far each reading lies behind the surface, across it.
        self.behind = (window.depth.take(cells) - points[:, 2]) * np.maximum(self.cosines, 0.5)
        own = self.own.take(cells)
        self.seen = own & (np.abs(self.behind) < gate)
        self.hidden = ~own & (self.behind < gate / 2) & ~window.on_table.take(cells)
        beyond = window.nearest.take(cells) - points[:, 2]
        # A depth camera may see past a slanting face, whose colours then show that it is there.
        self.missing = (beyond > gate) & (beyond < np.inf)
        self.missing &= (self.cosines > 0.5) | (self._against_all.take(cells) < 1)
        unread = ~(window.depth > 0) & window.in_picture
        backdrop = (window.on_table | unread) & (self._against_all < -tuning.SURE_COLOUR)
        self.missing |= grown(backdrop, -1).take(cells)
        if window.table is not None:
            heights = points @ window.table.plane.up - window.table.plane.height
            self.missing |= grown(window.on_table, -1).take(cells) & (np.abs(heights) > gate / 2)
        self.seen &= ~self.missing

    def shares(self, which: Bools) -> float:
        """Return the share of the side that faces the camera that some of its points have."""
        return float(self.share @ which)

    @cached_property
    def excess(self) -> float:
        """The area of the object that the mesh does not explain, over that of the mesh in view."""
        in_view = self.covered.sum() * max(1 - self.shares(self.hidden), 0.25)
        return float(self.extra.sum() / (in_view + 1))

    @cached_property
    def unlike(self) -> Bools:
        """Which facing points have a reading on the mesh, in a colour that the object lacks."""
        return np.asarray((self._on_mesh & ~self._familiar).take(self.cells))

    @cached_property
    def recoloured(self) -> Bools:
        """Which facing points are seen in another colour than they had."""
        if self.window.colours is None:
            return np.zeros(len(self.seen), bool)
        colours = self.window.colours.reshape(-1, 3)[self.cells]
        return np.asarray(self.seen & self.look.differs(self.facing, colours))

    @cached_property
    def likeness(self) -> float:
        """How well the seen points show the pattern that the model gave them, from 0 to 1."""
        if self.window.colours is None:
            return 0.0
        colours = self.window.colours.reshape(-1, 3)[self.cells[self.seen]]
        return self.look.likeness(self.facing[self.seen], colours)

    @cached_property
    def foreign(self) -> Bools:
        """The cells that show something else that stands off the table, less its ragged rim."""
        window = self.window
        other = (window.depth > 0) & ~self.own
        if window.table is not None:
            low = replace(window.table, thickness=window.table.thickness + window.gate / 2)
            other &= ~low.holds(window.points)
        return grown(grown(other, -1))

    @cached_property
    def beside(self) -> tuple[Floats, Ints]:
        """Readings (r, 3) of unknown things at the mesh, and the nearest point of the skin (r,)."""
        window, points, size = self.window, self.view.skin[0], self.view.subject.size
        heights = self.view.read_vertices[:, 2]
        nearest = cv2.erode(self.drawn, None, iterations=5)
        about = self.foreign & (window.depth < heights.max() + window.gate)
        # A depth camera smears a halo around an object. A thing of its own reaches beyond that.
        halo = grown(
            self.covered | self.own, max(1, round(tuning.HALO * window.distance / window.cell))
        )
        near = _spread(
            about & ~halo | about & (window.depth < nearest - window.gate), grown(about, -1), None
        )
        near = grown(near) & about & ~grown(window.claimed, 2)
        near &= window.depth > nearest - 2 * tuning.TOUCH * size
        readings = self.readings(near)
        return readings, 2 * cdist(readings, points[::2], "sqeuclidean").argmin(axis=1)

    @cached_property
    def touch(self) -> Floats:
        """How likely each point of the skin (p,) is to be pressed by something unknown."""
        (points, normals), subject = self.view.skin, self.view.subject
        touch, (readings, nearest) = np.zeros(len(points)), self.beside
        # What hides the surface from not far off may reach down to it.
        hidden = self.hidden & grown(self.foreign & ~self.window.claimed, -1).take(self.cells)
        touch[self.facing[hidden]] = 0.5 * np.exp(
            -((self.behind[hidden] / (0.4 * subject.size)) ** 2)
        )
        offsets = readings - points[nearest]
        outside = np.einsum("pc,pc->p", offsets, normals[nearest]) > 0
        np.maximum.at(touch, nearest, subject.touch(np.linalg.norm(offsets, axis=1) * outside))
        return np.asarray(touch * subject.skin.unclamped)

    @property
    def touched(self) -> bool:
        """Whether anything but the table may be at the mesh, be it unknown or known."""
        return bool(self.touch.max() > tuning.TOUCHED or (self.window.claimed & self._close).any())

    @cached_property
    def lying(self) -> bool:
        """Whether the mesh reaches down to the table."""
        if (table := self.window.table) is None:
            return False
        lowest = (self.view.read_vertices @ table.plane.up).min() - table.plane.height
        return bool(lowest < table.thickness + self.window.gate)

    def readings(self, cells: Bools, most: int = _MOST_READINGS) -> Floats:
        """Return the points (r, 3) of at `most` so many of some `cells`, evenly."""
        which = np.flatnonzero(cells)
        return self.window.points.reshape(-1, 3)[which[:: 1 + len(which) // most]]

    def nearest_facing(self, readings: Floats) -> Ints:
        """Return the point of the skin (r,) that should be in view nearest to each reading."""
        gaps = cdist(readings, self.view.skin[0][self.facing], "sqeuclidean")
        return np.asarray(self.facing[gaps.argmin(axis=1)])

    def learnt_look(self) -> Look:
        """Return the look, after learning from what the depth confirms."""
        window = self.window
        if window.colours is None or window.bins is None:
            return self.look
        sure = self.seen & self._on_mesh.take(self.cells) & (self.cosines > 0.2)
        # A tag's black and white are those of many a gripper too.
        sure &= grown(self.own, -1).take(self.cells) & self.view.subject.skin.unmarked[self.facing]
        apart = ~grown(self.own | self.covered & ~self.foreign)
        beside = self.foreign & (window.depth < self.view.read_vertices[:, 2].max() + window.gate)
        around = window.bins[apart & ~beside & window.in_picture]
        points, cells = self.facing[sure], self.cells[sure]
        colours, neighbours = window.colours.reshape(-1, 3)[cells], apart & beside
        if self.look.known:
            return self.look.learnt(points, colours, window.bins[neighbours], around)
        # A finger that lies on the mesh goes on beyond it, in colours that little else of it has.
        neighbours = window.bins[neighbours | self.extra]
        tentative = self.look.learnt(points, colours, neighbours, around)
        own = tentative.odds(window.bins.take(cells))[0] > 0
        if not 0.7 * len(own) < own.sum() < len(own):
            return tentative
        return self.look.learnt(points[own], colours[own], neighbours, around)


def _spread(seeds: Bools, allowed: Bools, farthest: int | None = tuning.BEYOND_THE_MESH) -> Bools:
    """Return the `allowed` cells that are joined to the `seeds`, and not far from them."""
    count, groups = cv2.connectedComponents(allowed.view(np.uint8), connectivity=4)
    joined = (np.bincount(groups[seeds & allowed], minlength=count) > 0)[groups]
    return np.asarray(joined if farthest is None else joined & grown(seeds, farthest))
