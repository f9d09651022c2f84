"""The topics that a grasp planner reads. They carry only shapes that a robot may act on."""

from collections.abc import Callable
from dataclasses import astuple, replace
from functools import partial
from importlib.util import find_spec

import numpy as np
from geometry_msgs.msg import PointStamped, PoseArray, Wrench, WrenchStamped
from sensor_msgs.msg import PointCloud2
from shape_msgs.msg import Mesh

from deform_estimator.core.mesh import Surface
from deform_estimator.core.model import Model
from deform_estimator.grasping.landmarks import Landmarks
from deform_estimator.grasping.planner import Grasp, GraspPlanner, Gripper
from deform_estimator.grasping.situation import Situation
from deform_estimator.grasping.surface import PlannerSurface
from deform_estimator.nodes.clouds import XYZ, make_cloud
from deform_estimator.nodes.estimator.collision import CollisionFeed
from deform_estimator.nodes.estimator.forces import Forces
from deform_estimator.nodes.estimator.worker import Worker
from deform_estimator.nodes.grippers import SIZE_PARAMETERS, stated_gripper
from deform_estimator.nodes.messages.conversions import point, pose_array, vector, wanted
from deform_estimator.nodes.messages.shape import Shape
from deform_estimator.nodes.messages.splicing import mesh_bytes
from deform_estimator.nodes.parameters import Parameter
from deform_estimator.nodes.process import require_extra
from deform_estimator.nodes.scope import Scope
from deform_estimator.nodes.transforms import FrameSender

PLANNER_PARAMETERS = (
    Parameter(
        "planner_outputs",
        "auto",
        "Publish the planner's topics; auto does unless the data is simulated or `recorded`",
        choices=("auto", "true", "false"),
    ),
    Parameter(
        "object_name",
        "",
        "The object's TF frame and MoveIt id; empty to name them after the model",
        per_object=True,
    ),
    Parameter("grasp_count", 10, "The most grasps in one message", limits=(1, 100)),
    Parameter(
        "soft_grasps",
        "auto",
        "Simulate each grasp's squeeze and lift; auto does for a free object, given `[steer]`",
        choices=("auto", "true", "false"),
    ),
    *SIZE_PARAMETERS,
    Parameter(
        "collision_period",
        0.0,
        "Seconds between collision objects; 0 sends one only on request",
        limits=(0, 3600),
    ),
)


def grasp_planner(
    model: Model, gripper: Gripper, count: int, soft: bool
) -> Callable[[Situation, float], list[Grasp]]:
    """Return what plans in a worker's process, given a situation and the modulus."""
    if not soft:
        rigid = GraspPlanner(model, gripper, count)
        return lambda now, _: rigid.plan_in(now)
    from deform_estimator.grasping.soft import SoftGraspPlanner

    planner = SoftGraspPlanner(model, gripper, count)

    def plan(now: Situation, young_modulus: float) -> list[Grasp]:
        planner.use_modulus(young_modulus)
        return planner.plan_in(now)

    return plan


class PlannerOutputs:
    """Surface, cloud, grasps, landmarks, contact, forces, TF frames and the collision object."""

    def __init__(self, scope: Scope) -> None:
        owner, model, settings = scope.owner, scope.model, scope.settings
        self._owner, self.gripper = owner, stated_gripper(settings)
        self.grasps: list[Grasp] = []  # the newest, in the object's frame
        self._mode, name = settings["planner_outputs"], scope.name or model.name
        # TF is shared by all namespaces, and two of them may run the same model.
        namespaced = f"{owner.node.get_namespace()}/{name}".lstrip("/")
        self._object_frame = settings["object_name"] or namespaced
        self._fixed_frame = settings["fixed_frame"]
        self._surface, self._landmarks = PlannerSurface(model), Landmarks(model)
        if soft := settings["soft_grasps"] == "true":
            require_extra("steer", "soft_grasps:=true", "numba")
        worker = partial(
            Worker, "grasp planner", grasp_planner, model, self.gripper, settings["grasp_count"]
        )
        # The FEM's first plan takes seconds, or a minute while it compiles. Plain ones bridge it.
        bridged = settings["soft_grasps"] == "auto" and model.body.is_free and find_spec("numba")
        self._worker, self._successor = worker(soft), worker(True) if bridged else None
        for each in filter(None, (self._worker, self._successor)):
            owner.at_end(each.close)
        self._planning: tuple[Shape, bool] | None = None  # and whether a planner may have it
        self._waiting: tuple[Shape, bool] | None = None  # the newest, until the worker is idle
        self._why_silent = "no observation has told its source"
        self._mesh = scope.publisher(Mesh, "surface_mesh")
        self._points = scope.publisher(PointCloud2, "surface_points")
        self._grasps = scope.publisher(PoseArray, "grasps")
        self._details = scope.publisher(PointCloud2, "grasp_details")
        self._poses = scope.publisher(PoseArray, "landmarks")
        self._landmark_points = scope.publisher(PointCloud2, "landmark_points")
        self._contact = scope.publisher(PointStamped, "contact")
        self._force = scope.publisher(WrenchStamped, "contact_force")
        self._frames = FrameSender(owner.node)
        name = settings["object_name"] or name
        self._collision = CollisionFeed(scope, name, self._surface, self._landmarks)
        self._forces = Forces(scope, self.gripper)
        self._recipe_modulus = model.body.material.young_modulus
        owner.every(0.05, self._collect_grasps)

    def update(self, shape: Shape, grasps_drawn: bool) -> None:
        """Publish what `shape` allows. RViz may want grasps even where the planner gets none."""
        self._note_source(shape)
        allowed, estimate = not self._why_silent, shape.estimate
        shape = shape.in_frame(self._fixed_frame)
        self._forces.update(shape, allowed)
        if not estimate.status.usable:
            self.grasps, self._planning, self._waiting = [], None, None
            self._collision.withdraw(f"the status is {estimate.status}: {estimate.reason}")
            if allowed:
                self._publish_grasps(shape)
            return
        if allowed:
            self._publish_shape(shape)
            self._collision.update(shape)
        else:
            self._collision.withdraw(
                f"planner topics are silent, as {self._why_silent}; see planner_outputs"
            )
        asked = grasps_drawn or (allowed and (wanted(self._grasps) or wanted(self._details)))
        self._waiting = (shape, allowed) if asked else None
        self._owner.survive(self._collect_grasps)  # a worker's end is no fault of the observation

    def _note_source(self, shape: Shape) -> None:
        if self._mode != "auto":
            self._why_silent = "" if self._mode == "true" else "they are turned off"
        elif shape.simulated:
            self._why_silent = "the data is simulated"
        elif shape.recorded:
            self._why_silent = "the data is a recording that plays without /clock"
        elif shape.header.frame_id or shape.estimate.status.usable:
            self._why_silent = ""

    def _collect_grasps(self) -> None:
        grasps = self._worker.collect()
        if grasps is not None and self._planning is not None:
            (shape, allowed), self.grasps = self._planning, grasps
            if allowed:
                self._publish_grasps(shape)
        if self._waiting is not None:
            shape = self._waiting[0]
            request = replace(shape.situation, views=shape.views()), self._forces.young_modulus
            if self._successor is not None:
                if self._successor.collect() is None:
                    self._successor.offer(*request)
                else:
                    self._worker.close()
                    self._worker, self._successor = self._successor, None
            if self._worker.offer(*request):
                self._planning, self._waiting = self._waiting, None

    def _publish_grasps(self, shape: Shape) -> None:
        poses = [shape.sensor_from_object @ grasp.pose for grasp in self.grasps]
        if wanted(self._details):
            names = (*XYZ, "width", "score", "closed_width", "force", "strain")
            rows = [
                (*pose.translation, grasp.width, grasp.score)
                + (astuple(grasp.squeeze) if grasp.squeeze else (np.nan,) * 3)
                for pose, grasp in zip(poses, self.grasps, strict=True)
            ]
            table = np.reshape(rows, (-1, len(names)))
            self._details.publish(make_cloud(shape.header, names, table))
        if wanted(self._grasps):
            self._grasps.publish(pose_array(shape.header, poses))

    def _publish_shape(self, shape: Shape) -> None:
        header, estimate, pose = shape.header, shape.estimate, shape.sensor_from_object
        if wanted(self._mesh):
            surface = self._surface.mesh(estimate)
            self._mesh.publish(mesh_bytes(Surface(pose.apply(surface.vertices), surface.triangles)))
        if wanted(self._points):
            points, normals = self._surface.points(estimate)
            table = np.hstack([pose.apply(points), pose.rotate(normals)])
            names = (*XYZ, "normal_x", "normal_y", "normal_z")
            self._points.publish(make_cloud(header, names, table))
        if wanted(self._poses) or self._frames.available:
            poses = {name: pose @ own for name, own in self._landmarks.poses(estimate).items()}
            self._poses.publish(pose_array(header, poses.values()))
            frames = {f"{self._object_frame}/{name}": each for name, each in poses.items()}
            self._frames.send(header, {self._object_frame: pose, **frames})
        if wanted(self._landmark_points):
            places, sigma = self._landmarks.points(estimate)
            table = np.column_stack([pose.apply(places), sigma])
            self._landmark_points.publish(make_cloud(header, (*XYZ, "sigma"), table))
        if (push := estimate.push) and wanted(self._contact):
            place = point(pose.apply(push.position))
            self._contact.publish(PointStamped(header=header, point=place))
        if push and np.isfinite(push.force).all() and wanted(self._force):
            force = pose.rotate(push.force) * self._forces.young_modulus / self._recipe_modulus
            torque = np.cross(pose.apply(push.position), force)
            wrench = Wrench(force=vector(force), torque=vector(torque))
            self._force.publish(WrenchStamped(header=header, wrench=wrench))
