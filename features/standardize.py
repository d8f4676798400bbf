"""Centring and scaling of observations, for maps that have no box of ranges."""

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import BoolArray, FloatArray
from ..common.compiled import compiled
from ..common.errors import WislstdError
from .base import checked_pair, checked_rows


class Standardizer:
    """Rows ↦ clip((rows − shift) / scale, ±clip)."""

    def __init__(self, shift: ArrayLike, scale: ArrayLike, clip: float) -> None:
        self.shift, self.scale = checked_pair("shift and scale", shift, scale)
        if (self.scale <= 0).any():
            raise WislstdError("scale must be above 0. Use 1 for a column that never changes.")
        self.width = len(self.shift)
        self.clip = clip

    def scaled(self, rows: ArrayLike) -> FloatArray:
        """The standardized rows."""
        return self._within(rows, self.clip)

    def outside(self, rows: ArrayLike) -> BoolArray:
        """Which rows `scaled` clips."""
        return np.asarray((np.abs(self._within(rows, np.inf)) > self.clip).any(axis=1))

    def _within(self, rows: ArrayLike, clip: float) -> FloatArray:
        scaled = np.empty((checked := checked_rows(rows, self.width)).shape)
        _standardize(checked, self.shift, self.scale, float(clip), scaled)
        return scaled


@compiled
def _standardize(
    rows: FloatArray, shift: FloatArray, scale: FloatArray, clip: float, out: FloatArray
) -> None:
    for i in range(len(rows)):
        for j in range(len(shift)):
            out[i, j] = min(max(np.divide(rows[i, j] - shift[j], scale[j]), -clip), clip)
