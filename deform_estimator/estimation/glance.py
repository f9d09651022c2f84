"""A quick look at a picture: where has an object that keeps its shape gone since a keyframe?

The depth, the outline and the corners are each read against the keyframe's own picture, so the
errors of the mesh cancel. Whatever a rigid motion does not explain calls for a full frame.
"""

from collections.abc import Callable

import cv2
import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.estimate import Expected
from deform_estimator.core.mesh import cross, normalised
from deform_estimator.core.observation import Observation, Picture
from deform_estimator.core.pose import Pose
from deform_estimator.estimation import tuning
from deform_estimator.estimation.frame import Frame
from deform_estimator.estimation.sight import PictureEvidence
from deform_estimator.estimation.state import State, adjoint, twisted
from deform_estimator.estimation.subject import Subject
from deform_estimator.estimation.view import OBJECT, Sensor, View
from deform_estimator.estimation.window import grown

_HALF, _SHIFT = 3, 4  # pixels: half of the colours' profile across an edge, and its search each way
_STEPS = 4
_STILL = 12.6  # the 95th percentile of a chi-square of six: a smaller motion is noise

Reading = Callable[[Observation, Floats, Pose], tuple[Floats, Floats]]
"""Gives the residuals (r,) of moved points (r, 3), NaN where unread, and their directions."""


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
        depth, outline, _ = evidence.matched(view)
        inner = grown(comparison.own & comparison.covered, -1)
        picture, corners, noise = window.picture, evidence.corners, evidence.sight.noise
        self.view, self.motion, self.stride = view, Pose(), Pose()
        self._seeing, self._gate = evidence.seeing, window.gate

        def cells(points: Floats) -> np.ndarray:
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
        self._kinds: list[tuple[Reading, Floats, float, Floats]] = [
            (self._corners, spots, noise["texture"].deviation, np.ones(len(spots))),
            (self._depth, skin[kept], noise["depth"].deviation, depth.share[kept]),
            (self._outline, edges, noise["outline"].deviation, outline.share),
        ]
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
        subject, motion = self.view.subject, self.next
        centre = self.view.read_vertices.mean(axis=0)
        vaguest, about = (
            np.diag(subject.twist(tuning.GLANCE_VAGUEST) ** -2.0),
            adjoint(Pose(), centre),
        )
        for _ in range(_STEPS):
            information, gradient, unexplained = vaguest / 100, np.zeros(6), 0.0
            for read, places, deviation, share in self._kinds:
                if not len(places):
                    continue
                points = motion.apply(places)
                misses, directions = read(seen, points, motion)
                wrenches = np.hstack([cross(points, directions), directions])
                slopes = (wrenches if read == self._corners else wrenches @ self._seeing) @ about
                misses, unread = np.nan_to_num(misses / deviation), np.isnan(misses)
                spread = max(tuning.GLANCE_OUTLIER, 2 * np.abs(misses).mean())
                weights = share * ~unread / (1 + (misses / spread) ** 2)
                information += slopes.T * weights @ slopes / deviation**2
                gradient += weights * misses @ slopes / deviation
                wrong = (np.abs(misses) > tuning.GLANCE_OUTLIER).sum() + unread.sum() / 3
                unexplained = max(unexplained, (wrong - 2) / len(places))
            twist = np.linalg.solve(information, gradient)
            if twist @ gradient < _STILL:
                break
            if twist @ vaguest @ twist > twist @ gradient:
                return False
            motion = twisted(twist, centre) @ motion
        else:
            return False
        front = motion.apply(self._front)
        covered = _depths(seen.picture, front) < front[:, 2] - self._gate
        travel = np.abs(motion.apply(self.view.read_vertices) - self.view.read_vertices).max()
        if (
            unexplained > tuning.GLANCE_OUTLIERS
            or covered.mean() > tuning.GLANCE_COVERED
            or travel > tuning.GLANCE_TRAVEL * subject.size
        ):
            return False
        self.motion, self.stride = motion, motion @ self.motion.inverse()
        return True

    def _depth(self, seen: Observation, points: Floats, motion: Pose) -> tuple[Floats, Floats]:
        assert seen.picture is not None
        normals = motion.rotate(self._normals)
        return _behind(seen.picture, points, normals) - self._misses, normals

    def _outline(self, seen: Observation, points: Floats, motion: Pose) -> tuple[Floats, Floats]:
        assert seen.picture is not None
        wide = _profiles(seen.picture, points, self._planes, _HALF + _SHIFT)
        shifted = np.lib.stride_tricks.sliding_window_view(wide, 2 * _HALF + 1, axis=1)
        gaps = shifted - self._profiles.swapaxes(1, 2)[:, None]
        costs = np.einsum("rsck,rsck->rs", gaps, gaps)
        best = costs[:, 1:-1].argmin(axis=1)[:, None]
        before, at, after = np.take_along_axis(costs, best + np.arange(3), axis=1).T
        fine = ((before - after) / (2 * (before + after - 2 * at) + 1e-6)).clip(-1, 1)
        return (best[:, 0] + 1 - _SHIFT + fine) / seen.picture.focal, self._planes

    def _corners(self, seen: Observation, points: Floats, motion: Pose) -> tuple[Floats, Floats]:
        rays = np.full((len(self._ids), 2), np.nan)
        if seen.corners is not None:
            _, old, new = np.intersect1d(self._ids, seen.corners.ids, True, return_indices=True)
            rays[old] = seen.corners.rays[new, :2]
        directions = np.column_stack([np.tile(np.eye(2), (len(rays), 1)), -rays.ravel()])
        directions = np.nan_to_num(directions) / points[:, 2:]
        return rays.ravel() - (points[::2, :2] / points[::2, 2:]).ravel(), directions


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
