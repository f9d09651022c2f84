"""The `markers` section of a recipe."""

from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, field_validator, model_validator

from deform_estimator.core.markers import DEFAULT_DICTIONARY, Vector
from deform_estimator.workflow.recipes.values import (
    Colour,
    Direction,
    Name,
    Point,
    Positive,
    Section,
    Whole,
)

DEFAULT_COUNT = 8
MAX_MARKERS = 500


@dataclass(frozen=True)
class PlannedMarker:
    """A marker that the user placed, in metres. `tag` is None unless the recipe gives one."""

    name: str
    position: Vector
    tag: int | None = None
    colour: tuple[int, int, int] | None = None
    size: float | None = None
    natural: bool = False


@dataclass(frozen=True)
class MarkerPlan:
    """Either a `count` to place or `points`, in metres; neither for `markers: none`.

    The camera looks along the unit `view`.
    """

    count: int | None = None
    points: tuple[PlannedMarker, ...] = ()
    fixture: tuple[PlannedMarker, ...] = ()
    noise: float | None = None
    view: Vector | None = None
    size: float | None = None
    dictionary: str = DEFAULT_DICTIONARY
    board: bool = False  # asked for by `fixture: board`
    on_board: bool = False  # whether the given `fixture` is a board that is printed already


class PointSection(Section):
    """A tag, a painted dot or a natural feature."""

    at: Point
    tag: Whole | None = None
    colour: Colour | None = None
    size: Positive | None = None
    natural: bool = False

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.tag is not None) + (self.colour is not None) + self.natural > 1:
            raise ValueError("give at most one of: tag, colour, natural")
        return self


_PointOrPlace = Annotated[
    PointSection, BeforeValidator(lambda given: given if isinstance(given, dict) else {"at": given})
]


class MarkersSection(Section):
    """The markers, in the recipe's unit."""

    count: Annotated[Whole, Field(ge=1, le=MAX_MARKERS)] | None = None
    points: dict[Name, _PointOrPlace] | None = Field(None, min_length=1, max_length=MAX_MARKERS)
    fixture: dict[Name, _PointOrPlace] | None = Field({}, max_length=MAX_MARKERS)  # None: a board
    on_board: bool = False
    noise: Annotated[float, Field(ge=0)] | None = None
    view: Direction | None = None
    size: Positive | None = None
    dictionary: Name = DEFAULT_DICTIONARY

    @field_validator("fixture", mode="before")
    @classmethod
    def _named(cls, given: Any) -> Any:
        if given == "board":
            return None
        if given is None or isinstance(given, list):
            return {f"fixture{index}": point for index, point in enumerate(given or [])}
        return given

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if self.count is not None and self.points is not None:
            raise ValueError("give either count or points")
        points, fixture = self.points or {}, self.fixture or {}
        if both := points.keys() & fixture.keys():
            raise ValueError(f"the name {min(both)!r} is in both points and fixture")
        if self.on_board and len(fixture) < 4:
            raise ValueError("on_board needs the places of at least 4 tags under fixture")
        first = 0 if points else self._count
        tags = Counter(range(first)) + Counter(
            index if point.tag is None else point.tag
            for index, point in enumerate([*points.values(), *fixture.values()], first)
            if point.colour is None and not point.natural
        )
        if repeated := [tag for tag, uses in tags.items() if uses > 1]:
            raise ValueError(f"two markers have tag {repeated[0]}; the default tag is the index")
        return self

    @property
    def _count(self) -> int:
        return DEFAULT_COUNT if self.count is None else self.count

    def plan(self, scale: float) -> MarkerPlan:
        """Convert to SI; the recipe's unit is `scale` metres."""

        def length(value: float | None) -> float | None:
            return None if value is None else value * scale

        def planned(points: dict[str, PointSection]) -> tuple[PlannedMarker, ...]:
            return tuple(
                PlannedMarker(name, scaled(p.at, scale), p.tag, p.colour, length(p.size), p.natural)
                for name, p in points.items()
            )

        return MarkerPlan(
            count=None if self.points else self._count or None,
            points=planned(self.points or {}),
            fixture=planned(self.fixture or {}),
            board=self.fixture is None,
            on_board=self.on_board,
            noise=length(self.noise),
            view=scaled(self.view, 1 / float(np.linalg.norm(self.view))) if self.view else None,
            size=length(self.size),
            dictionary=self.dictionary,
        )


def scaled(point: Vector, scale: float) -> Vector:
    """Multiply a point by `scale`."""
    return (point[0] * scale, point[1] * scale, point[2] * scale)
