"""Follows a film's folder as a user would, and draws what came of it."""

import time
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from deform_estimator.core.mesh import Surface
from deform_estimator.core.observation import Jaws
from deform_estimator.core.pose import Pose
from deform_estimator.following import Scene
from deform_estimator.geometry.raster import rasterise
from deform_estimator.optics.calibration import load_camera

_COLOURS = {"ok": (90, 255, 90), "degraded": (0, 220, 255)}


@dataclass(frozen=True, eq=False)
class Followed:
    """One frame's estimate in the camera's frame, and the CPU time that it took."""

    vertices: np.ndarray
    sigma: np.ndarray
    sigma_shape: np.ndarray
    status: str
    reason: str
    seconds: float

    @property
    def usable(self):
        return self.status in ("ok", "degraded")


class Film:
    """A folder with colour/, depth/ and camera.yaml, whose images are numbered from 0."""

    def __init__(self, folder):
        self.folder, self.camera = folder, load_camera(folder / "camera.yaml")

    def __len__(self):
        return len(list(self.folder.glob("colour/*.png")))

    def images(self, index):
        """Return the colour, and the depth in millimetres."""
        return [cv2.imread(str(self.folder / f"{k}/{index}.png"), -1) for k in ("colour", "depth")]

    def grippers(self, index):
        """Return a MuJoCo film's grippers, as its robot would report them."""
        return [
            Jaws(
                f"gripper{number}", Pose(Rotation.from_quat(row[3:7]).as_matrix(), row[:3]), row[7]
            )
            for number, row in enumerate(np.load(self.folder / "grippers.npy")[index])
        ]


def follow(film, models, rate, frames=None, grippers=False):
    """Return each model's estimates of all frames, or of the numbered `frames`."""
    scene, followed = Scene(models, film.camera), [[] for _ in models]
    for index in frames or range(len(film)):
        images, known = film.images(index), film.grippers(index) if grippers else ()
        started = time.process_time()
        shapes = scene.update(*images, index / rate, grippers=known)
        seconds = time.process_time() - started
        for own, shape in zip(followed, shapes, strict=True):
            sigmas = shape.sigma, shape.sigma_shape
            own.append(Followed(shape.vertices, *sigmas, str(shape.status), shape.reason, seconds))
    return followed


def contact_sheet(film, shapes, triangles, count=8, first=0):
    """Return a row of `count` pictures, each with its shape's outline and its status."""
    tiles, found = [], [each.vertices for each in shapes if each.status != "lost"]
    pixels = film.camera.project(np.concatenate(found)) if found else np.array([[0, 0], [640, 480]])
    low, high = np.nanquantile(pixels, [0.01, 0.99], axis=0)
    corner, side = (low + high) / 2, 1.3 * max(high - low)
    zoom = 240 / side * np.column_stack([np.eye(2), side / 2 - corner])
    for index in np.linspace(0, len(shapes) - 1, count).astype(int):
        shape, tile = shapes[index], cv2.warpAffine(film.images(first + index)[0], zoom, (240, 240))
        colour = _COLOURS.get(shape.status, (60, 60, 255))
        if shape.status != "lost":
            _draw(tile, film.camera, zoom, Surface(shape.vertices, triangles), colour)
        tiles.append(cv2.putText(tile, f"{first + index} {shape.status}", (4, 16), 0, 0.5, colour))
    return np.hstack(tiles)


def _draw(tile, camera, zoom, surface, colour):
    pixels = camera.project(surface.vertices) @ zoom[:, :2] + zoom[:, 2]
    drawn = rasterise(pixels, surface.vertices[:, 2], surface.triangles, tile.shape[:2])[0] >= 0
    outlines = cv2.findContours(drawn.view("u1"), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    cv2.drawContours(tile, outlines, -1, colour)
