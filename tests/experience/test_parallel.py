import os
import socket
import subprocess
import sys
import time

import gymnasium as gym
import numpy as np
import pytest

from wislstd.common import parallel
from wislstd.common.errors import WislstdError
from wislstd.common.parallel import Workers
from wislstd.experience import EnvSource, collect, collect_rounds, collection
from wislstd.policies import load_policy


def test_serial_work_is_lazy():
    done = []
    results = Workers().map(done.append, range(5))
    next(results)
    assert done == [0]


def test_processes_keep_the_order_and_use_one_thread_each(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")

    def job(item):
        from threadpoolctl import threadpool_info

        time.sleep(0.2 * (item == 0))
        threads = {library["num_threads"] for library in threadpool_info()}
        return int(np.square(item)), os.getpid(), threads

    squares, processes, threads = zip(*Workers(2).map(job, range(6)), strict=True)
    assert squares == (0, 1, 4, 9, 16, 25)
    assert os.getpid() not in processes
    assert set().union(*threads) == {1}


def test_a_refusal_in_a_worker_stays_a_refusal():
    with pytest.raises(WislstdError, match="jobs must be"):
        list(Workers(2).map(Workers, [1, 0]))


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(parallel, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(WislstdError, match=address):
            list(Workers(scheduler=address).map(abs, [1]))


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler's address, and its two worker processes by id."""
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=0,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as scheduler,
        distributed.Client(scheduler, set_as_default=False) as client,
    ):
        command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address]
        command += ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0"]
        workers = [subprocess.Popen(command, cwd=tmp_path) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=120)
            yield scheduler.scheduler_address, {worker.pid: worker for worker in workers}
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_dask_gives_the_serial_rounds_even_if_a_worker_is_killed(cluster, monkeypatch):
    address, processes = cluster
    monkeypatch.setattr(collection, "ROUND_STEPS", 500)

    def slow(reward):
        time.sleep(0.0003)  # Both workers are still busy when the first round arrives.
        return reward

    source = EnvSource(gym.wrappers.TransformReward(gym.make("CartPole-v1"), slow))
    policy = load_policy(
        lambda observations: np.full((len(observations), 2), 0.5),
        observation_space=source.observation_space,
        action_space=source.action_space,
    )
    workers = Workers(scheduler=address)
    assert set(workers.map(lambda _: os.getpid(), range(4))) <= set(processes)
    rounds = collect_rounds(source, policy, [policy], 4_000, 0, workers=workers)
    results = [next(rounds)]
    next(iter(processes.values())).kill()
    results += rounds
    assert len(results) == 8
    for number, (data,) in enumerate(results):
        (expected,) = collect(source, policy, [policy], 500, 0, number)
        np.testing.assert_equal(data.columns(), expected.columns())
