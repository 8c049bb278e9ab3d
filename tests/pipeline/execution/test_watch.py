"""Nothing waits in silence. The workers are Dask's own, in this process, and the waits are shortened."""

import threading

import dask
import pytest
from distributed import LocalCluster, Status, get_worker

from lstmr.manifests.errors import LstmrError
from lstmr.pipeline.execution import watch
from lstmr.pipeline.execution.cluster import remote_pool
from lstmr.pipeline.execution.runner import Runner
from tests.support import run, wait_until


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    for name, seconds in {"LOOK_SECONDS": 0.9, "QUIET_SECONDS": 1.5, "PAUSED_SECONDS": 2}.items():
        monkeypatch.setattr(watch, name, seconds)


def cluster_of(workers, **options):
    local = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    return LocalCluster(n_workers=workers, threads_per_worker=1, processes=False, **local, **options)


def test_a_paused_worker_is_named_with_its_memory_and_prepare_ends(work):
    next(work.glob("store/phoc-*/*.h5")).unlink()
    with cluster_of(1, memory_limit="50MB") as cluster:
        (address,) = (worker.address for worker in cluster.workers.values())
        wait_until(lambda: not cluster.scheduler.running)
        errors = run("prepare", work, "--scheduler", cluster.scheduler_address, status=1).stderr
    assert f"Warning: Dask has paused the worker {address}" in errors
    assert "a memory limit of 0.05 GB. It needs" in errors
    assert "Error: No worker is left for the stage phoc" in errors


def test_the_batches_of_a_paused_worker_go_to_another(said, tmp_path):
    def fill_memory(batch):
        worker = get_worker()
        if worker.name == 0:
            wait_until(lambda: worker.state.ready)  # A second batch, for the pause to strand.
            worker.memory_manager.memory_limit = 1
            wait_until(lambda: worker.status == Status.paused)
            (tmp_path / "paused").touch()
        wait_until((tmp_path / "paused").exists)  # Or the other worker might be given all the rest.
        return worker.name

    with (
        dask.config.set({"distributed.scheduler.work-stealing": False}),  # It moves some tasks, not all.
        cluster_of(2, memory_limit="1TB") as cluster,
        remote_pool(cluster.scheduler_address) as pool,
    ):
        done = list(Runner(pool).map(fill_memory, range(8), title="filling", largest=1))
    assert sorted(item for each in done for item in each.items) == list(range(8))
    assert [each.result for each in done].count(0) == 1
    assert sum("Dask has paused" in line for line in said) == 1


def test_a_long_task_is_named_with_its_worker(said, tmp_path):
    with cluster_of(1) as cluster, remote_pool(cluster.scheduler_address) as pool:
        naming = f"Waiting for {cluster.workers[0].address}"

        def wake():
            wait_until(lambda: any(naming in line for line in said))
            (tmp_path / "awake").touch()

        threading.Thread(target=wake).start()
        Runner(pool).call(wait_until, (tmp_path / "awake").exists, title="a nap")
    assert "No task of a nap has finished" in said[-1] and naming in said[-1]


def test_work_for_a_gpu_says_that_it_waits_for_one_and_takes_it_when_it_joins(said):
    with cluster_of(1) as cluster, remote_pool(cluster.scheduler_address) as pool:

        def join():
            wait_until(lambda: said)
            cluster.new_spec["options"]["resources"] = {"GPU": 1}
            cluster.scale(2)

        threading.Thread(target=join).start()
        assert Runner(pool).call(lambda: get_worker().name, title="objects", gpu=True) == 1
    assert "Waiting for a worker with `--resources GPU=1` to join" in said[0]


def test_a_scheduler_that_stops_answering_ends_the_wait(monkeypatch):
    with cluster_of(1) as cluster, remote_pool(cluster.scheduler_address) as pool:
        runner, thaw = Runner(pool), threading.Event()
        monkeypatch.setattr("lstmr.pipeline.execution.cluster.ANSWER_SECONDS", 1)
        cluster.loop.add_callback(thaw.wait, 60)
        with pytest.raises(LstmrError, match="scheduler has gone"):
            runner.call(int, title="a task")
        thaw.set()
