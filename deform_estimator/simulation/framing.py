"""Where the mock camera stands."""

import cv2
import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.mesh import normalised
from deform_estimator.core.pose import Pose
from deform_estimator.optics.camera import Camera
from deform_estimator.simulation.settings import StreamSettings

_FOCAL_PER_WIDTH = 0.96  # 55 degrees across, as a RealSense D435's colour camera at 640 x 480
_FILL = 0.93
_UPRIGHT_BONUS = 0.8


def mock_camera(settings: StreamSettings) -> Camera:
    """Return the camera that takes the stream's images."""
    width, height, barrel = settings.width, settings.height, settings.distortion
    focal = _FOCAL_PER_WIDTH * max(width, height * 4 / 3)
    matrix = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
    return Camera(width, height, matrix, (-barrel, barrel / 4, 0.0, 0.0, 0.0))


def frame_points(
    camera: Camera, points: Floats, view: Floats, up: Floats, upright: bool = False
) -> Pose:
    """Return the nearest `camera_from_object` that looks along `view` and shows `points` (n, 3).

    The image's top is towards `up` (3,), unless another axis gives a much closer view and the
    image need not be `upright`.
    """
    forward = normalised(view)
    slopes = _FILL * np.array([camera.width, camera.height]) / 2 / camera.matrix[0, 0]
    choices = []
    for top, weight in [
        (up, 0.0 if upright else _UPRIGHT_BONUS),
        *((axis, 1.0) for axis in np.eye(3)[::-1]),
    ]:
        right = np.cross(forward, normalised(top))
        if np.linalg.norm(right) < 0.1:
            continue
        right = normalised(right)
        rotation = np.array([right, np.cross(forward, right), forward])
        turned = points @ rotation.T
        high = (turned[:, :2] - slopes * turned[:, 2:]).max(axis=0)
        low = (turned[:, :2] + slopes * turned[:, 2:]).min(axis=0)
        back = max(((high - low) / 2 / slopes).max(), np.ptp(turned[:, 2]) - turned[:, 2].min())
        pose = Pose(rotation, np.append(-(high + low) / 2, back))
        choices.append((weight * (back + turned[:, 2].mean()), pose))
    return min(choices, key=lambda choice: choice[0])[1]


def swing(angle: float, distance: float, time: float) -> Pose:
    """Return `camera_from_home` for a camera that swings by `angle` about a point ahead of it."""
    waves = np.sin(2 * np.pi * time / np.array([7.3, 5.1, 9.7, 6.1]))
    rotation = cv2.Rodrigues(angle * waves[:3] * [0.7, 1.0, 0.4])[0]
    pivot = np.array([0.0, 0.0, distance])
    return Pose(rotation, pivot * (1 + angle * (0.7 + 0.3 * waves[3])) - rotation @ pivot)
