"""Transitions in the terms of the estimator: ratios, discounts and episode boundaries."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..common.arrays import Array, BoolArray, Features, FloatArray, IntArray
from ..estimators import Estimator, effective_sample_size, emphasis, importance_weights
from ..experience import Transitions
from ..features import FeatureMap

CHUNK_ROWS = 4096
DECAYS = (0.0, 0.3, 0.5, 0.6, 0.7, 0.75, 0.8, 0.83, 0.86, 0.88, 0.9, 0.92, 0.94, 0.95)


@dataclass(frozen=True, kw_only=True)
class Steps:
    """Consecutive transitions, episodes one after another."""

    observation: FloatArray
    next_observation: FloatArray
    reward: FloatArray
    rho: FloatArray
    gamma_next: FloatArray
    terminated: BoolArray
    last: BoolArray
    start: BoolArray

    @classmethod
    def of(cls, batch: Transitions, gamma: float, follows_last: bool = True) -> "Steps":
        """`follows_last` says whether the row before this batch ended an episode."""
        return cls(
            observation=np.asarray(batch.observation, np.float64),
            next_observation=np.asarray(batch.next_observation, np.float64),
            reward=batch.reward,
            rho=batch.rho,
            gamma_next=np.where(batch.terminated, 0.0, gamma),
            terminated=batch.terminated,
            last=batch.last,
            start=np.append(follows_last, batch.last[:-1]) if batch.start is None else batch.start,
        )

    @classmethod
    def join(cls, parts: Sequence["Steps"]) -> "Steps":
        """Consecutive steps as one."""
        tables = [part.columns() for part in parts]
        return cls(**{name: np.concatenate([t[name] for t in tables]) for name in tables[0]})

    def columns(self) -> dict[str, Any]:
        """The arrays, by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __len__(self) -> int:
        return len(self.reward)

    def __getitem__(self, rows: slice | Array) -> "Steps":
        return Steps(**{name: column[rows] for name, column in self.columns().items()})

    def copy(self) -> "Steps":
        """Steps that share no memory with a larger batch."""
        return Steps.join([self])

    def cut(self, rows: int | Array) -> "Steps":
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


def _largest(sizes: list[float], share: float) -> float:
    enough = np.logical_and.accumulate(np.array(sizes) >= share * sizes[0])
    return DECAYS[int(enough.sum()) - 1]
