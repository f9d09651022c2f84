"""Small-strain elasticity, which tells the form of a deformation without the FEM or a material."""

import numpy as np
from scipy import sparse

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.body import Body
from deform_estimator.core.mesh import tet_volumes


def linear_elasticity(body: Body) -> tuple[sparse.csc_matrix, Floats, Ints]:
    """Return the stiffness (m, m) and the masses (m,) of the m coordinates that move, and those."""
    mesh = body.mesh
    corners = np.concatenate([mesh.vertices[mesh.tets], np.ones((len(mesh.tets), 4, 1))], axis=2)
    corners[..., :3] -= mesh.vertices.mean(axis=0)
    gradients = np.linalg.inv(corners)[:, :3].transpose(0, 2, 1)  # (t, corner, axis)
    volumes = tet_volumes(mesh.vertices, mesh.tets)
    outer = np.einsum("t,tai,tbj->taibj", volumes, gradients, gradients)
    # Lame's constants are equal, whatever the material: a stiffer volume would lock these elements.
    blocks = outer + outer.transpose(0, 1, 4, 3, 2)
    blocks += np.einsum("takbk,ij->taibj", outer, np.eye(3))
    freedoms = (3 * mesh.tets[:, :, None] + np.arange(3)).reshape(-1, 12)
    entries = np.repeat(freedoms, 12, axis=1).ravel(), np.tile(freedoms, 12).ravel()
    moving = (3 * body.free[:, None] + np.arange(3)).ravel()
    stiffness = sparse.csc_matrix((blocks.ravel(), entries))[moving][:, moving]
    return stiffness, np.bincount(freedoms.ravel(), np.repeat(volumes, 12))[moving], moving
