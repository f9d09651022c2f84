"""Lifting sightings to 3D: the depth of each one's patch, if it agrees with the marker's size."""

from collections.abc import Sequence

import cv2
import numpy as np

from deform_estimator.core.arrays import Bools, Floats, Ints
from deform_estimator.optics.camera import Camera
from deform_estimator.optics.images import Depth, depth_in_metres
from deform_estimator.vision.sighting import Sighting, centres
from deform_estimator.vision.tags.finder import TagSighting

DEPTH_ERROR = 0.0035  # of the distance: a stereo camera's error, which a patch does not average
DEPTH_ERROR_RANGE = (0.0001, 0.1)
_WIDTH_SIGMA = 0.6  # pixels; blur and exposure move both edges of a tag inward or outward
_TAG_SPREAD = 0.02  # a tag is printed off scale, and bends with the object
_DOT_SPREAD = 0.35  # a painted dot's size is only a guess
_PREDICTION_SPREAD = 0.05
_STAR = np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]])

_JUMP = 0.025  # of the depth, between two frames
_MEMORY = 15  # frames after which a marker's last good reading no longer counts
_PERSISTENCE = 3  # frames for which all markers must disagree alike
_ALIKE = 0.3  # the log of the largest ratio between dots of one stated size
_WRONG_SIZE = np.log(1.12)
_WRONG_UNIT = np.log(3.0)

_SIDE = 9
_GRID = np.stack(np.meshgrid(*[np.linspace(-0.9, 0.9, _SIDE)] * 2), axis=2).reshape(-1, 2)
_CORE = np.abs(_GRID).max(axis=1) < 0.3
_INDEX = np.arange(_SIDE**2).reshape(_SIDE, _SIDE)
_PAIRS = np.array([[_INDEX.T[a:b].ravel(), _INDEX[a:b].ravel()] for a, b in ((0, -2), (2, None))])
_SIGNS = np.array([[1.0, -1.0], [-1.0, 1.0]])
_RIDGE = 1e-6 * np.eye(6)
_MIN_RADIUS = 4.0  # pixels
_MIN_VALID = 0.4  # of the patch; the black of a tag often gives no reading
_MAX_STRAY = 0.12  # of the readings; more means that an outline or a finger crosses the patch
_MAX_ROUGHNESS = 0.012  # of the depth
_MAX_SLOPE = 5.0  # 79 degrees from the image plane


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


class DepthCheck:
    """Rejects readings of a finger or the background, and names a wrong unit or marker size."""

    def __init__(self) -> None:
        self._last: dict[int, tuple[float, float, int]] = {}  # log depth, log size, frame
        self._frame = 0
        self._common: float | None = None  # the log of depth over depth from size
        self._disagreed = 0

    @property
    def size_factor(self) -> float:
        """The markers' true size over their stated one, as far as the depth image shows it."""
        wrong = self._common is not None and abs(self._common) < _WRONG_UNIT
        return float(np.exp(self._common or 0.0)) if wrong else 1.0

    @property
    def wrong_unit(self) -> bool:
        """Whether the depth image is in another unit than it claims."""
        return bool(abs(self._common or 0.0) >= _WRONG_UNIT)

    @property
    def notice(self) -> str:
        """What is wrong with the depth or the markers' size, if anything."""
        if not self._common:
            return ""
        if abs(self._common) < _WRONG_UNIT:
            return (
                f"by the depth image, the markers are {self.size_factor:.1f} times their stated "
                "size. Check the size of the print: a tag's is the side of its black square."
            )
        factor = float(f"{np.exp(self._common):.1g}")
        return (
            f"the depth image has the wrong scale: it reads about {factor:g} "
            "times the distance that the markers' size gives, so it is ignored. Set the camera's "
            "depth unit to 1 mm for 16UC1 or 1 m for 32FC1, and check the markers' size."
        )

    def accept(
        self,
        ids: Ints,
        depths: Floats,
        angles: Floats,
        guesses: Floats,
        spreads: Floats,
        sized: Bools,
    ) -> Bools:
        """Say which `depths` (n,) to use, for markers that span `angles` (n,).

        `guesses` (n,) are depths from elsewhere, or NaN, with relative deviations `spreads` (n,).
        Those that are `sized` come from the marker's stated size.
        """
        self._frame += 1
        ratios = np.log(depths / guesses)
        known = np.isfinite(ratios)
        if known.any():
            best = known & (spreads < 2 * spreads[known].min())
            self._learn(ratios[best], spreads[best], bool(sized[best].all()))
        if self.wrong_unit:
            return np.zeros(len(ids), dtype=bool)
        misfit = np.abs(ratios - sized * (self._common or 0.0))
        good: Bools = np.isfinite(depths) & ~(misfit > 4 * spreads)
        vague = good & (spreads > _ALIKE)
        if vague.sum() >= 3:  # whatever their size, dots are painted much alike
            good &= ~(vague & (np.abs(ratios - np.median(ratios[vague])) > _ALIKE))
        logs, sizes = np.log(depths).tolist(), np.log(depths * angles).tolist()
        for i in np.flatnonzero(good).tolist():
            log, size, frame = self._last.get(int(ids[i]), (logs[i], sizes[i], 0))
            # A marker that really comes nearer also grows.
            jumped = abs(logs[i] - log) > _JUMP and abs(sizes[i] - size) > _JUMP
            if jumped and self._frame - frame <= _MEMORY:
                good[i] = False
            else:
                self._last[int(ids[i])] = logs[i], sizes[i], self._frame
        return good

    def _learn(self, ratios: Floats, spreads: Floats, sized: bool) -> None:
        middle = len(ratios) // 2
        common = float(np.sort(ratios)[middle])
        agreed = (np.abs(ratios - common) < 2 * spreads).sum() >= max(3, 0.75 * len(ratios))
        limit = max(_WRONG_SIZE, 2 * np.sort(spreads)[middle]) if agreed and sized else _WRONG_UNIT
        common = common if abs(common) > limit else 0.0
        differs = abs(common - (self._common or 0.0)) > _WRONG_SIZE / 2
        self._disagreed = self._disagreed + 1 if differs else 0
        if self._common is None or self._disagreed >= _PERSISTENCE:
            self._common, self._disagreed = common, 0
            self._last.clear()


def patch_depths(depth: Depth, pixels: Floats, axes: Floats, focal: float) -> tuple[Floats, Floats]:
    """Return the depths (n,) at `pixels` (n, 2) and their random errors (n,), in metres.

    `depth` is in metres, or uint16 millimetres. `axes` (n, 2, 2) span each patch.
    A patch that is not one smooth surface gives NaN.
    """
    radii = np.hypot(axes[..., 0], axes[..., 1])
    axes = axes * np.maximum(_MIN_RADIUS / radii, 1)[..., None]
    places = np.rint(pixels[..., None] + axes.transpose(0, 2, 1) @ _GRID.T)
    x, y = places.astype(np.float32).transpose(1, 0, 2)
    values = cv2.remap(depth, x, y, cv2.INTER_NEAREST)  # zero outside the image
    values = (depth_in_metres(values) if depth.dtype == np.uint16 else values).astype(float)
    valid = (values > 0) & (values < np.inf)
    values[~valid] = np.nan

    # A plane from medians starts the fit, since a second surface cannot tilt it.
    slopes = _median(values[:, _PAIRS[1]] - values[:, _PAIRS[0]]) / (_GRID[2, 0] - _GRID[0, 0])
    level = values - slopes @ _GRID.T
    middle = _median(level)
    errors = np.abs(level - middle[:, None])
    kept = errors <= (5 * _median(errors) + 0.004 * middle)[:, None]

    terms = np.ones((len(values), 6, len(_GRID)))
    terms[:, 1:3] = _inverse_transposed(axes) @ (places - pixels[..., None])
    terms[:, 3:5] = terms[:, 1:3] ** 2
    terms[:, 5] = terms[:, 1] * terms[:, 2]
    weighted, terms = terms * kept[:, None], terms.transpose(0, 2, 1)
    covariance = np.linalg.inv(weighted @ terms + _RIDGE)
    offsets = np.where(kept, values - middle[:, None], 0)[..., None]
    fit = covariance @ (weighted @ offsets)
    residuals = (offsets - terms @ fit)[..., 0] * kept
    count = kept.sum(axis=1)
    roughness = np.sqrt((residuals**2).sum(axis=1) / np.maximum(count - 6, 1))
    depths = middle + fit[:, 0, 0]

    # Stereo cameras smooth their noise, so that neighbours are not independent readings.
    rows = residuals.reshape(-1, _SIDE, _SIDE)
    alike = (rows[:, 1:] * rows[:, :-1]).sum(axis=(1, 2)) / ((rows**2).sum(axis=(1, 2)) + 1e-18)
    alike = np.minimum(np.maximum(1.5 * (alike + 0.05), 0), 0.8)
    sigmas = roughness * np.sqrt(covariance[:, 0, 0]) * (1 + alike) / (1 - alike)
    steepness = np.abs(fit[:, 1:3, 0]) / np.maximum(radii, _MIN_RADIUS) * focal
    good = (count >= _MIN_VALID * len(_GRID)) & (count >= (1 - _MAX_STRAY) * valid.sum(axis=1))
    good &= (covariance[:, 0, 0] < 0.5) & (2 * (valid & ~kept)[:, _CORE].sum(axis=1) < _CORE.sum())
    good &= (roughness < _MAX_ROUGHNESS * depths) & (steepness.max(axis=1) < _MAX_SLOPE * depths)
    return np.where(good, depths, np.nan), sigmas


def _inverse_transposed(matrices: Floats) -> Floats:
    """Of matrices (n, 2, 2), at a fraction of LAPACK's overhead."""
    cofactors = matrices[:, ::-1, ::-1] * _SIGNS
    return np.asarray(cofactors / (matrices * cofactors)[:, :1].sum(axis=2, keepdims=True))


def _median(values: Floats) -> Floats:
    """Return the median along the last axis without its NaNs; np.nanmedian is 20 times slower."""
    rows = np.sort(values.reshape(-1, values.shape[-1]))
    middle = np.isfinite(rows).sum(axis=1) // 2
    return np.asarray(rows[np.arange(len(rows)), middle].reshape(values.shape[:-1]))
