"""The two measured objects of the shared data: a compressed cube and a loaded beam."""

import csv
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from deform_estimator.geometry.embedding import embed

FIXTURE = ("base1", "base2", "base3")
TIPS = ("tip1", "tip2", "tip3")


@dataclass(frozen=True)
class Misses:
    """Distances of predicted points from measured ones, with the sigma of each, in metres."""

    distances: np.ndarray
    sigmas: np.ndarray
    statuses: list

    @property
    def rms(self):
        return np.sqrt(np.mean(self.distances**2))

    @property
    def sigma_ratio(self):
        return np.sqrt(np.mean((self.distances / self.sigmas) ** 2))


def read_positions(path, *keys):
    """Return {values of `keys`: {marker: position in metres}}."""
    groups = {}
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            position = np.array([float(row[axis]) for axis in "xyz"]) / 1000
            groups.setdefault(tuple(row[key] for key in keys), {})[row["marker"]] = position
    return groups


def predict(estimator, observed, unloaded):
    """Return the positions and sigmas of `unloaded` points, and the status."""
    estimate = estimator.estimate(observed)
    points = embed(estimator.model.body.mesh, unloaded)
    sigmas = points.spread(estimate.sigma)
    return points.apply(estimate.vertices), sigmas, str(estimate.status)


def cube_misses(estimator, folder, frame):
    """Predict the 340 other beads from the model's three."""
    frames = read_positions(folder / "beads.csv", "frame")
    rest, now = frames["0",], frames[str(frame),]
    names = [marker.name for marker in estimator.model.markers.on_object]
    others = [name for name in rest if name not in names]
    observed, unloaded = [now[name] for name in names], np.array([rest[name] for name in others])
    found, sigmas, status = predict(estimator, observed, unloaded)
    return Misses(np.linalg.norm(found - [now[name] for name in others], axis=1), sigmas, [status])


def beam_misses(estimator, folder, load):
    """Predict each settled tip marker from the other two, in both takes of one load.

    Each take is moved rigidly so that its fixture markers lie where they did in `gravity_b`,
    the take that defines the data's frame.
    """
    poses = read_positions(folder / "static_poses.csv", "take", "state")
    home = np.array([poses["gravity_b", "held"][name] for name in FIXTURE])
    distances, sigmas, statuses = [], [], []
    for take in (f"{load}_a", f"{load}_b"):
        fixture, tips = (
            np.array([poses[take, "settled"][name] for name in names]) for names in (FIXTURE, TIPS)
        )
        turn = Rotation.align_vectors(home - home.mean(axis=0), fixture - fixture.mean(axis=0))[0]
        tips = turn.apply(tips - fixture.mean(axis=0)) + home.mean(axis=0)
        for hidden in range(3):
            observed = np.where(np.arange(3)[:, None] == hidden, np.nan, tips)
            found, sigma, status = predict(estimator, observed, estimator.model.markers.positions)
            distances.append(np.linalg.norm(found[hidden] - tips[hidden]))
            sigmas.append(sigma[hidden])
            statuses.append(status)
    return Misses(np.array(distances), np.array(sigmas), statuses)
