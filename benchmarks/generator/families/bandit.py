"""One-step tasks."""

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.random import Generator
from scipy.special import expit

from wislstd.common.arrays import Array, FloatArray

from ..chance import log_uniform, pick
from ..task import Step, Task


class Bandit(Task):
    """Choose an item or set a price. The first column's top few percent may be worth far more."""

    def __init__(self, rng: Generator) -> None:
        self.width = width = round(log_uniform(rng, 1, 12))
        self.integers = tuple(np.flatnonzero(rng.random(width - 1) < 0.3) + 1)
        self.priced = rng.random() < 0.3
        arms = 1 if self.priced else round(log_uniform(rng, 2, 8))
        self.action_space = Box(0, 4, (1,)) if self.priced else Discrete(arms)
        self.slopes, self.bends = rng.normal(size=(2, width, arms)) / np.sqrt(width)
        self.bends *= pick(rng, {0: 1, 2: 1})
        errors = rng.normal(size=(2, width, arms)) / np.sqrt(width)
        self.beliefs = self.slopes + errors * np.reshape([0.3, 1.2], (2, 1, 1))
        self.clicks = not self.priced and rng.random() < 0.35
        self.rate = log_uniform(rng, 0.005, 0.3) if self.clicks else 1.0
        self.premium = 0 if self.clicks else pick(rng, {0: 2, 5: 1, 20: 1})
        job = "prices" if self.priced else f"rate {self.rate:.2g}" if self.clicks else "items"
        self.description = f"{job}, {width}-d contexts, top segment worth {1 + self.premium}×"

    def start(self, n: int, rng: Generator) -> FloatArray:
        contexts = rng.standard_normal((n, self.width))
        contexts[:, self.integers] = np.rint(contexts[:, self.integers])
        return contexts

    def step(self, states: FloatArray, actions: Array, rng: Generator) -> Step:
        appeal = states @ self.slopes + np.sin(states @ self.bends)
        if self.priced:
            reward = actions[:, 0] * expit(3 + appeal[:, 0] - 2 * actions[:, 0])
        else:
            reward = self.rate * expit(1.5 * appeal[np.arange(len(states)), actions])
        return states, reward * (1 + self.premium * (states[:, 0] > 2)), 1.0

    def rule(self, seen: FloatArray, which: int) -> FloatArray:
        appeal = seen @ self.beliefs[which]
        return (1.4 + 0.3 * appeal).clip(0.2, 3.8) if self.priced else appeal
