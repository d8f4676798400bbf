import json
import os
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder with the Zoo agents and real logs. Tests that need it skip without it."""
    folder = Path(os.environ.get("WISLSTD_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "zoo").is_dir():
        pytest.skip("set WISLSTD_SHARED to a folder with zoo/ and logs/")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """Keep cached ground truth out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WISLSTD_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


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


class Lake:
    """A fixed policy on FrozenLake-v1, as a function, with values solved from the table."""

    BEST = (0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0)

    def __init__(self, actions=BEST):
        self.table = np.eye(4)[list(actions)]

    def __call__(self, states):
        return self.table[states]

    def values(self, gamma=0.99):
        moves, rewards = np.zeros((16, 16)), np.zeros(16)
        for state, row in gymnasium.make("FrozenLake-v1").unwrapped.P.items():
            for chance, following, reward, ends in row[self.table[state].argmax()]:
                moves[state, following] += chance * (not ends)
                rewards[state] += chance * reward
        return np.linalg.solve(np.eye(16) - gamma * moves, rewards)

    def save(self, path):
        """As a PPO model whose most likely action is this policy's."""
        import torch
        from stable_baselines3 import PPO

        model = PPO("MlpPolicy", "FrozenLake-v1", policy_kwargs={"net_arch": []}, device="cpu")
        model.policy.action_net.weight.data = torch.tensor(3 * self.table.T, dtype=torch.float32)
        model.save(path)
        return path


@pytest.fixture(scope="session")
def lake():
    return Lake()


@pytest.fixture(scope="session")
def lake_file(lake, tmp_path_factory):
    return lake.save(tmp_path_factory.mktemp("lake") / "best.zip")


@pytest.fixture(scope="session")
def command():
    """Run a command in this process. With `out`, return the strict JSON of its result."""
    from wislstd.scripts.main import main

    def run(*arguments, out=None):
        main([*map(str, arguments), *(["--out", str(out)] if out else [])])
        if out and (out / "result.json").is_file():
            return json.loads((out / "result.json").read_text(), parse_constant=pytest.fail)

    return run


@pytest.fixture(scope="session")
def events():
    """A run's events, as TensorBoard reads them."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    return lambda folder: EventAccumulator(str(folder)).Reload()


@pytest.fixture(scope="session")
def curves(events):
    """A run's (step, value) pairs by tag, but for the timings."""

    def read(folder):
        run = events(folder)
        tags = [tag for tag in run.Tags()["scalars"] if not tag.startswith("time/")]
        return {tag: [(point.step, point.value) for point in run.Scalars(tag)] for tag in tags}

    return read
