"""The Fourier basis (Konidaris, Osentoski and Thomas, 2011)."""

import heapq
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import BoolArray, FloatArray, IntArray
from ..common.compiled import compiled
from .base import checked_count, first_only, require_batch, require_dense
from .ranges import Ranges

DEFAULT_FEATURES = 256


class FourierBasis:
    """φ_c(x) = cos(π c·x) for vectors c of whole numbers, with x scaled onto [0, 1].

    Terms come in order of Σc, and then of how many columns they couple. The first is constant.

    Args:
        low: Each column's lowest value.
        high: Each column's highest value.
        order: The largest entry of c. Alone, it gives all (order + 1)^width terms.
        coupling: The most non-zero entries that c may have.
        max_features: Keep only this many terms. It is 256 if `order` is not given either.

    Attributes:
        frequencies: c, shape (n_features, width).
        penalty: 1 + ‖c‖², so that a ridge prefers smooth values.
    """

    binary = False

    def __init__(
        self,
        low: ArrayLike,
        high: ArrayLike,
        order: int | None = None,
        coupling: int | None = None,
        max_features: int | None = None,
    ) -> None:
        self.ranges = Ranges(low, high)
        self.width = width = self.ranges.width
        if order is None and max_features is None:
            max_features = DEFAULT_FEATURES
        limit = None if max_features is None else checked_count("max_features", max_features)
        order = checked_count("order", limit if order is None else order, least=0)
        coupling = width if coupling is None else min(checked_count("coupling", coupling), width)

        allowed = sum(math.comb(width, k) * order**k for k in range(coupling + 1))
        self.n_features: int = min(allowed, limit or allowed)
        require_dense(self.n_features, "Lower the order, or set coupling or max_features.")
        self.frequencies, self._parents, self._columns = _lowest_terms(
            width, order, coupling, self.n_features
        )
        self.order = int(self.frequencies.max())
        self.coupling = coupling
        self.unit = first_only(self.n_features)
        self.penalty: FloatArray = 1.0 + (self.frequencies**2).sum(axis=1)

    def __call__(self, rows: ArrayLike, /) -> FloatArray:
        """Shape (n, n_features)."""
        scaled = self.ranges.scaled(rows)
        require_batch(len(scaled), self.n_features)
        features = np.empty((len(scaled), self.n_features))  # NumPy's allocator uses huge pages.
        _cosines(scaled, self._parents, self._columns, features)
        return features

    def clipped(self, rows: ArrayLike, /) -> BoolArray:
        return self.ranges.outside(rows)

    def config(self) -> dict[str, Any]:
        return {
            "kind": "fourier",
            "low": self.ranges.low.tolist(),
            "high": self.ranges.high.tolist(),
            "order": self.order,
            "coupling": self.coupling,
            "max_features": self.n_features,
        }

    def __str__(self) -> str:
        return f"Fourier ({self.n_features:,} terms, up to order {self.order})"


def _lowest_terms(
    width: int, order: int, coupling: int, count: int
) -> tuple[IntArray, IntArray, IntArray]:
    """The first `count` vectors c, each with its parent and the column in which it is 1 higher.

    The vectors form a tree, in which a child raises its parent's last non-zero entry or a later
    one. A best-first walk visits only the terms that it keeps, and their children.
    """
    frequencies = np.zeros((count, width), np.int64)
    parents, columns = np.zeros((2, count), np.uint32)
    queue = [(0, 0, 0, 0)]
    for term in range(count):
        degree, coupled, parent, column = heapq.heappop(queue)
        parents[term], columns[term] = parent, column
        frequencies[term] = frequencies[parent]
        frequencies[term, column] += term > 0
        for later, entry in enumerate(frequencies[term, column:].tolist(), column):
            if entry < order and coupled + (entry == 0) <= coupling:
                heapq.heappush(queue, (degree + 1, coupled + (entry == 0), term, later))
    return frequencies, parents, columns


@compiled
def _cosines(scaled: FloatArray, parents: IntArray, columns: IntArray, out: FloatArray) -> None:
    """exp(iπ c·x) is its parent's times exp(iπ x_j): a product per term instead of a cosine."""
    turns = np.empty(scaled.shape[1], np.complex128)
    waves = np.ones(len(parents), np.complex128)
    for i in range(len(scaled)):
        for j in range(len(turns)):
            turns[j] = complex(math.cos(math.pi * scaled[i, j]), math.sin(math.pi * scaled[i, j]))
        out[i, 0] = 1.0
        for term in range(1, len(parents)):
            waves[term] = wave = waves[parents[term]] * turns[columns[term]]
            out[i, term] = wave.real
