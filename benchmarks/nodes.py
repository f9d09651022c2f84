"""Rate, error and memory of the three node processes, from images to the mesh, in real time.

python -m benchmarks.nodes [--model liver] [--everything] [--seconds 20]
python -m benchmarks.nodes --memory 100000
"""

import argparse
import os
import time
from collections import Counter
from pathlib import Path

from geometry_msgs.msg import PointStamped, PoseArray, WrenchStamped
from rclpy.time import Time
from sensor_msgs.msg import Image, PointCloud2
from shape_msgs.msg import Mesh
from std_msgs.msg import Header
from visualization_msgs.msg import Marker, MarkerArray

from deform_estimator.cli.output import print_summary
from deform_estimator.core.storage import load_model
from deform_estimator.nodes.clouds import observation_cloud
from deform_estimator.nodes.local_run import LocalRun
from deform_estimator.nodes.loopback import Loopback
from deform_estimator.simulation.score import Score
from deform_estimator.simulation.stream import CAMERA_FRAME, MockStream
from deform_estimator.workflow.twins import Twins

OUTPUTS = {
    "overlay": Image,
    "deformed_mesh": Marker,
    "rest_mesh": Marker,
    "annotations": MarkerArray,
    "surface_mesh": Mesh,
    "surface_points": PointCloud2,
    "grasps": PoseArray,
    "landmarks": PoseArray,
    "contact": PointStamped,
    "contact_force": WrenchStamped,
}


def usage(run):
    """Each node's CPU seconds and resident megabytes."""
    stats = {
        name: Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
        for name, process in run.processes.items()
    }
    ticks, page = os.sysconf("SC_CLK_TCK"), os.sysconf("SC_PAGE_SIZE")
    return {
        n: ((int(s[11]) + int(s[12])) / ticks, int(s[21]) * page / 1e6) for n, s in stats.items()
    }


def memory(model, frames):
    """Send the estimator node observations as fast as it answers with `deformed_mesh`."""
    stream, meshes = MockStream(load_model(model)), Counter()
    loop = [stream.observation(index)[0] for index in range(stream.cycle)]
    with Loopback() as graph:
        graph.start("estimator", model=model)
        publisher = graph.node.create_publisher(PointCloud2, "observations", 5)
        subscription = graph.node.create_subscription(
            Marker, "deformed_mesh", lambda _: meshes.update(["all"]), 5, raw=True
        )
        graph.wait_for(lambda: publisher.get_subscription_count())
        graph.wait_for(subscription.get_publisher_count)
        for index in range(frames):
            header = Header(stamp=Time(seconds=1 + index / 30).to_msg(), frame_id=CAMERA_FRAME)
            publisher.publish(observation_cloud(header, loop[index % len(loop)]))
            answered, deadline = meshes.total(), time.monotonic() + 0.5
            graph.wait_for(
                lambda n=answered, t=deadline: meshes.total() > n or time.monotonic() > t
            )
            if index + 1 in (frames // 10, frames):
                megabytes = usage(graph)["estimator"][1]
                print(
                    f"after {index + 1:,} frames and {meshes.total():,} meshes: {megabytes:.1f} MB"
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="bar")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--everything", action="store_true", help="subscribe to every topic")
    parser.add_argument("--memory", type=int, metavar="FRAMES", help="only watch the estimator's")
    options = parser.parse_args()
    if options.memory:
        memory(options.model, options.memory)
        return
    score, counts, twins = Score(), Counter(), Twins(load_model(options.model))
    with LocalRun(options.model, stepped=False, estimator={"planner_outputs": True}) as run:
        for topic in OUTPUTS if options.everything else ["deformed_mesh"]:
            # Raw, as the cost of Python's message objects would be this script's, not the nodes'.
            run.node.create_subscription(
                OUTPUTS[topic], topic, lambda _, name=topic: counts.update([name]), 5, raw=True
            )
        list(run.frames(90))
        counts.clear()
        start, before = time.monotonic(), usage(run)
        while (elapsed := time.monotonic() - start) < options.seconds:
            for frame in run.frames(1):
                score.add(frame.vertices, twins.nearest(frame.truth, frame.vertices), frame.status)
        after = usage(run)
    frames = score.statuses.total()
    summary = {
        "model": options.model,
        "rate_hz": frames / elapsed,
        **score.summary(),
        "topics_hz": {topic: count / elapsed for topic, count in counts.items()},
        "cpu_ms_a_frame": {n: 1000 * (after[n][0] - before[n][0]) / frames for n in after},
        "memory_mb_before_and_after": {n: [before[n][1], after[n][1]] for n in after},
    }
    print_summary(summary, as_json=False)


if __name__ == "__main__":
    main()
