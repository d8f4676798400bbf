"""One feature for each state of a discrete space: the tabular case."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from ..common.arrays import ActiveFeatures, BoolArray
from ..common.errors import WislstdError
from ..common.spaces import Space, bounds, categories
from .base import checked_count, checked_pair, checked_rows, constant, require_indices


class OneHot:
    """One feature for each joint value of the columns, with the last column varying fastest.

    Categories have no nearest edge, so a value outside the space is refused, never clipped.

    Args:
        sizes: The number of values of each column; or a Discrete, MultiDiscrete or MultiBinary
            space, or a Tuple or Dict of them.
        starts: Each column's first value. By default the space's, or 0.
    """

    binary = True

    def __init__(self, sizes: Space | int | Sequence[int], starts: ArrayLike | None = None) -> None:
        if isinstance(sizes, spaces.Space):
            if not categories(sizes).all():
                raise WislstdError(
                    f"One-hot features need a discrete space, not {sizes}. Use tiles or Fourier."
                )
            starts = bounds(sizes)[0] if starts is None else starts
            sizes = categories(sizes).tolist()
        self.sizes = [checked_count("sizes", size) for size in np.ravel(sizes).tolist()]
        self.width = len(self.sizes)
        self.n_features = math.prod(self.sizes)
        require_indices(self.n_features, "Use tiles over subsets of the columns instead.")
        starts = np.zeros(self.width) if starts is None else starts
        self._sizes, self.starts = checked_pair("sizes and starts", self.sizes, starts)
        self._strides = (self.n_features // np.cumprod(self._sizes))[:, None]
        self.unit = self.penalty = constant(1, self.n_features)

    def __call__(self, rows: ArrayLike, /) -> ActiveFeatures:
        """Indices of shape (n, 1)."""
        array = checked_rows(rows, self.width)
        digits = array - self.starts
        wrong = (digits < 0) | (digits >= self._sizes) | (digits != np.floor(digits))
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            first = int(self.starts[column])
            raise WislstdError(
                f"Row {row}, column {column} is {array[row, column]:g}, but must be a whole "
                f"number from {first} to {first + self.sizes[column] - 1}."
            )
        return ActiveFeatures((digits @ self._strides).astype(np.int32), self.n_features)

    def clipped(self, rows: ArrayLike, /) -> BoolArray:
        return np.zeros(len(self(rows)), bool)

    def config(self) -> dict[str, Any]:
        return {"kind": "one-hot", "sizes": self.sizes, "starts": self.starts.tolist()}

    def __str__(self) -> str:
        return f"one-hot ({self.n_features:,} states)"
