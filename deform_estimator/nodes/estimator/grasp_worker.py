"""Plans grasps in another process, so that neither its time nor Python's lock delays the mesh."""

import contextlib
import multiprocessing
import os
import signal
from collections.abc import Callable, Sequence
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from scipy import constants

from deform_estimator.core.arrays import Floats
from deform_estimator.core.estimate import Estimate
from deform_estimator.core.loading import Support
from deform_estimator.core.model import Model
from deform_estimator.core.pose import Pose
from deform_estimator.errors import DeformError
from deform_estimator.grasping.planner import Grasp, GraspPlanner, Gripper


class GraspWorker:
    """Takes one estimate at a time, and only while idle. It starts when it is first needed.

    A `soft` worker simulates each grasp's squeeze, which needs numba.
    """

    def __init__(self, model: Model, gripper: Gripper, count: int, soft: bool = False) -> None:
        self._arguments = (soft, model, gripper, count)
        self._process: BaseProcess | None = None
        self._idle = False

    def offer(
        self,
        estimate: Estimate,
        support: Support | None = None,
        holders: Sequence[tuple[Pose, float]] = (),
        down: Floats | None = None,
    ) -> bool:
        """Begin `GraspPlanner.plan` if the worker is idle, and tell whether it was."""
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
            self._pipe.send((estimate, support, holders, down))
        return True

    def collect(self) -> list[Grasp] | None:
        """Return the grasps of the last estimate taken, once, when they are ready."""
        if self._process is None or not self._pipe.poll():
            return None
        try:
            answer: list[Grasp] | str = self._pipe.recv()
            if answer == "started":
                self._pipe.send(self._arguments)
                return None
        except (EOFError, OSError):
            self.close()
            raise DeformError("the grasp planner's process ended; it is started again") from None
        self._idle = True
        return answer if isinstance(answer, list) else None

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
        plan = _planner(*pipe.recv())
        os.nice(5)
        pipe.send("ready")
        while True:
            pipe.send(plan(*pipe.recv()))


def _planner(soft: bool, model: Model, gripper: Gripper, count: int) -> Callable[..., list[Grasp]]:
    if not soft:
        rigid = GraspPlanner(model, gripper, count)
        return lambda estimate, support, holders, _: rigid.plan(estimate, support, holders)
    from deform_estimator.grasping.soft import SoftGraspPlanner

    planner = SoftGraspPlanner(model, gripper, count)
    return lambda estimate, support, holders, down: planner.plan(
        estimate, support, holders, None if down is None else constants.g * down
    )
