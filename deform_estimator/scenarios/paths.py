"""A path of samples as it is planned, before any FEM."""

from dataclasses import dataclass, replace

import numpy as np

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.body import Body, Material
from deform_estimator.core.dataset import Action
from deform_estimator.core.mesh import TetMesh

STEPS = 8  # samples on a path of a body that is touched anywhere


@dataclass(frozen=True, eq=False)
class Finger:
    """Vertices that follow `motions` (s, 6): translations, and rotation vectors about `centre`."""

    vertices: Ints
    centre: Floats
    motions: Floats


@dataclass(frozen=True, eq=False)
class Path:
    """Loadings that lie evenly on a smooth curve, which starts beside the untouched body.

    The motions of a NAMED path count from the mesh, and the others' from the untouched shape.
    """

    patch: int
    action: Action
    materials: tuple[Material, ...]  # as in `Body.materials`
    fingers: tuple[Finger, ...] = ()
    gravity: Floats | None = None  # (s, 3) in place of the body's own
    table: Floats | None = None  # (3,) the upward normal of a plane that the body touches at first
    on_grid: bool = False

    def __len__(self) -> int:
        if self.fingers:
            return len(self.fingers[0].motions)
        return 1 if self.gravity is None else len(self.gravity)

    def shortened(self, samples: int) -> "Path":
        """Return the path's first `samples`."""
        fingers = tuple(replace(f, motions=f.motions[:samples]) for f in self.fingers)
        gravity = None if self.gravity is None else self.gravity[:samples]
        return replace(self, fingers=fingers, gravity=gravity)


def finger_on(body: Body, vertices: Ints, motions: Floats) -> Finger:
    """Return a finger that turns about the centre of its `vertices`."""
    return Finger(vertices, body.mesh.vertices[vertices].mean(axis=0), motions)


def end_of(mesh: TetMesh, outward: Floats, depth: float) -> Ints:
    """Return the vertices of the faces within `depth` of the mesh's extent along `outward`."""
    heights = mesh.vertices @ outward
    lowest = heights[mesh.triangles].min(axis=1)
    return np.unique(mesh.triangles[lowest >= lowest.max() - depth * np.ptp(heights)])


def varied(body: Body, random: np.random.Generator) -> tuple[Material, ...]:
    """Draw each of the body's materials within its spread.

    A shape that was scanned under gravity keeps them, since its stress-free shape depends on them.
    """
    if body.under_gravity:
        return body.materials
    return tuple(_varied(material, random) for material in body.materials)


def _varied(material: Material, random: np.random.Generator) -> Material:
    """The modulus is log-normal by `spread`, and 0.5 - nu by twice that, up to two deviations."""
    if material.spread == 0:
        return material
    stiffer, softer = material.spread * random.normal(size=2).clip(-2, 2)
    ratio = material.poisson_ratio
    drawn = 0.5 - (0.5 - ratio) * np.exp(2 * softer)
    return replace(
        material,
        young_modulus=float(material.young_modulus * np.exp(stiffer)),
        poisson_ratio=float(np.clip(drawn, min(ratio, 0.0), max(ratio, 0.499))),
    )
