"""Monte Carlo ground truth. Chances of ending are weights here, not draws."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from wislstd.common.arrays import FloatArray

from .actors import Actor
from .task import Task

GROUP = 16
"""Rollouts that make one independent estimate. A power of 2, so that it can be halved."""
NEGLIGIBLE = 1e-4
"""The weight at which a rollout stops."""
MOST_ROLLOUTS = 300_000


class Estimate(NamedTuple):
    """Expected returns, and the root mean square of their standard errors."""

    values: FloatArray
    error: float

    def spread(self) -> float:
        """The standard deviation of the true values: that of the estimates, less their noise."""
        return float(np.sqrt(max(self.values.var() - self.error**2, 0)))


@dataclass(frozen=True)
class Returns:
    """An actor's returns, discounted by `gamma`, over at most `steps` steps."""

    task: Task
    actor: Actor
    gamma: float
    steps: int | None = None

    def at(self, states: FloatArray, tolerance: float, rng: Generator) -> Estimate:
        """From each state, with errors of `tolerance` times their size where affordable."""

        def begin(repeats: int) -> FloatArray:
            return np.tile(states.repeat(GROUP, axis=0), (repeats, 1))

        return self._estimate(begin, 2, tolerance, 0.0, 3e6, rng)

    def from_starts(self, spread: float, rng: Generator) -> Estimate:
        """Over the start distribution, to 0.25% of its size or of `spread` where affordable."""

        def begin(repeats: int) -> FloatArray:
            return self.task.start(repeats * GROUP, rng)

        return self._estimate(begin, 100, 0.0025, spread, 8e6, rng)

    def _estimate(
        self,
        begin: Callable[[int], FloatArray],
        repeats: int,
        tolerance: float,
        least_scale: float,
        budget: float,
        rng: Generator,
    ) -> Estimate:
        """A first run shows how many more repeats are needed. They get at most `budget` steps."""
        means, cost = self._group_means(begin(repeats), rng)
        first = _pooled(means.reshape(repeats, -1))
        wanted = tolerance * max(np.sqrt(np.mean(first.values**2)), least_scale)
        if first.error <= wanted:
            return first
        affordable = min(budget / cost, MOST_ROLLOUTS / (len(means) * GROUP))
        more = int(np.ceil(repeats * min((first.error / wanted) ** 2 - 1, affordable)))
        means = np.concatenate([means, self._group_means(begin(more), rng)[0]])
        return _pooled(means.reshape(repeats + more, -1))

    def _group_means(self, states: FloatArray, rng: Generator) -> tuple[FloatArray, int]:
        """The mean return of each `GROUP` states in a row, and the number of steps simulated.

        Late steps weigh little, so each time the mean weight falls to a third, half of a group
        stops and the other half counts double. A group's members are exchangeable: no bias.
        """
        n, size, cost = len(states), GROUP, 0
        totals, running, weight = np.zeros(n), np.arange(n), np.ones(n)
        halve_at = 1 / 3
        for _ in count() if self.steps is None else range(self.steps):
            actions = self.actor.act(self.task.observe(states), rng)
            states, reward, ending = self.task.step(states, actions, rng)
            totals[running] += weight * reward / size
            cost += len(running)
            weight = weight * (self.gamma * (1.0 - ending))
            going = weight > NEGLIGIBLE
            if size > 1 and weight.sum() * GROUP / size < halve_at * n:
                size, halve_at = size // 2, halve_at / 3
                going &= running % GROUP < size
            if not going.any():
                break
            if not going.all():
                states, running, weight = states[going], running[going], weight[going]
        return totals.reshape(-1, GROUP).sum(axis=1), cost


def _pooled(repeats: FloatArray) -> Estimate:
    variance = repeats.var(axis=0, ddof=1).mean() / len(repeats)
    return Estimate(repeats.mean(axis=0), float(np.sqrt(variance)))
