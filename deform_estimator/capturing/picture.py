"""A picture by which to judge a capture: what was cut out, and the surface from three sides."""

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from deform_estimator.capturing.view import Placed, View
from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.core.mesh import Surface, area_normals, normalised
from deform_estimator.geometry.raster import rasterise

GUESSED = (0.55, 0.7, 0.95)  # RGB
_SIDE = 400  # pixels
_TURNS = {"as seen": 0, "from the side": 90, "from behind (blue is guessed)": 180}


def picture(surface: Surface, first: Placed) -> Pixels:
    """Return a BGR image of four panels."""
    panels = {"cut out": _outlined(first.view)}
    for title, degrees in _TURNS.items():
        turn = Rotation.from_euler("z", degrees, degrees=True).as_matrix()
        panels[title] = _drawn(surface, first.object_from_camera.rotation.T @ turn)
    for title, panel in panels.items():
        panel[:28] = 255
        cv2.putText(
            panel, title, (8, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (0, 0, 0), 1, cv2.LINE_AA
        )
    return np.hstack(list(panels.values()))


def _outlined(view: View) -> Pixels:
    rows, columns = np.nonzero(view.silhouette)
    scale = 0.7 * _SIDE / max(np.ptp(rows), np.ptp(columns))
    shift = [(_SIDE - scale * (each.min() + each.max())) / 2 for each in (columns, rows)]
    warp = np.column_stack([scale * np.eye(2), shift])
    panel, own = (
        cv2.warpAffine(image, warp, (_SIDE, _SIDE))
        for image in (view.image.colour, view.silhouette.astype(np.float32))
    )
    panel[own < 0.5] //= 2
    panel[ndimage.binary_dilation(own >= 0.5, iterations=2) & (own < 0.5)] = (0, 255, 0)
    return np.asarray(panel)


def _drawn(surface: Surface, camera_from_object: Floats) -> Pixels:
    """Draw the surface in parallel projection, lit from the camera."""
    assert surface.colours is not None
    lower, upper = surface.vertices.min(axis=0), surface.vertices.max(axis=0)
    points = (surface.vertices - (lower + upper) / 2) @ camera_from_object.T
    points /= np.linalg.norm(points, axis=1).max()
    pixels = _SIDE * (0.45 * points[:, :2] + [0.5, 0.53])
    faces = rasterise(pixels, points[:, 2] + 10, surface.triangles, (_SIDE, _SIDE))[0]
    light = 0.4 + 0.6 * np.abs(normalised(area_normals(points, surface.triangles))[:, 2:])
    colours = np.where(np.isnan(surface.colours), GUESSED, surface.colours)
    shades = np.vstack([light * colours[surface.triangles].mean(axis=1), [1, 1, 1]])
    return np.asarray(255 * shades[:, ::-1], dtype=np.uint8)[faces]
