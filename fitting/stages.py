"""One WIS-LSTD(λ) fit on top of an earlier value function, and blends of several.

Fitting the TD errors δ = R + γ′ v(S′) − v(S) of a function v, in place of the rewards, gives the
true values minus v. So a stage on top of v is WIS-LSTD(λ) with a ridge that shrinks toward v.
Its importance weights multiply errors instead of whole values, which makes it far less noisy.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
from scipy.optimize import nnls

from ..common.arrays import FloatArray
from ..common.errors import SolveError
from ..estimators import WISLSTD, weighted_returns
from ..estimators.scan import scan
from ..features import FeatureMap
from .sample import Sample
from .value_function import ValueFunction

PLAIN_SAMPLE_SHARE = 0.6
"""A fit of whole values, unlike one of TD errors, needs this share of the effective sample."""
RIDGE_RAISES = (1.0, 30.0, 1000.0)
TOLERANCE = 1e-3
"""The relative residual at which a stage's solve stops: far below the error of its features."""


@dataclass(frozen=True)
class Fit:
    """A value function, with its values at every state of the sample."""

    function: ValueFunction
    values: FloatArray

    @classmethod
    def of(cls, function: ValueFunction, sample: Sample) -> "Fit":
        return cls(function, function(sample.states))

    def __add__(self, other: "Fit") -> "Fit":
        return Fit(self.function + other.function, self.values + other.values)

    def __mul__(self, factor: float) -> "Fit":
        return Fit(self.function * factor, self.values * factor)


class Stage:
    """WIS-LSTD(λ) on the TD errors of `base`, over the first `rows` of a sample."""

    def __init__(
        self,
        sample: Sample,
        rows: int,
        base: Fit,
        features: FeatureMap,
        trace_decay: float,
        interest: FloatArray,
        tolerance: float | None = TOLERANCE,
    ) -> None:
        self.sample, self.base, self.features = sample, base, features
        self.trace_decay, self.interest = trace_decay, interest
        self.estimator = WISLSTD(
            features.n_features, tolerance=tolerance if features.binary else None
        )
        errors = sample.td_errors(base.values)
        sample[:rows].feed([(self.estimator, trace_decay)], features, errors, interest)

    def correction(self, ridge: float) -> ValueFunction:
        """The solution at this ridge."""
        weights = self.estimator.solve(ridge * self.features.penalty)
        return ValueFunction(0.0, {self.features: weights})

    def fit(self, ridge: float) -> Fit:
        """The base plus its correction, at a larger ridge if this one gives no solution."""
        for factor in RIDGE_RAISES:
            with suppress(SolveError):
                return self.base + Fit.of(self.correction(factor * ridge), self.sample)
        raise SolveError("The importance weights are too uneven to fit. Explore less, or lower λ.")

    def occupancy(self, ridge: float) -> FloatArray:
        """ω_k = i_k φ_k·A⁻ᵀφ̄₀: how far the start value moves with row k's weighted residual."""
        starts = self.features(self.sample.observation[self.sample.start])
        assert not isinstance(starts, np.ndarray)
        mean = np.bincount(starts.indices.ravel(), minlength=self.features.n_features) / len(starts)
        weights = self.estimator.solve_transposed(mean, ridge)
        return self.interest * ValueFunction(0.0, {self.features: weights})(self.sample.observation)


def traced_errors(sample: Sample, values: FloatArray) -> FloatArray:
    """Each row's sum of TD errors for as long as the behavior acts as the target would.

    This is the Retrace return (Munos et al., 2016) minus v(S), given the row's own action.
    """
    follows = np.append(np.minimum(sample.rho[1:], 1), 0.0) * ~sample.last
    return scan(sample.gamma_next * follows, sample.td_errors(values))


def weighted_residuals(sample: Sample, values: FloatArray, trace_decay: float) -> FloatArray:
    """What each row adds to b in a stage on top of these values."""
    columns = sample.rho, sample.gamma_next, trace_decay, sample.last
    return weighted_returns(*columns, sample.td_errors(values), np.zeros(len(sample)))[1]


def blend_shares(errors: Sequence[FloatArray]) -> FloatArray:
    """The shares, 0 or more and summing to 1, whose mix of these errors is smallest."""
    matrix = np.stack(errors, axis=1)
    matrix /= np.linalg.norm(matrix, axis=0).min() or 1.0
    # min ‖Ex‖² + (1 − Σx)² is a multiple of the minimiser on the simplex.
    shares = nnls(np.vstack([matrix, np.ones(len(errors))]), np.append(0 * errors[0], 1.0))[0]
    return np.asarray(shares / shares.sum())


def blend(fits: Sequence[Fit], shares: FloatArray) -> Fit:
    """The weighted mean of fits."""
    return reduce(
        add, [fit * float(share) for fit, share in zip(fits, shares, strict=True) if share]
    )
