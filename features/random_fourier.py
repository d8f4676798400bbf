"""Random Fourier features (Rahimi and Recht, 2007), whose number is free of the dimension."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import BoolArray, FloatArray
from ..common.errors import WislstdError
from ..common.seeds import generator
from .base import checked_count, first_only, require_batch, require_dense
from .ranges import Ranges
from .standardize import Standardizer

CLIP = 10.0


class RandomFourier:
    """A constant, then cos(ω·z + b) for z = (x − shift) / scale, clipped to ±10.

    With ω ~ N(0, I / bandwidth²) and b uniform, the mean of 2 φ(z) φ(z′) over the features tends
    to the Gaussian kernel exp(−‖z − z′‖² / 2 bandwidth²).

    Args:
        shift: Each column's centre, such as its mean.
        scale: Each column's spread, such as its standard deviation.
        n_features: The number of features, the constant included.
        bandwidth: The kernel's length scale in z. By default √width.
        seed: Fixes ω and b.
        waves: A saved draw to use instead: ω above b, shape (width + 1, n_features).

    Attributes:
        penalty: 1 + ‖ω‖², so that a ridge prefers smooth values.
    """

    binary = False

    def __init__(
        self,
        shift: ArrayLike,
        scale: ArrayLike,
        n_features: int = 512,
        bandwidth: float | None = None,
        seed: int = 0,
        *,
        waves: ArrayLike | None = None,
    ) -> None:
        self.inputs = Standardizer(shift, scale, CLIP)
        self.width = width = self.inputs.width
        self.n_features = checked_count("n_features", n_features)
        require_dense(self.n_features, "Lower n_features.")
        self.bandwidth = math.sqrt(width) if bandwidth is None else float(bandwidth)
        if not 0 < self.bandwidth < math.inf:
            raise WislstdError(f"bandwidth must be above 0 and finite, not {bandwidth}.")
        if waves is None:
            rng = generator(seed, "random Fourier features")
            frequencies = rng.normal(0, 1 / self.bandwidth, (width, self.n_features))
            waves = np.vstack([frequencies, rng.uniform(-np.pi, np.pi, self.n_features)])
            waves[:, 0] = 0
        self.waves = np.asarray(waves, np.float64)
        if self.waves.shape != (shape := (width + 1, self.n_features)):
            raise WislstdError(f"waves must have shape {shape}, not {self.waves.shape}.")
        self.unit = first_only(self.n_features)
        self.penalty: FloatArray = 1.0 + (self.waves[:-1] ** 2).sum(axis=0)

    @classmethod
    def over_ranges(cls, low: ArrayLike, high: ArrayLike, **settings: Any) -> "RandomFourier":
        """Features for a box of observations, taken to reach three spreads from its centre."""
        box = Ranges(low, high)
        span = np.where(box.high > box.low, box.high - box.low, 1.0)
        return cls((box.low + box.high) / 2, span / 6, **settings)

    def __call__(self, rows: ArrayLike, /) -> FloatArray:
        """Shape (n, n_features), to float32 precision."""
        scaled = self.inputs.scaled(rows)
        require_batch(len(scaled), self.n_features)
        angles: FloatArray = scaled @ self.waves[:-1]
        angles += self.waves[-1]
        # NumPy vectorises the cosine only in float32.
        np.cos(angles, out=angles, dtype=np.float32)
        return angles

    def clipped(self, rows: ArrayLike, /) -> BoolArray:
        return self.inputs.outside(rows)

    def config(self) -> dict[str, Any]:
        return {
            "kind": "random-fourier",
            "shift": self.inputs.shift.tolist(),
            "scale": self.inputs.scale.tolist(),
            "n_features": self.n_features,
            "bandwidth": self.bandwidth,
            "waves": self.waves,  # Not the seed: NumPy may change its streams between releases.
        }

    def __str__(self) -> str:
        return f"random Fourier ({self.n_features:,} terms, bandwidth {self.bandwidth:.3g})"
