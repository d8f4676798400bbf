"""How a log shows what a task shows, and the target as a policy on those columns."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.random import Generator

from wislstd.common.arrays import Array, BoolArray, FloatArray, IntArray
from wislstd.policies import Distribution

from .actors import Follower
from .chance import log_uniform, pick
from .task import Task

MOST_COLUMNS = 30


class Layout(Protocol):
    """An invertible map from what a task shows to observations."""

    space: Box | Discrete

    def encode(self, seen: FloatArray, episode: IntArray, rng: Generator) -> Array: ...

    def decode(self, rows: Array) -> FloatArray:
        """Defined for any finite rows, since an estimator may ask about rows that it imagined."""
        ...


class Labels(Layout):
    """Tabular states, as integers or one-hot."""

    def __init__(self, n: int, rng: Generator) -> None:
        self.n, self.one_hot = n, n <= MOST_COLUMNS and rng.random() < 0.3
        self.space = Box(0, 1, (n,), np.float64) if self.one_hot else Discrete(n)

    def encode(self, seen: FloatArray, episode: IntArray, rng: Generator) -> Array:
        labels = seen[:, 0].astype(np.int64)
        return np.eye(self.n)[labels] if self.one_hot else labels

    def decode(self, rows: Array) -> FloatArray:
        labels = rows.argmax(axis=1) if self.one_hot else np.rint(rows).clip(0, self.n - 1)
        return labels.reshape(-1, 1).astype(float)

    def __str__(self) -> str:
        return "one-hot" if self.one_hot else "labels"


class Columns(Layout):
    """Columns in any order and units, some skewed, among others that are irrelevant."""

    def __init__(self, task: Task, sample: FloatArray, rng: Generator) -> None:
        self.width = width = sample.shape[1]
        real = np.ones(width, bool)
        real[list(task.integers)] = False
        self.skewed = real & (rng.random(width) < pick(rng, {0.0: 2, 0.6: 1}))
        self.low = sample.min(axis=0)[self.skewed]
        span = np.ptp(sample, axis=0)[self.skewed] + 1e-3
        self.growth = rng.uniform(4, 20, len(span)) / span
        rescaled = real & (rng.random() < 0.5)
        self.unit = np.where(rescaled, 10 ** rng.uniform(-2, 3, width), 1.0)
        self.offset = np.where(rescaled & ~self.skewed, rng.normal(0, 3, width), 0.0)
        extra = pick(rng, {0: 1, round(log_uniform(rng, 1, MOST_COLUMNS - width)): 1})
        self.irrelevant = rng.choice(["normal", "skewed", "count", "flag"], extra)
        self.lasting = rng.random(extra) < 0.3
        self.place = rng.permutation(width + extra)
        self.space = Box(-np.inf, np.inf, (width + extra,), np.float64)

    def encode(self, seen: FloatArray, episode: IntArray, rng: Generator) -> Array:
        shown = seen.copy()
        shown[:, self.skewed] = np.exp(self.growth * (seen[:, self.skewed] - self.low))
        rows = np.empty((len(seen), len(self.place)))
        rows[:, self.place[: self.width]] = (shown + self.offset) * self.unit
        extras = zip(self.place[self.width :], self.irrelevant, self.lasting, strict=True)
        for place, kind, lasting in extras:
            noise = _irrelevant(kind, len(seen), rng)
            rows[:, place] = noise[episode] if lasting else noise
        return rows

    def decode(self, rows: Array) -> FloatArray:
        seen = rows[:, self.place[: self.width]] / self.unit - self.offset
        seen[:, self.skewed] = np.log(seen[:, self.skewed].clip(1e-30)) / self.growth + self.low
        return seen

    def __str__(self) -> str:
        odd = f"{self.skewed.sum()} skewed, {len(self.irrelevant)} irrelevant"
        return f"{len(self.place)} columns ({odd})"


def _irrelevant(kind: str, n: int, rng: Generator) -> Array:
    match kind:
        case "skewed":
            return rng.lognormal(0, 1.5, n)
        case "count":
            return rng.poisson(3, n)
        case "flag":
            return rng.random(n) < 0.2
    return rng.standard_normal(n)


@dataclass(frozen=True)
class Target:
    """The target as a wislstd `Policy`."""

    follower: Follower
    layout: Layout

    @property
    def observation_space(self) -> Box | Discrete:
        return self.layout.space

    @property
    def action_space(self) -> Box | Discrete:
        return self.follower.task.action_space

    @property
    def deterministic(self) -> bool:
        return not self.follower.softness

    def distribution(self, rows: Array, masks: BoolArray | None = None) -> Distribution:
        return self.follower.distribution(self.layout.decode(np.asarray(rows)))
