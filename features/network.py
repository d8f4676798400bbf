"""A policy network's last hidden layer as features."""

from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import BoolArray, FloatArray
from ..common.errors import WislstdError
from ..common.network import ACTIVATIONS, HiddenLayers, forward
from .base import constant, first_only, require_batch
from .standardize import Standardizer


class NetworkFeatures:
    """A constant, then the units of the last hidden layer, computed in NumPy.

    Args:
        network: The layers, with the normalization that precedes them.
        scale: What to divide the units by, such as their spread: one number, or one per unit.
    """

    binary = False

    def __init__(self, network: HiddenLayers, scale: ArrayLike = 1.0) -> None:
        self.network = network
        self.inputs = Standardizer(network.shift, network.scale, network.clip)
        self.width = units = self.inputs.width
        for number, layer in enumerate(network.layers):
            if layer.activation not in ACTIVATIONS:
                raise WislstdError(
                    f"The activation {layer.activation!r} is not one of {', '.join(ACTIVATIONS)}."
                )
            if layer.weight.shape != (units, len(layer.bias)):
                raise WislstdError(f"Layer {number} does not fit its {units} inputs and its bias.")
            units = len(layer.bias)
        self.scale = np.array(scale, np.float64)
        if self.scale.shape not in ((), (units,)) or not (self.scale > 0).all():
            raise WislstdError(f"scale must be one number above 0, or {units} of them.")
        self.n_features = units + 1
        self.unit = first_only(self.n_features)
        self.penalty = constant(1, self.n_features)

    def __call__(self, rows: ArrayLike, /) -> FloatArray:
        """Shape (n, n_features)."""
        hidden = self.inputs.scaled(rows)
        require_batch(len(hidden), self.n_features)
        if layers := self.network.layers:
            hidden = forward(layers, hidden.astype(layers[0].weight.dtype, copy=False))
        features = np.empty((len(hidden), self.n_features))
        features[:, 0] = 1.0
        np.divide(hidden, self.scale, out=features[:, 1:])
        return features

    def clipped(self, rows: ArrayLike, /) -> BoolArray:
        return self.inputs.outside(rows)

    def config(self) -> dict[str, Any]:
        # clip is an array because strict JSON has no infinity.
        network = {**asdict(self.network), "clip": np.array(self.network.clip)}
        return {"kind": "network", "network": network, "scale": self.scale}

    @classmethod
    def from_config(cls, network: dict[str, Any], scale: ArrayLike) -> "NetworkFeatures":
        """The inverse of `config`."""
        return cls(HiddenLayers.from_dict(network), scale)

    def __str__(self) -> str:
        return f"network ({self.n_features - 1:,} hidden units)"
