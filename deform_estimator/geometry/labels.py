"""Where to write labels in a picture, so that they cover neither each other nor what they name."""

import numpy as np

from deform_estimator.core.arrays import Floats

_ANGLES = np.radians([-45, -135, 45, 135, -90, 90, 0, 180, -22, -158, 22, 158, -68, -112, 68, 112])
_WAYS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_RINGS = 4


def place_labels(points: Floats, boxes: Floats, radius: float, frame: Floats) -> Floats:
    """Return the centres (n, 2) of labels of the sizes `boxes` (n, 2), near `points` (n, 2).

    Each is at least `radius` from every point, and between the corners `frame` (2, 2).
    A label that finds no room is NaN.
    """
    centres = np.full((len(points), 2), np.nan)
    for index, half in enumerate(boxes / 2):
        reach = 1.01 * radius + 2 * half[1] * np.arange(_RINGS)[:, None, None]
        tried = (points[index] + reach * _WAYS + half * np.sign(_WAYS.round(6))).reshape(-1, 2)
        gaps = np.maximum(np.abs(tried[:, None] - points) - half, 0)
        free = ((gaps**2).sum(axis=2) >= radius**2).all(axis=1)
        free &= ~(np.abs(tried[:, None] - centres) < half + boxes / 2).all(axis=2).any(axis=1)
        free &= ((tried - half >= frame[0]) & (tried + half <= frame[1])).all(axis=1)
        if free.any():
            centres[index] = tried[free.argmax()]
    return centres
