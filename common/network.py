"""A policy network's hidden layers as plain arrays, so that features need no torch."""

from dataclasses import dataclass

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
