"""Text and YAML files, as editors save them and people paste them."""

import json
import re
from io import BufferedReader, TextIOWrapper
from pathlib import Path
from typing import Any, ClassVar

import yaml

from deform_estimator.errors import FileError


def as_text(file: BufferedReader, errors: str = "strict") -> TextIOWrapper:
    """Decode UTF-8 or UTF-16, with or without a byte order mark, whose lines may end anyhow."""
    return TextIOWrapper(file, json.detect_encoding(file.peek(4)), errors)


def read_text(path: Path, most: int, errors: str = "strict") -> str:
    """Return a file of up to `most` characters."""
    try:
        with as_text(path.open("rb"), errors) as file:
            text = file.read(most + 1)
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError:
        raise FileError(f"{path} is not text; save it as UTF-8") from None
    if len(text) > most:
        raise FileError(f"{path} is over the limit of {most:,} characters")
    return text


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
            if isinstance(key, yaml.ScalarNode) and not key.tag.endswith("merge"):
                if key.value in seen:
                    problem = f"the key {key.value!r} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return node


def parse_yaml(text: str, aliases: bool = True) -> Any:
    """Return mappings, lists, text and None. Without `aliases` it cannot outgrow the text."""
    text = re.sub(r"(?m)^```.*", "", text).replace("\xa0", " ")  # as when it is copied from a page
    try:
        if not aliases and any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            raise FileError("it has a YAML alias")
        return yaml.load(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1
        hint = "; indent with spaces, not tabs" if r"'\t'" in error.problem else ""
        raise FileError(f"line {line} is not valid YAML: {error.problem}{hint}") from None
    except (yaml.YAMLError, RecursionError, ValueError, KeyError, AttributeError) as error:
        raise FileError(f"it is not valid YAML: {error}") from None
