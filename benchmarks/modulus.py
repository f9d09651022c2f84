"""The modulus from one squeeze on a coarse mesh, against forces from a much finer one."""

import json
import time

import numpy as np
import trimesh
import typer
from scipy.spatial.transform import Rotation

from deform_estimator.core.body import Body, Material
from deform_estimator.core.gripper import Gripper
from deform_estimator.core.mesh import Surface
from deform_estimator.core.pose import Pose
from deform_estimator.fem.squeeze import fit_squeeze, squeeze_curve
from deform_estimator.meshing.box import box_mesh
from deform_estimator.meshing.tetrahedra import kept_mesh

_DOWN = Rotation.from_euler("x", np.pi).as_matrix()


def meshes(vertices):
    """Yield things that lie on z = 0, with their middle on the z axis."""
    yield "block", box_mesh(np.array([-0.04, -0.024, 0]), np.array([0.04, 0.024, 0.04]), vertices)
    for name, radii in (("ball", [0.03, 0.03, 0.03]), ("egg", [0.05, 0.03, 0.022])):
        ball = trimesh.creation.icosphere(4)
        points = (ball.vertices + np.array([0, 0, 1])) * radii
        yield name, kept_mesh(Surface(points, np.array(ball.faces)), vertices)


def main(seed: int = 1, coarse: int = 150, fine: int = 2000, draws: int = 10) -> None:
    """Print a line for each thing, and then one JSON object.

    Each squeeze has a modulus from 5 to 500 kPa, and closes by 12 to 25 %. The force has 2 % of
    noise, the opening's zero is 0.5 mm off, and the pose 1 mm and 2 degrees (each one sigma).
    """
    random, gripper, errors, ratios, seconds = np.random.default_rng(seed), Gripper(), [], [], []
    for (name, rough), (_, true) in zip(meshes(coarse), meshes(fine), strict=True):
        for poisson_ratio in (0.3, 0.47):
            material = Material(5e4, poisson_ratio)
            pose = Pose(_DOWN, np.array([0, 0, true.centroid[2]]))
            width = np.ptp(true.vertices[:, 1])
            curve = squeeze_curve(Body(true, material), gripper, pose, 0.74 * width, edge=0.15)
            for modulus in np.geomspace(5e3, 5e5, draws):
                openings = width * np.linspace(1.1, 1 - random.uniform(0.12, 0.25), 30)
                forces = curve.at(openings) * modulus / material.young_modulus
                forces += random.normal(0, 0.02 * forces.max(), len(forces))
                slip = Rotation.from_rotvec(random.normal(0, np.radians(2) / 3**0.5, 3))
                placed = pose @ Pose(slip.as_matrix(), random.normal(0, 0.001, 3))
                started = time.process_time()
                read = openings + random.normal(0, 0.0005)
                fit = fit_squeeze(Body(rough, material), gripper, placed, read, forces)
                seconds.append(time.process_time() - started)
                errors.append(fit.young_modulus / modulus - 1)
                ratios.append(abs(fit.young_modulus - modulus) / fit.deviation)
            print(
                name,
                poisson_ratio,
                np.round(errors[-draws:], 2),
                np.round(fit.deviation / fit.young_modulus, 2),
                flush=True,
            )
    errors, ratios = np.abs(errors), np.array(ratios)
    figures = {"mean error": errors.mean(), "worst error": errors.max()}
    figures |= {"within 15 %": (errors < 0.15).mean(), "within two sigmas": (ratios < 2).mean()}
    print(json.dumps(figures | {"squeezes": len(errors), "cpu s": np.median(seconds)}))


if __name__ == "__main__":
    typer.run(main)
