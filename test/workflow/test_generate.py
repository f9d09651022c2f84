import multiprocessing
import os
import signal

import pytest

pytest.importorskip("numba")

from bodies import DOWN, LINEAR, beam, same_samples

from deform_estimator.errors import DeformError, SolverError
from deform_estimator.workflow.generate import generate, resumable
from deform_estimator.workflow.workers import run_tasks

BODY = beam(vertices=45, gravity=DOWN, spread=0.2)
SAMPLES = 600


@pytest.fixture(scope="module")
def expected():
    """The data of one worker, in so many batches that some wait while others run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("deform_estimator.workflow.generate._LARGEST_BATCH", 40)
        yield generate(BODY, LINEAR, samples=SAMPLES, jobs=1)


def once_under_way(action):
    """Return a Progress that calls `action` when the first batch has come in."""
    pending = [action]

    def progress(stage, done, total):
        if done and pending:
            pending.pop()()

    return progress


def interrupt():
    raise KeyboardInterrupt


def test_two_workers_give_the_data_of_one_even_if_one_is_killed(expected):
    others = set(multiprocessing.active_children())

    def kill():
        os.kill((set(multiprocessing.active_children()) - others).pop().pid, signal.SIGKILL)

    dataset = generate(BODY, LINEAR, samples=SAMPLES, jobs=2, progress=once_under_way(kill))
    assert same_samples(dataset, expected)
    assert set(multiprocessing.active_children()) <= others


def test_threads_give_the_data_of_one_worker(expected, monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 3)
    assert same_samples(generate(BODY, LINEAR, samples=SAMPLES), expected)


def test_workers_that_always_die_end_in_an_error(monkeypatch, caplog):
    monkeypatch.setattr("deform_estimator.workflow.workers._RESTARTS", 1)
    with pytest.raises(SolverError, match="keep dying"):
        list(run_tasks(os._exit, {0: 1, 1: 1}, 2, None))
    assert "a worker died" in caplog.text


def test_an_interrupted_run_resumes_without_solving_a_batch_again(expected, tmp_path):
    output = tmp_path / "data.npz"
    with pytest.raises(KeyboardInterrupt), resumable(output) as cache:
        generate(
            BODY, LINEAR, samples=SAMPLES, jobs=1, cache=cache, progress=once_under_way(interrupt)
        )
    (kept,) = cache.iterdir()
    inode = kept.stat().st_ino
    with resumable(output) as cache:
        assert same_samples(generate(BODY, LINEAR, samples=SAMPLES, jobs=1, cache=cache), expected)
        assert kept.stat().st_ino == inode
    assert not any(tmp_path.iterdir())


def test_kept_batches_serve_only_their_own_input_and_only_if_whole(tmp_path, caplog):
    def run(body=BODY, seed=0):
        return generate(body, LINEAR, samples=30, seed=seed, cache=tmp_path)

    first = run()
    (kept,) = tmp_path.iterdir()
    assert not same_samples(run(seed=1), first)
    assert not same_samples(run(beam(vertices=45, gravity=2 * DOWN, spread=0.2)), first)
    kept.write_bytes(kept.read_bytes()[:500])
    assert same_samples(run(), first)
    assert "damaged" in caplog.text


def test_a_dask_cluster_gives_the_local_data_even_if_a_worker_is_killed(expected, tmp_path):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        local_directory=tmp_path,
    ) as cluster:
        victim = cluster.workers[0].pid
        progress = once_under_way(lambda: os.kill(victim, signal.SIGKILL))
        address = cluster.scheduler_address
        dataset = generate(BODY, LINEAR, samples=SAMPLES, scheduler=address, progress=progress)
    assert same_samples(dataset, expected)


def test_a_malformed_scheduler_address_is_named():
    pytest.importorskip("distributed")
    with pytest.raises(DeformError, match="cannot reach a Dask scheduler at nonsense://"):
        generate(BODY, LINEAR, samples=20, scheduler="nonsense://")
