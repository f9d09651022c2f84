"""The shape prior of a body whose supports and pushes are unknown, from its elasticity alone.

Each of some patches of the surface bears a random force, and the body's weight balances them:

    stiffness @ displacements = sum of force[j] * patch[j],    force[j] ~ N(0, variance[j] I)

So the inside, which nothing touches, is always in equilibrium.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial.distance import cdist

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.body import Body
from deform_estimator.core.mesh import area_normals, vertex_normals
from deform_estimator.estimation import tuning
from deform_estimator.estimation.filter.state import motion_jacobian
from deform_estimator.estimation.shape.prior import ShapePrior, TurningPrior
from deform_estimator.geometry.elasticity import linear_stiffness, vertex_volumes
from deform_estimator.geometry.sampling import spread_out

PATCHES = 80
_MOST_POISSON = 0.49


def _stiffness(body: Body) -> sparse.csc_matrix:
    """Return the linear stiffness (3 n, 3 n), over the body's modulus."""
    materials = np.array([(m.young_modulus, m.poisson_ratio) for m in body.materials])
    young, poisson = materials[body.made_of].T
    poisson = np.minimum(poisson, _MOST_POISSON)
    shear = young / body.material.young_modulus / (2 + 2 * poisson)
    lame = shear * np.maximum(2 * poisson / (1 - 2 * poisson), 1e-9)
    shear[np.isin(body.mesh.tets, body.fixed).sum(axis=1) >= 3] *= tuning.STIFF_CLAMP
    return linear_stiffness(body.mesh, shear, lame)


@dataclass(frozen=True, eq=False)
class LoadPrior(TurningPrior):
    """Three modes for the force on the patch about each of `centres`, then the trained modes."""

    centres: Ints

    def coarser(self, count: int) -> tuple["LoadPrior", Floats]:
        """Return the prior of the `count` largest shapes, and their coefficients (count, k)."""
        flat = self.modes.reshape(len(self.modes), -1)
        mixes = np.linalg.eigh(flat @ flat.T)[1][:, ::-1][:, :count].T
        modes = np.tensordot(mixes, self.modes, 1)
        return replace(self, modes=modes, examples=np.zeros((1, len(modes)))), mixes


def load_prior(body: Body, trained: ShapePrior, rest: Floats) -> LoadPrior:
    """Return the prior of a `body` about its `rest` displacements (n, 3), without rigid motion.

    It may be loaded anywhere on its surface, and may also take the `trained` shapes.
    """
    mesh, count, outer = body.mesh, len(body.mesh.vertices), body.mesh.surface_vertices
    areas = np.linalg.norm(area_normals(mesh.vertices, mesh.triangles), axis=1)
    areas = np.bincount(mesh.triangles.ravel(), areas.repeat(3), count) / 3
    width = np.sqrt(areas.sum() / PATCHES)
    # The normal keeps the two sides of a thin part apart.
    normals = vertex_normals(mesh.vertices, mesh.triangles)
    places = np.hstack([mesh.vertices, width / 2 * normals])
    centres = outer[spread_out(places[outer], PATCHES)]
    patches = np.exp(
        -cdist(places, places[centres], "sqeuclidean") / (tuning.PATCH_RADIUS * width) ** 2
    )
    forces = np.kron(patches * areas[:, None] / (areas @ patches), np.eye(3))

    masses = vertex_volumes(mesh)
    rigid = motion_jacobian(mesh.vertices - mesh.centroid).reshape(-1, 6)
    inertial = masses.repeat(3)[:, None] * rigid
    forces -= inertial @ np.linalg.solve(rigid.T @ inertial, rigid.T @ forces)
    stiffness = _stiffness(body)
    held = stiffness + sparse.diags(1e-6 * masses.repeat(3) / mesh.size**2)
    modes = splu(held.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0).solve(forces)
    # Soft places bear less, or thin parts would take all the deformation.
    energies = (forces * modes).sum(axis=0).reshape(-1, 3).sum(axis=1)
    outward = normals[centres, :, None] * normals[centres, None]
    spreads = (outward + tuning.FRICTION * (np.eye(3) - outward)) / energies[
        :, None, None
    ] ** tuning.EVENNESS
    modes = (spreads @ modes.T.reshape(len(centres), 3, -1)).reshape(-1, count, 3)
    modes *= 1e-4 * mesh.size / np.abs(modes).max()  # so small that their strain is linear
    modes *= tuning.LOAD_STRAIN / np.linalg.norm(trained.strain(mesh.vertices + modes))

    modes = np.concatenate([modes, tuning.TRAINED_SHARE * trained.modes]).reshape(-1, 3 * count)
    modes -= np.linalg.lstsq(rigid, modes.T, rcond=None)[0].T @ rigid.T
    return LoadPrior(
        mesh,
        mean=rest,
        modes=modes.reshape(-1, count, 3),
        truncation=np.zeros(count),
        reach=np.full(count, np.inf),
        examples=np.zeros((1, len(modes))),
        strangest=np.array(np.inf),
        centres=centres,
    )
