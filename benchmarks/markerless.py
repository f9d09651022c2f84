"""Accuracy and time without markers, beside the linear solve alone and Open3D's rigid ICP.

The truth is a finer FEM, filmed by the simulated stereo camera. Open3D is no dependency of the
package: `pip install open3d`. The ICP is given the object's first pose.
"""

import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import open3d
import typer

from benchmarks.scenes import scene
from deform_estimator.core.mesh import area_normals, normalised
from deform_estimator.core.storage import load_model
from deform_estimator.estimation.live import LiveEstimator
from deform_estimator.geometry.alignment import rigid_fit
from deform_estimator.geometry.sampling import sample_surface
from deform_estimator.optics.calibration import load_camera
from deform_estimator.simulation.settings import StreamSettings
from deform_estimator.vision.tracker import Tracker
from rigs.mock_run import follow, measure

VOXEL, REACH = 0.003, 0.015


class RigidIcp:
    """Crops each depth image about the object, thins it, and fits the mesh point to plane."""

    def __init__(self, mesh, camera, pose):
        spread, faces = sample_surface(mesh.finest_surface, 3000)
        self.points = spread.apply(mesh.finest_surface.vertices)
        self.normals = normalised(
            area_normals(mesh.finest_surface.vertices, mesh.finest_surface.triangles)
        )[faces]
        self.camera = open3d.camera.PinholeCameraIntrinsic(
            camera.width, camera.height, camera.matrix
        )
        self.pose = np.block([[pose.rotation, pose.translation[:, None]], [0, 0, 0, 1]])

    def step(self, millimetres):
        geometry, icp = open3d.geometry, open3d.pipelines.registration
        placed = self.place(self.points)
        cloud = geometry.PointCloud.create_from_depth_image(
            geometry.Image(millimetres), self.camera
        )
        box = geometry.AxisAlignedBoundingBox(
            placed.min(axis=0) - 2 * REACH, placed.max(axis=0) + 2 * REACH
        )
        cloud = cloud.crop(box).voxel_down_sample(VOXEL)
        if cloud.is_empty():  # the ICP has lost the object
            return
        cloud.estimate_normals(geometry.KDTreeSearchParamKNN(20))
        facing = (self.normals @ self.pose[:3, :3].T * placed).sum(axis=1) < 0
        source = geometry.PointCloud(open3d.utility.Vector3dVector(self.points[facing]))
        method = icp.TransformationEstimationPointToPlane()
        self.pose = icp.registration_icp(source, cloud, REACH, self.pose, method).transformation

    def place(self, points):
        return points @ self.pose[:3, :3].T + self.pose[:3, 3]


def accuracy(name, model, story, every, **settings):
    layout = replace(model.markers, on_object=(), on_fixture=(), on_board=False)
    model = replace(model, markers=layout)
    stream, mesh = scene(story, model, StreamSettings(**settings)), model.body.mesh
    frames, errors = list(stream.frames(stream.cycle, every)), []
    pose = None if model.body.is_free else frames[0].camera_from_object
    for each in (model, replace(model, errors={"network_used": False})):
        figures = measure(stream, follow(stream, frames, estimator=LiveEstimator(each, pose)))
        errors.append(f"{figures['rmse_vertex_mm']:.2f} ({figures['usable']:.1%} usable)")
    icp, squares = RigidIcp(mesh, stream.camera, rigid_fit(mesh.vertices, frames[0].vertices)), []
    for frame in frames:
        icp.step(frame.depth)
        squares.append(np.square(icp.place(mesh.vertices) - frame.vertices).sum(axis=1).mean())
    print(f"| {name} | {' | '.join(errors)} | {1e3 * np.mean(squares) ** 0.5:.1f} |", flush=True)


def speed(model, folder):
    camera, seconds = load_camera(folder / "camera.yaml"), []
    tracker, live, icp = Tracker(model.markers, mesh=model.body.mesh), LiveEstimator(model), None
    for index, path in enumerate(sorted((folder / "colour").iterdir())):
        image = cv2.imread(str(path))
        depth = cv2.imread(str(folder / "depth" / f"{path.stem}.png"), cv2.IMREAD_UNCHANGED)
        start = time.process_time()
        seen = tracker.track(image, camera, depth, index / 30, expected=live.expected(""))
        result = live.update(seen.observation)
        middle = time.process_time()
        icp = icp or RigidIcp(model.body.mesh, camera, result.sensor_from_object)
        icp.step(depth)
        seconds.append((middle - start, time.process_time() - middle))
    for average in (np.mean, np.median):
        ours, theirs = 1e3 * average(seconds[1:], axis=0)  # the first frame has the search
        print(
            f"{average.__name__}: {ours:.1f} ms; Open3D {theirs:.1f} ms, or {theirs / ours:.1f} x"
        )
    print(f"the search: {1e3 * seconds[0][0]:.0f} ms")


def main(
    free_bar: Annotated[Path | None, typer.Option(help="Built from free_bar.yaml.")] = None,
    cube: Annotated[
        tuple[Path, Path] | None, typer.Option(help="A model, and data/rgbd_cube.")
    ] = None,
    every: int = 1,
) -> None:
    """Print vertex RMSE in mm; or, with --cube, the time of a real frame."""
    cv2.setNumThreads(1)
    if cube:
        return speed(load_model(cube[0]), cube[1])
    print("| Case | Filter | Linear solve alone | Rigid ICP |")
    accuracy("Clamped bar, textured", load_model("bar"), "grasps", every)
    accuracy("Clamped bar, plain", load_model("bar"), "grasps", every, plain=True)
    accuracy("Sponge", load_model("sponge"), "carry", every)
    if free_bar:
        accuracy("Free bar", load_model(free_bar), "bend_and_twist", every)
    return None


if __name__ == "__main__":
    typer.run(main)
