"""Centring and scaling of observations, for maps that have no box of ranges."""

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import BoolArray, FloatArray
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
        scaled = self._unclipped(rows)
        return scaled.clip(-self.clip, self.clip, out=scaled)

    def outside(self, rows: ArrayLike) -> BoolArray:
        """Which rows `scaled` clips."""
        return np.asarray((np.abs(self._unclipped(rows)) > self.clip).any(axis=1))

    def _unclipped(self, rows: ArrayLike) -> FloatArray:
        centered = checked_rows(rows, self.width) - self.shift
        centered /= self.scale
        return centered
