"""Importance-sampling estimates of the start value, from finished episodes.

W_t = ρ_0 ⋯ ρ_t and D_t = γ_1 ⋯ γ_t within an episode. Sums are kept as logarithms, so that
long episodes neither overflow nor underflow.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import FloatArray, IntArray
from ..common.errors import SolveError, WislstdError
from .rows import Rows, checked_rows, restored_rows, saved_rows
from .scan import forward_scan

_GAIN, _LOSS, _WEIGHT, _FINAL_WEIGHT = range(4)


class StartValueEstimator(ABC):
    """Memory grows with the longest episode, and not with the number of episodes."""

    needs_values: ClassVar[bool] = False

    def __init__(self) -> None:
        self._held: list[Rows] = []
        self._episodes, self._start_values = 0, 0.0
        # By time step: log Σ W x over x > 0, the same over x < 0, log Σ W, and log Σ W at ends.
        self._logs = np.full((4, 0), -np.inf)

    def update_batch(
        self,
        reward: ArrayLike,
        rho: ArrayLike,
        gamma_next: ArrayLike,
        last: ArrayLike,
        values: ArrayLike | None = None,
        next_values: ArrayLike | None = None,
    ) -> None:
        """Take consecutive transitions. `values` are a fitted v(s), used only if `needs_values`."""
        if not self.needs_values:
            values = next_values = np.zeros(np.size(reward))
        pair = [np.asarray(side, float).reshape(-1, 1) for side in (values, next_values)]
        if not all(np.isfinite(side).all() for side in pair):
            raise WislstdError("Doubly robust estimates need finite values and next_values.")
        columns = (reward, rho, gamma_next, 0.0, last, 1.0)
        rows = checked_rows(1, pair[0], pair[1], columns, single=False)
        if len(ends := np.flatnonzero(np.broadcast_to(last, rows.size)) + 1):
            self._add_episodes(Rows.join([*self._held, rows.take(slice(ends[-1]))]))
            self._held, rows = [], rows.take(slice(ends[-1], None))
        self._held.append(Rows.join([rows]))

    @property
    def value(self) -> float:
        """The estimate. Raises `SolveError` where there is none."""
        if not self._episodes:
            raise SolveError("No episode has finished yet. Collect more steps.")
        with np.errstate(all="ignore"):
            value = self._estimate()
        if not np.isfinite(value):
            raise SolveError("The episodes' importance weights are all 0, or overflowed.")
        return value

    def state(self) -> dict[str, Any]:
        """A copy of all that was learned, as arrays and JSON values."""
        return {
            "held": saved_rows(self._held),
            "episodes": self._episodes,
            "start_values": self._start_values,
            "logs": self._logs.copy(),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """Continue exactly where `state` was taken."""
        self._held = restored_rows(state["held"], 1)
        self._episodes, self._start_values = state["episodes"], state["start_values"]
        self._logs = np.array(state["logs"], float)

    @abstractmethod
    def _outputs(self, terms: FloatArray, continues: FloatArray) -> FloatArray:
        """The x that each row weights by its W, given the terms D_t δ_t (δ = R if v = 0)."""

    @abstractmethod
    def _estimate(self) -> float: ...

    def _sum(self, log_divisor: ArrayLike) -> float:
        """Σ_t Σ W x / divisor_t, where a step with no weight adds nothing."""
        logs = self._logs[[_GAIN, _LOSS]]
        gain, loss = np.exp(logs - np.asarray(log_divisor)).sum(axis=1, where=logs > -np.inf)
        return float(gain - loss)

    @np.errstate(divide="ignore")
    def _add_episodes(self, rows: Rows) -> None:
        reward, rho, gamma_next, _, last, _ = rows.table.T
        values, next_values = rows.dense[:, 0], rows.next_dense[:, 0]
        continues, first = 1.0 * (last == 0), 1.0 * (np.roll(last, 1) != 0)
        step: IntArray = forward_scan(continues, 1 - first).astype(np.int64)
        log_weight = forward_scan(continues, np.log(rho))
        discount = forward_scan(continues * gamma_next, first)
        outputs = self._outputs(discount * (reward + gamma_next * next_values - values), continues)
        longer = max(0, step.max() + 1 - self._logs.shape[1])
        self._logs = np.pad(self._logs, [(0, 0), (0, longer)], constant_values=-np.inf)
        factors = np.maximum(outputs, 0), np.maximum(-outputs, 0), np.ones(1), 1 - continues
        for logs, factor in zip(self._logs, factors, strict=True):
            np.logaddexp.at(logs, step, log_weight + np.log(factor))
        self._episodes += int(first.sum())
        self._start_values += float(first @ values)


class OrdinaryIS(StartValueEstimator):
    """The mean of W_T G over episodes. A truncated episode's return G stops where it does."""

    def _outputs(self, terms: FloatArray, continues: FloatArray) -> FloatArray:
        return forward_scan(continues, terms) * (1 - continues)

    def _estimate(self) -> float:
        return self._sum(np.log(self._episodes))


class WeightedIS(OrdinaryIS):
    """Σ W_T G / Σ W_T."""

    def _estimate(self) -> float:
        total = np.logaddexp.reduce(self._logs[_FINAL_WEIGHT])
        return self._sum(total) if total > -np.inf else np.nan


class PerDecisionIS(OrdinaryIS):
    """The mean of Σ_t W_t D_t R_{t+1} over episodes."""

    def _outputs(self, terms: FloatArray, continues: FloatArray) -> FloatArray:
        return terms


class WeightedDoublyRobust(PerDecisionIS):
    """The mean v(S_0), plus Σ_t (Σ W_t D_t δ_t / Σ W_t), with δ = R + γ′ v(S′) − v(S).

    This is Thomas and Brunskill's (2016) WDR with state values in place of action values.
    An episode that has ended keeps its last W with δ = 0, so v stands in for a truncated tail.
    """

    needs_values = True

    def _estimate(self) -> float:
        ended = np.logaddexp.accumulate(np.append(-np.inf, self._logs[_FINAL_WEIGHT, :-1]))
        correction = self._sum(np.logaddexp(self._logs[_WEIGHT], ended))
        return self._start_values / self._episodes + correction
