"""A and b as arrays: memory n², however many rows come, and a direct solve."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from ..common.arrays import FloatArray
from ..common.memory import require_memory
from .direct import DirectSolver
from .rows import Rows
from .scan import forward_scan, scan
from .sums import Sums, cuts
from .terms import Terms

BLOCK_ROWS = 4096
_COPIES = 4  # A, its copy with the unfinished episode, the part in use, and the LU factors.
_TINY = 1e-60
"""A trace this faded is dropped. Later ratios would have to multiply it by 10⁴⁴ for it to show."""


def require_dense(n_features: int) -> None:
    """Refuse a matrix that would exhaust memory."""
    require_memory(
        _COPIES * 8 * n_features**2,
        f"Solving with a dense A of {n_features:,} features",
        "Use fewer features, or sparse ones such as tiles.",
    )


class DenseSums(Sums):
    """Rows k < t whose trace is still open are added as if w_t, y_t and h_t were 0.

    With P_k = i_k c_k ⋯ c_{t−1} and G_k = R_{k+1} + … + R_t, the *carry* z = Σ P_k φ_k,
    u = Σ P_k G_k φ_k and M = Σ P_k φ_k φ_kᵀ supplies the rest once the next block is known:
    A += w_t M − z h_tᵀ and b += w_t u + y_t z.
    """

    storage = "dense"
    max_held = BLOCK_ROWS

    def __init__(self, n_features: int, weighted: bool) -> None:
        require_dense(n_features)
        super().__init__(n_features, weighted)
        self.matrix = np.zeros((n_features, n_features))
        self.carry: list[FloatArray] | None = None

    def add(self, rows: Rows) -> None:
        # Dense features go through in panels, so only binary ones need blocks to bound memory.
        ends, start, most = cuts(rows), 0, BLOCK_ROWS if rows.indices.size else rows.size
        while start < rows.size:
            reachable = ends[(start < ends) & (ends <= start + most)]
            stop = reachable[-1] if len(reachable) else min(start + most, rows.size)
            self._add_block(rows.take(slice(start, stop)))
            start = stop

    def merge(self, other: Self) -> None:
        super().merge(other)
        self.matrix += other.matrix

    def times(self, vector: FloatArray) -> FloatArray:
        return self.matrix @ vector

    def solver(self) -> DirectSolver:
        used = np.flatnonzero(self.matrix.any(axis=0) | self.matrix.any(axis=1))
        whole = len(used) == self.n_features
        return DirectSolver(used, self.matrix if whole else self.matrix[np.ix_(used, used)])

    def state(self) -> dict[str, Any]:
        return super().state() | {"matrix": self.matrix, "carry": self.carry}

    def restore(self, state: Mapping[str, Any]) -> None:
        n = self.n_features
        super().restore(state)
        self.matrix = np.array(state["matrix"], float, order="C").reshape(n, n)
        if state["carry"]:
            parts = zip(state["carry"], [(n,), (n,), (n, n)], strict=True)
            self.carry = [np.array(part, float).reshape(shape) for part, shape in parts]

    def _add_block(self, rows: Rows) -> None:
        terms, trace, returns = self._scan(rows)
        terms.add_to(self.matrix)
        if self.carry is not None:
            z, u, m = self.carry
            weight, _, bootstrap, _ = terms.rows.table.T
            reach = forward_scan(trace, np.eye(1, rows.size)[0])
            self.matrix -= np.outer(z, terms.combine(reach * bootstrap, following=True))
            self.vector += returns[0] * z
            if self.weighted:
                self.matrix += weight[0] * m
                self.vector += weight[0] * u
        self.carry = self._next_carry(rows, trace) if trace[-1] else None

    def _next_carry(self, rows: Rows, trace: FloatArray) -> list[FloatArray]:
        n, zeros = self.n_features, np.zeros(rows.size)
        reward, *_, interest = rows.table.T
        products = scan(trace, np.append(zeros[1:], trace[-1]))
        products[products < _TINY] = 0
        gains = np.cumsum(reward[::-1])[::-1]
        z, u, m = self.carry or (np.zeros(n), np.zeros(n), np.zeros((n, n)))
        z, u, m = products[0] * z, products[0] * (u + gains[0] * z), products[0] * m
        terms = Terms.of(rows, n, products, zeros, zeros, interest)
        if self.weighted:
            terms.add_to(m)
        products *= interest
        return [z + terms.combine(products), u + terms.combine(products * gains), m]
