"""What is remembered about all the rows seen, in bounded memory."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..common.arrays import Array
from .sample import Sample

KEPT_STARTS, KEPT_STEPS = 100_000, 20_000


@dataclass
class Thinned:
    """At most `limit` rows of a stream, spread evenly, however the stream was batched."""

    limit: int
    seen: int = 0
    stride: int = 1
    columns: dict[str, Array] = field(default_factory=dict)

    def add(self, columns: Mapping[str, Array]) -> None:
        first, self.seen = self.seen, self.seen + len(next(iter(columns.values())))
        old_stride = self.stride
        while self.seen > self.limit * self.stride:
            self.stride *= 2
        for name, column in columns.items():
            old = self.columns.get(name, column[:0])[:: self.stride // old_stride]
            self.columns[name] = np.concatenate([old, column[-first % self.stride :: self.stride]])


@dataclass
class Statistics:
    """Counts, extremes and thinned rows."""

    starts: Thinned = field(default_factory=lambda: Thinned(KEPT_STARTS))
    steps: Thinned = field(default_factory=lambda: Thinned(KEPT_STEPS))
    next_step: int = 0
    """The number of the next row in its episode: 0 after an end, and −1 if it is unknown."""
    ratio_sum: float = 0.0
    ratio_squares: float = 0.0
    largest_ratio: float = 0.0
    rewards: tuple[float, float] = (math.inf, -math.inf)
    """The lowest and highest."""
    running_rewards: tuple[float, float] = (math.inf, -math.inf)
    """The same, over the steps that did not terminate."""

    def add(self, steps: Sample) -> None:
        self.starts.add({"observation": steps.observation[steps.start]})
        self.steps.add(
            {n: c for n, c in steps.columns().items() if n not in ("action", "action_mask", "step")}
        )
        self.next_step = 0 if steps.last[-1] else int(steps.step[-1]) + 1 or -1
        self.ratio_sum += float(steps.rho.sum())
        self.ratio_squares += float(np.square(steps.rho).sum())
        self.largest_ratio = max(self.largest_ratio, float(steps.rho.max()))
        self.rewards = _widened(self.rewards, steps.reward)
        self.running_rewards = _widened(self.running_rewards, steps.reward[~steps.terminated])

    @property
    def rows(self) -> int:
        return self.steps.seen

    @property
    def start_states(self) -> Array:
        return self.starts.columns["observation"]

    def witnesses(self, after: int = 0) -> Sample:
        """The thinned transitions from row `after` on, each an episode of its own."""
        kept = Sample(**self.steps.columns, step=self.steps.columns["start"])[
            math.ceil(after / self.steps.stride) :
        ]
        return kept.cut(np.arange(len(kept)))

    def mean_ratio(self) -> tuple[float, float]:
        """The mean of ρ, which is 1 in expectation, and its standard error."""
        mean = self.ratio_sum / self.rows
        return mean, math.sqrt(max(self.ratio_squares / self.rows - mean * mean, 0) / self.rows)

    def effective_sample_size(self) -> float:
        """(Σρ)² / Σρ²."""
        return self.ratio_sum * self.ratio_sum / (self.ratio_squares or 1.0)

    def value_bounds(self, gamma: float) -> tuple[float, float]:
        """The values that the rewards seen allow. At γ = 1, no episode outlasts the data."""
        horizon = 1 / (1 - gamma) if gamma < 1 else self.rows
        (low, high), (running_low, running_high) = self.rewards, self.running_rewards
        if not any(self.rewards):  # None was seen, so nothing gives their size.
            return -horizon, horizon
        if gamma == 1:  # Without a discount, a final reward comes on top of the running ones.
            return low + horizon * min(running_low, 0), high + horizon * max(running_high, 0)
        return min(low, horizon * running_low), max(high, horizon * running_high)

    def state(self) -> dict[str, Any]:
        """JSON values and arrays from which `from_state` rebuilds the statistics."""
        return vars(self) | {"starts": vars(self.starts), "steps": vars(self.steps)}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Statistics":
        """The inverse of `state`."""
        return cls(**{**state, **{name: Thinned(**state[name]) for name in ("starts", "steps")}})


def _widened(extremes: tuple[float, float], values: Array) -> tuple[float, float]:
    return float(values.min(initial=extremes[0])), float(values.max(initial=extremes[1]))
