"""Work in another process, so that neither its time nor Python's lock delays the mesh."""

import contextlib
import multiprocessing
import os
import signal
from collections.abc import Callable
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, Generic, TypeVar

from deform_estimator.errors import DeformError

Answer = TypeVar("Answer")


class Worker(Generic[Answer]):
    """Takes one request at a time, and only while idle. It starts when it is first needed.

    In its process, `make(*arguments)` gives the function that answers.
    """

    def __init__(
        self, name: str, make: Callable[..., Callable[..., Answer]], *arguments: Any
    ) -> None:
        self._name, self._setup = name, (make, *arguments)
        self._process: BaseProcess | None = None
        self._idle = False

    def offer(self, *request: Any) -> bool:
        """Begin to answer if the worker is idle, and tell whether it was."""
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._pipe, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
            resource_tracker.ensure_running()  # starting it would clear the mask
            # The child inherits the mask, so Ctrl-C cannot catch it while it imports.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            self._process.start()
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()
        if not self._idle:
            return False
        self._idle = False
        with contextlib.suppress(OSError):  # `collect` reports a dead worker
            self._pipe.send(request)
        return True

    def collect(self) -> Answer | None:
        """Return the answer to the last request taken, once, when it is ready."""
        if self._process is None or not self._pipe.poll():
            return None
        try:
            answer: Answer | str = self._pipe.recv()
            if answer == "started":
                self._pipe.send(self._setup)
                return None
        except (EOFError, OSError):
            self.close()
            raise DeformError(f"the {self._name}'s process ended; it is started again") from None
        self._idle = True
        return None if isinstance(answer, str) else answer

    def close(self) -> None:
        """End the process."""
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._pipe.close()
            self._process, self._idle = None, False


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with contextlib.suppress(EOFError, OSError):  # the node has gone
        pipe.send("started")
        make, *arguments = pipe.recv()
        answer = make(*arguments)
        os.nice(5)
        pipe.send("ready")
        while True:
            pipe.send(answer(*pipe.recv()))
