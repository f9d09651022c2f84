"""The BGRA pictures that the mock scene is painted with."""

from functools import lru_cache

import cv2
import numpy as np
from scipy import fft

from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.core.markers import Marker, MarkerLayout
from deform_estimator.optics.tags import tag_image

Colour = tuple[int, int, int]

CARD_PER_MARKER = 1.5  # a marker's card is this much wider than the marker
PAPER, _INK = 245, 22
FLESH = (128, 150, 205)
_LENS_BLUR = 0.45  # pixels, one deviation


def mottle(shape: tuple[int, int], grain: float, random: np.random.Generator) -> Floats:
    """Return smooth noise of unit deviation that tiles, with blotches about `grain` pixels wide."""
    rows, columns = fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1])
    spectrum = fft.rfft2(random.standard_normal(shape))
    for frequencies in rows, columns:
        spectrum *= np.exp(-5 * grain**2 * frequencies**2)
    noise: Floats = fft.irfft2(spectrum, shape, overwrite_x=True)
    noise -= noise.mean()
    noise /= noise.std()
    return noise


def flesh_picture(random: np.random.Generator, side: int = 512, colour: Colour = FLESH) -> Pixels:
    """Return a natural texture in a BGR `colour`: blotches, freckles and a fine grain."""
    fine, middle, coarse = (mottle((side, side), grain, random) for grain in (2.5, 6, 30))
    tone = 1 + 0.04 * fine + 0.04 * coarse + 0.09 * np.tanh(3 * middle - 2.5)
    return _bgra(np.array(colour) * tone[..., None] ** np.array([1.3, 1.2, 0.8]))


def plain_picture(colour: Colour) -> Pixels:
    """Return a picture of one BGR colour."""
    return _bgra(np.full((2, 2, 3), colour, dtype=float))


@lru_cache(maxsize=64)
def marker_picture(marker: Marker, dictionary: str, pixels: float, number: int) -> Pixels:
    """Return a marker's card, centred exactly, and blurred to be seen `pixels` wide."""
    fine = 240 * max(1, round(pixels / 80))
    y, x = (np.indices((fine, fine)) + 0.5 - fine / 2) * CARD_PER_MARKER / fine
    if marker.tag is not None:
        cells = tag_image(dictionary, marker.tag)
        side = round(fine / CARD_PER_MARKER)
        large = cv2.resize(cells, (side * len(cells),) * 2, interpolation=cv2.INTER_NEAREST_EXACT)
        tag = cv2.resize(large, (side, side), interpolation=cv2.INTER_AREA) / 255
        white = np.pad(tag, (fine - side) // 2, constant_values=1)
        colour = np.dstack([_INK + (PAPER - _INK) * white] * 3)
        cover = (np.maximum(abs(x), abs(y)) < 0.7).astype(float)
    elif marker.colour is not None:
        colour = np.full((fine, fine, 3), marker.colour[::-1], dtype=float)
        cover = (np.hypot(x, y) < 0.5).astype(float)
    else:
        side = min(round(CARD_PER_MARKER * pixels) + 16, 512)
        flesh = flesh_picture(np.random.default_rng(number), side)
        colour = cv2.resize(flesh[..., :3], (fine, fine), interpolation=cv2.INTER_CUBIC)
        cover = np.clip((0.7 - np.hypot(x, y)) / 0.25, 0, 1)
    blur = _LENS_BLUR * fine / (CARD_PER_MARKER * pixels)
    card: Pixels = cv2.GaussianBlur(_bgra(colour, cover), (0, 0), min(blur, fine / 20))
    return card


def wall_picture(random: np.random.Generator) -> Pixels:
    """Return a perforated bench."""
    side = 1024
    tone = 1 + 0.012 * mottle((side, side), 3, random) + 0.025 * mottle((side, side), 60, random)
    channels = [cv2.convertScaleAbs(level * tone) for level in (112, 100, 92)]
    wall: Pixels = cv2.cvtColor(cv2.merge(channels), cv2.COLOR_BGR2BGRA)
    for hole in 16 + 32 * np.indices((side // 32,) * 2).reshape(2, -1).T:
        cv2.circle(wall, hole.tolist(), 2, (70, 62, 56, 255), -1, cv2.LINE_AA)
    return wall


def strew(wall: Pixels, layout: MarkerLayout, clutter: int, random: np.random.Generator) -> None:
    """Draw `clutter` things on the wall: blobs in the dots' colours, and foreign tags."""
    colours = [marker.colour[::-1] for marker in layout.all if marker.colour]
    used = {marker.tag for marker in layout.all}
    foreign = [tag for tag in range(30) if tag not in used]
    for item in range(clutter):
        x, y = random.integers(len(wall) // 4, 3 * len(wall) // 4, 2).tolist()
        if item % 3 == 0 and foreign:
            cells = np.pad(tag_image(layout.dictionary, foreign.pop()), 1, constant_values=255)
            card = cells.repeat(4, axis=0).repeat(4, axis=1)
            wall[y : y + len(card), x : x + len(card), :3] = card[..., None]
        else:
            colour = (
                colours[item % len(colours)] if colours else random.integers(0, 256, 3).tolist()
            )
            radii = random.integers(5, 22, 2).tolist()
            cv2.ellipse(wall, (x, y), radii, 15 * item, 0, 360, (*colour, 255), -1, cv2.LINE_AA)


def _bgra(colour: Floats, cover: Floats | float = 1.0) -> Pixels:
    picture: Pixels = cv2.cvtColor(cv2.convertScaleAbs(colour), cv2.COLOR_BGR2BGRA)
    picture[..., 3] = np.rint(255 * cover)
    return picture
