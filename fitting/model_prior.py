"""A learned model as a prior, and the residual that real rows leave of it:

    g = [r + γ V̂(s′)] − E_model[r̂ + γ V̂(ŝ′) | s, a]

Its value function is V − V̂ (the simulation lemma). Where the model is right, g is near 0: the
ratios add almost no noise, and V̂'s own roughness cancels.
"""

import hashlib
import threading
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..common.arrays import Array, FloatArray
from ..common.seeds import generator
from ..dynamics.model import Dynamics, Observed, fit_dynamics
from .actors import ActionCode
from .clock import CLOCK_COLUMNS, Clock
from .horizon import Limit
from .sample import Sample, cached_rows
from .value_function import Values


class Models:
    """Each set of rows is fitted once, however many targets and threads ask for it."""

    def __init__(self) -> None:
        self._fitted: dict[bytes, Dynamics] = {}
        self._lock = threading.Lock()

    def fit(self, data: Observed, grid: Array, seed: int) -> Dynamics:
        digest = hashlib.sha256(str(seed).encode())
        for column in data:
            digest.update(np.ascontiguousarray(column).data)
        with self._lock:
            if (key := digest.digest()) not in self._fitted:
                self._fitted[key] = fit_dynamics(data, grid, generator(seed, "model"))
        return self._fitted[key]


class Forecast(NamedTuple):
    """What a model expects of real rows."""

    reward: FloatArray
    ending: FloatArray
    values: list[FloatArray]
    """With no horizon, at each of two next states."""


@dataclass(frozen=True)
class ModelPrior:
    """A model with its values."""

    model: Dynamics
    code: ActionCode
    function: Values
    gamma: float
    clock: Clock | None = None

    def __call__(self, states: Array) -> FloatArray:
        return self.function(states)

    def residuals(self, rows: Sample, rng: np.random.Generator) -> FloatArray:
        """g."""
        return self.against(self.forecast(rows, rng), rows)

    def forecast(self, rows: Sample, rng: np.random.Generator) -> Forecast:
        """By the member that never saw the row, over a pair of opposite noises."""
        states = rows.observation[:, : -CLOCK_COLUMNS if self.clock else None]
        base, actions = self.clock.base if self.clock else self.function, self.code(rows.action)
        noise, parts = rng.integers(len(self.model.noises), size=len(rows)), []
        for first in range(0, len(rows), size := 2 * cached_rows(rows.width)):
            own = slice(first, first + size)
            outcomes = self.model(rows.folds[own], states[own], actions[own])
            values = [base(self.model.next_state(outcomes, noise[own] ^ side)) for side in (0, 1)]
            parts.append([outcomes.reward, outcomes.ending, *values])
        reward, ending, *values = np.hstack(parts)
        return Forecast(reward, ending, values)

    def against(self, forecast: Forecast, rows: Sample) -> FloatArray:
        """g, given the forecast of these rows. One forecast serves with and without a clock."""
        values, going_on = forecast.values, 1 - forecast.ending
        if (clock := self.clock) is not None:
            blank = np.empty((len(rows), 0))
            values = [self.function(clock.states(blank, rows.step + 1, one)) for one in values]
            going_on = going_on * (rows.step < clock.horizon - 1)
        real = rows.reward + rows.gamma_next * self.function(rows.states)[rows.following]
        return np.asarray(real - forecast.reward - self.gamma * going_on * np.mean(values, axis=0))


def observed(sample: Sample, actions: Array, limit: Limit | None) -> Observed:
    """Without the steps that end by a clock which the observation does not show."""
    rows = np.arange(len(sample))
    if limit is not None and limit.terminal and not limit.observed:
        rows = rows[sample.step != limit.steps - 1]
    columns = sample.following, actions, sample.reward, sample.terminated, sample.folds
    return Observed._make([sample.states, rows, *(column[rows] for column in columns)])
