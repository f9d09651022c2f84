"""How well meshes fit real depth images, where there is no ground truth."""

import numpy as np

from deform_estimator.geometry.alignment import rigid_fit
from deform_estimator.geometry.raster import rasterise

AGREEMENT = 0.02  # metres


def residual_and_spill(camera, depth, vertices, triangles):
    """Draw a mesh, in metres in the camera's frame, into a `depth` image in metres.

    The residual is the median distance in depth over the drawn pixels that agree within 20 mm.
    The spill is the share of drawn pixels whose reading lies over 20 mm behind the mesh.
    """
    faces, drawn = rasterise(camera.project(vertices), vertices[:, 2], triangles, depth.shape)
    behind = (depth - drawn)[(faces >= 0) & (depth > 0)]
    agreeing = np.abs(behind[np.abs(behind) < AGREEMENT])
    if not len(agreeing):
        return np.inf, 1.0
    return np.median(agreeing), (behind > AGREEMENT).sum() / (faces >= 0).sum()


def deformation(vertices, reference):
    """Return the RMS distance between two shapes (n, 3) that remains after a rigid fit."""
    fitted = rigid_fit(vertices, reference).apply(vertices)
    return np.sqrt(3 * np.mean((fitted - reference) ** 2))
