"""Small-strain elasticity, which tells the form of a deformation without the FEM."""

import numpy as np
from scipy import sparse

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.body import Body
from deform_estimator.core.mesh import TetMesh, tet_volumes
from deform_estimator.geometry.deformation import Deformation


def vertex_volumes(mesh: TetMesh) -> Floats:
    """Return each vertex's share (n,) of the volume."""
    quarters = tet_volumes(mesh.vertices, mesh.tets).repeat(4) / 4
    return np.asarray(np.bincount(mesh.tets.ravel(), quarters), float)


def linear_stiffness(
    mesh: TetMesh, shear: Floats | float, lame: Floats | float
) -> sparse.csc_matrix:
    """Return the stiffness (3 n, 3 n) for the tetrahedra's Lame constants (t,), which are positive.

    The change of volume is averaged around each vertex, so that rubber does not lock.
    """
    deformation = Deformation(mesh)
    volumes, around = deformation.volumes, deformation.averaging
    gradient = sparse.kron(deformation.slopes, sparse.identity(3), "csr")
    entries = np.arange(gradient.shape[0]).reshape(-1, 3, 3)
    strain = gradient + gradient[entries.swapaxes(1, 2).ravel()]
    swelling = around @ sum(gradient[entries[:, axis, axis]] for axis in range(3))
    bulk = vertex_volumes(mesh) / (around @ (np.ones(len(volumes)) / lame))
    shearing = strain.T @ sparse.diags((shear * volumes / 2).repeat(9)) @ strain
    return sparse.csc_matrix(shearing + swelling.T @ sparse.diags(bulk) @ swelling)


def linear_elasticity(body: Body) -> tuple[sparse.csc_matrix, Floats, Ints]:
    """Return the stiffness (m, m) and the masses (m,) of the m coordinates that move, and those.

    Both of Lame's constants and the density are 1, whatever the material.
    """
    moving = (3 * body.free[:, None] + np.arange(3)).ravel()
    stiffness = linear_stiffness(body.mesh, 1.0, 1.0)[moving][:, moving]
    return stiffness, vertex_volumes(body.mesh).repeat(3)[moving], moving
