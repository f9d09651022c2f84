"""Pairs of opposite points on the unloaded surface: the candidates for a grasp."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.gripper import Gripper
from deform_estimator.core.mesh import Surface, normalised
from deform_estimator.geometry.embedding import Embedding
from deform_estimator.geometry.pca import plane_normal
from deform_estimator.geometry.rays import cast
from deform_estimator.geometry.sampling import sample_surface
from deform_estimator.grasping.surface import oriented_points

_SEEDS = 800
_LEVEL = 0.05  # the sine of a slope that needs no second, level line
_PAD_CLOUD = 12_000


@dataclass(frozen=True, eq=False)
class Pairs:
    """c pairs of points on triangles. `support` (c,) is 1 where both pads would lie flat."""

    first: Embedding
    second: Embedding
    support: Floats

    def take(self, which: Ints) -> "Pairs":
        """Return the chosen pairs."""
        first, second = (
            Embedding(side.indices[which], side.weights[which])
            for side in (self.first, self.second)
        )
        return Pairs(first, second, self.support[which])

    def measure(self, vertices: Floats) -> tuple[Floats, Floats]:
        """Return the contacts (c, 2, 3), and the larger angle (c,) from their line to a normal."""
        first, first_normals = oriented_points(self.first, vertices)
        second, second_normals = oriented_points(self.second, vertices)
        line = normalised(second - first)
        cosines = np.minimum(-(line * first_normals).sum(1), (line * second_normals).sum(1))
        return np.stack([first, second], axis=1), np.arccos(np.clip(cosines, -1, 1))


def find_pairs(surface: Surface, gripper: Gripper, lies: bool = False) -> Pairs:
    """Return the pairs that are antipodal and narrow enough, or might be once deformed.

    A thing that `lies` on a table is mostly on its broad side, where only level jaws fit.
    """
    seeds, _ = sample_surface(surface, _SEEDS)
    starts, normals = oriented_points(seeds, surface.vertices)
    exits = _exits(surface, starts, -normals)
    # On a wedge, the best line makes the same angle with both faces.
    lines = normalised(oriented_points(exits, surface.vertices)[1] - normals)
    up = plane_normal(starts)
    slopes = np.abs(lines @ up)
    low = np.flatnonzero(lies & (slopes > _LEVEL) & (slopes < np.sin(gripper.cone)))
    lines = np.vstack([lines, normalised(lines[low] - np.outer(lines[low] @ up, up))])
    twice = np.concatenate([np.arange(_SEEDS), low])
    seeds = Embedding(seeds.indices[twice], seeds.weights[twice])
    exits = _exits(surface, starts[twice], lines)
    support = np.minimum(*_support(surface, [seeds, exits], gripper.finger_width / 2))
    pairs = Pairs(seeds, exits, support)
    contacts, angles = pairs.measure(surface.vertices)
    widths = np.linalg.norm(contacts[:, 1] - contacts[:, 0], axis=1)
    return pairs.take(np.flatnonzero((angles < 1.3 * gripper.cone) & (widths < gripper.opening)))


def _exits(surface: Surface, starts: Floats, directions: Floats) -> Embedding:
    """Return where rays (r, 3) into the solid first leave it."""
    hits = cast(surface, starts, directions, leaving=True)
    return Embedding(surface.triangles[hits.faces], hits.weights)


def _support(surface: Surface, sides: list[Embedding], radius: float) -> list[Floats]:
    """Rate (c,) each side's points: 1 on a plane, less on a curve, much less at an edge."""
    points, normals = oriented_points(sample_surface(surface, _PAD_CLOUD)[0], surface.vertices)
    tree = KDTree(points)
    ratings: list[Floats] = []
    for side in sides:
        centres, own = oriented_points(side, surface.vertices)
        rating = np.ones(len(centres))
        for index, near in enumerate(tree.query_ball_point(np.nan_to_num(centres), radius)):
            cosines = normals[near] @ own[index]
            cosines = cosines[cosines > -0.5]  # not the far side of a thin part
            if len(cosines):
                rating[index] = max(cosines.mean(), 0) ** 2
        ratings.append(rating)
    return ratings
