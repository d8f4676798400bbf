"""A small network fitted to returns: the smooth guess that tile weights shrink toward."""

import itertools

import numpy as np

from ..common.arrays import Array, FloatArray
from ..common.network import HiddenLayers, Layer
from ..features import NetworkFeatures
from .value_function import ValueFunction

HIDDEN = (64, 64, 64)
BATCH = 256
EPOCHS = 16
MIN_UPDATES, MAX_UPDATES = 200, 8000
LEAST_STRETCH = 0.1
LEARNING_RATE = 6e-3
MOMENTUM, SECOND_MOMENTUM = 0.9, 0.99
CLIP = 10.0


class Smoother:
    """A ReLU network, trained by Adam in float32. Each `fit` continues from the last.

    It is written in NumPy so that a run from a log needs no torch.
    """

    def __init__(self, rows: FloatArray, scale: FloatArray, rng: np.random.Generator) -> None:
        self._shift, self._scale, self._rng = rows.mean(axis=0), scale, rng
        self._inputs = np.clip((rows - self._shift) / scale, -CLIP, CLIP).astype(np.float32)
        self._sizes = list(itertools.pairwise([rows.shape[1], *HIDDEN, 1]))
        self._flat = np.zeros(sum((m + 1) * n for m, n in self._sizes), np.float32)
        self._layers = self._views(self._flat)
        for weight, _ in self._layers[:-1]:
            weight[:] = rng.normal(0, np.sqrt(2 / len(weight)), weight.shape)
        self._layers[0][1][:] = rng.normal(0, 0.5, HIDDEN[0])
        self._mean, self._spread = 0.0, 0.0

    def fit(self, targets: FloatArray, weights: FloatArray) -> ValueFunction:
        """Minimise the weighted squared error on the first `len(targets)` rows."""
        if weights.any():
            shares = weights / weights.sum()
            updates = min(max(EPOCHS * len(targets) // BATCH, MIN_UPDATES), MAX_UPDATES)
            if not self._spread:
                self._mean = float(shares @ targets)
                self._spread = float(np.sqrt(shares @ (targets - self._mean) ** 2))
            outputs = ((targets - self._mean) / (self._spread or 1.0)).astype(np.float32)
            drawn = np.repeat(
                np.arange(len(shares)), self._rng.multinomial(updates * BATCH, shares)
            )
            self._train(self._rng.permutation(drawn).reshape(updates, BATCH), outputs)
        *hidden, (weight, bias) = [[part.astype(float) for part in pair] for pair in self._layers]
        layers = tuple(Layer(w, b, "relu") for w, b in hidden)
        features = NetworkFeatures(HiddenLayers(self._shift, self._scale, CLIP, layers))
        return ValueFunction(self._mean, {features: self._spread * np.append(bias, weight)})

    def metric(self) -> FloatArray:
        """M such that `rows @ M` is stretched along the directions in which the fit changes."""
        inputs = self._inputs[:: max(1, len(self._inputs) // 5000)]
        activations, slopes = self._forward(inputs), np.ones((len(inputs), 1), np.float32)
        for depth in reversed(range(len(self._layers))):
            slopes = self._backward(depth, slopes, activations)
        sizes, directions = np.linalg.eigh(slopes.T.astype(float) @ slopes)
        stretch = np.sqrt(np.abs(sizes) / (sizes.mean() or 1.0) + LEAST_STRETCH)
        return np.asarray(directions * stretch / self._scale[:, None])

    def _train(self, batches: Array, outputs: Array) -> None:
        gradient, first, second = np.zeros((3, len(self._flat)), np.float32)
        parts = self._views(gradient)
        for step, batch in enumerate(batches, 1):
            activations = self._forward(self._inputs[batch])
            error = (activations[-1] - outputs[batch, None]) / BATCH
            for depth in reversed(range(len(parts))):
                np.matmul(activations[depth].T, error, out=parts[depth][0])
                error.sum(axis=0, out=parts[depth][1])
                if depth:
                    error = self._backward(depth, error, activations)
            first += (1 - MOMENTUM) * (gradient - first)
            second += (1 - SECOND_MOMENTUM) * (gradient**2 + 1e-20 - second)
            first[np.abs(first) < 1e-20] = 0  # A dead unit's would turn subnormal, which is slow.
            unbias = (1 - SECOND_MOMENTUM**step) ** 0.5 / (1 - MOMENTUM**step)
            rate = LEARNING_RATE * unbias * (1 - step / len(batches))
            self._flat -= rate * first / (np.sqrt(second) + 1e-8)

    def _forward(self, inputs: Array) -> list[Array]:
        activations = [inputs]
        for depth, (weight, bias) in enumerate(self._layers):
            output = activations[-1] @ weight
            output += bias
            activations.append(np.maximum(output, 0, out=output) if depth < len(HIDDEN) else output)
        return activations

    def _backward(self, depth: int, slopes: Array, activations: list[Array]) -> Array:
        """Slopes with respect to a layer's output, carried back to its input before the ReLU."""
        earlier: Array = slopes @ self._layers[depth][0].T
        if depth:
            earlier *= activations[depth] > 0
        return earlier

    def _views(self, flat: Array) -> list[tuple[Array, Array]]:
        """Each layer's weight and bias, as views of one vector."""
        blocks = np.split(flat, np.cumsum([(m + 1) * n for m, n in self._sizes])[:-1])
        tables = [block.reshape(-1, n) for block, (_, n) in zip(blocks, self._sizes, strict=True)]
        return [(table[:-1], table[-1]) for table in tables]
