"""Processes whose values are known in closed form."""

import numpy as np
import pytest

from wislstd.agents import learner as learner_module
from wislstd.agents.learner import Learner
from wislstd.common.settings import Settings
from wislstd.experience import Transitions
from wislstd.fitting.target import Target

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
    """A learner that has taken the data, cut into batches at random rows."""

    def fit(data, batches=1, **settings):
        learner = Learner(Settings(gamma=GAMMA, **settings), Target(), None)
        cuts = np.random.default_rng(0).choice(np.arange(1, len(data)), batches - 1, replace=False)
        for rows in np.split(np.arange(len(data)), np.sort(cuts)):
            learner.add(data[rows])
        return learner

    return fit


@pytest.fixture
def small_sample(monkeypatch):
    """Stream everything after the first 4,000 rows."""
    monkeypatch.setattr(learner_module, "SAMPLE_ROWS", 4000)
    monkeypatch.setattr(learner_module, "PILOT_ROWS", 1000)
    monkeypatch.setattr("wislstd.assessment.verdict.SAMPLE_ROWS", 4000)
