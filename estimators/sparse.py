"""A for many binary features: recent rows kept as they are, and older ones summed sparsely."""

import copy
import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from ..common.arrays import FloatArray
from ..common.memory import require_memory
from .iterative import IterativeSolver
from .rows import Rows, restored_rows, saved_rows
from .solver import Solver
from .sums import MAX_DIRECT, Sums
from .terms import Terms

ROWS_PER_FEATURE = 50
"""Kept rows are summed once they are this many for each feature in use. Until then they are
smaller than their sum, and quicker to multiply by."""
_COPIES = 3  # What is stored, and the solver's joined and renumbered copies.


class SparseSums(Sums):
    """A = `formed` + the terms of `blocks`, which the solver applies without forming them."""

    storage = "sparse"
    max_held = math.inf
    tolerance: float | None = None
    """If set, rows are never summed, and solves stop at this relative residual."""

    def __init__(self, n_features: int, weighted: bool) -> None:
        super().__init__(n_features, weighted)
        self.blocks: list[Rows] = []
        self.formed: csr_array[np.float64] | None = None
        self._seen = np.zeros(n_features, bool)
        self._rows = self._bytes = 0

    def add(self, rows: Rows) -> None:
        terms = self._scan(rows)[0]
        self._keep(terms.rows.take(terms.live))
        self._compact()

    def merge(self, other: Self) -> None:
        super().merge(other)
        for block in list(other.blocks):
            self._keep(block)
        if other.formed is not None:
            self._form(other.formed)
        self._seen |= other._seen
        self._compact()

    def times(self, vector: FloatArray) -> FloatArray:
        product = self._terms().times(vector)
        return product if self.formed is None else product + self.formed @ vector

    def solver(self) -> Solver:
        rows, used = self._terms().rows, np.flatnonzero(self._seen)
        number = np.zeros(self.n_features, np.uint32)
        number[used] = np.arange(len(used))
        rows = rows._replace(indices=number[rows.indices], next_indices=number[rows.next_indices])
        terms = Terms(rows, len(used))
        formed = csr_array((len(used),) * 2) if self.formed is None else self.formed[used][:, used]
        solver = IterativeSolver(used, terms, formed, self.tolerance)
        return solver if self.tolerance or len(used) > MAX_DIRECT else solver.direct()

    def state(self) -> dict[str, Any]:
        formed = self.formed
        return super().state() | {
            "seen": self._seen,
            "rows": saved_rows(self.blocks),
            "formed": None if formed is None else [formed.data, formed.indices, formed.indptr],
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        n = self.n_features
        super().restore(state)
        self._seen = np.array(state["seen"], bool).reshape(n)
        for block in restored_rows(state["rows"], n, columns=4):
            self._keep(block)
        if state["formed"]:
            self.formed = csr_array(tuple(state["formed"]), shape=(n, n), copy=True)
            self.formed.check_format()

    def copy(self) -> Self:
        twin = copy.copy(self)  # Blocks and `formed` never change in place, so they are shared.
        twin.vector, twin._seen = self.vector.copy(), self._seen.copy()
        twin.blocks = list(self.blocks)
        return twin

    def _terms(self) -> Terms:
        return Terms(Rows.join(self.blocks or [Rows.none()]), self.n_features)

    def _keep(self, block: Rows) -> None:
        indices, next_indices = (side.astype(np.uint32, copy=False) for side in block[:2])
        self._seen[indices] = self._seen[next_indices] = True
        self._seen[self.n_features - block.layout[1] :] = True
        self.blocks.append(block := block._replace(indices=indices, next_indices=next_indices))
        self._rows += block.size
        self._bytes += sum(field.nbytes for field in block)

    def _form(self, part: "csr_array[np.float64]") -> None:
        self.formed = part if self.formed is None else self.formed + part

    def _compact(self) -> None:
        binary = self.blocks and not self.blocks[0].layout[1]  # Dense features would fill A in.
        crowded = self._rows > ROWS_PER_FEATURE * np.count_nonzero(self._seen)
        if binary and crowded and not self.tolerance:
            for part in self._terms().split():
                self._form(part.to_sparse())
            self.blocks, self._rows, self._bytes = [], 0, 0
        require_memory(
            _COPIES * (self._bytes + (0 if self.formed is None else 12 * self.formed.nnz)),
            "Solving with a sparse A on these steps",
            "Use fewer features or steps.",
        )
