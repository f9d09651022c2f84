"""The vision and estimator nodes' rate and CPU time from an image to the mesh, as a table.

python -m benchmarks.image_to_mesh [--model sponge bar] [--size 640 480] [--absent MODEL]

The frames are rendered beforehand, and stamped as they are sent at 30 Hz.
An absent model is a second object, which is sought all the time. Run it on a quiet machine.
"""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Header

from deform_estimator.core.storage import load_model
from deform_estimator.nodes.clouds import read_cloud
from deform_estimator.nodes.loopback import Loopback
from deform_estimator.nodes.messages.conversions import nanoseconds, report_values
from deform_estimator.nodes.messages.images import image_message, info_message
from deform_estimator.simulation.score import Score
from deform_estimator.simulation.stream import CAMERA_FRAME, MockStream, StreamSettings
from deform_estimator.workflow.twins import Twins

RENDERED = 200  # frames, with a whole visit of the gripper; they are played forth and back
WARM_UP = 60


class Player:
    """Sends frames as a camera's driver would, and notes when each mesh arrives."""

    def __init__(self, graph, camera, topic):
        self.graph, self.camera, self.arrived = graph, camera, {}
        kinds = {"camera_info": CameraInfo, "depth": Image, "image": Image}
        self.publishers = [graph.node.create_publisher(k, topic, 5) for topic, k in kinds.items()]
        graph.node.create_subscription(PointCloud2, topic, self.receive, 30)

    def receive(self, cloud):
        self.arrived[nanoseconds(cloud.header.stamp)] = time.time_ns(), cloud

    def send(self, frame):
        """Return the stamp."""
        header = Header(frame_id=CAMERA_FRAME)
        pictures = [image_message(header, pixels) for pixels in (frame.depth, frame.image)]
        messages = [info_message(header, self.camera), *pictures]
        header.stamp = self.graph.node.get_clock().now().to_msg()
        for publisher, message in zip(self.publishers, messages, strict=True):
            publisher.publish(message)
        return nanoseconds(header.stamp)

    def play(self, frames):
        """Return each frame with its stamp."""
        sent, start = [], time.monotonic()
        for count, frame in enumerate(frames, 1):
            sent.append((frame, self.send(frame)))
            due = start + count / 30
            self.graph.wait_for(
                lambda due=due: sent[-1][1] in self.arrived or time.monotonic() > due
            )
            time.sleep(max(0.0, due - time.monotonic()))
        return sent


def cpu_seconds(graph):
    """Each node's CPU time so far, over all its threads."""
    return {
        name: sum(
            int(file.read_text().split()[0]) / 1e9
            for file in Path(f"/proc/{process.pid}/task").glob("*/schedstat")
        )
        for name, process in graph.processes.items()
    }


def work_ms(reports, node):
    """A node's mean CPU time from holding its input to having published, by its diagnostics."""
    values = [report_values(report) for report in reports if report.status[0].name == node]
    return np.mean([float(each["work_ms"]) for each in values if "work_ms" in each])


def measure(name, size, count, absent):
    """Return one column of the table."""
    stream = MockStream(load_model(name), StreamSettings(*size))
    rendered = list(stream.frames(RENDERED))
    frames = itertools.cycle(rendered + rendered[::-1])
    with Loopback() as graph:
        player = Player(
            graph, stream.camera, f"{name}/displacements" if absent else "displacements"
        )
        for node in ("vision", "estimator"):
            graph.start(node, model=[name, absent] if absent else name)
        graph.wait_for(lambda: player.play(rendered[:1]) and player.arrived, "the first mesh")
        player.play(itertools.islice(frames, WARM_UP))
        reports = []
        graph.node.create_subscription(DiagnosticArray, "/diagnostics", reports.append, 30)
        start, before = time.monotonic(), cpu_seconds(graph)
        sent = player.play(itertools.islice(frames, count))
        elapsed, after = time.monotonic() - start, cpu_seconds(graph)

    score, twins, latencies = Score(), Twins(stream.model), []
    for frame, stamp in sent:
        if stamp in player.arrived:
            when, cloud = player.arrived[stamp]
            latencies.append((when - stamp) / 1e6)
            vertices = read_cloud(cloud)
            score.add(vertices, twins.nearest(frame.vertices, vertices), "")
    work = {node: work_ms(reports, f"{graph.namespace}/{node}_node") for node in after}
    cpu = 1000 * (sum(after.values()) - sum(before.values())) / len(latencies)
    return {
        "Images that gave a mesh": f"{len(latencies)} of {len(sent)}",
        "Rate of `displacements`, Hz": f"{len(latencies) / elapsed:.1f}",
        "Median delay from the stamp, ms": f"{np.median(latencies):.1f}",
        "99th percentile of that delay, ms": f"{np.percentile(latencies, 99):.1f}",
        "The vision node's work, ms": f"{work['vision']:.1f}",
        "The estimator node's work, ms": f"{work['estimator']:.1f}",
        "Work from image to mesh, ms": f"{sum(work.values()):.1f}",
        "CPU time with the middleware, ms": f"{cpu:.1f}",
        "Vertex RMSE, mm": f"{score.summary()['rmse_vertex_mm']:.2f}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", nargs="+", default=["sponge", "bar"])
    parser.add_argument("--size", type=int, nargs=2, default=(640, 480), metavar=("W", "H"))
    parser.add_argument("--frames", type=int, default=600)
    parser.add_argument("--absent", metavar="MODEL")
    options = parser.parse_args()
    columns = [
        measure(name, options.size, options.frames, options.absent) for name in options.model
    ]
    print("| |", " | ".join(options.model), "|")
    print("|---" * (1 + len(columns)) + "|")
    for row in columns[0]:
        print("|", " | ".join([row, *(column[row] for column in columns)]), "|")


if __name__ == "__main__":
    main()
