"""A path of samples as it is planned, before any FEM."""

from dataclasses import dataclass, replace

import numpy as np

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.body import Material
from deform_estimator.core.dataset import Action

STEPS = 16


@dataclass(frozen=True, eq=False)
class Finger:
    """Vertices that follow `motions` (s, 6): translations, and rotation vectors about `centre`."""

    vertices: Ints
    centre: Floats
    motions: Floats


@dataclass(frozen=True, eq=False)
class Path:
    """The fingers' motions, evenly spaced on a smooth curve. Without fingers, one sample at rest.

    The motions of a NAMED path count from the unloaded shape, and the others' from the sagged one.
    """

    patch: int
    action: Action
    material: Material
    fingers: tuple[Finger, ...] = ()
    on_grid: bool = False

    def __len__(self) -> int:
        return len(self.fingers[0].motions) if self.fingers else 1


def varied(material: Material, random: np.random.Generator) -> Material:
    """Draw a material within the spread.

    The modulus is log-normal with a deviation of `spread`, and 0.5 - nu with twice that; both are
    cut at two deviations.
    """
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
