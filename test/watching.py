"""A camera that watches the shipped bar's markers, without images."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

from deform_estimator.core.observation import Observation
from deform_estimator.core.pose import Pose
from deform_estimator.core.storage import load_model
from deform_estimator.geometry.embedding import embed


@cache
def bar():
    return load_model("bar")


@cache
def bar_without_fixture():
    return replace(bar(), markers=replace(bar().markers, on_fixture=(), on_board=False))


def rest(model):
    return model.body.mesh.vertices + model.rest


def bent(model, by=0.04):
    """The grasp, unseen in training, whose largest move is nearest to `by` metres."""
    moves = model.unseen.displacements[model.unseen.action == 1]
    largest = np.linalg.norm(moves, axis=2).max(axis=1)
    return model.body.mesh.vertices + moves[np.abs(largest - by).argmin()]


def moved(turn=(0, 0, 0), shift=(0, 0, 0)):
    return Pose(Rotation.from_rotvec(turn).as_matrix(), np.array(shift, dtype=float))


def looking(view=(0, 1, -1), distance=0.5):
    """The camera_from_object of a camera that looks at the bar along `view`."""
    forward = np.array(view) / np.linalg.norm(view)
    right = np.cross(forward, [0, 0, 1]) / np.linalg.norm(forward[:2])
    rotation = np.array([right, np.cross(forward, right), forward])
    return Pose(rotation, [0, 0, distance] - rotation @ [0.08, 0.025, 0.025])


def rms(differences):
    return np.sqrt(np.mean(np.sum(np.square(differences), axis=-1)))


class Watcher:
    """Noisy observations at 30 Hz. An infinite `along` gives rays of unit length."""

    def __init__(self, model, pose=None, across=2e-4, along=5e-4, frame="camera", stuck=0.0):
        self.model, self.pose, self.frame = model, pose or looking(), frame
        self.across, self.along, self.stamp = across, along, 0.0
        self.random = np.random.default_rng(len(frame))
        self.count = len(model.markers.on_object)
        self.places = model.markers.positions + stuck
        self._embedding = embed(model.body.mesh, self.places[: self.count])

    def markers(self, shape):
        return np.concatenate([self._embedding.apply(shape), self.places[self.count :]])

    def see(self, shape, hidden=(), errors=0.0):
        points = self.pose.apply(self.markers(shape) + errors)
        ids = np.setdiff1d(np.arange(len(points)), hidden)
        ranges = np.linalg.norm(points[ids], axis=1, keepdims=True)
        rays = points[ids] / ranges
        noise = self.random.normal(size=rays.shape)
        radial = np.sum(noise * rays, axis=1, keepdims=True) * rays
        positions = points[ids] + self.across * (noise - radial)
        across, along = np.full(len(ids), self.across), np.full(len(ids), self.along)
        if np.isinf(self.along):
            positions, across = positions / ranges, across / ranges[:, 0]
        else:
            positions = positions + self.along * radial
        self.stamp += 1 / 30
        return Observation(ids, positions, across, along, self.stamp, self.frame)

    def feed(self, live, shape, frames=1, **faults):
        return [live.update(self.see(shape, **faults)) for _ in range(frames)][-1]

    def error(self, result, shape):
        """The vertex RMSE in this camera's frame."""
        estimated = result.sensor_from_object.apply(result.estimate.vertices)
        return rms(estimated - self.pose.apply(shape))
