"""The two kinds of predictor in a model: a mean with its spread, and the chance of an event."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from ..common.arrays import Array, BoolArray, FloatArray, IntArray
from ..common.network import Layer, Network, forward
from ..common.training import Loss, new_network, train

MEMBERS = 2
"""Member k never sees the rows of fold k, so every row has a held-out prediction."""
LEAST_SPREAD = 1e-3
"""As a share of what a linear fit leaves unexplained."""
ROUNDING = 1e-5
LINEAR_ROWS, CHUNK_ROWS = 20_000, 2048
LOGIT_GAIN = 4.0
"""Sharp boundaries need large logits, which a short training would not reach."""


@dataclass(frozen=True)
class Regression:
    """A linear fit, and networks for the mean and the spread of what it leaves."""

    linear: Layer
    scale: Array
    networks: list[Network]

    def __call__(self, member: int, inputs: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation of each column."""
        mean = self.linear(inputs)
        if not self.networks:
            return mean, np.zeros_like(mean)
        rest, log_spread = np.split(forward(self.networks[member], inputs), 2, axis=1)
        return mean + self.scale * rest, self.scale * _spread(log_spread)

    @classmethod
    def fit(
        cls,
        inputs: Array,
        targets: Array,
        used: BoolArray,
        fold: IntArray,
        hidden: list[int],
        updates: int,
        rng: np.random.Generator,
    ) -> Self:
        """Fit the rows that are `used`. Inputs and targets are float32, and of a size near 1.

        The targets are overwritten, since they can be large.
        """
        rows = np.flatnonzero(used)
        rows = rows[:: len(rows) // LINEAR_ROWS + 1]
        x, y = np.c_[inputs[rows], np.ones(len(rows))], targets[rows].astype(np.float64)
        ridge = np.diag([1e-3] * inputs.shape[1] + [1e-9])
        solution = np.linalg.solve(x.T @ x + ridge, x.T @ y)
        scale = np.sqrt(((y - x @ solution) ** 2).sum(axis=0) / max(len(rows), 1))
        # Where rare events are all that is left, they must not swamp the other columns.
        scale = np.where(scale > ROUNDING, np.maximum(scale, y.std(axis=0) / 3 if len(y) else 0), 0)
        weight, scale = solution.astype(np.float32), scale.astype(np.float32)
        del x, y
        linear, networks = Layer(weight[:-1], weight[-1], "identity"), []
        if scale.any():
            for first in range(0, len(inputs), CHUNK_ROWS):
                targets[first : first + CHUNK_ROWS] -= linear(inputs[first : first + CHUNK_ROWS])
            targets /= np.where(scale > 0, scale, np.inf)
            sizes = [inputs.shape[1], *hidden, 2 * len(scale)]
            networks = [new_network(sizes, "silu", rng) for _ in range(MEMBERS)]
            loss = Loss(_likelihood_slope, _likelihood)
            networks = train(networks, (inputs, targets), 1.0 * used, fold, loss, updates, rng)
        return cls(linear, scale, networks)


@dataclass(frozen=True)
class Classifier:
    """The chance of an event. Where held-out rows do not bear the networks out, it is constant."""

    networks: list[Network]
    slope: float
    intercept: float

    def __call__(self, member: int, inputs: Array) -> FloatArray:
        return np.asarray(expit(self.slope * self._logits(member, inputs) + self.intercept))

    @classmethod
    def fit(
        cls,
        inputs: Array,
        events: BoolArray,
        fold: IntArray,
        hidden: list[int],
        updates: int,
        rng: np.random.Generator,
    ) -> Self:
        """Events and the rows just before them are drawn more often, and weigh less for it."""
        if events.all() or not events.any():
            return cls([], 0.0, 50.0 if events.all() else -50.0)
        usual = float(np.log(events.mean() / (1 - events.mean())))

        def loss(outputs: Array, targets: Array) -> Array:
            logits = LOGIT_GAIN * outputs + usual
            return (
                np.asarray(np.logaddexp(0, logits) - logits * targets[..., :1]) * targets[..., 1:]
            )

        def slope(outputs: Array, targets: Array) -> Array:
            errors = expit(LOGIT_GAIN * outputs + usual) - targets[..., :1]
            return np.asarray(errors * targets[..., 1:])

        near = events | np.roll(events, -1) | np.roll(events, -2)
        chances = 1 + near / near.mean()
        targets = np.column_stack([events, chances.max() / chances])
        networks = [new_network([inputs.shape[1], *hidden, 1], "silu", rng) for _ in range(MEMBERS)]
        data = inputs, targets
        found = cls(train(networks, data, chances, fold, Loss(slope, loss), updates, rng), 0, 0)
        logits = np.empty(len(events))
        for member in range(MEMBERS):
            logits[fold == member] = found._logits(member, inputs)[fold == member]

        def deviance(line: FloatArray) -> tuple[float, FloatArray]:
            z = line[0] * logits + line[1]
            errors = expit(z) - events
            return np.logaddexp(0, z).sum() - z @ events, np.array([errors @ logits, errors.sum()])

        limits = [(0, 4 * LOGIT_GAIN), (None, None)]
        line = minimize(deviance, [LOGIT_GAIN, usual], jac=True, bounds=limits).x
        return replace(found, slope=float(line[0]), intercept=float(line[1]))

    def _logits(self, member: int, inputs: Array) -> FloatArray:
        if not self.networks:
            return np.zeros(len(inputs))
        return forward(self.networks[member], inputs)[:, 0].astype(np.float64)


def _spread(log_spread: Array) -> Array:
    return np.asarray(np.exp(np.minimum(log_spread, 5)) + np.float32(LEAST_SPREAD))


def _likelihood(outputs: Array, targets: Array) -> Array:
    """The Gaussian loss z²/2 + log σ, with z = (target − mean) / σ. Outliers count for less."""
    mean, log_spread = np.split(outputs, 2, axis=2)
    spread = _spread(log_spread)
    return np.asarray(np.minimum(0.5 * ((targets - mean) / spread) ** 2 + np.log(spread), 20))


def _likelihood_slope(outputs: Array, targets: Array) -> Array:
    """That loss's, times σ^1.2 (β-NLL; Seitzer et al., 2022).

    It fits means whatever the noise, and where there is none, acts much like an absolute error.
    """
    mean, log_spread = np.split(outputs, 2, axis=2)
    spread = _spread(log_spread)
    z, weight = (mean - targets) / spread, np.exp(0.2 * np.log(spread))
    widening = (1 - z * z) * (spread - np.float32(LEAST_SPREAD)) * (log_spread < 5)
    return np.concatenate([z * weight, widening * weight], axis=2)
