"""A grip: no finger is inside the object, and what the pads press lies on them and does not slide.

A pad presses where the unloaded object is at least as wide as the opening. That needs no
calibration, and it holds however little of the place the camera sees.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.core.gripper import Gripper
from deform_estimator.core.mesh import Surface, TetMesh, area_normals, normalised
from deform_estimator.core.observation import Jaws
from deform_estimator.core.pose import Pose
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.points import FARTHEST
from deform_estimator.estimation.evidence.rows import Rows
from deform_estimator.estimation.filter.state import State, motion_jacobian, twisted
from deform_estimator.estimation.filter.view import View
from deform_estimator.geometry.embedding import Embedding
from deform_estimator.geometry.rays import cast

SIDEWAYS = np.eye(3)[::2]
"""The directions along a pad."""

_TIP, _ROW = 9, 3  # of a pad's probes lie on the square at its tip; a thin rod meets only one row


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
        """The state's block for its grasp: a turn, a shift, and the dent's two bows and depth."""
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
        return twisted(state[self.hand_eye]) @ self.jaws.pose

    @cached_property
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
class Touch:
    """What a hand's probes meet on the mesh, in the gripper's frame."""

    points: Embedding  # p material points
    places: Floats  # (p, 3) their probes
    normals: Floats  # (p, 3) of the surface
    pressed: Bools  # (p,) by the pads; the others are inside a finger, and must give way
    lines: Floats  # (2, l, 3) the unloaded ends of all the material between the pads

    @classmethod
    def of(cls, hand: Hand, mesh: TetMesh, vertices: Floats) -> "Touch | None":
        """Look along each probe's normal for the `vertices` (n, 3), in the gripper's frame."""
        opening = hand.jaws.opening
        reach = opening * (1 / tuning.TIGHTEST - 1) / 2 + 2 * hand.play
        if np.abs(vertices).max(axis=1).min() > reach + opening + hand.size.finger_length:
            return None
        probes, ways = hand.probes
        hits = cast(Surface(vertices, mesh.triangles), probes - reach * ways, ways)
        corners, gaps = mesh.triangles[hits.faces], np.minimum(hits.distances - reach, FARTHEST)
        normals = normalised(area_normals(vertices, corners))
        met = (hits.faces >= 0) & (-(normals * ways).sum(axis=1) > tuning.PAD_FACING)

        pads = np.flatnonzero(ways[:, 1]).reshape(2, -1)
        ends = Embedding(corners, hits.weights).apply(mesh.vertices)[pads]
        widths, aside = np.linalg.norm(ends[0] - ends[1], axis=1), np.subtract(*gaps[pads]) / 2
        between = met[pads].all(axis=0) & (np.abs(aside) < 3 * hand.play)
        between &= (opening > tuning.TIGHTEST * widths) & (between[:_TIP].sum() >= _ROW)
        pressed = np.zeros(len(probes), dtype=bool)
        pressed[pads] = between & (widths > opening - tuning.TOUCHING * mesh.size)
        used = pressed | (met & (gaps < 0) & (gaps > -tuning.GATE * mesh.size))
        if not used.any():
            return None
        points = Embedding(corners[used], hits.weights[used])
        return cls(points, probes[used], normals[used], pressed[used], ends[:, between])


class GripEvidence:
    """One `hand` at one instant. `variance` (n,) is what its dent and its speed leave open.

    While it holds the object, `taken` is its contact when it took hold, and `detail` (n, 3) is the
    part of its dent that the modes lack. `linearise` leaves the present `contact`, and the rows
    `touching` and `sticking`, which hold at the state's `values`.
    """

    def __init__(self, hand: Hand, taken: Touch | None, detail: Floats, variance: Floats) -> None:
        self.hand, self.taken, self.detail = hand, taken, detail
        self.variance = variance
        self.contact: Touch | None = None

    @property
    def holds(self) -> bool:
        """Whether the pads press the object."""
        return self.contact is not None and bool(self.contact.pressed.any())

    def find(self, view: View) -> None:
        """Find the `contact` with the mesh as `view` has it."""
        gripper_from_object = self.hand.pose(view.state).inverse() @ view.sensor_from_object
        vertices = gripper_from_object.apply(view.vertices + self.detail)
        self.contact = Touch.of(self.hand, view.subject.mesh, vertices)

    def linearise(self, view: View) -> Rows:
        """Return a row for each probe that touches the surface, and two for each that took hold."""
        self.find(view)
        self.values, now, then = view.state.values, self.contact, self.taken
        self.touching = self.sticking = Rows(np.zeros(0), np.zeros((0, len(self.values))))
        if now:
            self.touching = self._rows(view, now.points, now.places, now.normals[:, None])
        if then and self.holds:
            slopes, first = motion_jacobian(then.places), view.state.blocks[self.hand.grasp].span
            places = then.places + slopes @ view.state[self.hand.grasp][:6]
            sideways = SIDEWAYS * then.pressed[:, None, None]
            by_grasp = np.zeros((len(places), 2, len(self.values)))
            by_grasp[..., first.start : first.start + 6] = sideways @ slopes
            self.sticking = self._rows(view, then.points, places, sideways, by_grasp)
        return Rows.joined([self.touching, self.sticking])

    def _rows(
        self,
        view: View,
        tied: Embedding,
        places: Floats,
        directions: Floats,
        by_places: Floats | float = 0.0,
    ) -> Rows:
        """Return `tied` points against the gripper's `places` (p, 3), along `directions`."""
        pose, local = self.hand.pose(view.state), tied.apply(view.vertices + self.detail)
        places, directions = pose.apply(places), pose.rotate(directions)
        residuals = directions @ (places - view.sensor_from_object.apply(local))[..., None]
        each = tied[np.arange(len(local)).repeat(directions.shape[1])]
        rows = view.slopes(each, directions.reshape(-1, 3), true=True)
        rows = rows.reshape(*directions.shape[:2], -1) - by_places
        rows[..., view.state.blocks[self.hand.hand_eye].span] = -directions @ motion_jacobian(
            places
        )
        further = tied.spread(self.variance + view.allowance)[:, None] / 3
        variance = (tuning.PAD * view.subject.size) ** 2 + further
        share = min(1.0, tuning.INDEPENDENT_GRIP / len(local))
        return Rows.weighted(residuals[..., 0], rows, (share / variance) ** 0.5)
