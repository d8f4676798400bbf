"""The interface of a value-function estimator, and the input handling that all of them share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from numbers import Integral
from typing import Any, Protocol

from numpy.typing import ArrayLike

from ..common.arrays import ActiveFeatures, FloatArray
from ..common.errors import WislstdError
from ..common.memory import require_memory
from .rows import Rows, checked_rows, restored_rows, saved_rows

BUFFER_ROWS = 256
_BYTES_PER_FEATURE = 48  # About six vectors of n floats are alive at once.


class Estimator(Protocol):
    """Transitions in, weights of a linear value function out. See `StreamingEstimator`."""

    def update(
        self,
        phi: ArrayLike | ActiveFeatures,
        reward: float,
        phi_next: ArrayLike | ActiveFeatures,
        rho: float,
        gamma_next: float,
        lambda_next: float,
        last: bool = False,
        interest: float = 1.0,
    ) -> None: ...

    def update_batch(
        self,
        phi: ArrayLike | ActiveFeatures,
        reward: ArrayLike,
        phi_next: ArrayLike | ActiveFeatures,
        rho: ArrayLike,
        gamma_next: ArrayLike,
        lambda_next: ArrayLike,
        last: ArrayLike = False,
        interest: ArrayLike = 1.0,
    ) -> None: ...

    @property
    def weights(self) -> FloatArray: ...

    def state(self) -> dict[str, Any]: ...

    def restore(self, state: Mapping[str, Any]) -> None: ...


class StreamingEstimator(ABC):
    """Checks and buffers transitions, and hands them to `_learn` in blocks."""

    def __init__(self, n_features: int) -> None:
        if not isinstance(n_features, Integral) or n_features < 1:
            raise WislstdError(f"n_features must be a positive integer, not {n_features!r}.")
        self.n_features: int = int(n_features)
        needed = _BYTES_PER_FEATURE * self.n_features
        require_memory(needed, f"{n_features:,} features", "Use fewer features.")
        self._layout: tuple[int, int] | None = None
        self._waiting: list[Rows] = []
        self._n_waiting: int = 0

    def update(
        self,
        phi: ArrayLike | ActiveFeatures,
        reward: float,
        phi_next: ArrayLike | ActiveFeatures,
        rho: float,
        gamma_next: float,
        lambda_next: float,
        last: bool = False,
        interest: float = 1.0,
    ) -> None:
        """Learn from one transition. A bad one is refused and changes nothing.

        Args:
            phi: φ_k, shape (n,), or its active indices.
            reward: R_{k+1}.
            phi_next: φ_{k+1}, which is the next call's `phi` unless the episode ends.
            rho: π(a|s) / μ(a|s) of the action taken.
            gamma_next: γ_{k+1}; 0 on termination.
            lambda_next: λ_{k+1}.
            last: Whether the episode ends here, by termination or by truncation.
            interest: The weight of this row's state in the fit.
        """
        columns = (reward, rho, gamma_next, lambda_next, last, interest)
        self._receive(checked_rows(self.n_features, phi, phi_next, columns, single=True))

    def update_batch(
        self,
        phi: ArrayLike | ActiveFeatures,
        reward: ArrayLike,
        phi_next: ArrayLike | ActiveFeatures,
        rho: ArrayLike,
        gamma_next: ArrayLike,
        lambda_next: ArrayLike,
        last: ArrayLike = False,
        interest: ArrayLike = 1.0,
    ) -> None:
        """`update` with a leading time axis. A scalar stands for the same value in every row."""
        columns = (reward, rho, gamma_next, lambda_next, last, interest)
        rows = checked_rows(self.n_features, phi, phi_next, columns, single=False)
        if rows.size:
            self._receive(Rows.join([rows]) if rows.size < BUFFER_ROWS else rows)

    @property
    @abstractmethod
    def weights(self) -> FloatArray:
        """θ, shape (n,). Raises `SolveError` where there is none to trust."""

    def state(self) -> dict[str, Any]:
        """A copy of all that was learned, as arrays and JSON values. Settings are left out."""
        return {
            "estimator": self._identity(),
            "layout": self._layout and list(self._layout),
            "waiting": saved_rows(self._waiting),
            "learned": self._save(),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """Continue exactly where `state` was taken, even in mid-episode."""
        try:
            if state["estimator"] != self._identity():
                raise ValueError(f"it is that of {state['estimator']!r}")
            layout = state["layout"] and (int(state["layout"][0]), int(state["layout"][1]))
            waiting = restored_rows(state["waiting"], self.n_features)
            self._load(state["learned"])
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise WislstdError(f"The state does not fit {self._identity()}: {error}") from error
        self._layout, self._waiting = layout, waiting
        self._n_waiting = sum(rows.size for rows in waiting)

    @abstractmethod
    def _learn(self, rows: Rows) -> None:
        """Take the next rows. They may be views of the caller's arrays: copy any that are kept."""

    @abstractmethod
    def _save(self) -> dict[str, Any]:
        """What `_learn` has built up."""

    @abstractmethod
    def _load(self, saved: Mapping[str, Any]) -> None:
        """The inverse of `_save`."""

    def _receive(self, rows: Rows) -> None:
        if rows.layout != self._layout:
            self._adopt(rows.layout)
        if (size := rows.size) >= BUFFER_ROWS:
            self._flush()
            self._learn(rows)
            return
        self._waiting.append(rows)
        self._n_waiting += size
        if self._n_waiting >= BUFFER_ROWS:
            self._flush()

    def _flush(self) -> None:
        if self._waiting:
            self._learn(Rows.join(self._waiting))
            self._waiting, self._n_waiting = [], 0

    def _adopt(self, layout: tuple[int, int]) -> None:
        """Fix the form of the features, on the first rows."""
        if self._layout is not None:
            raise WislstdError(
                f"Features changed form: (active indices, dense features) was {self._layout} "
                f"and is now {layout}. Give one estimator one form."
            )
        self._layout = layout

    def _identity(self) -> str:
        return f"{type(self).__name__}({self.n_features})"
