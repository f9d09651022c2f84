"""From the images of a recording, by way of those in which the object rests, to its surface."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import cv2
import numpy as np
from scipy import ndimage

from deform_estimator.capturing.completion import complete
from deform_estimator.capturing.placing import place
from deform_estimator.capturing.segmentation import cut_out, innermost
from deform_estimator.capturing.view import DepthImage, Placed
from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.core.mesh import Surface
from deform_estimator.errors import CaptureError

_MOST_VIEWS = 6

_MOST_FRAMES = 30  # in one median
_LEAST_FRAMES = 10  # of a pause in a gradual motion; after a cut, two frames show that it rests
_OTHER_SHADE, _OTHER_DEPTH = 20, 0.015  # grey levels, and a fraction of the distance
_CHANGED = 0.04  # of the object's pixels
_SHIFTED = 0.3  # pixels by which the background shifts if the camera has moved
_NEW_VIEW = 0.03  # the same for a view that is worth fusing, over the focal length

_Still = tuple[DepthImage, bool]  # and whether it is of a pause, or else of a moving camera


def fuse(
    first: DepthImage, images: Iterable[DepthImage], near: Floats | None = None
) -> tuple[Surface, list[Placed]]:
    """Return the surface of the thing at the `first` image's pixel `near` (2,), and its views.

    The surface's frame stands on the table, as the thing did in that image.
    """
    glimpse = cut_out(first, near)
    (start, _), *others = _spread(_stills(first, glimpse.silhouette, images))
    # It is chosen in the first image alone, since other things may arrive while it lies still.
    view = cut_out(start, innermost(glimpse.measured) if near is None else near)
    views, causes = [Placed(view, view.upright_from_camera)], []
    for image, pause in others:
        try:
            views.append(place(cut_out(image, like=view), views, may_be_turned=pause))
        except CaptureError as error:
            causes.append(error)
    if causes:
        logging.getLogger(__name__).warning(
            "%d of %d views are left out. In the first of them, %s",
            *(len(causes), len(others) + 1, causes[0]),
        )
    return complete(views), views


def _spread(images: Iterable[_Still]) -> list[_Still]:
    """Return up to _MOST_VIEWS of `images` at even steps from the first, holding few at a time."""
    kept, step = [], 1
    for index, image in enumerate(images):
        if index % step == 0:
            kept.append(image)
        if len(kept) > 4 * _MOST_VIEWS:
            kept, step = kept[::2], 2 * step
    return [
        kept[i] for i in np.unique(np.linspace(0, len(kept) - 1, _MOST_VIEWS).round().astype(int))
    ]


def _stills(first: DepthImage, silhouette: Bools, rest: Iterable[DepthImage]) -> Iterator[_Still]:
    """Yield the median of each stretch in which nothing changes at the object's `silhouette`.

    A moving camera gives a frame now and then. The recording must start with the object at rest.
    """
    gaps = ndimage.distance_transform_cdt(~silhouette) / silhouette.sum() ** 0.5
    aside = gaps < 0.5  # where it may be put down again
    zone, limit = gaps < 0.02, _CHANGED * silhouette.sum()
    stretch, last, crept = [first], first, False
    given: DepthImage | None = None
    for image in chain(rest, [None]):
        if image is not None and _changed(stretch[0], image, zone) < limit:
            stretch += [image][: _MOST_FRAMES - len(stretch)]
            last = image
            continue
        creeps = image is not None and len(stretch) > 1 and _changed(last, image, zone) < limit
        rests = len(stretch) >= (_LEAST_FRAMES if crept or creeps else 2)
        if given is None and not (
            rests or image is None or _shift(first, image, ~aside) > _SHIFTED
        ):
            raise CaptureError(
                f"the object moves, or something touches it, after {len(stretch)} of the frames. "
                f"Let it lie still for the first {_LEAST_FRAMES}, or give one image alone"
            )
        if given is None or (
            _changed(first, last, silhouette) >= limit  # or else only its surroundings have changed
            and (rests or _shift(given, last, ~aside) > _NEW_VIEW * first.camera.focal)
        ):
            given = _median(stretch)
            yield given, rests
        if image is not None:
            stretch, last, crept, zone = [image], image, creeps, aside


def _changed(before: DepthImage, after: DepthImage, zone: Bools) -> int:
    """Count the changed pixels of a `zone`, but for the thin lines in which depth flickers."""
    left, top, width, height = cv2.boundingRect(zone.view(np.uint8))
    box = np.s_[top : top + height, left : left + width]
    shades = cv2.absdiff(*(cv2.blur(image.colour[box], (3, 3)) for image in (before, after)))
    depths = np.abs(after.depth[box] - before.depth[box]) > _OTHER_DEPTH * before.depth[box]
    return int(
        (((shades.max(axis=2) > _OTHER_SHADE) | ndimage.binary_opening(depths)) & zone[box]).sum()
    )


def _shift(before: DepthImage, after: DepthImage, background: Bools) -> float:
    """Return the pixels by which the `background` has shifted. A plain one may count as still."""
    both = background & np.isfinite(before.depth + after.depth)
    moved = np.abs(after.depth - before.depth)[both] > 2 * _OTHER_DEPTH * before.depth[both]
    if moved.sum() > max(len(moved) / 2, 0.05 * both.size):
        return np.inf
    first, second = (cv2.cvtColor(image.colour, cv2.COLOR_BGR2GRAY) for image in (before, after))
    spots = cv2.goodFeaturesToTrack(first, 150, 0.02, 15, mask=background.view(np.uint8))
    if spots is None:
        return 0.0
    found, kept, _ = cv2.calcOpticalFlowPyrLK(first, second, spots, None, minEigThreshold=1e-3)
    shifts = np.linalg.norm(found - spots, axis=2)[kept > 0]
    return float(np.median(shifts)) if len(shifts) >= 20 else 0.0


def _median(stretch: list[DepthImage]) -> DepthImage:
    """Return the mean colour, and the median depth of the pixels that often have one."""
    if len(stretch) == 1:
        return replace(stretch[0])  # without the points that it has cached
    depths = np.sort([image.depth for image in stretch], axis=0)  # NaN comes last
    counts = np.isfinite(depths).sum(axis=0, keepdims=True)
    middle = [np.take_along_axis(depths, (counts * k // 4), axis=0)[0] for k in (1, 2, 3)]
    depth = np.where(3 * counts[0] >= len(stretch), np.mean(middle, axis=0), np.nan)
    colour = np.mean([image.colour for image in stretch], axis=0, dtype=np.float32)
    return replace(stretch[0], colour=np.asarray(colour.round(), np.uint8), depth=depth)
