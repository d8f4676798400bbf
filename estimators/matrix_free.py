"""A as the rows that make it up: memory by the row, whatever n is, and an iterative solve."""

import copy
import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from ..common.arrays import FloatArray
from ..common.memory import require_memory
from .rows import Rows
from .solvers import IterativeSolver
from .sums import Sums
from .terms import Terms

_COPIES = 3  # The rows, and the solver's joined and renumbered copies.


class MatrixFreeSums(Sums):
    """Keeps the features and the scan's coefficients of every row that has weight."""

    storage = "matrix-free"
    max_held = math.inf

    def __init__(self, n_features: int, weighted: bool) -> None:
        super().__init__(n_features, weighted)
        self.blocks: list[Rows] = []
        self._bytes = 0

    def add(self, rows: Rows) -> None:
        terms = self._scan(rows)[0]
        self._keep(terms.rows.take(terms.live))

    def merge(self, other: "MatrixFreeSums") -> None:
        for block in list(other.blocks):
            self._keep(block)
        self.vector += other.vector

    def times(self, vector: FloatArray) -> FloatArray:
        products = (Terms(block, self.n_features).times(vector) for block in self.blocks)
        return sum(products, np.zeros(self.n_features))

    def solver(self) -> IterativeSolver:
        return IterativeSolver(Terms(Rows.join(self.blocks), self.n_features))

    def state(self) -> dict[str, Any]:
        return {"vector": self.vector, "rows": self.blocks and list(Rows.join(self.blocks))}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.vector = np.array(state["vector"], float).reshape(self.n_features)
        if state["rows"]:
            self._keep(Rows(*state["rows"]))

    def copy(self) -> Self:
        twin = copy.copy(self)  # Blocks never change, so they can be shared.
        twin.vector, twin.blocks = self.vector.copy(), list(self.blocks)
        return twin

    def _keep(self, block: Rows) -> None:
        block = block._replace(
            indices=block.indices.astype(np.uint32, copy=False),
            next_indices=block.next_indices.astype(np.uint32, copy=False),
        )
        self.blocks.append(block)
        self._bytes += sum(field.nbytes for field in block)
        require_memory(
            _COPIES * self._bytes,
            "Keeping the rows of a matrix-free A",
            "Use fewer steps, or few enough features for a dense A.",
        )
