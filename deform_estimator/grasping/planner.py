"""Antipodal grasps on the deformed surface, best first and steady from frame to frame."""

from dataclasses import dataclass

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.estimate import Estimate
from deform_estimator.core.mesh import area_normals, normalised
from deform_estimator.core.model import Model
from deform_estimator.core.pose import Pose
from deform_estimator.geometry.embedding import embed
from deform_estimator.geometry.sampling import sample_surface
from deform_estimator.grasping.approaches import KEPT, clear_of_clamp, find_approaches, grasp_axes
from deform_estimator.grasping.gripper import Gripper
from deform_estimator.grasping.pairs import find_pairs
from deform_estimator.grasping.surface import PADDING_SIGMAS, PlannerSurface

__all__ = ["Grasp", "GraspPlanner", "Gripper"]

# A grasp overtakes one of the last frame only if its score is higher by this much.
HYSTERESIS = 0.1
_CLOUD_POINTS = (1000, 8000)
_MOST_PAIRS = 300


@dataclass(frozen=True, eq=False)
class Grasp:
    """`pose` is object_from_grasp: midway between the contacts, z approaches, y closes."""

    pose: Pose
    contacts: Floats  # (2, 3) in the object's frame
    width: float
    score: float  # from 0 to 1


class GraspPlanner:
    """Plans up to `count` grasps. Their contacts are points of the material, so they ride on it."""

    def __init__(self, model: Model, gripper: Gripper | None = None, count: int = 10) -> None:
        self.gripper = gripper = gripper or Gripper()
        self._count = count
        self._surface = PlannerSurface(model)
        mesh, unloaded = model.body.mesh, self._surface.unloaded
        self._clamp = mesh.vertices[model.body.fixed]

        area = np.linalg.norm(area_normals(unloaded.vertices, unloaded.triangles), axis=1).sum()
        needed = area / (min(gripper.finger_thickness, gripper.finger_width) / 2) ** 2
        self._cloud, _ = sample_surface(unloaded, int(np.clip(needed, *_CLOUD_POINTS)))
        self._spacing = float(np.sqrt(area / len(self._cloud.indices)))
        cloud = self._cloud.apply(unloaded.vertices)

        pairs = find_pairs(unloaded, gripper)
        contacts, angles = pairs.measure(unloaded.vertices)
        view = np.array(model.markers.view)
        found = {}
        for index in np.argsort(-pairs.support * (1.3 - angles / gripper.cone), kind="stable"):
            directions = find_approaches(gripper, contacts[index], cloud, self._clamp, view)
            if directions is not None:
                found[index] = directions
            if len(found) == _MOST_PAIRS:
                break
        kept = np.array(list(found), dtype=np.int64)
        self._pairs = pairs.take(kept)
        # Each approach is tied to the material as a short line, so that it turns with the object.
        centres = contacts[kept].mean(axis=1, keepdims=True)
        steps = np.reshape(list(found.values()), (-1, KEPT, 3)) * gripper.finger_width
        self._lines = [embed(mesh, (centres + side * steps).reshape(-1, 3)) for side in (-1, 1)]
        self._last: dict[int, int] = {}  # in order, from pair to approach

    def plan(self, estimate: Estimate) -> list[Grasp]:
        """Return collision-free grasps, best first; none unless the estimate is usable."""
        if not estimate.status.usable:
            return []
        gripper = self.gripper
        vertices, sigmas = self._surface.vertices(estimate), self._surface.sigma(estimate)
        contacts, angles = self._pairs.measure(vertices)
        sides = (self._pairs.first, self._pairs.second)
        sigma = np.maximum(*((sigmas[side.indices] * side.weights).sum(1) for side in sides))
        centres, lines = contacts.mean(axis=1), contacts[:, 1] - contacts[:, 0]
        widths = np.linalg.norm(lines, axis=1)
        certainty = 1 / (1 + PADDING_SIGMAS * sigma / (gripper.finger_width / 2))
        scores = (1 - angles / gripper.cone) * self._pairs.support * certainty
        tails, heads = (ends.apply(estimate.vertices) for ends in self._lines)
        rotations = grasp_axes(contacts[:, None], (heads - tails).reshape(-1, KEPT, 3))
        allowed = clear_of_clamp(gripper, contacts, rotations[..., 2], self._clamp)
        cloud = self._cloud.apply(vertices)

        waiting = (scores > 0) & (widths < gripper.opening) & allowed.any(axis=1)
        chosen: dict[int, int] = {}
        while waiting.any() and len(chosen) < self._count:
            pair = int(np.where(waiting, scores, -1).argmax())
            good_enough = waiting & (scores > scores[pair] - HYSTERESIS)
            pair = next((last for last in self._last if good_enough[last]), pair)
            waiting[pair] = False
            offsets = cloud - centres[pair]
            gap = self._spacing / 2 + PADDING_SIGMAS * sigma[pair]
            for approach in sorted(range(KEPT), key=lambda way: way != self._last.get(pair)):
                rotation = rotations[pair, approach]
                local = offsets @ rotation
                if allowed[pair, approach] and not gripper.collides(local, widths[pair], gap):
                    chosen[pair] = approach
                    near = np.linalg.norm(centres - centres[pair], axis=1) < gripper.finger_width
                    waiting &= ~near | (np.abs(normalised(lines) @ rotation[:, 1]) < 0.7)
                    break
        self._last = chosen
        return [
            Grasp(
                Pose(rotations[i, way], centres[i]), contacts[i], float(widths[i]), float(scores[i])
            )
            for i, way in chosen.items()
        ]
