"""Shows a depth camera in RViz, where a click on an object writes its recipe: docs/capture.md."""

import json
import os
import sys
from difflib import get_close_matches
from pathlib import Path

from ament_index_python.packages import get_package_share_directory, get_packages_with_prefixes
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

PACKAGE = "deform_estimator"
TOPICS = ("image", "depth", "camera_info")
BOOLEAN = ["true", "false", "True", "False"]
ARGUMENTS = {
    "output": ("part.yaml", "The recipe to write; its mesh and picture go beside it", None),
    "overwrite": ("false", "Replace an earlier run's files", BOOLEAN),
    "camera": ("none", "Takes the camera's topics from a known driver", ["none", "realsense"]),
    "image": ("", "The colour topic", None),
    "depth": ("", "The depth topic", None),
    "camera_info": ("", "The topic of the colour camera's calibration", None),
    "rviz": ("true", "Open RViz, where it and a display exist", BOOLEAN),
    "namespace": ("", "The namespace of the node and its topics", None),
    "params_file": ("", "A file of node parameters; the arguments here override it", None),
}


def generate_launch_description():
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text, choices=choices)
        for name, (default, text, choices) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])


def refuse_misspelt(context):
    """`ros2 launch` would pass over them. A file that includes this one has others too."""
    if not any(Path(word).name == Path(__file__).name for word in sys.argv):
        return
    for name in context.launch_configurations:
        if name not in ARGUMENTS and not name.startswith("launch-prefix"):
            close = get_close_matches(name, ARGUMENTS, 1)
            hint = f"did you mean {close[0]}?" if close else "a parameter goes in a params_file"
            raise ValueError(f"there is no argument {name}; {hint}")


def start(context):
    refuse_misspelt(context)
    given = {name: LaunchConfiguration(name).perform(context) for name in ARGUMENTS}
    files = [Path(given["params_file"]).expanduser().resolve()] if given["params_file"] else []
    if files and not files[0].is_file():
        raise FileNotFoundError(f"the params_file {files[0]} does not exist")
    values = {"output": given["output"], "overwrite": given["overwrite"].lower() == "true"}
    values |= {} if given["camera"] == "none" else {"camera": given["camera"]}
    common = {"package": PACKAGE, "namespace": given["namespace"], "output": "screen"}
    actions = [
        Node(
            executable="capture_node",
            name="capture_node",
            arguments=["--override", json.dumps(values)],
            parameters=list(map(str, files)),
            remappings=[(name, given[name]) for name in TOPICS if given[name]],
            **common,
        )
    ]
    if given["rviz"].lower() == "false":
        return actions
    if "rviz2" not in get_packages_with_prefixes():
        return [*actions, LogInfo(msg="RViz stays closed: the package rviz2 is not installed")]
    if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        return [*actions, LogInfo(msg="RViz stays closed: there is no display")]
    view = str(Path(get_package_share_directory(PACKAGE), "config", "estimate.rviz"))
    return [*actions, Node(executable="viewer", arguments=["-d", view], **common)]
