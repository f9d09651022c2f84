"""The fit to a scan's file, and a picture of it."""

from pathlib import Path

import cv2
import numpy as np

from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.core.mesh import TetMesh, area_normals, normalised
from deform_estimator.core.model import Model
from deform_estimator.core.pose import Pose
from deform_estimator.core.units import metres_per
from deform_estimator.errors import FileError, ObservationError
from deform_estimator.estimation.scan import ScanEstimator, ScanFit
from deform_estimator.geometry.embedding import embed
from deform_estimator.geometry.raster import rasterise
from deform_estimator.geometry.sampling import axes_across
from deform_estimator.workflow.recordings.scan import read_scan
from deform_estimator.workflow.replay.points import read_material_points
from deform_estimator.workflow.tables import read_points

_SIDE = 480  # pixels of one view
_FAR = 0.006  # of the size: a point of the scan that misses by more is drawn red
_VAGUE = 0.04  # of the size: the sigma at which the colours end
_BLACK, _RED, _MAGENTA = (0, 0, 0), (0, 0, 255), (255, 0, 255)


def fit_scan(
    model: Model, path: Path, unit: str, pose: Pose | None, landmarks: tuple[Path, Path] | None
) -> ScanFit:
    """Fit the scan in `unit`. `landmarks` are tables of the same points, unloaded and scanned."""
    pairs = None
    if landmarks:
        names, places = read_material_points(model.body.mesh, landmarks[0], unit)
        picked, positions = read_points(landmarks[1], unit)
        if unknown := [name for name in picked if name not in names]:
            raise FileError(f"{landmarks[1]} has point {unknown[0]!r}, which {landmarks[0]} lacks")
        pairs = places[[names.index(name) for name in picked]], positions
    try:
        return ScanEstimator(model).estimate(read_scan(path) * metres_per(unit), pose, pairs)
    except ObservationError as error:
        raise ObservationError(f"{path}, read in {unit}: {error}") from error


def draw_fit(mesh: TetMesh, fitted: ScanFit) -> Pixels:
    """Draw the shape from three sides, coloured by sigma, with the scan and the structures."""
    estimate = fitted.in_scan_frame
    front = normalised(estimate.vertices.mean(axis=0) - fitted.points.mean(axis=0) + 1e-9)
    directions = {"from the scan": front, "side": axes_across(front)[0], "behind": -front}
    views = [_view(mesh, fitted, direction) for direction in directions.values()]
    picture = np.pad(np.hstack(views), ((50, 40), (0, 0), (0, 0)), constant_values=255)
    ramp = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], cv2.COLORMAP_VIRIDIS)
    picture[-28:-12, 110:366] = ramp
    key = (
        f"{1e3 * _VAGUE * mesh.size:.0f} mm or more      dots: the scan, red if it misses by over "
        f"{1e3 * _FAR * mesh.size:.1f} mm      magenta: structures"
    )
    texts = [(f"{estimate.status}: {estimate.reason}", 10, 22)]
    texts += [(name, 10 + _SIDE * index, 50) for index, name in enumerate(directions)]
    texts += [("sigma:  0", 20, len(picture) - 14), (key, 375, len(picture) - 14)]
    for text, x, y in texts:
        cv2.putText(picture, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.5, _BLACK, 1, cv2.LINE_AA)
    return picture


def _view(mesh: TetMesh, fitted: ScanFit, direction: Floats) -> Pixels:
    """Return the orthographic view along `direction`."""
    estimate, skin, shape = fitted.in_scan_frame, mesh.finest_surface, (_SIDE, _SIDE)
    axes = np.vstack([axes_across(-direction) * [[1], [-1]], direction])
    local = estimate.vertices @ axes.T
    middle = (local.min(axis=0) + local.max(axis=0)) / 2

    def projected(points: Floats) -> tuple[Floats, Floats]:
        placed = (points @ axes.T - middle) / mesh.size
        return _SIDE * (placed[:, :2] + 0.5), placed[:, 2] + 10

    riding = embed(mesh, skin.vertices)
    vertices = riding.apply(estimate.vertices)
    faces, depth = rasterise(*projected(vertices), skin.triangles, shape)
    levels = riding.spread(estimate.sigma)[skin.triangles].mean(axis=1) / (_VAGUE * mesh.size)
    colours = cv2.applyColorMap((255 * levels.clip(0, 1)).astype(np.uint8), cv2.COLORMAP_VIRIDIS)
    light = np.abs(normalised(area_normals(vertices, skin.triangles)) @ direction)
    shaded = colours.reshape(-1, 3) * (0.4 + 0.4 * light[:, None]) + 50
    image = np.where(faces[..., None] < 0, 255, shaded[faces]).astype(np.uint8)

    for pixel, distance, miss in zip(*projected(fitted.points), fitted.misses, strict=True):
        x, y = pixel.round().astype(int).tolist()
        if 0 <= min(x, y) <= max(x, y) < _SIDE and distance < depth[y, x] + 4 * _FAR:
            colour = _RED if miss > _FAR * mesh.size else _BLACK
            cv2.circle(image, (x, y), 1, colour, -1, cv2.LINE_AA)
    for structure in mesh.structures.values():
        moved = embed(mesh, structure.vertices).apply(estimate.vertices)
        covered = rasterise(*projected(moved), structure.triangles, shape)[0] >= 0
        outlines = cv2.findContours(covered.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        cv2.drawContours(image, outlines[0], -1, _MAGENTA, 2, cv2.LINE_AA)
    return image
