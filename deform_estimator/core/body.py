"""An elastic object: its mesh, what it is made of, where it is held and how it is touched."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.loading import Grip, Loading, Support
from deform_estimator.core.mesh import TetMesh, normalised


def _no_vertices() -> Ints:
    return np.empty(0, dtype=np.int64)


@dataclass(frozen=True)
class Material:
    """A neo-Hookean solid, in Pa and kg/m3. `spread` is the modulus's relative uncertainty."""

    young_modulus: float
    poisson_ratio: float
    density: float = 1000.0
    spread: float = 0.0


@dataclass(frozen=True, eq=False)
class MaterialRegion:
    """The tetrahedra `tets` (k,), which are of another material than the rest of the body."""

    tets: Ints
    material: Material


@dataclass(frozen=True, eq=False)
class BoxReach:
    """The moves between `lower` (3,) and `upper` (3,); on a grid if it has a `spacing`."""

    lower: Floats
    upper: Floats
    spacing: float | None = None


@dataclass(frozen=True, eq=False)
class SpheroidReach:
    """The moves within radii `along` and `across` the line from the clamp to the contact.

    With `towards` (3,), only the half at an acute angle to that direction.
    """

    along: float
    across: float
    spacing: float | None = None
    towards: Floats | None = None


@dataclass(frozen=True, eq=False)
class Contact:
    """Vertices that move as one within `reach`, and turn by up to `rotation` radians."""

    name: str
    vertices: Ints
    reach: BoxReach | SpheroidReach
    rotation: float = 0.0


@dataclass(frozen=True, eq=False)
class Body:
    """A mesh that is clamped at its `fixed` vertices, or is free if there are none.

    Without `contacts`, it may be touched anywhere. Later `regions` override earlier ones. The
    `supported` vertices rest on something that pushes against gravity. If `under_gravity`, the mesh
    is the shape that has already sagged, and displacements count from it.
    """

    mesh: TetMesh
    material: Material
    fixed: Ints = field(default_factory=_no_vertices)
    gravity: Floats = field(default_factory=lambda: np.zeros(3))
    contacts: tuple[Contact, ...] = ()
    regions: tuple[MaterialRegion, ...] = ()
    supported: Ints = field(default_factory=_no_vertices)
    under_gravity: bool = False

    @property
    def is_free(self) -> bool:
        """Whether the body has no clamp."""
        return len(self.fixed) == 0

    @property
    def materials(self) -> tuple[Material, ...]:
        """The body's material, then that of each region."""
        return self.material, *(region.material for region in self.regions)

    @property
    def made_of(self) -> Ints:
        """Each tetrahedron's index (t,) in `materials`."""
        indices = np.zeros(len(self.mesh.tets), dtype=np.int64)
        for index, region in enumerate(self.regions, 1):
            indices[region.tets] = index
        return indices

    def loading(self, *grips: Grip) -> Loading:
        """Return the loading by `grips`, with the body's own gravity and support."""
        bed = Support(-normalised(self.gravity), vertices=self.supported)
        return Loading(grips, self.gravity, bed if len(self.supported) else None)

    @property
    def free(self) -> Ints:
        """The indices of the vertices that can move."""
        return np.setdiff1d(np.arange(len(self.mesh.vertices)), self.fixed)


@dataclass(frozen=True)
class SolverSettings:
    """The element and the method. The `default` element does not lock; `linear` is the paper's."""

    element: Literal["default", "linear"] = "default"
    method: Literal["newton", "incremental"] = "newton"
    steps: int = 1000  # of the incremental method
