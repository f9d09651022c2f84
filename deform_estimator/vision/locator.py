"""Lifting sightings to 3D, with their deviations across and along the ray."""

from collections.abc import Sequence

import numpy as np

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.optics.camera import Camera
from deform_estimator.optics.images import Depth
from deform_estimator.vision.depth_check import DepthCheck
from deform_estimator.vision.depth_patch import patch_depths
from deform_estimator.vision.sighting import Sighting, centres
from deform_estimator.vision.tags.finder import TagSighting

DEPTH_ERROR = 0.0035  # of the distance: a stereo camera's error, which a patch does not average
DEPTH_ERROR_RANGE = (0.0001, 0.1)
_WIDTH_SIGMA = 0.6  # pixels; blur and exposure move both edges of a tag inward or outward
_TAG_SPREAD = 0.02  # a tag is printed off scale, and bends with the object
_DOT_SPREAD = 0.35  # a painted dot's size is only a guess
_PREDICTION_SPREAD = 0.05
_STAR = np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]])


class Locator:
    """Gives each marker the camera's depth, else a tag's weak depth from its size, else a ray."""

    def __init__(self, depth_error: float = DEPTH_ERROR) -> None:
        self._depth_error = depth_error
        self.check = DepthCheck()

    def locate(
        self,
        ids: Ints,
        sightings: Sequence[Sighting],
        sizes: Floats,
        predicted: Floats,
        camera: Camera,
        depth: Depth | None,
    ) -> tuple[Floats, Floats, Floats]:
        """Return positions (n, 3), and deviations (n,) across and along the ray, in metres.

        `sizes` (n,) and the `predicted` depths (n,) are NaN where unknown.
        """
        pixels, axes = centres(sightings), np.array([sighting.axes for sighting in sightings])
        star = camera.rays(pixels[:, None] + _STAR @ axes)
        lengths = np.linalg.norm(star, axis=2)
        rays, length, directions = star[:, 0], lengths[:, 0], star / lengths[..., None]
        # However a flat marker is tilted, one of its diameters is not foreshortened.
        spans = directions[:, 1:3] - directions[:, 3:]
        (aa, ab), (_, bb) = (spans @ spans.transpose(0, 2, 1)).transpose(1, 2, 0)
        angles = np.sqrt((aa + bb) / 2 + np.hypot((aa - bb) / 2, ab))
        from_size = sizes / angles / length
        widths = np.array([sighting.diameter for sighting in sightings])
        is_tag = np.array([isinstance(sighting, TagSighting) for sighting in sightings])
        spreads = np.hypot(np.where(is_tag, _TAG_SPREAD, _DOT_SPREAD), _WIDTH_SIGMA / widths)
        sized = np.isfinite(from_size) & (is_tag | ~(predicted > 0))

        measured = noise = np.full(len(ids), np.nan)
        if depth is not None:
            measured, noise = patch_depths(depth, pixels, axes, camera.focal)
            if camera.rectification is not None:
                measured = measured / (rays @ camera.rectification[2])
            guesses = np.where(sized, from_size, predicted)
            loose = np.where(sized, spreads, _PREDICTION_SPREAD)
            measured[~self.check.accept(ids, measured, angles, guesses, loose, sized)] = np.nan

        depths = np.where(sized, from_size * self.check.size_factor, predicted)
        depths = np.where(depths > 0, depths, 1.0)
        along = np.where(is_tag & sized, spreads * depths, np.inf)
        read = np.isfinite(measured)
        depths = np.where(read, measured, depths)
        along = np.where(read, np.hypot(noise, self._depth_error * depths), along)
        radians = np.sqrt((aa + bb) / 2) / widths * [sighting.sigma for sighting in sightings]
        return rays * depths[:, None], radians * depths * length, along * length
