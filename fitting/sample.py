"""Transitions in the terms of the estimator: ratios, discounts and episode boundaries."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from ..common.arrays import Array, BoolArray, Features, FloatArray, IntArray
from ..common.errors import SolveError, WislstdError
from ..estimators import Estimator, effective_sample_size, emphasis, importance_weights
from ..estimators.scan import forward_scan, scan
from ..experience import Transitions
from ..experience.transitions import with_boundaries
from ..features import FeatureMap

SAMPLE_ROWS = 200_000
"""The most rows that are kept for the automatic fit."""
CHUNK_ROWS, CACHED_NUMBERS = 4096, 50_000
DECAYS = (0.0, 0.3, 0.5, 0.6, 0.7, 0.75, 0.8, 0.83, 0.86, 0.88, 0.9, 0.92, 0.94, 0.95)


class Ratios(IntEnum):
    """Where importance ratios come from."""

    LOGGED = 0
    ESTIMATED = 1
    KERNEL = 2


@dataclass(frozen=True, kw_only=True)
class Sample:
    """Consecutive transitions, episodes one after another.

    An episode that is `last` without being `terminated` met the time limit if its `step` says
    so, and otherwise the data ran out.
    """

    states: Array
    """Every observation, then each next observation that no row starts from."""
    following: IntArray
    """Where in `states` each row's next observation is."""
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
    target_prob: FloatArray | None = None
    behavior_prob: FloatArray | None = None
    ratios: Array | None = None
    """Where each row's ρ comes from, as `Ratios`."""
    dropped_reward: FloatArray | None = None
    """That of one more step of the episode, whose next observation is unknown; otherwise NaN."""
    fold: Array | None = None
    """0 or 1, for cross-fitting."""
    cluster: IntArray | None = None
    """Rows whose errors may be related share a number: that of their episode when it was folded."""

    @classmethod
    def of(
        cls, batch: Transitions, gamma: float, next_step: int = 0, ratios: Ratios = Ratios.LOGGED
    ) -> "Sample":
        """`next_step` is the number of the first row, if that goes on with an episode."""
        (batch,) = with_boundaries([batch], next_step)
        if not np.isfinite(rho := batch.rho).all() or (rho < 0).any():
            raise WislstdError("A ratio target_prob / behavior_prob is negative or not finite.")
        return cls.of_columns(
            observation=_floating(batch.observation),
            next_observation=_floating(batch.next_observation),
            reward=batch.reward,
            rho=rho,
            gamma_next=np.where(batch.terminated, 0.0, gamma),
            terminated=batch.terminated,
            last=batch.last,
            start=np.asarray(batch.start),
            step=np.asarray(batch.step),
            action=batch.action,
            action_mask=batch.action_mask,
            target_prob=batch.target_prob,
            behavior_prob=batch.behavior_prob,
            ratios=np.full(len(batch), ratios, np.int8),
            dropped_reward=np.where(
                np.asarray(batch.shortened), np.asarray(batch.dropped_reward), np.nan
            ),
        )

    @classmethod
    def of_columns(cls, observation: Array, next_observation: Array, **rest: Any) -> "Sample":
        """The inverse of `columns`."""
        following, ends = _links(rest["last"])
        states = np.vstack([observation, next_observation[ends]])
        return cls(states=states, following=following, **rest)

    @classmethod
    def join(cls, parts: Sequence["Sample"]) -> "Sample":
        """Consecutive rows as one sample, with the columns that all of them have."""
        tables = [part.columns() for part in parts]
        names = [name for name in tables[0] if all(name in table for table in tables)]
        return cls.of_columns(**{n: np.concatenate([t[n] for t in tables]) for n in names})

    def columns(self) -> dict[str, Any]:
        """The arrays that are present, by name, with one entry for each row."""
        observations = {"observation": self.observation, "next_observation": self.next_observation}
        return observations | self._beside_states()

    def _beside_states(self) -> dict[str, Any]:
        columns = {field.name: getattr(self, field.name) for field in fields(self)[2:]}
        return {name: column for name, column in columns.items() if column is not None}

    @property
    def observation(self) -> Array:
        return self.states[: len(self)]

    @property
    def next_observation(self) -> Array:
        """A copy."""
        return self.states.take(self.following, axis=0)

    @property
    def width(self) -> int:
        """The numbers in an observation."""
        return int(self.states.shape[1])

    def __len__(self) -> int:
        return len(self.reward)

    def __getitem__(self, rows: slice | IntArray) -> "Sample":
        """Rows that keep the steps of an episode together, up to one that is `last`."""
        rest = {name: column[rows] for name, column in self._beside_states().items()}
        following, ends = _links(rest["last"])
        own = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        states = self.states.take(np.append(own, self.following[own[ends]]), axis=0)
        return Sample(states=states, following=following, **rest)

    def copy(self) -> "Sample":
        """The same rows, sharing no memory with a larger batch."""
        return Sample.join([self])

    def cut(self, rows: int | Array) -> "Sample":
        """The same steps, with episodes truncated at these rows."""
        last = self.last.copy()
        last[rows] = True
        return replace(self, last=last)

    def discounts(self) -> FloatArray:
        """The product of γ from each episode's start, and 0 where the start was lost."""
        return forward_scan(self.gamma_next * ~self.last, self.start.astype(float))

    def at_states(self, column: Array) -> Array:
        """A column's value for each of `states`: that of the row that it comes from."""
        return np.append(column, column[self.following >= len(self)])

    @property
    def folds(self) -> Array:
        return np.zeros(len(self), np.int8) if self.fold is None else self.fold

    @property
    def clusters(self) -> IntArray:
        return self.episode if self.cluster is None else self.cluster

    @property
    def halves(self) -> tuple[slice, slice]:
        """The rows of each fold, in a sample whose fold 0 comes first."""
        middle = len(self) - int(self.folds.sum())
        return slice(middle), slice(middle, None)

    @property
    def dropped_rewards(self) -> FloatArray:
        return np.full(len(self), np.nan) if self.dropped_reward is None else self.dropped_reward

    @property
    def discrete_actions(self) -> Array | None:
        """The actions, if they are known and are not continuous."""
        return None if self.action is None or self.action.dtype.kind == "f" else self.action

    @property
    def estimated(self) -> bool:
        """Whether some ratios were not logged."""
        return self.ratios is not None and bool(self.ratios.any())

    @property
    def by_kernel(self) -> bool:
        """Whether some ratios are those of a blurred target."""
        return self.ratios is not None and bool((self.ratios == Ratios.KERNEL).any())

    @cached_property
    def episode(self) -> IntArray:
        """The number of each row's episode."""
        return np.append(0, np.cumsum(self.last[:-1]))

    def td_errors(self, values: FloatArray) -> FloatArray:
        """δ = R + γ′ v(S′) − v(S), given v at each of `states`."""
        return self.reward + self.gamma_next * values[self.following] - values[: len(self)]

    def traced(self, errors: FloatArray) -> FloatArray:
        """Each row's sum of TD errors for as long as the behavior acts as the target would.

        This is the Retrace return (Munos et al., 2016) minus v(S), given the row's own action.
        """
        follows = np.append(np.minimum(self.rho[1:], 1), 0.0) * ~self.last
        return scan(self.gamma_next * follows, errors)

    def _featurized(self, features: FeatureMap) -> Iterator[tuple[slice, Features, Features]]:
        """The rows, φ and φ′ of one chunk after another. Each state is mapped once."""
        size = CHUNK_ROWS * (8 if features.binary and self.width < 50 else 1)
        for first in range(0, len(self), size):
            chunk = self[rows := slice(first, min(first + size, len(self)))]
            phi = features(chunk.states)
            yield rows, phi[: len(chunk)], phi[chunk.following]

    def feed(
        self,
        learners: Sequence[tuple[Estimator, float]],
        features: FeatureMap,
        reward: FloatArray,
        interest: FloatArray | None = None,
    ) -> None:
        """Update each estimator, at its λ, with these steps and the given rewards."""
        for rows, phi, phi_next in self._featurized(features):
            for estimator, trace_decay in learners:
                columns = self.rho[rows], self.gamma_next[rows], trace_decay, self.last[rows]
                estimator.update_batch(
                    phi,
                    reward[rows],
                    phi_next,
                    *columns,
                    1.0 if interest is None else interest[rows],
                )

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


def _links(last: BoolArray) -> tuple[IntArray, IntArray]:
    """Where each row's next state is, and the rows whose next state begins no row."""
    following, ends = np.arange(1, len(last) + 1), np.flatnonzero(np.append(last[:-1], True))
    ends = ends[: len(last)]
    following[ends] = len(last) + np.arange(len(ends))
    return following, ends


def _floating(rows: Array) -> Array:
    """float32 stays, since wide observations take much memory."""
    return rows if rows.dtype == np.float32 else np.asarray(rows, np.float64)


def cached_rows(width: int) -> int:
    """How many rows to work on at a time, for them to stay in the processor's cache."""
    return min(CHUNK_ROWS, CACHED_NUMBERS // width + 256)


def thinned(rows: Array, most: int) -> Array:
    """At most this many rows, spread evenly."""
    return rows[:: len(rows) // (most + 1) + 1]


def _largest(sizes: list[float], share: float) -> float:
    enough = np.logical_and.accumulate(np.array(sizes) >= share * sizes[0])
    return DECAYS[int(enough.sum()) - 1]
