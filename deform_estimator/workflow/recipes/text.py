"""A recipe's YAML, and its faults in words."""

from difflib import get_close_matches
from typing import Any, ClassVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from deform_estimator.errors import RecipeError

_SHOWN_FAULTS = 8
_MERGE = "tag:yaml.org,2002:merge"
_WORDING = {
    "missing": "is required",
    "float_parsing": "must be a number, with a decimal point and without a unit",
    "float_type": "must be a number",
    "int_parsing": "must be a whole number",
    "model_type": "must hold keys and values",
    "dict_type": "must hold names and values",
    "list_type": "must be a list",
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


class _TextLoader(yaml.SafeLoader):  # type: ignore[misc]
    """Leaves scalars as text for the schema to convert.

    YAML 1.1 would take `1e6` for text, the name `1_1_7` for 117, `010` for 8 and `no` for false.
    """

    yaml_implicit_resolvers: ClassVar[dict[str, Any]] = {
        first: [(tag, form) for tag, form in resolvers if tag.endswith(("null", "merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def flatten_mapping(self, node: Any) -> None:
        super().flatten_mapping(node)
        # Merges of merges would otherwise grow without bound.
        node.value = list({id(key): (key, value) for key, value in node.value}.values())

    def compose_mapping_node(self, anchor: Any) -> Any:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != _MERGE:
                if key.value in seen:
                    problem = f"the key {key.value!r} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return node


def parse_yaml(text: str) -> Any:
    """Return mappings, lists, text and None."""
    try:
        return yaml.load(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1
        hint = "; indent with spaces, not tabs" if r"'\t'" in error.problem else ""
        if "\xa0" in text:
            hint += "; replace the file's no-break spaces with plain ones"
        raise RecipeError(f"line {line} is not valid YAML: {error.problem}{hint}") from None
    except (yaml.YAMLError, RecursionError, ValueError, KeyError, AttributeError) as error:
        raise RecipeError(f"it is not valid YAML: {error}") from None


def describe_faults(error: ValidationError) -> str:
    """Return one line for each fault, beginning with its key."""
    lines = []
    for fault in error.errors()[:_SHOWN_FAULTS]:
        key = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in fault["loc"])[1:]
        key = key.replace("fixed[0]", "fixed").replace("region[0]", "region")
        key = key.replace("support[0]", "support")
        if fault["type"] == "value_error":
            words = fault["msg"].removeprefix("Value error, ")
            lines.append(f"{key}: {words}." if key else f"{words}.")
            continue
        words = _WORDING.get(fault["type"], fault["msg"].replace("Input should", "must"))
        given = f", but is {fault['input'][:60]!r}" if isinstance(fault["input"], str) else ""
        lines.append(f"{key or 'a recipe'} {words}{given}.")
    return "\n".join(lines)
