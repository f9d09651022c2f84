"""All that an image tells of an object without markers: its surface, its outline, its texture."""

from dataclasses import replace

import numpy as np

from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.core.estimate import Expected
from deform_estimator.core.mesh import TetMesh
from deform_estimator.core.observation import Observation
from deform_estimator.optics.camera import Camera
from deform_estimator.optics.images import Depth
from deform_estimator.vision.features.texture import TextureTracker
from deform_estimator.vision.surface.appearance import Appearance
from deform_estimator.vision.surface.outline import OutlineFinder
from deform_estimator.vision.surface.segmenter import Segmenter

_STALE = 1.5  # seconds after which an estimate no longer says where to look
_LOOK_KEPT = (
    8.0  # seconds without the object, after which it may show another side, or another light
)


class BareTracker:
    """Looks where the latest estimate has the object, and everywhere while there is none."""

    def __init__(self, mesh: TetMesh) -> None:
        self._mesh = mesh
        self._segmenter, self._outline = Segmenter(mesh), OutlineFinder(mesh)
        self._last_seen = -np.inf
        self.reset()

    def reset(self) -> None:
        """Forget the earlier images, but not the object's look."""
        self._texture = TextureTracker(self._mesh)
        self._latest: Expected | None = None
        self._velocity: Floats = np.zeros(3)
        self.outline_pixels: Floats = np.zeros((0, 2))

    @property
    def feature_pixels(self) -> Floats:
        """Where the texture's features (f, 2) are in the latest image."""
        return self._texture.pixels

    def observe(
        self,
        observation: Observation,
        image: Pixels,
        grey: Pixels,
        depth: Depth,
        camera: Camera,
        expected: Expected | None,
    ) -> Observation:
        """Return the `observation` of an image's markers, with the rest of what the image shows."""
        seen, stamp = None, observation.stamp
        if expected is not None and abs(stamp - expected.stamp) < _STALE:
            vertices = self._predict(grey, camera, expected, stamp)
            seen = self._segmenter.around(image, depth, camera, vertices)
        if seen is None:
            self.reset()
            if abs(stamp - self._last_seen) > _LOOK_KEPT:
                self._segmenter.appearance = Appearance()
            seen = self._segmenter.scene(image, depth, camera)
        else:
            self._last_seen = stamp
            look = self._segmenter.appearance
            outline, self.outline_pixels = self._outline.find(
                image, depth, camera, vertices, seen, look
            )
            features = self._texture.select(camera, vertices, seen, stamp)
            observation = replace(observation, outline=outline, features=features)
        support = seen.table.plane if seen.table else None
        return replace(
            observation, surface=seen.surface, surroundings=seen.surroundings, support=support
        )

    def _predict(self, grey: Pixels, camera: Camera, expected: Expected, stamp: float) -> Floats:
        """Return the vertices moved as the features have, or else as the object was moving."""
        latest, self._latest = self._latest, expected
        if latest is not None and expected.stamp > latest.stamp:
            moved = (expected.vertices - latest.vertices).mean(axis=0)
            self._velocity = moved / (expected.stamp - latest.stamp)
        self._texture.tie(camera, expected.vertices, expected.stamp)
        self._texture.follow(grey)
        vertices = expected.vertices + self._velocity * min(stamp - expected.stamp, 0.15)
        shift = self._texture.shift(camera, vertices)
        return vertices if shift is None else vertices + shift
