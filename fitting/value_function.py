"""A value function: a constant, plus linear functions of one or more feature maps."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..common.arrays import Array, FloatArray
from ..common.errors import WislstdError
from ..features import FeatureMap, features_from_config
from .sample import CHUNK_ROWS

CACHED_NUMBERS = 50_000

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
        values = np.full(len(rows), self.constant)
        for features, weights in self.terms.items():
            values += linear_values(features, weights, rows)
        return values.clip(*self.limits)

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


def linear_values(features: FeatureMap, weights: FloatArray, rows: Array) -> FloatArray:
    """Φθ in chunks, so that memory does not grow with rows × features. θ is (n,) or (n, K)."""
    size = min(CHUNK_ROWS, CACHED_NUMBERS // rows.shape[1] + 256)
    firsts = range(0, max(len(rows), 1), size)
    return np.concatenate([features(rows[i : i + size]) @ weights for i in firsts])
