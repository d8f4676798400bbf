"""Small networks regressed on returns: smooth priors for WIS-LSTD(λ) to shrink toward."""

import numpy as np

from ..common.arrays import Array, FloatArray
from ..common.network import HiddenLayers
from ..common.training import Loss, new_network, train, updates_for
from ..features import NetworkFeatures
from .scaling import FAR
from .value_function import ValueFunction

HIDDEN = [64, 64, 64]
UPDATES = 200
SQUARED = Loss(np.subtract, lambda outputs, targets: (outputs - targets) ** 2)


class ValueNetworks:
    """Network k is fitted outside fold k. Each `fit` goes on from the last."""

    def __init__(self, states: Array, fold: Array, count: int, rng: np.random.Generator) -> None:
        self._states, self._fold, self._rng = states, fold, rng
        sizes = [states.shape[1], *HIDDEN, 1]
        self._networks = [new_network(sizes, "relu", rng) for _ in range(count)]
        self._units: tuple[float, float] | None = None

    def fit(self, returns: FloatArray, weights: FloatArray) -> list[ValueFunction]:
        """Minimise the weighted squared error."""
        if self._units is None:
            mean = float(np.average(returns, weights=weights))
            self._units = mean, float(np.average((returns - mean) ** 2, weights=weights) ** 0.5)
        (mean, spread), width = self._units, self._states.shape[1]
        data = self._states, (returns[:, None] - mean) / (spread or 1.0)
        updates = updates_for(len(returns), UPDATES)
        self._networks = train(
            self._networks, data, weights, self._fold, SQUARED, updates, self._rng
        )
        layers = [HiddenLayers(np.zeros(width), np.ones(width), FAR, (*n,)) for n in self._networks]
        return [
            ValueFunction(mean, {NetworkFeatures(one): np.array([0, spread])}) for one in layers
        ]
