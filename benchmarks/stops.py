"""How soon the steering node's twist is zero after each mishap, over DDS. It prints JSON."""

import json
import signal
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer
from geometry_msgs.msg import TwistStamped, WrenchStamped
from std_srvs.srv import SetBool

from deform_estimator.core.storage import load_model
from rigs.graph import Graph
from rigs.robot import Robot, velocity

TIMEOUT, PERIOD, WATCHED = 0.25, 1 / 30, 1.5  # seconds


class Timed(Robot):
    """Publishes 30 frames a second to a node with the default timeout, and times its twists."""

    def __init__(self, graph, busy=None):
        super().__init__(graph, load_model("bar"), busy, timeout=TIMEOUT, use_sim_time=True)
        self.clock, self.heard = 100.0, []
        graph.node.create_subscription(TwistStamped, "gripper_1/twist", self._hear, 50)
        self.always["gripper_1/wrench"] = WrenchStamped()

    def _hear(self, twist):
        self.heard.append((time.monotonic(), velocity(twist).any()))

    def until(self, happened, **more):
        self.graph.repeat(lambda: self.frame_of(**more), happened, PERIOD)

    def delay(self, mishap):
        """Return the seconds from `mishap` to the zero after which no other twist came."""
        self.engage()
        self.frame_of()
        self.heard.clear()
        began = time.monotonic()
        wait = self.graph.wait_for if mishap() == "silent" else self.until
        wait(lambda: time.monotonic() > began + WATCHED)
        moved = max((at for at, moves in self.heard if moves), default=began)
        return min((at for at, _ in self.heard if at > moved), default=np.inf) - began


def show(name, delays):
    figures = {"median_ms": 1e3 * np.median(delays), "worst_ms": 1e3 * max(delays)}
    print(json.dumps({"case": name} | {k: round(v, 0) for k, v in figures.items()}), flush=True)


def main(times: int = 10):
    with Graph() as graph, TemporaryDirectory() as folder:
        robot = Timed(graph, busy := Path(folder, "busy"))
        pulled = WrenchStamped()
        pulled.wrench.force.x = 60.0
        changes = {
            "the estimate is lost": lambda: {"status": "lost"},
            "the jaws open": lambda: {"opening": 0.07},
            "the jaws shut": lambda: {"opening": 0.0},
            "the wrench is too large": lambda: {"always": {"gripper_1/wrench": pulled}},
            "the clock jumps": lambda: {"clock": robot.clock + 600},
        }
        well = {name: getattr(robot, name) for name in ("status", "opening", "always")}
        for name, change in changes.items():
            delays = []
            for _ in range(times):
                delays.append(robot.delay(lambda change=change: vars(robot).update(change())))
                vars(robot).update(well)
            show(name, delays)
        delays = []
        for _ in range(times):
            delays.append(robot.delay(busy.touch))
            busy.unlink()
        show("the FEM does not return", delays)
        switch = graph.node.create_client(SetBool, "enable_steering")
        graph.wait_for(switch.service_is_ready)
        delays = [robot.delay(lambda: switch.call_async(SetBool.Request())) for _ in range(times)]
        show("it is disabled", delays)
        delays = [robot.delay(lambda: "silent") - TIMEOUT for _ in range(times)]
        show("the clock and the estimator stand; beyond the timeout", delays)
    for number in (signal.SIGINT, signal.SIGTERM):
        delays = []
        for _ in range(times):
            with Graph() as graph:
                robot = Timed(graph)
                send = graph.processes["steering"].send_signal
                delays.append(robot.delay(lambda send=send, number=number: send(number)))
        show(number.name, delays)


if __name__ == "__main__":
    typer.run(main)
