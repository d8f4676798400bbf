"""How much a row tells about a later one, from counts. A step tells much, and a reset nothing."""

from functools import cache

import numpy as np

from ...common.arrays import Array, FloatArray, IntArray
from ...common.seeds import generator

BINS = 16
MOST_COLUMNS = 32
VISITS = 4
"""Observations that are seen this often, on average, are counted as states of a table."""


def keys(rows: Array) -> Array:
    """A hash of each row, which does not depend on the type of its numbers."""
    bits = np.add(rows, 0.0, dtype=np.float64, order="C").view(np.uint64)
    hashes: Array = (bits ^ (bits >> np.uint64(32))) @ _multipliers(rows.shape[1])
    return hashes


@cache
def _multipliers(width: int) -> Array:
    return generator(0, "row keys").integers(2**63, size=width, dtype=np.uint64) | np.uint64(1)


class Cells:
    """Observations as labels: one for each state if states recur, or else each column's bin.

    Attributes:
        tabular: Whether states recur.
    """

    def __init__(self, rows: Array, *, by_column: bool = False) -> None:
        self._states = np.unique(keys(rows))
        labelled = rows.dtype.kind != "f" and rows.shape[1] == 1
        self.tabular = not by_column and (labelled or VISITS * len(self._states) <= len(rows))
        self._columns = np.flatnonzero(np.ptp(rows, axis=0))[:MOST_COLUMNS]
        if not self.tabular:
            self._edges = np.quantile(rows[:, self._columns], np.arange(1, BINS) / BINS, axis=0).T

    def __call__(self, rows: Array) -> IntArray:
        """Shape (columns, n). All the states that were not seen share one label."""
        if self.tabular or not len(self._columns):
            hashes = keys(rows)
            labels = np.searchsorted(self._states, hashes)
            return np.where(np.isin(hashes, self._states), labels, len(self._states))[None]
        pairs = zip(self._edges, rows[:, self._columns].T, strict=True)
        # A value that many rows share is an edge, and so gets a bin of its own.
        return np.array([e.searchsorted(x) + e.searchsorted(x, "right") for e, x in pairs])


def with_actions(labels: IntArray, actions: Array) -> IntArray:
    """Labels that also tell the action, or in which half of its range a continuous one is."""
    first = actions.reshape(len(actions), -1)[:, 0]
    coarse = first > first.mean() if first.dtype.kind == "f" else first
    chosen = np.unique(coarse, return_inverse=True)[1]
    paired: IntArray = labels * (chosen.max() + 1) + chosen
    return paired


def occurrences(values: Array, among: Array) -> IntArray:
    """How often each value is among the others."""
    if (size := max(values.max(initial=0), among.max(initial=0))) < 100_000:  # Labels, not hashes.
        counts: IntArray = np.bincount(among.astype(int), minlength=int(size) + 1)[values]
        return counts
    ordered = np.sort(among)
    return ordered.searchsorted(values, "right") - ordered.searchsorted(values)


def support(before: IntArray, after: IntArray, rows: Array, known: Array) -> FloatArray:
    """log p(after | before) − log p(after) on `rows`, for each column: shape (columns, rows).

    The first is counted on the `known` rows. The second is counted on the other `rows`, as if they
    were resets. It is also what the first falls back on (Witten and Bell), so a label that the
    known rows lack gives 0.
    """
    scores = []
    for left, right in zip(before, after, strict=True):
        size = int(right.max()) + 1
        pair = left * size + right
        anywhere = (occurrences(right[rows], right[known]) + 1) / (len(known) + size)
        reset = (occurrences(right[rows], right[rows]) - 1 + anywhere) / len(rows)
        outcomes = np.maximum(occurrences(left[rows], np.unique(pair[known]) // size), 1)
        seen, tries = occurrences(pair[rows], pair[known]), occurrences(left[rows], left[known])
        scores.append(np.log((seen / reset + outcomes) / (tries + outcomes)))
    return np.array(scores)


def information(before: IntArray, after: IntArray) -> FloatArray:
    """The nats that `before` tells about `after`, for each column, measured on held-out rows."""
    held: Array = generator(0, "held-out rows").random(len(before.T)) < 0.5
    if held.all() or not held.any():
        return np.zeros(len(before))
    nats: FloatArray = support(before, after, np.flatnonzero(held), np.flatnonzero(~held)).mean(
        axis=1
    )
    return np.maximum(nats, 0)
