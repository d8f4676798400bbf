"""A value function: a constant, plus linear functions of one or more feature maps."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..common.arrays import Array, Features, FloatArray
from ..common.errors import WislstdError
from ..features import FeatureMap, features_from_config
from .sample import cached_rows

Values = Callable[[Array], FloatArray]
"""Any function from a batch of states to their values."""


@dataclass(frozen=True)
class ValueFunction:
    """v(s) = constant + Σ φ(s)·θ over `terms`, which holds each map's θ."""

    constant: float = 0.0
    terms: Mapping[FeatureMap, FloatArray] = field(default_factory=dict)
    limits: tuple[float, float] = (-np.inf, np.inf)
    """Values are clipped to these. Sums and multiples have none."""

    def __call__(self, rows: Array) -> FloatArray:
        return np.asarray(side_by_side([self], rows)[0])

    def __add__(self, other: "ValueFunction") -> "ValueFunction":
        terms = dict(self.terms)
        for features, weights in other.terms.items():
            terms[features] = terms.get(features, 0.0) + weights
        return ValueFunction(self.constant + other.constant, terms)

    def __mul__(self, factor: float) -> "ValueFunction":
        terms = {features: factor * weights for features, weights in self.terms.items()}
        return ValueFunction(factor * self.constant, terms)

    def config(self) -> dict[str, Any]:
        """JSON values and arrays from which `from_config` rebuilds the function."""
        terms = [{"features": f.config(), "weights": theta} for f, theta in self.terms.items()]
        return {"constant": self.constant, "terms": terms, "limits": self.limits}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "ValueFunction":
        """The inverse of `config`."""
        terms = {features_from_config(t["features"]): t["weights"] for t in config["terms"]}
        if any(np.shape(weights) != (f.n_features,) for f, weights in terms.items()):
            raise WislstdError("The saved weights do not fit the saved features.")
        return cls(float(config["constant"]), terms, tuple(config.get("limits", cls.limits)))


def side_by_side(functions: Sequence[ValueFunction], rows: Array) -> FloatArray:
    """Each function's values, shape (functions, rows). A map that they share is computed once."""
    values = np.repeat([[one.constant] for one in functions], len(rows), axis=1).astype(float)
    for features in dict.fromkeys(features for one in functions for features in one.terms):
        users = [k for k, one in enumerate(functions) if features in one.terms]
        weights = [functions[k].terms[features] for k in users]
        values[users] += np.hstack([[phi @ w for w in weights] for phi in mapped(features, rows)])
    return np.array([own.clip(*one.limits) for own, one in zip(values, functions, strict=True)])


def linear_values(features: FeatureMap, weights: FloatArray, rows: Array) -> FloatArray:
    """Φθ in chunks, so that memory does not grow with rows × features. θ is (n,) or (n, K)."""
    return np.concatenate([phi @ weights for phi in mapped(features, rows)])


def mapped(features: FeatureMap, rows: Array) -> Iterator[Features]:
    """φ of one chunk after another."""
    size = cached_rows(rows.shape[1])
    return (features(rows[first : first + size]) for first in range(0, max(len(rows), 1), size))
