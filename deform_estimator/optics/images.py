"""The fields of sensor_msgs images, to arrays. Depth units are handled here and nowhere else."""

import re
import struct
import zlib
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.errors import CameraError

Depth = NDArray[Any]
"""A depth image (height, width): floating-point metres, or whole millimetres."""

ZSTD = b"\x28\xb5\x2f\xfd"  # how data that Zstandard packed starts
MAX_SIDE = 8192
MAX_DEPTH = 100.0  # metres; a scene beyond this is in another unit

# Each encoding's type, channels and conversion. OpenCV names a Bayer tile from its second row.
_COLOURS: dict[str, tuple[str, int, int | None]] = {
    "bgr8": ("u1", 3, None),
    "8uc3": ("u1", 3, None),
    "mono8": ("u1", 1, None),
    "8uc1": ("u1", 1, None),
    "mono16": ("u2", 1, None),
    "rgb8": ("u1", 3, cv2.COLOR_RGB2BGR),
    "rgba8": ("u1", 4, cv2.COLOR_RGBA2BGR),
    "bgra8": ("u1", 4, cv2.COLOR_BGRA2BGR),
    "yuyv": ("u1", 2, cv2.COLOR_YUV2BGR_YUY2),
    "yuv422_yuy2": ("u1", 2, cv2.COLOR_YUV2BGR_YUY2),
    "uyvy": ("u1", 2, cv2.COLOR_YUV2BGR_UYVY),
    "yuv422": ("u1", 2, cv2.COLOR_YUV2BGR_UYVY),
    "bayer_rggb8": ("u1", 1, cv2.COLOR_BayerBG2BGR),
    "bayer_bggr8": ("u1", 1, cv2.COLOR_BayerRG2BGR),
    "bayer_gbrg8": ("u1", 1, cv2.COLOR_BayerGR2BGR),
    "bayer_grbg8": ("u1", 1, cv2.COLOR_BayerGB2BGR),
}
_DEPTHS = {"16uc1": "u2", "mono16": "u2", "32fc1": "f4", "64fc1": "f8"}
_PNG = b"\x89PNG\r\n\x1a\n"
_JPEG = b"\xff\xd8"
_DEPTH_HEADER = struct.Struct("<iff")  # compressed_depth_image_transport's ConfigHeader
_ZSTD_HEADER = struct.Struct("<II?II")  # height, width, byte order, step, the encoding's length


def decode_colour(
    encoding: str, height: int, width: int, step: int, data: Any, big_endian: bool = False
) -> Pixels:
    """Return an Image as BGR (height, width, 3), or as grey (height, width)."""
    if encoding.lower() not in _COLOURS:
        raise CameraError(f"unknown colour encoding {encoding!r}; use {', '.join(_COLOURS)}")
    kind, channels, conversion = _COLOURS[encoding.lower()]
    image = _rows(kind, channels, height, width, step, data, big_endian)
    if channels == 2 and width % 2:
        raise CameraError(f"a {encoding} image must have an even width, not {width}")
    if kind == "u2":  # sensors fill 10, 12 or 16 of the bits
        image = (image >> max(int(image.max()).bit_length() - 8, 0)).astype(np.uint8)
    return np.asarray(image if conversion is None else cv2.cvtColor(image, conversion))


def decode_depth(
    encoding: str, height: int, width: int, step: int, data: Any, big_endian: bool = False
) -> Depth:
    """Return a depth Image's readings (height, width), for `depth_in_metres`."""
    if encoding.lower() not in _DEPTHS:
        raise CameraError(f"depth must be 16UC1 in mm or 32FC1 in metres, not {encoding!r}")
    raw: Depth = _rows(_DEPTHS[encoding.lower()], 1, height, width, step, data, big_endian)
    return raw


def depth_in_metres(raw: Depth, unit: float | None = None) -> Floats:
    """Convert readings (height, width) of `unit` metres each.

    Without a unit, they are whole millimetres or floating-point metres, as REP 118 has them.
    """
    if raw.dtype.kind != "f":
        depth: Floats = np.multiply(raw, np.float32(unit or 0.001), dtype=np.float32)
        np.copyto(depth, np.nan, where=(raw == 0) | (raw == 65535))
        return depth
    with np.errstate(all="ignore"):
        depth = np.multiply(raw, np.float32(unit or 1), dtype=np.float32)
        depth[(depth <= 0) | (depth == np.inf)] = np.nan
        sample = depth[::8, ::8]
        readings = sample[np.isfinite(sample)]
        if readings.size and (readings > MAX_DEPTH).mean() > 0.9:
            raise CameraError(
                f"the depth image has the wrong scale: it reads about {np.median(readings):.0f}, "
                "which looks like millimetres, but 32FC1 depth must be in metres. "
                "State its unit, as with --depth-unit mm, or the vision node's depth_unit:=0.001"
            )
    return depth


def decode_compressed_colour(format: str, data: Any) -> Pixels:
    """Return a CompressedImage as BGR. Drivers spell `format` freely, so the bytes decide."""
    if "compresseddepth" in format.lower():
        raise CameraError(f"the colour topic carries depth: its format is {format!r}")
    if format == "zstd":
        return decode_colour(*_inflated(data))
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    image = _decompress(bytes(data), flags, format)
    if re.search(r"compressed\s+rgb", format.lower()):  # the codec was given red first
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return np.asarray(image)


def decode_compressed_depth(format: str, data: Any, unit: float | None = None) -> Floats:
    """Return `compressedDepth`, `zstd` or a 16-bit PNG as float32 metres, NaN without a reading."""
    if format == "zstd":
        return depth_in_metres(decode_depth(*_inflated(data)), unit)
    content = bytes(data)
    if content.startswith(_JPEG) or (not content and "jpeg" in format):
        raise CameraError("the depth is JPEG-compressed, which destroys it; use compressedDepth")
    start = 0 if content.startswith(_PNG) else _DEPTH_HEADER.size
    if "rvl" in format.lower():
        raw = _from_rvl(content[start:])
    else:
        raw = _decompress(content[start:], cv2.IMREAD_UNCHANGED, format)
    if raw.dtype != np.uint16 or raw.ndim != 2:
        raise CameraError(f"the depth image ({format!r}) is not a 16-bit PNG of one channel")
    if "32fc1" not in format.lower():
        return depth_in_metres(raw, unit)
    if not start:
        raise CameraError("the 32FC1 compressedDepth image lacks the header that gives its scale")
    _, scale, offset = _DEPTH_HEADER.unpack_from(content)
    with np.errstate(all="ignore"):
        return depth_in_metres(
            np.where(raw > 0, scale / (raw.astype(np.float32) - offset), 0.0), unit
        )


def _inflated(data: Any) -> tuple[str, int, int, int, bytes, bool]:
    """Return the Image in a message of the `zstd` transport. Its first releases pack with zlib."""
    try:
        height, width, big_endian, step, letters = _ZSTD_HEADER.unpack_from(data)
        check_image_size(width, height)
        content = bytes(data[_ZSTD_HEADER.size :])
        encoding, packed = content[:letters].decode(), content[letters:]
        most = min(step, 8 * MAX_SIDE) * height + 1
        if packed.startswith(ZSTD):
            import zstandard  # no part of Jazzy, whose transport does not need it

            pixels = zstandard.ZstdDecompressor().stream_reader(packed).read(most)
        else:
            pixels = zlib.decompressobj(wbits=32 + zlib.MAX_WBITS).decompress(packed, most)
    except CameraError:
        raise
    except Exception as error:  # each of the libraries has its own
        raise CameraError(f"the zstd image cannot be unpacked ({error})") from error
    return encoding, height, width, step, pixels, big_endian


def _from_rvl(content: bytes) -> Any:
    """Decode Wilson's RVL (2017): runs of holes and of differences, three bits to a nibble."""
    width, height = (int.from_bytes(content[at : at + 4], "little") for at in (0, 4))
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE) or len(content) % 4:
        raise CameraError("the RVL depth image is damaged")
    words = np.frombuffer(content, "<u4", offset=8)
    nibbles = (words[:, None] >> np.arange(28, -1, -4) & 15).ravel()
    ends = np.flatnonzero(nibbles < 8) + 1
    starts, lengths = np.r_[0, ends][:-1], np.diff(ends, prepend=0)
    shifts = 3 * (np.arange(lengths.sum()) - starts.repeat(lengths))
    numbers = np.add.reduceat((nibbles[: len(shifts)] & 7) << shifts.clip(0, 30), starts)
    is_read, is_step = np.zeros(width * height, bool), np.zeros(len(numbers), bool)
    pixel = at = 0
    while pixel < len(is_read) and at + 2 <= len(numbers):
        holes, count = numbers[at : at + 2].tolist()
        pixel, at = pixel + holes + count, at + 2 + count
        is_read[pixel - count : pixel] = is_step[at - count : at] = True
    if pixel != len(is_read) or at > len(numbers):
        raise CameraError("the RVL depth image is damaged")
    steps, image = numbers[is_step], np.zeros(len(is_read), np.uint16)
    image[is_read] = np.cumsum((steps >> 1) ^ -(steps & 1))
    return image.reshape(height, width)


def _rows(
    kind: str, channels: int, height: int, width: int, step: int, data: Any, big_endian: bool
) -> Any:
    check_image_size(width, height)
    dtype = np.dtype((">" if big_endian else "<") + kind)
    content = np.frombuffer(data, np.uint8)
    row = width * channels * dtype.itemsize
    if step < row or content.size != step * height:
        raise CameraError(
            f"the image is malformed: {width} x {height} with rows of {row} bytes does not fit "
            f"its step of {step} and its {content.size} bytes of data"
        )
    image = np.ascontiguousarray(content.reshape(height, step)[:, :row]).view(dtype)
    return image if channels == 1 else image.reshape(height, width, channels)


def _decompress(content: bytes, flags: int, format: str) -> Any:
    check_image_size(*_stated_size(content, format))
    image = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if image is None:
        raise CameraError(f"the compressed image ({format!r}) is damaged")
    return image


def _stated_size(content: bytes, format: str) -> tuple[int, int]:
    """Read width and height from the header, so that a small message cannot claim gigabytes."""
    if content.startswith(_PNG) and len(content) >= 24:
        return int.from_bytes(content[16:20]), int.from_bytes(content[20:24])
    at = 2
    while content.startswith(_JPEG) and at + 9 <= len(content) and content[at] == 0xFF:
        kind, length, _, height, width = struct.unpack_from(">BHBHH", content, at + 1)
        if kind in (0xC0, 0xC1, 0xC2):
            return width, height
        at += 1 if kind == 0xFF else 2 + length
    raise CameraError(f"the compressed image ({format!r}) is neither JPEG nor PNG, or is damaged")


def check_image_size(width: int, height: int) -> None:
    """Refuse an image that is empty or past the limit, before memory is taken for it."""
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE):
        raise CameraError(f"the image is {width} x {height}; a side must be 1 to {MAX_SIDE} pixels")
