"""What every command prints: results to standard output, progress and notices to standard error."""

import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
import yaml

from deform_estimator.core.progress import Progress

JsonFlag = Annotated[bool, typer.Option("--json", help="Print the summary as one JSON object.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="The file to write.")]
RequiredOutput = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]

_LOGGED_STEPS = 10


def print_summary(summary: Mapping[str, Any], as_json: bool) -> None:
    """Print a command's result, as JSON (where NaN is null) or for people."""
    text = json.dumps(summary, default=_plain)
    if as_json:
        print(json.dumps(json.loads(text, parse_constant=lambda _: None)))
        return
    rounded = json.loads(text, parse_float=lambda number: float(f"{float(number):.6g}"))
    nested = any(isinstance(value, dict | list) for value in rounded.values())
    style = None if nested else False
    print(yaml.dump(rounded, sort_keys=False, allow_unicode=True, default_flow_style=style), end="")


def notice(text: str) -> None:
    """Tell the user something that is not the result."""
    print(f"notice: {text}", file=sys.stderr)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Yield a Progress that draws a bar for each stage; in a log, a line for each tenth."""
    if not sys.stderr.isatty():
        yield _progress_lines()
        return
    import rich.progress  # slow to import, and a log needs none of it
    from rich.console import Console

    console = Console(stderr=True)
    columns = (
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.MofNCompleteColumn(),
        rich.progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with rich.progress.Progress(*columns, console=console, redirect_stdout=False) as bars:
        tasks: dict[str, rich.progress.TaskID] = {}

        def update(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage)
            bars.update(tasks[stage], completed=done, total=total)

        yield update


def _progress_lines() -> Progress:
    logged: dict[str, int] = {}

    def update(stage: str, done: int, total: int) -> None:
        step = _LOGGED_STEPS * done // max(total, 1)
        if logged.get(stage) != step:
            logged[stage] = step
            print(f"{stage}: {done}/{total}", file=sys.stderr, flush=True)

    return update


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
