"""Captured surfaces against the true ones, on things that MuJoCo draws. Try --help."""

import json
import time
from typing import Annotated

import cv2
import mujoco
import numpy as np
import typer

from deform_estimator.core.mesh import Surface
from deform_estimator.core.pose import Pose
from deform_estimator.errors import CaptureError
from deform_estimator.workflow.capture import capture
from rigs import things

_FRAMES = 4  # of each view


def main(
    first: Annotated[
        int, typer.Option(help="The first seed; those below 300 served for tuning.")
    ] = 300,
    count: Annotated[int, typer.Option(help="Things of each kind.")] = 8,
) -> None:
    """Print a line for each thing, and then the means as one JSON object. Lengths are in mm."""
    cv2.setNumThreads(1)
    rows = []
    for kind in things.KINDS:
        for seed in range(first, first + count):
            random = np.random.default_rng([seed, len(kind)])
            try:
                rows.append(measured(things.thing(kind, seed), random))
            except CaptureError as error:
                print(kind, seed, "is refused:", error)
                continue
            print(kind, seed, json.dumps({key: round(value, 3) for key, value in rows[-1].items()}))
    print(f"{len(rows)} of {len(things.KINDS) * count} are captured")
    table = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    print(
        json.dumps({key: [round(f(v), 3) for f in (np.mean, min, max)] for key, v in table.items()})
    )


def measured(truth, random):
    """Capture from one view, from three around it, and from three between which it is turned."""
    eyes = [
        things.looking(azimuth + random.uniform(-15, 15), *random.uniform([30, 0.4], [60, 0.6]))
        for azimuth in (0, 120, 240)
    ]
    spun = Pose(cv2.Rodrigues(np.array([0, 0, random.uniform(2, 4)]))[0])
    shots = [(eye, Pose()) for eye in eyes]
    shots += [(eyes[0], spun), (eyes[0], things.turned_over(truth, random))]
    films = [
        things.filmed(*images, _FRAMES, seed)
        for seed, images in enumerate(rendered(truth, shots, random))
    ]
    figures = {}
    for name, chosen in {"one": [0], "around": [0, 1, 2], "turned": [0, 3, 4]}.items():
        started = time.process_time()
        captured = capture([frame for view in chosen for frame in films[view]], things.CAMERA)
        seconds, surface = time.process_time() - started, captured.surface
        points = (eyes[0].inverse() @ captured.camera_from_object).apply(surface.vertices)
        guessed = np.isnan(surface.colours[:, 0])
        covered = things.gaps(points[guessed], truth) < 3 * surface.deviations[guessed]
        figures |= {
            f"{name}: mm": 1e3 * things.mean_gap(Surface(points, surface.triangles), truth),
            f"{name}: covered": covered.mean() if guessed.any() else 1,
            f"{name}: views": captured.views,
            f"{name}: s": seconds,
        }
    return {key: float(value) for key, value in figures.items()}


def rendered(shape, shots, random):
    """Yield the BGR image and the depth for each `camera_from_world` and `world_from_thing`."""
    textures = {}
    for name, contrast in (
        ("thing", random.choice([0, 0.12, 0.3])),
        ("table", random.uniform(0, 0.2)),
    ):
        blotches = np.tanh(
            1.5
            * cv2.resize(random.normal(size=(60, 60)), (512, 512), interpolation=cv2.INTER_CUBIC)
        )
        colour = random.uniform(40, 210, 3) if name == "thing" else random.uniform(110, 170, 3)
        image = ((1 + contrast * blotches)[..., None] * colour).clip(0, 255).astype("u1")
        textures[f"{name}.png"] = cv2.imencode(".png", image)[1].tobytes()
    places = shape.vertices @ [[1, 0], [0, 1], [0.6, 0.75]] / 0.3 + 0.5
    vertices, faces, places = (
        " ".join(map(str, a.ravel())) for a in (shape.vertices, shape.triangles, places)
    )
    looks = "".join(
        f'<texture name="{n}" type="2d" file="{n}.png"/>'
        f'<material name="{n}" texture="{n}" specular="0"/>'
        for n in ("thing", "table")
    )
    field = 2 * np.degrees(np.arctan(240 / things.CAMERA.focal))
    world = f"""<mujoco><statistic extent="1"/>
      <visual><quality offsamples="0"/><map znear=".05" zfar="3"/>
        <headlight ambient=".4 .4 .4" diffuse=".3 .3 .3" specular="0 0 0"/></visual>
      <asset>{looks}
        <mesh name="thing" vertex="{vertices}" face="{faces}" texcoord="{places}"/></asset>
      <worldbody><light pos=".3 -.2 1" dir="-.3 .2 -1" diffuse=".4 .4 .4" castshadow="false"/>
        <geom type="plane" size=".9 .9 .1" material="table"/>
        <body mocap="true"><camera fovy="{field}" xyaxes="1 0 0 0 -1 0"/></body>
        <body mocap="true">
          <geom type="mesh" mesh="thing" material="thing" contype="0" conaffinity="0"/></body>
      </worldbody></mujoco>"""
    model = mujoco.MjModel.from_xml_string(world, textures)
    data = mujoco.MjData(model)
    with mujoco.Renderer(model, 480, 640) as renderer:
        for eye, pose in shots:
            for index, placed in enumerate((eye.inverse(), pose)):
                data.mocap_pos[index] = placed.translation
                mujoco.mju_mat2Quat(data.mocap_quat[index], placed.rotation.ravel())
            mujoco.mj_forward(model, data)
            renderer.disable_depth_rendering()
            renderer.update_scene(data, 0)
            colour = renderer.render()[..., ::-1].copy()
            renderer.enable_depth_rendering()
            depth = renderer.render().astype(float)
            yield colour, np.where(depth < 2, depth, 0)


if __name__ == "__main__":
    typer.run(main)
