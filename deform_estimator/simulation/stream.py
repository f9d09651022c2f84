"""The mock camera: images of a model's object in motion, with the truth beside them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deform_estimator.core.arrays import Bools, Floats, Pixels
from deform_estimator.core.model import Model
from deform_estimator.core.observation import Jaws, Observation
from deform_estimator.core.pose import Pose
from deform_estimator.simulation.grippers import gripper_for
from deform_estimator.simulation.motion import Motion, rigid_motion
from deform_estimator.simulation.painter import Painter
from deform_estimator.simulation.scene import Instant, Scene
from deform_estimator.simulation.sensor import CameraNoise
from deform_estimator.simulation.settings import StreamSettings, with_bench_errors
from deform_estimator.simulation.stories import default_motion

__all__ = ["CAMERA_FRAME", "MockFrame", "MockStream", "StreamSettings"]

CAMERA_FRAME = "simulated_camera"
_BENCHMARK = StreamSettings()


@dataclass(frozen=True, eq=False)
class MockFrame:
    """One frame, what a robot would report with it, and the truth, all in the camera's frame.

    Markers are in id order. `stamp`, `grippers` and `down` have the errors of the settings.
    """

    image: Pixels  # (h, w, 3) BGR
    depth: NDArray[np.uint16]  # (h, w) millimetres; 0 where there is none
    vertices: Floats  # (n, 3)
    camera_from_object: Pose  # the clamp's pose, or a free object's best rigid fit
    hidden: Bools  # (m,) covered at the centre, or facing away
    markers: Floats  # (m, 3)
    stamp: float  # seconds since the start
    time: float  # the same, in truth
    grippers: tuple[Jaws, ...]
    down: Floats  # (3,) the direction of gravity


class MockStream:
    """An endless stream. A frame depends only on the model, the settings, the motion and its index.

    `camera` is the calibration that the user has, and `scene.camera` the true one. `errors` are the
    settings with the bench's draws added. Without a `motion`, the model's unseen paths are played.
    """

    def __init__(
        self, model: Model, settings: StreamSettings = _BENCHMARK, motion: Motion | None = None
    ) -> None:
        self.model, self.settings, self.errors = model, settings, with_bench_errors(settings)
        self.scene = Scene(model, settings, motion or default_motion(model, settings.seed))
        focal = 1 + self.errors.focal_error
        true = self.scene.camera
        self.camera = replace(true, matrix=true.matrix @ np.diag([focal, focal, 1]))
        self.gripper = gripper_for(model.body.mesh)
        self._hand_eye = rigid_motion(settings.hand_eye_shift, settings.hand_eye_turn)
        self.frame_id = CAMERA_FRAME + (f"_{settings.camera}" if settings.camera > 1 else "")

    @property
    def cycle(self) -> int:
        """The number of frames in which every path is played once."""
        return round(self.scene.motion.period * self.settings.rate)

    @property
    def own_origin(self) -> int:
        """The nanoseconds of time 0 on a clock of the stream's own: no date, and no stamp of 0."""
        return round(1e9 * (1 + max(-self.settings.stamp_offset, 0)))

    def second_camera(self, right: float = 0.7, up: float = 0.0, **changes: Any) -> "MockStream":
        """Return another camera's stream of this scene, `right` and `up` radians around it."""
        number = self.settings.camera + 1
        settings = replace(self.settings, **{"orbit": (right, up), "camera": number, **changes})
        return MockStream(self.model, settings, self.scene.motion)

    def frame(self, index: int) -> MockFrame:
        """Render one frame."""
        settings, time = self.settings, index / self.settings.rate
        truth, filmed = self.scene.at(time), self._filmed(index)
        then, random = filmed / settings.rate, self._random(filmed)
        canvas = ranges = self._painter.paint(truth if filmed == index else self.scene.at(then))
        if settings.depth_delay:
            ranges = self._painter.paint(self.scene.at(then - settings.depth_delay))
        return MockFrame(
            self._sensor.colour(canvas.colour, then, random),
            self._sensor.depth(ranges.depth, random),
            truth.vertices,
            self.scene.camera_from_object(truth),
            self.scene.hidden(truth),
            truth.markers,
            self._seconds(index),
            time,
            *self._reported(truth),
        )

    def frames(self, count: int, every: int = 1) -> Iterator[MockFrame]:
        """Render one in `every` of the first `count` frames, but for those that are dropped."""
        return (self.frame(index) for index in range(0, count, every) if not self.dropped(index))

    def observation(self, index: int) -> tuple[Observation, Floats]:
        """Return what a tracker with the layout's noise would see, and the true vertices (n, 3)."""
        filmed = self._filmed(index)
        truth = self.scene.at(index / self.settings.rate)
        instant = truth if filmed == index else self.scene.at(filmed / self.settings.rate)
        ids = np.flatnonzero(~self.scene.hidden(instant))
        sigma = np.full(len(ids), self.model.markers.noise)
        positions = self._random(filmed).normal(instant.markers[ids], sigma[:, None])
        observation = Observation(ids, positions, sigma, sigma, self._seconds(index), self.frame_id)
        return observation, truth.vertices

    def robot(self, index: int) -> tuple[tuple[Jaws, ...], Floats]:
        """Return the `grippers` and `down` of a frame, without rendering it."""
        return self._reported(self.scene.at(index / self.settings.rate))

    def world_from_robot(self) -> Pose:
        """Return the motion's frame from the camera's, as the robot has calibrated that."""
        return (self._hand_eye @ self.scene.mount).inverse()

    def stamp(self, index: int, origin: int) -> int:
        """Return the nanoseconds that the camera writes on a frame, if time 0 was at `origin`."""
        if self.settings.stamps == "zero" and self.settings.faulty(index / self.settings.rate):
            return 0
        return max(origin + round(1e9 * self._seconds(index)), 0)

    def snapshot(self) -> tuple[Pixels, dict[str, Floats]] | None:
        """Return the first image and its natural features' true pixels by name, if there are any.

        It stands in for a user who picks them.
        """
        markers = self.model.markers.all
        natural = {m.name: i for i, m in enumerate(markers) if m.tag is None and not m.colour}
        if not natural:
            return None
        first = self.frame(0)
        pixels = self.scene.camera.project(first.markers)
        return first.image, {name: pixels[i] for name, i in natural.items()}

    def dropped(self, index: int) -> bool:
        """Say whether a frame is lost on its way. Whoever plays the stream skips such frames."""
        return index > 0 and self._random(index).random() < self.settings.dropped

    def _reported(self, instant: Instant) -> tuple[tuple[Jaws, ...], Floats]:
        """Return the grippers and gravity's direction from a robot that knows of no bump."""
        error = self._hand_eye @ instant.bump
        down = (error @ instant.camera_from_world).rotate(self.scene.motion.down)
        numbered = enumerate(instant.grippers, 1)
        return tuple(replace(j.moved(error), name=f"gripper_{n}") for n, j in numbered), down

    def _seconds(self, index: int) -> float:
        """Return a frame's stamp, in seconds since the start."""
        settings = self.settings
        if not settings.faulty(time := index / settings.rate):
            return time
        if settings.stamps == "repeated":
            time = self._filmed(index) / settings.rate
        return 0.0 if settings.stamps == "zero" else time + settings.stamp_offset

    def _filmed(self, index: int) -> int:
        """Return the frame whose images are sent at `index`: an old one, if the camera is stuck."""
        settings = self.settings
        stuck = settings.frozen or settings.stamps == "repeated"
        if stuck and settings.faulty(index / settings.rate):
            return min(index, math.ceil(settings.fault_start * settings.rate))
        return index

    def _random(self, index: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, index, 0, self.settings.camera - 1])

    @cached_property
    def _painter(self) -> Painter:
        return Painter(self.scene)

    @cached_property
    def _sensor(self) -> CameraNoise:
        return CameraNoise(self.scene.camera, self.errors)
