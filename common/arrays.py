"""Array types, and the form in which features travel from a feature map to an estimator."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
FloatArray: TypeAlias = NDArray[np.float64]
IntArray: TypeAlias = NDArray[np.integer[Any]]
BoolArray: TypeAlias = NDArray[np.bool_]


@dataclass(frozen=True)
class ActiveFeatures:
    """Binary features, given by the indices of the ones, and optionally dense ones after them.

    A single row has no leading axis. An index that appears twice in a row counts twice.
    """

    indices: IntArray
    """Shape (rows, active), each in [0, n_binary)."""
    n_binary: int
    dense: FloatArray | None = None
    """Shape (rows, m): the features numbered from `n_binary` on."""

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, rows: Any) -> "ActiveFeatures":
        dense = None if self.dense is None else self.dense[rows]
        return ActiveFeatures(self.indices[rows], self.n_binary, dense)

    def __matmul__(self, weights: FloatArray) -> FloatArray:
        """Φθ, for weights of shape (n,) or (n, columns)."""
        values: FloatArray = weights[self.indices].sum(axis=self.indices.ndim - 1)
        return values if self.dense is None else values + self.dense @ weights[self.n_binary :]

    def toarray(self) -> FloatArray:
        """The same features as an ordinary array."""
        indices = np.atleast_2d(self.indices)
        binary = np.zeros((len(indices), self.n_binary))
        np.add.at(binary, (np.arange(len(indices))[:, None], indices), 1.0)
        binary = binary.reshape(*self.indices.shape[:-1], self.n_binary)
        return binary if self.dense is None else np.concatenate([binary, self.dense], axis=-1)


Features: TypeAlias = FloatArray | ActiveFeatures
