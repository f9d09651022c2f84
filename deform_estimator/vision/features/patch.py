"""One natural feature's appearance, and its alignment with a later image.

Every image is compared with the first appearance, never the previous one, so nothing drifts.
"""

import cv2
import numpy as np

from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.errors import CameraError
from deform_estimator.vision.sampling import sample
from deform_estimator.vision.sighting import Sighting

RADIUS = 10  # pixels
_SIDE = 2 * RADIUS + 1
_GRID = np.stack(np.meshgrid(*[np.arange(-RADIUS, RADIUS + 1.0)] * 2), axis=2)
_FLAT = _GRID.reshape(-1, 2)
_WEIGHTS = np.exp(-(_FLAT**2).sum(axis=1) / (2 * (0.7 * RADIUS) ** 2))
_LIGHT = np.column_stack([np.ones(len(_FLAT)), _FLAT / RADIUS]) * _WEIGHTS[:, None]
_LIGHT = np.linalg.qr(_LIGHT)[0]  # brightness and its slopes, which shading changes
_MIN_CORNERNESS = 0.5  # grey levels a pixel, in the weakest direction
_MIN_SCORE = 0.88
_MAX_LOCAL_ERROR = 0.6  # of the patch's contrast, in any one part of it
_STIFFNESS = 0.02  # a bare corner looks the same at any scale, so the shape needs a prior
_PIXEL_SIGMA = 0.15


def smooth(grey: Pixels) -> Pixels:
    """Return the image that patches are taken from and aligned with."""
    return np.asarray(cv2.GaussianBlur(grey, (5, 5), 0.8))


class FeaturePatch:
    """The look of the smoothed image about `pixel` (2,)."""

    def __init__(self, image: Pixels, pixel: Floats, name: str) -> None:
        if not ((pixel >= RADIUS) & (pixel < np.array(image.shape[::-1]) - RADIUS)).all():
            raise CameraError(f"feature {name} must be at least {RADIUS} pixels inside the image")
        self.template = sample(image, pixel + _GRID)
        gy, gx = (gradient.ravel() for gradient in np.gradient(self.template))
        weakest = np.linalg.eigvalsh(np.cov([gx * _WEIGHTS, gy * _WEIGHTS]))[0]
        if weakest < _MIN_CORNERNESS**2 * np.mean(_WEIGHTS**2):
            raise CameraError(f"feature {name} is on a plain area or edge; pick a corner or a spot")
        self._look, contrast = _normalised(self.template)
        x, y = _FLAT.T / RADIUS
        motion = np.column_stack([gx, gy, gx * x, gy * x, gx * y, gy * y]) * _WEIGHTS[:, None]
        motion -= _LIGHT @ (_LIGHT.T @ motion)
        motion = (motion - np.outer(self._look, self._look @ motion)) / contrast
        curvature = motion.T @ motion
        self._prior = _STIFFNESS * np.trace(curvature[2:, 2:]) / 4
        self._inverse = np.linalg.inv(curvature + self._prior * np.diag([0, 0, 1, 1, 1, 1]))
        self._descent = motion.T
        self._looseness = float(np.sqrt(np.trace(self._inverse[:2, :2]) / 2))

    def scores(self, image: Pixels, pixel: Floats, shape: Floats, reach: int) -> Floats:
        """Return the correlation at `pixel + (column - reach, row - reach) @ shape`."""
        half = reach + RADIUS
        warp = np.column_stack([shape.T, pixel - half * shape.sum(axis=0)])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        size = (2 * half + 1,) * 2
        area = cv2.warpAffine(image, warp, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        return np.asarray(
            cv2.matchTemplate(area.astype(np.float32), self.template, cv2.TM_CCOEFF_NORMED)
        )

    def align(self, image: Pixels, pixel: Floats, shape: Floats) -> tuple[Sighting, float] | None:
        """Refine a place and a `shape` (2, 2), whose rows are the patch's axes in the image.

        Return the sighting and its correlation, or None if the patch is not there whole.
        """
        changed = np.zeros(6)
        for _ in range(12):
            look, _ = _normalised(sample(image, pixel + _GRID @ shape))
            step = -self._inverse @ (self._descent @ look + self._prior * changed)
            changed[2:] += step[2:]
            pixel = pixel + step[:2] @ shape
            shape = shape + step[2:].reshape(2, 2) / RADIUS @ shape
            if np.abs(step).max() < 0.03:
                break
        score = float(look @ self._look)
        errors = ((look - self._look) ** 2).reshape(3, _SIDE // 3, 3, -1).sum(axis=(1, 3))
        scales = np.linalg.svd(shape, compute_uv=False)
        if score < _MIN_SCORE or 9 * errors.max() > _MAX_LOCAL_ERROR**2:
            return None
        if not (0.35 < scales[1] <= scales[0] < min(2.5, 2.2 * scales[1])):
            return None
        # The misfit is smooth, so it counts as about 25 independent values.
        sigma = np.hypot(_PIXEL_SIGMA, self._looseness * np.sqrt(errors.sum() / 25))
        return Sighting(pixel, shape * RADIUS / 2, float(sigma)), score


def _normalised(values: Floats) -> tuple[Floats, float]:
    weighted = values.ravel() * _WEIGHTS
    weighted -= _LIGHT @ (_LIGHT.T @ weighted)
    contrast = float(np.sqrt(weighted @ weighted)) + 1e-6
    return weighted / contrast, contrast
