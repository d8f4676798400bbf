"""Values with a horizon: states that carry the time left, and backward induction."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from ..common.arrays import Array, FloatArray, IntArray
from .holdout import CrossFitted
from .horizon import Objective
from .sample import Sample

CLOCK_COLUMNS = 2
"""A `Clock` adds these to a state: its level and the share of the horizon that is left."""
ROWS_PER_LEVEL, FEWEST_LEVELS, MOST_LEVELS = 250, 8, 200
MAX_TABLE = 2_000_000
"""Values are kept for every step, or for as many as this many numbers allow."""


@dataclass(frozen=True)
class Clock:
    """Adds the time that is left to each state, and stops the discount at the horizon.

    States of equal value with no horizon have much the same value with one. So each state gets a
    *level*, its rank under those `base` values, and a Markov chain on levels gives a prior.
    """

    gamma: float
    horizon: int
    base: CrossFitted
    base_gamma: float
    levels: FloatArray
    """The base value at each whole level."""
    staggered: bool = False
    """Whether episodes are moved to random times. Otherwise each row keeps its own step."""

    @classmethod
    def of(cls, objective: Objective, base: CrossFitted, base_gamma: float, values: Array) -> Self:
        """`values` are base values that the levels should spread evenly over."""
        assert objective.horizon is not None
        count = int(np.clip(len(values) / ROWS_PER_LEVEL, FEWEST_LEVELS, MOST_LEVELS))
        levels = np.unique(np.quantile(values, np.linspace(0, 1, count)))
        return cls(objective.gamma, objective.horizon, base, base_gamma, levels)

    def covering(self, sample: Sample, prior: "TimedTable") -> Self:
        """Staggered, if that would put more rows at the times when the target is still going."""
        own = np.bincount(sample.step[sample.step >= 0] % self.horizon, minlength=self.horizon)
        variances = [prior.survival**2 @ (1 / (n + 0.1)) for n in (own, 0 * own + own.mean())]
        return replace(self, staggered=bool(2 * variances[1] < variances[0]))

    def states(
        self, states: Array, step: IntArray | int, values: FloatArray | None = None
    ) -> Array:
        """The states with their two more columns. `values` are the base's, if they are known."""
        values = self.base(states) if values is None else values
        level = np.interp(values, self.levels, np.arange(len(self.levels)))
        left = np.broadcast_to(np.maximum(1 - np.divide(step, self.horizon), 0), len(states))
        return np.column_stack([states, level.astype(np.float32), left.astype(np.float32)])

    def timed(
        self, sample: Sample, rng: np.random.Generator, values: FloatArray | None = None
    ) -> Sample:
        """The rows of a stationary sample, on this clock. `values` are at its `states`."""
        episode, firsts = sample.episode, np.flatnonzero(np.append(True, sample.last[:-1]))
        moved = (sample.step[firsts] < 0) | self.staggered
        begins = np.where(moved, rng.integers(self.horizon, size=len(firsts)), sample.step[firsts])
        step = (begins[episode] + np.arange(len(sample)) - firsts[episode]) % self.horizon
        if values is None:
            values = self.base.held_out(sample.states, sample.at_states(sample.folds))
        steps = sample.at_states(step) + (np.arange(len(values)) >= len(sample))
        return replace(
            sample,
            states=self.states(sample.states, steps, values),
            gamma_next=self._discounts(sample) * (step < self.horizon - 1),
            last=sample.last | (step == self.horizon - 1),
            step=step,
        )

    def backward(
        self, sample: Sample, timed: Sample, weights: FloatArray, column: int
    ) -> "TimedTable":
        """Backward induction on the chain of a column's whole values. All rows serve every step.

        A row between two whole values is shared between them.
        """
        places = timed.observation[:, column], timed.states[timed.following, column]
        size = int(max(side.max() for side in places)) + 2
        here, there = (_shared(side, size) for side in places)
        mass = np.asarray(here.T @ weights)
        shares = (
            sparse.diags_array(1 / np.where(mass > 0, mass, 1))
            @ here.T
            @ sparse.diags_array(weights)
        )
        moves = shares @ sparse.diags_array(self._discounts(sample)) @ there
        rewards, onward = shares @ sample.reward, moves.T.tocsr()
        kept = np.linspace(0, self.horizon, min(self.horizon + 1, MAX_TABLE // size + 2)).round()
        values: Any = np.zeros(size)
        table, survival = [values], []
        visits: Any = here.T @ (sample.start / max(sample.start.sum(), 1))
        for left in range(1, self.horizon + 1):
            survival.append(visits.sum())
            values, visits = rewards + moves @ values, onward @ visits
            values[mass == 0] = np.average(values, weights=mass)
            if left == kept[len(table)]:
                table.append(values)
        return TimedTable(column, kept / self.horizon, np.array(table), np.array(survival))

    def _discounts(self, sample: Sample) -> FloatArray:
        """γ times the chance of going on."""
        going_on = sample.gamma_next / self.base_gamma if self.base_gamma else ~sample.terminated
        return np.asarray(self.gamma * going_on)


@dataclass(frozen=True)
class TimedTable:
    """Values by the time left and by one column of the state, linear in between."""

    column: int
    times: FloatArray
    table: FloatArray
    survival: FloatArray
    """The target's discounted chance of reaching each step."""

    def __call__(self, states: Array) -> FloatArray:
        times = np.interp(states[:, -1], self.times, np.arange(len(self.times)))
        (row, down), (column, across) = map(
            _between, (times, states[:, self.column]), self.table.shape
        )
        sides = [
            self.table[rows, column] * (1 - across) + self.table[rows, column + 1] * across
            for rows in (row, row + 1)
        ]
        return np.asarray(sides[0] * (1 - down) + sides[1] * down)


def _between(places: Array, size: int) -> tuple[IntArray, FloatArray]:
    """The whole number below each place, and how far the place is toward the next."""
    below = np.minimum(places.astype(np.int64), size - 2)
    return below, np.minimum(places.astype(np.float64) - below, 1)


def _shared(places: Array, size: int) -> "sparse.csr_array[np.float64]":
    below, toward = _between(places, size)
    entries = np.c_[1 - toward, toward].ravel(), np.c_[below, below + 1].ravel()
    return sparse.csr_array((*entries, 2 * np.arange(len(places) + 1)), (len(places), size))
