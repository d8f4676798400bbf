"""WIS-LSTD(λ) (Mahmood, van Hasselt and Sutton, 2014) and conventional off-policy LSTD(λ)."""

import copy
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import FloatArray
from ..common.errors import SolveError, WislstdError
from .base import StreamingEstimator
from .dense import DenseSums, require_dense
from .direct import DirectSolver
from .rows import Rows, restored_rows, saved_rows
from .solver import Solver
from .sparse import SparseSums
from .sums import MAX_DIRECT, Sums, cuts

_STORAGES = {kind.storage: kind for kind in (DenseSums, SparseSums)}
_ROUNDING = 1e-12
_quiet = np.errstate(all="ignore")  # An overflow is reported once, by the solve.


class LSTD(StreamingEstimator):
    """θ = (A + diag(ridge))⁻¹ b, with A = Φᵀ (diag(w) Φ − H) and b = Φᵀ y as in `scan`.

    Args:
        n_features: n.
        ridge: The paper's ε, as one number or one for each feature.
        storage: How A is kept. "auto" is dense, unless more than 4,096 features come as indices.
        tolerance: For a quick, rough solve: keep the rows, never form A, and iterate to this
            relative residual. By default, weights are exact to about 1e-8.
    """

    _weighted: ClassVar[bool]
    _closed: Sums | None
    _solver: Solver | None
    _weights: FloatArray | None

    def __init__(
        self,
        n_features: int,
        ridge: ArrayLike = 0.1,
        *,
        storage: Literal["auto", "dense", "sparse"] = "auto",
        tolerance: float | None = None,
    ) -> None:
        super().__init__(n_features)
        if storage not in ("auto", *_STORAGES):
            raise WislstdError(f"storage must be auto, {' or '.join(_STORAGES)}, not {storage!r}.")
        if tolerance is not None and (storage == "dense" or not 0 < tolerance < 1):
            raise WislstdError("tolerance must lie between 0 and 1, and needs sparse storage.")
        self._tolerance = tolerance
        if storage == "dense":
            require_dense(self.n_features)
        self._storage, self._ridge = storage, self._vector(ridge, "ridge", low=0)
        self._sums: Sums | None = None
        self._held: list[Rows] = []  # The rows since the last cut, which later rows still change.
        self._forget()

    @property
    def weights(self) -> FloatArray:
        """The paper's θ for the transitions so far, solved when asked for. Read-only."""
        if self._weights is None:
            self._weights = self.solve()
            self._weights.flags.writeable = False
        return self._weights

    @property
    def condition(self) -> float | None:
        """The last solve's estimate of the equilibrated condition number, if it made one."""
        return None if self._solver is None else self._solver.condition

    @_quiet
    def solve(self, ridge: ArrayLike | None = None, prior: ArrayLike | None = None) -> FloatArray:
        """(A + diag(ridge))⁻¹ (b + ridge × prior): weights that shrink toward `prior`."""
        ridge = self._ridge if ridge is None else self._vector(ridge, "ridge", low=0)
        right = np.zeros(self.n_features) if prior is None else ridge * self._vector(prior, "prior")
        if (sums := self._total()) is not None:
            right += sums.vector
        return self._ready_solver().solve(ridge, right, transposed=False)

    @_quiet
    def solve_transposed(self, vector: ArrayLike, ridge: ArrayLike | None = None) -> FloatArray:
        """(A + diag(ridge))⁻ᵀ vector. For mean start features, φ·result is an occupancy weight."""
        ridge = self._ridge if ridge is None else self._vector(ridge, "ridge", low=0)
        return self._ready_solver().solve(
            ridge, self._vector(vector, "vector").copy(), transposed=True
        )

    @_quiet
    def best_constant(self, unit: ArrayLike) -> float:
        """unitᵀ b / unitᵀ A unit: the fit of one constant, if φ·unit = 1 in every state."""
        unit = self._vector(unit, "unit").copy()
        if (sums := self._total()) is not None:
            total, mass = unit @ sums.vector, unit @ sums.times(unit)
            if np.isfinite(total + mass) and abs(mass) > _ROUNDING * sums.weight:
                return float(total / mass)
        raise SolveError(
            "No constant fits: the importance weights are all 0 or overflowed, or γ = 1 and no "
            "episode terminates."
        )

    @_quiet
    def merge(self, other: Self) -> None:
        """Add the A and b of an estimator that saw other episodes. Its ridge is not added."""
        if other._identity() != self._identity():
            raise WislstdError(f"Cannot merge {other._identity()} into {self._identity()}.")
        if other._layout is None or (theirs := other._total()) is None:
            return
        if other._layout != self._layout:
            self._adopt(other._layout)
        if self._sums is None or self._sums.storage != theirs.storage:
            raise WislstdError("Cannot merge estimators that store A in different ways.")
        self._sums.merge(theirs)
        self._forget()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_closed": None, "_solver": None, "_weights": None}

    def _forget(self) -> None:
        self._closed = self._solver = self._weights = None

    def _adopt(self, layout: tuple[int, int]) -> None:
        sums = self._sums
        if sums is None:
            large = self.n_features - layout[1] > MAX_DIRECT
            automatic = "sparse" if large or self._tolerance else "dense"
            sums = self._new_sums(automatic if self._storage == "auto" else self._storage)
        super()._adopt(layout)
        self._sums = sums

    def _new_sums(self, storage: str) -> Sums:
        sums = _STORAGES[storage](self.n_features, self._weighted)
        if isinstance(sums, SparseSums):
            sums.tolerance = self._tolerance
        return sums

    def _receive(self, rows: Rows) -> None:
        super()._receive(rows)
        self._forget()

    @_quiet
    def _learn(self, rows: Rows) -> None:
        assert self._sums is not None
        if len(ends := cuts(rows)):
            start = ends[0] if self._held else 0
            if self._held:
                self._sums.add(Rows.join([*self._held, rows.take(slice(start))]))
            if start < ends[-1]:
                self._sums.add(rows.take(slice(start, ends[-1])))
            self._held, rows = [], rows.take(slice(ends[-1], None))
        if sum(held.size for held in self._held) + rows.size > self._sums.max_held:
            # The last row stays, since it is the one that `_total` closes.
            for part in ([Rows.join(self._held)] if self._held else []) + [rows.take(slice(-1))]:
                self._sums.add(part)
            self._held, rows = [], rows.take(slice(-1, None))
        if rows.size:
            self._held.append(Rows.join([rows]))

    @_quiet
    def _total(self) -> Sums | None:
        """The sums as if the data ended here. Pending rows go into a copy, to leave no mark."""
        pending = self._held + self._waiting
        if self._sums is None or not pending:
            return self._sums
        if self._closed is None:
            rows = Rows.join(pending)
            *_, last, _ = rows.table.T
            last[-1] = True
            closed = self._sums.copy()
            closed.add(rows)
            self._closed = closed
        return self._closed

    def _ready_solver(self) -> Solver:
        if self._solver is None:
            sums = self._total()
            self._solver = sums.solver() if sums else DirectSolver(np.arange(0), np.empty((0, 0)))
        return self._solver

    def _save(self) -> dict[str, Any]:
        return {
            "storage": self._sums and self._sums.storage,
            "sums": self._sums and copy.deepcopy(self._sums.state()),
            "held": saved_rows(self._held),
        }

    def _load(self, saved: Mapping[str, Any]) -> None:
        sums = saved["storage"] and self._new_sums(saved["storage"])
        if sums:
            sums.restore(saved["sums"])
        self._held = restored_rows(saved["held"], self.n_features)
        self._sums = sums
        self._forget()

    def _vector(self, values: ArrayLike, name: str, low: float = -np.inf) -> FloatArray:
        try:
            given = np.array(values, np.float64)
            vector = np.broadcast_to(given, self.n_features)
        except (TypeError, ValueError):
            raise WislstdError(f"{name} must be one number, or {self.n_features}.") from None
        if not (np.isfinite(given) & (given >= low)).all():
            raise WislstdError(f"{name} must be finite{' and 0 or more' if low == 0 else ''}.")
        return vector


class WISLSTD(LSTD):
    """WIS-LSTD(λ): importance ratios weight whole squared errors, so their scale cancels."""

    _weighted = True


class OISLSTD(LSTD):
    """Off-policy LSTD(λ) (Yu, 2010): the same scan with w_k = 1, y_k = ρ_k R + c_k y_{k+1}."""

    _weighted = False
