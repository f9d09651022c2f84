"""Python processes that start at once, as forks of a server that has made their imports.

Each is a real process with its own middleware. Run as a module, this file is the server.
"""

import atexit
import gc
import json
import os
import runpy
import select
import signal
import subprocess
import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

NODES = "deform_estimator.nodes"
_PATH = os.environ.get("PYTHONPATH", "")  # before any test adds doubles, which all forks would get


def popen(command, stdout, stderr, env):
    """Stand in for `subprocess.Popen`, where `stdout` is a file that takes `stderr` too."""
    if command[0] != sys.executable:
        return subprocess.Popen(command, stdout=stdout, stderr=stderr, env=env)
    return Fork(_ask("start", [str(word) for word in command[1:]], stdout.name, env))


class Fork:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, pid):
        self.pid, self.returncode, self._handle = pid, None, os.pidfd_open(pid)

    def poll(self, timeout=0):
        if self.returncode is None and select.select([self._handle], [], [], timeout)[0]:
            self.returncode = _ask("reap", self.pid)
            os.close(self._handle)
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired(str(self.pid), timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


@cache
def _server():
    server = subprocess.Popen(
        [sys.executable, "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": _PATH},
        cwd=Path(__file__).parents[1],
    )
    atexit.register(server.communicate)
    return server


def _ask(*request):
    print(json.dumps(request), file=_server().stdin, flush=True)
    return int(_server().stdout.readline())


def _preload():
    for name in ("estimator", "simulator", "vision"):
        import_module(f"{NODES}.{name}.node")
    if find_spec("numba"):
        from deform_estimator.core.storage import load_model
        from deform_estimator.nodes.steering.holding import compile_fem

        compile_fem(load_model("bar"))
    # The nodes' own modules are imported anew in each fork, which may have other packages.
    for name in [name for name in sys.modules if name.startswith((NODES, "tf2_ros"))]:
        del sys.modules[name]
    del sys.modules["deform_estimator"].nodes
    gc.freeze()


def _serve():
    """Answer requests. Only a fork returns, with its own."""
    for verb, *arguments in map(json.loads, sys.stdin):
        if verb == "reap":
            print(os.waitstatus_to_exitcode(os.waitpid(*arguments, 0)[1]), flush=True)
        elif pid := os.fork():
            print(pid, flush=True)
        else:
            return arguments
    sys.exit()


def _become(arguments, output, environment):
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(output, os.O_WRONLY), 1)
    os.dup2(1, 2)
    os.environ.clear()
    os.environ.update(environment, DEFORM_ESTIMATOR_PARENT=str(os.getppid()))
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(":"))
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = arguments
        runpy.run_path(arguments[0], run_name="__main__")


if __name__ == "__main__":
    _preload()
    _become(*_serve())
