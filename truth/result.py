"""The true values, and errors against them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import Array, FloatArray
from ..common.errors import WislstdError

__all__ = ["Truth"]


@dataclass(frozen=True, kw_only=True)
class Truth:
    """The target's discounted values, with no time limit."""

    start_value: float
    standard_error: float
    """Of `start_value`."""
    observations: Array
    """The probes, as rows: states that the behavior visits, in proportion to the visits."""
    values: FloatArray
    """The value of each probe."""
    noise: float
    """The root mean square standard error of `values`: the value error of a perfect estimate."""
    tail_bound: float
    """The most that cutting rollouts off changes any value."""
    method: str

    def summary(self) -> dict[str, Any]:
        """All but the probes, as JSON."""
        facts = {name: value for name, value in vars(self).items() if not np.ndim(value)}
        return facts | {"constant_error": self.constant_error, "probes": len(self.values)}

    def value_error(self, predictions: ArrayLike) -> float:
        """The root mean squared error of predictions for `observations`."""
        predicted = np.asarray(predictions, np.float64)
        if predicted.shape != self.values.shape:
            raise WislstdError(
                f"Expected predictions of shape {self.values.shape}, not {predicted.shape}."
            )
        return float(np.sqrt(np.mean((predicted - self.values) ** 2)))

    @property
    def constant_error(self) -> float:
        """The value error of the best constant guess."""
        return float(self.values.std())
