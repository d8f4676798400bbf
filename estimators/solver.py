"""Solving (A + diag(ridge)) x = b at a cost that only the features in use decide."""

from abc import ABC, abstractmethod

import numpy as np

from ..common.arrays import FloatArray, IntArray
from ..common.errors import SolveError

OVERFLOWED = "The importance weights or features overflowed. Lower λ, or rescale the features."


class Solver(ABC):
    """Features outside `used` have no entry in A, so the ridge alone decides them."""

    used: IntArray
    condition: float | None = None

    def solve(self, ridge: FloatArray, right: FloatArray, transposed: bool) -> FloatArray:
        """(A + diag(ridge))⁻¹ right, or the same with Aᵀ. The result overwrites `right`."""
        self.condition = None
        if not np.isfinite(right).all():
            raise SolveError(OVERFLOWED)
        if np.count_nonzero(ridge == 0) > np.count_nonzero(ridge[self.used] == 0):
            raise SolveError("The system is singular: a feature has no data. Use a ridge above 0.")
        in_use = right[self.used]
        right /= ridge
        if len(self.used):
            right[self.used] = self._solve(ridge[self.used], in_use, transposed)
        if not np.isfinite(right).all():
            raise SolveError(OVERFLOWED)
        return right

    @abstractmethod
    def _solve(self, ridge: FloatArray, right: FloatArray, transposed: bool) -> FloatArray: ...
