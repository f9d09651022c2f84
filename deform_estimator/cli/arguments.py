"""The arguments and options that several commands take alike."""

from pathlib import Path
from typing import Annotated

import typer

ModelName = Annotated[str, typer.Argument(help="A model file, or a shipped model's name.")]
RecipePath = Annotated[Path, typer.Argument(help="The recipe of the object.")]
Jobs = Annotated[int | None, typer.Option(min=1, help="Processes; else a thread a core.")]
At = Annotated[Path | None, typer.Option(help="A CSV of unloaded point,x,y,z; else every vertex.")]
Unit = Annotated[str | None, typer.Option(help="Of lengths; else the recipe's.")]
