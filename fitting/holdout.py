"""Cross-fitting: what is fitted to one half of a sample is scored on the other.

Fitting the TD errors δ = R + γ′ v(S′) − v(S) of a function v, in place of the rewards, gives the
true values minus v. So a *stage* on top of v is WIS-LSTD(λ) with a ridge that shrinks toward v.
Its importance weights multiply errors instead of whole values, which makes it far less noisy.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from ..common.arrays import Array, FloatArray
from ..common.errors import SolveError
from ..common.seeds import generator
from ..estimators import WISLSTD
from ..features import FeatureMap
from .sample import Sample
from .value_function import ValueFunction, side_by_side

MAX_PIECE, PIECES = 1000, 60
"""An episode is cut into pieces if it has more rows, or more than one in so many of all rows."""
SHORT_SHARE, LONG_SHARE, EMPHASIS_SHARE = 0.6, 0.03, 0.7
"""The shares of the effective sample size that a short λ, a long λ and the emphasis leave."""
FINITE = 0.95
ROUGH = 1e-3
"""The relative residual at which an iterative solve stops: far below the error of its features."""


def shuffled(sample: Sample, seed: int) -> Sample:
    """The episodes in an order that their order in the data has no part in, and in two folds."""
    firsts = np.flatnonzero(np.append(True, sample.last[:-1]))
    within = np.arange(len(sample)) - firsts[sample.episode]
    rng = generator(seed, "order")
    mixed = np.einsum("ij,j->i", sample.observation, rng.normal(size=sample.width))
    key = np.sin(sample.reward + within) + np.sin(mixed + within)
    if sample.action is not None:
        key += np.cos(sample.action.reshape(len(sample), -1).sum(axis=1) + within)
    key += sample.terminated * np.pi
    by_content = np.argsort(np.argsort(np.add.reduceat(key, firsts), kind="stable"))
    order = np.argsort(by_content[sample.episode], kind="stable")
    longest = int(np.clip(len(sample) / PIECES, 50, MAX_PIECE))
    last = (sample.last | ((within + 1) % longest == 0))[order]
    last[np.flatnonzero(np.diff(sample.episode[order], append=-1))] = True
    piece = np.append(0, np.cumsum(last[:-1]))
    place = rng.permutation(piece[-1] + 1)[piece]
    again = np.argsort(place, kind="stable")
    fold = (place[again] > piece[-1] // 2).astype(np.int8)
    return replace(sample.cut(order[last])[order[again]], fold=fold, cluster=place[again])


def stage(
    rows: Sample,
    errors: FloatArray,
    features: FeatureMap,
    trace_decay: float,
    ridge: float,
    interest: FloatArray | None = None,
) -> ValueFunction:
    """What WIS-LSTD(λ) adds to a function with these TD errors: nothing, if it has no solution."""
    rough = ROUGH if features.binary and features.n_features > 1024 and ridge >= 1 else None
    estimator = WISLSTD(features.n_features, ridge * features.penalty, tolerance=rough)
    rows.feed([(estimator, trace_decay)], features, errors, interest)
    with suppress(SolveError):
        return ValueFunction(0.0, {features: np.array(estimator.weights)})
    return ValueFunction()


@dataclass(frozen=True)
class CrossFitted:
    """Function k was fitted outside fold k. One function stands for both."""

    functions: Sequence[Callable[[Array], FloatArray]]

    def __call__(self, states: Array) -> FloatArray:
        return np.asarray(np.mean([function(states) for function in self.functions], axis=0))

    def held_out(self, states: Array, fold: Array) -> FloatArray:
        """Each state's value under the function that never saw its fold."""
        if len(self.functions) == 1:
            return self.functions[0](states)
        values = np.empty(len(states))
        for k, function in enumerate(self.functions):
            values[fold == k] = function(states[fold == k])
        return values

    def residuals(self, rows: Sample, rng: np.random.Generator) -> FloatArray:
        """The held-out TD errors."""
        return rows.td_errors(self.held_out(rows.states, rows.at_states(rows.folds)))


@dataclass(frozen=True)
class Fit:
    """Two cross-fitted functions, each with its values at every state of the sample."""

    functions: tuple[ValueFunction, ...]
    values: FloatArray

    @classmethod
    def of(cls, functions: Sequence[ValueFunction], sample: Sample) -> "Fit":
        return cls(tuple(functions), side_by_side(functions, sample.states))

    def __add__(self, other: "Fit") -> "Fit":
        return Fit(tuple(map(add, self.functions, other.functions)), self.values + other.values)

    def __mul__(self, factor: float) -> "Fit":
        return Fit(tuple(one * factor for one in self.functions), self.values * factor)


class Trial(NamedTuple):
    """One candidate of the automatic fit."""

    name: str
    held_out_error: float
    """The root mean square of its multi-step TD errors, on rows that it was not fitted to."""
    start_value: float
    share: float
    """In the blend."""


class Holdout:
    """A shuffled sample, with the λ and the state weighting that its ratios afford."""

    def __init__(self, sample: Sample, trace_decay: float | None, emphasis: float | None) -> None:
        self.sample, self.given, self.starts = sample, (trace_decay, emphasis), sample.start
        exact = not sample.by_kernel
        self.short, self.long = (
            sample.largest_trace_decay(share) * exact if trace_decay is None else trace_decay
            for share in (SHORT_SHARE, LONG_SHARE)
        )
        self.emphasis = (
            sample.largest_emphasis(EMPHASIS_SHARE) * exact if emphasis is None else emphasis
        )
        # Past this λ, weights have no finite variance, however tame the ones in the sample look.
        growth = float(
            np.mean((sample.rho * sample.gamma_next) ** 2) / (sample.rho.mean() or 1) ** 2
        )
        tame = round((FINITE / max(growth, FINITE)) ** 0.5, 2)
        self.decays = (
            [0.0, min(self.short, tame), min(self.long, tame)]
            if trace_decay is None
            else [trace_decay]
        )
        """The values of λ among which a correction chooses."""

    @cached_property
    def interest(self) -> FloatArray:
        """With a mean of 1, so that ridges count in rows."""
        interest = self.sample.interest(self.emphasis)
        return np.asarray(interest / interest.mean())

    def on(self, timed: Sample) -> "Holdout":
        """The same rows, on a clock."""
        data = copy.copy(self)
        data.sample = timed
        return data

    def size_of(self, errors: FloatArray) -> float:
        """The root mean square, weighted by the ratios."""
        return float(np.sqrt(np.average(errors**2, weights=self.sample.rho)))

    def constant(self, value: float) -> Fit:
        return Fit.of([ValueFunction(value)] * 2, self.sample)

    def stage(self, base: Fit, features: FeatureMap, trace_decay: float, ridge: float) -> Fit:
        """A stage on each of the two functions."""
        sample, added = self.sample, []
        for values, rows in zip(base.values, reversed(sample.halves), strict=True):
            errors, interest = sample.td_errors(values)[rows], self.interest[rows]
            added.append(stage(sample[rows], errors, features, trace_decay, ridge, interest))
        return base + Fit.of(added, sample)

    def held_out_values(self, fit: Fit) -> FloatArray:
        """At each state, the value of the function that never saw it."""
        return np.asarray(np.where(self.sample.at_states(self.sample.folds), *fit.values[::-1]))

    def held_out(self, fit: Fit) -> tuple[FloatArray, FloatArray]:
        """Each row's held-out value, and the multi-step TD error from there."""
        values = self.held_out_values(fit)
        return values[: len(self.sample)], self.sample.traced(self.sample.td_errors(values))

    def blend(self, fits: Mapping[str, Fit]) -> tuple[Fit, list[Trial]]:
        """The mix that best predicts held-out returns.

        All are held to the same returns, which bootstrap from the mix itself. Their own TD errors
        would favor flat functions wherever next states are noisy.
        """
        sample, weights = self.sample, np.sqrt(self.sample.rho / self.sample.rho.sum())
        values, errors = map(np.array, zip(*map(self.held_out, fits.values()), strict=True))
        shares = _best_shares(errors * weights)
        for _ in range(6):
            shares = _best_shares((shares @ (values + errors) - values) * weights)
        facts = (
            np.linalg.norm(errors * weights, axis=1),
            values[:, sample.start].mean(axis=1),
            shares,
        )
        trials = [Trial(name, *map(float, row)) for name, *row in zip(fits, *facts, strict=True)]
        parts = [fits[trial.name] * trial.share for trial in trials if trial.share]
        return reduce(add, parts), trials

    def spread(self, fit: Fit) -> float:
        """The standard deviation of the values, as far as held-out returns bear it out."""
        values, errors = self.held_out(fit)
        centered = values - np.average(values, weights=self.sample.rho)
        variance = np.average(centered * (centered + errors), weights=self.sample.rho)
        return float(
            np.sqrt(np.clip(variance, 0, np.average(centered**2, weights=self.sample.rho)))
        )


def _best_shares(errors: FloatArray) -> FloatArray:
    """The shares, 0 or more and summing to 1, whose mix of these rows is smallest."""
    matrix = np.asarray(np.linalg.qr(errors.T, mode="r"))
    matrix /= np.linalg.norm(matrix, axis=0).min() or 1.0
    # min ‖Ex‖² + (1 − Σx)² is a multiple of the minimiser on the simplex.
    wanted = np.append(np.zeros(len(matrix)), 1.0)
    shares = nnls(np.vstack([matrix, np.ones(len(errors))]), wanted, maxiter=1000)[0]
    shares[shares < 0.01 * shares.sum()] = 0
    return np.asarray(shares / shares.sum())
