"""The vision and estimator nodes' time from an image to the mesh, beside OpenCV's tag detection.

The frames are rendered beforehand, and stamped as they are sent at 30 Hz. Once a frame's mesh has
come back, OpenCV's detector runs on the same image, on one thread and with its default thresholds.
"""

import argparse
import itertools
import time
from pathlib import Path

import cv2
import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Header

from deform_estimator.cli.output import print_summary
from deform_estimator.core.storage import load_model
from deform_estimator.nodes.clouds import read_cloud
from deform_estimator.nodes.loopback import Loopback
from deform_estimator.nodes.messages.conversions import nanoseconds, report_values
from deform_estimator.nodes.messages.images import image_message, info_message
from deform_estimator.optics.tags import tag_detector
from deform_estimator.simulation.score import Score
from deform_estimator.simulation.stream import CAMERA_FRAME, MockStream, StreamSettings

RENDERED = 200  # frames, with two visits of the gripper; they are played forth and back
WARM_UP = 60


class Player:
    """Sends frames as a camera's driver would, and notes when each mesh arrives."""

    def __init__(self, graph, camera):
        self.graph, self.camera, self.arrived = graph, camera, {}
        kinds = {"camera_info": CameraInfo, "depth": Image, "image": Image}
        self.publishers = [graph.node.create_publisher(k, topic, 5) for topic, k in kinds.items()]
        graph.node.create_subscription(PointCloud2, "displacements", self.receive, 30)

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

    def play(self, frames, between=lambda frame: None):
        """Return each frame with its stamp. `between` runs while the nodes are idle."""
        sent, start = [], time.monotonic()
        for count, frame in enumerate(frames, 1):
            sent.append((frame, self.send(frame)))
            due = start + count / 30
            self.graph.wait_for(
                lambda due=due: sent[-1][1] in self.arrived or time.monotonic() > due
            )
            if time.monotonic() < due:
                between(frame)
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="bar")
    parser.add_argument("--size", type=int, nargs=2, default=(640, 480), metavar=("W", "H"))
    parser.add_argument("--frames", type=int, default=600)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    stream = MockStream(load_model(options.model), StreamSettings(*options.size))
    rendered = list(stream.frames(RENDERED))
    frames = itertools.cycle(rendered + rendered[::-1])
    detect, detections = tag_detector(stream.model.markers.dictionary), []

    def time_opencv(frame):
        start = time.thread_time()
        detect(frame.image)
        detections.append(time.thread_time() - start)

    with Loopback() as graph:
        player = Player(graph, stream.camera)
        for name in ("vision", "estimator"):
            graph.start(name, model=options.model)
        graph.wait_for(lambda: player.play(rendered[:1]) and player.arrived, "the first mesh")
        player.play(itertools.islice(frames, WARM_UP))
        reports = []
        graph.node.create_subscription(DiagnosticArray, "/diagnostics", reports.append, 30)
        start, before = time.monotonic(), cpu_seconds(graph)
        sent = player.play(itertools.islice(frames, options.frames), time_opencv)
        elapsed, after = time.monotonic() - start, cpu_seconds(graph)

    score, latencies = Score(), []
    for frame, stamp in sent:
        if stamp in player.arrived:
            when, cloud = player.arrived[stamp]
            latencies.append((when - stamp) / 1e6)
            score.add(read_cloud(cloud), frame.vertices, "")
    cpu = {name: 1000 * (after[name] - before[name]) / len(latencies) for name in after}
    work = {name: work_ms(reports, f"{graph.namespace}/{name}_node") for name in after}
    opencv = 1000 * np.mean(detections)
    summary = {
        "meshes": f"{len(latencies)} of {len(sent)}",
        "rate_hz": len(latencies) / elapsed,
        "latency_median_ms": np.median(latencies),
        "latency_99_percent_ms": np.percentile(latencies, 99),
        "opencv_ms": opencv,
        "work_ms": work,
        "work_over_opencv": sum(work.values()) / opencv,
        "with_middleware_ms": cpu,
        "with_middleware_over_opencv": sum(cpu.values()) / opencv,
        "rmse_vertex_mm": score.summary()["rmse_vertex_mm"],
    }
    print_summary(summary, as_json=False)


if __name__ == "__main__":
    main()
