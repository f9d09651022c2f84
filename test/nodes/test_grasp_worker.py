import multiprocessing
import os
import signal
import time

import pytest

from deform_estimator import Estimator
from deform_estimator.errors import DeformError
from deform_estimator.grasping.planner import Gripper
from deform_estimator.grasping.situation import Situation
from deform_estimator.nodes.estimator.planner import grasp_planner
from deform_estimator.nodes.estimator.worker import Worker


def plan(worker, estimate):
    deadline = time.monotonic() + 120
    while (grasps := worker.collect()) is None:
        assert time.monotonic() < deadline
        worker.offer(Situation(estimate), 1e6)
        time.sleep(0.02)
    return grasps


def test_a_stalled_worker_blocks_nobody_and_a_dead_one_is_replaced(bar):
    estimate = Estimator(bar).estimate(bar.markers.positions[:8])
    worker = Worker("grasp planner", grasp_planner, bar, Gripper(), 3, False)
    others = set(multiprocessing.active_children())
    try:
        worker.offer(Situation(estimate), 1e6)
        (child,) = set(multiprocessing.active_children()) - others
        os.kill(child.pid, signal.SIGINT)
        assert len(plan(worker, estimate)) == 3

        os.kill(child.pid, signal.SIGSTOP)
        assert [worker.offer(Situation(estimate), 1e6) for _ in range(1000)] == [True] + [
            False
        ] * 999
        assert worker.collect() is None

        child.kill()
        child.join()
        with pytest.raises(DeformError, match="started again"):
            worker.collect()
        assert len(plan(worker, estimate)) == 3
    finally:
        worker.close()
