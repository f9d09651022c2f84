"""The keys of a recipe, with lengths in its own unit."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PlainValidator,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from deform_estimator.core.model import Network
from deform_estimator.meshing.limits import MAX_VERTICES
from deform_estimator.workflow.recipes.markers import MarkersSection
from deform_estimator.workflow.recipes.material import MaterialSection
from deform_estimator.workflow.recipes.values import (
    Corners,
    Direction,
    Name,
    Point,
    Positive,
    Section,
    Whole,
    as_label,
    as_list,
    lower_case,
)

MAX_SAMPLES = 10_000_000
MAX_STEPS = 1_000_000

_File = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]
_Wholes = Annotated[list[Whole], Field(min_length=1), BeforeValidator(as_list)]
_Labels = Annotated[
    list[Annotated[int | str, PlainValidator(as_label)]],
    Field(min_length=1),
    BeforeValidator(as_list),
]


class StructureSection(Section):
    """A surface file, labels of a label volume, or labels of the shape's own file."""

    file: _File | None = None
    label: _Labels | None = None

    @model_validator(mode="after")
    def _given(self) -> Self:
        if not (self.file or self.label):
            raise ValueError("give a label, a file, or both")
        return self


class ShapeSection(Section):
    """A file or a box, and the structures within it."""

    file: _File | None = None
    skin: _File | None = None
    box: Corners | None = None
    label: _Labels | None = None
    body: Whole | None = None
    vertices: Annotated[Whole, Field(ge=8, le=MAX_VERTICES)] | None = None
    remesh: bool | None = None
    hollow: bool | None = None
    structures: dict[Name, StructureSection] = Field({}, max_length=100)
    under_gravity: bool = False

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        self.one_of("file", "box")
        if self.box and (self.label or self.body or self.skin):
            raise ValueError("label, body and skin belong to a file, not to a box")
        if self.box and any(low == high for low, high in zip(*self.box, strict=True)):
            raise ValueError("the box has no volume")
        return self


class SphereSection(Section):
    """A ball."""

    center: Point
    radius: Positive


class RegionSection(Section):
    """One way to select vertices."""

    box: Corners | None = None
    sphere: SphereSection | None = None
    vertices: _Wholes | None = None
    group: Name | None = None
    structure: Name | None = None
    label: _Labels | None = None
    near_labels: _Labels | None = None
    within: Positive | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        self.one_of("box", "sphere", "vertices", "group", "structure", "label", "near_labels")
        if (self.near_labels is None) != (self.within is None):
            raise ValueError("near_labels and within go together")
        return self


Region = Annotated[list[RegionSection], Field(min_length=1), BeforeValidator(as_list)]


class MaterialRegionSection(MaterialSection):
    """A region, and the keys in which its material differs from the body's."""

    region: Region


class BodyMaterialSection(MaterialSection):
    """The body's material, and the regions that are of others."""

    regions: Annotated[list[MaterialRegionSection], BeforeValidator(as_list)] = Field([])

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.is_complete:
            raise ValueError("give young_modulus_pa and poisson_ratio, or a preset, or shore_a")
        return self


class SpheroidSection(Section):
    """Radii along and across the line from the clamp; with `towards`, only that half."""

    along: Positive
    across: Positive
    towards: Direction | None = None


class ReachSection(Section):
    """The moves of a contact."""

    box: Corners | None = None
    spheroid: SpheroidSection | None = None
    spacing: Positive | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        self.one_of("box", "spheroid")
        return self


class ContactSection(Section):
    """A region that is moved as one."""

    region: Region
    reach: ReachSection
    rotation_deg: float = Field(0.0, ge=0, le=180)


class SolverSection(Section):
    """The element and the method."""

    element: Literal["default", "linear"] = "default"
    method: Literal["newton", "incremental"] = "newton"


class TrainingSection(Section):
    """The network, the numbers of FEM samples and of training steps, and the seed of both."""

    network: Network = "robust"
    samples: Annotated[Whole, Field(ge=1, le=MAX_SAMPLES)] | None = None
    steps: Annotated[Whole, Field(ge=1, le=MAX_STEPS)] | None = None
    seed: Whole = 0


class RecipeFile(Section):
    """The whole file. No `fixed` means a free body, and no `contacts` means anywhere."""

    name: Name | None = None
    credit: str = ""
    unit: Annotated[Literal["m", "cm", "mm", "in"], BeforeValidator(lower_case)]
    shape: ShapeSection
    material: BodyMaterialSection
    gravity: Point = (0.0, 0.0, 0.0)
    fixed: Region | None = None
    support: Region | None = None  # an empty list stands for `underside`
    contacts: dict[Name, ContactSection] = Field({})
    markers: MarkersSection = MarkersSection.model_validate({})
    landmarks: dict[Name, Point] = Field({})
    solver: SolverSection = SolverSection()
    training: TrainingSection = TrainingSection()

    @field_validator("markers", mode="before")
    @classmethod
    def _none(cls, given: Any) -> Any:
        if lower_case(given) == "none":
            return MarkersSection.model_construct(count=0)
        return given

    @field_validator("support", mode="wrap")
    @classmethod
    def _underside(cls, given: Any, as_region: ValidatorFunctionWrapHandler) -> Any:
        return [] if lower_case(given) == "underside" else as_region(given)

    @model_validator(mode="after")
    def _weight_needs_gravity(self) -> Self:
        if not any(self.gravity) and (self.shape.under_gravity or self.support is not None):
            key = "shape.under_gravity" if self.shape.under_gravity else "support"
            raise ValueError(f"{key} needs gravity in the shape's axes, such as [0, 0, -9.81]")
        if self.support is not None and self.fixed is None and not self.shape.under_gravity:
            raise ValueError(
                "a free object needs a support only with shape.under_gravity, since its samples "
                "lie on a table anyway. Leave it out"
            )
        return self

    @field_validator("contacts", mode="before")
    @classmethod
    def _anywhere(cls, given: Any) -> Any:
        if lower_case(given) == "anywhere":
            return {}
        if not isinstance(given, dict):
            raise ValueError("give `anywhere`, or names that each have a region and a reach")
        return given
