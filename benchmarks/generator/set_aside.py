"""Two families for the final report. Once the method is changed with them in view, replace them."""

from collections.abc import Callable

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.random import Generator

from wislstd.common.arrays import Array, FloatArray

from .chance import Shocks, limits, log_uniform
from .task import Step, Task


class Maintenance(Task):
    """Run, service or replace a machine. Wear lowers its output, and may break it for good."""

    integers = (2,)

    def __init__(self, rng: Generator) -> None:
        self.action_space = Discrete(3)
        self.horizon, self.hazard = limits(rng)
        self.shocks, self.rate = Shocks(rng, rng.uniform(0.1, 0.4)), log_uniform(rng, 0.02, 0.1)
        self.costs, self.frailty = np.r_[0, rng.uniform([0.3, 1], [1, 4])], rng.uniform(0, 0.05)
        self.thresholds = rng.uniform([0.2, 0.7], [0.6, 1.2], (2, 2))
        self.description = f"wear rate {self.rate:.2g}, {self.shocks}, hazard {self.hazard:.2g}"

    def start(self, n: int, rng: Generator) -> FloatArray:
        return np.column_stack([0.4 * rng.random(n), rng.normal(0, 0.5, n), np.zeros(n)])

    def step(self, states: FloatArray, actions: Array, rng: Generator) -> Step:
        (wear, load, services), serviced, kept = states.T, actions == 1, actions != 2
        output = 2 * (1 + 0.3 * np.tanh(load)) * np.exp(-(wear**2)) * np.where(actions, 0.5, 1)
        wear = wear * (1 - serviced / (2 + services / 2)) + self.rate * np.exp(0.7 * load)
        load = (0.8 * load + self.shocks(len(load), rng)).clip(-3, 3)
        following = [(wear * kept).clip(0, 2), load, np.minimum(services + serviced, 6) * kept]
        ending = self.hazard + self.frailty * following[0] ** 2
        return np.column_stack(following), output - self.costs[actions], ending

    def rule(self, seen: FloatArray, which: int) -> FloatArray:
        (wear, _, services), (service, replace) = seen.T, self.thresholds[which]
        scores = 4 * (wear - service) - 0.3 * services, 8 * (wear - replace) + 0.3 * services
        return np.column_stack([np.zeros(len(seen)), *scores])


class Fishery(Task):
    """Choose the share of a stock to catch. It regrows by the weather, and prices drift."""

    def __init__(self, rng: Generator) -> None:
        self.action_space = Box(0, 0.6, (1,))
        self.horizon, self.hazard = limits(rng)
        self.shocks, self.growth = Shocks(rng, rng.uniform(0.03, 0.15)), rng.uniform(0.3, 0.8)
        self.effort, self.memory = rng.uniform(0, 0.3), rng.uniform(0.5, 0.95)
        self.reserve, self.greed = rng.uniform(0.2, 0.55, 2), rng.uniform(0.4, 1, 2)
        self.description = f"growth {self.growth:.2f}, {self.shocks}, hazard {self.hazard:.2g}"

    def start(self, n: int, rng: Generator) -> FloatArray:
        return np.column_stack([rng.uniform(0.3, 1, n), rng.normal(0, 0.2, n)])

    def step(self, states: FloatArray, actions: Array, rng: Generator) -> Step:
        (stock, price), share = states.T, actions[:, 0]
        left, (weather, news) = stock * (1 - share), self.shocks((2, len(share)), rng)
        grown = (left * (1 + self.growth * (1 - left) + weather)).clip(0.02, 1.5)
        profit = 10 * share * (stock * np.exp(price) - self.effort * share)
        following = [grown, (self.memory * price + news).clip(-1, 1)]
        return np.column_stack(following), profit, self.hazard

    def rule(self, seen: FloatArray, which: int) -> FloatArray:
        surplus = seen[:, 0] - self.reserve[which] + 0.2 * seen[:, 1]
        return (self.greed[which] * surplus).clip(0, 0.6)[:, None]


TASKS: dict[str, Callable[[Generator], Task]] = {"maintenance": Maintenance, "fishery": Fishery}
