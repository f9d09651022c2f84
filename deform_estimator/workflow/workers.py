"""Running tasks in threads, in local processes or on a Dask cluster, behind one interface."""

import logging
import signal
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    Executor,
    Future,
    ThreadPoolExecutor,
    wait,
)
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

import loky

from deform_estimator.errors import DeformError, MissingExtraError, SolverError

Task = TypeVar("Task")
Result = TypeVar("Result")

_RESTARTS = 3
_MOST_THREADS = 16  # more would queue for the lock
_CONNECT_SECONDS = 10
_IDLE_SECONDS = 20  # after which the workers of a killed parent end by themselves
_log = logging.getLogger(__name__)


def run_tasks(
    work: Callable[[Task], Result], tasks: dict[int, Task], jobs: int | None, scheduler: str | None
) -> Generator[tuple[int, Result]]:
    """Yield each task's key and result as it finishes. A dead worker's tasks are run again.

    Without a number of `jobs`, each core gets a thread. Those start at once, but `work` must
    spend its time outside Python's lock.
    """
    if jobs is not None and jobs < 1:
        raise DeformError(f"jobs must be at least 1, not {jobs}")
    workers = min(jobs or min(loky.cpu_count(), _MOST_THREADS), len(tasks))
    local = _processes if jobs else _threads
    if not tasks or (scheduler is None and workers == 1):
        yield from ((key, work(task)) for key, task in tasks.items())
        return
    waiting, restarts = dict(tasks), 0
    while waiting:
        try:
            with _cluster(scheduler) if scheduler else local(workers) as (executor, slots):
                for key, result in _stream(executor, work, dict(waiting), slots):
                    del waiting[key]
                    restarts = 0
                    yield key, result
        except BrokenExecutor as error:
            restarts += 1
            if restarts > _RESTARTS:
                raise SolverError(
                    "the workers keep dying, perhaps for lack of memory. Try fewer --jobs."
                ) from error
            _log.warning("a worker died, so its samples are solved again")


def _stream(
    executor: Executor,
    work: Callable[[Task], Result],
    tasks: dict[int, Task],
    slots: Callable[[], int],
) -> Iterator[tuple[int, Result]]:
    """Keep only a few tasks a worker under way, so that results do not pile up."""
    queue = iter(tasks.items())
    running: dict[Future[Result], int] = {}
    while True:
        for key, task in islice(queue, max(0, 3 * slots() - len(running))):
            running[executor.submit(work, task)] = key
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), future.result()


@contextmanager
def _threads(workers: int) -> Iterator[tuple[Executor, Callable[[], int]]]:
    executor = ThreadPoolExecutor(workers)
    try:
        yield executor, lambda: workers
    finally:
        executor.shutdown(cancel_futures=True)


@contextmanager
def _processes(workers: int) -> Iterator[tuple[Executor, Callable[[], int]]]:
    # Ctrl-C reaches the whole process group. Only the parent acts on it, and ends the workers.
    executor = loky.ProcessPoolExecutor(
        workers,
        timeout=_IDLE_SECONDS,
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),
        env={"OPENBLAS_NUM_THREADS": "1"},
    )
    try:
        yield executor, lambda: workers
    except BaseException:
        executor.shutdown(kill_workers=True)
        raise
    executor.shutdown()


@contextmanager
def _cluster(address: str) -> Iterator[tuple[Executor, Callable[[], int]]]:
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise MissingExtraError(
            "a scheduler needs Dask: pip install 'deform-estimator[all]'"
        ) from error
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DeformError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        if not client.nthreads():
            _log.warning("the Dask cluster at %s has no worker yet; waiting for one", address)
        try:
            yield client.get_executor(pure=False), lambda: sum(client.nthreads().values()) or 1
        except KilledWorker as error:
            raise BrokenExecutor from error
