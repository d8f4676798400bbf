"""Stock control under random demand."""

import numpy as np
from gymnasium.spaces import Discrete
from numpy.random import Generator

from wislstd.common.arrays import Array, FloatArray

from ..chance import limits, log_uniform, pick
from ..task import Step, Task


class Inventory(Task):
    """Lost sales, and orders by the case. The state is stock, orders on their way, and demand."""

    def __init__(self, rng: Generator) -> None:
        self.horizon, self.hazard = limits(rng)
        self.demand, self.lead = log_uniform(rng, 2, 30), int(rng.integers(3))
        self.burst, self.swing = pick(rng, {0.0: 1, 0.7: 1}), pick(rng, {0.0: 1, 0.12: 1})
        sizes = int(rng.integers(3, 7))
        self.action_space = Discrete(sizes)
        self.case = np.ceil(2.2 * self.demand / (sizes - 1))
        self.orders = self.case * np.arange(sizes)
        self.capacity = np.ceil(self.demand * (self.lead + 5))
        self.cover = self.lead + rng.uniform([1.3, 0.8], [2.3, 3.2])
        self.cost, self.holding, self.fee = rng.uniform([0.3, 0.02, 0], [0.6, 0.1, 0.15])
        self.integers = tuple(range(self.lead + 1))
        kind = ("bursty" if self.burst else "Poisson") + (" drifting" if self.swing else "")
        self.description = (
            f"{kind} demand of {self.demand:.0f}, lead time {self.lead}, hazard {self.hazard:.2g}"
        )

    def start(self, n: int, rng: Generator) -> FloatArray:
        stock = rng.integers(self.capacity // 2 + 1, size=n)
        trend = rng.normal(0, 2 * self.swing, n)
        return np.column_stack([stock, np.zeros((n, self.lead)), trend])

    def step(self, states: FloatArray, actions: Array, rng: Generator) -> Step:
        n, order, trend = len(states), self.orders[actions], states[:, -1]
        coming = np.column_stack([states[:, 1:-1], order])
        stock = np.minimum(states[:, 0] + coming[:, 0], self.capacity)
        mean = self.demand * np.exp(trend)
        if self.burst:
            mean *= rng.lognormal(-(self.burst**2) / 2, self.burst, n)
        sold = np.minimum(stock, rng.poisson(mean))
        spent = self.cost * order + self.fee * self.demand * (order > 0)
        trend = 0.9 * trend + self.swing * rng.standard_normal(n) if self.swing else trend
        following = np.column_stack([stock - sold, coming[:, 1:], trend])
        return following, sold - spent - self.holding * (stock - sold), self.hazard

    def observe(self, states: FloatArray) -> FloatArray:
        return states if self.swing else states[:, :-1]

    def rule(self, seen: FloatArray, which: int) -> FloatArray:
        level = self.cover[which] * self.demand * (1 + seen[:, -1] if self.swing else 1)
        short = level - seen[:, : self.lead + 1].sum(axis=1)
        return -1.5 * np.abs(self.orders - short[:, None]) / self.case
