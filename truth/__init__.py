"""Monte Carlo and exact ground truth, and value error against it."""

from .exact import exact_values
from .measure import is_slow, measure_truth
from .result import Truth

__all__ = ["Truth", "exact_values", "is_slow", "measure_truth"]
