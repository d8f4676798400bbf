"""Even bins of a column, and how much of some values they explain."""

import numpy as np

from .arrays import Array, FloatArray, IntArray


def binned(column: Array, most: int) -> tuple[IntArray, FloatArray]:
    """Each row's bin, and the edges. There are no more bins than distinct numbers."""
    edges = np.histogram_bin_edges(column, min(most, len(np.unique(column))))
    return np.digitize(column, edges[1:-1]), edges


def explained(column: Array, values: FloatArray, most: int) -> float:
    """The sum of squares that the means of the column's bins account for."""
    bins = binned(column, most)[0]
    sums = np.bincount(bins, values - values.mean())
    return float(np.sum(sums**2 / np.maximum(np.bincount(bins), 1)))
