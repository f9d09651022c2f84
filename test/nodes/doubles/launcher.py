"""A small stand-in for `ros2 launch`, for machines without ROS: launcher.py FILE [NAME:=VALUE ...]

It knows only what our launch file uses, and finds executables through the real ament index.
"""

import json
import runpy
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from ament_index_python.packages import get_package_prefix


@dataclass
class DeclareLaunchArgument:
    name: str
    default_value: str
    description: str
    choices: list | None = None

    def run(self, context):
        value = context.launch_configurations.setdefault(self.name, self.default_value)
        if self.choices is not None and value not in self.choices:
            sys.exit(f"{self.name} is {value}, but must be one of {self.choices}")


@dataclass
class LaunchConfiguration:
    name: str

    def perform(self, context):
        return context.launch_configurations[self.name]


@dataclass
class OpaqueFunction:
    function: object

    def run(self, context):
        for action in self.function(context):
            action.run(context)


@dataclass
class LogInfo:
    msg: str

    def run(self, context):
        print(self.msg, flush=True)


@dataclass(kw_only=True)
class Node:
    package: str
    executable: str
    name: str = ""
    namespace: str = ""
    parameters: tuple = ()
    remappings: tuple = ()
    arguments: tuple = ()
    output: str = "log"

    def run(self, context):
        program = Path(get_package_prefix(self.package), "lib", self.package, self.executable)
        command = [program, *self.arguments, "--ros-args"]
        names = [
            ("__node", self.name),
            ("__ns", self.namespace and f"/{self.namespace.strip('/')}"),
        ]
        for old, new in (*names, *self.remappings):
            command += ["-r", f"{old}:={new}"] if new else []
        for number, source in enumerate(self.parameters):
            file = source
            if isinstance(source, dict):
                file = Path(context.folder, f"{self.executable}{number}.yaml")
                named = self.name and self.namespace
                key = f"/{self.namespace.strip('/')}/{self.name}" if named else "/**"
                file.write_text(json.dumps({key: {"ros__parameters": source}}))
            command += ["--params-file", file]
        context.processes.append(subprocess.Popen(command))


def main(file, *assignments):
    this = sys.modules[__name__]
    sys.modules["launch"] = SimpleNamespace(LaunchDescription=list)
    for name in ("launch.actions", "launch.substitutions", "launch_ros", "launch_ros.actions"):
        sys.modules[name] = this
    given = dict(assignment.split(":=", 1) for assignment in assignments)
    with TemporaryDirectory() as folder:
        context = SimpleNamespace(launch_configurations=given, folder=folder, processes=[])
        signal.signal(signal.SIGINT, lambda *_: [p.send_signal(2) for p in context.processes])
        for action in runpy.run_path(file)["generate_launch_description"]():
            action.run(context)
        sys.exit(any([process.wait() for process in context.processes]))  # noqa: C419


if __name__ == "__main__":
    main(*sys.argv[1:])
