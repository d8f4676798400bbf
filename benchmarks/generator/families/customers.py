"""Customers who may leave at any step."""

import numpy as np
from gymnasium.spaces import Discrete
from numpy.random import Generator
from scipy.special import expit

from wislstd.common.arrays import Array, FloatArray

from ..chance import Shocks, limits, log_uniform, pick
from ..task import Step, Task


class Subscription(Task):
    """Wait, write or give a discount. The state is engagement, recent messages and the plan."""

    integers = (1, 2)

    def __init__(self, rng: Generator) -> None:
        self.action_space, self.horizon = Discrete(3), limits(rng)[0]
        self.shocks = Shocks(rng, rng.uniform(0.15, 0.4), quiet=0.05)
        self.churn, self.loyalty = log_uniform(rng, 0.008, 0.08), rng.uniform(0.5, 2)
        self.memory, self.lift = rng.uniform(0.8, 0.95), rng.uniform(0.05, 0.25)
        self.plans, self.discount = rng.dirichlet([6, 3, 1]), rng.uniform(0.2, 0.6)
        self.worry, self.patience = rng.normal([0, 0.3], [0.4, 0.8]), rng.uniform(0.5, 3.5, 2)
        self.description = f"churn near {self.churn:.2g}, {self.shocks}"

    def start(self, n: int, rng: Generator) -> FloatArray:
        return np.column_stack([rng.normal(0, 0.7, n), np.zeros(n), rng.choice(3, n, p=self.plans)])

    def step(self, states: FloatArray, actions: Array, rng: Generator) -> Step:
        (engagement, messages, plan), writes, gives = states.T, actions == 1, actions == 2
        push = self.lift * (writes * (1 - messages / 2) + 1.5 * gives - 0.3)
        engagement = (self.memory * engagement + push + self.shocks(len(plan), rng)).clip(-4, 4)
        messages = (messages + 2 * writes - 1).clip(0, 5)
        paid = (1 + plan**2) * (0.5 + expit(engagement)) * (1 - self.discount * gives)
        leaving = self.churn * (0.3 + 2 * expit(-self.loyalty * engagement - 0.3 * plan))
        return np.column_stack([engagement, messages, plan]), paid, leaving

    def rule(self, seen: FloatArray, which: int) -> FloatArray:
        engagement, messages, plan = seen.T
        write = 0.5 * (self.patience[which] - messages) - 0.3 * engagement
        give = 2 * (self.worry[which] - engagement) + 0.3 * plan
        return np.column_stack([np.zeros(len(seen)), write, give])


class Hidden(Task):
    """A trait that the columns barely show: a lasting kind of user, or slowly earned goodwill."""

    observed = False

    def __init__(self, rng: Generator) -> None:
        self.action_space, self.width = Discrete(2), int(rng.integers(1, 5))
        self.horizon, self.hazard = limits(rng)
        self.kind = pick(rng, {"lasting": 1, "slow": 1})
        if self.kind == "lasting":
            self.hazard = self.hazard or 0.015
        self.strength, self.rate = rng.uniform(0.2, 1), log_uniform(rng, 0.01, 0.15)
        self.leak = pick(rng, {0.0: 1, rng.uniform(0.1, 0.5): 1})
        self.slopes = rng.normal(size=(2, self.width)) / np.sqrt(self.width)
        self.keenness = rng.uniform([0.5, -1], [2, 1])
        self.description = (
            f"{self.kind} hidden state, strength {self.strength:.1f}, leak {self.leak:.1f}, "
            f"hazard {self.hazard:.2g}"
        )

    def start(self, n: int, rng: Generator) -> FloatArray:
        trait = rng.choice([-1.0, 1.0], n) if self.kind == "lasting" else np.full(n, -1.0)
        return np.column_stack([rng.standard_normal((n, self.width)), trait])

    def step(self, states: FloatArray, actions: Array, rng: Generator) -> Step:
        seen, trait, ending = states[:, :-1], states[:, -1], self.hazard
        if self.kind == "lasting":
            reward = 0.3 + actions * (1 + 0.5 * self.strength * trait)
            ending = self.hazard * np.exp(-self.strength * trait)
        else:
            reward = 1 + self.strength * trait - 0.2 * actions
            trait = trait + self.rate * (2 * actions - 1 - trait)
        following = 0.6 * seen + 0.8 * rng.standard_normal(seen.shape) + self.leak * trait[:, None]
        return np.column_stack([following, trait]), reward + 0.2 * np.tanh(seen[:, 0]), ending

    def observe(self, states: FloatArray) -> FloatArray:
        return states[:, :-1]

    def rule(self, seen: FloatArray, which: int) -> FloatArray:
        treat = self.keenness[which] + seen @ self.slopes[which]
        return np.column_stack([np.zeros(len(seen)), treat])
