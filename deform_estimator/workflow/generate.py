"""Making a data set: batches of paths are solved by workers, and kept so that a run can resume."""

import hashlib
import logging
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import fields, is_dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from deform_estimator.core.body import Body, SolverSettings
from deform_estimator.core.dataset import Dataset, Samples
from deform_estimator.core.progress import Progress, silent
from deform_estimator.errors import FileError, SolverError
from deform_estimator.fem.checks import check_body
from deform_estimator.fem.kernels.compiled import one_thread
from deform_estimator.fem.sweep import Sweep
from deform_estimator.scenarios import paths as planned
from deform_estimator.scenarios.plan import in_batches, plan_paths
from deform_estimator.storage.archive import read_archive, write_archive
from deform_estimator.workflow.workers import run_tasks

_STAGE = "FEM samples"
_LARGEST_BATCH = 4_000
_KIND = "batch of samples"
_REVISION = 17  # Raise it when the paths or their results change, to make kept batches stale.
_log = logging.getLogger(__name__)
_idle: dict[str, list[Sweep]] = {}  # the solvers of the latest body that no thread is using


def generate(
    body: Body,
    settings: SolverSettings,
    *,
    samples: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    cache: Path | None = None,
    progress: Progress = silent,
) -> Dataset:
    """Return the data set of `body`, which is the same for any number of workers.

    Threads do the work, or `jobs` processes, or the Dask cluster at `scheduler`. Finished batches
    are kept in the folder `cache`, and a later call with the same input does not solve them again.
    """
    check_body(body, settings)
    bare = replace(body, mesh=replace(body.mesh, groups={}, skin=None, structures={}))
    name = _digest((_REVISION, bare, settings))
    with _sweep(name, bare, settings) as sweep:
        rest = sweep.rest
    batches = in_batches(plan_paths(body, samples, seed, rest), _batch_size(body, settings))
    firsts = np.cumsum([0, *map(len, batches)]).tolist()
    tasks = dict(enumerate(zip(batches, firsts, strict=False)))
    plan = _digest((name, samples, seed, firsts))
    files = {index: cache / f"{plan}-{index}.npz" for index in tasks} if cache else {}
    gathered = _Gathered([sum(map(len, batch)) for batch in batches], progress)
    for index, file in files.items():
        if (kept := _read_batch(file)) is not None:
            gathered.add(index, kept)
            del tasks[index]
    work = partial(_solve_batch, name, bare, settings)
    with one_thread(), closing(run_tasks(work, tasks, jobs, scheduler)) as results:
        for index, batch in results:
            if files:
                write_archive(files[index], _KIND, {}, vars(batch))
            gathered.add(index, batch)
    _idle.clear()  # Their factors are large, and training comes next.
    solved = gathered.samples()
    failed = gathered.total - len(solved)
    if len(solved) == 0:
        raise SolverError("every sample buckled or inverted an element. Use a smaller reach.")
    # Paths that are drawn anywhere are meant to go as far as they can, so more of them end early.
    if failed > gathered.total * (0.1 if body.contacts else 0.3):
        _log.warning(
            "%d of %d samples buckled or inverted an element, and are left out",
            failed,
            gathered.total,
        )
    return Dataset(body, solved, rest, failed)


@contextmanager
def resumable(output: Path) -> Iterator[Path | None]:
    """Yield a `cache` beside `output`, and remove it once the block has succeeded."""
    if output.is_dir():
        raise FileError(f"{output} is a folder; name the file to write")
    if output.exists() and not output.is_file():
        yield None  # a pipe or a device
        return
    cache = output.with_name(f".{output.name}.batches")
    try:
        yield cache
    except KeyboardInterrupt:
        _log.warning("interrupted; run the same command again to resume")
        raise
    shutil.rmtree(cache, ignore_errors=True)


class _Gathered:
    """Puts batches in order as they arrive, in the one copy of the data that is ever held."""

    def __init__(self, sizes: list[int], progress: Progress) -> None:
        self._starts = np.cumsum([0, *sizes])
        self.total = int(self._starts[-1])
        self._counts = [0] * len(sizes)
        self._columns: dict[str, np.ndarray] = {}
        self._progress, self._done = progress, 0
        progress(_STAGE, 0, self.total)

    def add(self, index: int, batch: Samples) -> None:
        start, end = self._starts[index : index + 2]
        for name, values in vars(batch).items():
            if name not in self._columns:
                self._columns[name] = np.empty((self.total, *values.shape[1:]), values.dtype)
            self._columns[name][start : start + len(batch)] = values
        self._counts[index] = len(batch)
        self._done += int(end - start)
        self._progress(_STAGE, self._done, self.total)

    def samples(self) -> Samples:
        end = 0
        for start, count in zip(self._starts, self._counts, strict=False):
            for column in self._columns.values():
                column[end : end + count] = column[start : start + count]
            end += count
        return Samples(**{name: column[:end] for name, column in self._columns.items()})


def _batch_size(body: Body, settings: SolverSettings) -> int:
    """Return the samples in about a quarter of a second of work."""
    cost = len(body.mesh.tets) * (10 if settings.element == "default" else 1)
    if settings.method == "incremental":
        cost *= settings.steps
    return max(1, min(_LARGEST_BATCH, 2_000_000 // cost))


@contextmanager
def _sweep(name: str, body: Body, settings: SolverSettings) -> Iterator[Sweep]:
    """Lend a solver for the body, which is too costly to set up for each batch."""
    if name not in _idle:
        _idle.clear()
    idle = _idle.setdefault(name, [])
    try:
        sweep = idle.pop()
    except IndexError:
        sweep = Sweep(body, settings)
    yield sweep
    idle.append(sweep)


def _solve_batch(
    name: str, body: Body, settings: SolverSettings, task: tuple[list[planned.Path], int]
) -> Samples:
    with _sweep(name, body, settings) as sweep:
        return sweep.run(*task)


def _read_batch(file: Path) -> Samples | None:
    if not file.exists():
        return None
    try:
        arrays = read_archive(file, _KIND)[1]
        return Samples(*(arrays[column.name] for column in fields(Samples)))
    except (FileError, KeyError):
        _log.warning("%s is damaged, so its samples are solved again", file)
        return None


def _digest(value: object) -> str:
    """Return a name for the content of nested dataclasses, sequences and arrays."""
    if is_dataclass(value):
        value = [getattr(value, field.name) for field in fields(value)]
    if isinstance(value, list | tuple):
        content = " ".join(map(_digest, value)).encode()
    else:
        content = value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode()
    return hashlib.sha256(content).hexdigest()[:32]
