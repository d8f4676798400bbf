"""The solve for more features in use than can be factored: preconditioned BiCGSTAB."""

from contextlib import suppress

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, bicgstab

from ..common.arrays import FloatArray, IntArray
from ..common.errors import SolveError
from ..common.memory import require_memory
from .direct import DirectSolver
from .solver import OVERFLOWED, Solver
from .terms import Terms

TOLERANCES = (1e-10, 1e-12, 1e-14)
"""Relative residuals to aim for, in turn, until every equation holds to `ACCURACY`."""
ACCURACY = 1e-8
MAX_ITERATIONS = 10_000
MAX_RESCUED = 12_000
"""Up to this many features in use, LU takes over from an iteration a quarter as long."""


class IterativeSolver(Solver):
    """A = formed + terms. Each solve starts from the last solution on the same data.

    With `rough`, a solve stops at that relative residual, and A is never formed.
    """

    def __init__(
        self, used: IntArray, terms: Terms, formed: "csr_array[np.float64]", rough: float | None
    ) -> None:
        self.used, self._terms, self._formed, self._rough = used, terms, formed, rough
        self._mass = terms.gram_diagonal() + np.abs(formed.diagonal())
        self._starts: dict[bool, FloatArray] = {}
        self._direct: DirectSolver | None = None

    def direct(self) -> DirectSolver:
        """A solver for the same A as a dense array."""
        n = len(self.used)
        require_memory(16 * n**2, f"Factoring {n:,} features in use", "Raise the ridge.")
        matrix = self._formed.toarray()
        for part in self._terms.split():
            part.add_to(matrix)
        return DirectSolver(self.used, matrix)

    def _solve(self, ridge: FloatArray, right: FloatArray, transposed: bool) -> FloatArray:
        if self._direct is None:
            if self._rough or len(self.used) > MAX_RESCUED:
                return self._iterate(ridge, right, transposed, MAX_ITERATIONS)
            with suppress(SolveError):
                return self._iterate(ridge, right, transposed, MAX_ITERATIONS // 4)
            self._direct = self.direct()
        solution = self._direct._solve(ridge, right, transposed)
        self.condition = self._direct.condition
        return solution

    def _iterate(
        self, ridge: FloatArray, right: FloatArray, transposed: bool, iterations: int
    ) -> FloatArray:
        if not ridge.all():  # Iteration can settle on a singular system without noticing.
            raise SolveError(f"{len(ridge):,} features in use need a ridge above 0.")
        if not np.isfinite(mass := self._mass + ridge).all():
            raise SolveError(OVERFLOWED)
        if not right.any():
            return right
        # Tilings are redundant, so A has directions that only the ridge holds. Dividing by the
        # whole diagonal makes those tiny; its square root balances them against the busy tiles.
        inverse = mass**-0.5
        scale = np.abs(inverse * right).max()  # SciPy's test for a breakdown is absolute.
        right = inverse * right / scale
        kept = self._terms.transposed_times if transposed else self._terms.times
        formed = self._formed.T if transposed else self._formed

        def times(x: FloatArray) -> FloatArray:
            product = kept(x)
            product += ridge * x
            if formed.nnz:
                product += np.asarray(formed @ x)
            product *= inverse
            return product

        operator = LinearOperator((len(ridge), len(ridge)), times, dtype=float)
        x = self._starts.get(transposed, np.zeros(len(ridge))) / scale
        for tolerance in [self._rough] if self._rough else TOLERANCES:
            x, status = bicgstab(operator, right, x, rtol=tolerance, maxiter=iterations)
            if status > 0 or not np.isfinite(x).all():
                break
            # Rows with huge weights dominate a norm, so each equation is checked at its own scale.
            errors = inverse * np.abs(right - times(x))
            if status == 0 and (self._rough or errors.max() <= ACCURACY * np.abs(x).max()):
                self._starts[transposed] = x * scale
                return self._starts[transposed]
        raise SolveError("The solve did not converge. Raise the ridge, or lower λ.")
