"""What a robot may report wrongly of its grippers, and the errors of the estimates that follow."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from deform_estimator.core.pose import Pose
from deform_estimator.estimation.live import LiveEstimator
from deform_estimator.geometry.alignment import rigid_fit
from rigs.mock_run import follow


def each_gripper(frames, change):
    return [replace(frame, grippers=tuple(map(change, frame.grippers))) for frame in frames]


def miscalibrated(frames, seed):
    """The hand-eye calibration is 1 degree and 3 mm off, in random directions."""
    turn, shift = (
        way / np.linalg.norm(way) for way in np.random.default_rng(seed).normal(size=(2, 3))
    )
    error = Pose(Rotation.from_rotvec(np.radians(turn)).as_matrix(), 0.003 * shift)
    return each_gripper(frames, lambda jaws: jaws.moved(error))


def displaced(frames, shift=(0, 0, 0), opening=0.0):
    """The gripper is reported `shift` away along its own axes, and wider by `opening`."""
    offset = Pose(translation=np.array(shift, dtype=float))
    return each_gripper(
        frames,
        lambda j: replace(j, sensor_from_gripper=j.pose @ offset, opening=j.opening + opening),
    )


def delayed(frames, by=0, stuck_at=np.inf):
    """The reports come `by` frames late, and stop changing at the frame `stuck_at`."""
    return [
        replace(frame, grippers=frames[int(min(max(index - by, 0), stuck_at))].grippers)
        for index, frame in enumerate(frames)
    ]


@dataclass
class Errors:
    """Each frame's result, and its squared errors and sigmas (frames, vertices).

    `shape` is what is left of the error after the best rigid fit.
    """

    results: list
    placed: np.ndarray
    shape: np.ndarray
    variance: np.ndarray
    variance_of_shape: np.ndarray

    @classmethod
    def of(cls, stream, frames, grippers=True):
        """Estimate `frames`. The first pose is given, so that a symmetric object is not turned."""
        live = LiveEstimator(stream.model, frames[0].camera_from_object, gripper=stream.gripper)
        steps, rows = list(follow(stream, frames, estimator=live, grippers=grippers)), []
        for step in steps:
            found, truth, result = step.vertices, step.frame.vertices, step.result
            fitted = rigid_fit(found, truth).apply(found)
            errors = (np.linalg.norm(each - truth, axis=1) for each in (found, fitted))
            rows.append([*errors, result.estimate.sigma, result.sigma_in_object])
        return cls([step.result for step in steps], *np.square(rows).swapaxes(0, 1))

    def rmse(self, which=slice(None)):
        return float(self.placed[which].mean() ** 0.5)

    def over_sigma(self, which=slice(None)):
        """Return the RMS of error over sigma: in the camera's frame, and of the shape alone."""
        ratios = self.placed / self.variance, self.shape / self.variance_of_shape
        return tuple(float(each[which].mean() ** 0.5) for each in ratios)

    def confidently_wrong(self, size):
        """Count the usable frames whose error is over both three sigmas and 0.75 % of the size."""
        usable = [result.estimate.status.usable for result in self.results]
        limits = np.maximum(9 * self.variance.mean(axis=1), (0.0075 * size) ** 2)
        return int((usable & (self.placed.mean(axis=1) > limits)).sum())
