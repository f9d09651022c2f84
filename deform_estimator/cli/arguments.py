"""The arguments and options that several commands take alike."""

from collections.abc import Callable
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

ModelName = Annotated[str, typer.Argument(help="A model file, or a shipped model's name.")]
RecipePath = Annotated[Path, typer.Argument(help="The recipe of the object.")]
Jobs = Annotated[int | None, typer.Option(min=1, help="Processes; else a thread a core.")]
At = Annotated[Path | None, typer.Option(help="A CSV of unloaded point,x,y,z; else every vertex.")]
Unit = Annotated[str | None, typer.Option(help="Of lengths; else the recipe's.")]


def with_options(
    name: str, make: Callable[..., Any], command: Callable[..., None]
) -> Callable[..., None]:
    """Give a `command` the parameters of `make`, whose result is its keyword argument `name`."""
    shared = signature(make).parameters
    own = [each for each in signature(command).parameters.values() if each.name != name]
    required = [each for each in shared.values() if each.default is each.empty]
    optional = [each for each in shared.values() if each.default is not each.empty]

    @wraps(command)
    def run(**given: Any) -> None:
        made = make(**{key: given.pop(key) for key in shared if key in given})
        command(**given, **{name: made})

    run.__signature__ = Signature([*required, *own, *optional])  # type: ignore[attr-defined]
    return run
