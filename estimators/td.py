"""Stochastic-gradient baselines: off-policy TD(λ), GTD(λ) and emphatic TD(λ).

With δ = R + γ′ φ′·θ − φ·θ and e = ρ (γλ e + m φ), as in Sutton and Barto (2018), chapter 12:

    TD    m = i                 θ += α δ e
    GTD   m = i                 θ += α (δ e − γ′(1 − λ′)(e·v) φ′),  v += β (δ e − i (φ·v) φ)
    ETD   m = λ i + (1 − λ) F   θ += α δ e,  with F = i + γ ρ_{k−1} F_{k−1}

Unlike there, α is `step_size` over the running mean of m ‖φ‖², so it suits features of any scale.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..common.arrays import FloatArray, IntArray
from ..common.compiled import compiled
from ..common.errors import SolveError, WislstdError
from .base import StreamingEstimator
from .rows import Rows
from .scan import forward_scan

DIVERGED = 100.0
"""Weights this many times past what the rewards allow have diverged."""
_FADED = 1e-12  # A binary feature's trace is dropped below this share of the mean emphasis.


@dataclass
class _Running:
    """The numbers that one block of rows hands to the next."""

    steps: float = 0.0
    emphasis: float = 0.0
    """Σ m."""
    energy: float = 0.0
    """Σ m ‖φ‖²."""
    largest_reward: float = 0.0
    largest_gamma: float = 0.0
    decay: float = 0.0
    """γλ of the next row."""
    lambda_: float = 0.0
    follow_on: float = 0.0
    """γρF, for the next row's F."""


class TD(StreamingEstimator):
    """Off-policy TD(λ) with per-decision ratios. It may diverge; `weights` then says so."""

    _correction = 0.0  # β / α

    def __init__(self, n_features: int, step_size: float = 0.05) -> None:
        super().__init__(n_features)
        if not 0 < step_size < np.inf:
            raise WislstdError(f"step_size must be above 0 and finite, not {step_size}.")
        self.step_size = step_size
        self._vectors = np.zeros((3, self.n_features))  # θ, e and v.
        self._support: IntArray = np.arange(0)  # The binary features with e ≠ 0.
        self._running = _Running()

    @property
    def weights(self) -> FloatArray:
        """θ after the transitions so far."""
        self._flush()
        theta, running = self._vectors[0], self._running
        if running.emphasis:
            horizon = 1 / max(1 - running.largest_gamma, 1 / running.steps)
            size = float(np.abs(theta).max()) * (running.energy / running.emphasis) ** 0.5
            if not size <= DIVERGED * running.largest_reward * horizon:
                raise SolveError(f"{type(self).__name__} diverged. Try a smaller step size or λ.")
        return np.array(theta)

    @np.errstate(all="ignore")
    def _learn(self, rows: Rows) -> None:
        reward, rho, gamma_next, lambda_next, last, interest = rows.table.T
        running = self._running
        lambda_next = np.where(last, 0.0, lambda_next)
        emphasis = self._emphasis(rows)
        norms = rows.layout[0] + np.einsum("ij,ij->i", rows.dense, rows.dense)
        steps = running.steps + 1 + np.arange(rows.size)
        mass = np.cumsum(np.append(running.emphasis, emphasis))[1:]
        energy = np.cumsum(np.append(running.energy, emphasis * norms))[1:]
        alpha = np.where(energy > 0, self.step_size * steps / energy, 0.0)
        decay = np.append(running.decay, gamma_next * lambda_next)
        columns = reward, rho, gamma_next, lambda_next, interest, emphasis, decay[:-1], alpha
        table = np.stack([*columns, _FADED * mass / steps], axis=1)
        self._support = _descend(*rows[:4], table, self._vectors, self._support, self._correction)
        running.steps, running.decay = float(steps[-1]), float(decay[-1])
        running.emphasis, running.energy = float(mass[-1]), float(energy[-1])
        running.largest_reward = float(np.abs(reward).max(initial=running.largest_reward))
        running.largest_gamma = float(gamma_next.max(initial=running.largest_gamma))

    def _emphasis(self, rows: Rows) -> FloatArray:
        """m, shape (T,)."""
        *_, interest = rows.table.T
        return np.asarray(interest)

    def _save(self) -> dict[str, Any]:
        running = np.array(list(asdict(self._running).values()))
        return {"vectors": self._vectors.copy(), "support": self._support, "running": running}

    def _load(self, saved: Mapping[str, Any]) -> None:
        self._vectors, self._support, self._running = (
            np.array(saved["vectors"], float, order="C").reshape(3, self.n_features),
            np.arange(self.n_features)[saved["support"]],  # Refuses an index out of range.
            _Running(*map(float, saved["running"])),
        )


class GTD(TD):
    """GTD(λ) (Maei, 2011). `correction` is β / α: a low one learns faster, and may diverge."""

    def __init__(self, n_features: int, step_size: float = 0.03, correction: float = 1.0) -> None:
        super().__init__(n_features, step_size)
        if not 0 < correction < np.inf:
            raise WislstdError(f"correction must be above 0 and finite, not {correction}.")
        self._correction = float(correction)


class ETD(TD):
    """Emphatic TD(λ) (Sutton, Mahmood and White, 2016)."""

    def __init__(self, n_features: int, step_size: float = 0.005) -> None:
        super().__init__(n_features, step_size)

    def _emphasis(self, rows: Rows) -> FloatArray:
        _, rho, gamma_next, lambda_next, last, interest = rows.table.T
        running, trace, terms = self._running, np.where(last, 0, rho * gamma_next), interest.copy()
        terms[0] += running.follow_on
        follow_on = forward_scan(trace, terms)
        lambda_ = np.append(running.lambda_, lambda_next[:-1])
        running.follow_on = float(trace[-1] * follow_on[-1])
        running.lambda_ = float(lambda_next[-1])
        return np.asarray(lambda_ * interest + (1 - lambda_) * follow_on)


@compiled
def _descend(
    indices: IntArray,
    next_indices: IntArray,
    dense: FloatArray,
    next_dense: FloatArray,
    table: FloatArray,
    vectors: FloatArray,
    support: IntArray,
    correction: float,
) -> IntArray:
    """Update θ, e and v in place, row by row, and return the new support of e."""
    theta, e, v = vectors[0], vectors[1], vectors[2]
    split, count = len(e) - dense.shape[1], len(support)
    live, listed = np.empty(len(e) + count, np.int64), np.zeros(len(e), np.bool_)
    live[:count], listed[support] = support, True
    for k in range(len(table)):
        reward, rho, gamma_next, lambda_next, interest, emphasis, decay, alpha, faded = table[k]
        here, after = (indices[k], dense[k]), (next_indices[k], next_dense[k])
        alive = 0
        for feature in live[:count]:
            e[feature] *= rho * decay
            if e[feature] > faded:
                live[alive] = feature
                alive += 1
            else:
                e[feature], listed[feature] = 0.0, False
        count = alive
        for feature in indices[k]:
            if not listed[feature]:
                live[count], listed[feature] = feature, True
                count += 1
        e[split:] *= rho * decay
        _add(e, rho * emphasis, *here)
        trace = (live[:count], e[split:])
        step = alpha * (reward + gamma_next * _dot(theta, *after) - _dot(theta, *here))
        if correction:
            overlap = _dot(v, live[:0], e[split:])
            for feature in live[:count]:
                overlap += e[feature] * v[feature]
            _add(theta, -alpha * gamma_next * (1 - lambda_next) * overlap, *after)
            _add(v, -correction * alpha * interest * _dot(v, *here), *here)
            _add_trace(v, correction * step, e, *trace)
        _add_trace(theta, step, e, *trace)
    return live[:count].copy()


@compiled
def _dot(vector: FloatArray, indices: IntArray, dense: FloatArray) -> float:
    total = np.dot(vector[len(vector) - len(dense) :], dense) if len(dense) else 0.0
    for feature in indices:
        total += vector[feature]
    return total


@compiled
def _add(vector: FloatArray, scale: float, indices: IntArray, dense: FloatArray) -> None:
    for feature in indices:
        vector[feature] += scale
    tail = vector[len(vector) - len(dense) :]
    for j in range(len(dense)):
        tail[j] += scale * dense[j]


@compiled
def _add_trace(
    vector: FloatArray, scale: float, e: FloatArray, support: IntArray, dense: FloatArray
) -> None:
    for feature in support:
        vector[feature] += scale * e[feature]
    _add(vector, scale, support[:0], dense)
