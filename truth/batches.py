"""Running many rollouts in batches, within a budget of steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common.parallel import Workers
from ..common.seeds import generator
from ..experience import EnvSource
from ..policies import Policy
from .rollouts import Rollouts

__all__ = ["Simulation"]

BATCH = 256
STEP_BUDGET = 200_000
MIN_ROLLOUTS = 32


@dataclass(frozen=True)
class Simulation:
    """What every Monte Carlo rollout shares."""

    source: EnvSource
    target: Policy
    gamma: float
    seed: int
    workers: Workers
    steps: int

    @property
    def budget(self) -> float:
        """Steps for one stage. With a single instance, each step costs a call of the policy."""
        return self.steps / (1 if self.source.max_copies > 1 else 4)

    def affordable(self, wanted: float, steps_each: float) -> int:
        """As many of the wanted rollouts as the budget pays for, but never very few."""
        return int(max(min(wanted, self.budget / steps_each), MIN_ROLLOUTS))

    def run(
        self,
        roll: Callable[[Any, np.random.Generator], Rollouts],
        items: Sequence[Any],
        stream: str,
    ) -> list[Rollouts]:
        """Call `roll` on even batches of items, each with its own stream, whoever runs it."""
        count = -(-len(items) // min(BATCH, self.source.max_copies))
        jobs = [
            (
                items[index * len(items) // count : (index + 1) * len(items) // count],
                generator(self.seed, stream, index),
            )
            for index in range(count)
        ]
        workers = self.workers if count > 1 else Workers()
        return list(workers.map(lambda job: roll(*job), jobs))
