"""Solving (A + diag(ridge)) x = b over the features in use, directly or by iteration."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, bicgstab

from ..common.arrays import FloatArray, IntArray
from ..common.errors import SolveError
from .terms import Terms

MAX_CONDITION = 1e14
TOLERANCE = 1e-11
MAX_ITERATIONS = 5000
OVERFLOWED = "The importance weights or features overflowed. Lower λ, or rescale the features."
SINGULAR = "The system is singular to working precision. Raise the ridge, or lower λ."


class Solver(ABC):
    """Features outside `used` have no entry in A, so the ridge alone decides them."""

    used: IntArray
    condition: float | None = None

    def solve(self, ridge: FloatArray, right: FloatArray, transposed: bool) -> FloatArray:
        """(A + diag(ridge))⁻¹ right, or the same with Aᵀ."""
        self.condition = None
        if not np.isfinite(right).all():
            raise SolveError(OVERFLOWED)
        if not np.delete(ridge, self.used).all():
            raise SolveError("The system is singular: a feature has no data. Use a ridge above 0.")
        solution = right / ridge
        if len(self.used):
            solution[self.used] = self._solve(ridge[self.used], right[self.used], transposed)
        if not np.isfinite(solution).all():
            raise SolveError(OVERFLOWED)
        return solution

    @abstractmethod
    def _solve(self, ridge: FloatArray, right: FloatArray, transposed: bool) -> FloatArray: ...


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
        norm = lapack.dlange("1", scaled)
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


class IterativeSolver(Solver):
    """BiCGSTAB."""

    def __init__(self, terms: Terms) -> None:
        rows = terms.rows
        seen = np.arange(terms.n_features) >= terms.n_binary
        seen[rows.indices] = seen[rows.next_indices] = True
        self.used = np.flatnonzero(seen)
        number = (np.cumsum(seen) - 1).astype(np.uint32)
        rows = rows._replace(indices=number[rows.indices], next_indices=number[rows.next_indices])
        self._terms = Terms(rows, len(self.used))
        self._diagonal = np.abs(self._terms.combine(rows.table[:, 0] * rows.table[:, 3]))

    def _solve(self, ridge: FloatArray, right: FloatArray, transposed: bool) -> FloatArray:
        times = self._terms.transposed_times if transposed else self._terms.times
        shape = len(ridge), len(ridge)
        matrix = LinearOperator(shape, lambda x: times(x) + ridge * x, dtype=float)
        inverse = LinearOperator(shape, lambda x: x / (self._diagonal + ridge), dtype=float)
        solution, failed = bicgstab(
            matrix, right, rtol=TOLERANCE, maxiter=MAX_ITERATIONS, M=inverse
        )
        if failed:
            raise SolveError("The solve did not converge. Raise the ridge, or lower λ.")
        return solution
