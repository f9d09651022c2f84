"""The outline: across each point of the expected silhouette, the place where the object ends.

An edge counts only where the table or something far lies beyond it. Next to a hand, a gripper or a
neighbour, the object may go on unseen.
"""

import cv2
import numpy as np

from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.core.mesh import TetMesh, cross, normalised
from deform_estimator.core.observation import Outline
from deform_estimator.geometry.embedding import embed
from deform_estimator.optics.camera import Camera
from deform_estimator.optics.images import Depth
from deform_estimator.vision.surface.appearance import Appearance, colour_bins
from deform_estimator.vision.surface.segmenter import Segmentation, metres

_POINTS = 72
_REACH = 3.5  # of the segmenter's cells, either way
_SIDE = 3  # pixels on each side that must look like the object, and unlike it
_BLEED = 4  # pixels by which a depth camera fattens an object
_FINE = np.arange(-2, 3)


class OutlineFinder:
    """Finds the edges of one mesh's finest surface."""

    def __init__(self, mesh: TetMesh) -> None:
        surface = mesh.finest_surface
        self._places, self._triangles = surface.vertices, surface.triangles
        self._riding = embed(mesh, surface.vertices) if mesh.skin else None
        # Each edge once, in the sense of its first triangle.
        starts, ends = surface.triangles.ravel(), surface.triangles[:, [1, 2, 0]].ravel()
        keys = np.minimum(starts, ends) * len(surface.vertices) + np.maximum(starts, ends)
        order = np.argsort(keys, kind="stable")
        paired = np.flatnonzero(keys[order[1:]] == keys[order[:-1]])
        self._edges = np.column_stack([starts, ends])[order[paired]]
        self._faces = np.array([order[paired], order[paired + 1]]) // 3

    def find(
        self,
        image: Pixels,
        depth: Depth,
        camera: Camera,
        vertices: Floats,
        seen: Segmentation,
        appearance: Appearance,
    ) -> tuple[Outline, Floats]:
        """Return the outline near that of the expected `vertices`, and its pixels (o, 2)."""
        places, points, outward = self._silhouette(camera, vertices, seen)
        if not len(places):
            return Outline(places, points, points), outward
        reach = max(5, round(_REACH * seen.window.stride))
        steps = np.arange(-reach - _SIDE, reach + 2 * _BLEED + 1)
        along = outward[:, ::-1] * [1, -1]
        line = (camera.project(points)[:, None] + steps[:, None] * outward[:, None]).astype(
            np.float32
        )
        lines = np.concatenate(
            [line + shift * along[:, None] for shift in (-1.5, 0, 1.5)], dtype=np.float32
        )
        colours = cv2.remap(image, lines, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        colours = colours.reshape(3, *line.shape[:2], -1)
        by_colour = appearance.against_all[
            colour_bins(colours[1] if image.ndim == 3 else colours[1, ..., 0])
        ]
        ranges = metres(cv2.remap(depth, line, None, cv2.INTER_NEAREST))
        behind = ranges - points[:, 2:]
        empty = behind > 1.5 * seen.gate
        if seen.table is not None:
            rays = camera.rays(line[:, [0, -1]])
            rays = (
                rays[:, :1] + (rays[:, 1:] - rays[:, :1]) * np.linspace(0, 1, len(steps))[:, None]
            )
            on_table = seen.table.holds(rays * ranges[..., None])
        else:
            on_table = np.zeros_like(empty)
        filled = (ranges > 0) & ~empty & ~on_table
        # The foot of the object is as low as the table, so that says less than empty space does.
        odds = by_colour.clip(-2, 2) + 0.7 * filled - 1.2 * empty - 0.5 * (on_table & ~empty)

        rows, sums = np.arange(len(places))[:, None], odds.cumsum(axis=1)
        allowed = np.s_[_SIDE : _SIDE + 2 * reach]
        last = (
            _SIDE + (sums[:, allowed] - 2 * (steps[allowed] / reach) ** 2).argmax(axis=1)[:, None]
        )
        clear = odds[rows, last - np.arange(_SIDE)].mean(axis=1) > 0.4
        clear &= odds[rows, last + 1 + np.arange(_SIDE)].mean(axis=1) < -0.4
        clear &= (last[:, 0] > _SIDE) & (last[:, 0] < _SIDE + 2 * reach - 1)
        clear &= ~filled[rows, last + _BLEED + np.arange(_BLEED + 1)].any(axis=1)
        clear &= ~(behind[rows, last - np.arange(_SIDE)] < -3 * seen.gate).any(axis=1)

        # The edge is at the centre of the change of colour.
        changes = np.square(np.diff(colours.sum(axis=0, dtype=np.float32), axis=1)).sum(axis=2)
        weights = changes[rows, last + _FINE] + 200.0 * (_FINE == 0)
        peak = weights.argmax(axis=1)[:, None] - 2
        weights = np.sqrt(weights) * (np.abs(_FINE - peak) <= 1)
        offsets = steps[last[:, 0]] + 0.5 + weights @ _FINE / weights.sum(axis=1)
        pixels = line[:, reach + _SIDE] + offsets[:, None] * outward
        clear &= ((pixels > _SIDE) & (pixels < np.array(depth.shape[::-1]) - _SIDE)).all(axis=1)
        pixels = pixels[clear]
        rays = camera.rays(np.stack([pixels, pixels + along[clear]]))
        normals = normalised(cross(rays[0], rays[1]))
        return Outline(places[clear], rays[0] * points[clear, 2:], normals), pixels

    def _silhouette(
        self, camera: Camera, vertices: Floats, seen: Segmentation
    ) -> tuple[Floats, Floats, Floats]:
        """Return places (o, 3) along the outer contour, their points, and its normals (o, 2)."""
        points = self._riding.apply(vertices) if self._riding else vertices
        flat = points[:, :2] / points[:, 2:]
        u, v = flat[:, 0].take(self._triangles.T), flat[:, 1].take(self._triangles.T)
        facing = (u[1] - u[0]) * (v[2] - v[0]) < (u[2] - u[0]) * (v[1] - v[0])
        first, second = facing[self._faces]
        contour = np.flatnonzero(first != second)
        edges = np.where(first[contour, None], self._edges[contour], self._edges[contour, ::-1])
        ends = camera.project(points[edges])
        outward = normalised((ends[:, 1] - ends[:, 0])[:, ::-1] * [-1, 1])
        beyond = ends.mean(axis=1) + 2 * seen.window.stride * outward
        lengths = np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1)
        lengths *= ~seen.window.look_up(seen.drawn, beyond)
        total = lengths.cumsum()
        if not len(total) or not total[-1] > 0:
            return np.zeros((0, 3)), np.zeros((0, 3)), np.zeros((0, 2))
        marks = (np.arange(_POINTS) + 0.5) / _POINTS * total[-1]
        chosen = np.searchsorted(total, marks)
        share = ((total[chosen] - marks) / lengths[chosen])[:, None]
        start, end = edges[chosen].T
        places, points = (
            each[start] * share + each[end] * (1 - share) for each in (self._places, points)
        )
        return places, points, outward[chosen]
