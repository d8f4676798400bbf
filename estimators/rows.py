"""Checked transitions, in the one form that every estimator's kernels take."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..common.arrays import ActiveFeatures, Array, FloatArray, IntArray
from ..common.compiled import compiled
from ..common.errors import WislstdError

LARGEST = sys.float_info.max
_FIELDS = (  # In the order that `_first_fault` numbers them.
    ("phi", "finite"),
    ("phi_next", "finite"),
    ("phi", "indices from 0 to n_binary − 1"),
    ("phi_next", "indices from 0 to n_binary − 1"),
    ("reward", "finite"),
    ("rho", "finite and 0 or more"),
    ("gamma_next", "between 0 and 1"),
    ("lambda_next", "between 0 and 1"),
    ("last", "true or false"),
    ("interest", "finite and 0 or more"),
)
_LOW = (-LARGEST, 0.0, 0.0, 0.0, 0.0, 0.0)
_HIGH = (LARGEST, LARGEST, 1.0, 1.0, 1.0, LARGEST)


class Rows(NamedTuple):
    """T transitions. φ is `indices` into the first features, then `dense`; either may be empty."""

    indices: IntArray
    next_indices: IntArray
    dense: FloatArray
    next_dense: FloatArray
    table: FloatArray
    """Shape (T, 6): reward, rho, gamma_next, lambda_next, last, interest."""

    @property
    def size(self) -> int:
        return len(self.table)

    @property
    def layout(self) -> tuple[int, int]:
        """The numbers of active indices and of dense features in a row."""
        return self.indices.shape[1], self.dense.shape[1]

    def take(self, rows: slice | IntArray) -> "Rows":
        return Rows._make(field[rows] for field in self)

    @staticmethod
    def none() -> "Rows":
        """No rows at all."""
        indices, dense = np.empty((0, 0), np.uint32), np.empty((0, 0))
        return Rows(indices, indices, dense, dense, np.empty((0, 4)))

    @staticmethod
    def join(parts: Sequence["Rows"]) -> "Rows":
        """Consecutive rows as one fresh copy."""
        return Rows._make(np.concatenate(field) for field in zip(*parts, strict=True))


def checked_rows(
    n_features: int, phi: Any, phi_next: Any, columns: Sequence[Any], *, single: bool
) -> Rows:
    """Turn the arguments of an update into rows, or refuse them. A single row is copied."""
    try:
        indices, dense = _split(phi, n_features, single)
        next_indices, next_dense = _split(phi_next, n_features, single)
        if indices.shape != next_indices.shape or dense.shape != next_dense.shape:
            raise ValueError("phi and phi_next differ in shape")
        table = np.array((columns,), float) if single else _table(columns, len(dense))
        if table.ndim != 2:
            raise ValueError("update takes one transition; use update_batch for several")
    except (TypeError, ValueError) as error:
        raise WislstdError(f"Cannot use these transitions: {error}") from error
    field, row = _first_fault(indices, next_indices, dense, next_dense, table, n_features)
    if field >= 0:
        name, rule = _FIELDS[field]
        raise WislstdError(f"{name} must be {rule}, and in row {row} it is not.")
    return Rows(indices, next_indices, dense, next_dense, table)


def saved_rows(parts: Sequence[Rows]) -> list[Array] | None:
    """Consecutive rows as arrays for an archive."""
    return list(Rows.join(parts)) if parts else None


def restored_rows(fields: Sequence[Array] | None, n_features: int, columns: int = 6) -> list[Rows]:
    """The inverse of `saved_rows`. The kernels trust shapes and indices, so those are checked."""
    if not fields:
        return []
    rows = Rows.join([Rows(*fields)])
    size, (active, dense) = rows.size, rows.layout
    shapes = [(size, width) for width in (active, active, dense, dense, columns)]
    top = n_features - dense
    if [field.shape for field in rows] != shapes or top < 0:
        raise ValueError("its rows have the wrong shape")
    if not all(((side >= 0) & (side < top)).all() for side in rows[:2]):
        raise ValueError("its rows have indices out of range")
    return [rows]


def _split(phi: Any, n_features: int, single: bool) -> tuple[IntArray, FloatArray]:
    if isinstance(phi, ActiveFeatures):
        if np.asarray(phi.indices).dtype.kind not in "iu":
            raise TypeError("active indices must be integers")
        indices, n_binary = _matrix(phi.indices, np.int64, single), phi.n_binary
        dense = np.empty((len(indices), 0))
        if phi.dense is not None:
            dense = _matrix(phi.dense, np.float64, single)
        if len(dense) != len(indices):
            raise ValueError("indices and dense features differ in their number of rows")
    else:
        dense, n_binary = _matrix(phi, np.float64, single), 0
        indices = np.empty((len(dense), 0), np.int64)
    if n_binary < 0 or n_binary + dense.shape[1] != n_features:
        raise ValueError(f"expected {n_features} features, got {n_binary + dense.shape[1]}")
    return indices, dense


def _matrix(values: Any, dtype: type, single: bool) -> Array:
    array: Array = (np.array if single else np.asarray)(values, dtype, order="C")
    if array.ndim != 2 - single:
        expected = "(features,)" if single else "(rows, features)"
        raise ValueError(f"expected features of shape {expected}, got {array.shape}")
    return array[None] if single else array


def _table(columns: Sequence[Any], size: int) -> FloatArray:
    table = np.empty((size, len(_LOW)))
    for (name, _), target, column in zip(_FIELDS[4:], table.T, columns, strict=True):
        if np.shape(column) not in ((), (size,)):
            raise ValueError(f"{name} has shape {np.shape(column)}, not ({size},)")
        target[:] = column
    return table


@compiled
def _first_fault(
    indices: IntArray,
    next_indices: IntArray,
    dense: FloatArray,
    next_dense: FloatArray,
    table: FloatArray,
    n_features: int,
) -> tuple[int, int]:
    """The field and row of a value that is out of range, or (−1, −1)."""
    top = n_features - dense.shape[1] - 1
    for k in range(len(table)):
        for field, inside in enumerate(
            (
                _inside(dense, k, -LARGEST, LARGEST),
                _inside(next_dense, k, -LARGEST, LARGEST),
                _inside(indices, k, 0, top),
                _inside(next_indices, k, 0, top),
            )
        ):
            if not inside:
                return field, k
        for j in range(len(_LOW)):
            if not _LOW[j] <= table[k, j] <= _HIGH[j]:
                return 4 + j, k
    return -1, -1


@compiled
def _inside(values: Array, k: int, low: float, high: float) -> bool:
    inside = True
    for j in range(values.shape[1]):  # No early exit, so that the loop is vectorised.
        inside &= (low <= values[k, j]) & (values[k, j] <= high)
    return inside
