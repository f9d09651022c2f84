"""The executable `viewer`: RViz, once the data has told which frame to fix."""

import os
import sys
from pathlib import Path
from tempfile import NamedTemporaryFile

import yaml

from deform_estimator.nodes.process import prepare_process


def main() -> None:
    """Wait for a status with a frame, and become `rviz2` with this process's arguments."""
    stopping = prepare_process()
    import rclpy
    from diagnostic_msgs.msg import DiagnosticArray
    from rclpy.signals import SignalHandlerOptions

    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("viewer")
    node.get_logger().info("RViz opens as soon as observations arrive")
    home, frames = node.get_namespace().rstrip("/") + "/", set[str]()
    heard = {}

    def published() -> list[str]:
        names = (name for name, _ in node.get_topic_names_and_types())
        return [name.removeprefix(home) for name in names if node.count_publishers(name)]

    while not any(frames) and not stopping():
        for status in ("status", *(f"{name}/status" for name in _objects(published()))):
            if status not in heard:
                heard[status] = node.create_subscription(
                    DiagnosticArray, status, lambda each: frames.add(each.header.frame_id), 1
                )
        rclpy.spin_once(node, timeout_sec=0.2)
    topics = published()
    node.destroy_node()
    rclpy.shutdown()
    arguments = sys.argv[1:]
    if "-d" in arguments[:-1] and _objects(topics):
        place = arguments.index("-d") + 1
        arguments[place] = _view_of_all(Path(arguments[place]), topics)
    if not stopping():
        os.execvp("rviz2", ["rviz2", "-f", max(frames), *arguments])


def _objects(topics: list[str]) -> list[str]:
    """Return the names of an estimator's objects, if it has several."""
    names = (topic.partition("/") for topic in topics if "deformed_mesh" not in topics)
    return [name for name, _, own in names if name and own == "deformed_mesh"]


def _view_of_all(file: Path, topics: list[str]) -> str:
    """Write the view with a copy of an object's displays for each, and return its path."""
    view = yaml.safe_load(file.read_text())
    displays = view["Visualization Manager"]["Displays"]
    displays += [
        each | {"Name": f"{name}: {each['Name']}", "Topic": each["Topic"] | {"Value": topic}}
        for name in _objects(topics)
        for each in displays
        if (topic := f"{name}/{each['Topic']['Value']}") in topics
    ]
    with NamedTemporaryFile("w", suffix=".rviz", delete=False) as written:
        yaml.safe_dump(view, written)
    return written.name


if __name__ == "__main__":
    main()
