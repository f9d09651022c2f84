"""Starts the nodes and RViz. With no arguments, the simulated bar deforms. See docs/nodes.md."""

import json
import os
from pathlib import Path

from ament_index_python.packages import get_package_share_directory, get_packages_with_prefixes
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

PACKAGE = "deform_estimator"
SIMULATED_FRAME = "simulated_camera"
TOPICS = ("image", "depth", "camera_info")
CAMERAS = ["none", "realsense", "usb_cam"]
BOOLEAN = ["true", "false", "True", "False"]
SWITCH = ["auto", *BOOLEAN]
# An empty default leaves the value to the params_file, or else to the node.
ARGUMENTS = {
    "model": ("", "A model file, or the name of a shipped model; bar by default", None),
    "source": ("sim", "The simulator, a camera, or your own points", ["sim", "camera", "points"]),
    "camera": ("none", "Takes the camera's topics from a known driver", CAMERAS),
    "image": ("", "The colour topic", None),
    "depth": ("", "The depth topic", None),
    "camera_info": ("", "The topic of the colour camera's calibration", None),
    "steer": ("false", "Start the steering node; `demo` also sends it goals", [*BOOLEAN, "demo"]),
    "rviz": ("auto", "Open RViz, where it and a display exist", SWITCH),
    "namespace": ("", "The namespace of the nodes and their topics", None),
    "params_file": ("", "A file of node parameters; the arguments here override it", None),
    "use_sim_time": ("", "Follow /clock, as when a bag plays", ["", *BOOLEAN]),
    "planner_outputs": ("", "Publish the planner's topics; auto does for live data", ["", *SWITCH]),
}


def generate_launch_description():
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text, choices=choices)
        for name, (default, text, choices) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])


def start(context):
    given = {name: LaunchConfiguration(name).perform(context) for name in ARGUMENTS}
    given |= {name: given[name].lower() for name, (_, _, choices) in ARGUMENTS.items() if choices}
    files = [Path(given["params_file"]).expanduser().resolve()] if given["params_file"] else []
    if files and not files[0].is_file():
        raise FileNotFoundError(f"the params_file {files[0]} does not exist")
    shared = {"model": given["model"]} if given["model"] else {}
    if given["use_sim_time"]:
        shared["use_sim_time"] = given["use_sim_time"] == "true"

    def node(executable, own=None, remappings=(), presets=()):
        # As `parameters`, these could lose to the file: rcl goes by the order of its sections.
        values = {**shared, **(own or {})}
        return Node(
            package=PACKAGE,
            executable=executable,
            name=executable,
            namespace=given["namespace"],
            arguments=["--override", json.dumps(values)],
            parameters=[*presets, *map(str, files)],
            remappings=list(remappings),
            output="screen",
        )

    planner = given["planner_outputs"]
    actions = [node("estimator_node", {"planner_outputs": planner} if planner else {})]
    topics = [(name, given[name]) for name in TOPICS if given[name]]
    steers = given["steer"] != "false"
    if given["steer"] == "demo" and given["source"] != "sim":
        raise ValueError("steer:=demo moves only the simulator's grippers; use steer:=true")
    actions += [node("steering_node")] if steers else []
    actions += [node("steering_demo")] if given["steer"] == "demo" else []
    if given["source"] == "sim":
        actions += [node("simulator_node", {"live": True} if steers else {}), node("vision_node")]
        if topics or given["camera"] != "none":
            actions.append(LogInfo(msg="The camera's topics are ignored: add source:=camera"))
    elif given["source"] == "camera":
        own = {} if given["camera"] == "none" else {"camera": given["camera"]}
        if given["camera"] == "usb_cam" and not given["depth"]:
            own["use_depth"] = False
        presets = [config("realsense.yaml")] if given["camera"] == "realsense" else []
        actions.append(node("vision_node", own, topics, presets))
    return actions + viewer(given)


def config(name):
    return str(Path(get_package_share_directory(PACKAGE), "config", name))


def viewer(given):
    if given["rviz"] == "false":
        return []
    if "rviz2" not in get_packages_with_prefixes():
        return [LogInfo(msg="RViz stays closed: the package rviz2 is not installed")]
    if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        return [LogInfo(msg="RViz stays closed: there is no display")]
    view = ["-d", config("estimate.rviz")]
    common = {
        "namespace": given["namespace"],
        "parameters": [{"use_sim_time": given["use_sim_time"] == "true"}],
    }
    if given["source"] == "sim":
        view += ["-f", SIMULATED_FRAME]
        return [Node(package="rviz2", executable="rviz2", arguments=view, **common)]
    return [Node(package=PACKAGE, executable="viewer", arguments=view, output="screen", **common)]
