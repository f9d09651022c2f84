"""A camera, an image, its depth and a mask, in the forms in which programs hold them."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike

from deform_estimator.core.arrays import Bools, Pixels
from deform_estimator.errors import CameraError
from deform_estimator.optics.alignment import resized_depth
from deform_estimator.optics.calibration import load_camera
from deform_estimator.optics.camera import Camera
from deform_estimator.optics.images import Depth, depth_in_metres


def given_camera(camera: Camera | str | Path | ArrayLike) -> Camera:
    """Take a Camera, a calibration file or a 3 x 3 matrix."""
    if isinstance(camera, str | Path):
        return load_camera(Path(camera).expanduser())
    return camera if isinstance(camera, Camera) else Camera(0, 0, np.asarray(camera))


def given_image(colour: ArrayLike) -> Pixels:
    """Return the image without its alpha, and a grey one without its axis of channels."""
    image = np.asarray(colour)
    if image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)) or not image.size:
        given = "None" if colour is None else f"of shape {image.shape}"
        raise CameraError(f"an image must be rows of grey, BGR or BGRA pixels, not {given}")
    if image.dtype != np.uint8:
        raise CameraError(f"an image must be 8-bit grey or BGR, not {image.dtype} {image.shape}")
    return np.ascontiguousarray(image[..., :3] if image.shape[2:] == (4,) else _plane(image))


def given_depth(readings: ArrayLike, image: Pixels) -> Depth:
    """Return the depth at the `image`'s size. 16-bit millimetres of that size stay as they are."""
    depth = _plane(np.asarray(readings))
    if depth.ndim != 2 or depth.dtype.kind not in "fiu" or not depth.size:
        raise CameraError(f"a depth image must be rows of numbers, not {depth.dtype} {depth.shape}")
    if depth.itemsize < 2:
        raise CameraError("8 bits are only a picture of depth: give 16-bit mm, or float metres")
    if depth.dtype == np.uint16 and depth.shape == image.shape[:2]:
        return depth  # only the part about the object is converted
    return resized_depth(depth_in_metres(depth), *image.shape[1::-1])


def given_mask(mask: ArrayLike, image: Pixels, name: str = "the mask") -> Bools:
    """Return which of the `image`'s pixels are not black in a mask of the same proportions.

    Floats are a network's logits if any is negative, and else its scores, which are seldom zero.
    """
    values = np.asarray(mask)
    if values.dtype.kind not in "buif" or not values.size:
        raise CameraError(f"{name} must be rows of numbers, not {values.dtype} {values.shape}")
    values = values[0] if values.ndim == 3 and len(values) == 1 else values
    values = values[..., :3].max(axis=2) if values.shape[2:] in ((1,), (3,), (4,)) else values
    if values.ndim != 2:
        raise CameraError(f"{name} has shape {values.shape}, which is not that of one image")
    if values.dtype.kind == "f" and (values := np.nan_to_num(values)).min() >= 0:
        values = values > values.max() / 2
    (rows, columns), (height, width) = values.shape, image.shape[:2]
    if abs(columns * height - rows * width) >= max(width, columns):
        raise CameraError(f"{name} has shape {values.shape}, but the image is {width} x {height}")
    marked = (values > 0).astype(np.uint8)
    return np.asarray(cv2.resize(marked, (width, height), None, 0, 0, cv2.INTER_NEAREST_EXACT) > 0)


def _plane(image: np.ndarray) -> np.ndarray:
    return image[..., 0] if image.shape[2:] == (1,) else image
