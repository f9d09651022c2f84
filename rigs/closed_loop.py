"""A finer FEM as the truth, and servos that steer it through any source of estimates."""

from collections import deque
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from deform_estimator.core.estimate import Estimate, Status
from deform_estimator.core.pose import Pose
from deform_estimator.errors import SolverError
from deform_estimator.geometry.alignment import rigid_fit
from deform_estimator.meshing.box import box_mesh
from deform_estimator.steering.predictor import Predictor, carried
from deform_estimator.steering.servo import Command, ServoSettings

RATE = 30


def finer(model, vertices, poisson_ratio=0.48):
    """The same box, clamped at x = 0 or free, on another mesh and with another Poisson's ratio."""
    body, corners = model.body, model.body.mesh.vertices
    mesh = box_mesh(corners.min(axis=0), corners.max(axis=0), vertices)
    fixed = np.flatnonzero((mesh.vertices[:, 0] < 1e-9) & (not body.is_free))
    material = replace(body.material, poisson_ratio=poisson_ratio)
    return replace(model, body=replace(body, mesh=mesh, fixed=fixed, material=material))


def freed(model):
    return replace(model, body=replace(model.body, fixed=model.body.fixed[:0]))


class Plant:
    """The true object, whose grips follow twists. Within 2 mm of a FEM solution it is linear."""

    def __init__(self, truth: Predictor):
        self.truth, self._solution = truth, truth.held
        self._linear, self._since = truth.linearise(truth.held), np.zeros(6 * len(truth.patches))
        self.grippers = [Pose(translation=centre) for centre in truth.held.centres]

    def at(self, ties):
        """Where tied points are now."""
        return (
            ties.apply(self._linear.vertices) + carried(ties, self._linear.jacobian) @ self._since
        )

    @property
    def forces(self):
        return self._linear.forces + self._linear.stiffness @ self._since

    def follow(self, twists):
        steps = twists / RATE
        self.grippers = [
            Pose(Rotation.from_rotvec(step[3:]).as_matrix() @ g.rotation, g.translation + step[:3])
            for g, step in zip(self.grippers, steps, strict=True)
        ]
        self._since = self._since + steps.ravel()
        if self._linear.length(self._since) * self.truth.model.body.mesh.size > 0.002:
            self._solution = self.truth.moved(self._solution, self._since)
            self._linear, self._since = self.truth.linearise(self._solution), 0 * self._since


def noisy_truth(model, plant, random, noise=0.001):
    """A source: a function that gives the plant's estimate and pose, as they are now.

    Each coordinate is off by `noise`. Half of its variance moves the whole shape at once.
    """
    unloaded = model.body.mesh.vertices
    ties, none = plant.truth.tie(unloaded), np.zeros(0, dtype=bool)

    def look():
        errors = random.normal(size=unloaded.shape) + random.normal(size=3)
        seen = plant.at(ties) + noise * errors / 2**0.5
        pose = rigid_fit(unloaded, seen) if model.body.is_free else Pose()
        own, sigma = pose.inverse().apply(seen), np.full(len(seen), noise * 3**0.5)
        return Estimate(own, own - unloaded, sigma, Status.OK, "", none, none), pose

    return look


def run(servo, plant, look, goal, seconds=5.0, late_frames=2):
    """Return the true distance of the goal's worst point at the end; infinite if it buckles."""
    waiting = deque(maxlen=late_frames + 1)
    try:
        for _ in range(round(seconds * RATE)):
            waiting.append((*look(), plant.grippers))
            plant.follow(servo.update(*waiting[0], goal, late_frames / RATE).twists)
    except SolverError:
        return np.inf
    return np.linalg.norm(plant.at(plant.truth.tie(goal.points)) - goal.targets, axis=1).max()


class Broyden:
    """A servo with no model, at the same gain and speeds. It learns its Jacobian as it moves.

    It starts as if each point moved rigidly with the grippers, and most with the nearest. It learns
    after each 5 mm that they move.
    """

    ARM = 0.065  # metres: a turn counts as the move that it causes this far away

    def __init__(self, ties):
        self._ties, self._last = ties, None

    def _first_guess(self, points, grippers):
        arms = points[:, None] - [gripper.translation for gripper in grippers]
        shares = 1 / np.linalg.norm(arms, axis=2)
        shares /= shares.sum(axis=1, keepdims=True)
        swings = np.cross(np.eye(3), arms[:, :, None]).swapaxes(2, 3) / self.ARM
        rigid = np.concatenate([np.broadcast_to(np.eye(3), swings.shape), swings], axis=3)
        return (shares[..., None, None] * rigid).swapaxes(1, 2).reshape(points.size, -1)

    def update(self, estimate, pose, grippers, goal, age):
        if not estimate.status.usable:
            return Command(np.zeros((len(grippers), 6)))
        points, settings = pose.apply(self._ties.apply(estimate.vertices)).ravel(), ServoSettings()
        if self._last is None:
            self._jacobian = self._first_guess(points.reshape(-1, 3), grippers)
            self._last = points, grippers
        step = np.concatenate(
            [
                np.r_[now.translation - then.translation, self.ARM * _turn(then, now)]
                for then, now in zip(self._last[1], grippers, strict=True)
            ]
        )
        if np.linalg.norm(step) > 0.005:
            surprise = points - self._last[0] - self._jacobian @ step
            self._jacobian += 0.5 * np.outer(surprise, step) / (step @ step)
            self._last = points, grippers
        normal = self._jacobian.T @ self._jacobian + 0.05**2 * np.eye(len(step))
        step = np.linalg.solve(normal, self._jacobian.T @ (np.ravel(goal.targets) - points))
        twists = settings.gain * step.reshape(-1, 2, 3) / [[1], [self.ARM]]
        fastest = np.linalg.norm(twists, axis=2).max(axis=0) / [settings.speed, settings.turn_rate]
        return Command(twists.reshape(-1, 6) / max(1, *fastest))


def _turn(then, now):
    return Rotation.from_matrix(now.rotation @ then.rotation.T).as_rotvec()
