"""Starts the nodes and RViz. With no arguments, the simulated bar deforms. See docs/nodes.md."""

import json
import os
import sys
from difflib import get_close_matches
from functools import partial
from pathlib import Path

import yaml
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
    "model": ("", "A model file, a shipped model's name, or [a, list]; bar by default", None),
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
    "remap": ("", "Further remappings for every node: old=new,old=new", None),
}
GRIPPERS = ("gripper_1", "gripper_2")
ESTIMATOR, STEERING = ("estimator_node",), ("steering_node",)
NUMBERS = partial(json.loads, parse_int=float)  # ROS takes no list of mixed types
# Arguments that are parameters: the nodes that take each, its type, and its meaning.
PARAMETERS = {
    "fixed_frame": (ESTIMATOR + STEERING, str, "A TF frame that stands still with z up"),
    "gripper": (ESTIMATOR + STEERING, str, "robotiq_2f85, franka_hand, or a gripper's file"),
    "soft_grasps": (ESTIMATOR, str, "Simulate each grasp's squeeze: auto, true or false"),
    "calibration_error": (ESTIMATOR, float, "The camera's relative error, such as 0.01"),
    "optical_frame": (("vision_node",), str, "The images' frame, if they name an x-forward one"),
    "object": (STEERING, str, "Of several models, the name of the one to steer"),
    "landmark": (STEERING, str, "The landmark that a goal steers"),
    "point": (STEERING, NUMBERS, "The unloaded [x, y, z] that a goal steers, in metres"),
    "table_height": (STEERING, float, "The table top's z in fixed_frame, in metres"),
    "table_friction": (STEERING, float, "The coefficient of friction on the table"),
    "speed": (STEERING, float, "A gripper's top speed in m/s"),
    "max_force": (STEERING, float, "The most newtons on any gripper"),
    "max_travel": (STEERING, float, "Metres that a gripper may go once enabled"),
    "max_turn": (STEERING, float, "Radians by which it may turn"),
    "clearance": (STEERING, float, "Metres that it keeps from the table and the other gripper"),
    **{f"{g}.frame": (ESTIMATOR + STEERING, str, "The TF frame of the gripper") for g in GRIPPERS},
    **{
        f"{g}.tip_link": (STEERING, str, "The link that MoveIt Servo turns about") for g in GRIPPERS
    },
}
# Arguments that are topics, each with the name that the nodes know it by.
ROBOT_TOPICS = {
    "joint_states": "/joint_states",
    "collision_object": "collision_object",
    **{f"{g}/{t}": f"{g}/{t}" for g in GRIPPERS for t in ("pose", "opening", "wrench", "twist")},
}
ARGUMENTS |= {name: ("", meaning, None) for name, (_, _, meaning) in PARAMETERS.items()}
ARGUMENTS |= {name: ("", f"The topic to use for {name}", None) for name in ROBOT_TOPICS}


def generate_launch_description():
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text, choices=choices)
        for name, (default, text, choices) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])


def misspelt(context):
    """Name the arguments that are none of ours, which `ros2 launch` would pass over in silence."""
    ours = any(Path(word).name == Path(__file__).name for word in sys.argv)
    for name in context.launch_configurations:
        if name in ARGUMENTS or name.startswith("launch-prefix"):
            continue
        close = get_close_matches(name, ARGUMENTS, 1, 0.6 if ours else 0.85)
        hint = f"did you mean {close[0]}?" if close else "a node's parameter goes in a params_file"
        if ours:
            raise ValueError(f"there is no argument {name}; {hint}")
        if close:  # A file that includes this one has arguments of its own.
            yield LogInfo(msg=f"{PACKAGE} has no argument {name}; {hint}")


def parameters_for(executable, given):
    values = {}
    for name, (nodes, read, meaning) in PARAMETERS.items():
        try:
            value = {name: read(given[name])} if given[name] else {}
        except ValueError:
            raise ValueError(f"{name}:={given[name]} cannot be read. {meaning}") from None
        values |= value if executable in nodes else {}
    return values


def remappings_of(given):
    pairs = [
        rule.strip().replace(":=", "=").split("=") for rule in given["remap"].split(",") if rule
    ]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise ValueError(f"remap:={given['remap']} cannot be read. It takes old=new,old=new")
    named = [(topic, given[name]) for name, topic in ROBOT_TOPICS.items() if given[name]]
    return [*named, *map(tuple, pairs)]


def start(context):
    notices = list(misspelt(context))
    given = {name: LaunchConfiguration(name).perform(context) for name in ARGUMENTS}
    given |= {name: given[name].lower() for name, (_, _, choices) in ARGUMENTS.items() if choices}
    files = [Path(given["params_file"]).expanduser().resolve()] if given["params_file"] else []
    if files and not files[0].is_file():
        raise FileNotFoundError(f"the params_file {files[0]} does not exist")
    several = given["model"].startswith("[")
    models = yaml.load(given["model"], yaml.BaseLoader) if several else given["model"]
    if several and given["source"] == "sim":
        raise ValueError("the simulator shows one model: add source:=camera")
    shared = {"model": models} if models else {}
    if given["use_sim_time"]:
        shared["use_sim_time"] = given["use_sim_time"] == "true"

    def node(executable, own=None, remappings=(), presets=()):
        # As `parameters`, these could lose to the file: rcl goes by the order of its sections.
        values = {**shared, **parameters_for(executable, given), **(own or {})}
        return Node(
            package=PACKAGE,
            executable=executable,
            name=executable,
            namespace=given["namespace"],
            arguments=["--override", json.dumps(values)],
            parameters=[*presets, *map(str, files)],
            remappings=[*remappings, *remappings_of(given)],
            output="screen",
        )

    planner = given["planner_outputs"]
    actions = [node("estimator_node", {"planner_outputs": planner} if planner else {})]
    topics = [(name, given[name]) for name in TOPICS if given[name]]
    steers = given["steer"] != "false"
    if given["source"] == "sim" and any(given[f"{g}/twist"] for g in GRIPPERS):
        raise ValueError("a robot must not obey a simulated object: add source:=camera")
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
    return notices + actions + viewer(given)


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
