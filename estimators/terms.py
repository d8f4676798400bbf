"""The share that a block of rows has in A: Φᵀ diag(i) (diag(w) Φ − H), in factored form."""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ..common.arrays import FloatArray, IntArray
from . import kernels
from .rows import Rows
from .scan import forward_scan, scan

_PANEL_ROWS = 256
_PART_ROWS = 32_768


class Terms:
    """Rows whose table holds the scan's w, c and d and the interest i, over n features."""

    def __init__(self, rows: Rows, n_features: int) -> None:
        self.rows, self.n_features = rows, n_features
        self.n_binary = n_features - rows.dense.shape[1]

    @classmethod
    def of(cls, rows: Rows, n_features: int, *columns: FloatArray) -> "Terms":
        """The terms of transitions, given w, c, d and i."""
        table = np.stack(columns, axis=1)
        # Where w = 0, so is h. Cutting the trace there lets such rows be left out.
        table[:-1, 1] *= table[1:, 0] != 0
        table[-1, 1] = 0
        return cls(rows._replace(table=table), n_features)

    @property
    def live(self) -> IntArray:
        """The rows that contribute."""
        return np.flatnonzero(self.rows.table[:, 0])

    def split(self) -> Iterator["Terms"]:
        """Parts that add up to the whole, each short enough for its H to be formed."""
        ends = np.flatnonzero(self.rows.table[:, 1] == 0) + 1
        stops = ends[np.diff(ends // _PART_ROWS, append=-1) != 0]
        for start, stop in itertools.pairwise([0, *stops]):
            yield Terms(self.rows.take(slice(start, stop)), self.n_features)

    def combine(
        self, values: FloatArray, *, following: bool = False, out: FloatArray | None = None
    ) -> FloatArray:
        """Φᵀ values, or the same with the following states' features, added to `out`."""
        rows, out = self.rows, np.zeros(self.n_features) if out is None else out
        indices = rows.next_indices if following else rows.indices
        kernels.spread(indices, np.ascontiguousarray(values), out)
        if rows.dense.size:
            out[self.n_binary :] += values @ (rows.next_dense if following else rows.dense)
        return out

    def gram_diagonal(self) -> FloatArray:
        """Σ_k i_k w_k φ_k², the scale of each of A's rows."""
        rows, (w, _, _, interest) = self.rows, self.rows.table.T
        return Terms(rows._replace(dense=rows.dense**2), self.n_features).combine(interest * w)

    def times(self, vector: FloatArray) -> FloatArray:
        """A x, by two gathers, a scan over numbers and a scatter."""
        rows, (w, c, d, interest) = self.rows, self.rows.table.T
        values = self._values(rows.indices, rows.dense, vector)
        next_values = self._values(rows.next_indices, rows.next_dense, vector)
        return self.combine(interest * (w * values - scan(c, d * next_values)))

    def transposed_times(self, vector: FloatArray) -> FloatArray:
        """Aᵀ x."""
        rows, (w, c, d, interest) = self.rows, self.rows.table.T
        values = interest * self._values(rows.indices, rows.dense, vector)
        return self.combine(w * values) - self.combine(d * forward_scan(c, values), following=True)

    def add_to(self, matrix: FloatArray) -> None:
        """matrix += A, with a scatter for binary features and BLAS for dense ones."""
        rows, split = self.rows, self.n_binary
        if rows.indices.size:
            differences = self._differences()
            kernels.scatter(rows.indices, *differences, matrix)
            if rows.dense.size:
                backward = sparse.csr_array(differences, shape=(rows.size, split))
                matrix[split:, :split] += np.asarray(backward.T @ rows.dense[::-1]).T
        for panel, left, right in self._panels() if rows.dense.size else ():
            matrix[split:, split:] += left.T @ right
            if split:
                kernels.spread_rows(rows.indices[panel], right, matrix)

    def to_sparse(self) -> "sparse.csr_array[np.float64]":
        """A, where all features are binary."""
        indices, shape = self.rows.indices[::-1], (self.rows.size, self.n_binary)
        starts = np.arange(len(indices) + 1) * indices.shape[1]
        phi = sparse.csr_array((np.ones(indices.size), indices.ravel(), starts), shape=shape)
        return sparse.csr_array(phi.T.tocsr() @ sparse.csr_array(self._differences(), shape=shape))

    def _panels(self) -> Iterator[tuple[IntArray, FloatArray, FloatArray]]:
        """Live rows with both of their dense factors, in panels that stay in cache."""
        (_, _, phi, phi_next, table), live, width = self.rows, self.live, self.rows.layout[1]
        size = max(_PANEL_ROWS, width)
        h, buffer = np.zeros(width), np.empty((min(size, len(live)), width))
        for start in reversed(range(0, len(live), size)):
            panel = live[start : start + size]
            kernels.dense_differences(phi, phi_next, table, panel, h, buffer)
            span = phi[panel[0] : panel[-1] + 1]
            yield panel, span if len(span) == len(panel) else phi[panel], buffer[: len(panel)]

    def _differences(self) -> tuple[FloatArray, IntArray, IntArray]:
        rows = self.rows
        return kernels.sparse_differences(
            rows.indices, rows.next_indices, rows.table, self.n_binary
        )

    def _values(self, indices: IntArray, dense: FloatArray, vector: FloatArray) -> FloatArray:
        values = kernels.gather(indices, vector)
        return values + dense @ vector[self.n_binary :] if dense.size else values
