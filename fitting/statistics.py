"""What is remembered about all the rows seen, in bounded memory."""

import math
from dataclasses import dataclass

import numpy as np

from ..common.arrays import Array
from ..common.errors import SolveError
from .sample import Sample

KEPT_START_NUMBERS = 2_000_000


@dataclass
class Statistics:
    """Counts, extremes and start states."""

    rows: int = 0
    episodes: int = 0
    """Those whose start was seen."""
    starts: Array | None = None
    stride: int = 1
    """Every so many starts are kept, however the rows were batched."""
    next_step: int = 0
    """The number of the next row in its episode: 0 after an end, and −1 if it is unknown."""
    ratio_sum: float = 0.0
    ratio_squares: float = 0.0
    largest_ratio: float = 0.0
    rewards: tuple[float, float] = (math.inf, -math.inf)
    """The lowest and highest."""
    running_rewards: tuple[float, float] = (math.inf, -math.inf)
    """The same, over the steps that did not terminate."""

    def add(self, sample: Sample) -> None:
        new, stride = sample.observation[sample.start], self.stride
        while (self.episodes + len(new)) * sample.width > KEPT_START_NUMBERS * self.stride:
            self.stride *= 2
        old = new[:0] if self.starts is None else self.starts[:: self.stride // stride]
        self.starts = np.concatenate([old, new[-self.episodes % self.stride :: self.stride]])
        self.rows, self.episodes = self.rows + len(sample), self.episodes + len(new)
        self.next_step = 0 if sample.last[-1] else int(sample.step[-1]) + 1 or -1
        self.ratio_sum += float(sample.rho.sum())
        self.ratio_squares += float(np.square(sample.rho).sum())
        self.largest_ratio = max(self.largest_ratio, float(sample.rho.max()))
        self.rewards = _widened(self.rewards, sample.reward)
        self.running_rewards = _widened(self.running_rewards, sample.reward[~sample.terminated])

    @property
    def start_states(self) -> Array:
        if self.starts is None or not len(self.starts):
            raise SolveError("The data shows no episode's beginning, and so no start state.")
        return self.starts

    def mean_ratio(self) -> tuple[float, float]:
        """The mean of ρ, which is 1 in expectation, and its standard error."""
        mean = self.ratio_sum / self.rows
        return mean, math.sqrt(max(self.ratio_squares / self.rows - mean * mean, 0) / self.rows)

    def effective_steps(self) -> float:
        """(Σρ)² / Σρ²."""
        return self.ratio_sum * self.ratio_sum / (self.ratio_squares or 1.0)

    def value_bounds(self, gamma: float, horizon: int | None = None) -> tuple[float, float]:
        """The values that the rewards seen allow. With no horizon, no episode outlasts the data."""
        steps = float(horizon or math.inf)
        worth = (1 - gamma**steps) / (1 - gamma) if gamma < 1 else min(steps, horizon or self.rows)
        (low, high), (running_low, running_high) = self.rewards, self.running_rewards
        if not any(self.rewards):  # None was seen, so nothing gives their size.
            return -worth, worth
        if gamma == 1 or horizon:  # A final reward may then come on top of the running ones.
            worth -= gamma ** (horizon - 1) if horizon else 0
            return low + worth * min(running_low, 0), high + worth * max(running_high, 0)
        return min(low, worth * running_low), max(high, worth * running_high)


def _widened(extremes: tuple[float, float], values: Array) -> tuple[float, float]:
    return float(values.min(initial=extremes[0])), float(values.max(initial=extremes[1]))
