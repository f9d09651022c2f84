"""The state as one sensor sees it: where a material point would be read, and the slope of that.

    read = calibration(sensor_from_world @ world_from_object @ (mean + modes @ coefficients))

For a clamped body the world is its fixture, and the object's pose is its slip in the clamp. For a
free body the world is the fixed frame, or else the first camera.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.pose import Pose
from deform_estimator.estimation.prior import MaterialPoints
from deform_estimator.estimation.state import State, motion_jacobian
from deform_estimator.estimation.subject import Subject

SHAPE, OBJECT, OFFSETS = "shape", "object", "offsets"
"""The blocks of the state that belong to no sensor."""


@dataclass(frozen=True, eq=False)
class Sensor:
    """Names a sensor's blocks. `mount` is its `sensor_from_fixed`, where a fixed frame is used.

    A sensor without a pose in the state stands at the world's origin. One without a calibration
    reads true lengths, as a motion-capture system or a scanner does.
    """

    frame: str = ""
    mount: Pose = field(default_factory=Pose)

    @property
    def pose(self) -> str:
        """The name of its pose."""
        return f"pose of {self.frame}"

    @property
    def calibration(self) -> str:
        """The name of its calibration."""
        return f"calibration of {self.frame}"


class View:
    """Holds for the state's values at the time when it is made."""

    def __init__(self, subject: Subject, state: State, sensor: Sensor) -> None:
        self.subject, self.state, self.sensor = subject, state, sensor
        self.coefficients = state[SHAPE].copy()
        self._bending = [(b.span, b.bends) for b in state.blocks.values() if b.bends is not None]
        for span, bends in self._bending:
            self.coefficients += bends[0] + state.values[span] @ bends[1:]
        self.world_from_object = state.pose(OBJECT)
        self._posed = sensor.pose in state.blocks
        self.sensor_from_world = (
            sensor.mount @ state.pose(sensor.pose) if self._posed else sensor.mount
        )
        self.sensor_from_object = self.sensor_from_world @ self.world_from_object
        known = sensor.calibration in state.blocks
        self.calibration = state[sensor.calibration].copy() if known else None

    @cached_property
    def vertices(self) -> Floats:
        """The deformed vertices (n, 3) in the object's frame."""
        return self.subject.prior.vertices.at(self.coefficients)

    @cached_property
    def allowance(self) -> Floats:
        """The variance (n,) of what the modes cannot tell of this shape."""
        return self.subject.prior.allowance(self.vertices)

    @cached_property
    def skin(self) -> tuple[Floats, Floats, Floats]:
        """The skin's points (p, 3) in the object's frame, those as read, and their normals there."""
        skin = self.subject.skin
        local = skin.points.at(self.coefficients)
        normals = self.sensor_from_object.rotate(skin.normals(self.vertices))
        return local, self.read(local), normals

    def read(self, local: Floats, on_fixture: bool = False) -> Floats:
        """Return where points (p, 3) of the object's or the world's frame are read."""
        points = (self.sensor_from_world if on_fixture else self.sensor_from_object).apply(local)
        if self.calibration is None:
            return points
        scale, focal = self.calibration[0], self.calibration[3]
        stretch = 1 + scale + _slopes(points) @ self.calibration[1:3]
        read: Floats = points * stretch[:, None] * np.array([1 + focal, 1 + focal, 1])
        return read

    def jacobian(
        self, local: Floats, modes: Floats | None, directions: Floats, true: bool = False
    ) -> Floats:
        """Return the slopes (p, r, d) of points `local` (p, 3) as read along `directions` (p, r, 3).

        Without `modes` (p, 3, k) they are points of the fixture, in the world's frame. With `true`,
        the slopes are those of the points themselves, whatever the calibration.
        """
        blocks = self.state.blocks
        rows = np.zeros((*directions.shape[:2], len(self.state.values)))
        in_world = local
        if modes is not None:
            own = directions @ self.sensor_from_object.rotation
            rows[..., blocks[SHAPE].span] = own.astype(modes.dtype, copy=False) @ modes
            rows[..., blocks[OBJECT].span] = own @ motion_jacobian(local - blocks[OBJECT].pivot)
            for span, bends in self._bending:
                rows[..., span] = rows[..., blocks[SHAPE].span] @ bends[1:].T
            in_world = self.world_from_object.apply(local)
        if self._posed:
            pose = blocks[self.sensor.pose]
            turned = directions @ self.sensor_from_world.rotation
            rows[..., pose.span] = turned @ motion_jacobian(in_world - pose.pivot)
        if self.calibration is not None and not true:
            points = self.sensor_from_world.apply(in_world)
            parts = directions * points[:, None]
            lateral = parts[..., 0] + parts[..., 1]
            first = blocks[self.sensor.calibration].span.start
            rows[..., first] = along = lateral + parts[..., 2]
            rows[..., first + 1 : first + 3] = along[..., None] * _slopes(points)[:, None]
            rows[..., first + 3] = lateral
        return rows

    def delay(self, rows: Floats, slopes: Floats) -> Floats:
        """Make `rows` (r, d) readings of a depth image, which may be late. Return its effect (r,).

        `slopes` (r, d) say how the depth there changes with the state.
        """
        if self.calibration is None:
            return np.zeros(len(rows))
        speeds = slopes @ self.state.velocity
        rows[:, self.state.blocks[self.sensor.calibration].span.stop - 1] = -speeds
        effect: Floats = -speeds * self.calibration[4]
        return effect

    def moves(self, points: MaterialPoints, local: Floats, names: list[str]) -> Floats:
        """Return the slopes (p, 3, b) of `points` by the named blocks, in the object's axes."""
        blocks, parts = self.state.blocks, []
        for name in names:
            if name == SHAPE:
                parts.append(points.modes)
            elif name == OBJECT:
                parts.append(motion_jacobian(local - blocks[OBJECT].pivot))
            else:
                levers = self.world_from_object.apply(local) - blocks[name].pivot
                parts.append(self.world_from_object.rotation.T @ motion_jacobian(levers))
        return np.concatenate(parts, axis=2, dtype=np.float32)


def _slopes(points: Floats) -> Floats:
    """Return where points (p, 3) are in the image (p, 2), in radians near its centre."""
    slopes: Floats = points[:, :2] / np.sqrt(np.einsum("pc,pc->p", points, points) + 1e-18)[:, None]
    return slopes
