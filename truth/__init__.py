"""Monte Carlo and exact ground truth, and value error against it."""

from .episode_return import ReturnTruth, measure_return
from .exact import exact_values
from .measure import is_slow, measure_truth
from .result import Truth
from .rollouts import EndlessError

__all__ = [
    "EndlessError",
    "ReturnTruth",
    "Truth",
    "exact_values",
    "is_slow",
    "measure_return",
    "measure_truth",
]
