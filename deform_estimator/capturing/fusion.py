"""From the images of a recording to the object's surface."""

import logging
from collections.abc import Iterable

import numpy as np

from deform_estimator.capturing.completion import complete
from deform_estimator.capturing.placing import place
from deform_estimator.capturing.segmentation import cut_out, innermost
from deform_estimator.capturing.stills import Still, stills
from deform_estimator.capturing.view import DepthImage, Placed
from deform_estimator.core.arrays import Floats
from deform_estimator.core.mesh import Surface
from deform_estimator.errors import CaptureError

MOST_VIEWS = 6


def fuse(
    first: DepthImage, images: Iterable[DepthImage], near: Floats | None = None
) -> tuple[Surface, list[Placed]]:
    """Return the surface of the thing at the `first` image's pixel `near` (2,), and its views.

    The surface's frame stands on the table, as the thing did in that image.
    """
    glimpse = cut_out(first, near)
    start, *others = _spread(stills(first, glimpse.silhouette, images))
    # It is chosen in the first image alone, since other things may arrive while it lies still.
    view = cut_out(start.image, innermost(glimpse.measured) if near is None else near)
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


def _spread(images: Iterable[Still]) -> list[Still]:
    """Return up to MOST_VIEWS of `images` at even steps from the first, holding few at a time."""
    kept, step = [], 1
    for index, image in enumerate(images):
        if index % step == 0:
            kept.append(image)
        if len(kept) > 4 * MOST_VIEWS:
            kept, step = kept[::2], 2 * step
    return [
        kept[i] for i in np.unique(np.linspace(0, len(kept) - 1, MOST_VIEWS).round().astype(int))
    ]
