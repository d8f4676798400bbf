"""Networks as plain arrays, whose forward pass costs far less per call than torch's."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from .arrays import Array, FloatArray

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "tanh": lambda x: np.tanh(x, out=x),
    "relu": lambda x: np.maximum(x, 0, out=x),
    "silu": lambda x: np.multiply(x, np.tanh(0.5 * x) * 0.5 + 0.5, out=x),
    "identity": lambda x: x,
}


@dataclass(frozen=True)
class Layer:
    """x ↦ activation(x @ weight + bias)."""

    weight: Array
    bias: Array
    activation: str
    """A key of `ACTIVATIONS`."""

    @np.errstate(invalid="ignore")  # BLAS sets this flag now and then on finite float32 input.
    def __call__(self, x: Array) -> Array:
        x = x @ self.weight
        x += self.bias
        return ACTIVATIONS[self.activation](x)


Network: TypeAlias = list[Layer]


def forward(layers: Iterable[Layer], x: Array) -> Array:
    """Apply each layer in turn."""
    for layer in layers:
        x = layer(x)
    return x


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
