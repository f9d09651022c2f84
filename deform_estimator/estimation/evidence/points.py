"""Known points as a tracker reads them: each a position, or a ray from the sensor's origin."""

from dataclasses import dataclass

import numpy as np

from deform_estimator.core.arrays import Bools, Floats, Ints
from deform_estimator.core.mesh import normalised
from deform_estimator.core.pose import Pose
from deform_estimator.errors import ObservationError, RegistrationError
from deform_estimator.estimation import tuning
from deform_estimator.geometry.alignment import perspective_fits, rigid_fit
from deform_estimator.geometry.pca import in_a_line

FARTHEST = 1e6  # metres
_CLOSE = np.cos(0.01)  # a ray farther from the expected one differs by more than noise
_SMALLEST = 1e-7  # metres; no sigma or range counts as less


@dataclass(frozen=True, eq=False)
class Sightings:
    """p unit `rays` (p, 3) and `ranges` (p,), with the deviations of each (p,).

    `angles` is in radians. `along` is in metres, and infinite for a ray without depth.
    """

    rays: Floats
    ranges: Floats
    angles: Floats
    along: Floats

    def __getitem__(self, which: Ints | Bools) -> "Sightings":
        return Sightings(*(column[which] for column in vars(self).values()))

    @property
    def positions(self) -> Floats:
        """The points (p, 3); a ray's is at any distance."""
        return self.rays * self.ranges[:, None]

    @property
    def ranged(self) -> Bools:
        """Which have a depth."""
        return np.isfinite(self.along)

    def near(self, expected: Floats, slack: float) -> tuple[Floats, Floats]:
        """Return positions (p, 3), and roots (p, 3, 3) of their information; the last is the ray.

        Direction and range are compared apart, about the `expected` ray. Rays that were taken as
        lines would all meet at the camera, and pull the point there. `slack` is a further variance.
        """
        guessed = np.sqrt(np.einsum("pc,pc->p", expected, expected)) + _SMALLEST
        ranges = np.where(self.ranged, self.ranges, guessed)
        across = (self.angles * ranges) ** 2
        weights = (np.column_stack([across, across, self.along**2]) + slack) ** -0.5
        sight = expected / guessed[:, None]
        close = np.einsum("pc,pc->p", sight, self.rays)[:, None] > _CLOSE
        sight = np.where(close, sight, self.rays)
        positions = self.rays * guessed[:, None] + sight * (ranges - guessed)[:, None]
        # The reflection that turns the z axis into each ray turns x and y across it.
        sign = np.where(sight[:, 2:] > 0, 1.0, -1.0)
        mirror = normalised(sight + sign * [0, 0, 1])
        axes = (2 * mirror[:, :, None] * mirror[:, None] - np.eye(3)) * sign[:, None]
        return positions, axes * weights[:, :, None]


def sightings_of(
    positions: Floats, across: Floats, along: Floats, noise: float, distance: float
) -> tuple[Sightings, Bools]:
    """Return the sightings of points (p, 3), and which of them (p,) are of any use.

    A sigma that is not stated is `noise`; for a ray, whose length means nothing, it holds at
    `distance`.
    """
    with np.errstate(all="ignore"):
        ranges, rays = np.sqrt(np.einsum("pc,pc->p", positions, positions)), along > FARTHEST
        usable = (ranges < FARTHEST) & ~(across > FARTHEST) & ((ranges > 0) | ~rays)
        positions = np.where((ranges > 0)[:, None], positions, [0, 0, _SMALLEST])
        ranges = np.maximum(ranges, _SMALLEST)
        stated = np.maximum(across, _SMALLEST) / ranges
        angles = np.where(np.isnan(across), noise / np.where(rays, distance, ranges), stated)
        along = np.where(
            rays, np.inf, np.where(np.isnan(along), noise, np.maximum(along, _SMALLEST))
        )
        return Sightings(positions / ranges[:, None], ranges, angles, along), usable


def pose_from_points(points: Floats, seen: Sightings, slack: float) -> tuple[Pose, float]:
    """Return the `sensor_from_points` (m, 3) that best explains them, and its RMS miss in metres.

    Each is known to `slack` a coordinate. Raises RegistrationError where they fix no one pose.
    """
    ranged = seen.ranged
    if len(points) < (3 if ranged.sum() >= 3 else 4):
        raise RegistrationError(
            f"only {len(points)} markers are seen; a pose needs 3 with depth, or 4 without"
        )
    if in_a_line(points):
        raise RegistrationError(
            f"the {len(points)} markers seen lie in a line, so the turn about it is unknown"
        )
    poses = perspective_fits(points, seen.rays)
    if ranged.sum() >= 3:
        poses.append(rigid_fit(points[ranged], seen.positions[ranged]))
    if not poses:
        raise RegistrationError("the rays do not come from one camera that sees the markers apart")
    fits = []
    for pose in poses:
        expected = pose.apply(points)
        positions, roots = seen.near(expected, slack**2)
        misses = (roots @ (positions - expected)[..., None])[..., 0]
        # Only what two deviations do not cover is a miss: a range from a tag's size is vague.
        metres = (np.abs(misses) - 2).clip(0) / np.maximum(np.linalg.norm(roots, axis=2), 1e-12)
        fits.append((float(np.square(misses).sum()), float(np.sqrt(3 * np.mean(metres**2))), pose))
    (cost, miss, best), *others = sorted(fits, key=lambda each: each[0])
    for other_cost, _, other in others:
        distinct = np.trace(best.rotation.T @ other.rotation) < 1 + 2 * np.cos(tuning.DISTINCT_TURN)
        if distinct and other_cost < min(cost, 20 * len(points)) + tuning.CLEARLY_WORSE:
            raise RegistrationError(
                "two poses fit the markers alike, as a flat layout does without good depth; "
                "move the camera nearer, or add a marker out of their plane"
            )
    return best, miss


def checked(name: str, values: object, shape: tuple[int, ...]) -> Floats:
    """Return `values` as floats of `shape`, where -1 is any length, or raise ObservationError."""
    array = np.asarray(values)
    fits = array.ndim == len(shape) and all(
        wanted in (-1, found) for wanted, found in zip(shape, array.shape, strict=True)
    )
    if not fits or array.dtype.kind not in "fiu":
        raise ObservationError(
            f"{name} must be numbers of shape {shape}, not {array.dtype} of {array.shape}"
        )
    if name.startswith("sigma") and (array < 0).any():
        raise ObservationError(f"{name} is negative: {np.nanmin(array):g}")
    return array.astype(float, copy=False)
