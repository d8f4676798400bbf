"""What the ways of storing A have in common: b, and the scan that feeds both."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from ..common.arrays import FloatArray, IntArray
from .rows import Rows
from .scan import coefficients, scan
from .solver import Solver
from .terms import Terms

MAX_DIRECT = 4096
"""The most binary features for which A is kept, or solved, as a dense array by default."""


def cuts(rows: Rows) -> IntArray:
    """The positions that follow a row with c = 0. No later row changes the rows before one."""
    _, rho, gamma_next, lambda_next, last, _ = rows.table.T
    return np.flatnonzero((rho * gamma_next * lambda_next == 0) | (last != 0)) + 1


class Sums(ABC):
    """A without its ridge, and b. `weighted` chooses WIS-LSTD's sums over OIS-LSTD's."""

    storage: ClassVar[str]
    max_held: ClassVar[float]
    """The number of rows that may wait for a cut before `add` must take them."""

    def __init__(self, n_features: int, weighted: bool) -> None:
        self.n_features, self.weighted = n_features, weighted
        self.vector = np.zeros(n_features)
        self.weight = 0.0
        """Σ i w, the scale of A."""

    @abstractmethod
    def add(self, rows: Rows) -> None:
        """Add the next rows, which end on a cut unless `max_held` was passed."""

    @abstractmethod
    def times(self, vector: FloatArray) -> FloatArray:
        """A x."""

    @abstractmethod
    def solver(self) -> Solver:
        """A solver that is valid until the sums next change."""

    def merge(self, other: Self) -> None:
        """Add the sums of other episodes."""
        self.vector += other.vector
        self.weight += other.weight

    def state(self) -> dict[str, Any]:
        """The arrays that hold the sums, not copied."""
        return {"vector": self.vector, "weight": np.array(self.weight)}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Fill new sums from `state`."""
        self.vector = np.array(state["vector"], float).reshape(self.n_features)
        self.weight = float(state["weight"])

    def copy(self) -> Self:
        return copy.deepcopy(self)

    def _scan(self, rows: Rows) -> tuple[Terms, FloatArray, FloatArray]:
        """Add the rows to b, and return their terms of A, with c and y."""
        reward, rho, gamma_next, lambda_next, last, interest = rows.table.T
        trace, bootstrap, weight = coefficients(rho, gamma_next, lambda_next, last)
        returns = scan(trace, (weight if self.weighted else rho) * reward)
        if not self.weighted:
            weight = np.ones(rows.size)
        terms = Terms.of(rows, self.n_features, weight, trace, bootstrap, interest)
        terms.combine(interest * returns, out=self.vector)
        self.weight += float(interest @ weight)
        return terms, trace, returns
