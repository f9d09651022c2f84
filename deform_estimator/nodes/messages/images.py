"""Image and CameraInfo messages to and from the package's types."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header

from deform_estimator.core.arrays import Pixels
from deform_estimator.nodes.messages.conversions import byte_array
from deform_estimator.optics import images
from deform_estimator.optics.camera import Camera

ImageMessage: TypeAlias = Image | CompressedImage


def image_message(header: Header, pixels: NDArray[Any]) -> Image:
    """Return the message of BGR pixels (h, w, 3), or of a uint16 depth (h, w) in millimetres."""
    return Image(
        header=header,
        height=pixels.shape[0],
        width=pixels.shape[1],
        encoding="bgr8" if pixels.ndim == 3 else "16UC1",
        step=pixels[0].nbytes,
        data=byte_array(pixels),
    )


def read_colour(message: ImageMessage) -> Pixels:
    """Return BGR or grey pixels."""
    if isinstance(message, CompressedImage):
        return images.decode_compressed_colour(message.format, message.data)
    return images.decode_colour(*_layout(message))


def read_depth(message: ImageMessage, unit: float | None = None) -> images.Depth:
    """Return the depth as `Tracker.track` takes it. `unit` is the metres in one count."""
    if isinstance(message, CompressedImage):
        return images.decode_compressed_depth(message.format, message.data, unit=unit)
    raw = images.decode_depth(*_layout(message))
    # Millimetres are kept, since a tracker reads only a few of them.
    return raw if raw.dtype == np.uint16 and unit is None else images.depth_in_metres(raw, unit)


def _layout(image: Image) -> tuple[str, int, int, int, Any, bool]:
    big_endian = bool(image.is_bigendian)
    return image.encoding, image.height, image.width, image.step, image.data, big_endian


def info_message(header: Header, camera: Camera) -> CameraInfo:
    """Return the calibration of a camera's raw images."""
    return CameraInfo(
        header=header,
        width=camera.width,
        height=camera.height,
        distortion_model=camera.model,
        d=[float(term) for term in camera.distortion] or [0.0] * 5,
        k=np.ravel(camera.matrix).astype(float),
        r=np.eye(3).ravel(),
        p=np.column_stack([camera.matrix, np.zeros(3)]).ravel(),
    )
