"""The sampling error of an estimate, from each episode's part in it."""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

from ..common.arrays import FloatArray
from ..fitting.correction import Correction

STRETCH = 1.15
"""Scores take fitted features as given, and understate the error by about this much."""


class Noise(NamedTuple):
    """A standard error, with what says how far it can be trusted."""

    error: float
    freedom: float
    """Satterthwaite's degrees of freedom: few, where a few episodes carry the variance."""
    skew: float
    """Of the estimate's own distribution, from −1 to 1."""

    @classmethod
    def of(cls, correction: Correction) -> Self:
        """Over all rows."""
        scores, unit = correction.scores / correction.unit, correction.unit
        count, total, *sums = correction.later_powers + [np.sum(scores**k) for k in range(5)]
        squares, cubes, fourths = sums[0] - total**2 / count, *sums[1:]
        share = correction.sample_rows / correction.rows
        own = (1 if correction.tabular else STRETCH) * unit * math.sqrt(max(squares, 0)) * share
        # More real rows do not make up for the luck of the rollouts.
        error = math.hypot(own, correction.offset_error * math.sqrt(1 - share**2))
        if not own:
            return cls(error, max(count - 1, 1), 0.0)
        excess = max(fourths / squares**2 - 1 / count, 1e-300) * (own / error) ** 4
        freedom = max(min(2 / max(excess, 1e-12), count - 1), 1)
        return cls(error, freedom, float(np.clip(cubes / squares**1.5, -1, 1)) * (own / error) ** 3)

    def margins(self, level: float) -> tuple[float, float]:
        """Below and above. The side of the long tail is longer, since samples under-show it."""
        quantile = float(stdtrit(self.freedom, (1 + level) / 2))
        lean = self.skew * (2 * float(stdtrit(1e9, (1 + level) / 2)) ** 2 + 1) / 6  # Hall (1992)
        return self.error * (quantile + max(-lean, 0)), self.error * (quantile + max(lean, 0))

    def minus(self, other: Self, scores: tuple[FloatArray, FloatArray]) -> Self:
        """That of a difference, given both estimates' scores on the same episodes."""
        one, two = (side / (np.linalg.norm(side) or 1.0) for side in scores)
        shared = 2 * self.error * other.error * float(one @ two if len(one) == len(two) else 0)
        error = math.sqrt(max(self.error**2 + other.error**2 - shared, 0))
        return type(self)(error, min(self.freedom, other.freedom), 0.0)
