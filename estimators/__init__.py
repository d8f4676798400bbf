"""Arrays in, weights out: WIS-LSTD(λ), the paper's other estimators, and baselines."""

from .base import Estimator
from .lstd import OISLSTD, WISLSTD
from .scan import effective_sample_size, emphasis, importance_weights, weighted_returns

__all__ = [
    "OISLSTD",
    "WISLSTD",
    "Estimator",
    "effective_sample_size",
    "emphasis",
    "importance_weights",
    "weighted_returns",
]
