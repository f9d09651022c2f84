"""The kinds of random scene: a chunky solid, a rod, a sheet, and three solids in a bin."""

from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from benchmarks.films.scenes import START, scene, solid_of, thing
from benchmarks.films.solids import rod, sheet, solid
from deform_estimator.core.mesh import Surface
from deform_estimator.core.pose import Pose
from deform_estimator.geometry.sampling import sample_surface

_ALONG = np.linspace(0, 1, 30)


def rods(seed):
    """Two grippers take a rod by its ends, and bend it on the table into a U or an S."""
    mesh, random = rod(solid_of(seed)), np.random.default_rng([seed, 6])
    drawn, (half, width, _) = scene(seed, mesh, "poke"), mesh.vertices.max(axis=0)
    action, contrast = "US"[seed % 2], (0.3, 0)[seed // 2 % 2]
    amount, lean = random.choice([-1, 1]) * random.uniform(0.85, 1), random.uniform(-0.3, 0.3)

    def end(side):
        x, shut = side * (half - 0.015), 1.35 * width
        keys = [(t, x, 0, z, 0, 0, 0.05) for t, z in ((0, 0.1), (0.4, 0.1), (0.9, 0.013))]
        for time in np.arange(1.3, 3.5, 0.004):
            share = min((time - 1.3) / 1.8, 1)
            if action == "U":
                turns = np.pi / 2 * (side * _ALONG + lean * _ALONG**2)
            else:
                turns = 1.1 * np.cos(np.pi * _ALONG)
            turns = turns * amount * share**2 * (3 - 2 * share)
            place = x * np.cos(turns).mean(), x * np.sin(turns).mean(), 0.013 + 0.002 * share
            keys.append((time, *place, 0, np.degrees(turns[-1]), shut))
        return np.array(keys)

    body = replace(drawn.things[0], name=f"rod{solid_of(seed)}", contrast=contrast, density=200)
    eye = drawn.target + np.hypot(1, half / 0.25) * (drawn.eye - drawn.target).clip(-0.4, 0.4)
    things = [replace(body, young_modulus=1e5)]
    return replace(drawn, things=things, action=action, eye=eye, grippers=[end(1), end(-1)])


def sheets(seed):
    """A closed gripper lifts a mat by a corner, and lays it over the rest."""
    mesh, random = sheet(solid_of(seed)), np.random.default_rng([seed, 7])
    drawn, corner = scene(seed, mesh, "poke"), mesh.vertices.max(axis=0)
    corner[:2] *= random.choice([-1, 1], 2)
    (x, y, top), (along, across) = corner, random.uniform([-0.8, -0.5], [-0.3, 0.7])
    path = {0: (x, y, top + 0.013), START: (x, y, top + 0.013)}
    path |= {2: (0.5 * x, 0.6 * y, 0.095), 3.5: (along * x, across * y, 0.032)}
    tied = (int(np.linalg.norm(mesh.vertices - corner, axis=1).argmin()),)
    body = replace(drawn.things[0], name=f"sheet{solid_of(seed)}", young_modulus=1e5, tied=tied)
    keys = [(time, *place, 0, 0, 0) for time, place in path.items()]
    things = [replace(body, density=1070, friction=0.9)]
    return replace(drawn, things=things, action="fold", grippers=[keys])


def bins(seed):
    """Three solids touch in a bin, and a finger shoves them. In some, two are of one model."""
    random = np.random.default_rng([seed, 8])
    numbers = seed % 1000 // 15 * 5 + random.permutation(5)[[0, 1, 2 * bool(seed % 3)]]
    things, heap = [], np.zeros((0, 3))
    for number in numbers:
        mesh, yaw = solid(number), random.uniform(-25, 25) + 180 * random.integers(2)
        turn = Rotation.from_euler("z", yaw, degrees=True).as_matrix()
        skin = sample_surface(Surface(mesh.vertices, mesh.triangles), 3000)[0].apply(mesh.vertices)
        skin, shift = skin @ turn.T, np.array([random.uniform(-0.02, 0.02), 0.4 * len(things), 0])
        while things and (gap := cKDTree(heap).query(skin + shift)[0].min()) > 0.003:
            shift[1] -= gap - 0.0028
        things.append(replace(thing(f"solid{number}", mesh, random), pose=Pose(turn, shift)))
        heap = np.vstack([heap, skin + shift])
    (left, near, _), (right, far, _) = heap.min(axis=0) - 0.004, heap.max(axis=0) + 0.004
    near, far, colour = near - 0.01, far + 0.03, random.uniform(0.1, 0.7, 3)
    middle, halves = np.array([left + right, near + far, 0.05]) / 2, (right - left, far - near)
    walls = [
        (
            "box",
            np.where(np.arange(3) == axis, 0.003, [*np.divide(halves, 2), 0.025]),
            place,
            0,
            colour,
        )
        for axis in range(2)
        for place in middle + np.outer([-1, 1], np.eye(3)[axis]) * (halves[axis] / 2 + 0.003)
    ]
    x, y, _ = heap[heap[:, 1].argmax()]
    path = {0: (y + 0.016, 0.17), START: (y + 0.016, 0.1), 1.2: (y + 0.016, 0.022)}
    path |= {2.2: (y - 0.005, 0.022), 2.8: (y + 0.01, 0.14)}
    drawn = scene(seed, things[0].mesh, "poke")
    return replace(
        drawn,
        things=things,
        clutter=walls,
        eye=middle + (drawn.eye - drawn.target) * [0.7, 0.7, 1.3],
        target=middle,
        action="shove",
        grippers=[[(time, x, *place, 0, 0, 0) for time, place in path.items()]],
    )


KINDS = {"chunky": scene, "rods": rods, "sheets": sheets, "bins": bins}
