"""What a node's process settles before it loads numpy and ROS."""

import ctypes
import gc
import os
import pkgutil
import select
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from deform_estimator.core.resources import shipped
from deform_estimator.errors import MissingExtraError

PARENT_VARIABLE = "DEFORM_ESTIMATOR_PARENT"
"""Holds the id of a parent process that the node must not outlive."""

PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
"""Name the XML profile of Fast DDS 2 (Jazzy) and of Fast DDS 3 (Kilted)."""

_PROFILES_FOUND_HERE = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")
_SLOW_START_S = 3.0
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # of glibc's malloc.h


def executable(node: str) -> Callable[[], None]:
    """Return the `main` of a node, which is named as `module:Class` under this package."""

    def main() -> None:
        stopping = prepare_process()  # before the import, so that Ctrl-C is quiet from the start
        gc.disable()  # imports make many objects, and collecting among them is slow
        try:
            kind = pkgutil.resolve_name(f"{__package__}.{node}")
        except MissingExtraError as error:
            print(f"error: {error}", file=sys.stderr)
            sys.exit(2)
        gc.freeze()
        gc.enable()
        kind.run(stopping)

    return main


def prepare_process() -> Callable[[], bool]:
    """Take over Ctrl-C, and return a function that tells whether the node was asked to stop.

    The matrices here are small, so BLAS threads would only spin and starve the other nodes.
    """
    received: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: received.append(number))
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    _keep_freed_memory()
    parent = os.environ.get(PARENT_VARIABLE)
    return lambda: bool(received) or parent not in (None, str(os.getppid()))


@contextmanager
def slow_start(say: Callable[[str], None]) -> Iterator[None]:
    """Explain a start that takes long, and let a signal end the process in the middle of it.

    Python's handlers wait while numba compiles, and `ros2 launch` kills a node that does not stop.
    So a thread waits for the byte that a signal writes. Nothing is lost, since nothing has begun.
    """
    done = threading.Event()
    signalled, alarm = socket.socketpair()
    alarm.setblocking(False)

    def watch() -> None:
        while not select.select([signalled], [], [], _SLOW_START_S)[0]:
            if "numba" in sys.modules:
                say("still starting: the first start after an install compiles the FEM")
        if not done.wait(_SLOW_START_S / 2):
            say("stopping before the start has finished")
            os._exit(0)

    watcher, earlier = threading.Thread(target=watch), signal.set_wakeup_fd(alarm.fileno())
    watcher.start()
    try:
        yield
    finally:
        done.set()
        signal.set_wakeup_fd(earlier)
        alarm.close()
        watcher.join()
        signalled.close()


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Raise MissingExtraError unless the `modules` are installed. None is imported."""
    if missing := [name for name in modules if find_spec(name) is None]:
        raise MissingExtraError(
            f"{purpose} needs {', '.join(missing)}. Install the extra [{extra}] in the checkout: "
            f"pip install -c constraints.txt '.[{extra}]'. Beside a system's ROS, follow "
            "docs/install.md instead"
        )


def enlarge_shared_memory() -> None:
    """Give Fast DDS the profile that holds several images, unless the user has set it up."""
    chosen = any(map(os.environ.get, ("FASTDDS_BUILTIN_TRANSPORTS", *PROFILE_VARIABLES)))
    if not chosen and not any(Path(name).exists() for name in _PROFILES_FOUND_HERE):
        kilted_or_later = int(version("rclpy").split(".")[0]) >= 9  # which warn of the older name
        os.environ[PROFILE_VARIABLES[kilted_or_later]] = str(shipped("config", "fastdds.xml"))


def _keep_freed_memory() -> None:
    """glibc hands each freed image back to the system, and faulting it in again takes 2 ms."""
    if os.name == "posix" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)
