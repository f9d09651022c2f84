"""The entry point. A command is imported only when it runs, so each needs only its own extras."""

import logging
import os
import sys
from importlib import import_module
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import typer

from deform_estimator import __version__
from deform_estimator.errors import DeformError

COMMANDS = {
    "demo": "Run the three nodes on the mock stream, and print the error",
    "init": "Write a starter recipe for a shape",
    "preview": "Draw a recipe's mesh, regions and markers",
    "solve": "Compute one FEM solution",
    "fit-modulus": "Fit Young's modulus to the measured sag of the markers",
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

_ROS_MODULES = {"rclpy", "rcl_interfaces", "std_srvs", "builtin_interfaces"}


def main() -> None:
    """Run the command that the arguments name. Bad input exits with 2 and a message."""
    logging.basicConfig(format="notice: %(message)s", level=logging.WARNING)
    try:
        _run(sys.argv[1:])
    except DeformError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except ModuleNotFoundError as error:
        print(f"error: {_missing_extra(error)}", file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except KeyboardInterrupt:
        sys.exit(130)


def _run(arguments: list[str]) -> None:
    name = arguments[0] if arguments else "--help"
    if name in ("-h", "--help"):
        print("Usage: deform-estimator COMMAND [--help] ...\n")
        print("\n".join(f"  {command:<12} {text}" for command, text in COMMANDS.items()))
    elif name == "--version":
        print(__version__)
    elif name in COMMANDS:
        module = import_module(f"deform_estimator.cli.{name.replace('-', '_')}")
        hints = module.command.__annotations__
        hints.update({key: _spelt_with_union(hint) for key, hint in hints.items()})
        app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
        app.command(context_settings={"help_option_names": ["-h", "--help"]})(module.command)
        typer.main.get_command(app)(arguments[1:], prog_name=f"deform-estimator {name}")
    else:
        raise DeformError(f"unknown command {name!r}; the commands are {', '.join(COMMANDS)}")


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
