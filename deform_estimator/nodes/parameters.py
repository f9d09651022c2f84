"""Node parameters that carry their own description and range."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy import parameter as ros
from rclpy.node import Node
from rclpy.utilities import remove_ros_args

from deform_estimator.errors import DeformError


@dataclass(frozen=True)
class Parameter:
    """One setting. It is read-only unless it is `live`."""

    name: str
    default: bool | int | float | str | tuple[()]  # an empty tuple for a list of numbers
    description: str
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()
    live: bool = False
    per_object: bool = False  # whether each of several objects has its own
    several: bool = False  # whether a list of texts may stand for the text

    @property
    def allowed(self) -> str:
        """The range, in words."""
        if self.limits:
            return "{} to {}".format(*self.limits)
        if isinstance(self.default, bool):
            return "true, false"
        if self.default == ():
            return "a list of numbers"
        return ", ".join(self.choices) or "text" + ", or a list" * self.several

    def read(self, value: Any) -> Any:
        """Return `value` in this parameter's type: ROS reads `30` as an integer, `7` as no text."""
        if isinstance(self.default, bool):
            if isinstance(value, bool):
                return value
        elif self.limits:
            kinds = (int, type(self.default))
            if type(value) in kinds and self.limits[0] <= value <= self.limits[1]:
                return float(value) if isinstance(self.default, float) else value
        elif self.choices:
            if str(value).lower() in self.choices:
                return str(value).lower()
        elif self.default == ():
            if isinstance(value, Sequence) and all(type(item) in (int, float) for item in value):
                return [float(item) for item in value]
        elif isinstance(value, str | int):
            return str(value)
        elif self.several and isinstance(value, list) and set(map(type, value)) == {str}:
            return value
        raise DeformError(f"the parameter {self.name} is {value!r}, but it takes {self.allowed}")

    def descriptor(self) -> ParameterDescriptor:
        """Return what `ros2 param describe` shows."""
        described = ParameterDescriptor(
            description=self.description,
            additional_constraints=self.allowed,
            read_only=not self.live,
            dynamic_typing=True,
        )
        if self.limits and isinstance(self.default, float):
            low, high = map(float, self.limits)
            described.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
        elif self.limits:
            low, high = map(int, self.limits)
            described.integer_range = [IntegerRange(from_value=low, to_value=high)]
        return described


MODEL = Parameter("model", "bar", "A model file, or the name of a shipped model")
MODELS = replace(MODEL, several=True)


def overrides() -> list[ros.Parameter]:
    """Return the parameters that the launch file gives as `--override JSON`, which beat any file.

    `-p` and a later file do not: rcl applies sections in the order in which their node names first
    appear, so a file's `/**` beats whatever is given later under a name that stands above it.
    """
    parser = argparse.ArgumentParser()
    parser.add_argument("--override", type=json.loads, default={}, metavar="JSON")
    given = parser.parse_known_args(remove_ros_args()[1:])[0].override
    return [ros.Parameter(name, value=value) for name, value in given.items()]


def declare(node: Node, parameters: Sequence[Parameter], prefix: str = "") -> dict[str, Any]:
    """Declare `parameters`, and return their values in a dictionary that follows live changes.

    The node knows each by its name after the `prefix`, and the dictionary by its name alone.
    """
    table = {prefix + each.name: replace(each, name=prefix + each.name) for each in parameters}
    values: dict[str, Any] = {}

    def accept(changes: Sequence[Any]) -> SetParametersResult:
        try:
            read = {c.name: table[c.name].read(c.value) for c in changes if c.name in table}
        except DeformError as error:
            return SetParametersResult(successful=False, reason=str(error))
        values.update({name.removeprefix(prefix): value for name, value in read.items()})
        return SetParametersResult(successful=True)

    node.add_on_set_parameters_callback(accept)
    for name, parameter in table.items():
        if node.has_parameter(name):  # from a start that failed
            accept([node.get_parameter(name)])
        else:
            node.declare_parameter(name, parameter.default, parameter.descriptor())
    return values
