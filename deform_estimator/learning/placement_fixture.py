"""Where the markers on the fixture go."""

import numpy as np
from scipy.spatial import ConvexHull

from deform_estimator.core.arrays import Floats
from deform_estimator.core.body import Body
from deform_estimator.geometry.sampling import axes_across, spread_out
from deform_estimator.learning.placement_sites import TAG_RADIUS

FIXTURE_MARKERS = 6
_ASPECT = np.array([4 / 3, 1.0])
# In object sizes.
_SPREAD = 0.22  # beyond the free place nearest to the clamp
_DEPTH_STEP = 0.07
_WIDER = 0.15  # than the image that the moving object fills
_PERSPECTIVE = 0.02  # by which a near tag shifts against a far one


def advise_fixture(body: Body, shapes: Floats, view: Floats, size: float) -> Floats:
    """Return places (6, 3) around the clamp for tags of side `size` that face the camera.

    As the camera sees them, they are clear of the object in all its `shapes` (s, vertices, 3).
    They lie at two depths, because a flat pattern tells little about its own tilt.
    """
    mesh = body.mesh
    clamp = mesh.vertices[body.fixed].mean(axis=0)
    plane = axes_across(-view)
    swept = (mesh.vertices + shapes)[:, mesh.surface_vertices].reshape(-1, 3)
    swept = (np.vstack([swept, mesh.vertices]) - clamp) @ plane.T / mesh.size
    places = _places_beside(swept, TAG_RADIUS * size / mesh.size + _PERSPECTIVE)
    places = places[np.argsort(np.arctan2(places[:, 1], places[:, 0]))]
    depths = _DEPTH_STEP * (-1.0) ** np.arange(FIXTURE_MARKERS)
    positions: Floats = clamp + mesh.size * (places @ plane + depths[:, None] * view)
    return positions


def _places_beside(swept: Floats, radius: float) -> Floats:
    """Spread discs outside the hull of `swept` (p, 2), near the origin and within a small image."""
    sides = ConvexHull(swept).equations
    steps = np.linspace(-1, 1, 161) * (np.abs(swept).max() + 6 * radius)
    places = np.stack(np.meshgrid(steps, steps), axis=2).reshape(-1, 2)
    places = places[(places @ sides[:, :2].T + sides[:, 2]).max(axis=1) > radius]
    centre = (swept.min(axis=0) + swept.max(axis=0)) / 2
    half_image = (np.ptp(swept, axis=0) / 2 / _ASPECT).max() * _ASPECT + [_WIDER, 0]
    distances = np.linalg.norm(places, axis=1)
    beyond_image = (np.abs(places - centre) - half_image).max(axis=1)
    excess = np.maximum(distances - distances.min() - _SPREAD, beyond_image)
    allowed = max(0.0, float(np.sort(excess)[FIXTURE_MARKERS]))
    while True:
        near = excess <= allowed
        order = spread_out(places[near], FIXTURE_MARKERS, int(distances[near].argmax()))
        chosen: Floats = places[near][order]
        if np.linalg.norm(chosen[:-1] - chosen[-1], axis=1).min() >= 2 * radius:
            return chosen
        allowed += radius / 10
