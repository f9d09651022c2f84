"""A small renderer with a depth buffer.

Each pixel's own ray meets the plane of what it shows, so depth and texture are exact under
perspective and lens distortion. A pixel that an outline crosses mixes the colours of both sides
by area. Pictures are BGRA, so that one pixel moves as one integer.
"""

import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np
from scipy import sparse

from deform_estimator.core.arrays import Bools, Floats, Ints, Pixels
from deform_estimator.core.mesh import Surface, area_normals, normalised
from deform_estimator.geometry.raster import rasterise
from deform_estimator.optics.camera import Camera

_TO_LIGHT = normalised(np.array([-0.25, -0.3, -0.9]))
_ROW = 256  # cv2.remap takes no image wider or higher than 32,767
_CREASE = 0.6  # the cosine of the sharpest edge that is shaded as round
_IN_SIGHT = 0.97  # of an edge's depth: a steep face is this much nearer one pixel from its edge


def brightness(normals: Floats) -> Floats:
    """Return how brightly faces with unit `normals` (..., 3), in the camera's frame, are lit."""
    lit: Floats = 0.35 + 0.65 * np.maximum(normals @ _TO_LIGHT, 0.0)
    return lit


@dataclass(frozen=True, eq=False)
class TexturedSurface:
    """A closed surface at rest, a BGRA `picture`, and its corners' `places` (f, 3, 2) in that."""

    surface: Surface
    picture: Pixels
    places: Floats

    @cached_property
    def edges(self) -> tuple[Ints, Ints, Bools]:
        """Each triangle's edges (f, 3, 2), the triangles across them, and which are creases."""
        triangles, count = self.surface.triangles, len(self.surface.vertices)
        ends = np.stack([triangles, np.roll(triangles, -1, axis=1)], axis=2)
        forward, backward = (ends @ [count, 1]).ravel(), ends @ [1, count]
        order = forward.argsort()
        across = order.take(forward.searchsorted(backward, sorter=order), mode="clip") // 3
        normals = normalised(area_normals(self.surface.vertices, triangles))
        return ends, across, (normals[:, None] * normals[across]).sum(axis=2) < _CREASE

    @cached_property
    def rounding(self) -> sparse.csr_matrix:
        """The matrix (3 f, f) that sums, at each corner, the faces not beyond a crease."""
        triangles = self.surface.triangles
        corners = np.arange(triangles.size)
        at_vertex = sparse.csr_matrix((np.ones(triangles.size), (corners, triangles.ravel())))
        corner, other = (at_vertex @ at_vertex.T).nonzero()
        normals = normalised(area_normals(self.surface.vertices, triangles))
        smooth = (normals[corner // 3] * normals[other // 3]).sum(axis=1) > _CREASE
        return sparse.csr_matrix((smooth.astype(float), (corner, other // 3)))


def wrapped(surface: Surface, picture: Pixels, pixels_per_metre: float) -> TexturedSurface:
    """Project a square picture on to a surface along the nearest axis; each side differs."""
    normals = area_normals(surface.vertices, surface.triangles)
    axis = np.abs(normals).argmax(axis=1)
    side = 2 * axis + (normals[np.arange(len(axis)), axis] > 0)
    corners = (surface.vertices - surface.vertices.mean(axis=0))[surface.triangles]
    flat = np.take_along_axis(corners, (axis[:, None, None] + [1, 2]) % 3, axis=2)
    shifts = len(picture) * side[:, None, None] * np.array([0.38, 0.17])
    places = flat * pixels_per_metre + shifts
    tiles = np.floor(places[:, :1] / len(picture))  # OpenCV is quickest within the first tile
    return TexturedSurface(surface, picture, places - tiles * len(picture))


class Canvas:
    """The BGRA `colour` and the `depth` in metres that a camera sees."""

    def __init__(self, camera: Camera) -> None:
        self.camera = camera
        shape = (camera.height, camera.width)
        self._rays = _rays(camera)
        self._x, self._y = self._rays.reshape(-1, 2).T.copy()
        self._places = np.arange(len(self._x)).reshape(shape)
        self.colour = np.zeros((*shape, 4), np.uint8)
        self.depth = np.full(shape, np.inf, np.float32)
        self._outlines = np.empty((0, 2, 3))  # ends of edges: u, v and 1 / z

    def copy(self) -> "Canvas":
        """Return a canvas that can be drawn on without changing this one."""
        other = copy.copy(self)
        other.colour, other.depth = self.colour.copy(), self.depth.copy()
        return other

    def draw_surface(self, vertices: Floats, skin: TexturedSurface) -> None:
        """Draw a skin on its surface's `vertices` (n, 3), which are in the camera's frame."""
        triangles, pixels = skin.surface.triangles, self.camera.project(vertices)
        corners, faces = vertices[triangles], area_normals(vertices, triangles)
        facing = np.einsum("fc,fc->f", faces, corners[:, 0]) < 0
        shown = np.flatnonzero(facing & (corners[:, :, 2] > 0).all(axis=1))
        if not len(shown):
            return
        used = pixels[triangles[shown]].reshape(-1, 2)
        bounds = np.ceil([used.min(axis=0), used.max(axis=0)]).clip(0, self.depth.shape[::-1])
        (left, top), (right, bottom) = bounds.astype(int)
        window = (bottom - top, right - left)
        owners, _ = rasterise(pixels - (left, top), vertices[:, 2], triangles[shown], window)
        inside = owners >= 0
        where: Ints = self._places[top:bottom, left:right][inside]
        if not len(where):
            return
        where, owner = (
            np.append(each, np.full(-len(each) % _ROW, each[-1])).reshape(-1, _ROW)
            for each in (where, owners[inside])
        )

        values = np.ones((len(shown), 3, 4))
        values[..., 1:3] = skin.places[shown]
        values[..., 3] = brightness(normalised(skin.rounding @ faces)).reshape(-1, 3)[shown]
        planes = np.linalg.solve(corners[shown], values).T.astype(np.float32, order="C")
        x, y = self._x.take(where), self._y.take(where)
        nearness, u, v, lit = (
            a.take(owner) * x + b.take(owner) * y + c.take(owner) for a, b, c in planes
        )
        # A lens bends edges, so a pixel may lie off its triangle, where a steep plane runs away.
        least = (0.995 / corners[shown, :, 2].max(axis=1)).astype(np.float32)
        depth = 1 / np.maximum(nearness, least.take(owner))
        colour = cv2.remap(
            skin.picture, u * depth, v * depth, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP
        )
        light = cv2.cvtColor(cv2.convertScaleAbs(lit * depth, alpha=255), cv2.COLOR_GRAY2BGRA)
        colour = cv2.multiply(colour, light, scale=1 / 255)

        in_front = depth < self.depth.take(where)
        where = where[in_front]
        self.depth.ravel()[where] = depth[in_front]
        self.colour.view(np.uint32).ravel()[where] = colour.view(np.uint32)[..., 0][in_front]

        ends, across, creases = (each[shown] for each in skin.edges)
        ends = ends[~facing[across] | (creases & (ends[..., 0] < ends[..., 1]))]
        outlines = np.dstack([pixels[ends], 1 / vertices[ends, 2]])
        self._outlines = np.concatenate([self._outlines, outlines])

    def draw_card(self, picture: Pixels, centre: Floats, halves: Floats, slack: float) -> None:
        """Draw a flat, square BGRA picture, unless it lies more than `slack` behind what is there.

        `halves` (2, 3) run from its `centre` (3,) to its right and its lower edge.
        """
        ray_from_card = np.vstack([halves, centre]).T
        if np.linalg.det(ray_from_card) < 0.05 * np.linalg.norm(ray_from_card, axis=0).prod():
            return  # it faces away, or is seen edge on
        corners = centre + np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) @ halves
        window: tuple[slice, slice] = np.s_[:, :]
        if corners[:, 2].min() > 0 and np.linalg.norm(halves[0]) < centre[2] / 4:
            outline = self.camera.project(corners).clip(0, self.depth.shape[::-1])
            (left, top), (right, bottom) = outline.min(axis=0), outline.max(axis=0)
            window = np.s_[int(top) : int(bottom) + 1, int(left) : int(right) + 1]
        rays, behind, under = self._rays[window], self.depth[window], self.colour[window]
        if not rays.size:
            return
        card_from_ray = np.linalg.inv(ray_from_card)
        half = len(picture) / 2
        picture_from_card = np.array([[half, 0, half - 0.5], [0, half, half - 0.5], [0, 0, 1]])
        places = cv2.perspectiveTransform(rays, picture_from_card @ card_from_ray)
        colour = cv2.remap(picture, places, None, cv2.INTER_LINEAR)
        a, b, c = card_from_ray[2].astype(np.float32)
        depth = 1 / np.maximum(a * rays[..., 0] + b * rays[..., 1] + c, np.float32(1e-6))
        cover = colour[..., 3] * (depth - slack < behind) * np.float32(1 / 255)
        colour = cv2.convertScaleAbs(colour, alpha=float(brightness(-normalised(card_from_ray[2]))))
        under[:] = cv2.blendLinear(colour, under, cover, 1 - cover)
        np.copyto(behind, depth, where=cover > 0.5)

    def smooth_outlines(self) -> None:
        """Mix the colours across the outlines and creases that were drawn, where they are seen."""
        outlines, self._outlines = self._outlines, self._outlines[:0]
        spans = np.abs(outlines[:, 1] - outlines[:, 0])
        steep = spans[:, 1] > spans[:, 0]
        _mix_along_rows(self.colour, self.depth, outlines[steep])
        _mix_along_rows(self.colour.swapaxes(0, 1), self.depth.T, outlines[~steep][..., [1, 0, 2]])


@lru_cache(maxsize=4)  # through a lens, they take as long as 50 frames
def _rays(camera: Camera) -> Floats:
    """Return each pixel's place (h, w, 2) on the plane z = 1."""
    pixels = np.indices((camera.width, camera.height), float).T
    return camera.rays(pixels)[..., :2].astype(np.float32)


def _mix_along_rows(colour: Pixels, depth: Floats, edges: Floats) -> None:
    """Give each pixel in which one of `edges` (e, 2, 3) crosses a row its share of both sides."""
    height, width = depth.shape
    top, bottom = np.ceil(np.sort(edges[..., 1], axis=1)).clip(0, height).astype(int).T
    counts = bottom - top
    rows = np.arange(counts.sum()) + (bottom - counts.cumsum()).repeat(counts)
    start, end = edges.repeat(counts, axis=0).swapaxes(0, 1)
    share = (rows - start[:, 1]) / (end[:, 1] - start[:, 1])
    crossing, _, nearness = (start + share[:, None] * (end - start)).T
    left = crossing.clip(0, width - 2).astype(int)
    seen = np.minimum(depth[rows, left], depth[rows, left + 1]) * nearness > _IN_SIGHT
    seen &= (crossing >= 0) & (crossing < width - 1)
    rows, left, crossing = rows[seen], left[seen], crossing[seen]
    column = np.rint(crossing).astype(int)
    to_left = (crossing - column + 0.5)[:, None]
    mixed = to_left * colour[rows, left] + (1 - to_left) * colour[rows, left + 1]
    colour[rows, column] = np.rint(mixed)
