"""One file of colour, of depth or of a mask. Its size is checked before it is unpacked."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError

from deform_estimator.core.arrays import Bools, Floats, Pixels
from deform_estimator.errors import CameraError, FileError
from deform_estimator.optics.camera import Camera
from deform_estimator.optics.given import given_mask
from deform_estimator.optics.images import MAX_SIDE, check_image_size, depth_in_metres

IMAGES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}
ARRAYS = {".npy", ".npz"}

# Pillow reads only the headers. Files are read in a thread, where `catch_warnings` is not safe.
warnings.filterwarnings("ignore", module=r"PIL\.(Image$|\w+ImagePlugin)")


def read_colour(path: Path, camera: Camera | None = None) -> Pixels:
    """Read a photograph as the sensor took it, or upright if it was calibrated so."""
    image: Pixels = _decode(path, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    return _decode(path, cv2.IMREAD_COLOR) if is_on_its_side(camera, *image.shape[1::-1]) else image


def read_depth(path: Path, unit: float | None) -> Floats:
    """Read metres (h, w), NaN where there is no reading. `unit` is as for `depth_in_metres`."""
    image = _values(path)
    if image.ndim == 3 and np.array_equal(image[..., 0], image[..., 1], equal_nan=True):
        image = image[..., 0]  # renderers repeat it in each channel
    if image.dtype.kind not in "uif" or image.itemsize < 2 or image.ndim != 2:
        raise CameraError(
            f"{path} is not depth, or only a picture of it: "
            "use one channel of 16-bit mm, or of float metres"
        )
    return depth_in_metres(image.clip(0) if image.dtype.kind == "i" else image, unit)


def read_mask(path: Path, image: Pixels) -> Bools:
    """Read which of the `image`'s pixels are not black in a mask of the same proportions."""
    values = _values(path)
    if path.suffix.lower() in (".jpg", ".jpeg"):  # which leaves faint ripples around each edge
        values = values.astype(np.float32)
    return given_mask(values, image, str(path))


def holds_depth(path: Path) -> bool:
    """Whether a file has more than 8 bits in its one channel, as far as its header says."""
    return path.suffix.lower() in ARRAYS or _header(path)[0].startswith(("I", "F"))


def is_on_its_side(camera: Camera | None, width: int, height: int) -> bool:
    """Whether an image of this size has the calibration's size only when it is turned."""
    return (
        camera is not None and width != height and (height, width) == (camera.width, camera.height)
    )


def check_size(path: Path, width: int, height: int) -> None:
    """Refuse a file whose images are past the limit."""
    try:
        check_image_size(width, height)
    except CameraError as error:
        raise CameraError(f"{path}: {error}") from None


def _values(path: Path) -> Any:
    if path.suffix.lower() not in ARRAYS:
        return _decode(path, cv2.IMREAD_UNCHANGED)
    try:
        with _array_file(path) as file:
            version = np.lib.format.read_magic(file)
            header = getattr(np.lib.format, f"read_array_header_{min(version[0], 2)}_0")
            shape, _, kind = header(file)
            sides = [side for side in shape if side != 1]
            if len(sides) < 2 or sides[2:] not in ([], [3], [4]) or kind.kind not in "buif":
                raise FileError(f"{path} holds {kind.name} of shape {shape}, which is no image")
            check_size(path, sides[1], sides[0])
            file.seek(0)
            return np.lib.format.read_array(file, allow_pickle=False).squeeze()
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise FileError(f"{path} is not a NumPy array, or is cut short") from error


@contextmanager
def _array_file(path: Path) -> Iterator[IO[bytes]]:
    if path.suffix.lower() == ".npy":
        with path.open("rb") as file:
            yield file
        return
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        names = [name for name in names if name.lower() == "depth.npy"] or names
        if len(names) != 1:
            raise FileError(f"{path} holds {len(names)} arrays, and none is called depth")
        with archive.open(names[0]) as member:
            yield member


def _header(path: Path) -> tuple[str, tuple[int, int] | None]:
    """Return an image's mode and size. Pillow knows no TIFF of doubles, which OpenCV reads."""
    try:
        with Image.open(path) as image:
            return image.mode, image.size
    except Image.DecompressionBombError:
        raise CameraError(f"{path} is too large: a side may be up to {MAX_SIDE} pixels") from None
    except (UnidentifiedImageError, ValueError):
        return "F" if path.suffix.lower() in (".tif", ".tiff") else "", None
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror or 'it is cut short'}") from error


def _decode(path: Path, flags: int) -> Any:
    if size := _header(path)[1]:
        check_size(path, *size)
    try:
        image = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    except cv2.error:  # an empty file
        image = None
    if image is None:
        raise FileError(
            f"{path} is not an image that OpenCV can decode; if it opens, save it as PNG"
        )
    check_size(path, *image.shape[1::-1])
    return image
