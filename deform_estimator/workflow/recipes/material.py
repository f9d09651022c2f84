"""The `material` section of a recipe: constants, a preset's name or a hardness."""

import re
from dataclasses import replace
from typing import Self

from pydantic import Field, field_validator, model_validator

from deform_estimator.core.body import Material
from deform_estimator.workflow.recipes.values import Positive, Section

LARGEST_POISSON_RATIO = 0.4999


def _silicone(young_modulus: float) -> Material:
    return Material(young_modulus, poisson_ratio=0.49, density=1070.0, spread=0.3)


# docs/recipe.md gives the sources in full.
PRESETS = {
    # Neo-Hookean fits, up to 100 % strain, to the tensile tests of Marechal et al. (2020).
    "ecoflex_00_10": _silicone(24e3),
    "ecoflex_00_30": _silicone(48e3),
    "ecoflex_00_50": _silicone(67e3),
    "dragon_skin_20": _silicone(480e3),
    "dragon_skin_30": _silicone(670e3),
    "mold_star_16": _silicone(290e3),
    "sorta_clear_40": _silicone(910e3),
    # The ETH Soft Robotics Lab's fit to the bending of a cast beam.
    "dragon_skin_10": _silicone(264e3),
    # Three times the shear modulus that MR elastography gives in healthy adults (Obrzut et al.).
    "liver": Material(6.4e3, poisson_ratio=0.45, density=1060.0, spread=0.5),
    # An open-cell acoustic foam, from the material files of the PLANES solver.
    "foam": Material(130e3, poisson_ratio=0.3, density=33.0, spread=0.5),
}


def from_shore_a(hardness: float) -> Material:
    """Return a rubber of a Shore A hardness, by Gent's relation (1958)."""
    megapascals = 0.0981 * (56 + 7.62336 * hardness) / (0.137505 * (254 - 2.54 * hardness))
    return _silicone(megapascals * 1e6)


class MaterialSection(Section):
    """Elastic constants, a preset or a hardness. A constant overrides the other two."""

    preset: str | None = None
    shore_a: float | None = Field(None, gt=0, le=95)
    young_modulus_pa: Positive | None = None
    poisson_ratio: float | None = Field(None, ge=0)
    density_kg_m3: Positive | None = None
    spread: float | None = Field(None, ge=0, lt=1)

    @field_validator("preset")
    @classmethod
    def _known(cls, given: str) -> str:
        for name in PRESETS:
            if name.replace("_", "") == re.sub(r"[-_ ]", "", given.lower()):
                return name
        raise ValueError(f"there is no preset {given!r}. The presets are: {', '.join(PRESETS)}")

    @field_validator("poisson_ratio")
    @classmethod
    def _compressible(cls, given: float) -> float:
        if given > LARGEST_POISSON_RATIO:
            raise ValueError(
                f"Poisson's ratio is {given:g}, but must be at most {LARGEST_POISSON_RATIO}. "
                "For an incompressible material, give 0.499"
            )
        return given

    @field_validator("young_modulus_pa")
    @classmethod
    def _in_pascals(cls, given: float) -> float:
        if given < 10:
            raise ValueError(f"{given:g} Pa is no solid. Give pascals: 1 MPa is 1e6")
        return given

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.preset and self.shore_a:
            raise ValueError("give either preset or shore_a")
        return self

    @property
    def is_complete(self) -> bool:
        """Whether the keys describe a material by themselves."""
        constants = self.young_modulus_pa, self.poisson_ratio
        return bool(self.preset or self.shore_a) or None not in constants

    @property
    def has_density(self) -> bool:
        """Whether the density is given or implied."""
        return bool(self.preset or self.shore_a or self.density_kg_m3)

    def material(self, base: Material | None = None) -> Material:
        """Return the material, which takes from `base` what the keys leave open."""
        base = PRESETS[self.preset] if self.preset else base or Material(0.0, 0.0)
        given = {
            "young_modulus": self.young_modulus_pa,
            "poisson_ratio": self.poisson_ratio,
            "density": self.density_kg_m3,
            "spread": self.spread,
        }
        return replace(
            from_shore_a(self.shore_a) if self.shore_a else base,
            **{key: value for key, value in given.items() if value is not None},
        )
