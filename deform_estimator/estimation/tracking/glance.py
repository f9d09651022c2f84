"""A quick look at a picture: where has an object that keeps its shape gone since a keyframe?

The depth, the outline and the corners are each read against the keyframe's own picture, so the
errors of the mesh cancel. Whatever a rigid motion does not explain calls for a full frame.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.estimate import Expected
from deform_estimator.core.mesh import normalised
from deform_estimator.core.observation import Observation, Picture
from deform_estimator.core.pose import Pose
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.rows import Rows
from deform_estimator.estimation.evidence.texture import planes_through, rows_of
from deform_estimator.estimation.filter.state import State, adjoint, twisted, wrenches
from deform_estimator.estimation.filter.view import OBJECT, Sensor, View
from deform_estimator.estimation.picture.sight import PictureEvidence
from deform_estimator.estimation.picture.window import grown
from deform_estimator.estimation.shape.subject import Subject
from deform_estimator.estimation.tracking.frame import Frame

_HALF, _SHIFT = 3, 4  # pixels: half of the colours' profile across an edge, and its search each way
_STEPS = 4
_STILL = 12.6  # the 95th percentile of a chi-square of six: a smaller motion is noise
_SHIFTED = np.add.outer(np.arange(2 * _SHIFT + 1), np.arange(2 * _HALF + 1))


@dataclass(frozen=True, eq=False)
class _Kind:
    """One kind of evidence at the keyframe's `places` (r, 3), each the `share` of a reading.

    `read` gives the residuals (r,) of the moved places, NaN where unread, and their directions.
    `twists` (6, 6) are the motions about the sensor that it shows of each about the object.
    """

    read: Callable[[Observation, Floats, Pose], tuple[Floats, Floats]]
    places: Floats
    twists: Floats
    deviation: float
    share: Floats | float

    def linearise(self, seen: Observation, motion: Pose) -> Rows:
        """Return the readings after a `motion`, with their slopes by a further twist."""
        points = motion.apply(self.places)
        misses, directions = self.read(seen, points, motion)
        slopes = wrenches(points, directions) @ (self.twists / self.deviation)
        return Rows(misses / self.deviation, slopes)


class Glances:
    """Decides when a glance will do, and follows the object from the last whole frame by them."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self.stamp = self.found = -np.inf  # of the last glance, and of the last search
        self._shape, self._since = subject.mesh.vertices, -np.inf  # of the last whole frame
        self._calm: tuple[PictureEvidence, View] | None = None  # that frame, if glances may follow
        self._key: Keyframe | None = None  # the same, once one has

    def note(self, picture: PictureEvidence | None, view: View, stamp: float) -> None:
        """Take a whole frame's fit. Glances may follow its `picture` if the shape has kept."""
        change, seconds = np.abs(view.vertices - self._shape).max(), stamp - self._since
        self._shape, self._since = view.vertices, stamp
        steady = change * tuning.GLANCES < tuning.STEADY * self._subject.size * seconds
        studied = stamp - self.found > tuning.STUDY
        if steady and studied and picture is not None and picture.window.colours is not None:
            self._calm = picture, view

    def follow(self, frame: Frame) -> Pose | None:
        """Return the object's motion since the last picture, if nothing else has happened."""
        seen, age = frame.observation, frame.stamp - self._since
        if self._calm is None or frame.picture is None or not 0 < age < tuning.GLANCES:
            return None
        told = frame.picture.mask is not None or seen.near is not None
        if told or len(frame.ids) or frame.features or seen.grippers or seen.fault:
            return None
        self._key = self._key or Keyframe(*self._calm)
        if not self._key.follow(seen):
            return None
        self.stamp = frame.stamp
        return self._key.stride

    def expected(self, camera: str) -> Expected | None:
        """Return the vertices as the last glance read them, if it was that camera's."""
        if (key := self._key) is None or key.view.sensor.frame != camera:
            return None
        return Expected(key.motion.apply(key.view.read_vertices), self.stamp)

    def hand_over(self, state: State, sensor: Sensor) -> None:
        """Let a whole frame of a `sensor` start from where the glances have the object."""
        if (key := self._key) and self.stamp > self._since:
            sensor = sensor if sensor.frame == key.view.sensor.frame else key.view.sensor
            world_from_sensor = View(self._subject, state, sensor).sensor_from_world.inverse()
            state.move(OBJECT, world_from_sensor @ key.next @ key.view.sensor_from_object)
        self._calm = self._key = None


class Keyframe:
    """A picture's `evidence` and its fit, the `view`.

    `motion` is what has been seen since, and `stride` the last picture's part of that.
    """

    def __init__(self, evidence: PictureEvidence, view: View) -> None:
        comparison, window = evidence.compare(view), evidence.window
        depth, outline = evidence.matched(view)
        inner = grown(comparison.own & comparison.covered, -1)
        picture, corners, noise = window.picture, evidence.corners, evidence.sight.noise
        self.view, self.motion, self.stride = view, Pose(), Pose()
        self._gate, self.centre = window.gate, view.read_vertices.mean(axis=0)
        about = adjoint(Pose(), self.centre)
        seeing = evidence.seeing @ about

        def cells(points: Floats) -> Ints:
            return window.cells(picture.project(points))

        skin = view.read(depth.tied.apply(view.vertices))
        kept = inner.take(cells(skin))
        self._normals = depth.directions[kept]
        self._misses = _behind(picture, skin[kept], self._normals)
        edges = view.read(outline.tied.apply(view.vertices))
        self._planes = outline.directions
        self._profiles = _profiles(picture, edges, self._planes, _HALF)
        tied = inner.take(cells(corners.rays))
        self._ids, rays = corners.ids[tied], corners.rays[tied]
        spots = (rays * comparison.drawn.take(cells(rays))[:, None]).repeat(2, axis=0)
        kinds = [
            _Kind(self._corners, spots, about, noise["texture"].deviation, 1.0),
            _Kind(self._depth, skin[kept], seeing, noise["depth"].deviation, depth.share[kept]),
            _Kind(self._outline, edges, seeing, noise["outline"].deviation, outline.share),
        ]
        self.kinds = [kind for kind in kinds if len(kind.places)]
        near = grown(comparison.covered, tuning.GLANCE_AROUND) & (window.depth > 0)
        near[1::2] = near[:, 1::2] = False
        nearest = cv2.erode(window.nearest, None, iterations=2)  # a depth camera's edges flicker
        self._front = window.points[near] * (nearest[near] / window.depth[near])[:, None]

    @property
    def next(self) -> Pose:
        """The motion by the next picture, if the object goes on as it has."""
        return self.stride @ self.motion

    def follow(self, seen: Observation) -> bool:
        """Find the `motion` to a later picture. Say whether that explains all that it shows."""
        assert seen.picture is not None
        if (motion := self._fitted(seen)) is None:
            return False
        front, vertices = motion.apply(self._front), self.view.read_vertices
        covered = (_depths(seen.picture, front) < front[:, 2] - self._gate).mean()
        travel = np.abs(motion.apply(vertices) - vertices).max() / self.view.subject.size
        if covered > tuning.GLANCE_COVERED or travel > tuning.GLANCE_TRAVEL:
            return False
        self.motion, self.stride = motion, motion @ self.motion.inverse()
        return True

    def _fitted(self, seen: Observation) -> Pose | None:
        """Return the motion by Gauss-Newton, if it is well known and leaves few outliers."""
        motion = self.next
        vaguest = np.diag(self.view.subject.twist(tuning.GLANCE_VAGUEST) ** -2.0)
        for _ in range(_STEPS):
            information, gradient, unexplained = vaguest / 100, np.zeros(6), 0.0
            for kind in self.kinds:
                rows = kind.linearise(seen, motion)
                unread = np.isnan(rows.residuals)
                misses = np.where(unread, 0, rows.residuals)
                sizes = np.abs(misses)
                spread = max(tuning.GLANCE_OUTLIER, 2 * sizes.sum() / len(sizes))
                weighted = rows.jacobian.T * (kind.share * ~unread / (1 + (misses / spread) ** 2))
                information += weighted @ rows.jacobian
                gradient += weighted @ misses
                wrong = (sizes > tuning.GLANCE_OUTLIER).sum() + unread.sum() / 3
                unexplained = max(unexplained, (wrong - 2) / len(sizes))
            twist = np.linalg.solve(information, gradient)
            if twist @ gradient < _STILL:
                return motion if unexplained <= tuning.GLANCE_OUTLIERS else None
            if twist @ vaguest @ twist > twist @ gradient:
                break
            motion = twisted(twist, self.centre) @ motion
        return None

    def _depth(self, seen: Observation, points: Floats, motion: Pose) -> tuple[Floats, Floats]:
        assert seen.picture is not None
        normals = motion.rotate(self._normals)
        return _behind(seen.picture, points, normals) - self._misses, normals

    def _outline(self, seen: Observation, points: Floats, motion: Pose) -> tuple[Floats, Floats]:
        assert seen.picture is not None
        wide = _profiles(seen.picture, points, self._planes, _HALF + _SHIFT)
        gaps = wide.take(_SHIFTED, axis=1) - self._profiles[:, None]
        costs = np.einsum("rskc,rskc->rs", gaps, gaps)
        best = costs[:, 1:-1].argmin(axis=1)
        before, at, after = costs[np.arange(len(best)), best + np.arange(3)[:, None]]
        fine = ((before - after) / (2 * (before + after - 2 * at) + 1e-6)).clip(-1, 1)
        return (best + 1 - _SHIFT + fine) / seen.picture.focal, self._planes

    def _corners(self, seen: Observation, points: Floats, motion: Pose) -> tuple[Floats, Floats]:
        rays, found = points[::2] / points[::2, 2:], np.zeros(len(self._ids), bool)
        if seen.corners is not None:
            found, rows = rows_of(self._ids, seen.corners)
            rays[found] = seen.corners.rays[rows]
        directions = planes_through(rays) / points[:, 2:]
        misses = -np.einsum("rc,rc->r", directions, points)
        return np.where(found.repeat(2), misses, np.nan), directions


def _depths(picture: Picture, points: Floats) -> Floats:
    """Return the readings (r,) that cover `points` (r, 3)."""
    columns, rows = np.rint(picture.project(points)).astype(np.intp).T
    height, width = picture.depth.shape
    inside = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
    return np.where(inside, picture.depth.take(rows * width + columns, mode="clip"), np.nan)


def _behind(picture: Picture, points: Floats, normals: Floats) -> Floats:
    """Return how far (r,) the readings lie from `points` (r, 3), along their `normals`."""
    along = np.einsum("rc,rc->r", normals, points)
    return np.asarray(along * (_depths(picture, points) / points[:, 2] - 1))


def _profiles(picture: Picture, points: Floats, planes: Floats, half: int) -> Floats:
    """Return the colours (r, 2 half + 1, 3) across edges, given by their `planes`' normals."""
    if picture.colour is None or not len(points):
        return np.zeros((len(points), 2 * half + 1, 3))
    across = np.arange(-half, half + 1)[:, None] * normalised(planes[:, None, :2])
    lines = (picture.project(points)[:, None] + across).astype(np.float32)
    return np.asarray(cv2.remap(picture.colour, lines, None, cv2.INTER_LINEAR), np.float32)
