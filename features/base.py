"""What every feature map offers, and the checks that they share."""

import math
from numbers import Integral
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import BoolArray, Features, FloatArray
from ..common.compiled import compiled
from ..common.errors import WislstdError
from ..common.memory import require_memory

BATCH_ROWS = 4096
"""A dense map must be able to hold this many rows of features at once."""


class FeatureMap(Protocol):
    """A fixed function from observations to features. `str` describes it in one line."""

    @property
    def n_features(self) -> int:
        """The length of φ."""

    @property
    def width(self) -> int:
        """The number of columns in a row of observations."""

    @property
    def binary(self) -> bool:
        """Whether φ is given by indices alone."""

    @property
    def unit(self) -> FloatArray:
        """Weights with φ·unit = 1 in every state, shape (n_features,)."""

    @property
    def penalty(self) -> FloatArray:
        """Each feature's relative ridge, at least 1, shape (n_features,)."""

    def __call__(self, rows: ArrayLike, /) -> Features:
        """The features of rows of raw observations, shape (n, width)."""

    def clipped(self, rows: ArrayLike, /) -> BoolArray:
        """Which rows lie outside the map's ranges and get the edge's features, shape (n,)."""

    def config(self) -> dict[str, Any]:
        """JSON values and arrays from which `features_from_config` rebuilds the map."""


def checked_rows(rows: ArrayLike, width: int | None = None) -> FloatArray:
    """Rows as contiguous float64, if they are finite and have this width."""
    try:
        array = np.ascontiguousarray(rows, np.float64)
    except (TypeError, ValueError) as error:
        raise WislstdError(f"Observations must be rows of numbers: {error}") from error
    if array.ndim != 2 or width not in (None, array.shape[1]):
        raise WislstdError(
            f"Expected observations of shape (n, {width or 'width'}), not {array.shape}."
        )
    if not _all_finite(array):
        row, column = np.argwhere(~np.isfinite(array))[0]
        raise WislstdError(
            f"Observations must be finite, but row {row}, column {column} is {array[row, column]}."
        )
    return array


def checked_pair(names: str, first: ArrayLike, second: ArrayLike) -> tuple[FloatArray, FloatArray]:
    """Copies of two settings that hold one finite number for each column."""
    one, other = (np.array(values, np.float64).ravel() for values in (first, second))
    if len(one) != len(other) or not len(one):
        raise WislstdError(f"{names} need one number per column, not {len(one)} and {len(other)}.")
    if not np.isfinite([one, other]).all():
        raise WislstdError(f"{names} must be finite. Take them from a sample of observations.")
    return one, other


def checked_count(name: str, value: object, least: int = 1) -> int:
    """A setting that must be a whole number."""
    if not isinstance(value, Integral) or int(value) < least:
        raise WislstdError(f"{name} must be a whole number, {least} or more, not {value}.")
    return int(value)


def require_dense(n_features: int, advice: str, n_rows: int = BATCH_ROWS) -> None:
    """Refuse dense features that would not fit in memory."""
    what = f"{n_rows:,} rows of {count_text(n_features)} dense features"
    require_memory(8 * n_rows * n_features, what, advice)


def require_batch(n_rows: int, n_features: int) -> None:
    """Refuse a call on more rows than fit in memory."""
    if n_rows > BATCH_ROWS:
        require_dense(n_features, "Pass fewer rows at a time.", n_rows)


def require_indices(n_features: int, advice: str) -> None:
    """Refuse binary features too many to number in 32 bits, or to keep a few vectors of."""
    what = f"{count_text(n_features)} binary features"
    require_memory(32 * n_features, f"The weights of {what}", advice)
    if n_features > np.iinfo(np.int32).max:
        raise WislstdError(f"{what} are over the limit of 2³¹ − 1. {advice}")


def count_text(count: int) -> str:
    """A count for a message, however large."""
    return f"{count:,}" if count < 10**15 else f"about 10^{math.log10(count):.0f}"


def constant(value: float, n_features: int) -> FloatArray:
    """A read-only vector of one value, which takes no memory."""
    return np.broadcast_to(np.float64(value), n_features)


def first_only(n_features: int) -> FloatArray:
    """The `unit` of a map whose first feature is the constant 1."""
    return np.eye(1, n_features).ravel()


@compiled
def _all_finite(rows: FloatArray) -> bool:
    finite = True
    for value in rows.flat:
        finite &= math.isfinite(value)
    return finite
