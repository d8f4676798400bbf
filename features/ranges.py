"""The box of observations that a map covers, and how to find one from a sample."""

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import BoolArray, FloatArray
from ..common.compiled import compiled
from ..common.errors import WislstdError
from .base import checked_pair, checked_rows

HUGE = 1e30
"""Bounds this large stand for infinity, as the largest float32 does in older environments."""

TAIL = 0.001
"""The share of a sample, at each end, that may be outliers."""


class Ranges:
    """Each column's lowest and highest value. A column with low = high is ignored."""

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        self.low, self.high = checked_pair("low and high", low, high)
        if max(-self.low.min(), self.high.max()) >= HUGE:
            raise WislstdError("low and high stand for infinity. Use data_ranges on a sample.")
        if (self.low > self.high).any():
            column = np.argmax(self.low > self.high)
            raise WislstdError(f"low is above high in column {column}. Swap them.")
        self.width = len(self.low)
        self._span = np.where(self.high > self.low, self.high - self.low, np.inf)

    def scaled(self, rows: ArrayLike) -> FloatArray:
        """Rows mapped onto [0, 1], with what lies outside moved to the edge."""
        return _scaled(checked_rows(rows, self.width), self.low, self._span)

    def outside(self, rows: ArrayLike) -> BoolArray:
        """Which rows `scaled` moves."""
        array = checked_rows(rows, self.width)
        return np.asarray(((array < self.low) | (array > self.high)).any(axis=1))


def data_ranges(rows: ArrayLike) -> tuple[FloatArray, FloatArray]:
    """Each column's low and high in a sample of shape (n, width), with low < high.

    They are the sample's extremes, but reach no further beyond its central 99.8% than half of
    that part's span, so that a few outliers cannot squeeze all other rows into one tile.
    """
    array = checked_rows(rows)
    if not len(array):
        raise WislstdError("Ranges need at least one observation.")
    low, high = array.min(axis=0), array.max(axis=0)
    inner_low = np.quantile(array, TAIL, axis=0, method="higher")
    inner_high = np.quantile(array, 1 - TAIL, axis=0, method="lower")
    # A column that is nearly always the same, such as a rare flag, keeps its extremes.
    reach = np.where(inner_high > inner_low, (inner_high - inner_low) / 2, np.inf)
    low, high = np.maximum(low, inner_low - reach), np.minimum(high, inner_high + reach)
    pad = np.where(high > low, 0.0, np.maximum(np.abs(low), 1.0) / 2)
    return low - pad, high + pad


@compiled
def _scaled(rows: FloatArray, low: FloatArray, span: FloatArray) -> FloatArray:
    scaled = np.empty(rows.shape)
    for i in range(rows.shape[0]):
        for j in range(rows.shape[1]):
            scaled[i, j] = min(max((rows[i, j] - low[j]) / span[j], 0.0), 1.0)
    return scaled
