"""The colours of the mesh that RViz draws."""

from dataclasses import dataclass

import cv2
import numpy as np
from visualization_msgs.msg import Marker

from deform_estimator.core.arrays import Floats
from deform_estimator.core.estimate import Estimate
from deform_estimator.core.mesh import normalised
from deform_estimator.core.model import Model
from deform_estimator.grasping.strain import Strain
from deform_estimator.nodes.messages.splicing import marker_bytes

_RAMP = np.arange(256, dtype=np.uint8)[None]
_VIRIDIS = cv2.applyColorMap(_RAMP, cv2.COLORMAP_VIRIDIS)[0, :, ::-1] / np.float32(255)
_TOWARDS_LIGHT = normalised(np.array([-0.3, -0.6, -1.0]))  # above an optical frame's origin


@dataclass(frozen=True)
class Scale:
    """A quantity's unit, how many of them make one SI unit, and the SI value of the top colour."""

    unit: str
    factor: float
    top: float


class Colouring:
    """The quantities that can colour a model. A scale is fixed, so a colour keeps its meaning."""

    def __init__(self, model: Model) -> None:
        self._strain = Strain(model)
        size = model.body.mesh.size
        moves = np.linalg.norm(model.unseen.displacements, axis=-1)
        reach = float(np.percentile(moves.max(axis=1), 90)) if len(moves) else 0.0
        self.scales = {
            "displacement": Scale("mm", 1e3, _rounded(reach or size / 5)),
            "strain": Scale("%", 100, 0.2),
            "uncertainty": Scale("mm", 1e3, _rounded(size / 100)),
        }

    def values(self, quantity: str, estimate: Estimate) -> Floats:
        """Return a quantity at each vertex (n,), in SI units."""
        if quantity == "strain":
            return self._strain.at_vertices(estimate)
        if quantity == "uncertainty":
            return estimate.sigma
        return np.asarray(np.linalg.norm(estimate.displacements, axis=1))


def palette(fractions: Floats) -> Floats:
    """Return the RGB (n, 3) of fractions (n,) of a scale."""
    return np.asarray(_VIRIDIS[(255 * np.nan_to_num(fractions).clip(0, 1)).astype(int)])


def lit_mesh(template: Marker, corners: Floats, colours: Floats, alpha: float) -> bytes:
    """Serialise `template` with triangles (f, 3, 3) whose corners have RGB (f, 3, 3).

    RViz does not light a mesh that has vertex colours, so the light is baked in.
    """
    normals = normalised(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))
    light = 0.5 + 0.5 * np.abs(normals @ _TOWARDS_LIGHT)
    rgba = np.full((len(corners), 3, 4), alpha, dtype=np.float32)
    rgba[..., :3] = colours * light.astype(np.float32)[:, None, None]
    return marker_bytes(template, corners.reshape(-1, 3), rgba.reshape(-1, 4))


def _rounded(value: float) -> float:
    return float(f"{value:.1g}")
