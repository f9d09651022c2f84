"""Grasps planned on the estimate and on the rest shape, checked against the simulator's truth."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.estimate import Status
from deform_estimator.core.mesh import Surface, area_normals, normalised
from deform_estimator.core.model import Model
from deform_estimator.geometry.nearest import face_distances
from deform_estimator.grasping.planner import GraspPlanner, Gripper
from deform_estimator.grasping.surface import PlannerSurface
from rigs.mock_run import Step

TOLERANCE = 0.002


def try_grasps(model: Model, steps: Iterable[Step], least_move: float) -> dict[str, float]:
    """Return the shares of grasps that hold, in frames where the tip has moved by `least_move`.

    The tip is the twentieth of the vertices farthest from the clamp. A frame without a grasp fails.
    """
    mesh, gripper, surface = model.body.mesh, Gripper(), PlannerSurface(model)
    rest = mesh.vertices + model.rest
    reach = np.linalg.norm(mesh.vertices - mesh.vertices[model.body.fixed].mean(axis=0), axis=1)
    tip = reach >= np.quantile(reach, 0.95)
    planners = {name: GraspPlanner(model, gripper) for name in ("estimate", "rest")}
    held: dict[str, list[list[bool]]] = {name: [] for name in planners}
    for step in steps:
        estimate, camera_from_object = step.result.estimate, step.frame.camera_from_object
        blind = replace(estimate, vertices=rest, status=Status.OK)
        plans = {
            "estimate": planners["estimate"].plan(estimate),
            "rest": planners["rest"].plan(blind),
        }
        moves = camera_from_object.inverse().apply(step.frame.vertices) - rest
        if np.linalg.norm(moves[tip].mean(axis=0)) < least_move:
            continue
        truth = Surface(surface.carry(step.frame.vertices), surface.unloaded.triangles)
        found_pose = step.result.sensor_from_object or camera_from_object
        for name, pose in (("estimate", found_pose), ("rest", camera_from_object)):
            verdicts = [holds(pose.apply(g.contacts), truth, gripper.cone) for g in plans[name]]
            held[name].append(verdicts or [False])
    figures: dict[str, float] = {"frames": len(held["rest"])}
    for name, frames in held.items():
        if frames:
            figures[f"best_on_{name}"] = float(np.mean([verdicts[0] for verdicts in frames]))
            figures[f"all_on_{name}"] = float(np.concatenate(frames).mean())
    return figures


def holds(contacts: Floats, truth: Surface, cone: float) -> bool:
    """Tell whether both `contacts` (2, 3) are on the surface, and their line in both cones."""
    normals = normalised(area_normals(truth.vertices, truth.triangles))
    for contact, other in (contacts, contacts[::-1]):
        distances = face_distances(truth, contact)
        nearest = distances.argmin()
        in_cone = normalised(contact - other) @ normals[nearest] >= np.cos(cone)
        if not (distances[nearest] <= TOLERANCE and in_cone):
            return False
    return True
