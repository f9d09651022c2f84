"""A trained model: all that the nodes need to know of one object."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from deform_estimator.core.arrays import Floats
from deform_estimator.core.body import Body
from deform_estimator.core.dataset import Samples
from deform_estimator.core.markers import MarkerLayout, Vector

Network = Literal["robust", "paper"]


@dataclass(frozen=True, eq=False)
class Model:
    """A body, its markers, and the network that gives its shape from them."""

    name: str
    unit: str  # of the recipe, and so of arguments and tables
    body: Body
    markers: MarkerLayout
    rest: Floats  # (vertices, 3) the displacement untouched: the sag
    network: Network
    weights: Mapping[str, Floats]
    unseen: Samples  # whole paths from rest that training never saw; the mock stream plays them
    landmarks: Mapping[str, Vector] = field(default_factory=dict)
    errors: Mapping[str, Any] = field(default_factory=dict)  # measured on unseen paths; JSON
    recipe: str = ""  # its text
    credit: str = ""  # for the data that the shape came from

    def with_modulus(self, young_modulus: float) -> "Model":
        """Return the model with this modulus in Pa. Its regions keep their ratios to it."""
        body, scale = self.body, young_modulus / self.body.material.young_modulus
        own, *others = (replace(m, young_modulus=scale * m.young_modulus) for m in body.materials)
        regions = (replace(r, material=m) for r, m in zip(body.regions, others, strict=True))
        return replace(self, body=replace(body, material=own, regions=tuple(regions)))
