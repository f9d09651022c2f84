"""A grip: no finger is inside the object, and what the pads press lies on them and does not slide.

A pad presses where the unloaded object is at least as wide as the opening. That needs no
calibration, and it holds however little of the place the camera sees.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.gripper import Gripper
from deform_estimator.core.mesh import Surface, area_normals, normalised
from deform_estimator.core.observation import Jaws
from deform_estimator.core.pose import Pose
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.rows import Rows
from deform_estimator.estimation.prior import MaterialPoints
from deform_estimator.estimation.state import State, motion_jacobian
from deform_estimator.estimation.view import View
from deform_estimator.geometry.embedding import Embedding
from deform_estimator.geometry.rays import cast

_INDEPENDENT = 4  # readings in all that two fingers touch
_TIP = 9  # of a pad's probes lie on the square at its tip
_LEAST_FACING = 0.5  # the cosine between a finger and a surface that it can press


@dataclass(frozen=True, eq=False)
class Hand:
    """A gripper of some `size`, as the robot reports it in the sensor's `frame`."""

    jaws: Jaws
    size: Gripper
    frame: str

    @property
    def hand_eye(self) -> str:
        """The state's block for the report's error: a turn about the sensor, and a shift."""
        return f"hand-eye of {self.jaws.name!r} in {self.frame}"

    @property
    def grasp(self) -> str:
        """The state's block for where it holds the object, against where its `Ties` say."""
        return f"grasp of {self.jaws.name}"

    @property
    def play(self) -> float:
        """One deviation of the reported place before anything is learnt, in metres."""
        turn, shift = tuning.HAND_EYE
        return float(np.hypot(shift, turn * np.linalg.norm(self.jaws.pose.translation)))

    def pose(self, state: State) -> Pose:
        """Return `sensor_from_gripper`, corrected by what the `state` has learnt."""
        if self.hand_eye not in state.blocks:
            return self.jaws.pose
        error = state[self.hand_eye]
        return Pose(cv2.Rodrigues(error[:3])[0], error[3:]) @ self.jaws.pose

    def probes(self) -> tuple[Floats, Floats]:
        """Return points (p, 3) of the one pad, of the other and of both tips, and their normals."""
        width, half = self.size.finger_width, self.jaws.opening / 2
        along = np.append(
            np.array([1, 0, -1]) * width / 3, np.linspace(-width / 3, -self.size.reach, 5)[1:-1]
        )
        pad = np.array([(x, half, z) for z in along for x in along[:3]])
        tip = np.array([(x, half + self.size.finger_thickness / 2, width / 2) for x in along[:3:2]])
        points = np.vstack([pad, pad * [1, -1, 1], tip, tip * [1, -1, 1]])
        return points, np.repeat([[0, -1.0, 0], [0, 1, 0], [0, 0, 1]], [len(pad), len(pad), 4], 0)


@dataclass(frozen=True, eq=False)
class Ties:
    """Material `points` that the pads took, and their `places` (p, 3) in the gripper's frame."""

    points: MaterialPoints
    places: Floats


class GripEvidence:
    """One `hand` at one instant, moving at `speed`, with the `ties` of its grasp if it has one.

    After `linearise`, `pressed` is what its pads hold, and `touching` and `sticking` are its rows
    at the state's `values`.
    """

    def __init__(self, hand: Hand, ties: Ties | None, speed: float = 0.0) -> None:
        self.hand, self.ties, self._blur = hand, ties, speed * tuning.LATENCY
        self._probes, self._normals = hand.probes()
        self.pressed: Ties | None = None

    def linearise(self, view: View) -> Rows:
        """Return a row for each probe that touches the surface, and two for each tie."""
        self.values = view.state.values
        self.touching = self.sticking = Rows(np.zeros(0), np.zeros((0, len(self.values))))
        pose = self.hand.pose(view.state)
        gripper_from_object = pose.inverse() @ view.sensor_from_object
        self._touch(view, pose, gripper_from_object.apply(view.vertices))
        if self.pressed and self.ties:
            self._stick(view, pose, self.ties)
        return Rows(
            np.concatenate([self.touching.residuals, self.sticking.residuals]),
            np.concatenate([self.touching.jacobian, self.sticking.jacobian]),
        )

    def _touch(self, view: View, pose: Pose, vertices: Floats) -> None:
        """Find the surface along each probe's normal. `vertices` are in the gripper's frame."""
        mesh, opening, self.pressed = view.subject.mesh, self.hand.jaws.opening, None
        reach = opening * (1 / tuning.TIGHTEST - 1) / 2 + 2 * self.hand.play
        if np.abs(vertices).max(axis=1).min() > reach + opening + self.hand.size.finger_length:
            return
        surface = Surface(vertices, mesh.triangles)
        hits = cast(surface, self._probes - reach * self._normals, self._normals)
        corners, gaps = mesh.triangles[hits.faces], hits.distances - reach
        normals = normalised(area_normals(vertices, corners))
        met = (hits.faces >= 0) & (-(normals * self._normals).sum(axis=1) > _LEAST_FACING)

        count = np.count_nonzero(self._normals[:, 1] > 0)
        places = Embedding(corners, hits.weights).apply(mesh.vertices)
        widths = np.linalg.norm(places[:count] - places[count : 2 * count], axis=1)
        between = met[:count] & met[count : 2 * count]
        between &= np.abs(gaps[:count] - gaps[count : 2 * count]) < 6 * self.hand.play
        tight = widths > opening - 3 * tuning.PAD * view.subject.size
        tight &= between & (opening > tuning.TIGHTEST * widths) & (between[:_TIP].mean() > 0.5)
        pressed = np.concatenate([tight, tight, np.zeros(4, dtype=bool)])
        used = pressed | (met & (gaps < 0) & (gaps > -tuning.GATE * view.subject.size))
        if not used.any():
            return
        points = view.subject.prior.points(Embedding(corners[used], hits.weights[used]))
        self.touching = self._rows(view, pose, points, self._probes[used], normals[used, None])
        if tight.any():
            self.pressed = Ties(points[pressed[used]], self._probes[pressed])

    def _stick(self, view: View, pose: Pose, ties: Ties) -> None:
        slopes = motion_jacobian(ties.places)
        places = ties.places + slopes @ view.state[self.hand.grasp]
        sideways = np.tile(np.eye(3)[::2], (len(places), 1, 1))
        self.sticking = self._rows(view, pose, ties.points, places, sideways, sideways @ slopes)

    def _rows(
        self,
        view: View,
        pose: Pose,
        points: MaterialPoints,
        places: Floats,
        directions: Floats,
        by_grasp: Floats | None = None,
    ) -> Rows:
        """Return `points` against the gripper's `places` (p, 3), along `directions` (p, r, 3)."""
        blocks, local = view.state.blocks, points.at(view.coefficients)
        places, directions = pose.apply(places), pose.rotate(directions)
        residuals = directions @ (places - view.sensor_from_object.apply(local))[..., None]
        rows = view.jacobian(local, points.modes, directions, true=True)
        rows[..., blocks[self.hand.hand_eye].span] = -directions @ motion_jacobian(places)
        if by_grasp is not None:
            rows[..., blocks[self.hand.grasp].span] = -by_grasp
        variance = (tuning.PAD * view.subject.size) ** 2 + self._blur**2 + view.allowance.mean() / 3
        share = min(1.0, _INDEPENDENT / len(local))
        return Rows.weighted(residuals[..., 0], rows, (share / variance) ** 0.5)
