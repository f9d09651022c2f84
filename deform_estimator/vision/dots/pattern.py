"""The first naming of dots: by their pattern at rest, else by bending the predicted one."""

from collections.abc import Mapping, Sequence

import numpy as np

from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.core.markers import Marker
from deform_estimator.optics.camera import Camera
from deform_estimator.vision.dots.blobs import Colour
from deform_estimator.vision.dots.constellation import match_pattern
from deform_estimator.vision.dots.naming import match_bend
from deform_estimator.vision.sighting import Sighting, centres


class PatternNamer:
    """Names the dots among `markers`, of which the first `on_object` are not the fixture's."""

    def __init__(self, markers: Sequence[Marker], on_object: int) -> None:
        self._markers = markers
        self._levers: Floats | None = None  # from the clamp, which is among the fixture's markers
        if on_object < len(markers):
            points = np.array([marker.position for marker in markers])
            levers = np.linalg.norm(points - points[on_object:].mean(axis=0), axis=1)
            self._levers = levers * (np.arange(len(markers)) < on_object)

    def name(
        self,
        blobs: Mapping[Colour, list[Sighting]],
        known: Mapping[int, Sighting],
        camera: Camera,
        expected: Floats,
    ) -> dict[int, Sighting]:
        """Return the dots by id, or none. The predicted pixels `expected` (all, 2) may be NaN."""
        sightings = [*known.values(), *(blob for some in blobs.values() for blob in some)]
        dots = {
            i: [sightings.index(blob) for blob in blobs[marker.colour]]
            for i, marker in enumerate(self._markers)
            if marker.colour and marker.tag is None
        }
        others = {i: [index] for index, i in enumerate(known)}
        named = match_pattern(self._markers, sightings, others | dots, camera)
        if not named and self._levers is not None and np.isfinite(expected).all():
            named = match_bend(expected, self._levers, centres(sightings), dots)
        return {i: sightings[index] for i, index in named.items() if i in dots}


def typical_camera(image: Pixels) -> Camera:
    """Return a stand-in for a missing calibration, with a view of 53 degrees."""
    height, width = image.shape[:2]
    matrix = np.array([[width, 0, width / 2], [0, width, height / 2], [0, 0, 1]])
    return Camera(width, height, matrix)
