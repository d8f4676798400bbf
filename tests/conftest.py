import json
import os
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from wislstd import PolicyEvaluationAgent
from wislstd.experience import Transitions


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


# Processes whose values are known in closed form.

GAMMA = 0.9


def rollout(rng, episodes, length, start, step, epsilon):
    """Two actions. The target always takes 0, and the behavior takes 1 with chance epsilon."""
    state, rows = start(episodes), []
    for t in range(length):
        action = (rng.random(episodes) < epsilon).astype(int)
        following, reward = step(state, action)
        rows.append((state, action, reward, following, np.full(episodes, t == length - 1)))
        state = following
    columns = (np.stack(column, 1) for column in zip(*rows, strict=True))
    state, action, reward, following, truncated = (c.reshape(-1, *c.shape[2:]) for c in columns)
    return Transitions(
        observation=state.reshape(len(state), -1),
        action=action,
        reward=reward,
        next_observation=following.reshape(len(state), -1),
        terminated=np.zeros(len(state), bool),
        truncated=truncated,
        behavior_prob=np.where(action, epsilon, 1 - epsilon),
        target_prob=1.0 - action,
    )


class Spring:
    """x′ = 0.9 x + noise under the target, with reward −‖x‖². Action 1 pushes x outward."""

    def __init__(self, width=2, noise=0.1):
        self.width, self.noise = width, noise
        self.start_value = self.values(np.ones((1, width)))[0]  # E‖x‖² is the width.

    def values(self, x):
        slope = 1 / (1 - GAMMA * 0.81)
        floor = GAMMA * slope * self.width * self.noise**2 / (1 - GAMMA)
        return -slope * (x**2).sum(axis=1) - floor

    def data(self, episodes, seed=0, epsilon=0.25):
        rng = np.random.default_rng(seed)

        def step(x, action):
            factor = np.where(action, 1.1, 0.9)[:, None]
            return factor * x + self.noise * rng.normal(size=x.shape), -(x**2).sum(axis=1)

        return rollout(rng, episodes, 20, lambda n: rng.normal(size=(n, self.width)), step, epsilon)


class Chain:
    """Six states with random moves and rewards, starting from the first two."""

    def __init__(self):
        rng = np.random.default_rng(0)
        self.moves, self.rewards = rng.dirichlet(np.ones(6), (2, 6)), rng.normal(1, 1, (2, 6))
        self.table = np.linalg.solve(np.eye(6) - GAMMA * self.moves[0], self.rewards[0])
        self.start_value = self.table[:2].mean()

    def data(self, episodes, seed=0):
        rng = np.random.default_rng(seed)

        def step(state, action):
            following = (self.moves[action, state].cumsum(1) < rng.random((len(state), 1))).sum(1)
            return following, self.rewards[action, state] + rng.normal(size=len(state))

        return rollout(rng, episodes, 25, lambda n: rng.integers(2, size=n), step, 0.3)


@pytest.fixture
def spring():
    return Spring


@pytest.fixture
def chain():
    return Chain()


@pytest.fixture
def simulate():
    return rollout


@pytest.fixture
def fitted():
    """An agent that has taken the data, cut into batches at random rows."""

    def fit(data, batches=1, **options):
        agent = PolicyEvaluationAgent(**{"gamma": GAMMA} | options)
        agent.warns = False
        cuts = np.random.default_rng(0).choice(np.arange(1, len(data)), batches - 1, replace=False)
        for rows in np.split(np.arange(len(data)), np.sort(cuts)):
            agent.add(data[rows])
        return agent

    return fit


@pytest.fixture
def small_sample(monkeypatch):
    """Stream everything after the first 4,000 rows."""
    for module in ("learner", "agent", "batches"):
        monkeypatch.setattr(f"wislstd.agents.{module}.SAMPLE_ROWS", 4000)
