"""The entry point. A command is imported only when it runs, so each needs only its own extras.

To add one, list it below and write `command` in a module of its name. Import what does the work
inside that function, so that `--help` stays quick. Write through `core.files.whole_file`.
"""

import gc
import logging
import os
import re
import sys
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from inspect import Signature, signature
from itertools import chain
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import typer

from deform_estimator import __version__
from deform_estimator.core.files import check_output, guarded
from deform_estimator.errors import DeformError

COMMANDS = {
    "demo": "Run the three nodes on the mock stream, and print the error",
    "capture": "Make an object's mesh and recipe from a recording of it",
    "init": "Write a starter recipe for a shape",
    "preview": "Draw a recipe's mesh, regions and markers",
    "solve": "Compute one FEM solution",
    "fit-modulus": "Fit Young's modulus to a gripper's squeeze, or to the markers' sag",
    "generate": "Compute the training data",
    "train": "Train a model on a data set",
    "build": "Go from a recipe to a model and its report",
    "evaluate": "Measure a model's error on paths that training never saw",
    "info": "Describe a model",
    "markers": "Write the sheet of markers to print, and where each goes",
    "pick": "Pick colours and points from a snapshot",
    "track": "Find markers in an image, folder, video or bag",
    "estimate": "Estimate shapes from a table of markers or a recording",
    "predict": "Predict the shape after a grip moves",
    "steer": "Find the grip's motion that brings a point to a place",
    "simulate": "Write the mock stream to a bag",
    "reproduce": "Rerun the paper's experiments",
}

# How torch, OpenCV, C++ and the loader say it; none of them raises MemoryError.
_NO_MEMORY = re.compile(
    r"(?i)can(not|'t) allocate memory|out of memory|insufficient memory|bad_alloc"
    r"|failed to map segment"
)
_ROS_MODULES = {"rclpy", "rcl_interfaces", "std_srvs", "builtin_interfaces"}


def main() -> None:
    """Run the command that the arguments name. Bad input exits with 2 and a message."""
    gc.set_threshold(100_000)  # Imports make many objects, and collecting among them is slow.
    logging.basicConfig(format="notice: %(message)s", level=logging.WARNING)
    try:
        try:
            _run(sys.argv[1:])
        finally:
            gc.freeze()  # or Python would search them all once more as it exits
            sys.stdout.flush()  # so that a full disk shows here
    except BrokenPipeError:
        _drop_output()
        sys.exit(141)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        if (message := _explained(error)) is None:
            raise
        _drop_output()
        print(f"error: {message}", file=sys.stderr)
        sys.exit(2)


def _explained(error: Exception) -> str | None:
    """Return the message for bad input or a machine's limit, and None for a fault of ours."""
    if isinstance(error, DeformError):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        return _missing_extra(error)
    if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
        return "out of memory. Close other programs, or use fewer vertices, samples or --jobs"
    if isinstance(error, OSError) and error.strerror:
        return f"cannot {f'use {error.filename}' if error.filename else 'write'}: {error.strerror}"
    return None


def _drop_output() -> None:
    """Keep Python from trying again, as it exits, to flush what could not be written."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _guarding(command: Callable[..., None]) -> Callable[..., None]:
    """Return the command, kept from overwriting its inputs or files of another kind."""

    @wraps(command)
    def run(**options: Any) -> None:
        values = chain(*(each if isinstance(each, list) else [each] for each in options.values()))
        given = [
            Path(v)
            for v in values
            if isinstance(v, Path) or (isinstance(v, str) and os.path.exists(v))
        ]
        with guarded(given):
            if isinstance(output := options.get("output"), Path):
                check_output(output)
            command(**options)

    stated = signature(command).parameters
    run.__annotations__ = {name: _spelt_with_union(p.annotation) for name, p in stated.items()}
    respelt = [p.replace(annotation=run.__annotations__[name]) for name, p in stated.items()]
    run.__signature__ = Signature(respelt)  # type: ignore[attr-defined]
    return run


def _run(arguments: list[str]) -> None:
    name = arguments[0] if arguments else "--help"
    if name in ("-h", "--help"):
        print("Usage: deform-estimator COMMAND [--help] ...\n")
        print("\n".join(f"  {command:<12} {text}" for command, text in COMMANDS.items()))
    elif name == "--version":
        print(__version__)
    elif name in COMMANDS:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # on small matrices, more only wait
        load_command(name)(arguments[1:], prog_name=f"deform-estimator {name}")
    else:
        raise DeformError(f"unknown command {name!r}; the commands are {', '.join(COMMANDS)}")


def load_command(name: str) -> Any:
    """Return one of `COMMANDS` as click's command."""
    module = import_module(f"deform_estimator.cli.{name.replace('-', '_')}")
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command(context_settings={"help_option_names": ["-h", "--help"]})(_guarding(module.command))
    command = typer.main.get_command(app)
    command.callback = _without_absent_options(command.callback)
    return command


def _without_absent_options(callback: Any) -> Callable[..., Any]:
    """Leave absent options to their defaults: typer 0.9 fails to convert a tuple that is None."""
    return lambda **options: callback(**{k: v for k, v in options.items() if v is not None})


def _spelt_with_union(hint: Any) -> Any:
    """Respell `X | None`, which typer 0.9 of Ubuntu 24.04 does not know."""
    if get_origin(hint) is Annotated:
        inner, *notes = get_args(hint)
        return Annotated[_spelt_with_union(inner), *notes]
    return Union[get_args(hint)] if isinstance(hint, UnionType) else hint  # noqa: UP007


def _missing_extra(error: ModuleNotFoundError) -> str:
    module = (error.name or "").partition(".")[0]
    extra = "ros" if module in _ROS_MODULES or module.endswith("_msgs") else "build"
    return (
        f"this command needs the module {module}, which is not installed. "
        f"In the checkout, run: pip install -c constraints.txt '.[{extra}]'"
    )


if __name__ == "__main__":
    main()
