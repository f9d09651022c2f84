"""Round blobs of one colour, located to a fraction of a pixel."""

import math

import cv2
import numpy as np

from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.vision.sampling import find_edges, sample
from deform_estimator.vision.sighting import Sighting

Colour = tuple[int, int, int]  # red, green, blue

HUE_TOLERANCE = 10  # of OpenCV's 180
MAX_BLOBS = 200  # of one colour; the largest are kept
_GREY_SATURATION = 60
_MIN_AREA = 9.0  # pixels
_PIXEL_SIGMA = 0.1
_ANGLES = np.linspace(0, 2 * np.pi, 32, endpoint=False)
_SPOKES = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_ELLIPSE = np.column_stack([np.ones(32), _SPOKES, np.cos(2 * _ANGLES), np.sin(2 * _ANGLES)])
_FIT = np.linalg.pinv(_ELLIPSE).T


def hue_saturation_value(colour: Colour) -> tuple[int, int, int]:
    """Return a colour on OpenCV's scales of 180, 255 and 255."""
    hue, saturation, value = cv2.cvtColor(np.array([[colour]], np.uint8), cv2.COLOR_RGB2HSV)[0, 0]
    return int(hue), int(saturation), int(value)


def look_alike(first: Colour, second: Colour) -> bool:
    """Say whether one blob could pass for both colours."""
    (h1, s1, v1), (h2, s2, v2) = hue_saturation_value(first), hue_saturation_value(second)
    if _is_grey(s1, v1) or _is_grey(s2, v2):
        return _is_grey(s1, v1) and _is_grey(s2, v2) and (v1 < 128) == (v2 < 128)
    return _near(h1, h2)


def find_blobs(image: Pixels, hsv: Pixels, colour: Colour) -> list[Sighting]:
    """Return the whole ellipses of `colour` in a BGR image. A partly covered one is left out."""
    rough = [ellipse for mask in _masks(hsv, colour) for ellipse in _ellipses(mask)]
    if not rough:
        return []
    rough = sorted(rough, key=lambda ellipse: -np.abs(ellipse[1]).sum())[:MAX_BLOBS]
    pixels, axes = np.array([e[0] for e in rough]), np.array([e[1] for e in rough])
    for _ in range(2):
        pixels, axes, errors = _fit_rims(image, pixels, axes)
    radii = np.linalg.norm(axes, axis=2)
    good = (errors < 0.15 + 0.02 * radii.mean(axis=1)) & (radii.min(axis=1) > 1.2)
    hue, *strength = hue_saturation_value(colour)
    grey = _is_grey(*strength)
    blobs: list[Sighting] = []
    for i in np.flatnonzero(good):
        new = all(math.dist(pixels[i], blob.pixel) > radii[i].min() for blob in blobs)
        if new and (
            grey or _near(hue, hue_saturation_value(colour_of(image, pixels[i], axes[i]))[0])
        ):
            blobs.append(Sighting(pixels[i], axes[i], float(np.hypot(_PIXEL_SIGMA, errors[i]))))
    return blobs


def colour_of(image: Pixels, pixel: Floats, axes: Floats) -> Colour:
    """Return the median colour of the inner half of the ellipse with `axes` (2, 2) at `pixel`."""
    blue, green, red = np.sort(sample(image, pixel + _SPOKES @ axes / 2), axis=0)[len(_SPOKES) // 2]
    return int(red), int(green), int(blue)


def _near(first_hue: int, second_hue: int) -> bool:
    return abs((first_hue - second_hue + 90) % 180 - 90) <= HUE_TOLERANCE


def _is_grey(saturation: int, value: int) -> bool:
    return saturation < _GREY_SATURATION or value < 50


def _masks(hsv: Pixels, colour: Colour) -> list[Pixels]:
    """Threshold loosely for gloss and dim light, and tightly for a surface of a similar colour."""
    hue, saturation, value = hue_saturation_value(colour)
    if _is_grey(saturation, value):
        if value < 128:
            return [cv2.inRange(hsv, (0, 0, 0), (180, 255, value + more)) for more in (30, 70)]
        return [cv2.inRange(hsv, (0, 0, int(f * value)), (180, 70, 255)) for f in (0.6, 0.85)]
    turn = np.abs((np.arange(256) - hue + 90) % 180 - 90)
    hues, saturations, values = cv2.split(hsv)
    turns, lit = cv2.LUT(hues, turn.astype(np.uint8)), values >= value // 5
    return [
        (lit & (turns <= most) & (saturations >= int(least * saturation))).view(np.uint8)
        for most, least in ((2 * HUE_TOLERANCE, 0.45), (HUE_TOLERANCE, 0.45), (HUE_TOLERANCE, 0.8))
    ]


def _ellipses(mask: Pixels) -> list[tuple[Floats, Floats]]:
    found = []
    contours, family = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    for index, contour in enumerate(contours):
        if len(contour) < 8 or family[0, index, 3] >= 0:  # a speck, or a hole
            continue
        m = cv2.moments(contour)
        if m["m00"] < _MIN_AREA:
            continue
        spread = np.array([[m["mu20"], m["mu11"]], [m["mu11"], m["mu02"]]]) / m["m00"]
        variances, directions = np.linalg.eigh(spread)
        radii = 2 * np.sqrt(np.maximum(variances, 0))
        if radii[1] < 4 * radii[0] and m["m00"] > 0.85 * np.pi * radii.prod():
            centre = np.array([m["m10"], m["m01"]]) / m["m00"]
            found.append((centre, (directions * (radii + 0.5)).T))
    return found


def _fit_rims(image: Pixels, pixels: Floats, axes: Floats) -> tuple[Floats, Floats, Floats]:
    """Fit ellipses to the edges along spokes. Return centres, axes and RMS errors in pixels."""
    spokes = _SPOKES @ axes
    lengths = np.linalg.norm(spokes, axis=2) + 1e-6
    reach = np.minimum(0.8, (2.5 + 0.1 * lengths) / lengths)
    places, _ = find_edges(image, pixels[:, None] + spokes, spokes * reach[..., None])
    radii = 1 + places * reach
    fit = radii @ _FIT
    errors = np.sqrt((((radii - fit @ _ELLIPSE.T) * lengths) ** 2).mean(axis=1))
    mean, _, _, cosine, sine = fit.T
    stretch = np.array([[mean + cosine, sine], [sine, mean - cosine]]).transpose(2, 0, 1)
    return pixels + (fit[:, None, 1:3] @ axes)[:, 0], stretch @ axes, errors
