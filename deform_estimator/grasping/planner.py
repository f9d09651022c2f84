"""Antipodal grasps on the deformed surface, best first and steady from frame to frame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike
from scipy import constants
from scipy.spatial import KDTree

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.estimate import Estimate
from deform_estimator.core.gripper import Gripper
from deform_estimator.core.loading import Support
from deform_estimator.core.mesh import area_normals, normalised
from deform_estimator.core.model import Model
from deform_estimator.core.pose import Pose
from deform_estimator.estimation.evidence.points import checked
from deform_estimator.geometry.embedding import embed
from deform_estimator.geometry.sampling import axes_across, sample_surface
from deform_estimator.grasping.obstacles import Clamp, above, apart
from deform_estimator.grasping.pairs import find_pairs
from deform_estimator.grasping.situation import SPACING, Situation
from deform_estimator.grasping.surface import PADDING_SIGMAS, PlannerSurface

__all__ = ["Grasp", "GraspPlanner", "Gripper", "Squeeze"]

# A grasp overtakes one of the last frame only if its score is higher by this much.
HYSTERESIS = 0.1
_CLOUD_POINTS = (1000, 8000)
_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)  # of the approaches about a pair's line
_AROUND = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_NOTHING = np.empty((0, 3))
_TRIED = 3  # of a pair's approaches against the deformed surface, in one frame


@dataclass(frozen=True)
class Squeeze:
    """How to close the jaws so that they carry the object's weight, and what that does to it."""

    width: float  # between the closed jaws
    force: float  # newtons, of each finger
    strain: float  # the largest in the lifted object


@dataclass(frozen=True, eq=False)
class Grasp:
    """`pose` is object_from_grasp: midway between the contacts, z approaches, y closes."""

    pose: Pose
    contacts: Floats  # (2, 3) in the object's frame
    width: float
    score: float  # from 0 to 1
    squeeze: Squeeze | None = None  # only from the planner that simulates the squeeze


class GraspPlanner:
    """Plans up to `count` grasps. Their contacts are points of the material, so they ride on it."""

    _LIFTS = False  # whether a clamped object is to be lifted too

    def __init__(self, model: Model, gripper: Gripper | None = None, count: int = 10) -> None:
        self.gripper = gripper = gripper or Gripper()
        self._count, self._view = count, np.array(model.markers.view)
        self._surface, self._clamp = PlannerSurface(model), Clamp(model.body, gripper)
        # A bare free object's place errs by the camera's calibration, as all about it does.
        self._by_shape = model.body.is_free and not model.markers.all
        mesh, unloaded = model.body.mesh, self._surface.unloaded

        area = np.linalg.norm(area_normals(unloaded.vertices, unloaded.triangles), axis=1).sum()
        needed = area / (min(gripper.finger_thickness, gripper.finger_width) / 2) ** 2
        self._cloud, _ = sample_surface(unloaded, int(np.clip(needed, *_CLOUD_POINTS)))
        self._spacing = float(np.sqrt(area / len(self._cloud.indices)))
        self._unloaded_cloud = self._cloud.apply(unloaded.vertices)

        self._pairs = find_pairs(unloaded, gripper, model.body.is_free)
        self._unloaded_contacts = contacts = self._pairs.measure(unloaded.vertices)[0]
        centres, lines = contacts.mean(axis=1), normalised(contacts[:, 1] - contacts[:, 0])
        self._across = axes_across(lines)[:, 0]
        # A short line across each pair is tied to the material, so its approaches turn with it.
        step = self._across * gripper.finger_width
        self._ends = [embed(mesh, centres + side * step) for side in (-1, 1)]
        self._merits = self._pairs.support
        if self._LIFTS or model.body.is_free:  # Lifted off its centre of mass, it would swing.
            levers = np.linalg.norm(np.cross(mesh.centroid - centres, lines), axis=1)
            self._merits = self._merits / np.hypot(1, 0.8 * levers / gripper.finger_width)
        self._approaches: dict[int, Ints] = {}  # of the pairs that were tried so far
        self._last: dict[int, int] = {}  # in order, from pair to approach

    def plan(
        self,
        estimate: Estimate,
        support: Support | None = None,
        holders: Sequence[tuple[Pose, float]] = (),
        gravity: ArrayLike | None = None,
        obstacles: ArrayLike | None = None,
    ) -> list[Grasp]:
        """Return collision-free grasps, best first; none unless the estimate is usable.

        `support` is the table. `holders` are the pose and opening of each gripper that is in the
        way, of the same make as the planned one. `obstacles` (p, 3) are points on anything else,
        about 5 mm apart. All are in the object's frame. Only a soft planner heeds `gravity` (3,).
        """
        return self._ranked(self._fitting(estimate, support, holders, obstacles), support, gravity)

    def plan_in(self, now: Situation) -> list[Grasp]:
        """Return the grasps that keep clear of all that a live frame knows."""
        estimate = now.estimate
        if self._by_shape and now.sigma_shape is not None:
            estimate = replace(estimate, sigma=now.sigma_shape)
        holders = [(jaws.pose, jaws.opening) for jaws in now.holders]
        gravity = None if now.down is None else constants.g * now.down
        points = [view.points(now.support, self.gripper) for view in now.views]
        return self.plan(estimate, now.support, holders, gravity, np.vstack([_NOTHING, *points]))

    def _ranked(
        self, candidates: dict[int, Grasp], support: Support | None, gravity: ArrayLike | None
    ) -> list[Grasp]:
        """Return the `candidates` that are kept, best first. A soft planner tries each."""
        return list(candidates.values())

    def _fitting(
        self,
        estimate: Estimate,
        support: Support | None,
        holders: Sequence[tuple[Pose, float]],
        obstacles: ArrayLike | None,
    ) -> dict[int, Grasp]:
        """Return the grasps that the gripper has room for, by their pairs."""
        if not estimate.status.usable:
            return {}
        gripper = self.gripper
        vertices, sigmas = self._surface.vertices(estimate), self._surface.sigma(estimate)
        contacts, angles = self._pairs.measure(vertices)
        sides = (self._pairs.first, self._pairs.second)
        # A guessed side may be elsewhere, but that does not bring the table any nearer.
        of_place = self._surface.sigma(estimate, guess=False)
        paddings, margins = (
            PADDING_SIGMAS * np.maximum(*((each[s.indices] * s.weights).sum(1) for s in sides))
            for each in (sigmas, of_place)
        )
        centres, lines = contacts.mean(axis=1), normalised(contacts[:, 1] - contacts[:, 0])
        widths = np.linalg.norm(contacts[:, 1] - contacts[:, 0], axis=1)
        certainty = 1 / (1 + paddings / (gripper.finger_width / 2))
        scores = (1 - angles / gripper.cone) * self._merits * certainty
        tails, heads = (ends.apply(estimate.vertices) for ends in self._ends)
        cloud = self._cloud.apply(vertices)
        planes = [plane for plane in (support, self._clamp.base) if plane is not None]

        waiting = (scores > 0) & (widths < gripper.opening) & self._clamp.spares(contacts).all(1)
        for plane in planes:  # Whatever the approach, the open fingers reach this low.
            dips = gripper.opening / 2 * np.abs(lines @ plane.up)
            waiting &= centres @ plane.up - plane.height > dips
        clutter = _NOTHING if obstacles is None else checked("the obstacles", obstacles, (-1, 3))
        clutter = clutter[np.isfinite(clutter).all(axis=1)]
        if len(clutter):  # Whatever the approach, the open pads are on the pair's line.
            pads = centres[waiting] + np.multiply.outer(
                [-1, 1], gripper.opening / 2 * lines[waiting]
            )
            waiting[waiting] = KDTree(clutter).query(pads)[0].min(axis=0) > SPACING
        chosen: dict[int, int] = {}
        grasps = {}
        widest = max(gripper.span, gripper.opening + 2 * gripper.finger_thickness) / 2 + SPACING
        while waiting.any() and len(chosen) < self._count:
            pair = int(np.where(waiting, scores, -1).argmax())
            good_enough = waiting & (scores > scores[pair] - HYSTERESIS)
            pair = next((last for last in self._last if good_enough[last]), pair)
            waiting[pair] = False
            centre, padding, width = centres[pair], paddings[pair], float(widths[pair])
            rotations = _grasp_axes(lines[pair], heads[pair] - tails[pair])
            free = self._clamp.spares_palm(centre, rotations)
            free &= apart(holders, gripper, centre, rotations) > margins[pair]
            for plane in planes:
                free &= above(plane, gripper, centre, rotations) > margins[pair]
            ways = [way for way in self._approaches_of(pair) if free[way]] if free.any() else []
            ways.sort(key=lambda way: way != self._last.get(pair))
            about = clutter - centre if ways else clutter[:0]
            about = about[np.abs(about @ lines[pair]) < widest + margins[pair]]
            clear = (
                way
                for way in ways
                if not gripper.collides(about @ rotations[way], width, margins[pair], SPACING)
            )
            for way in islice(clear, _TRIED):
                local = (cloud - centre) @ rotations[way]
                if not gripper.collides(local, width, padding, self._spacing):
                    chosen[pair] = way
                    pose = Pose(rotations[way], centre)
                    grasps[pair] = Grasp(pose, contacts[pair], width, float(scores[pair]))
                    near = np.linalg.norm(centres - centre, axis=1) < gripper.finger_width
                    waiting &= ~near | (np.abs(lines @ lines[pair]) < 0.7)
                    break
        self._last = chosen
        return grasps

    def _approaches_of(self, pair: int) -> Ints:
        """Return the approaches that the unloaded object leaves free.

        Shallow ones come first, and of those the ones from the camera's side.
        """
        if pair not in self._approaches:
            gripper, (first, second) = self.gripper, self._unloaded_contacts[pair]
            line, width = normalised(second - first), float(np.linalg.norm(second - first))
            rotations = _grasp_axes(line, self._across[pair])
            offsets = self._unloaded_cloud - (first + second) / 2
            between = np.abs(offsets @ line) < gripper.opening / 2 + gripper.finger_thickness
            local = offsets[between] @ rotations
            ahead_of_palm = np.abs(local[..., 0]) < gripper.palm_width / 2
            depths = np.where(ahead_of_palm, -local[..., 2], 0).max(axis=1, initial=0)
            order = np.argsort(depths - 0.1 * gripper.reach * rotations[..., 2] @ self._view)
            blocked = gripper.collides(local, width, 0.0, self._spacing)
            self._approaches[pair] = order[~blocked[order]]
        return self._approaches[pair]


def _grasp_axes(line: Floats, across: Floats) -> Floats:
    """Return the rotations (k, 3, 3) that close along the unit `line`, from `across` around it."""
    first = normalised(across - (across @ line) * line)
    approaches = _AROUND @ np.array([first, np.cross(line, first)])
    closing = np.broadcast_to(line, approaches.shape)
    return np.stack([np.cross(closing, approaches), closing, approaches], axis=-1)
