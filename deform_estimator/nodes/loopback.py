"""A private ROS graph on this machine: node processes, and one node here that talks to them."""

import json
import os
import signal
import sys
import time
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from subprocess import STDOUT, Popen, TimeoutExpired
from tempfile import TemporaryDirectory
from typing import Any, Self

import rclpy
from rclpy.executors import SingleThreadedExecutor

from deform_estimator.errors import DeformError
from deform_estimator.nodes.process import PARENT_VARIABLE, PROFILE_VARIABLES, enlarge_shared_memory

_PATIENCE_S = 120.0


class Loopback:
    """A context in which nodes run on loopback, in a domain and a namespace of their own.

    Entering it sets this process's ROS environment, which the middleware reads from there.
    """

    def __init__(self) -> None:
        self.namespace = f"/run_{uuid.uuid4().hex[:8]}"
        self.processes: dict[str, Popen[bytes]] = {}

    def __enter__(self) -> Self:
        self._folder = TemporaryDirectory(prefix="deform-estimator-")
        for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", *PROFILE_VARIABLES):
            os.environ.pop(name, None)  # each can name another machine
        os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
        os.environ["ROS_DOMAIN_ID"] = str(1 + os.getpid() % 100)
        enlarge_shared_memory()
        self._context = rclpy.Context()
        rclpy.init(args=["--ros-args", "--disable-external-lib-logs"], context=self._context)
        self.node = rclpy.create_node("listener", namespace=self.namespace, context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop every process, and leave the graph."""
        self.stop(*self.processes)
        self._executor.shutdown()
        self.node.destroy_node()
        self._context.try_shutdown()
        self._folder.cleanup()

    def start(
        self, name: str, remap: Sequence[str] = (), program: Sequence[str] = (), **parameters: Any
    ) -> None:
        """Start a node, such as `vision`, or the Python `program` that stands in for it."""
        file = Path(self._folder.name, f"{name}.yaml")
        settings = {"/**": {"ros__parameters": {"use_sim_time": False, **parameters}}}
        file.write_text(json.dumps(settings, default=str, ensure_ascii=False), encoding="utf-8")
        rules = [word for rule in (f"__ns:={self.namespace}", *remap) for word in ("-r", rule)]
        program = program or ["-m", f"deform_estimator.nodes.{name}_node"]
        command = [sys.executable, *program, "--ros-args", "--params-file", str(file), *rules]
        self.spawn(name, command, **{PARENT_VARIABLE: str(os.getpid())})

    def spawn(self, name: str, command: Sequence[str], **environment: str) -> None:
        """Start any program in this graph's domain, and keep its output under `name`."""
        environment = {**os.environ, "ROS_LOG_DIR": self._folder.name, **environment}
        with Path(self._folder.name, f"{name}.txt").open("wb") as output:
            self.processes[name] = Popen(command, stdout=output, stderr=STDOUT, env=environment)

    def stop(self, *names: str, number: int = signal.SIGINT) -> list[int]:
        """Signal processes as Ctrl-C does, and return their exit codes."""
        processes = [self.processes.pop(name) for name in names]
        for process in processes:
            process.send_signal(number)
        for process in processes:
            try:
                process.wait(timeout=_PATIENCE_S / 4)
            except TimeoutExpired:
                process.kill()
        return [process.wait() for process in processes]

    def output(self, name: str) -> str:
        """Return what a process has printed."""
        return Path(self._folder.name, f"{name}.txt").read_text(errors="replace")

    def wait_for(self, happened: Callable[[], object], what: str = "the nodes") -> None:
        """Receive messages until `happened`. A process that fails, or a long wait, is an error."""
        deadline = time.monotonic() + _PATIENCE_S
        while not happened():
            failed = [name for name, process in self.processes.items() if process.poll()]
            if failed or time.monotonic() > deadline:
                cause = f"{failed[0]} failed" if failed else "time ran out"
                said = "".join(self.output(name)[-2000:] for name in failed or self.processes)
                raise DeformError(f"{cause} while waiting for {what}\n{said}")
            self._executor.spin_once(timeout_sec=0.05)
