"""Transitions in the terms of the estimator: ratios, discounts and episode boundaries."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..common.arrays import Array, BoolArray, Features, FloatArray, IntArray
from ..common.errors import SolveError, WislstdError
from ..estimators import Estimator, effective_sample_size, emphasis, importance_weights
from ..experience import Transitions
from ..features import FeatureMap

SAMPLE_ROWS = 200_000
"""The most rows that are kept for the automatic fit."""
CHUNK_ROWS = 4096
DECAYS = (0.0, 0.3, 0.5, 0.6, 0.7, 0.75, 0.8, 0.83, 0.86, 0.88, 0.9, 0.92, 0.94, 0.95)


@dataclass(frozen=True, kw_only=True)
class Sample:
    """Consecutive transitions, episodes one after another.

    An episode that is `last` without being `terminated` met the time limit if its `step` says
    so, and otherwise the data ran out.
    """

    observation: FloatArray
    next_observation: FloatArray
    reward: FloatArray
    rho: FloatArray
    gamma_next: FloatArray
    terminated: BoolArray
    last: BoolArray
    start: BoolArray
    step: IntArray
    """Each row's number in its episode, or −1 where the beginning was lost."""
    action: Array | None = None
    action_mask: BoolArray | None = None

    @classmethod
    def of(cls, batch: Transitions, gamma: float, next_step: int = 0) -> "Sample":
        """`next_step` is the number of the first row, if that goes on with an episode."""
        start = np.append(not next_step, batch.last[:-1]) if batch.start is None else batch.start
        if not np.isfinite(rho := batch.rho).all() or (rho < 0).any():
            raise WislstdError("A ratio target_prob / behavior_prob is negative or not finite.")
        return cls(
            observation=np.asarray(batch.observation, np.float64),
            next_observation=np.asarray(batch.next_observation, np.float64),
            reward=batch.reward,
            rho=rho,
            gamma_next=np.where(batch.terminated, 0.0, gamma),
            terminated=batch.terminated,
            last=batch.last,
            start=start,
            step=step_numbers(start, batch.last, next_step) if batch.step is None else batch.step,
            action=batch.action,
            action_mask=batch.action_mask,
        )

    @classmethod
    def join(cls, parts: Sequence["Sample"]) -> "Sample":
        """Consecutive rows as one sample, with the columns that all of them have."""
        tables = [part.columns() for part in parts]
        names = [name for name in tables[0] if all(name in table for table in tables)]
        columns: dict[str, Any] = {n: np.concatenate([t[n] for t in tables]) for n in names}
        return cls(**columns)

    def columns(self) -> dict[str, Any]:
        """The arrays that are present, by name."""
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: column for name, column in columns.items() if column is not None}

    @property
    def width(self) -> int:
        """The numbers in an observation."""
        return int(self.observation.shape[1])

    def __len__(self) -> int:
        return len(self.reward)

    def __getitem__(self, rows: slice | Array) -> "Sample":
        return Sample(**{name: column[rows] for name, column in self.columns().items()})

    def copy(self) -> "Sample":
        """Sample that share no memory with a larger batch."""
        return Sample.join([self])

    def cut(self, rows: int | Array) -> "Sample":
        """The same steps, with episodes truncated at these rows."""
        last = self.last.copy()
        last[rows] = True
        return replace(self, last=last)

    @cached_property
    def states(self) -> FloatArray:
        """Every observation, then each next observation that no row starts from."""
        return np.vstack([self.observation, self.next_observation[self._ends]])

    @cached_property
    def following(self) -> IntArray:
        """Where in `states` each row's next observation is."""
        following = np.arange(1, len(self) + 1)
        following[self._ends] = len(self) + np.arange(len(self._ends))
        return following

    @cached_property
    def _ends(self) -> IntArray:
        return np.flatnonzero(np.append(self.last[:-1], True))

    @property
    def episode(self) -> IntArray:
        """The number of each row's episode."""
        return np.append(0, np.cumsum(self.last[:-1]))

    def td_errors(self, values: FloatArray) -> FloatArray:
        """δ = R + γ′ v(S′) − v(S), given v at each of `states`."""
        return self.reward + self.gamma_next * values[self.following] - values[: len(self)]

    def _featurized(self, features: FeatureMap) -> Iterator[tuple[slice, Features, Features]]:
        """The rows, φ and φ′ of one chunk after another. Each state is mapped once."""
        size = CHUNK_ROWS * (16 if features.binary else 1)
        for first in range(0, len(self), size):
            chunk = self[rows := slice(first, min(first + size, len(self)))]
            phi = features(chunk.states)
            yield rows, phi[: len(chunk)], phi[chunk.following]

    def feed(
        self,
        learners: Sequence[tuple[Estimator, float]],
        features: FeatureMap,
        reward: FloatArray,
        interest: FloatArray,
    ) -> None:
        """Update each estimator, at its λ, with these steps and the given rewards."""
        for rows, phi, phi_next in self._featurized(features):
            for estimator, trace_decay in learners:
                columns = self.rho[rows], self.gamma_next[rows], trace_decay, self.last[rows]
                estimator.update_batch(phi, reward[rows], phi_next, *columns, interest[rows])

    def best_constant(self) -> float:
        """WIS-LSTD(0) with the one feature φ = 1."""
        if not self.rho.any():
            raise SolveError("The data holds no action that the target would take. Explore less.")
        if not (mass := self.rho @ (1 - self.gamma_next)):
            raise SolveError(
                "No episode terminates on an action of the target, so the data gives no value at "
                "gamma = 1. Use a lower gamma."
            )
        return float(self.rho @ self.reward / mass)

    def weights(self, trace_decay: float) -> FloatArray:
        """WIS-LSTD's importance weight of each row."""
        return importance_weights(self.rho, self.gamma_next, trace_decay, self.last)

    def interest(self, decay: float) -> FloatArray:
        """The state weighting i_k = 1 + decay ρ_{k−1} i_{k−1}."""
        return emphasis(self.rho, self.last, decay)[0]

    def largest_trace_decay(self, share: float) -> float:
        """The largest λ that keeps this share of the effective sample size at λ = 0."""
        return _largest([effective_sample_size(self.weights(decay)) for decay in DECAYS], share)

    def largest_emphasis(self, share: float) -> float:
        """The largest emphasis that keeps this share of the effective sample size."""
        return _largest([effective_sample_size(self.interest(decay)) for decay in DECAYS], share)


def step_numbers(start: BoolArray, last: BoolArray, next_step: int = 0) -> IntArray:
    """Count from each start. −1 marks the rows of an episode whose start is missing."""
    rows = np.arange(len(start))
    first = np.maximum.accumulate(rows * np.append(True, last[:-1]))
    offset = np.where(start[first], 0, np.where((first == 0) & (next_step > 0), next_step, -1))
    return np.where(offset < 0, -1, rows - first + offset)


def thinned(rows: Array, most: int) -> Array:
    """At most this many rows, spread evenly."""
    return rows[:: len(rows) // (most + 1) + 1]


def _largest(sizes: list[float], share: float) -> float:
    enough = np.logical_and.accumulate(np.array(sizes) >= share * sizes[0])
    return DECAYS[int(enough.sum()) - 1]
