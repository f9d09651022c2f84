import struct

import cv2
import numpy as np
import pytest
from studio import BLUE, CAMERA, PLACES, board, dot, layout_of, photograph, pixel_errors, tag

from deform_estimator.errors import CameraError
from deform_estimator.optics.images import (
    decode_colour,
    decode_compressed_colour,
    decode_compressed_depth,
    decode_depth,
    depth_in_metres,
)
from deform_estimator.vision.tracker import Tracker

HEADER = struct.pack("<iff", 0, 0, 0)


@pytest.fixture(scope="module")
def tags():
    return photograph([board(), *(tag(i, at) for i, at in enumerate(PLACES))])[0]


@pytest.fixture(scope="module")
def dots():
    return photograph([board(), *(dot(BLUE, at) for at in PLACES)])[0]


def packed_422(bgr, luma_first):
    blue, green, red = bgr.transpose(2, 0, 1) / 255
    luma = 0.299 * red + 0.587 * green + 0.114 * blue  # ITU-R BT.601
    chroma = np.stack([(blue - luma) / 1.772, (red - luma) / 1.402], axis=2)
    chroma = ((chroma[:, ::2] + chroma[:, 1::2]) / 2).reshape(luma.shape)
    planes = [16 + 219 * luma, 128 + 224 * chroma]
    return np.dstack(planes if luma_first else planes[::-1]).round().astype(np.uint8)


def mosaic(bgr, tile):
    raw = np.empty(bgr.shape[:2], np.uint8)
    for at, letter in enumerate(tile):
        raw[at // 2 :: 2, at % 2 :: 2] = bgr[at // 2 :: 2, at % 2 :: 2, "bgr".index(letter)]
    return raw


ENCODERS = {
    "bgr8": lambda bgr: bgr,
    "rgb8": lambda bgr: bgr[..., ::-1],
    "rgba8": lambda bgr: np.dstack([bgr[..., ::-1], bgr[..., 0]]),
    "bgra8": lambda bgr: np.dstack([bgr, bgr[..., 0]]),
    "yuv422_yuy2": lambda bgr: packed_422(bgr, True),
    "yuyv": lambda bgr: packed_422(bgr, True),
    "yuv422": lambda bgr: packed_422(bgr, False),
    "mono8": lambda bgr: bgr[..., 1],
    "mono16": lambda bgr: bgr[..., 1].astype("<u2") * 16,
    **{f"bayer_{t}8": lambda bgr, t=t: mosaic(bgr, t) for t in ("rggb", "bggr", "gbrg", "grbg")},
}


def message(array, padding=18):
    rows = np.ascontiguousarray(array).reshape(len(array), -1).view(np.uint8)
    rows = np.pad(rows, ((0, 0), (0, padding)))
    return *array.shape[:2], rows.shape[1], rows.tobytes()


def encoded(extension, array):
    return cv2.imencode(extension, array)[1].tobytes()


def assert_all_found(image, colours=None):
    tracked = Tracker(layout_of(PLACES, colours)).track(image, CAMERA, predicted=PLACES)
    assert len(tracked.pixels) == len(PLACES)
    assert pixel_errors(tracked, PLACES).max() < 0.3


@pytest.mark.parametrize("encoding", ENCODERS)
def test_every_encoding_with_padded_rows_gives_the_same_markers(tags, dots, encoding):
    assert message(tags)[1:3] == (410, 1248)
    assert_all_found(decode_colour(encoding, *message(ENCODERS[encoding](tags))))
    if not encoding.startswith("mono"):
        assert_all_found(decode_colour(encoding, *message(ENCODERS[encoding](dots))), [BLUE] * 6)


@pytest.mark.parametrize(
    "format",
    [
        "jpeg",
        "jpg",
        "JPEG",
        "png",
        "",
        "mjpeg",
        "rgb8; jpeg compressed bgr8",
        "bgr8; png compressed ",
    ],
)
def test_compressed_colour_gives_the_same_markers_however_its_format_is_spelt(tags, dots, format):
    extension = ".png" if "png" in format else ".jpg"
    assert_all_found(decode_compressed_colour(format, encoded(extension, tags)))
    assert_all_found(decode_compressed_colour(format, encoded(extension, dots)), [BLUE] * 6)


def test_every_form_of_depth_gives_the_same_metres_and_gaps():
    millimetres, metres = np.array([[500, 0, 1250]], "<u2"), np.array([[0.5, np.inf, 1.25]], "<f4")
    scale, offset = 100 * 101, 1 - 100 * 101 / 10  # the transport's defaults
    inverse = np.array([[scale / 0.5 + offset, 0, scale / 1.25 + offset]]).astype(np.uint16)
    for depth in (
        depth_in_metres(decode_depth("16UC1", *message(millimetres, 1))),
        depth_in_metres(decode_depth("mono16", *message(millimetres.astype(">u2")), True)),
        depth_in_metres(decode_depth("32FC1", *message(metres))),
        decode_compressed_depth(
            "16UC1; compressedDepth png", HEADER + encoded(".png", millimetres)
        ),
        decode_compressed_depth("16UC1; compressedDepth", HEADER + encoded(".png", millimetres)),
        decode_compressed_depth("png", encoded(".png", millimetres)),
        decode_compressed_depth(
            "32FC1; compressedDepth png",
            struct.pack("<iff", 0, scale, offset) + encoded(".png", inverse),
        ),
    ):
        assert depth.dtype == np.float32
        np.testing.assert_allclose(depth, [[0.5, np.nan, 1.25]], rtol=1e-6)


def test_depth_that_cannot_be_right_is_refused_with_its_cause():
    with pytest.raises(CameraError, match=r"543.*millimetres"):
        depth_in_metres(decode_depth("32FC1", *message(np.full((20, 20), 543, "<f4"))))
    with pytest.raises(CameraError, match="JPEG"):
        decode_compressed_depth("16UC1; jpeg compressed", encoded(".jpg", np.zeros((8, 8), "u1")))
    with pytest.raises(CameraError, match="16-bit"):
        decode_compressed_depth("png", encoded(".png", np.zeros((8, 8), "u1")))
    with pytest.raises(CameraError, match="rgb8"):
        decode_depth("rgb8", *message(np.zeros((8, 8, 3), "u1")))


@pytest.mark.parametrize(("extension", "side"), [(".png", 16), (".jpg", None)])
def test_a_small_message_that_claims_a_huge_image_is_refused(extension, side):
    data = bytearray(encoded(extension, np.zeros((8, 8), "u1")))
    at = side + 2 if side else data.index(b"\xff\xc0") + 5
    data[at : at + 2] = (30000).to_bytes(2)
    with pytest.raises(CameraError, match="30000"):
        decode_compressed_colour("", data)


def test_random_raw_messages_decode_to_their_size_or_are_refused():
    random, decoded = np.random.default_rng(1), 0
    for _ in range(3000):
        encoding = str(random.choice([*ENCODERS, "16UC1", "32FC1", "64FC1", "", "nv12"]))
        height, width = (int(random.choice([0, 1, 2, 3, 6, 6, 6, 2**31])) for _ in range(2))
        step = int(random.integers(0, 40))
        data = random.bytes(min(step * height, 999) + int(random.choice([0, 0, 0, 1])))
        for decode in (decode_colour, decode_depth):
            try:
                image = decode(encoding, height, width, step, data, random.random() < 0.5)
                image = image if decode is decode_colour else depth_in_metres(image)
            except CameraError:
                continue
            decoded += 1
            assert image.shape[:2] == (height, width)
            assert image.dtype == np.uint8 if decode is decode_colour else not (image <= 0).any()
    assert decoded > 500


@pytest.mark.parametrize("seed", range(3))
def test_damaged_compressed_messages_decode_or_are_refused(seed):
    random, outcomes = np.random.default_rng(seed), set()
    colour, depth = (
        random.integers(0, 255, (12, 12, 3), "u1"),
        random.integers(0, 999, (9, 9), "u2"),
    )
    whole = [encoded(".jpg", colour), encoded(".png", colour), HEADER + encoded(".png", depth)]
    for _ in range(300):
        data = bytearray(whole[random.integers(3)])
        for at in random.integers(len(data), size=random.integers(3)):
            data[at] = random.integers(256)
        data = data[: random.choice([len(data), random.integers(len(data))])]
        for decode in (decode_compressed_colour, decode_compressed_depth):
            try:
                outcomes.add(decode(str(random.choice(["png", "32FC1"])), data).dtype.name)
            except CameraError:
                outcomes.add("refused")
    assert outcomes == {"uint8", "float32", "refused"}


def test_rvl_depth_is_decoded():
    # Two holes, then steps of +500 and -1; one hole, then a step of +1. 1000 is 0o1750.
    nibbles = "22" + "8df1" + "1" + "11" + "2" + "000000"
    words = np.frombuffer(bytes.fromhex(nibbles), ">u4").astype("<u4")
    data = bytes(12) + np.array([3, 2], "<u4").tobytes() + words.tobytes()
    depth = decode_compressed_depth("16UC1; compressedDepth rvl", data)
    np.testing.assert_allclose(depth, [[np.nan, np.nan, 0.5], [0.499, np.nan, 0.5]], rtol=1e-6)
