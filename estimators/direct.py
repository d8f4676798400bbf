"""The solve by LU factors, with an estimate of the condition number."""

import numpy as np
from scipy.linalg import lapack

from ..common.arrays import FloatArray, IntArray
from ..common.errors import SolveError
from .solver import OVERFLOWED, Solver

MAX_CONDITION = 1e14
SINGULAR = "The system is singular to working precision. Raise the ridge, or lower λ."


class Factors:
    """LU factors of matrix + diag(ridge), equilibrated so that mere scale is not singularity."""

    def __init__(self, matrix: FloatArray, ridge: FloatArray) -> None:
        self.ridge = ridge
        scaled = matrix.copy().T  # LAPACK works in place on the transpose, in Fortran order.
        scaled[np.diag_indices(len(ridge))] += ridge
        if not np.isfinite(scaled).all():
            raise SolveError(OVERFLOWED)
        self._rows, self._columns, *_, zero_line = lapack.dgeequb(scaled)
        if zero_line:
            raise SolveError(SINGULAR)
        scaled *= self._rows[:, None]
        scaled *= self._columns
        norm = lapack.dlange("1", scaled)  # type: ignore[call-arg]
        self._lu, self._pivots, zero_pivot = lapack.dgetrf(scaled, overwrite_a=True)
        if zero_pivot or not (inverse := lapack.dgecon(self._lu, norm)[0]) > 1 / MAX_CONDITION:
            raise SolveError(SINGULAR)
        self.condition = float(1 / inverse)

    def solve(self, right: FloatArray, transposed: bool) -> FloatArray:
        before, after = (self._rows, self._columns) if transposed else (self._columns, self._rows)
        scaled = lapack.dgetrs(self._lu, self._pivots, before * right, trans=int(not transposed))
        solution: FloatArray = after * scaled[0]
        return solution


class DirectSolver(Solver):
    """Factors the matrix once for each ridge, in time cubic in the features in use."""

    def __init__(self, used: IntArray, matrix: FloatArray) -> None:
        self.used, self._matrix = used, matrix
        self._factors: Factors | None = None

    def _solve(self, ridge: FloatArray, right: FloatArray, transposed: bool) -> FloatArray:
        if self._factors is None or not np.array_equal(self._factors.ridge, ridge):
            self._factors = None  # Frees the old factors first.
            self._factors = Factors(self._matrix, ridge)
        self.condition = self._factors.condition
        return self._factors.solve(right, transposed)
