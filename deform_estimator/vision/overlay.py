"""The picture by which a user checks the tracking: detections, the projected mesh, the status."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from deform_estimator.core.arrays import Bools, Floats, Ints, Pixels
from deform_estimator.core.estimate import Status
from deform_estimator.core.mesh import area_normals, normalised
from deform_estimator.geometry.labels import place_labels
from deform_estimator.geometry.raster import rasterise
from deform_estimator.optics.camera import Camera
from deform_estimator.vision.tracker import Tracked

Colour = tuple[int, int, int]

_COLOURS: dict[str, Colour] = {
    Status.OK: (90, 230, 60),
    Status.DEGRADED: (0, 190, 255),
    Status.UNRELIABLE: (70, 70, 255),
    Status.LOST: (255, 130, 255),
}
_NEUTRAL, _WHITE, _DARK = (200, 200, 200), (255, 255, 255), (30, 30, 30)
_WITH_DEPTH, _RAY_ONLY = (255, 230, 0), (255, 80, 255)
_FEATURE, _DOUBT = (255, 120, 0), (40, 40, 255)
_TABLE, _STANDING = (200, 90, 20), (0, 230, 255)
_SATURATION = 0.25  # that the image keeps, so that no object has the colour of an ink
_FONT, _FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.45
_SHIFT = 4  # bits of a pixel's fraction
_CLEAR_EDGE = 24  # pixels: edges that are this long are drawn in full
_PIECES = 16  # of an edge, each drawn or hidden as a whole
_BUFFER_SIDE = 128  # pixels of the mesh's own depth image
_GAP = 1 / 160  # of the image: between the readings of a search
_COARSE_GAP = 1 / 30  # of the mesh: between the points of its skin
# Shares of the distance.
_WEAK_DEPTH = 0.015
_IN_FRONT = 0.015  # by which a reading must be nearer than the mesh to hide it


@dataclass(frozen=True, eq=False)
class Drawn:
    """An object's mesh in the camera's frame, if it has one; if `lost`, the refused match.

    `status` is a status, and after a colon its reason. `name` tells it from other objects.
    """

    status: str
    vertices: Floats | None = None  # (n, 3)
    triangles: Ints | None = None  # (f, 3)
    doubtful: Bools | None = None  # (n,)
    refuting: Floats | None = None  # (r, 3) close points at which the picture contradicts it
    name: str = ""

    @property
    def colour(self) -> Colour:
        """That of its status."""
        return _COLOURS.get(self.status.partition(":")[0], _NEUTRAL)


def draw_overlay(
    image: Pixels,
    camera: Camera | None,
    tracked: Tracked,
    objects: Sequence[Drawn] = (),
    *,
    depth: Floats | None = None,
    features: Floats | None = None,
    table: Floats | None = None,
    standing: Floats | None = None,
) -> Pixels:
    """Return a pale BGR copy of the image with the markers, and each mesh in its status's colour.

    A marker is cyan where it has the camera's depth, and magenta where it is only a ray. The
    pixels (n, 2) of `features` are blue. The points (p, 3) of the `table` are tinted blue, and
    those `standing` on it yellow. With the image's `depth` in metres, a mesh is not drawn over
    what stands in front of it, unless it was refused.
    """
    grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    canvas: Pixels = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
    if image.ndim == 3:
        canvas = cv2.addWeighted(image, _SATURATION, canvas, 1 - _SATURATION, 0)
    if camera is not None:
        for points, tint in ((table, _TABLE), (standing, _STANDING)):
            if points is not None:
                area = _area(canvas, camera.project(points), _GAP * max(grey.shape))
                canvas[area] = 0.6 * canvas[area] + 0.4 * np.array(tint)
        aligned = depth if depth is not None and depth.shape == grey.shape else None
        for each in objects:
            _draw_mesh(canvas, camera, each, aligned if each.refuting is None else None)
    radius = 1 + canvas.shape[1] // 640
    for pixel in () if features is None else features[np.isfinite(features).all(axis=1)]:
        centre = np.rint(pixel).astype(int).tolist()
        cv2.circle(canvas, centre, radius + 1, _WHITE, -1)
        cv2.circle(canvas, centre, radius, _FEATURE, -1)
    _draw_markers(canvas, tracked)
    for each in objects:
        if camera is not None and each.name and each.vertices is not None:
            middle = camera.project(each.vertices.mean(axis=0))
            if (np.abs(middle) < 1e5).all():
                _write(canvas, each.name, middle - np.divide(_box(each.name), 2), each.colour)
    top = 0
    for each in objects:
        top += _draw_banner(
            canvas[top:], f"{each.name} {each.status}", each.colour, 1 + bool(each.name)
        )
    return canvas


def _draw_mesh(canvas: Pixels, camera: Camera, drawn: Drawn, depth: Floats | None) -> None:
    vertices, triangles, colour = drawn.vertices, drawn.triangles, drawn.colour
    if vertices is None or triangles is None:
        return
    pixels = camera.project(vertices)
    usable = np.abs(pixels).max(axis=1) < 4 * max(canvas.shape)
    front = (area_normals(vertices, triangles) * vertices[triangles[:, 0]]).sum(axis=1) < 0
    triangles = triangles[front & usable[triangles].all(axis=1)]
    if not len(triangles):
        return
    if drawn.doubtful is not None:
        covered = np.zeros(canvas.shape[:2], np.uint8)
        for corners in pixels[triangles[drawn.doubtful[triangles].sum(axis=1) > 1]]:
            cv2.fillConvexPoly(covered, np.rint(corners).astype(np.int32), 1)
        _hatch(canvas, covered > 0)
    if drawn.refuting is not None:
        gap = _COARSE_GAP * np.ptp(pixels[usable], axis=0).max()
        _hatch(canvas, _area(canvas, camera.project(drawn.refuting), gap))
    ends, on_rim = _visible_edges(pixels, vertices, triangles, depth)
    # A fine mesh would hide the object, so inner edges are fainter where they are short.
    length = np.linalg.norm(np.diff(ends, axis=1), axis=2).sum() / max(len(ends), 1)
    _draw_lines(canvas, ends[~on_rim], colour, float(np.clip(length / _CLEAR_EDGE, 0.25, 1)))
    _draw_lines(canvas, ends[on_rim], colour, 1.0)


def _area(canvas: Pixels, pixels: Floats, gap: float) -> Bools:
    """Return the area (h, w) that `pixels` (p, 2) fill, if they are at most a `gap` apart."""
    marked = np.zeros(canvas.shape[:2], np.uint8)
    inside = ((pixels >= 0) & (pixels < marked.shape[::-1])).all(axis=1)
    u, v = pixels[inside].astype(int).T
    marked[v, u] = 1
    return np.asarray(cv2.dilate(marked, None, iterations=int(np.ceil(gap / 2))) > 0)


def _hatch(canvas: Pixels, covered: Bools) -> None:
    """Stripe the `covered` pixels, which shows in any colours and to any eye."""
    v, u = np.nonzero(covered)
    phase = (u + v) % 8
    for stripe, ink in ((phase < 3, _DOUBT), (phase == 3, _WHITE)):
        canvas[v[stripe], u[stripe]] = ink


def _draw_banner(canvas: Pixels, text: str, colour: Colour, coloured: int) -> int:
    """Write on a dark band across the top, the first few words `coloured`. Return its height."""
    if not (text.strip() and len(canvas)):
        return 0
    width = canvas.shape[1]
    scale = _FONT_SCALE * max(width / 640, 0.8)
    weight, pitch = max(round(1.5 * scale), 1), round(38 * scale)
    x, row, words = 6, 1, []
    for word in text.split():
        length = cv2.getTextSize(word, _FONT, scale, weight)[0][0]
        if x > 6 and x + length > width - 4:
            x, row = 6, row + 1
        words.append((word, (x, row * pitch)))
        x += length + pitch // 3
    canvas[: row * pitch + pitch // 2] //= 5
    for place, (word, origin) in enumerate(words):
        ink = colour if place < coloured else _WHITE
        cv2.putText(canvas, word, origin, _FONT, scale, ink, weight, cv2.LINE_AA)
    return row * pitch + pitch // 2


def _visible_edges(
    pixels: Floats, vertices: Floats, triangles: Ints, depth: Floats | None
) -> tuple[Floats, Bools]:
    """Return the stretches (s, 2, 2) of edges that nothing hides, and which are on the outline."""
    pairs = np.sort(triangles[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2), axis=1)
    keys, faces = np.unique(pairs @ [len(vertices), 1], return_counts=True)
    first, last = np.divmod(keys, len(vertices))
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
    return ends.reshape(-1, 2, 2), faces[edge[::2]] == 1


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
            cv2.line(canvas, *np.rint([rim, centre]).astype(int).tolist(), ink, 1, cv2.LINE_AA)
            _write(canvas, name, centre - box / 2, ink)


def _draw_lines(canvas: Pixels, ends: Floats, ink: Colour, opacity: float) -> None:
    """Draw lines in a dark casing, which keeps them visible on a bright object."""
    lines = np.rint(ends[np.isfinite(ends).all(axis=(1, 2))] * 2**_SHIFT).astype(np.int32)
    for colour, width, share in (((0, 0, 0), 2, opacity / 2), (ink, 1, opacity)):
        layer = cv2.polylines(canvas.copy(), list(lines), False, colour, width, cv2.LINE_AA, _SHIFT)
        cv2.addWeighted(layer, share, canvas, 1 - share, 0, canvas)


def _box(text: str) -> tuple[int, int]:
    return cv2.getTextSize(text, _FONT, _FONT_SCALE, 1)[0][0] + 4, 16


def _write(canvas: Pixels, text: str, top_left: Floats, ink: Colour) -> None:
    """Write on a dark plate, which can be read on any image."""
    (x, y), (width, height) = np.rint(top_left).astype(int).tolist(), _box(text)
    cv2.rectangle(canvas, (x, y), (x + width - 1, y + height - 1), _DARK, cv2.FILLED)
    cv2.putText(canvas, text, (x + 2, y + height - 4), _FONT, _FONT_SCALE, ink, 1, cv2.LINE_AA)
