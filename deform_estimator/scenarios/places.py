"""Places all over the free surface where a gripper may land."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.body import Body
from deform_estimator.core.mesh import Surface, area_normals, normalised
from deform_estimator.errors import ShapeError
from deform_estimator.geometry.rays import cast
from deform_estimator.geometry.sampling import spread_out

GRASP_RADII = 0.06, 0.14  # of the body's size
FINGER_RADIUS = 0.06
_ROUNDS = 4  # over the faces, with grippers of other sizes
_NEAREST_GAP = 0.18  # of the largest gap between the surface and the clamp


@dataclass(frozen=True, eq=False)
class Place:
    """A point of the surface, and the vertices that each kind of touch there holds."""

    centre: Floats
    normal: Floats  # outward
    gap: float  # to the nearest fixed vertex
    grasped: Ints
    finger: Ints
    opposite: Ints  # a second finger across the body; empty where there is no room for one


def find_places(body: Body, count: int, random: np.random.Generator) -> list[Place]:
    """Return up to `count` places, spread evenly. No two grasp the same vertices."""
    mesh = body.mesh
    centres = mesh.vertices[mesh.triangles].mean(axis=1)
    normals = normalised(area_normals(mesh.vertices, mesh.triangles))
    gaps = KDTree(mesh.vertices[body.fixed]).query(mesh.vertices)[0]
    face_gaps = gaps[mesh.triangles].min(axis=1)
    if face_gaps.max() == 0:
        raise ShapeError(
            "every face of the surface touches the clamp, so there is no place for a contact. "
            "Shrink the fixed region, or ask for more vertices."
        )
    nearest = _NEAREST_GAP * face_gaps.max()
    surface = np.isin(np.arange(len(gaps)), mesh.surface_vertices)

    def around(face: int, radius: float) -> Ints:
        near = np.linalg.norm(mesh.vertices - centres[face], axis=1) < radius * mesh.size
        near &= surface & (gaps >= 0.75 * face_gaps[face])
        return np.union1d(np.flatnonzero(near), mesh.triangles[face])

    places: dict[bytes, Place] = {}
    faces = np.flatnonzero(face_gaps >= nearest)
    faces = faces[
        spread_out(centres[faces], min(count, len(faces)), int(random.integers(len(faces))))
    ]
    exits = cast(
        Surface(mesh.vertices, mesh.triangles), centres[faces], -normals[faces], leaving=True
    )
    opposites = dict(zip(faces, exits.faces, strict=True))
    for face in np.tile(faces, _ROUNDS):
        if len(places) == count:
            break
        grasped, finger = around(face, random.uniform(*GRASP_RADII)), around(face, FINGER_RADIUS)
        opposite = finger[:0]
        across = int(opposites[face])
        if across >= 0 and face_gaps[across] >= nearest:
            opposite = around(across, FINGER_RADIUS)
        if np.isin(opposite, finger).any():
            opposite = finger[:0]
        gap = float(gaps[grasped].min())
        place = Place(centres[face], normals[face], gap, grasped, finger, opposite)
        places.setdefault(grasped.tobytes(), place)
    return list(places.values())
