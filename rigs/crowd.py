"""Two sponges that touch, between a bin's wall and a post, and which grasps would hit them."""

from functools import cache
from itertools import product

import numpy as np

from deform_estimator.core.gripper import Gripper
from deform_estimator.core.mesh import Surface
from deform_estimator.meshing.box import box_mesh
from rigs.things import drawn, filmed, looking

GRIPPER = Gripper(opening=0.1, palm_length=0.36)  # its palm reaches beyond the object's picture
BOXES = {
    "sponge": ([-0.06, -0.04, 0], [0.06, 0.04, 0.04]),
    "neighbour": ([0.03, 0.041, 0], [0.15, 0.121, 0.04]),
    "wall": ([-0.2, -0.056, 0], [-0.03, -0.05, 0.05]),
    "post": ([-0.09, 0.15, 0], [-0.05, 0.19, 0.09]),
}
COLOURS = (200, 120, 50), (60, 130, 210), (70, 80, 120), (90, 160, 90)
CAMERA_FROM_WORLD = looking(80, elevation=60, distance=0.6)


@cache
def film():
    """Return a few frames of colour and depth."""
    meshes = [box_mesh(*np.array(box, float), 30) for box in BOXES.values()]
    shapes = [Surface(mesh.vertices, mesh.triangles) for mesh in meshes]
    return filmed(*drawn(shapes, CAMERA_FROM_WORLD, colours=COLOURS), frames=4)


def centre(name):
    """Return the middle of a box, in the camera's frame."""
    return CAMERA_FROM_WORLD.apply(np.mean(BOXES[name], axis=0))


def hit(poses):
    """Return the names of the boxes that the open gripper enters, at `poses` in the camera."""
    middles, halves = GRIPPER.boxes(GRIPPER.opening)
    lattice = np.array(list(product(np.linspace(-1, 1, 15), repeat=3)))
    own = np.reshape(middles[:, None] + halves[:, None] * lattice, (-1, 3))
    points = np.vstack([(CAMERA_FROM_WORLD.inverse() @ pose).apply(own) for pose in poses])
    return {
        name
        for name, (low, high) in BOXES.items()
        if ((points > low) & (points < high)).all(1).any()
    }
