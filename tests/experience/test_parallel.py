import logging
import os
import socket
import subprocess
import sys
import threading
import time

import gymnasium as gym
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from wislstd.common import parallel
from wislstd.common.errors import WislstdError
from wislstd.common.parallel import Workers
from wislstd.common.threads import one_thread
from wislstd.experience import EnvSource, collect, collect_rounds
from wislstd.experience.live import collection
from wislstd.policies import load_policy


def test_serial_work_is_lazy():
    done = []
    results = Workers().map(done.append, range(5))
    next(results)
    assert done == [0]


def test_threads_run_side_by_side_and_give_blas_its_threads_back():
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def job(item):
        with one_thread():
            together.wait(timeout=30)
        return 1 / item, blas_threads()

    together = threading.Barrier(3)
    with threadpool_limits(2):
        before = blas_threads()
        with Workers(2).threads(job, [1, 0, 2]) as (first, failing, last):
            assert [first(), last()] == [(1, {1}), (0.5, {1})]
            with pytest.raises(ZeroDivisionError):
                failing()
        assert blas_threads() == before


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


def test_a_scheduler_that_dies_is_named_without_a_traceback(caplog):
    pytest.importorskip("distributed")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    line = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--host", "127.0.0.1"]
    line += ["--port", str(port), "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    scheduler = subprocess.Popen(line)

    def jobs():
        yield 1
        scheduler.kill()

    try:
        with pytest.raises(WislstdError, match=f"Lost the Dask scheduler at 127.0.0.1:{port}"):
            list(Workers(scheduler=f"127.0.0.1:{port}").map(abs, jobs()))
    finally:
        scheduler.kill()
        scheduler.wait()
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_dask_gives_the_serial_rounds_even_if_a_worker_is_killed(cluster, monkeypatch):
    address, processes = cluster
    monkeypatch.setattr(collection, "ROUND_STEPS", 500)
    monkeypatch.setattr(collection, "FIRST_ROUNDS", ())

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
