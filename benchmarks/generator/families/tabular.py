"""Finite MDPs."""

import numpy as np
from gymnasium.spaces import Discrete
from numpy.random import Generator

from wislstd.common.arrays import Array, FloatArray

from ..chance import limits, log_uniform, pick
from ..task import Step, Task


class Tabular(Task):
    """A corridor to a goal, or a random graph. Each (s, a) has equally likely `successors`."""

    def __init__(self, rng: Generator) -> None:
        self.horizon, hazard = limits(rng)
        if rng.random() < 0.35:
            self._corridor(rng)
        else:
            self._graph(rng)
        self.labels, actions, _ = self.successors.shape
        self.action_space = Discrete(actions)
        self.ending = np.maximum(self.goals, hazard)
        self.description += f", {self.labels} states, hazard {hazard:.2g}"

    def _corridor(self, rng: Generator) -> None:
        n, slips = round(log_uniform(rng, 5, 25)), rng.integers(3)
        self.horizon = self.horizon and max(self.horizon, 3 * n)
        moves = np.outer([-1, 1], np.where(np.arange(10) < slips, -1, 1))
        self.successors = (np.arange(n)[:, None, None] + moves).clip(0, n - 1)
        self.goals = np.arange(n) == n - 1
        arrives = self.goals[self.successors].astype(float)
        self.rewards = arrives if rng.random() < 0.5 else -np.ones_like(arrives)
        self.starts = np.arange(pick(rng, {1: 1, n // 2: 1}))
        self.scores = np.array([np.tile([0, 1.5], (n, 1)), rng.normal([0, 0.7], 0.7, (n, 2))])
        self.description = f"corridor, {slips / 10:.0%} slips"

    def _graph(self, rng: Generator) -> None:
        n, actions, branches = round(log_uniform(rng, 4, 300)), *rng.integers([2, 1], [6, 7])
        self.successors = rng.integers(n, size=(n, actions, branches))
        self.starts = np.arange(pick(rng, {1: 1, n // 4: 1, n // 2: 1}))
        self.goals = (np.arange(n) >= n // 2) & (rng.random(n) < pick(rng, {0.0: 2, 0.08: 1}))
        means = rng.random((n, actions, 1)) ** pick(rng, {1: 1, 4: 1}) - pick(rng, {0: 3, 0.3: 1})
        self.rewards = means.repeat(branches, axis=2)
        self.scores = rng.normal(size=(2, n, actions)) + np.multiply.outer([3, 0], means[..., 0])
        self.description = f"graph, {branches} branches, {self.goals.sum()} goals"

    def start(self, n: int, rng: Generator) -> FloatArray:
        return rng.choice(self.starts, (n, 1)).astype(float)

    def step(self, states: FloatArray, actions: Array, rng: Generator) -> Step:
        branch = rng.integers(self.successors.shape[2], size=len(states))
        move = states[:, 0].astype(int), actions, branch
        to = self.successors[move]
        return to[:, None].astype(float), self.rewards[move], self.ending[to]

    def rule(self, seen: FloatArray, which: int) -> FloatArray:
        return self.scores[which][seen[:, 0].astype(int)]
