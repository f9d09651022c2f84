"""From a recording to a model that follows, and to a grasp that lifts.

python -m benchmarks.captured scenes 102 162
python -m benchmarks.captured real CLIP U V [--frames N] [--mesh FILE]

The first takes one MuJoCo scene of each solid; those below 102 are for tuning.
A CLIP is a folder with colour/, depth/ and camera.yaml. Its --mesh is in metres.
"""

import argparse
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import cv2
import mujoco
import numpy as np
import trimesh
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from benchmarks.films import measures, stage
from benchmarks.films.following import Film, Followed, contact_sheet
from benchmarks.films.scenes import SCENES_PER_SOLID, START, scene
from benchmarks.films.store import Store
from deform_estimator import Follower
from deform_estimator.core.gripper import Gripper
from deform_estimator.core.mesh import Surface
from deform_estimator.core.pose import Pose
from deform_estimator.core.storage import load_model
from deform_estimator.errors import CaptureError
from deform_estimator.geometry.alignment import rigid_fit
from deform_estimator.geometry.sampling import oriented_samples
from deform_estimator.grasping.soft import SoftGraspPlanner
from deform_estimator.meshing.surface import read_surface
from deform_estimator.workflow.build import build
from deform_estimator.workflow.capture import capture
from deform_estimator.workflow.recipes.recipe import load_recipe

_MODULUS = 3e4  # Pa; the films' softer solids collapse in MuJoCo under any firm grasp
_BEHIND, _LIFT = 0.06, 0.18  # metres from which a gripper comes, and by which it rises
_DEEPEST = 0.25  # of the width: MuJoCo's coarse elements invert beyond it


def fitted(points, surface, starts):
    """Return the pose that lays `points` on a surface, from the best start, and their distances."""
    samples, normals = oriented_samples(surface, 100_000)
    tree, few, fits = KDTree(samples), points[:: 1 + len(points) // 300], []
    for pose in starts:
        for _ in range(25):
            moved = pose.apply(few)
            gaps, near = tree.query(moved, eps=0.5)
            centre, weights = moved.mean(axis=0), 1 / np.hypot(gaps, np.median(gaps))
            rows = np.hstack([np.cross(moved - centre, normals[near]), normals[near]])
            misses = ((samples[near] - moved) * normals[near]).sum(axis=1)
            step = np.linalg.lstsq(rows * weights[:, None], misses * weights, rcond=1e-3)[0]
            turn = Rotation.from_rotvec(step[:3]).as_matrix()
            pose = Pose(turn, centre + step[3:] - turn @ centre) @ pose
        fits.append((gaps.mean(), pose))
    pose = min(fits, key=lambda fit: fit[0])[1]
    return pose, tree.query(pose.apply(points))[0]


def seen_side(surface):
    return surface.vertices[np.isfinite(surface.colours[:, 0])]


def lifts(setting, grasp, world_from_grasp):
    """Whether the true solid hangs in the jaws, once they have closed by force and risen."""
    gripper, turn = Gripper(), world_from_grasp.rotation
    tips = np.array([[x, y, 0.5] for x in (-0.5, 0.5) for y in (-1, 1)]) * [
        gripper.finger_width,
        gripper.opening / 2 + gripper.finger_thickness,
        gripper.finger_width,
    ]
    if (
        world_from_grasp.apply(tips)[:, 2].min() < 0
    ):  # MuJoCo's fingers would pass through the table
        return False
    things = [replace(setting.things[0], young_modulus=_MODULUS)]
    bare = replace(setting, things=things, clutter=[], grippers=setting.grippers[:1])
    files = stage._textures(bare, np.random.default_rng(0))
    model = mujoco.MjModel.from_xml_string(stage._world(bare, np.eye(3)), files)
    data, fingers = mujoco.MjData(model), [model.geom(f"0{side}").id for side in "+-"]
    model.geom_friction[fingers, 0] = gripper.friction
    quaternion, opening = np.roll(Rotation.from_matrix(turn).as_quat(), 1), gripper.opening
    wrench, closing = np.zeros(6), True
    while data.time < 3.3 and not data.warning.number.any():
        force = 0.0
        for contact in np.flatnonzero(np.isin(data.contact.geom, fingers).any(axis=1)):
            mujoco.mj_contactForce(model, data, contact, wrench)
            force += abs(wrench[:3] @ data.contact.frame[contact].reshape(3, 3) @ turn[:, 1]) / 2
        closing = force < grasp.squeeze.force and opening > (1 - _DEEPEST) * grasp.width
        opening -= closing * (data.time > 0.5) * 4e-3 * (0.015 if force else 0.08)
        back = np.interp(data.time, (0, 0.5), (_BEHIND, 0))
        rise = _LIFT * (1 - np.cos(np.pi * np.clip((data.time - 1.8) / 1.1, 0, 1))) / 2
        own = [[0, side * (opening / 2 + 0.005), -0.015 - back] for side in (1, -1)]
        data.mocap_pos[:2] = world_from_grasp.apply(np.array(own)) + rise * np.eye(3)[2]
        data.mocap_quat[:2] = quaternion
        if not data.time:
            for side, place in zip("+-", data.mocap_pos, strict=False):
                start = model.jnt_qposadr[model.body(f"0{side}").jntadr[0]]
                data.qpos[start : start + 7] = [*place, *quaternion]
        mujoco.mj_step(model, data, 4)
    return not data.warning.number.any() and data.flexvert_xpos[:, 2].min() > 0.005


def scenes(arguments):
    store, tables, lifted, rows = Store(arguments.store), [], [], []
    for first in range(arguments.first, arguments.end, SCENES_PER_SOLID):
        seed = first + first // SCENES_PER_SOLID % SCENES_PER_SOLID  # so that every action comes
        film, own = Film(store.film(seed)), arguments.store / f"captured{seed}"
        truth, mesh = dict(np.load(film.folder / "truth.npz")), scene(seed).mesh
        true, still = truth["vertices"][0], int(0.4 * START * truth["rate"]) + 1
        centres = true[mesh.triangles].mean(axis=1)
        top = mesh.vertices[mesh.triangles].mean(axis=1) @ [0, 0, 5]
        top -= np.linalg.norm(centres - true.mean(axis=0), axis=1)
        # One image alone, since a round solid still rocks from being laid down.
        click = film.camera.project(centres[top.argmax()])
        try:
            captured = capture([film.images(0)], film.camera, click)
        except CaptureError as error:
            print(f"scene {seed} is refused: {error}")
            continue
        recipe = captured.save(own / "part.yaml", overwrite=True)["recipe"]
        if not (own / "part.npz").exists():
            build(load_recipe(recipe), own / "part.npz", jobs=1)
        model = load_model(own / "part.npz")
        # The camera's calibration is off, so the captured frame is tied to the truth by a fit.
        placed, gaps = fitted(
            seen_side(captured.surface),
            Surface(true, mesh.triangles),
            [captured.camera_from_object],
        )
        np.savez(own / "truth.npz", **truth | {"rest": placed.inverse().apply(true)})

        follower, shapes = Follower(model, film.camera), []
        for index in range(len(truth["vertices"])):
            live = follower.update(*film.images(index), index / truth["rate"])
            sigmas = live.sigma, live.sigma_shape
            shapes.append(Followed(live.vertices, *sigmas, str(live.status), live.reason, 0.0))
            if index == still:
                result = live.result
        tables.append(measures.against_truth(own, model, shapes))
        rows.append(contact_sheet(film, shapes, model.body.mesh.triangles))

        grasps = []
        if result.estimate.status.usable:
            estimate = replace(result.estimate, sigma=result.sigma_in_object)
            table = result.support and result.support.moved(result.sensor_from_object.inverse())
            grasps = SoftGraspPlanner(model).plan(estimate, table)
        # As after a hand-eye calibration, the robot knows the table and the seen side's place.
        world = rigid_fit(true, mesh.vertices) @ placed @ captured.camera_from_object.inverse()
        lifted.append(
            bool(grasps)
            and lifts(scene(seed), grasps[0], world @ result.sensor_from_object @ grasps[0].pose)
        )
        figures = measures.summary(tables[-1:])
        print(
            f"scene {seed} {scene(seed).action}: seen side {1e3 * gaps.mean():.2f} mm,",
            *(f"{key} {figures[key]:.3g}," for key in ("wrong %", "usable %", "error mm")),
            f"{len(grasps)} grasps, lifted {lifted[-1]}",
            flush=True,
        )
    print({key: round(float(value), 2) for key, value in measures.summary(tables).items()})
    print(f"lifted {sum(lifted)} of {len(lifted)}")
    cv2.imwrite(str(arguments.store / "captured.png"), np.vstack(rows))


def real(arguments):
    """Time the two commands as a user runs them. `benchmarks.films real` scores the model."""
    clip, own = arguments.clip.resolve(), arguments.store / f"captured_{arguments.clip.name}"
    for kind in ("colour", "depth"):
        (own / kind).mkdir(parents=True, exist_ok=True)
        for link in (own / kind).iterdir():
            link.unlink()
        for index in range(arguments.frames or len(Film(clip))):
            (own / kind / f"{index}.png").symlink_to(clip / kind / f"{index}.png")
    program = Path(sys.executable).with_name("deform-estimator")
    reading = "colour", "--depth", "depth", "--camera-info", clip / "camera.yaml"
    commands = [("capture", *reading, "--near", *arguments.near, "-o", "part.yaml", "--force")]
    commands += [("build", "part.yaml", "-o", "part.npz")]
    for command in commands:
        started, cpu = time.monotonic(), sum(os.times()[2:4])
        fresh = os.environ | {"XDG_CACHE_HOME": str(own.resolve() / f"cache{started}")}
        subprocess.run([program, *command], cwd=own, env=fresh, check=True, stdout=subprocess.PIPE)
        wall, cpu = time.monotonic() - started, sum(os.times()[2:4]) - cpu
        print(f"{command[0]}: {wall:.1f} s, and {cpu:.1f} s of CPU")
    print(f"the model is {own / 'part.npz'}")
    if arguments.mesh:
        loaded = trimesh.load(arguments.mesh, force="mesh")
        true = Surface(np.array(loaded.vertices), np.array(loaded.faces))
        points = seen_side(read_surface(own / "part.ply")) / 1e3
        middle = true.vertices.mean(axis=0)
        turns = Rotation.create_group("I").as_matrix()
        gaps = fitted(points, true, [Pose(t, middle - t @ points.mean(axis=0)) for t in turns])[1]
        mean, (median, most) = 1e3 * gaps.mean(), 1e3 * np.quantile(gaps, [0.5, 0.95])
        print(f"seen side from the mesh, mm: mean {mean:.2f}, median {median:.2f}, 95 % {most:.2f}")


def main():
    raw = argparse.RawTextHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=raw)
    kinds = parser.add_subparsers(required=True)
    made, filmed = kinds.add_parser("scenes"), kinds.add_parser("real")
    made.add_argument("first", type=int)
    made.add_argument("end", type=int)
    filmed.add_argument("clip", type=Path)
    filmed.add_argument("near", nargs=2)
    filmed.add_argument("--frames", type=int, help="capture from so many of the first")
    filmed.add_argument("--mesh", type=Path)
    for each, run in ((made, scenes), (filmed, real)):
        each.add_argument("--store", type=Path, default=Path("out/films"))
        each.set_defaults(run=run)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
