"""The sections of a recipe, and the kinds of value that they hold."""

import re
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from deform_estimator.core.markers import Vector

COLOURS = {
    "red": (220, 30, 30),
    "orange": (245, 130, 20),
    "yellow": (240, 220, 30),
    "green": (30, 170, 60),
    "cyan": (30, 200, 220),
    "blue": (30, 70, 220),
    "purple": (130, 40, 190),
    "magenta": (220, 40, 190),
}


class Section(BaseModel):
    """A mapping with known keys. A key that is left blank counts as absent."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        keys = list(cls.model_fields)
        for key in given:
            if key not in keys:
                nearest = get_close_matches(str(key).lower(), keys, n=1, cutoff=0.5)
                hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
                raise ValueError(f"unknown key {key!r}.{hint} The keys are: {', '.join(keys)}")
        return {key: value for key, value in given.items() if value is not None}

    def one_of(self, *keys: str) -> None:
        """Require exactly one of the keys."""
        if sum(getattr(self, key) is not None for key in keys) != 1:
            raise ValueError(f"give exactly one of: {', '.join(keys)}")


def _as_number(given: Any) -> Any:
    """Let a whole number be written as 3e4."""
    try:
        return float(given) if isinstance(given, str) and "e" in given.lower() else given
    except ValueError:
        return given


def _three(given: Any) -> Any:
    if not isinstance(given, list | tuple) or len(given) != 3:
        raise ValueError("give three numbers, as in [0, 1.5, 20]")
    return given


def _two(given: Any) -> Any:
    if not isinstance(given, list | tuple) or len(given) != 2:
        raise ValueError("give two corners, as in [[0, 0, 0], [10, 20, 30]]")
    return given


def _ordered(corners: tuple[Vector, Vector]) -> tuple[Vector, Vector]:
    for axis, low, high in zip("xyz", *corners, strict=True):
        if low > high:
            raise ValueError(f"the lower corner comes first, but {axis} is {low:g}, then {high:g}")
    return corners


def _not_zero(vector: Vector) -> Vector:
    if max(map(abs, vector)) < 1e-12:
        raise ValueError("a direction cannot be zero")
    return vector


def _as_rgb(given: Any) -> Any:
    if not isinstance(given, str):
        return _three(given)
    if re.fullmatch("#[0-9a-fA-F]{6}", given):
        return tuple(bytes.fromhex(given[1:]))
    if given.lower() not in COLOURS:
        raise ValueError(f"give [red, green, blue], '#rrggbb' or one of: {', '.join(COLOURS)}")
    return COLOURS[given.lower()]


def as_list(given: Any) -> Any:
    """Let one item stand for a list of one."""
    return given if isinstance(given, list) else [given]


def as_label(given: Any) -> int | str:
    """Take a whole number for a voxel's value, and other text for a segment's name."""
    if not isinstance(given, int | str) or not str(given).strip():
        raise ValueError("give a label's number, or a segment's name")
    return int(float(given)) if re.fullmatch(r"\s*\+?\d{1,15}(\.0*)?\s*", str(given)) else given


def lower_case(given: Any) -> Any:
    """Let a keyword be written in either case."""
    return given.lower() if isinstance(given, str) else given


Number = Annotated[float, Field(gt=-1e12, lt=1e12)]
Positive = Annotated[Number, Field(gt=0)]
Whole = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(_as_number)]
Point = Annotated[tuple[Number, Number, Number], BeforeValidator(_three)]
Direction = Annotated[Point, AfterValidator(_not_zero)]
Corners = Annotated[tuple[Point, Point], BeforeValidator(_two), AfterValidator(_ordered)]
Channel = Annotated[int, Field(ge=0, le=255)]
Colour = Annotated[tuple[Channel, Channel, Channel], BeforeValidator(_as_rgb)]
Name = Annotated[str, Field(min_length=1, max_length=200)]
