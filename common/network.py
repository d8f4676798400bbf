"""A policy network's hidden layers as plain arrays, so that features need no torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import FloatArray


@dataclass(frozen=True)
class Layer:
    """x ↦ activation(x @ weight + bias)."""

    weight: FloatArray
    bias: FloatArray
    activation: str
    """One of "tanh", "relu" and "identity"."""


@dataclass(frozen=True)
class HiddenLayers:
    """Rows ↦ clip((rows − shift) / scale, ±clip), then each layer in turn."""

    shift: FloatArray
    scale: FloatArray
    clip: float
    layers: tuple[Layer, ...]

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "HiddenLayers":
        """The inverse of `dataclasses.asdict`."""
        layers = tuple(
            Layer(np.asarray(layer["weight"]), np.asarray(layer["bias"]), layer["activation"])
            for layer in saved["layers"]
        )
        return cls(saved["shift"], saved["scale"], float(saved["clip"]), layers)
