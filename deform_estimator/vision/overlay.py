"""The picture by which a user checks the tracking: detections, the projected mesh, the status."""

import textwrap

import cv2
import numpy as np
from scipy.spatial import KDTree

from deform_estimator.core.arrays import Floats, Ints, Pixels
from deform_estimator.core.estimate import Status
from deform_estimator.core.mesh import area_normals, normalised
from deform_estimator.geometry.labels import place_labels
from deform_estimator.geometry.raster import rasterise
from deform_estimator.optics.camera import Camera
from deform_estimator.vision.tracker import Tracked

Colour = tuple[int, int, int]

_COLOURS: dict[str, Colour] = {
    Status.OK: (90, 220, 60),
    Status.DEGRADED: (0, 200, 255),
    Status.UNRELIABLE: (60, 60, 255),
}
_NEUTRAL = (200, 200, 200)
_WITH_DEPTH, _RAY_ONLY = (255, 230, 0), (255, 80, 255)
_FEATURE, _OUTLINE = (0, 255, 255), (255, 255, 255)
_FONT, _FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.45
_SHIFT = 4  # bits of a pixel's fraction
_PIECES = 16  # of an edge, each drawn or hidden as a whole
_BUFFER_SIDE = 128  # pixels of the mesh's own depth image
# Shares of the distance.
_WEAK_DEPTH = 0.015
_IN_FRONT = 0.015  # by which a reading must be nearer than the mesh to hide it


def draw_overlay(
    image: Pixels,
    camera: Camera | None,
    tracked: Tracked,
    vertices_in_camera: Floats | None = None,
    triangles: Ints | None = None,
    status: str = "",
    *,
    depth: Floats | None = None,
    features: Floats | None = None,
    outline: Floats | None = None,
) -> Pixels:
    """Return a BGR copy of the image with the markers, and the mesh in its status's colour.

    A marker is cyan where it has the camera's depth, and magenta where it is only a ray. The pixels
    (n, 2) of `features` are yellow, and those of the `outline` white. With the image's `depth` in
    metres, the mesh is not drawn over what stands in front of it.
    """
    canvas = (
        np.asarray(cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)) if image.ndim == 2 else image.copy()
    )
    colour = _COLOURS.get(status.partition(":")[0], _NEUTRAL)
    if camera is not None and vertices_in_camera is not None and triangles is not None:
        aligned = depth if depth is not None and depth.shape == canvas.shape[:2] else None
        _draw_lines(canvas, _visible_edges(camera, vertices_in_camera, triangles, aligned), colour)
    for pixels, ink, arm in ((outline, _OUTLINE, 0.7), (features, _FEATURE, 2.0)):
        if pixels is not None:
            cross = arm * np.array([[[-1, 0], [1, 0]], [[0, -1], [0, 1]]])
            _draw_lines(canvas, (pixels[:, None, None] + cross).reshape(-1, 2, 2), ink)
    _draw_markers(canvas, tracked)
    for row, line in enumerate(textwrap.wrap(str(status), max(canvas.shape[1] // 9, 1))):
        _write(canvas, line, np.array([6, 6 + 17 * row]), colour)
    return canvas


def _visible_edges(
    camera: Camera, vertices: Floats, triangles: Ints, depth: Floats | None
) -> Floats:
    """Return the stretches (s, 2, 2) of edges that neither the mesh nor the `depth` hides."""
    pixels = camera.project(vertices)
    usable = np.abs(pixels).max(axis=1) < 4 * max(camera.width, camera.height)
    front = (area_normals(vertices, triangles) * vertices[triangles[:, 0]]).sum(axis=1) < 0
    triangles = triangles[front & usable[triangles].all(axis=1)]
    if not len(triangles):
        return np.empty((0, 2, 2))
    pairs = np.sort(triangles[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2), axis=1)
    first, last = np.divmod(np.unique(pairs @ [len(vertices), 1]), len(vertices))
    along = (np.arange(_PIECES) + 0.5) / _PIECES
    starts, spans = pixels[first], pixels[last] - pixels[first]
    middles = starts[:, None] + along[:, None] * spans[:, None]
    distances = 1 / ((1 - along) / vertices[first, 2:] + along / vertices[last, 2:])

    drawn = pixels[triangles.ravel()]
    scale = (_BUFFER_SIDE - 1) / max(np.ptp(drawn, axis=0).max(), 1.0)
    corner, shape = drawn.min(axis=0), (_BUFFER_SIDE + 1, _BUFFER_SIDE + 1)
    own = rasterise(scale * (pixels - corner), vertices[:, 2], triangles, shape)[1]
    shown = distances < 1.002 * _farthest_around(own, scale * (middles - corner))
    if depth is not None:
        nearer = 1 - _farthest_around(depth, middles) / distances
        measured = nearer[shown & (nearer < 1)]
        # A mesh that is too far away as a whole must still be seen.
        offset = max(float(np.quantile(measured, 0.2)), 0.0) if len(measured) else 0.0
        shown &= ~((nearer > offset + _IN_FRONT) & (nearer < 1))
    edge, piece = np.nonzero(np.diff(shown, axis=1, prepend=False, append=False))
    ends: Floats = starts[edge] + piece[:, None] / _PIECES * spans[edge]
    return ends.reshape(-1, 2, 2)


def _farthest_around(depth: Floats, pixels: Floats) -> Floats:
    """Return the greatest of the four depths around each of `pixels` (..., 2)."""
    height, width = depth.shape
    at = pixels[..., 1].clip(0, height - 2).astype(int) * width
    at += pixels[..., 0].clip(0, width - 2).astype(int)
    return np.asarray(np.fmax.reduce([depth.take(at + step) for step in (0, 1, width, width + 1)]))


def _draw_markers(canvas: Pixels, tracked: Tracked) -> None:
    seen, pixels = tracked.observation, tracked.pixels
    deep = seen.sigma_along < _WEAK_DEPTH * np.linalg.norm(seen.positions, axis=1)
    # Tags do not overlap, so they reach at most halfway to their neighbours.
    radius = 0.05 * canvas.shape[1]
    if len(pixels) > 2:
        radius = min(2 * radius, float(np.median(KDTree(pixels).query(pixels, 2)[0][:, 1])) / 2)
    names = [str(marker) for marker in seen.ids]
    boxes = np.reshape([_box(name) for name in names], (-1, 2))
    centres = place_labels(pixels, boxes, radius, np.array([(0, 0), canvas.shape[1::-1]]))
    for name, pixel, centre, box, has_depth in zip(
        names, pixels, centres, boxes, deep, strict=True
    ):
        ink = _WITH_DEPTH if has_depth else _RAY_ONLY
        cv2.circle(canvas, np.rint(pixel).astype(int).tolist(), 3, ink, 1, cv2.LINE_AA)
        if np.isfinite(centre).all():
            rim = pixel + 0.7 * radius * normalised(centre - pixel)
            _draw_lines(canvas, np.array([[rim, centre]]), ink)
            _write(canvas, name, centre - box / 2, ink)


def _draw_lines(canvas: Pixels, ends: Floats, ink: Colour) -> None:
    lines = np.rint(ends[np.isfinite(ends).all(axis=(1, 2))] * 2**_SHIFT).astype(np.int32)
    cv2.polylines(canvas, list(lines), False, ink, 1, cv2.LINE_AA, _SHIFT)


def _box(text: str) -> tuple[int, int]:
    return cv2.getTextSize(text, _FONT, _FONT_SCALE, 1)[0][0] + 4, 16


def _write(canvas: Pixels, text: str, top_left: Floats, ink: Colour) -> None:
    """Write on a dark plate, which can be read on any image."""
    (x, y), (width, height) = np.rint(top_left).astype(int).tolist(), _box(text)
    cv2.rectangle(canvas, (x, y), (x + width - 1, y + height - 1), (30, 30, 30), cv2.FILLED)
    cv2.putText(canvas, text, (x + 2, y + height - 4), _FONT, _FONT_SCALE, ink, 1, cv2.LINE_AA)
