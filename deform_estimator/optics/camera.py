"""The camera model. Pixel centres are at whole numbers; z points forward and y down."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deform_estimator.core.arrays import Floats
from deform_estimator.errors import CameraError

# The names that other tools give to CameraInfo's models. realsense-ros maps the SDK's likewise.
_MODELS = {
    **dict.fromkeys(("", "none", "radtan", "radial-tangential", "brown conrady"), "plumb_bob"),
    **dict.fromkeys(("modified brown conrady", "inverse brown conrady"), "plumb_bob"),
    **dict.fromkeys(("fisheye", "equi", "kannala brandt4"), "equidistant"),
}
_USB_CAM_SAMPLE = (438.783367, 437.302876, 305.593336, 243.738352)  # fx, fy, cx, cy
SAMPLE_CALIBRATION = (
    "this is the sample calibration that usb_cam ships, which is of another lens. Calibrate your "
    "camera with camera_calibration, and set usb_cam's camera_info_url to the result"
)

_COEFFICIENTS = {"plumb_bob": 12, "rational_polynomial": 12, "equidistant": 4}  # at most
_STEPS = 30
_TOLERANCE = 1e-9
_NUDGE = 1e-7


@dataclass(frozen=True, eq=False)
class Camera:
    """A pinhole `matrix` (3, 3) behind a lens. A size of 0 x 0 means that none was stated.

    `rectification` (3, 3) turns the optical frame into that of a rectified image. If the image
    `is_cropped` from a larger one, its principal point may lie anywhere.
    """

    width: int
    height: int
    matrix: Floats
    distortion: tuple[float, ...] = ()
    model: str = "plumb_bob"
    rectification: Floats | None = None
    is_cropped: bool = False

    def __post_init__(self) -> None:
        matrix = _numbers(self.matrix, (3, 3), "the camera matrix")
        if not matrix.any():
            raise CameraError("the camera matrix K is all zero: the camera is not calibrated")
        if is_transposed(matrix):
            raise CameraError(
                "the camera matrix K is transposed: its principal point stands in the last row. "
                "Give it by rows, as fx 0 cx, 0 fy cy, 0 0 1"
            )
        if matrix[0, 0] <= 0 or matrix[1, 1] <= 0:
            raise CameraError("the camera matrix K has a focal length that is not positive")
        if matrix[2, :2].any():
            raise CameraError("the last row of the camera matrix K must be 0 0 1")
        if self.model not in _COEFFICIENTS:
            known = ", ".join(_COEFFICIENTS)
            raise CameraError(f"unknown distortion model {self.model!r}; use {known}")
        distortion = _numbers(self.distortion, (-1,), "the distortion")
        if distortion[_COEFFICIENTS[self.model] :].any():
            raise CameraError(
                f"{self.model} takes at most {_COEFFICIENTS[self.model]} distortion coefficients, "
                f"not {len(distortion)}"
            )
        object.__setattr__(self, "matrix", matrix)
        object.__setattr__(self, "distortion", tuple(distortion[:12].tolist()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Camera) and self._values == other._values

    def __hash__(self) -> int:
        return hash(self._values)

    @cached_property
    def _values(self) -> tuple[Any, ...]:
        """Drivers send their calibration with every image, so tables are kept by its values."""
        arrays = np.append(self.matrix, () if self.rectification is None else self.rectification)
        size = self.width, self.height, self.is_cropped
        return size, arrays.tobytes(), self.distortion, self.model

    @cached_property
    def focal(self) -> float:
        """The mean focal length in pixels."""
        return float(self.matrix[0, 0] + self.matrix[1, 1]) / 2

    @cached_property
    def has_lens(self) -> bool:
        """Whether straight lines are bent."""
        return self.model == "equidistant" or any(self.distortion)

    def project(self, points: Floats) -> Floats:
        """Return the pixels (..., 2) of points (..., 3); NaN for those not in front."""
        turn = self.rectification
        points = np.asarray(points) if turn is None else points @ turn.T
        flat: Floats = points[..., :2] / np.where(points[..., 2:] > 0, points[..., 2:], np.nan)
        if self.has_lens:
            flat = _distort(flat, self.distortion, self.model)
        pixels: Floats = flat * self.matrix.diagonal()[:2] + self.matrix[:2, 2]
        return pixels

    def rays(self, pixels: Floats) -> Floats:
        """Return the points (..., 3) at z = 1 that are seen at `pixels` (..., 2)."""
        flat = (np.asarray(pixels, dtype=float) - self.matrix[:2, 2]) / self.matrix.diagonal()[:2]
        if self.has_lens:
            flat = _undistort(flat.reshape(-1, 2), self.distortion, self.model).reshape(flat.shape)
        rays = np.ones((*flat.shape[:-1], 3))
        rays[..., :2] = flat
        if self.rectification is not None:
            rays = rays @ self.rectification
            rays /= rays[..., 2:]
        return rays

    @cached_property
    def is_sample(self) -> bool:
        """Whether this is the calibration that usb_cam's launch file loads for every camera."""
        return np.allclose(self.matrix[[0, 1, 0, 1], [0, 1, 2, 2]], _USB_CAM_SAMPLE, 0, 1e-3)

    def shares_pixels(self, other: "Camera") -> bool:
        """Whether both see the same ray at each pixel, to a quarter of one."""
        if (self.width, self.height) != (other.width, other.height):
            return False
        pixels = np.indices((5, 5)).reshape(2, -1).T / 4 * [self.width, self.height]
        return not (self.focal * np.abs(self.rays(pixels) - other.rays(pixels)) > 0.25).any()

    def sized(self, width: int, height: int) -> "Camera":
        """Return this camera for images of this size, which its calibration may have left open."""
        self.check_size(width, height)
        return replace(self, width=width, height=height)

    def check_size(self, width: int, height: int) -> None:
        """Refuse an image of another size than the calibration's."""
        if self.width and (width, height) != (self.width, self.height):
            raise CameraError(
                f"the calibration (CameraInfo) is for another image size: {self.width} x "
                f"{self.height}, but the image is {width} x {height}. Calibrate at this size."
            )


def is_transposed(matrix: Floats) -> bool:
    """Whether a K (3, 3) is written by columns, as Open3D, ARKit and MATLAB have it."""
    return bool(matrix[2, :2].any() and not matrix[:2, 2].any())


def camera_from_info(
    width: int,
    height: int,
    k: ArrayLike,
    d: ArrayLike = (),
    model: str = "plumb_bob",
    r: ArrayLike | None = None,
    p: ArrayLike | None = None,
    rectified: bool = False,
    binning: ArrayLike = (0, 0),
    roi: ArrayLike = (0, 0, 0, 0),
) -> Camera:
    """Return the camera of a CameraInfo's fields, for its raw or its `rectified` images.

    The images are the region `roi` (x, y, width, height) of the calibrated size, reduced by
    `binning` (x, y). Zeros mean the whole, and no binning. K and P follow as in image_geometry.
    """
    distortion = tuple(_numbers(d, (-1,), "the distortion").tolist())
    model = _MODELS.get(str(model).lower(), str(model).lower())
    bins = _numbers(binning, (2,), "the binning").clip(1)
    corner, size = _numbers(roi, (2, 2), "the region of interest")
    cropped = bool(size.all() and size.tolist() != [int(width), int(height)])
    width, height = (
        ((size if size.all() else [int(width), int(height)]) // bins).astype(int).tolist()
    )
    image_from_sensor = np.diag([*1 / bins, 1.0])
    image_from_sensor[:2, 2] = -corner / bins
    matrix = image_from_sensor @ _numbers(k, (3, 3), "K")
    raw = Camera(width, height, matrix, distortion, model, is_cropped=cropped)
    if not rectified:
        return raw
    projection = np.zeros((3, 4)) if p is None else _numbers(p, (3, 4), "P")
    rotation = np.zeros((3, 3)) if r is None else _numbers(r, (3, 3), "R")
    turned = rotation.any() and not np.array_equal(rotation, np.eye(3))
    if turned and not np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-2):
        raise CameraError("the rectification matrix R is not a rotation")
    matrix = image_from_sensor @ projection[:, :3] if projection.any() else raw.matrix
    turn = rotation if turned else None  # which moves the view as cropping does
    return Camera(width, height, matrix, rectification=turn, is_cropped=bool(cropped or turned))


def camera_from_message(
    info: Any, rectified: bool = False, image_size: tuple[int, int] | None = None
) -> Camera:
    """Return the camera of a driver's CameraInfo, of ROS 1 or 2. usb_cam's sample is refused.

    Some drivers state a binning or a region although the camera was calibrated with it. Their
    images, of `image_size` (width, height), have the calibrated size, and are taken as they are.
    """
    k, d, r, p = (getattr(info, name if hasattr(info, "k") else name.upper()) for name in "kdrp")
    fields = info.width, info.height, k, d, info.distortion_model, r, p
    if camera_from_info(*fields).is_sample:
        raise CameraError(f"the CameraInfo is refused: {SAMPLE_CALIBRATION}")
    if image_size == (info.width, info.height):
        return camera_from_info(*fields, rectified)
    roi = info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height
    return camera_from_info(*fields, rectified, (info.binning_x, info.binning_y), roi)


def is_rectified(topic: str) -> bool:
    """Whether a topic is named as image_proc names its output: image_rect, image_rect_color.

    RealSense's `image_rect_raw` is not: the D405's colour has that name, and keeps its lens.
    """
    return any("image_rect" in part and "image_rect_raw" not in part for part in topic.split("/"))


def _numbers(values: ArrayLike, shape: tuple[int, ...], name: str) -> Floats:
    try:
        numbers = np.array(values, dtype=float).reshape(shape)
    except (TypeError, ValueError):
        size = " x ".join(map(str, shape)) if len(shape) > 1 else "a list of"
        raise CameraError(f"{name} must be {size} numbers") from None
    if not np.isfinite(numbers).all():
        raise CameraError(f"{name} holds a number that is not finite")
    return numbers


def _distort(ideal: Floats, coefficients: Sequence[float], model: str) -> Floats:
    """Return where the lens puts the points `ideal` (..., 2) of the plane z = 1."""
    k = [*coefficients, *[0.0] * (12 - len(coefficients))]
    x, y = ideal[..., 0], ideal[..., 1]
    r2 = x * x + y * y
    if model == "equidistant":
        radius = np.sqrt(r2) + 1e-300
        angle = np.arctan(radius)
        a2 = angle * angle
        gain = angle / radius * (1 + a2 * (k[0] + a2 * (k[1] + a2 * (k[2] + a2 * k[3]))))
        return np.asarray(ideal * gain[..., None])
    gain = 1 + r2 * (k[0] + r2 * (k[1] + r2 * k[4]))
    if any(k[5:8]):
        gain = gain / (1 + r2 * (k[5] + r2 * (k[6] + r2 * k[7])))
    gain = gain + 2 * (k[2] * y + k[3] * x)
    bent = np.empty(ideal.shape)
    bent[..., 0] = x * gain + r2 * (k[3] + k[8] + k[9] * r2)
    bent[..., 1] = y * gain + r2 * (k[2] + k[10] + k[11] * r2)
    return bent


def _undistort(bent: Floats, coefficients: Sequence[float], model: str) -> Floats:
    """Invert `_distort` for points (n, 2) by Newton's method; NaN where no ray reaches.

    OpenCV's fixed-point iteration is pixels off in the corners of a wide lens.
    """
    ideal = np.array(bent, dtype=float)
    nudges = _NUDGE * np.array([[[0.0, 0.0]], [[1.0, 0.0]], [[0.0, 1.0]]])
    open_ = np.flatnonzero(np.isfinite(ideal).all(axis=1))
    with np.errstate(all="ignore"):
        for _ in range(_STEPS):
            here, right, down = _distort(ideal[open_] + nudges, coefficients, model)
            (ex, ey), (a, c), (b, d) = (bent[open_] - here).T, (right - here).T, (down - here).T
            determinant = a * d - b * c
            step = np.array([d * ex - b * ey, a * ey - c * ex]) * (_NUDGE / determinant)
            ideal[open_] += step.T
            # Past a fold of the polynomial, the solution is not a ray of the real lens.
            ideal[open_[(determinant <= 0) | (a + d <= 0)]] = np.nan
            open_ = open_[np.abs(ex) + np.abs(ey) > _TOLERANCE]
            if not len(open_):
                break
    ideal[open_] = np.nan
    return ideal
