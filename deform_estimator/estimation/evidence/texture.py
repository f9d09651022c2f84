"""Texture: corners that a camera follows, each tied to the point of the mesh where it first lay.

A tie inherits the error of the estimate that it was made on. Most of that is an error of the pose,
which all ties share, so it is one block of the state. Corners then tell how the object has moved,
and never where it is.
"""

import numpy as np

from deform_estimator.core.arrays import Bools, Floats, Ints
from deform_estimator.core.mesh import area_normals, normalised
from deform_estimator.core.observation import Corners
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.matches import Matches
from deform_estimator.estimation.filter.state import wrenches
from deform_estimator.estimation.filter.view import View
from deform_estimator.estimation.picture.comparison import Comparison
from deform_estimator.estimation.picture.window import grown

_TIE = np.dtype([("id", int), ("corners", int, 3), ("weights", float, 3), ("shared", float, 6)])


class Ties:
    """One camera's ties. Each keeps the `shared` error as that was when it was made."""

    def __init__(self) -> None:
        self._ties = np.zeros(0, _TIE)

    def matches(self, corners: Corners, view: View) -> tuple[Matches, Floats]:
        """Return two matches for each tied corner, as angles, and its shared error then (r, 6)."""
        found, rows = rows_of(self._ties["id"], corners)
        ties, rays = self._ties[found].repeat(2), corners.rays[rows]
        points = view.subject.shell.between(ties["corners"], ties["weights"])
        directions = planes_through(rays) / view.read(points.apply(view.vertices))[:, 2:]
        share = np.full(len(ties), min(1.0, tuning.INDEPENDENT_FEATURES / max(len(rays), 1)))
        return Matches(points, directions, np.zeros(len(ties)), share), ties["shared"]

    def keep_clear(self, corners: Corners, comparison: Comparison) -> None:
        """Drop the ties of corners that have come near to something else."""
        found, rows = rows_of(self._ties["id"], corners)
        self._ties = self._ties[found][_clear(corners, comparison)[rows]]

    def renew(self, corners: Corners, comparison: Comparison, view: View) -> None:
        """Drop the ties that a finished fit contradicts, and tie new corners to it."""
        if not len(corners.ids):
            return
        window, shared = comparison.window, view.state[view.sensor.ties]
        self._ties = self._ties[rows_of(self._ties["id"], corners)[0]]
        matches, then = self.matches(corners, view)
        misses = matches.residuals(view) - (shared_slopes(matches, view) * (shared - then)).sum(1)
        limit = tuning.STRAYED * view.subject.size / window.distance
        self._ties = self._ties[np.hypot(*misses.reshape(-1, 2).T) < limit]

        cells = window.cells(window.picture.project(corners.rays))
        new = _clear(corners, comparison) & (comparison.own & comparison.covered).take(cells)
        new &= ~np.isin(corners.ids, self._ties["id"])
        if not new.any():
            return
        surface, rays = view.surface, corners.rays[new]
        triangles = surface.triangles[comparison.faces.take(cells[new])]
        normals = normalised(area_normals(surface.vertices, triangles))
        steep = -np.einsum("pc,pc->p", normals, normalised(rays)) > tuning.CORNER_FACING
        ties = np.zeros(steep.sum(), _TIE)
        weights = np.linalg.solve(
            surface.vertices[triangles[steep]].swapaxes(1, 2), rays[steep, :, None]
        )
        ties["id"], ties["corners"], ties["shared"] = (
            corners.ids[new][steep],
            triangles[steep],
            shared,
        )
        ties["weights"] = weights[..., 0] / weights.sum(axis=1)
        self._ties = np.concatenate([self._ties, ties[ties["weights"].min(axis=1, initial=0) > -1]])


def shared_slopes(matches: Matches, view: View) -> Floats:
    """Return the slopes (r, 6) of tied points by their shared error, a twist of the object."""
    levers = matches.tied.apply(view.vertices) - view.subject.centre
    return wrenches(levers, matches.directions @ view.sensor_from_object.rotation)


def rows_of(ids: Ints, corners: Corners) -> tuple[Bools, Ints]:
    """Say which of some `ids` are among the `corners`, and in which rows those are."""
    order = corners.ids.argsort()
    first, end = (corners.ids.searchsorted(ids, side, order) for side in ("left", "right"))
    return first < end, order[first[first < end]]


def planes_through(rays: Floats) -> Floats:
    """Return the normals (2 r, 3) of the image's column and row through each of `rays` (r, 3)."""
    normals = np.zeros((len(rays), 2, 3))
    normals[:, 0, 0] = normals[:, 1, 1] = 1
    normals[:, :, 2] = -rays[:, :2]
    return normals.reshape(-1, 3)


def _clear(corners: Corners, comparison: Comparison) -> Bools:
    """A hole in the depth is no reason to drop a corner; something else's reading is."""
    window = comparison.window
    other = ~comparison.own & ((window.depth > 0) | ~comparison.covered)
    other = grown(other, max(round(tuning.CORNER_PATCH / window.stride), 1))
    return np.asarray(~other.take(window.cells(window.picture.project(corners.rays))))
