"""The state as one sensor sees it: where a material point would be read, and the slope of that.

    local = shaped(coefficients, the rest shape's offsets + dents)
    read = calibration(sensor_from_world @ world_from_object @ local)

For a clamped body the world is its fixture, and the object's pose is its slip in the clamp. For a
free body the world is the fixed frame, or else the first camera.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.sparse import csr_matrix

from deform_estimator.core.arrays import Floats
from deform_estimator.core.mesh import Surface
from deform_estimator.core.pose import Pose
from deform_estimator.estimation.filter.state import State, adjoint, motion_jacobian, wrenches
from deform_estimator.estimation.shape.prior import Tangent
from deform_estimator.estimation.shape.subject import Subject
from deform_estimator.geometry.embedding import Embedding

SHAPE, OBJECT, OFFSETS = "shape", "object", "offsets"
SCALES, RELIEF, DENTS = "scales", "relief", "dents"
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
    def scale(self) -> str:
        """The name of the errors of its depth's scale and of its focal length, which look alike."""
        return f"scale of {self.frame}"

    @property
    def tilt(self) -> str:
        """The name of the change of its depth's scale across the image, and down it."""
        return f"tilt of {self.frame}"

    @property
    def delay(self) -> str:
        """The name of the time by which its depth lags its colour."""
        return f"delay of {self.frame}"

    @property
    def ties(self) -> str:
        """The name of the error that all ties of its corners share."""
        return f"ties of {self.frame}"

    @property
    def calibration(self) -> tuple[str, str, str]:
        """The names of its scale, its tilt and its delay."""
        return self.scale, self.tilt, self.delay


WORLD = Sensor()
"""The sensor that reads true places in the world's own frame."""


class View:
    """Holds for the state's values at the time when it is made."""

    def __init__(self, subject: Subject, state: State, sensor: Sensor) -> None:
        self.subject, self.state, self.sensor = subject, state, sensor
        self.coefficients = state[SHAPE].copy()
        self._bending = [(b.span, b.bends) for b in state.blocks.values() if b.bends is not None]
        for span, bends in self._bending:
            self.coefficients += bends[0] + state.values[span] @ bends[1:]
        self.detailing = [
            (b.span, b.fields, b.held) for b in state.blocks.values() if b.fields is not None
        ]
        self.world_from_object = state.pose(OBJECT)
        self._posed = sensor.pose in state.blocks
        self.sensor_from_world = (
            sensor.mount @ state.pose(sensor.pose) if self._posed else sensor.mount
        )
        self.sensor_from_object = self.sensor_from_world @ self.world_from_object
        self.is_camera = sensor.delay in state.blocks
        self._distorts = sensor.scale in state.blocks
        self._values = state.values.copy()

    @cached_property
    def vertices(self) -> Floats:
        """The deformed vertices (n, 3) in the object's frame."""
        detail = sum(_moves(fields, self._values[span]) for span, fields, _ in self.detailing)
        return self.subject.prior.shaped(self.coefficients, detail)

    @cached_property
    def tangent(self) -> Tangent:
        """How those follow the shape's coefficients."""
        return self.subject.prior.tangent(self.coefficients)

    @cached_property
    def _learning(self) -> list[tuple[slice, Floats]]:
        """The details that are not held, and how (3 n, b) the vertices follow each."""
        return [
            (span, self.tangent.carry(fields).reshape(self.vertices.size, -1))
            for span, fields, held in self.detailing
            if not held
        ]

    @cached_property
    def rest_offsets(self) -> Floats:
        """How far (n, 3) the object's own unloaded shape has been found to be from its mesh."""
        offsets = np.zeros_like(self.vertices)
        for name in {SCALES, RELIEF} & self.state.blocks.keys():
            offsets += _moves(self.state.blocks[name].fields, self._error(name))
        return offsets

    @property
    def rest_vertices(self) -> Floats:
        """The object's own unloaded vertices (n, 3)."""
        return self.subject.mesh.vertices + self.rest_offsets

    @property
    def bending(self) -> Floats:
        """How far (n, 3) the vertices are from where the untouched object has them."""
        untouched = self.subject.prior.vertices.at(self.subject.prior.rest)
        return np.asarray(self.vertices - self.rest_offsets - untouched)

    @property
    def scales(self) -> Floats:
        """How much longer (3,) the object is than its mesh along each axis, as a share."""
        if SCALES not in self.state.blocks:
            return np.zeros(3)
        return np.asarray(self._error(SCALES)[:3] + self._error(SCALES)[3])

    @property
    def resizing(self) -> Floats | float:
        """The part (n, 3) of the rest offsets that those make."""
        block = self.state.blocks.get(SCALES)
        return _moves(block.fields, self._error(SCALES)) if block else 0.0

    @cached_property
    def allowance(self) -> Floats:
        """The variance (n,) of what the modes cannot tell of this shape."""
        return self.subject.prior.allowance(self.vertices - self.rest_offsets)

    @cached_property
    def read_vertices(self) -> Floats:
        """Where the vertices (n, 3) are read."""
        return self.read(self.vertices)

    @cached_property
    def skin(self) -> tuple[Floats, Floats]:
        """Where the skin's points (p, 3) are read, and their normals."""
        return self.subject.skin.on(self.read_vertices)

    @cached_property
    def surface(self) -> Surface:
        """The surface that is drawn, as it is read."""
        shell = self.subject.shell
        return Surface(shell.riding.apply(self.read_vertices), shell.triangles)

    def slopes(
        self, tied: Embedding, directions: Floats, seeing: Floats | None = None, true: bool = False
    ) -> Floats:
        """Return the slopes (r, d) of `tied` points, each read along its direction (r, 3).

        `seeing` (6, 6) keeps those of the rigid motions about the sensor that the readings show.
        """
        own = directions @ self.sensor_from_object.rotation
        weights = (tied.weights[..., None] * own[:, None]).astype(np.float32)
        columns = (3 * tied.indices[..., None] + np.arange(3)).astype(np.int32).ravel()
        starts = 3 * tied.indices.shape[1] * np.arange(len(own) + 1, dtype=np.int32)
        along = csr_matrix((weights.ravel(), columns, starts), (len(own), self.vertices.size))
        points = _carried(self.sensor_from_object, tied.apply(self.vertices))
        rows = self._rows(points, directions, along @ self.tangent.flat, true, seeing)
        for span, fields in self._learning:
            rows[:, span] = along @ fields
        return rows

    def read(self, local: Floats, on_fixture: bool = False) -> Floats:
        """Return where points (p, 3) of the object's or the world's frame are read."""
        points = _carried(self.sensor_from_world if on_fixture else self.sensor_from_object, local)
        if not self._distorts:
            return points
        scale, focal = self._error(self.sensor.scale)
        points *= (1 + scale + _slopes(points) @ self._error(self.sensor.tilt))[:, None]
        points[:, :2] *= 1 + focal
        return points

    def jacobian(
        self, local: Floats, modes: Floats | None, directions: Floats, true: bool = False
    ) -> Floats:
        """Return the slopes (p, r, d) of points `local` (p, 3), read along `directions` (p, r, 3).

        Without `modes` (p, 3, k) they are points of the fixture, in the world's frame. With `true`,
        the slopes are those of the points themselves, whatever the calibration.
        """
        pose = self.sensor_from_world if modes is None else self.sensor_from_object
        points = _carried(pose, local).repeat(directions.shape[1], axis=0)
        flat, bending = directions.reshape(-1, 3), None
        if modes is not None:
            own = (flat @ self.sensor_from_object.rotation).astype(modes.dtype, copy=False)
            bending = (own.reshape(directions.shape) @ modes).reshape(len(flat), modes.shape[2])
        rows = self._rows(points, flat, bending, true)
        return rows.reshape(*directions.shape[:2], rows.shape[1])

    def _rows(
        self,
        points: Floats,
        directions: Floats,
        bending: Floats | None,
        true: bool,
        seeing: Floats | None = None,
    ) -> Floats:
        """Return the slopes (r, d) of `points` (r, 3), whose slopes by the modes are `bending`."""
        blocks, rows = self.state.blocks, np.zeros((len(points), len(self.state.values)))
        rigid = wrenches(points, directions)
        for name, from_wrench in self.from_wrench.items():
            if bending is not None or name != OBJECT:
                rows[:, blocks[name].span] = rigid @ (
                    from_wrench if seeing is None else seeing @ from_wrench
                )
        if bending is not None:
            rows[:, blocks[SHAPE].span] = bending
            for span, bends in self._bending:
                rows[:, span] = bending @ bends[1:].T
        if self._distorts and not true:
            x, y, z = directions.T * points.T
            rows.T[blocks[self.sensor.scale].span] = x + y + z, x + y
            rows.T[blocks[self.sensor.tilt].span] = (x + y + z) * _slopes(points).T
        return rows

    def delay(self, rows: Floats, slopes: Floats) -> Floats:
        """Make `rows` (r, d) readings of a depth image, which may be late. Return its effect (r,).

        `slopes` (r, d) say how the depth there changes with the state.
        """
        if not self.is_camera:
            return np.zeros(len(rows))
        # The mean velocity lags a jerk, and this frame's alone is noisy.
        speeds = slopes @ (self.state.velocity + 2 * self.state.speeds) / 3
        rows[:, self.state.blocks[self.sensor.delay].span.start] = -speeds
        effect: Floats = -speeds * self._error(self.sensor.delay)[0]
        return effect

    def moves(self, poses: list[str]) -> Floats:
        """Return the vertices' slopes (n, 3, 6 b) by the named `poses`, in the object's axes."""
        object_from = {OBJECT: Pose(), self.sensor.pose: self.world_from_object.inverse()}
        twists = [adjoint(object_from[name], self.state.blocks[name].pivot) for name in poses]
        moves = motion_jacobian(self.vertices).reshape(-1, 6) @ np.hstack(twists)
        return moves.reshape(len(self.vertices), 3, -1)

    def _error(self, name: str) -> Floats:
        return self._values[self.state.blocks[name].span]

    @cached_property
    def from_wrench(self) -> dict[str, Floats]:
        """For each pose, the map (6, 6) from a line's moment and direction to its slopes."""
        poses = {OBJECT: self.sensor_from_object}
        if self._posed:
            poses[self.sensor.pose] = self.sensor_from_world
        return {name: adjoint(pose, self.state.blocks[name].pivot) for name, pose in poses.items()}


def _moves(fields: Floats | None, values: Floats) -> Floats:
    assert fields is not None
    return (fields.reshape(-1, len(values)) @ values.astype(np.float32)).reshape(-1, 3)


def _carried(pose: Pose, points: Floats) -> Floats:
    """Return `pose.apply(points)` laid out by coordinate, on which numpy is much faster."""
    carried: Floats = (pose.rotation @ points.T + pose.translation[:, None]).T
    return carried


def _slopes(points: Floats) -> Floats:
    """Return where points (p, 3) are in the image (p, 2), in radians near its centre."""
    x, y, z = points.T
    return np.asarray(points.T[:2] / np.sqrt(x * x + y * y + z * z + 1e-18)).T
